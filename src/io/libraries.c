/* Opens the formats' libraries. */
#include "io/libraries.h"

#include "base/dynlib.h"
#include "base/error.h"
#include "io/libjpeg.h"

peri_status library_out_of_memory(const char *name) {
  return FAIL(PERI_OUT_OF_MEMORY, "out of memory: the host has too little for %s", name);
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_LIBRARY(table, slot_list, title, packages, ...)                                                         \
  struct table##_table table;                                                                                          \
  peri_status table##_load(void) {                                                                                     \
    static const symbol_slot slots[] = {slot_list};                                                                    \
    static dynlib library = {.name = title,                                                                            \
                             .package = packages,                                                                      \
                             .files = {__VA_ARGS__},                                                                   \
                             .slots = slots,                                                                           \
                             .slot_count = sizeof slots / sizeof *slots};                                              \
    return dynlib_load(&library, NULL);                                                                                \
  }

#define SPNG_SLOT(result, name, parameters) {"spng_" #name, &spng.name},
#define JPEG_SLOT(result, name, parameters) {"jpeg_" #name, &jpeg.name},
#define EXIF_SLOT(result, name, parameters) {"exif_" #name, &exif.name},
#define ZIP_SLOT(result, name, parameters) {"zip_" #name, &zip.name},
#define JSON_SLOT(result, name, parameters) {"json_" #name, &json.name},
#define CSV_SLOT(result, name, parameters) {"csv_" #name, &csv.name},
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_LIBRARY(spng, SPNG_FUNCTIONS(SPNG_SLOT), "libspng", "the Debian or Ubuntu package libspng0", "libspng.so.0")
DEFINE_LIBRARY(jpeg, JPEG_FUNCTIONS(JPEG_SLOT), "libjpeg",
               "Debian's package libjpeg62-turbo or Ubuntu's libjpeg-turbo8", "libjpeg.so.62", "libjpeg.so.8")
DEFINE_LIBRARY(exif, EXIF_FUNCTIONS(EXIF_SLOT), "libexif", "the Debian or Ubuntu package libexif12", "libexif.so.12")
DEFINE_LIBRARY(zip, ZIP_FUNCTIONS(ZIP_SLOT), "libzip",
               "the Debian or Ubuntu package libzip4 (libzip5 in later releases)", "libzip.so.4", "libzip.so.5")
DEFINE_LIBRARY(json, JSON_FUNCTIONS(JSON_SLOT), "Jansson", "the Debian or Ubuntu package libjansson4",
               "libjansson.so.4")
DEFINE_LIBRARY(csv, CSV_FUNCTIONS(CSV_SLOT), "libcsv", "the Debian or Ubuntu package libcsv3", "libcsv.so.3")
