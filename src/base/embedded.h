/* The text that the build embeds in the library. */
#ifndef PERI_BASE_EMBEDDED_H
#define PERI_BASE_EMBEDDED_H

typedef struct embedded_file {
  const char *path; /* Relative to kernels/, such as "perigee/view.cuh". */
  const char *text;
} embedded_file;

extern const embedded_file embedded_files[];
extern const int embedded_file_count;

/* Of these files and of the C source that builds kernels and describes them, so that no other revision's cache entries
 * are used. */
extern const char embedded_builder_checksum[];

/* perigee.h and every binding.h, preprocessed. */
extern const char embedded_cdef[];

/* docs/reference.md, for gpu.help. */
extern const char embedded_reference[];

#endif
