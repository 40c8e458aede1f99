// Instantiates KISS FFT in double precision, which its packaged library lacks. The CPU back end builds this at first
// use.
#include "kiss.h"

#if !__has_include(<kissfft/kissfft.hh>)
static_assert(false, KISS_MISSING);
#else
#include <kissfft/kissfft.hh>
#include <new>

using Complex = std::complex<double>;

// KISS FFT has butterflies for these factors. For any other it is quadratic, and writes to a buffer in the plan.
static bool is_smooth(size_t length) {
  for (size_t factor : {2, 3, 5})
    while (length % factor == 0) length /= factor;
  return length == 1;
}

static size_t smooth_from(size_t length) {
  while (!is_smooth(length)) length++;
  return length;
}

// Other lengths become a convolution with a chirp, at a smooth length: Bluestein's algorithm.
struct kiss_line {
  size_t length;
  size_t padded;
  kissfft<double> forward;
  std::vector<Complex> chirp;
  std::vector<Complex> response;

  explicit kiss_line(size_t n) : length(n), padded(is_smooth(n) ? n : smooth_from(2 * n - 1)), forward(padded, false) {
    if (padded == length) return;
    chirp.resize(length);
    response.resize(padded);
    std::vector<Complex> filter(padded);
    // The square is reduced in integers, as a large angle would lose its low bits.
    for (size_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), k++) {
      chirp[k] = std::polar(1.0, -M_PI * double(square) / double(length));
      filter[k] = filter[(padded - k) % padded] = std::conj(chirp[k]) / double(padded);
    }
    forward.transform(filter.data(), response.data());
  }

  void convolve(const Complex *source, Complex *target, Complex *work) const {
    Complex *spectrum = work + padded;
    for (size_t k = 0; k < padded; k++) work[k] = k < length ? source[k] * chirp[k] : 0;
    forward.transform(work, spectrum);
    // Conjugating before and after makes the second transform an inverse one.
    for (size_t k = 0; k < padded; k++) work[k] = std::conj(spectrum[k] * response[k]);
    forward.transform(work, spectrum);
    for (size_t k = 0; k < length; k++) target[k] = std::conj(spectrum[k]) * chirp[k];
  }
};

static kiss_line *create(size_t length, size_t *work_count) try {
  auto *line = new kiss_line(length);
  *work_count = line->padded == length ? 0 : 2 * line->padded;
  return line;
} catch (const std::exception &) {
  return nullptr;
}

static void destroy(kiss_line *line) { delete line; }

static void transform(const kiss_line *line, const void *source, void *target, void *work) {
  const auto *from = static_cast<const Complex *>(source);
  auto *to = static_cast<Complex *>(target);
  if (line->length == 1)
    *to = *from;
  else if (line->padded == line->length)
    line->forward.transform(from, to);
  else
    line->convolve(from, to, static_cast<Complex *>(work));
}

extern "C" {
kiss_table perigee_kiss_table = {create, destroy, transform};
char __perigee_image; // PERIGEE_IMAGE_MARK
}
#endif
