/* Host allocation. A function that returns NULL has set the message: return PERI_OUT_OF_MEMORY. */
#ifndef PERI_BASE_HEAP_H
#define PERI_BASE_HEAP_H

#include <stddef.h>

/* Zeroed. */
void *heap_alloc(size_t bytes);
/* Like realloc: on failure `old` is untouched, and new bytes are not zeroed. */
void *heap_resize(void *old, size_t bytes);
void *heap_copy(const void *data, size_t bytes);
char *heap_string(const char *string);
void heap_free(void *data);

#endif
