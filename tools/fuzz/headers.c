/* libFuzzer's entry to the .npy and safetensors header parsers, and through csv.c to the CSV reader. Besides memory
 * errors, it traps when a header's parser asks for more than the file has, or accepts an array that does not lie
 * exactly within it, or a member outside its struct. */
#include "csv.h"

#include "base/dtype.h"
#include "base/error.h"
#include "io/npy_header.h"
#include "io/safetensors_header.h"

#include <string.h>

typedef struct input {
  const uint8_t *data;
  int64_t left;
} input;

static peri_status take(void *context, void *buffer, int64_t bytes) {
  input *self = context;
  require(bytes >= 0 && bytes <= self->left);
  memcpy(buffer, self->data, (size_t)bytes);
  *self = (input){self->data + bytes, self->left - bytes};
  return PERI_OK;
}

/* Checks the member before `end` and those inside it, and gives where their list starts. */
static int64_t check_member(const file_entry *entry, int64_t end, int depth, int64_t *bytes) {
  require(end > 0 && depth <= PERIX_MAX_STRUCT_DEPTH);
  const perix_file_member *member = &entry->item.members[--end];
  require(member->size > 0 && member->offset >= 0 && member->rank >= 0 && member->rank <= PERI_MAX_RANK);
  require(member->member_count || member->is_text || member->size == dtype_size(member->dtype));
  require(depth == 0 || entry->item.member_names[member->name] != '\0');
  for (int64_t i = 0, room = member->size; i < member->member_count; i++) {
    const int64_t inner = end - 1;
    end = check_member(entry, end, depth + 1, bytes);
    require(entry->item.members[inner].offset + *bytes <= room);
    room = entry->item.members[inner].offset;
  }
  *bytes = member->size;
  for (int d = 0; d < member->rank; d++) *bytes *= member->shape[d];
  require(*bytes > 0 && *bytes <= PERIX_MAX_STRUCT_BYTES);
  return end;
}

static void check_entry(const file_entry *entry) {
  require(entry->rank >= 0 && entry->rank <= PERI_MAX_RANK && entry->dtype >= 0 && entry->dtype <= PERI_COMPLEX128);
  int64_t size = dtype_size(entry->dtype);
  if (entry->struct_bytes) require(check_member(entry, entry->item.member_count, 0, &size) == 0);
  long double bytes = (long double)size;
  for (int d = 0; d < entry->rank; d++) {
    require(entry->shape[d] >= 0);
    bytes *= (long double)entry->shape[d];
  }
  require(bytes == (long double)entry->bytes);
}

static void try_npy(input whole) {
  file_manifest manifest = {0};
  file_entry *entry = NULL;
  input rest = whole;
  require(manifest_add(&manifest, NULL, 0, &entry) == PERI_OK);
  if (npy_header_read(entry, take, &rest, whole.left, whole.left) == PERI_OK &&
      (!entry->item.refusal || entry->is_text)) {
    if (!entry->is_text) check_entry(entry);
    require(entry->bytes == rest.left && entry->offset == whole.left - rest.left);
  }
  manifest_free(&manifest);
}

static void try_safetensors(input whole) {
  file_manifest manifest = {0};
  input rest = whole;
  const peri_status status = safetensors_header_read(&manifest, take, &rest, whole.left);
  require(status != PERI_UNAVAILABLE);
  int64_t at = whole.left - rest.left;
  for (int64_t i = 0; !status && i < manifest.count; i++) {
    if (!manifest.entries[i].item.refusal) check_entry(&manifest.entries[i]);
    require(manifest.entries[i].offset == at);
    at += manifest.entries[i].bytes;
  }
  require(status || at == whole.left);
  manifest_free(&manifest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const input whole = {data, (int64_t)size};
  try_npy(whole);
  /* A file is taken for safetensors only by its ninth byte. */
  if (size > 8) try_safetensors(whole);
  /* The CSV reader is far slower than the others, so it is spared the inputs that are meant for them. */
  if (size > 0 && data[0] != 0x93 && (size <= 8 || data[8] != '{')) try_csv(data, size);
  return 0;
}
