/* Checks, rounds, encodes and prints values that have no dtype of their own. */
#include "ir/scalar.h"

#include "base/dtype.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

double scalar_number(const perix_scalar *value) {
  if (value->kind == PERIX_SCALAR_NUMBER || value->kind == PERIX_SCALAR_COMPLEX) return value->number;
  return value->kind == PERIX_SCALAR_UNSIGNED ? (double)(uint64_t)value->integer : (double)value->integer;
}

bool scalar_is_double(const perix_scalar *value) {
  const double number = scalar_number(value);
  if (value->kind == PERIX_SCALAR_SIGNED) return number < 0x1p63 && (int64_t)number == value->integer;
  if (value->kind == PERIX_SCALAR_UNSIGNED) return number < 0x1p64 && (uint64_t)number == (uint64_t)value->integer;
  return true;
}

static double imaginary_part(const perix_scalar *value) {
  return value->kind == PERIX_SCALAR_COMPLEX ? value->imaginary : 0;
}

double number_rounded(double number, peri_dtype dtype) {
  if (dtype == PERI_FLOAT64) return number;
  return dtype == PERI_FLOAT32 ? (float)number : perix_half_decode(dtype, perix_half_encode(dtype, number));
}

static bool overflows(double number, peri_dtype dtype) {
  return isinf(number_rounded(number, dtype)) && !isinf(number);
}

bool scalar_fits(const perix_scalar *value, peri_dtype dtype) {
  const perix_dtype_class kind = dtype_class(dtype);
  if (value->kind == PERIX_SCALAR_COMPLEX && kind != PERIX_COMPLEX) return false;
  if (dtype_is_inexact(dtype))
    return !overflows(scalar_number(value), dtype_real(dtype)) && !overflows(imaginary_part(value), dtype_real(dtype));
  if (value->kind == PERIX_SCALAR_BOOLEAN) return true;
  if (kind == PERIX_BOOLEAN) return false;
  const int bits = 8 * (int)dtype_size(dtype) - (kind == PERIX_SIGNED);
  if (value->kind == PERIX_SCALAR_NUMBER) {
    const double limit = ldexp(1, bits);
    const double number = value->number;
    return number == floor(number) && number < limit && number >= (kind == PERIX_SIGNED ? -limit : 0);
  }
  const bool negative = value->kind == PERIX_SCALAR_SIGNED && value->integer < 0;
  const uint64_t magnitude = negative ? ~(uint64_t)value->integer : (uint64_t)value->integer;
  return (!negative || kind == PERIX_SIGNED) && (bits == 64 || magnitude >> (unsigned)bits == 0);
}

bool perix_keeps_digits(double number, peri_dtype dtype) {
  /* The decimal digits in significands of 11, 8 and 24 bits are 3, 2 and 7. */
  const double most = dtype == PERI_FLOAT16 ? 1e3 : dtype == PERI_BFLOAT16 ? 1e2 : 1e7;
  const double size = fabs(number);
  const double error = fabs(number_rounded(size, dtype) - size);
  if (error == 0 || size > 0x1p53 || size != floor(size)) return true;
  double last_place = 1;
  while (fmod(size, 10 * last_place) == 0) last_place *= 10;
  return size < most * last_place && 2 * error < last_place;
}

bool scalar_keeps_digits(const perix_scalar *value, peri_dtype dtype) {
  const peri_dtype real = dtype_real(dtype);
  const double number = scalar_number(value);
  if (value->kind == PERIX_SCALAR_SIGNED || value->kind == PERIX_SCALAR_UNSIGNED)
    return scalar_is_double(value) && number_rounded(number, real) == number;
  return perix_keeps_digits(number, real) && perix_keeps_digits(imaginary_part(value), real);
}

/* Whether a float dtype has nothing near a fraction: it would make 0 of it, or has only whole numbers of that size. */
static bool loses_fraction(double number, peri_dtype dtype) {
  const double rounded = number_rounded(number, dtype);
  if (rounded == number || number == floor(number)) return false;
  const double first_without_fractions = dtype == PERI_FLOAT16 ? 0x1p10 : dtype == PERI_BFLOAT16 ? 0x1p7 : 0x1p23;
  return rounded == 0 || fabs(number) > first_without_fractions;
}

bool scalar_rounds_for_comparison(const perix_scalar *value, peri_dtype dtype) {
  const peri_dtype real = dtype_real(dtype);
  return scalar_keeps_digits(value, dtype) && !loses_fraction(scalar_number(value), real) &&
         !loses_fraction(imaginary_part(value), real);
}

static uint64_t encode_real(const perix_scalar *value, peri_dtype dtype) {
  const double number = scalar_number(value);
  uint64_t bits = 0;
  if (dtype == PERI_FLOAT32) {
    const float narrow = (float)number;
    memcpy(&bits, &narrow, sizeof narrow);
  } else if (dtype == PERI_FLOAT64) {
    memcpy(&bits, &number, sizeof number);
  } else if (dtype_class(dtype) == PERIX_FLOAT) {
    bits = perix_half_encode(dtype, number);
  } else if (dtype == PERI_BOOL) {
    bits = number != 0;
  } else if (value->kind != PERIX_SCALAR_NUMBER) {
    bits = (uint64_t)value->integer;
  } else {
    bits = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
  }
  return bits;
}

void scalar_encode(uint64_t out[2], const perix_scalar *value, peri_dtype dtype) {
  out[0] = encode_real(value, dtype_real(dtype));
  out[1] = 0;
  if (value->kind != PERIX_SCALAR_COMPLEX) return;
  if (dtype == PERI_BOOL) {
    out[0] |= value->imaginary != 0;
    return;
  }
  const uint64_t imaginary = encode_real(&(perix_scalar){.number = value->imaginary}, dtype_real(dtype));
  memcpy((char *)out + dtype_size(dtype) / 2, &imaginary, (size_t)dtype_size(dtype) / 2);
}

short_string scalar_format(const perix_scalar *value) {
  short_string out;
  if (value->kind == PERIX_SCALAR_UNSIGNED) {
    (void)snprintf(out.chars, sizeof out.chars, "%" PRIu64, (uint64_t)value->integer);
  } else if (value->kind == PERIX_SCALAR_SIGNED) {
    (void)snprintf(out.chars, sizeof out.chars, "%" PRId64, value->integer);
  } else {
    out = format_number(scalar_number(value));
    const size_t length = strlen(out.chars);
    if (value->kind == PERIX_SCALAR_COMPLEX)
      (void)snprintf(out.chars + length, sizeof out.chars - length, "%c%.32si", value->imaginary < 0 ? '-' : '+',
                     format_number(fabs(value->imaginary)).chars);
  }
  return out;
}
