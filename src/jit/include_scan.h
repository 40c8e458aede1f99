/* Finds which of the user's headers a build may read, for the cache key. */
#ifndef PERI_JIT_INCLUDE_SCAN_H
#define PERI_JIT_INCLUDE_SCAN_H

#include "backend/backend.h"

/* Appends the path and a digest of every file that an #include in the request could lead to, or clears `cacheable` if
 * only the preprocessor could tell. */
peri_status include_scan_digest(const compile_request *request, strbuf *key, bool *cacheable);

/* The folder that an option adds to the search, or NULL. */
const char *include_scan_folder(const char *option);

#endif
