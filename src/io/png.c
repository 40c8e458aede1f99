/* Reads and writes PNG files through libspng. */
#include "array/array.h"
#include "base/heap.h"
#include "io/colormap.h"
#include "io/libraries.h"
#include "io/window.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

enum {
  /* Readers built on libpng stop here too. It keeps a row of 8-byte pixels within CHUNK_BYTES. */
  MAX_SIDE = 1000000,
  COMPRESSION_LEVEL = 3, /* The last of zlib's quick levels. */
  SIGNATURE_BYTES = 8,
  CHUNK_FRAME_BYTES = 12
};

enum { GRAY = 0, COLOR = 2, INDEXED = 3, GRAY_ALPHA = 4, COLOR_ALPHA = 6 };
static const int SAMPLES[] = {[GRAY] = 1, [COLOR] = 3, [INDEXED] = 1, [GRAY_ALPHA] = 2, [COLOR_ALPHA] = 4};

typedef struct codec {
  spng_ctx *context;
  file_window from;
  int64_t chunk_end; /* Of the chunk that libspng is reading. */
  atomic_file *to;
  peri_status io_status;
  struct spng_ihdr header;
  int pixel_format; /* What to decode to. */
  int channels;
  int64_t row_bytes;
} codec;

typedef struct png_chunk {
  uint32_t length;
  char type[4];
} png_chunk;

/* Reads the length and type of the PNG chunk at the window's position, and moves to the next chunk. */
static peri_status step_over(file_window *from, png_chunk *out) {
  const int64_t start = from->at;
  if (start + CHUNK_FRAME_BYTES > from->file->bytes)
    return FAIL(PERI_INVALID, "the PNG is cut short: its chunks run past its %" PRId64 " bytes", from->file->bytes);
  TRY(window_read(from, out, sizeof *out));
  out->length = be32toh(out->length);
  from->at = start + CHUNK_FRAME_BYTES + out->length;
  return PERI_OK;
}

static bool is_type(const png_chunk *self, const char *type) {
  return memcmp(self->type, type, sizeof self->type) == 0;
}

/* A type that starts with a lower-case letter is ancillary, and of those only transparency affects the pixels. */
static bool is_ignored(const png_chunk *self) {
  return self->type[0] >= 'a' && self->type[0] <= 'z' && !is_type(self, "tRNS");
}

/* libspng never sees the ignored chunks, which it would inflate, keep and count. */
static peri_status read_needed(codec *self, char *data, int64_t bytes) {
  file_window *from = &self->from;
  while (bytes > 0) {
    while (from->at >= self->chunk_end) {
      const int64_t start = from->at;
      png_chunk next;
      TRY(step_over(from, &next));
      self->chunk_end = from->at;
      if (!is_ignored(&next)) from->at = start;
    }
    const int64_t step = bytes < self->chunk_end - from->at ? bytes : self->chunk_end - from->at;
    TRY(window_read(from, data, step));
    data += step;
    bytes -= step;
  }
  return PERI_OK;
}

static int move_bytes(spng_ctx *context, void *user, void *data, size_t bytes) {
  (void)context;
  codec *self = user;
  self->io_status =
      self->to ? atomic_file_write(self->to, data, (int64_t)bytes) : read_needed(self, data, (int64_t)bytes);
  return self->io_status ? SPNG_IO_ERROR : 0;
}

static peri_status check(const codec *self, int code) {
  if (self->io_status || code == 0 || code == SPNG_EOI) return self->io_status;
  if (code == SPNG_EMEM) return library_out_of_memory("libspng");
  return FAIL(PERI_INVALID, "%s: %s", self->to ? "cannot encode the PNG" : "the PNG is damaged", spng.strerror(code));
}

static peri_status start(codec *self) {
  TRY(spng_load());
  self->context = spng.ctx_new(self->to ? SPNG_CTX_ENCODER : 0);
  if (!self->context) return check(self, SPNG_EMEM);
  return check(self, spng.set_png_stream(self->context, move_bytes, self));
}

static peri_status finish(codec *self, peri_status status) {
  if (self->context) spng.ctx_free(self->context);
  return status;
}

static peri_status check_sides(int64_t height, int64_t width) {
  if (height > 0 && width > 0 && height <= MAX_SIDE && width <= MAX_SIDE) return PERI_OK;
  return FAIL(PERI_INVALID, "a PNG's sides must have 1 to %d pixels, got %" PRId64 " by %" PRId64, MAX_SIDE, width,
              height);
}

/* ---- Reading ---- */

static peri_status read_header(codec *self) {
  self->chunk_end = SIGNATURE_BYTES;
  TRY(start(self));
  /* By default a damaged chunk of transparency would be dropped in silence. */
  TRY(check(self, spng.set_crc_action(self->context, SPNG_CRC_ERROR, SPNG_CRC_ERROR)));
  TRY(check(self, spng.get_ihdr(self->context, &self->header)));
  TRY(check_sides(self->header.height, self->header.width));
  struct spng_trns key;
  const int code = spng.get_trns(self->context, &key);
  if (code != SPNG_ECHUNKAVAIL) TRY(check(self, code));
  const bool keyed = code == 0;
  const bool is_16_bit = self->header.bit_depth == 16;
  const int type = self->header.color_type;
  self->channels = (type == INDEXED ? 3 : SAMPLES[type]) + keyed;
  self->row_bytes = (int64_t)self->header.width * self->channels * (is_16_bit ? 2 : 1);
  if (keyed && type == GRAY)
    self->pixel_format = is_16_bit ? SPNG_FMT_GA16 : SPNG_FMT_GA8;
  else if (keyed)
    self->pixel_format = is_16_bit ? SPNG_FMT_RGBA16 : SPNG_FMT_RGBA8;
  else
    self->pixel_format = type == INDEXED ? SPNG_FMT_RGB8 : self->header.bit_depth < 8 ? SPNG_FMT_G8 : SPNG_FMT_PNG;
  return PERI_OK;
}

/* Steps from chunk to chunk, to see that all are there and how much of them is compressed pixels. */
static peri_status measure_chunks(file_window *from, int64_t *compressed) {
  from->at = SIGNATURE_BYTES;
  for (png_chunk each = {0}; !is_type(&each, "IEND");) {
    TRY(step_over(from, &each));
    if (is_type(&each, "IDAT")) *compressed += each.length;
  }
  return PERI_OK;
}

static peri_status read_manifest(perix_file *file) {
  codec self = {.from.file = file};
  TRY(finish(&self, read_header(&self)));
  int64_t compressed = 0;
  TRY(measure_chunks(&self.from, &compressed));
  const struct spng_ihdr *header = &self.header;
  const int64_t bits = (int64_t)header->width * header->height * SAMPLES[header->color_type] * header->bit_depth;
  if (bits / CHAR_BIT / DEFLATE_MAX_RATIO > compressed)
    return FAIL(PERI_INVALID, "the PNG claims %" PRIu32 " by %" PRIu32 " pixels, more than %s of data can hold",
                header->width, header->height, format_bytes(compressed).chars);
  file_entry *entry = NULL;
  TRY(manifest_add(&file->manifest, NULL, 0, &entry));
  *entry = (file_entry){.dtype = header->bit_depth == 16 ? PERI_UINT16 : PERI_UINT8,
                        .rank = self.channels == 1 ? 2 : 3,
                        .shape = {header->height, header->width, self.channels}};
  return entry_compute_bytes(entry);
}

static peri_status decode_rows(void *context, void *buffer, int64_t bytes) {
  const codec *self = context;
  for (int64_t at = 0; at < bytes; at += self->row_bytes)
    TRY(check(self, spng.decode_row(self->context, (char *)buffer + at, (size_t)self->row_bytes)));
  return PERI_OK;
}

/* No row of an interlaced image is complete before the last passes. */
static peri_status decode_whole(const codec *self, const peri_array *target) {
  const int64_t bytes = array_bytes(target);
  void *pixels = heap_resize(NULL, (size_t)bytes); /* Not zeroed, so only the rows that exist take memory. */
  if (!pixels) return PERI_OUT_OF_MEMORY;
  peri_status status =
      check(self, spng.decode_image(self->context, pixels, (size_t)bytes, self->pixel_format, SPNG_DECODE_TRNS));
  if (!status) status = peri_array_write(target, pixels, bytes);
  heap_free(pixels);
  return status;
}

static peri_status decode(codec *self, const peri_array *target) {
  TRY(read_header(self));
  if (self->header.height != target->_shape[0] || self->row_bytes != target->_strides[0])
    return FAIL(PERI_INVALID, "it changed while it was being read");
  if (self->header.interlace_method) {
    TRY(decode_whole(self, target));
  } else {
    TRY(check(self, spng.decode_image(self->context, NULL, 0, self->pixel_format,
                                      SPNG_DECODE_TRNS | SPNG_DECODE_PROGRESSIVE)));
    TRY(chunked_fill(target, decode_rows, self));
  }
  /* The last CRC is checked only on going past it. */
  return check(self, spng.decode_chunks(self->context));
}

static peri_status read_image(perix_file *file, const file_entry *entry, const peri_array *target) {
  (void)entry;
  codec self = {.from.file = file};
  return finish(&self, decode(&self, target));
}

/* ---- Writing ---- */

static peri_status next_mapped(void *context, void *row, int64_t bytes) {
  (void)bytes;
  return pixel_mapper_next_row(context, row);
}

static peri_status next_plain(void *context, void *row, int64_t bytes) {
  return chunked_reader_read(context, row, bytes);
}

static peri_status encode(codec *self, const peri_array *array, byte_source *rows, void *context) {
  static const uint8_t TYPES[] = {[1] = GRAY, GRAY_ALPHA, COLOR, COLOR_ALPHA};
  const bool is_16_bit = array->_dtype == PERI_UINT16;
  self->header = (struct spng_ihdr){.width = (uint32_t)array->_shape[1],
                                    .height = (uint32_t)array->_shape[0],
                                    .bit_depth = is_16_bit ? 16 : 8,
                                    .color_type = TYPES[self->channels]};
  self->row_bytes = array->_shape[1] * self->channels * (is_16_bit ? 2 : 1);
  TRY(start(self));
  TRY(check(self, spng.set_option(self->context, SPNG_IMG_COMPRESSION_LEVEL, COMPRESSION_LEVEL)));
  TRY(check(self, spng.set_ihdr(self->context, &self->header)));
  TRY(check(self,
            spng.encode_image(self->context, NULL, 0, SPNG_FMT_PNG, SPNG_ENCODE_PROGRESSIVE | SPNG_ENCODE_FINALIZE)));
  void *row = heap_alloc((size_t)self->row_bytes);
  peri_status status = row ? PERI_OK : PERI_OUT_OF_MEMORY;
  for (uint32_t y = 0; !status && y < self->header.height; y++) {
    status = rows(context, row, self->row_bytes);
    if (!status) status = check(self, spng.encode_row(self->context, row, (size_t)self->row_bytes));
  }
  heap_free(row);
  return status;
}

/* A grey picture that was loaded as floats cannot be told from a field, so only the file shows that colours may be a
 * mistake. The header chunk always comes first, and so has a fixed place. */
static peri_status refuse_to_colorize(const char *path) {
  static const char SIGNATURE_AND_IHDR[] = "\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
  enum { BIT_DEPTH_AT = 24, COLOR_TYPE_AT = 25 };
  uint8_t start[COLOR_TYPE_AT + 1];
  FILE *file = fopen(path, "rbe");
  if (!file) return PERI_OK;
  const bool is_png =
      fread(start, sizeof start, 1, file) == 1 && memcmp(start, SIGNATURE_AND_IHDR, sizeof SIGNATURE_AND_IHDR - 1) == 0;
  (void)fclose(file);
  if (!is_png || (start[COLOR_TYPE_AT] != GRAY && start[COLOR_TYPE_AT] != GRAY_ALPHA)) return PERI_OK;
  return FAIL(
      PERI_INVALID,
      "it is a grey picture, which the default colour map would replace with false colours; give "
      "{ colormap = \"gray\", range = { 0, %d } } for grey pixels, or { colormap = \"sequential\" } for colours",
      start[BIT_DEPTH_AT] == 16 ? UINT16_MAX : UINT8_MAX);
}

static peri_status write_image(atomic_file *to, const perix_save_request *request) {
  const peri_array *array = request->items->array;
  const int64_t samples = array->_rank == 2 ? 1 : array->_rank == 3 ? array->_shape[2] : 0;
  if (samples < 1 || samples > 4)
    return FAIL(PERI_INVALID, "an image has the shape {height, width} or {height, width, 1 to 4 channels}, got %s",
                format_shape(array->_rank, array->_shape).chars);
  if (samples > 1 && request->colormap != PERIX_COLORMAP_NONE)
    return FAIL(PERI_INVALID, "a colour map takes one channel, got %d", (int)samples);
  TRY(check_sides(array->_shape[0], array->_shape[1]));
  if (request->default_colormap) TRY(refuse_to_colorize(to->target));
  codec self = {.to = to, .channels = (int)samples};
  if (array->_dtype == PERI_UINT8 || array->_dtype == PERI_UINT16) {
    chunked_reader reader = {.array = array};
    const peri_status status = encode(&self, array, next_plain, &reader);
    chunked_reader_reset(&reader);
    return finish(&self, status);
  }
  if (array->_dtype != PERI_FLOAT32 && array->_dtype != PERI_FLOAT64)
    return FAIL(PERI_INVALID, "an image takes real numbers, got %s", dtype_name(array->_dtype));
  pixel_mapper mapper;
  peri_status status = pixel_mapper_start(&mapper, request);
  self.channels = mapper.channels;
  if (!status) status = encode(&self, array, next_mapped, &mapper);
  pixel_mapper_free(&mapper);
  return finish(&self, status);
}

const file_format png_format = {
    .name = "png", .read_manifest = read_manifest, .read = read_image, .write = write_image};
