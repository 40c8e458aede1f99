/* Reads numbers as people and spreadsheets write them. */
#include "io/csv/cell.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
  MAX_DIGITS = 19,         /* That always fit in 64 bits. */
  MAX_POWER = 27,          /* 5^27 is the last power that has 63 bits. */
  MAX_NUMBER_BYTES = 1100, /* Enough for every digit of any double. */
  MAX_EXPONENT = 100000,
  SHOWN_BYTES = 40
};

static const char *const MISSING[] = {"n/a", "#n/a", "nan", "null", NULL};
static const char *const INFINITE[] = {"inf", "infinity", "\u221e", NULL};
static const char *const MINUS[] = {"-", "\u2212", NULL};
static const char *const GROUPING[] = {" ", "'", "\u00a0", "\u202f", "\u2009", "\u2019", NULL};
/* Some spreadsheets also start a formula at the full-width signs. */
static const char *const FORMULA[] = {"=",  "+",      "-",      "@",      "\t",     "\r",
                                      "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20", NULL};

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

/* A no-break space is common around a number that was pasted from a web page. */
static const char *after_spaces(const char *text) {
  static const char NO_BREAK[] = "\u00a0";
  while (*text == ' ' || (text[0] == NO_BREAK[0] && text[1] == NO_BREAK[1])) text += *text == ' ' ? 1 : 2;
  return text;
}

/* The length of the first of `prefixes` that the text starts with, or 0. */
static size_t prefix_length(const char *text, const char *const *prefixes) {
  for (; *prefixes; prefixes++)
    if (*text == **prefixes && has_prefix(text, *prefixes)) return strlen(*prefixes);
  return 0;
}

static bool is_one_of(const char *text, const char *const *words) {
  for (; *words; words++) {
    size_t i = 0;
    while ((*words)[i] && (text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]) == (*words)[i]) i++;
    if (!(*words)[i] && !*after_spaces(text + i)) return true;
  }
  return false;
}

/* Na is sodium. */
static bool is_missing(const char *text) {
  return is_one_of(text, MISSING) || ((has_prefix(text, "NA") || has_prefix(text, "na")) && !*after_spaces(text + 2));
}

typedef struct digits {
  uint64_t value;
  bool overflowed;
} digits;

/* Appends a run of digits, and gives its length. */
static inline int take_digits(const char **text, digits *self) {
  const char *at = *text;
  for (; is_digit(*at); at++) {
    self->overflowed |= __builtin_mul_overflow(self->value, 10, &self->value);
    self->overflowed |= __builtin_add_overflow(self->value, (uint64_t)(*at - '0'), &self->value);
  }
  const int count = (int)(at - *text);
  *text = at;
  return count;
}

/* Takes the groups after the first, which all follow the same separator. The last has three digits, and the others
 * three, or two as in India. */
static bool take_groups(const char **text, char mark, digits *self) {
  const char *separator = *text;
  const size_t length = *separator == mark ? 1 : prefix_length(separator, GROUPING);
  int count = 3;
  while (length && strncmp(*text, separator, length) == 0 && is_digit((*text)[length])) {
    *text += length;
    count = take_digits(text, self);
    if (count != 3 && (count != 2 || *separator != ',')) return false;
  }
  return count == 3;
}

/* value * 10^power is value * 5^power * 2^power, so 128-bit integers give it exactly or with a sticky bit, and the one
 * conversion to a double rounds correctly. */
static double scale(uint64_t value, int power) {
  if (!power || !value) return (double)value;
  uint64_t five = 1;
  uint64_t square = 5;
  for (int left = abs(power); left; left >>= 1, square *= square)
    if (left & 1) five *= square;
  if (power > 0) return (double)((unsigned __int128)value * five) * (double)(1 << power);
  const int shift = __builtin_clzll(value) + 62 - __builtin_clzll(five);
  const unsigned __int128 dividend = (unsigned __int128)value << shift;
  const uint64_t quotient = (uint64_t)(dividend / five);
  const union {
    uint64_t bits;
    double real;
  } two = {(uint64_t)(DBL_MAX_EXP - 1 + power - shift)
           << (DBL_MANT_DIG - 1)}; /* 2^(power - shift), without ldexp's call. */
  return (double)(int64_t)(quotient | ((unsigned __int128)quotient * five != dividend)) * two.real;
}

/* For the numbers that `scale` cannot take. [start, end) has the digits, among marks. */
static double scale_long(const char *start, const char *end, int power) {
  char plain[MAX_NUMBER_BYTES + sizeof "e-2147483648"];
  size_t length = 0;
  for (; start < end; start++)
    if (is_digit(*start)) plain[length++] = *start;
  snprintf(plain + length, sizeof plain - length, "e%d", power);
  return strtod_l(plain, NULL, plain_locale());
}

static bool take_exponent(const char **text, int *power) {
  const bool negative = *++*text == '-';
  if (negative || **text == '+') ++*text;
  digits exponent = {0};
  if (!take_digits(text, &exponent)) return false;
  const int size = exponent.overflowed || exponent.value > MAX_EXPONENT ? MAX_EXPONENT : (int)exponent.value;
  *power += negative ? -size : size;
  return true;
}

/* Most cells have only a sign, digits, a decimal mark and an exponent, and for any other this gives CELL_TEXT. Up to 15
 * digits and their power of ten are exact as doubles, so one division rounds correctly (Clinger's fast path). */
static inline cell_kind read_plain(const char *text, char decimal, csv_number *out) {
  static const double TENS[DBL_DIG + 1] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                           1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  static const double SIGNS[] = {1, -1}; /* A branch on the sign would often be mispredicted. */
  const bool negative = *text == '-';
  const char *const start = text + negative;
  const char *at = start;
  uint64_t value = 0;
  for (; is_digit(*at); at++) value = 10 * value + (uint64_t)(*at - '0');
  const ptrdiff_t leading = at - start;
  const bool marked = *at == decimal;
  for (at += marked; is_digit(*at); at++) value = 10 * value + (uint64_t)(*at - '0');
  const ptrdiff_t count = at - start - marked;
  if (!count || count > MAX_DIGITS) return CELL_TEXT;
  if (*at || count > DBL_DIG) {
    int power = (int)(leading - count);
    if (!marked || (*at == 'e' && !take_exponent(&at, &power)) || *at || abs(power) > MAX_POWER) return CELL_TEXT;
    *out = (csv_number){.real = SIGNS[negative] * scale(value, power), .negative = negative, .marked = true};
    return CELL_REAL;
  }
  *out = (csv_number){.real = SIGNS[negative] * (double)(int64_t)value / TENS[count - leading],
                      .magnitude = value,
                      .negative = negative,
                      .padded = !marked && *text == '0' && leading > 1,
                      .marked = marked};
  return marked ? CELL_REAL : CELL_WHOLE;
}

__attribute__((noinline)) static cell_kind read_any(const char *text, char decimal, csv_number *out) {
  *out = (csv_number){.real = NAN};
  const char *at = after_spaces(text);
  if (!*at) return CELL_MISSING;
  if (!is_digit(*at)) {
    const size_t minus = prefix_length(at, MINUS);
    out->negative = minus > 0;
    at += minus ? minus : *at == '+';
  }
  if (!is_digit(*at) && *at != decimal) {
    if (!is_one_of(at, INFINITE)) return is_missing(at) ? CELL_MISSING : CELL_TEXT;
    out->real = out->negative ? -INFINITY : INFINITY;
    return CELL_REAL;
  }
  const char *start = at;
  digits all = {0};
  const int leading = take_digits(&at, &all);
  if (*at && *at != decimal && leading <= 3 && *start != '0') {
    const char mark = decimal == '.' ? ',' : '.';
    out->marked = *at == mark;
    if (!take_groups(&at, mark, &all)) return CELL_TEXT;
  }
  const char *whole_end = at;
  int power = 0;
  if (*at == decimal) {
    at++;
    power = -take_digits(&at, &all);
    out->marked = true;
    if (!leading && !power) return CELL_TEXT;
  }
  const char *end = at;
  /* Fortran writes 1.5D+00. Without the mark and the sign, as in 15D3, it is more likely a code. */
  const bool is_fortran = (*at == 'D' || *at == 'd') && at != whole_end && (at[1] == '+' || at[1] == '-');
  if ((*at == 'e' || *at == 'E' || is_fortran) && !take_exponent(&at, &power)) return CELL_TEXT;
  if (*after_spaces(at) || end - start > MAX_NUMBER_BYTES) return CELL_TEXT;
  const double size =
      all.overflowed || abs(power) > MAX_POWER ? scale_long(start, end, power) : scale(all.value, power);
  /* What no double holds, such as 12e345, is more likely a code than a measurement. */
  if (isinf(size)) return CELL_TEXT;
  out->real = out->negative ? -size : size;
  if (at != whole_end) return CELL_REAL;
  out->magnitude = all.value;
  out->huge = all.overflowed;
  out->padded = *start == '0' && leading > 1 && !out->negative;
  return CELL_WHOLE;
}

cell_kind cell_read(const char *text, char decimal, csv_number *out) {
  const cell_kind kind = read_plain(text, decimal, out);
  return kind == CELL_TEXT ? read_any(text, decimal, out) : kind;
}

cell_kind cell_read_either(const char *text, csv_number *out) {
  const cell_kind kind = cell_read(text, '.', out);
  return kind == CELL_TEXT ? cell_read(text, ',', out) : kind;
}

bool cell_read_truth(const char *text, csv_number *out) {
  const bool is_true = is_one_of(text, (const char *const[]){"true", NULL});
  *out = (csv_number){.real = is_true, .magnitude = is_true};
  return is_true || is_one_of(text, (const char *const[]){"false", NULL});
}

bool cell_is_listed(const char *text, const char *list) {
  for (; list && *list; list += strlen(list) + 1)
    if (strcmp(text, list) == 0) return true;
  return false;
}

bool cell_is_comment(const char *text) { return has_prefix(text, "# ") || has_prefix(text, "##"); }

bool cell_needs_guard(const char *text) {
  text += strspn(text, "'");
  const bool is_directive =
      cell_is_comment(text) || strcmp(text, "#") == 0 || strncasecmp_l(text, "sep=", 4, plain_locale()) == 0;
  csv_number unused;
  return is_directive || prefix_length(after_spaces(text), FORMULA) || cell_read_either(text, &unused) != CELL_TEXT;
}

const char *cell_unguarded(const char *text) { return *text == '\'' && cell_needs_guard(text) ? text + 1 : text; }

short_string cell_shown(const char *text) {
  int length = 0;
  while (length < SHOWN_BYTES && text[length] && !iscntrl_l((unsigned char)text[length], plain_locale())) length++;
  while (length && (text[length] & 0xc0) == 0x80) length--;
  short_string out;
  snprintf(out.chars, sizeof out.chars, "\"%.*s%s\"", length, text, text[length] ? "..." : "");
  return out;
}
