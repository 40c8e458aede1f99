/* An option of Perigee's own, which hands a compiler the text of a header that is in no file. */
#ifndef PERI_BACKEND_HEADER_OPTION_H
#define PERI_BACKEND_HEADER_OPTION_H

#include "base/strbuf.h"

#include <string.h>

/* The text follows this. */
#define HEADER_OPTION "--perigee-header="
/* The format of the name by which a request's nth such header is included, counting from 1. */
#define HEADER_OPTION_NAME "perigee_header_%d.h"

static inline bool is_header_option(const char *option) { return has_prefix(option, HEADER_OPTION); }
static inline const char *header_option_text(const char *option) { return option + strlen(HEADER_OPTION); }

#endif
