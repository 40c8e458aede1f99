/* What the Lua module needs to make textures and to fill them. */
#ifndef PERI_OPS_TEXTURE_BINDING_H
#define PERI_OPS_TEXTURE_BINDING_H

#include "backend/binding.h"

#pragma GCC visibility push(default)

/* Makes a texture with a copy of `texels`, on their device. Those are a contiguous array in device memory. `out` is an
 * empty array that stands for the texture, and `object` is its cudaTextureObject_t. */
peri_status perix_texture_create(peri_array *out, const perix_texture_spec *spec, const peri_array *texels,
                                 uint64_t *object);
peri_status perix_texture_write(const peri_array *texture, const peri_array *texels);

#pragma GCC visibility pop

#endif
