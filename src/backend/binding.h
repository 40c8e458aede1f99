/* What the Lua module and the back ends share: the description of a texture. */
#ifndef PERI_BACKEND_BINDING_H
#define PERI_BACKEND_BINDING_H

#include "perigee.h"

/* What lies beyond a texture's edges. */
typedef enum perix_address_mode {
  PERIX_ADDRESS_WRAP,
  PERIX_ADDRESS_CLAMP,
  PERIX_ADDRESS_MIRROR,
  PERIX_ADDRESS_BORDER
} perix_address_mode;

/* Lua has checked that a GPU supports it. Each list has x first, which is an array's last dimension. */
typedef struct perix_texture_spec {
  peri_dtype dtype;
  int32_t channels;
  int32_t rank;
  int32_t extent[3]; /* In texels, and 1 past the rank. */
  perix_address_mode address[3];
  bool is_linear;     /* Its filter. */
  bool is_normalized; /* Its coordinates. */
  bool to_float;      /* Its integers are read as fractions of their largest value. */
  bool is_fetched;    /* It lies in linear memory, for tex1Dfetch. */
} perix_texture_spec;

#endif
