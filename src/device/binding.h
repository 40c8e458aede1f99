/* What the Lua module needs of back ends, devices and streams beyond perigee.h. */
#ifndef PERI_DEVICE_BINDING_H
#define PERI_DEVICE_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* NULL past the last back end. */
const char *perix_backend_name(int32_t index);
peri_status perix_backend_probe(int32_t index, int32_t *count);
/* Lines of "name version". */
const char *perix_backend_versions(int32_t index);

typedef struct perix_device_facts {
  char name[16];
  char model[96];
  char target[64];
  double memory_bytes;
  int32_t multiprocessors;
} perix_device_facts;

peri_status perix_device_describe(peri_device id, perix_device_facts *out);
/* Why the default device fell back to the CPU. It is returned once, and is otherwise NULL. */
const char *perix_device_fallback(void);
/* A device that needs a reset, or -1. */
peri_device perix_faulted_device(void);
peri_device perix_stream_device(const peri_stream *stream);

/* Gives the number by which code that is translated from Lua reports this message. The bytes 1 and 2 in it stand for
 * the numbers that come with a report. */
peri_status perix_site_define(const char *message, int64_t *out);

#pragma GCC visibility pop

#endif
