/* Samples the first rows with each likely delimiter, and takes the one under which they most look like a table. */
#include "io/csv/delimiter.h"

#include "base/error.h"
#include "io/csv/sample.h"

#include <inttypes.h>

/* What a sample says of its delimiter. The counts leave comments out. */
typedef struct trial {
  int score; /* It is 0 if the delimiter does not split the rows. */
  int rows;
  int even;         /* Rows of the usual width. */
  int with_numbers; /* Those of them that have any. */
  int numeric;      /* Rows of any width that have numbers and no text. */
  bool clean_quotes;
  row_shape first, last;
} trial;

/* A delimiter under which the file cannot be read is judged by the rows before the fault. */
static peri_status try_delimiter(trial *out, const csv_input *input, char delimiter, int64_t first_line) {
  csv_sample sample;
  const peri_status status = csv_sample_take(&sample, input, delimiter, first_line);
  if (status && status != PERI_INVALID) return status;
  const int32_t width = csv_sample_usual_width(&sample, true);
  *out = (trial){.clean_quotes = sample.clean_quotes};
  bool has_text = false;
  for (const row_shape *row = sample.rows; row < sample.rows + sample.count; row++) {
    if (row->is_comment) continue;
    if (!out->rows++) out->first = *row;
    out->last = *row;
    out->numeric += row->numbers && !row->texts;
    if (row->count != width) continue;
    out->even++;
    out->with_numbers += row->numbers > 0;
    has_text |= row->texts > 0;
  }
  if (out->even && width > 1 && (has_text || delimiter != input->options.decimal))
    out->score = (sample.clean_quotes ? 2 * CSV_SAMPLE_ROWS : 0) + out->even + out->with_numbers;
  return PERI_OK;
}

/* Spaces are common inside cells, so they need more evidence than a score: that only they make numbers of the rows, or
 * sense of the quotes. `rival` is the best of the other delimiters. */
static peri_status consider_spaces(const trial *spaced, const trial *rival, char *delimiter) {
  if (!spaced->score) return PERI_OK;
  const bool ends_in_numbers = spaced->last.numbers > 1 && !spaced->last.texts;
  const bool has_numbers = 2 * spaced->with_numbers >= spaced->rows;
  const bool finds_numbers =
      spaced->numeric > rival->numeric && (ends_in_numbers || (has_numbers && 2 * spaced->numeric >= spaced->rows));
  const bool lacks_corner = spaced->first.starts_quoted && spaced->first.count + 1 == spaced->last.count; /* As in R. */
  const bool mends_quotes = !rival->clean_quotes && spaced->clean_quotes &&
                            spaced->even + lacks_corner >= spaced->rows && spaced->with_numbers >= rival->with_numbers;
  if (finds_numbers || mends_quotes) {
    *delimiter = ' ';
    return PERI_OK;
  }
  if (rival->score || spaced->first.count == 1 || !has_numbers) return PERI_OK;
  return FAIL(PERI_INVALID,
              "line %" PRId64 ": its spaces may separate cells, or be inside the %s of one column; give "
              "delimiter = \" \" or delimiter = \";\"",
              spaced->last.line, spaced->last.texts ? "text" : "numbers");
}

/* On a tie the earlier wins, so that `1,5;2,5` has two cells. */
peri_status csv_delimiter_find(const csv_input *input, int64_t first_line, char *out) {
  *out = input->options.usual_delimiter;
  if (*out == input->options.decimal) *out = ';';
  trial best = {0};
  trial tried;
  for (const char *each = "\t;,|"; *each; each++) {
    TRY(try_delimiter(&tried, input, *each, first_line));
    if (tried.score > best.score) *out = *each;
    if (tried.score > best.score || *each == '\t') best = tried;
  }
  TRY(try_delimiter(&tried, input, ' ', first_line));
  return consider_spaces(&tried, &best, out);
}
