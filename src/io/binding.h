/* What the Lua module needs to load and save files. Messages leave out the path, which the caller adds. */
#ifndef PERI_IO_BINDING_H
#define PERI_IO_BINDING_H

#include "perigee.h"

#pragma GCC visibility push(default)

/* ---- Structs ---- */

enum { PERIX_MAX_STRUCT_BYTES = 16777216, PERIX_MAX_STRUCT_MEMBERS = 2048, PERIX_MAX_STRUCT_DEPTH = 32 };

/* How a struct is made from the one in a file. Each list has an entry for each of its bytes, or is NULL. */
typedef struct perix_struct_map {
  peri_dtype dtype;
  const int32_t *sources; /* Where the byte lies in the file's struct. With NULL, the layouts are the same. */
  const uint8_t *limits;  /* The most that it may be: 0 in padding, 1 in a bool, and otherwise 255. */
} perix_struct_map;

/* NumPy's code for a dtype, without the byte order, or NULL if it has none. */
const char *perix_npy_code(peri_dtype dtype);

/* ---- Loading ---- */

typedef struct perix_file perix_file;
typedef struct perix_csv_options perix_csv_options;

/* A member of the struct in a file. */
typedef struct perix_file_member {
  int32_t name; /* Where it starts in the item's `member_names`. */
  int32_t offset;
  int32_t size;         /* Of one element, if it has dimensions. */
  int32_t member_count; /* Its own members, if it is a struct. Otherwise it is 0, and `dtype` applies. */
  peri_dtype dtype;
  bool big_endian;
  bool is_text; /* An element is a string of `size` bytes. */
  int32_t rank;
  int32_t shape[PERI_MAX_RANK];
} perix_file_member;

/* One array in a file. */
typedef struct perix_file_item {
  const char *name;    /* NULL in a format that holds one array. */
  size_t name_bytes;   /* It may hold NUL. */
  const char *refusal; /* Why it cannot be loaded, or NULL. */
  /* For an array of structs. They are listed in post-order, so the last is the struct itself. */
  const perix_file_member *members;
  int64_t member_count;
  const char *member_names; /* In UTF-8, each with a NUL after it. */
} perix_file_item;

/* How an item is stored, for a caller that takes its bytes. */
typedef struct perix_file_storage {
  const char
      *dtype; /* A dtype's name, "string" for one string of bytes, or "" if the bytes are of no use as they are. */
  int32_t rank;
  int64_t bytes;
} perix_file_storage;

/* Finds the format from the content, and checks what the file claims against its size. With `upright`, a photograph is
 * turned as its EXIF data says. With `options`, a file that has no signature is CSV, and has no items until it is
 * parsed. */
peri_status perix_file_open(perix_file **out, const char *path, bool upright, const perix_csv_options *options);
void perix_file_close(perix_file *file);
const char *perix_file_format(const perix_file *file);
/* Returns NULL for an index past the last array. */
const perix_file_item *perix_file_item_at(const perix_file *file, int64_t index);
/* Returns alternating keys and values, each after its length as a uint32_t. */
const char *perix_file_metadata(const perix_file *file, int64_t *bytes);
/* `map` is for an array of structs, and NULL for any other. */
peri_status perix_file_read(peri_array *out, perix_file *file, int64_t index, const perix_struct_map *map,
                            peri_memory kind, peri_device id);
/* These two are not for images. `out` must have room for the bytes. */
perix_file_storage perix_file_storage_of(const perix_file *file, int64_t index);
peri_status perix_file_read_bytes(perix_file *file, int64_t index, void *out);

/* ---- Loading CSV and TSV ---- */

enum { PERIX_CSV_MAX_LINE_BYTES = 16777216, PERIX_CSV_MAX_COLUMNS = 1000000 };

typedef enum perix_csv_header { PERIX_CSV_DETECT, PERIX_CSV_HEADER, PERIX_CSV_NO_HEADER } perix_csv_header;

/* What is 0 or NULL is found from the content. All that it points to must last until the file is closed. */
struct perix_csv_options {
  char delimiter;
  char usual_delimiter; /* For a file that shows none. */
  char decimal;
  perix_csv_header header;
  bool plain_quotes; /* A quote is a character like any other. */
  bool pad;          /* A short row ends in empty cells. */
  bool keep_empty;   /* An empty row inside the table is one of missing cells. */
  const char *encoding;
  int64_t first_line;           /* Where the table starts, from 1. */
  const int64_t *skipped_lines; /* Ascending, and then a 0. */
  const char *missing;          /* More spellings of a missing number, each with a NUL after it, and then a NUL. */
  const double *sentinels;      /* Values that stand for a missing number, however they are spelled, and then a NaN. */
  const char *comments;         /* The characters that start a line which is to be left out. */
};

typedef enum perix_csv_type {
  PERIX_CSV_ANY,
  PERIX_CSV_OMITTED,
  PERIX_CSV_TEXT,
  PERIX_CSV_FLOAT,
  PERIX_CSV_INTEGER,
  PERIX_CSV_UNSIGNED,
  PERIX_CSV_UNLESS_TEXT = 8 /* Added to a type of numbers, it lets a column of text stay text. */
} perix_csv_type;

/* Returns the header's names, each with a NUL after it, or NULL if there is no header. */
const char *perix_csv_names(const perix_file *file, int32_t *columns);
/* `types` has the perix_csv_type that is wanted of each column, and on success the one that it has. The file then has
 * one matrix, or an item for each column that is not omitted. Text is a string in which a NUL follows each cell. */
peri_status perix_csv_parse(perix_file *file, uint8_t *types, bool allow_matrix);

/* ---- Saving ---- */

typedef enum perix_colormap {
  PERIX_COLORMAP_NONE,
  PERIX_COLORMAP_GRAY,
  PERIX_COLORMAP_SEQUENTIAL,
  PERIX_COLORMAP_DIVERGING,
  PERIX_COLORMAP_GIVEN
} perix_colormap;

/* An array to save, or a Lua value in the form of one. */
typedef struct perix_save_item {
  const char *name;
  const peri_array *array; /* If it is NULL, the elements are in `data`. */
  const void *data;
  int64_t bytes;
  peri_dtype dtype;
  int32_t rank;
  int64_t shape[PERI_MAX_RANK];
  const char *descr;     /* For NumPy's formats: the dtype as a Python literal. */
  const uint8_t *limits; /* As in perix_struct_map. */
  bool is_text;          /* For CSV: `data` has a column's cells, each with a NUL after it. */
} perix_save_item;

typedef struct perix_save_request {
  int64_t count;
  const perix_save_item *items; /* Sorted by name, except in CSV. The names and the metadata are UTF-8. */
  int64_t metadata_count;
  const char *const *metadata; /* Alternating keys and values. */
  bool compress;
  /* For CSV, whose items are columns or matrices with the same number of rows. Either all have names or none has. */
  char delimiter;
  char decimal;
  /* How a float32 or float64 array becomes an image. */
  perix_colormap colormap;
  bool default_colormap; /* The caller named none. */
  const uint8_t *colors; /* For PERIX_COLORMAP_GIVEN: interleaved red, green and blue. */
  int32_t color_count;
  bool has_range;
  double low;
  double high;
} perix_save_request;

/* After a failure, whatever was at `path` is still there. */
peri_status perix_file_save(const char *path, const char *format, const perix_save_request *request);

/* Writes these bytes as a file. After a failure, whatever was at `path` is still there. */
peri_status perix_file_replace(const char *path, const char *data, int64_t bytes);

/* ---- Plots ---- */

/* What gnuplot wrote to its output. */
typedef struct perix_drawing {
  char *data;
  int64_t bytes;
} perix_drawing;

peri_status perix_gnuplot_run(perix_drawing *out, const char *script, int64_t bytes);
void perix_drawing_free(perix_drawing *drawing);
/* Returns false if the standard output is not a terminal. */
bool perix_terminal_size(int32_t *columns, int32_t *rows);
/* The colour at `t`, from 0 to 1, of a built-in colour map, as 0xRRGGBB. */
int32_t perix_colormap_at(perix_colormap colormap, double t);

#pragma GCC visibility pop

#endif
