/* Scales values to a range and applies a colour map. The built-in maps are paths through the Oklab colour space, in
 * which equal steps look equal. */
#include "io/colormap.h"

#include "array/array.h"
#include "base/heap.h"

#include <math.h>
#include <string.h>

static double clamp_unit(double x) { return x < 0 ? 0 : x > 1 ? 1 : x; }

/* The hue is in degrees. The matrices are those that define Oklab, and the curve is sRGB's. */
static void set_color(uint8_t rgb[3], double lightness, double chroma, double hue) {
  static const double TO_CONES[3][2] = {
      {0.39633778, 0.21580376}, {-0.10556135, -0.06385417}, {-0.08948418, -1.2914855}};
  static const double TO_LINEAR[3][3] = {
      {4.0767417, -3.3077116, 0.23096993}, {-1.268438, 2.6097574, -0.3413194}, {-0.00419609, -0.70341861, 1.7076147}};
  const double a = chroma * cos(hue * M_PI / 180);
  const double b = chroma * sin(hue * M_PI / 180);
  double cones[3];
  for (int i = 0; i < 3; i++) cones[i] = pow(lightness + TO_CONES[i][0] * a + TO_CONES[i][1] * b, 3);
  for (int i = 0; i < 3; i++) {
    const double x = clamp_unit(TO_LINEAR[i][0] * cones[0] + TO_LINEAR[i][1] * cones[1] + TO_LINEAR[i][2] * cones[2]);
    rgb[i] = (uint8_t)lround(UINT8_MAX * (x <= 0.0031308 ? 12.92 * x : 1.055 * pow(x, 1 / 2.4) - 0.055));
  }
}

/* Dark violet through blue and green to yellow, evenly lighter. The chroma dips where sRGB has little of it. */
static void sequential_color(uint8_t rgb[3], double t) {
  set_color(rgb, 0.26 + 0.67 * t, 0.085 + 0.26 * (t - 0.38) * (t - 0.38), 310 - 205 * t);
}

/* Blue through a light grey to red, equally dark on both sides. */
static void diverging_color(uint8_t rgb[3], double t) {
  const double away = fabs(2 * t - 1);
  set_color(rgb, 0.96 - 0.52 * away, 0.16 * sin(away * M_PI / 2), t < 0.5 ? 260 : 27);
}

int32_t perix_colormap_at(perix_colormap colormap, double t) {
  uint8_t rgb[3];
  memset(rgb, (int)lround(UINT8_MAX * t), sizeof rgb);
  if (colormap == PERIX_COLORMAP_SEQUENTIAL) sequential_color(rgb, t);
  if (colormap == PERIX_COLORMAP_DIVERGING) diverging_color(rgb, t);
  return (int32_t)((uint32_t)rgb[0] << 16U | (uint32_t)rgb[1] << 8U | rgb[2]);
}

static void choose_colors(pixel_mapper *self, const perix_save_request *request) {
  self->levels = COLORMAP_LEVELS;
  if (request->colormap == PERIX_COLORMAP_GIVEN) {
    self->colors = request->colors;
    self->levels = request->color_count;
  } else if (request->colormap == PERIX_COLORMAP_SEQUENTIAL || request->colormap == PERIX_COLORMAP_DIVERGING) {
    self->colors = self->computed;
    for (size_t i = 0; i < COLORMAP_LEVELS; i++)
      (request->colormap == PERIX_COLORMAP_DIVERGING ? diverging_color : sequential_color)(
          self->computed + 3 * i, (double)i / (COLORMAP_LEVELS - 1));
  }
}

static peri_status read_row(pixel_mapper *self) {
  return chunked_reader_read(&self->reader, self->row,
                             self->width * self->samples * dtype_size(self->reader.array->_dtype));
}

static double sample_at(const pixel_mapper *self, int64_t i) {
  return self->reader.array->_dtype == PERI_FLOAT32 ? ((const float *)self->row)[i] : ((const double *)self->row)[i];
}

/* Finds the smallest and the largest finite value, and whether there is a NaN. */
static peri_status find_range(pixel_mapper *self, bool *has_nan) {
  double low = INFINITY;
  double high = -INFINITY;
  for (int64_t y = 0; y < self->reader.array->_shape[0]; y++) {
    TRY(read_row(self));
    for (int64_t i = 0; i < self->width * self->samples; i++) {
      const double x = sample_at(self, i);
      if (isnan(x)) *has_nan = true;
      if (isfinite(x) && x < low) low = x;
      if (isfinite(x) && x > high) high = x;
    }
  }
  self->low = low <= high ? low : 0;
  self->high = low <= high ? high : 0;
  chunked_reader_reset(&self->reader);
  return PERI_OK;
}

/* Channels run from 0 to 1. Filters overshoot that a little, but values far outside it are on another scale. */
static peri_status use_unit_range(pixel_mapper *self) {
  if (self->low < -1 || self->high > 2)
    return FAIL(PERI_INVALID,
                "channels of floats run from 0 to 1, but these run from %g to %g; scale them, or give the option "
                "'range', as in { range = { 0, %d } } for a picture that was loaded as floats",
                self->low, self->high, self->high > 2 * UINT8_MAX ? UINT16_MAX : UINT8_MAX);
  self->low = 0;
  self->high = 1;
  return PERI_OK;
}

peri_status pixel_mapper_start(pixel_mapper *self, const perix_save_request *request) {
  const peri_array *array = request->items->array;
  *self = (pixel_mapper){.reader.array = array, .width = array->_shape[1]};
  self->samples = array->_rank == 3 ? (int)array->_shape[2] : 1;
  self->row = heap_alloc((size_t)(self->width * self->samples) * sizeof(double));
  if (!self->row) return PERI_OUT_OF_MEMORY;
  bool has_nan = false;
  TRY(find_range(self, &has_nan));
  if (request->has_range) {
    self->low = request->low;
    self->high = request->high;
  } else if (request->colormap == PERIX_COLORMAP_NONE) {
    TRY(use_unit_range(self));
  } else if (request->colormap == PERIX_COLORMAP_DIVERGING) {
    self->high = fmax(fabs(self->low), fabs(self->high));
    self->low = -self->high;
  }
  choose_colors(self, request);
  self->channels = self->colors ? 3 : self->samples;
  self->adds_alpha = has_nan && self->channels % 2 == 1;
  self->channels += self->adds_alpha;
  return PERI_OK;
}

static int level_of(const pixel_mapper *self, double x) {
  /* The difference of two finite numbers may overflow, but not that of their halves. */
  const double scale = isinf(self->high - self->low) ? 0.5 : 1;
  const double t = (x * scale - self->low * scale) / (self->high * scale - self->low * scale);
  /* In a constant image t is 0 / 0. */
  return (int)((isnan(t) ? 0.5 : clamp_unit(t)) * (self->levels - 1) + 0.5);
}

peri_status pixel_mapper_next_row(pixel_mapper *self, uint8_t *pixels) {
  TRY(read_row(self));
  for (int64_t x = 0; x < self->width; x++, pixels += self->channels) {
    bool missing = false;
    for (int i = 0; i < self->samples; i++) {
      const double value = sample_at(self, x * self->samples + i);
      const size_t level = (size_t)level_of(self, value);
      missing |= isnan(value);
      if (self->colors)
        memcpy(pixels, self->colors + 3 * level, 3);
      else
        pixels[i] = (uint8_t)level;
    }
    if (self->adds_alpha) pixels[self->channels - 1] = UINT8_MAX;
    if (missing) memset(pixels, 0, (size_t)self->channels);
  }
  return PERI_OK;
}

void pixel_mapper_free(pixel_mapper *self) {
  chunked_reader_reset(&self->reader);
  heap_free(self->row);
}
