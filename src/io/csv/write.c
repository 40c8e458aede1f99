/* Builds each line of a CSV file from the next elements of each item. */
#include "io/csv/write.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/heap.h"
#include "io/chunked_copy.h"
#include "io/csv/cell.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { NUMBER_BYTES = 40 };

typedef struct item_cursor {
  chunked_reader reader;
  const char *data;
} item_cursor;

typedef struct writer {
  atomic_file *to;
  const perix_save_request *request;
  item_cursor *cursors;
  strbuf line; /* A delimiter follows each cell. */
  int64_t lines;
  bool is_one_column;
} writer;

/* A cell is quoted if it has anything that a reader might take for a delimiter, or would trim. An empty one is guarded
 * only on request, where its row or column would otherwise vanish. */
static void put_text(writer *self, const char *text, bool guard_empty) {
  const size_t length = strlen(text);
  const bool quoted = strpbrk(text, "\",;\t|=\r\n") || strchr(text, self->request->delimiter) ||
                      (length && (*text == ' ' || text[length - 1] == ' ')) ||
                      (self->is_one_column && strchr(text, ' ')) || (!length && self->request->delimiter == ' ');
  if (quoted) strbuf_append(&self->line, "\"", 1);
  if (length ? cell_needs_guard(text) : guard_empty) strbuf_append(&self->line, "'", 1);
  for (const char *quote = NULL; (quote = strchr(text, '"')); text = quote + 1) {
    strbuf_append(&self->line, text, (size_t)(quote - text));
    strbuf_append(&self->line, "\"\"", 2);
  }
  strbuf_append(&self->line, text, strlen(text));
  if (quoted) strbuf_append(&self->line, "\"", 1);
  strbuf_append(&self->line, &self->request->delimiter, 1);
}

/* It has few digits that read back as the same value, and always a mark or an exponent, so that it stays a float. */
static void spell_real(const writer *self, double value, bool is_single, char text[NUMBER_BYTES]) {
  if (!isfinite(value)) {
    snprintf(text, NUMBER_BYTES, "%s", isnan(value) ? "NaN" : value < 0 ? "-Inf" : "Inf");
    return;
  }
  csv_number back;
  cell_kind kind = CELL_TEXT;
  int length = 0;
  for (int digits = is_single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
    length = snprintf(text, NUMBER_BYTES, "%.*g", digits, value);
    kind = cell_read(text, '.', &back);
    if ((is_single ? (float)back.real : back.real) == value) break;
  }
  /* Except between commas, 1.234 could be taken for 1234, and 1.2340 cannot. */
  const bool is_plain = self->request->delimiter == ',' && self->request->decimal == '.';
  char *exponent = strchr(text, 'e');
  if (kind == CELL_WHOLE) {
    memcpy(text + length, ".0", sizeof ".0");
  } else if (!is_plain && back.marked && cell_read(text, ',', &back) != CELL_TEXT) {
    char *end = exponent ? exponent : text + length;
    memmove(end + 1, end, strlen(end) + 1);
    *end = '0';
  }
  char *point = strchr(text, '.');
  if (point) *point = self->request->decimal;
}

static peri_status put_number(writer *self, const perix_save_item *item, item_cursor *cursor) {
  union {
    uint64_t bits;
    float single;
    double real;
  } element = {0};
  const int64_t size = dtype_size(item->dtype);
  if (item->array) {
    TRY(chunked_reader_read(&cursor->reader, &element, size));
  } else {
    memcpy(&element, cursor->data, (size_t)size);
    cursor->data += size;
  }
  char text[NUMBER_BYTES];
  const int spare_bits = 64 - 8 * (int)size;
  if (item->dtype == PERI_FLOAT32 || item->dtype == PERI_FLOAT64)
    spell_real(self, item->dtype == PERI_FLOAT32 ? element.single : element.real, item->dtype == PERI_FLOAT32, text);
  else if (item->dtype == PERI_INT8 || item->dtype == PERI_INT16 || item->dtype == PERI_INT32 ||
           item->dtype == PERI_INT64)
    snprintf(text, sizeof text, "%" PRId64, (int64_t)(element.bits << spare_bits) >> spare_bits);
  else
    snprintf(text, sizeof text, "%" PRIu64, element.bits);
  const bool quoted = (self->request->delimiter == ',' || self->is_one_column) && strchr(text, ',');
  if (quoted) strbuf_append(&self->line, "\"", 1);
  strbuf_append(&self->line, text, strlen(text));
  if (quoted) strbuf_append(&self->line, "\"", 1);
  strbuf_append(&self->line, &self->request->delimiter, 1);
  return PERI_OK;
}

static peri_status end_line(writer *self) {
  TRY(strbuf_status(&self->line));
  const size_t length = self->line.length;
  self->lines++;
  if (length > PERIX_CSV_MAX_LINE_BYTES)
    return FAIL(PERI_INVALID, "line %" PRId64 " would be longer than the limit of %d bytes", self->lines,
                PERIX_CSV_MAX_LINE_BYTES);
  self->line.length = 0;
  TRY(atomic_file_write(self->to, self->line.data, (int64_t)length - 1));
  return atomic_file_write(self->to, "\n", 1);
}

static bool is_ascii(const char *text, size_t bytes) {
  for (size_t i = 0; i < bytes; i++)
    if (text[i] & 0x80) return false;
  return true;
}

/* Without a byte-order mark, Excel takes UTF-8 for the system's own encoding. */
static peri_status write_header(writer *self) {
  const perix_save_item *const items = self->request->items;
  bool ascii = true;
  for (const perix_save_item *item = items; item < items + self->request->count; item++) {
    if (item->is_text) ascii &= is_ascii(item->data, (size_t)item->bytes);
    if (!item->name) continue;
    ascii &= is_ascii(item->name, strlen(item->name));
    put_text(self, item->name, true);
  }
  if (!ascii) TRY(atomic_file_write(self->to, "\xef\xbb\xbf", 3));
  return items->name ? end_line(self) : PERI_OK;
}

static peri_status write_row(writer *self, bool is_first) {
  const perix_save_item *const items = self->request->items;
  bool is_blank = true;
  for (int64_t i = 0; i < self->request->count; i++) is_blank &= items[i].is_text && !*self->cursors[i].data;
  for (int64_t i = 0; i < self->request->count; i++) {
    item_cursor *cursor = &self->cursors[i];
    if (items[i].is_text) {
      put_text(self, cursor->data, (is_blank && i == 0) || (is_first && items[i].bytes == items[i].shape[0]));
      cursor->data += strlen(cursor->data) + 1;
    } else {
      for (int64_t left = items[i].rank == 2 ? items[i].shape[1] : 1; left > 0; left--)
        TRY(put_number(self, &items[i], cursor));
    }
  }
  return end_line(self);
}

peri_status csv_write_table(atomic_file *to, const perix_save_request *request) {
  const perix_save_item *const items = request->items;
  writer self = {.to = to, .request = request, .cursors = heap_alloc((size_t)request->count * sizeof *self.cursors)};
  if (!self.cursors) return PERI_OUT_OF_MEMORY;
  self.is_one_column = request->count == 1 && (items->rank == 1 || items->shape[1] == 1);
  for (int64_t i = 0; i < request->count; i++)
    self.cursors[i] = (item_cursor){{.array = items[i].array}, items[i].data};
  locale_t before = uselocale(plain_locale());
  peri_status status = write_header(&self);
  for (int64_t row = 0; !status && row < items->shape[0]; row++) status = write_row(&self, row == 0);
  uselocale(before);
  for (int64_t i = 0; i < request->count; i++) chunked_reader_reset(&self.cursors[i].reader);
  heap_free(self.cursors);
  strbuf_free(&self.line);
  return status;
}
