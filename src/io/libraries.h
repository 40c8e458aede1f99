/* The parts of libspng, libexif, libzip, Jansson and libcsv that the formats use. They are declared here so that the
 * build needs none of their headers. Each `*_load` must have succeeded before its table is used. */
#ifndef PERI_IO_LIBRARIES_H
#define PERI_IO_LIBRARIES_H

#include "perigee.h"

#include <time.h>

/* A row of a list is a function's result, its name without the library's prefix, and its parameters. */
#define LIBRARY_MEMBER(result, name, parameters) result(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */

/* Sets the message, and gives PERI_OUT_OF_MEMORY. */
peri_status library_out_of_memory(const char *name);

/* ---- libspng ---- */

enum { SPNG_IO_ERROR = -2, SPNG_EMEM = 2, SPNG_ECHUNKAVAIL = 73, SPNG_EOI = 75 };
enum { SPNG_CTX_ENCODER = 2, SPNG_CRC_ERROR = 0, SPNG_IMG_COMPRESSION_LEVEL = 2 };
enum { SPNG_DECODE_TRNS = 1, SPNG_DECODE_PROGRESSIVE = 256, SPNG_ENCODE_PROGRESSIVE = 1, SPNG_ENCODE_FINALIZE = 2 };
enum { SPNG_FMT_RGBA8 = 1, SPNG_FMT_RGBA16 = 2, SPNG_FMT_RGB8 = 4 };
enum { SPNG_FMT_GA8 = 16, SPNG_FMT_GA16 = 32, SPNG_FMT_G8 = 64, SPNG_FMT_PNG = 256 };

typedef struct spng_ctx spng_ctx;
typedef int spng_rw_fn(spng_ctx *context, void *user, void *data, size_t bytes);

struct spng_ihdr {
  uint32_t width, height;
  uint8_t bit_depth, color_type, compression_method, filter_method, interlace_method;
};

struct spng_trns {
  uint16_t gray, red, green, blue;
  uint32_t n_type3_entries;
  uint8_t type3_alpha[256];
};

/* clang-format off */
#define SPNG_FUNCTIONS(X) \
  X(spng_ctx *, ctx_new, (int)) \
  X(void, ctx_free, (spng_ctx *)) \
  X(int, set_png_stream, (spng_ctx *, spng_rw_fn *, void *)) \
  X(int, set_option, (spng_ctx *, unsigned, int)) \
  X(int, set_crc_action, (spng_ctx *, int, int)) \
  X(int, get_ihdr, (spng_ctx *, struct spng_ihdr *)) \
  X(int, set_ihdr, (spng_ctx *, struct spng_ihdr *)) \
  X(int, get_trns, (spng_ctx *, struct spng_trns *)) \
  X(int, decode_image, (spng_ctx *, void *, size_t, int, int)) \
  X(int, decode_row, (spng_ctx *, void *, size_t)) \
  X(int, decode_chunks, (spng_ctx *)) \
  X(int, encode_image, (spng_ctx *, const void *, size_t, int, int)) \
  X(int, encode_row, (spng_ctx *, const void *, size_t)) \
  X(const char *, strerror, (int))
extern struct spng_table { SPNG_FUNCTIONS(LIBRARY_MEMBER) } spng;
/* clang-format on */
peri_status spng_load(void);

/* ---- libexif ---- */

enum { EXIF_TAG_ORIENTATION = 0x112, EXIF_FORMAT_SHORT = 3 };

/* The library makes both, and these are only their first members. */
typedef struct ExifData {
  struct ExifContent *ifd[1];
} ExifData;

typedef struct ExifEntry {
  unsigned tag, format;
  unsigned long components;
  uint8_t *data;
  unsigned size;
} ExifEntry;

/* clang-format off */
#define EXIF_FUNCTIONS(X) \
  X(ExifData *, data_new_from_data, (const uint8_t *, unsigned)) \
  X(void, data_unref, (ExifData *)) \
  X(unsigned, data_get_byte_order, (ExifData *)) \
  X(ExifEntry *, content_get_entry, (struct ExifContent *, unsigned)) \
  X(uint16_t, get_short, (const uint8_t *, unsigned))
extern struct exif_table { EXIF_FUNCTIONS(LIBRARY_MEMBER) } exif;
/* clang-format on */
peri_status exif_load(void);

/* ---- libzip ---- */

enum { ZIP_CREATE = 1, ZIP_TRUNCATE = 8, ZIP_RDONLY = 16, ZIP_CM_STORE = 0, ZIP_CM_DEFLATE = 8 };
enum { ZIP_FL_ENC_UTF_8 = 2048, ZIP_STAT_SIZE = 4, ZIP_ER_INTERNAL = 20 };
enum { ZIP_SOURCE_OPEN, ZIP_SOURCE_READ, ZIP_SOURCE_CLOSE, ZIP_SOURCE_STAT, ZIP_SOURCE_ERROR, ZIP_SOURCE_FREE };
enum { ZIP_SOURCE_SEEK = 6, ZIP_SOURCE_TELL };
enum { ZIP_SOURCE_WRITE = 11, ZIP_SOURCE_SEEK_WRITE, ZIP_SOURCE_TELL_WRITE, ZIP_SOURCE_SUPPORTS, ZIP_SOURCE_REMOVE };

typedef struct zip zip_t;
typedef struct zip_file zip_file_t;
typedef struct zip_source zip_source_t;
typedef int64_t (*zip_source_callback)(void *context, void *data, uint64_t bytes, unsigned command);

typedef struct zip_error {
  int zip_err, sys_err;
  char *str;
} zip_error_t;

typedef struct zip_stat {
  uint64_t valid;
  const char *name;
  uint64_t index, size, comp_size;
  time_t mtime;
  uint32_t crc;
  uint16_t comp_method, encryption_method;
  uint32_t flags;
} zip_stat_t;

typedef struct zip_source_args_seek {
  int64_t offset;
  int whence;
} zip_source_args_seek_t;

/* clang-format off */
#define ZIP_FUNCTIONS(X) \
  X(zip_t *, open_from_source, (zip_source_t *, int, zip_error_t *)) \
  X(int, close, (zip_t *)) \
  X(void, discard, (zip_t *)) \
  X(int64_t, get_num_entries, (zip_t *, uint32_t)) \
  X(int, stat_index, (zip_t *, uint64_t, uint32_t, zip_stat_t *)) \
  X(zip_file_t *, fopen_index, (zip_t *, uint64_t, uint32_t)) \
  X(int64_t, fread, (zip_file_t *, void *, uint64_t)) \
  X(int, fclose, (zip_file_t *)) \
  X(zip_source_t *, source_function_create, (zip_source_callback, void *, zip_error_t *)) \
  X(void, source_free, (zip_source_t *)) \
  X(int64_t, file_add, (zip_t *, const char *, zip_source_t *, uint32_t)) \
  X(int, set_file_compression, (zip_t *, uint64_t, int32_t, uint32_t)) \
  X(int, file_set_dostime, (zip_t *, uint64_t, uint16_t, uint16_t, uint32_t)) \
  X(const char *, strerror, (zip_t *)) \
  X(const char *, file_strerror, (zip_file_t *)) \
  X(const char *, error_strerror, (zip_error_t *)) \
  X(void, error_fini, (zip_error_t *))
extern struct zip_table { ZIP_FUNCTIONS(LIBRARY_MEMBER) } zip;
/* clang-format on */
peri_status zip_load(void);

/* ---- Jansson ---- */

enum { JSON_OBJECT, JSON_ARRAY, JSON_STRING, JSON_INTEGER };
enum { JSON_REJECT_DUPLICATES = 1, JSON_DISABLE_EOF_CHECK = 2, JSON_DECODE_ANY = 4, JSON_ALLOW_NUL = 0x10 };
enum { JSON_COMPACT = 0x20 };

typedef struct json_t {
  unsigned type;
  size_t refcount;
} json_t;

typedef struct json_error_t {
  int line, column, position;
  char source[80];
  char text[160];
} json_error_t;

/* clang-format off */
#define JSON_FUNCTIONS(X) \
  X(json_t *, load_callback, (size_t (*)(void *, size_t, void *), void *, size_t, json_error_t *)) \
  X(size_t, dumpb, (const json_t *, char *, size_t, size_t)) \
  X(void, delete, (json_t *)) \
  X(json_t *, pack, (const char *, ...)) \
  X(json_t *, object_get, (const json_t *, const char *)) \
  X(int, object_set_new, (json_t *, const char *, json_t *)) \
  X(size_t, array_size, (const json_t *)) \
  X(json_t *, array_get, (const json_t *, size_t)) \
  X(int, array_append_new, (json_t *, json_t *)) \
  X(const char *, string_value, (const json_t *)) \
  X(size_t, string_length, (const json_t *)) \
  X(long long, integer_value, (const json_t *))
extern struct json_table { JSON_FUNCTIONS(LIBRARY_MEMBER) } json;
/* clang-format on */
peri_status json_load(void);

/* ---- libcsv ---- */

enum { CSV_EPARSE = 1 };
enum { CSV_STRICT = 1, CSV_REPALL_NL = 2, CSV_STRICT_FINI = 4, CSV_EMPTY_IS_NULL = 16 };

/* The caller allocates it, so its layout is part of the library's interface. */
struct csv_parser {
  int pstate, quoted;
  size_t spaces;
  unsigned char *entry_buf;
  size_t entry_pos, entry_size;
  int status;
  unsigned char options, quote_char, delim_char;
  int (*is_space)(unsigned char), (*is_term)(unsigned char);
  size_t blk_size;
  void *(*malloc_func)(size_t), *(*realloc_func)(void *, size_t);
  void (*free_func)(void *);
};

typedef void csv_field_fn(void *text, size_t bytes, void *user);
typedef void csv_row_fn(int terminator, void *user);

/* clang-format off */
#define CSV_FUNCTIONS(X) \
  X(int, init, (struct csv_parser *, unsigned char)) \
  X(size_t, parse, (struct csv_parser *, const void *, size_t, csv_field_fn *, csv_row_fn *, void *)) \
  X(int, fini, (struct csv_parser *, csv_field_fn *, csv_row_fn *, void *)) \
  X(void, free, (struct csv_parser *)) \
  X(int, error, (struct csv_parser *)) \
  X(int, set_opts, (struct csv_parser *, unsigned char)) \
  X(void, set_delim, (struct csv_parser *, unsigned char)) \
  X(void, set_quote, (struct csv_parser *, unsigned char)) \
  X(void, set_blk_size, (struct csv_parser *, size_t))
extern struct csv_table { CSV_FUNCTIONS(LIBRARY_MEMBER) } csv;
/* clang-format on */
peri_status csv_load(void);

#endif
