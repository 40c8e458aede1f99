/* JPEG in, through TurboJPEG. Only decoding shows whether one is whole, so that comes before any array is made. */
#include "array/array.h"
#include "base/heap.h"
#include "interop/file/format.h"
#include "interop/file/libraries.h"

#include <string.h>

enum {
  /* Huffman coding spends at least a bit on each block of 8 by 8. */
  MOST_PIXELS_PER_BYTE = 64 * CHAR_BIT,
  MOST_FILE_BYTES = INT32_MAX,
  /* EXIF data is in one of the first few segments, each of at most 64 KiB. */
  EXIF_SEARCH_BYTES = 256 << 10,
  CHANNELS_OF_INK = 4
};

typedef struct photo {
  uint8_t *pixels;
  int height;
  int width;
  int channels;
  int orientation;
} photo;

/* For each EXIF orientation, how the stored image is got from the upright one: the swap comes first. */
static const struct turn {
  bool swap, flip_rows, flip_columns;
} TURNS[] = {
    [2] = {false, false, true}, [3] = {false, true, true}, [4] = {false, true, false}, [5] = {true, false, false},
    [6] = {true, true, false},  [7] = {true, true, true},  [8] = {true, false, true}};

static peri_status find_orientation(photo *self, const uint8_t *data, int64_t bytes) {
  static const char MARK[] = "Exif\0";
  if (!memmem(data, bytes < EXIF_SEARCH_BYTES ? (size_t)bytes : EXIF_SEARCH_BYTES, MARK, sizeof MARK)) return PERI_OK;
  TRY(exif_load());
  ExifData *tags = exif.data_new_from_data(data, (unsigned)bytes);
  if (!tags) return FAIL(PERI_OUT_OF_MEMORY, "libexif is out of memory");
  const ExifEntry *tag = exif.content_get_entry(tags->ifd[0], EXIF_TAG_ORIENTATION);
  if (tag && tag->format == EXIF_FORMAT_SHORT && tag->size >= sizeof(uint16_t)) {
    const uint16_t value = exif.get_short(tag->data, exif.data_get_byte_order(tags));
    if (value < sizeof TURNS / sizeof *TURNS) self->orientation = value;
  }
  exif.data_unref(tags);
  return PERI_OK;
}

/* Inks are stored inverted, as Adobe's programs write them. With no colour profile the result is approximate. */
static void inks_to_rgb(photo *self) {
  for (size_t i = 0; i < (size_t)self->height * (size_t)self->width; i++) {
    const int light = self->pixels[CHANNELS_OF_INK * i + 3];
    for (size_t c = 0; c < 3; c++)
      self->pixels[3 * i + c] = (uint8_t)((self->pixels[CHANNELS_OF_INK * i + c] * light + UINT8_MAX / 2) / UINT8_MAX);
  }
}

static peri_status damaged(void *decoder) {
  return FAIL(PERI_INVALID, "cannot decode the JPEG: %s", tj.GetErrorStr2(decoder));
}

static peri_status decode(photo *self, void *decoder, const uint8_t *data, int64_t bytes) {
  int sampling = 0;
  int space = 0;
  if (tj.DecompressHeader3(decoder, data, (unsigned long)bytes, &self->width, &self->height, &sampling, &space) != 0)
    return damaged(decoder);
  const int64_t count = (int64_t)self->width * self->height;
  if (count <= 0) return FAIL(PERI_INVALID, "the JPEG is cut short before its image");
  if (count > bytes * MOST_PIXELS_PER_BYTE)
    return FAIL(PERI_INVALID, "the JPEG claims %d by %d pixels, more than %s can hold", self->width, self->height,
                phrase_bytes(bytes).chars);
  const bool inks = space == TJCS_CMYK || space == TJCS_YCCK;
  self->channels = space == TJCS_GRAY ? 1 : 3;
  self->pixels = heap_resize(NULL, (size_t)count * (size_t)(inks ? CHANNELS_OF_INK : self->channels));
  if (!self->pixels) return PERI_OUT_OF_MEMORY;
  const int layout = inks ? TJPF_CMYK : space == TJCS_GRAY ? TJPF_GRAY : TJPF_RGB;
  /* After a warning the library would make up the pixels that are missing. */
  if (tj.Decompress2(decoder, data, (unsigned long)bytes, self->pixels, self->width, 0, self->height, layout,
                     TJFLAG_ACCURATEDCT | TJFLAG_STOPONWARNING | TJFLAG_LIMITSCANS) != 0)
    return damaged(decoder);
  if (inks) inks_to_rgb(self);
  return PERI_OK;
}

static peri_status decode_file(photo *self, const perix_file *file, uint8_t *data) {
  TRY(cursor_read(&(file_cursor){file, 0}, data, file->bytes));
  void *decoder = tj.InitDecompress();
  if (!decoder) return FAIL(PERI_OUT_OF_MEMORY, "TurboJPEG is out of memory");
  const peri_status status = decode(self, decoder, data, file->bytes);
  tj.Destroy(decoder);
  return !status && file->upright ? find_orientation(self, data, file->bytes) : status;
}

static peri_status survey(perix_file *file) {
  if (file->bytes > MOST_FILE_BYTES) return FAIL(PERI_INVALID, "a JPEG must be under 2 GiB");
  TRY(tj_load());
  photo *self = file->state = heap_alloc(sizeof *self);
  uint8_t *data = self ? heap_resize(NULL, (size_t)file->bytes) : NULL;
  const peri_status status = data ? decode_file(self, file, data) : PERI_OUT_OF_MEMORY;
  heap_free(data);
  TRY(status);
  file_entry *entry = NULL;
  TRY(contents_add(&file->contents, NULL, 0, &entry));
  const bool swap = TURNS[self->orientation].swap;
  *entry =
      (file_entry){.dtype = PERI_UINT8,
                   .rank = self->channels == 1 ? 2 : 3,
                   .shape = {swap ? self->width : self->height, swap ? self->height : self->width, self->channels}};
  return entry_measure(entry);
}

static void flip(peri_array *view, int d) {
  view->_offset += (view->_shape[d] - 1) * view->_strides[d];
  view->_strides[d] = -view->_strides[d];
}

static peri_status read_image(perix_file *file, const file_entry *entry, const peri_array *target) {
  const photo *self = file->state;
  const struct turn turn = TURNS[self->orientation];
  peri_array stored = *target;
  for (int d = 0; turn.swap && d < 2; d++) {
    stored._shape[d] = target->_shape[1 - d];
    stored._strides[d] = target->_strides[1 - d];
  }
  if (turn.flip_rows) flip(&stored, 0);
  if (turn.flip_columns) flip(&stored, 1);
  return peri_array_write(&stored, self->pixels, entry->bytes);
}

static void release(void *state) {
  heap_free(((photo *)state)->pixels);
  heap_free(state);
}

const file_format jpeg_format = {.name = "jpeg", .survey = survey, .read = read_image, .release = release};
