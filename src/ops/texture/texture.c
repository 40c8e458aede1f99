/* Makes and fills textures.
 *
 * A texture is the owner of a storage of no bytes, which each command that reads or writes it lists among its spans. So
 * it is ordered as an array is, and lives on while queued work or a graph needs it. */
#include "backend/texture.h"

#include "array/array.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "exec/command.h"
#include "memory/external.h"
#include "ops/texture/binding.h"

typedef struct owned_texture {
  const backend_textures *table;
  backend_texture *texture;
  int64_t bytes;
} owned_texture;

static void destroy(void *context) {
  owned_texture *self = context;
  if (self->texture) self->table->destroy(self->texture);
  heap_free(self);
}

static peri_status write_texels(const peri_array *texture, const peri_array *texels) {
  TRY(recorder_refuse("write to a texture"));
  TRY(array_check_pair(texture, texels));
  peri_storage *storage = texture->_storage;
  const owned_texture *owned = storage->external->owner.context;
  if (array_bytes(texels) != owned->bytes)
    return FAIL(PERI_INVALID, "expected %s of texels, got %s", format_bytes(owned->bytes).chars,
                format_bytes(array_bytes(texels)).chars);
  const access_span spans[] = {{storage, 0, 0, true}, access_of(texels, false)};
  TRY(access_prepare(spans, 2));
  const texture_write request = {owned->texture, array_data(texels)};
  const command call = {COMMAND_CALL, false, "texture", .call = {owned->table->write, &request, sizeof request}};
  return command_submit(&call, stream_current(storage->device), spans, 2);
}

peri_status perix_texture_write(const peri_array *texture, const peri_array *texels) {
  return LOCKED(write_texels(texture, texels));
}

static peri_status create(peri_array *out, const perix_texture_spec *spec, const peri_array *texels, uint64_t *object) {
  TRY(recorder_refuse("make a texture"));
  TRY(external_release_deferred(RELEASE_QUICK));
  TRY(array_check(texels));
  device *on = texels->_storage->device;
  owned_texture *owned =
      heap_copy(&(owned_texture){on->backend->textures, NULL, (int64_t)texture_bytes(spec)}, sizeof *owned);
  if (!owned) return PERI_OUT_OF_MEMORY;
  peri_array made = {._dtype = spec->dtype, ._rank = 1};
  peri_status status = device_report(on, owned->table->create(on->handle, spec, &owned->texture, object));
  if (!status) status = storage_borrow(on, NULL, 0, (peri_owner){destroy, owned}, &made._storage);
  if (status) {
    destroy(owned);
    return status;
  }
  external_hold_hidden(made._storage->external, texels->_storage);
  return array_finish(out, &made, write_texels(&made, texels));
}

peri_status perix_texture_create(peri_array *out, const perix_texture_spec *spec, const peri_array *texels,
                                 uint64_t *object) {
  return LOCKED(create(out, spec, texels, object));
}
