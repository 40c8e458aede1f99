/* Reads and writes NumPy's .npy format, which is a header followed by the elements. */
#include "base/error.h"
#include "io/format.h"
#include "io/npy_header.h"

static peri_status read_manifest(perix_file *file) {
  file_entry *entry = NULL;
  TRY(manifest_add(&file->manifest, NULL, 0, &entry));
  return npy_header_read(entry, file_read_at, &(file_position){file, 0}, file->bytes, file->bytes);
}

static peri_status write_array(atomic_file *to, const perix_save_request *request) {
  strbuf header = {0};
  peri_status status = npy_header_write(&header, request->items);
  if (!status) status = atomic_file_write(to, header.data, (int64_t)header.length);
  strbuf_free(&header);
  return status ? status : chunked_write(to, request->items);
}

const file_format npy_format = {
    .name = "npy", .read_manifest = read_manifest, .stream = stream_plain_entry, .write = write_array};
