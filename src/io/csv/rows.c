/* Feeds libcsv one line at a time, so that each row has a line number and a bounded length. */
#include "io/csv/rows.h"

#include "base/error.h"
#include "base/heap.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum {
  RAW_BYTES = 32 << 10,
  SHORT_CELL_BYTES = 32,
  TEXT_BYTES = 2 * RAW_BYTES,
  STRICT = CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL | CSV_EMPTY_IS_NULL
};

static const struct byte_order_mark {
  const char *bytes;
  int64_t count;
  const char *encoding;
} MARKS[] = {{"\xef\xbb\xbf", 3, "UTF-8"},
             {"\xff\xfe\0\0", 4, "UTF-32LE"},
             {"\0\0\xfe\xff", 4, "UTF-32BE"},
             {"\xff\xfe", 2, "UTF-16LE"},
             {"\xfe\xff", 2, "UTF-16BE"}};

/* Decodes the next part of the file. A character that the part cuts in two is read again with the next. */
static peri_status decode(csv_rows *self) {
  const int64_t left = self->input->bytes - self->at;
  const size_t bytes = left < RAW_BYTES ? (size_t)left : RAW_BYTES;
  TRY(self->input->read(self->input->file, self->at, self->raw, (int64_t)bytes));
  uint64_t bits = 0;
  for (size_t i = 0; i < RAW_BYTES; i += sizeof bits) {
    uint64_t word = 0;
    memcpy(&word, self->raw + i, sizeof word);
    bits |= word;
  }
  size_t unread = 0;
  /* ASCII is UTF-8 already, and iconv would take as long over it as libcsv does. */
  if (!(bits & UINT64_C(0x8080808080808080)) && strcmp(self->encoding, "UTF-8") == 0) {
    self->next = self->raw;
    self->end = self->raw + bytes;
  } else {
    char *from = self->raw;
    size_t room = TEXT_BYTES;
    unread = bytes;
    self->next = self->end = self->raw + RAW_BYTES;
    if (iconv(self->decoder, &from, &unread, &self->end, &room) == (size_t)-1)
      self->undecodable = errno == EILSEQ || unread == bytes;
  }
  *self->end = '\0';
  self->at += (int64_t)(bytes - unread);
  return PERI_OK;
}

static peri_status open_decoder(csv_rows *self) {
  const csv_input *input = self->input;
  char start[4] = {0};
  TRY(input->read(input->file, 0, start, input->bytes < 4 ? input->bytes : 4));
  self->encoding = input->options.encoding ? input->options.encoding : "UTF-8";
  for (const struct byte_order_mark *mark = MARKS; !self->at && mark < MARKS + sizeof MARKS / sizeof *mark; mark++) {
    if (mark->count > input->bytes || memcmp(start, mark->bytes, (size_t)mark->count) != 0) continue;
    self->encoding = mark->encoding;
    self->at = mark->count;
  }
  iconv_t decoder = iconv_open("UTF-8", self->encoding);
  if ((intptr_t)decoder == -1)
    return FAIL(PERI_INVALID, "unknown encoding '%s'; `iconv --list` shows the known ones", self->encoding);
  self->decoder = decoder;
  return PERI_OK;
}

peri_status csv_rows_open(csv_rows *self, const csv_input *input, char delimiter, int64_t first_line) {
  *self = (csv_rows){.input = input, .delimiter = delimiter, .skipped = input->options.skipped_lines, .next_line = 1};
  TRY(csv_load());
  self->raw = heap_alloc(RAW_BYTES + TEXT_BYTES + 1);
  if (!self->raw) return PERI_OUT_OF_MEMORY;
  csv.init(&self->parser, STRICT);
  csv.set_delim(&self->parser, (unsigned char)delimiter);
  csv.set_blk_size(&self->parser, RAW_BYTES);
  if (input->options.plain_quotes) csv.set_quote(&self->parser, '\0');
  self->first_line = first_line;
  TRY(open_decoder(self));
  return decode(self);
}

void csv_rows_close(csv_rows *self) {
  if (self->raw) csv.free(&self->parser);
  if (self->decoder) iconv_close(self->decoder);
  heap_free(self->raw);
  strbuf_free(&self->cells);
}

char csv_rows_declared_delimiter(const csv_rows *self) {
  const char *text = self->next + (*self->next == '"');
  if (strncasecmp(text, "sep=", 4) != 0 || !text[4] || !strchr(",;\t|: ", text[4])) return '\0';
  /* A spreadsheet that saves such a file again pads the line with delimiters. */
  const char *end = text + 5 + strspn(text + 5, "\",;\t");
  if (*end != '\r' && *end != '\n') return '\0';
  return text[4];
}

/* `text` is NULL for a cell that has nothing, not even quotes. */
static void take_cell(void *text, size_t bytes, void *context) {
  csv_rows *self = context;
  if (!text && self->delimiter == ' ') return;
  strbuf *cells = &self->cells;
  /* A copy of a fixed size needs no call. libcsv's buffer, which the cell starts, has at least RAW_BYTES. */
  if (text && bytes < SHORT_CELL_BYTES && cells->length + SHORT_CELL_BYTES <= cells->capacity) {
    memcpy(cells->data + cells->length, text, SHORT_CELL_BYTES);
    cells->length += bytes;
    cells->data[cells->length++] = '\0';
  } else {
    strbuf_append(cells, text, bytes);
    strbuf_append(cells, "", 1);
  }
  self->count++;
  if (bytes) self->reach = self->count;
  self->has_quotes = text != NULL;
}

static void end_row(int terminator, void *context) {
  (void)terminator;
  ((csv_rows *)context)->row_ended = true;
}

static peri_status bad_quotes(const csv_rows *self, const char *problem) {
  return FAIL(PERI_INVALID,
              "line %" PRId64 ": a quoted cell %s; if quotes are ordinary characters, give quotes = false", self->line,
              problem);
}

static peri_status tokenise(csv_rows *self, const char *text, size_t bytes) {
  self->row_bytes += (int64_t)bytes;
  if (self->row_bytes > PERIX_CSV_MAX_LINE_BYTES)
    return FAIL(PERI_INVALID, "line %" PRId64 ": it is longer than the limit of %d bytes%s", self->line,
                PERIX_CSV_MAX_LINE_BYTES, self->next_line > self->line ? ", or a quote in it is never closed" : "");
  for (size_t done = 0;
       (done += csv.parse(&self->parser, text + done, bytes - done, take_cell, end_row, self)) < bytes;) {
    if (csv.error(&self->parser) != CSV_EPARSE) return library_out_of_memory("libcsv");
    if (self->parser.quoted) return bad_quotes(self, "goes on after its closing quote");
    /* The quote in `5" pipe` is harmless, but libcsv allows it only together with quotes that swallow whole rows. */
    csv.set_opts(&self->parser, STRICT & ~CSV_STRICT);
    done += csv.parse(&self->parser, text + done, 1, take_cell, end_row, self);
    csv.set_opts(&self->parser, STRICT);
    self->stray_quotes++;
  }
  if (self->count <= PERIX_CSV_MAX_COLUMNS) return PERI_OK;
  return FAIL(PERI_INVALID, "line %" PRId64 ": it has more cells than the limit of %d", self->line,
              PERIX_CSV_MAX_COLUMNS);
}

static bool is_skipped(csv_rows *self) {
  while (self->skipped && *self->skipped && *self->skipped < self->line) self->skipped++;
  return self->line < self->first_line || self->line == self->comment_line ||
         (self->skipped && *self->skipped == self->line);
}

/* libcsv knows only one delimiter, so the tabs outside quotes become spaces. */
static void blank_tabs(csv_rows *self, char *text, const char *end) {
  for (; text < end; text++) {
    self->inside_quotes ^= *text == '"' && !self->input->options.plain_quotes;
    if (*text == '\t' && !self->inside_quotes) *text = ' ';
  }
}

/* Takes the decoded text up to the end of a line, which is CR, LF or both. */
static peri_status take_line(csv_rows *self) {
  char *start = self->next;
  char *stop = start + strcspn(start, "\r\n");
  if (!*stop && stop < self->end)
    return FAIL(PERI_INVALID,
                "line %" PRId64
                ": it has a zero byte, so it is not text in %s; for UTF-16, give encoding = \"UTF-16LE\"",
                self->next_line, self->encoding);
  const bool completes_return = self->after_return && *start == '\n';
  self->after_return = *stop == '\r';
  self->next = *stop ? stop + 1 : stop;
  if (!self->row_bytes) {
    const char *comments = self->input->options.comments;
    self->line = self->next_line;
    self->starts_quoted = *start == '"' && !self->input->options.plain_quotes;
    if (comments && !self->inside_line && strchr(comments, *start)) self->comment_line = self->line;
  }
  self->inside_line = !*stop;
  if (self->row_bytes || !(completes_return || is_skipped(self))) {
    if (self->delimiter == ' ') blank_tabs(self, start, stop);
    TRY(tokenise(self, start, (size_t)(self->next - start)));
  }
  self->next_line += *stop && !completes_return;
  return PERI_OK;
}

static peri_status read_row(csv_rows *self, bool *is_last) {
  self->cells.length = 0;
  self->count = self->reach = 0;
  self->row_bytes = 0;
  self->inside_quotes = false;
  for (self->row_ended = false; !self->row_ended;) {
    if (self->next < self->end) {
      TRY(take_line(self));
    } else if (self->undecodable) {
      return FAIL(PERI_INVALID,
                  "line %" PRId64 ": it is not text in %s; give the file's encoding, as in encoding = \"windows-1252\"",
                  self->next_line, self->encoding);
    } else if (self->at < self->input->bytes) {
      TRY(decode(self));
    } else {
      *is_last = true;
      if (csv.fini(&self->parser, take_cell, end_row, self) != 0) return bad_quotes(self, "is never closed");
      break;
    }
  }
  return strbuf_status(&self->cells);
}

peri_status csv_rows_next(csv_rows *self) {
  for (bool is_last = false; !is_last;) {
    TRY(read_row(self, &is_last));
    if (self->reach || (self->count == 1 && self->has_quotes)) return PERI_OK;
  }
  self->count = 0;
  return PERI_OK;
}

peri_status csv_rows_next_data(csv_rows *self) {
  if (!self->input->options.keep_empty) return csv_rows_next(self);
  bool is_last = false;
  TRY(read_row(self, &is_last));
  if (self->count || is_last) return PERI_OK;
  self->count = 1;
  strbuf_append(&self->cells, "", 1);
  return strbuf_status(&self->cells);
}
