/* Presents a CSV file as the other formats do: as a list of arrays. */
#include "io/format.h"

#include "base/error.h"
#include "base/heap.h"
#include "io/csv/table.h"
#include "io/csv/write.h"

#include <string.h>

static peri_status read_input(const void *file, int64_t at, void *buffer, int64_t bytes) {
  return file_read_at(&(file_position){file, at}, buffer, bytes);
}

static peri_status read_layout(perix_file *file) {
  csv_contents *self = file->state = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  self->input = (csv_input){read_input, file, file->bytes, *file->csv};
  return csv_layout_find(&self->layout, &self->input);
}

const char *perix_csv_names(const perix_file *file, int32_t *columns) {
  const csv_contents *self = file->state;
  *columns = self->layout.width;
  return self->layout.names.data;
}

/* A matrix is listed as its first column, with the width of them all. */
static peri_status add_entry(perix_file *file, int32_t index, int32_t width) {
  const csv_contents *self = file->state;
  const csv_column *column = &self->columns[index];
  file_entry *entry = NULL;
  TRY(manifest_add(&file->manifest, NULL, 0, &entry));
  *entry =
      (file_entry){.dtype = PERI_FLOAT64, .rank = 1 + self->is_matrix, .shape = {self->rows, width}, .member = index};
  if (column->type == PERIX_CSV_INTEGER) entry->dtype = PERI_INT64;
  if (column->type == PERIX_CSV_UNSIGNED) entry->dtype = PERI_UINT64;
  entry->is_text = column->type == PERIX_CSV_TEXT;
  entry->bytes = (int64_t)column->text.length;
  return entry->is_text ? PERI_OK : entry_compute_bytes(entry);
}

peri_status perix_csv_parse(perix_file *file, uint8_t *types, bool allow_matrix) {
  csv_contents *self = file->state;
  manifest_free(&file->manifest);
  file->manifest = (file_manifest){0};
  TRY(csv_contents_read(self, types, allow_matrix));
  int32_t kept = 0;
  for (int32_t i = 0; i < self->layout.width; i++) {
    if (self->columns[i].type == PERIX_CSV_OMITTED) continue;
    kept++;
    if (!self->is_matrix) TRY(add_entry(file, i, 1));
  }
  if (self->is_matrix) TRY(add_entry(file, 0, kept));
  for (int32_t i = 0; i < self->layout.width; i++) types[i] = (uint8_t)self->columns[i].type;
  return PERI_OK;
}

typedef struct cursor {
  const csv_contents *contents;
  const file_entry *entry;
  int64_t done; /* In bytes. */
} cursor;

static peri_status give_bytes(void *context, void *buffer, int64_t bytes) {
  cursor *self = context;
  const csv_column *column = &self->contents->columns[self->entry->member];
  if (self->entry->is_text) {
    if (bytes) memcpy(buffer, column->text.data + self->done, (size_t)bytes);
  } else {
    const int64_t width = self->entry->shape[1];
    int64_t row = self->done / (int64_t)sizeof(csv_value) / width;
    int64_t place = self->done / (int64_t)sizeof(csv_value) % width;
    for (csv_value *out = buffer; (char *)out < (char *)buffer + bytes; out++) {
      *out = self->contents->values[row * self->contents->slots + column->slot + place];
      if (++place < width) continue;
      place = 0;
      row++;
    }
  }
  self->done += bytes;
  return PERI_OK;
}

static peri_status stream(perix_file *file, const file_entry *entry, entry_consumer *consume, void *consumer) {
  return consume(consumer, entry, give_bytes, &(cursor){file->state, entry, 0});
}

static void release(void *state) {
  csv_contents *self = state;
  csv_contents_clear(self);
  strbuf_free(&self->layout.names);
  heap_free(self);
}

const file_format csv_format = {
    .name = "csv", .read_manifest = read_layout, .stream = stream, .release = release, .write = csv_write_table};
