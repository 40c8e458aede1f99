/* Finds the headers that a source depends on by following its #include lines, without a preprocessor. It errs towards
 * too many files: it ignores #if, and takes a name from every folder that has it, so a new header that shadows another
 * changes the key too. A name that is in none of the folders is one of the compiler's own headers, which the compiler's
 * identity covers. */
#include "jit/include_scan.h"

#include "backend/directive.h"
#include "base/error.h"
#include "base/hashmap.h"
#include "jit/disk_cache.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct include_search {
  strbuf folders; /* Each followed by a NUL. */
  hashmap seen;   /* Real paths, each with the folder that it was reached through. */
  strbuf *key;
  bool *cacheable;
} include_search;

static peri_status scan(include_search *self, const char *path, const char *source);

static slice folder_of(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (slice){path, (size_t)(slash - path) + 1} : (slice){".", 1};
}

/* The includes of a symbolic link are searched for beside the link, so a file is visited once for each real folder that
 * it appears in. */
static peri_status first_visit(include_search *self, const char *path, bool *out) {
  const slice folder = folder_of(path);
  char spelled[PATH_MAX];
  char real[2 * PATH_MAX];
  snprintf(spelled, sizeof spelled, "%.*s", (int)folder.length, folder.data);
  *out = realpath(spelled, real) != NULL;
  if (!*out) return PERI_OK;
  snprintf(real + strlen(real), PATH_MAX, "%s", strrchr(path, '/'));
  *out = !hashmap_get(&self->seen, real, strlen(real));
  return hashmap_put(&self->seen, real, strlen(real), self);
}

static peri_status visit(include_search *self, slice folder, slice name) {
  char path[PATH_MAX];
  if (name.data[0] == '/') folder.length = 0;
  if (snprintf(path, sizeof path, "%.*s/%.*s", (int)folder.length, folder.data, (int)name.length, name.data) >=
      PATH_MAX)
    return PERI_OK;
  bool first = false;
  TRY(first_visit(self, path, &first));
  strbuf contents = {0};
  const bool found = first && file_read(path, &contents);
  peri_status status = strbuf_status(&contents);
  if (found) {
    const uint64_t digest[] = {contents.length, hash_bytes(contents.data, contents.length)};
    serialize_put_string(self->key, path);
    serialize_put(self->key, digest, sizeof digest);
    status = scan(self, path, contents.data);
  }
  strbuf_free(&contents);
  return status;
}

static peri_status visit_all(include_search *self, const char *includer, slice name) {
  TRY(visit(self, folder_of(includer), name));
  const char *end = self->folders.data + self->folders.length;
  for (const char *folder = self->folders.data; folder < end; folder += strlen(folder) + 1)
    TRY(visit(self, (slice){folder, strlen(folder)}, name));
  return PERI_OK;
}

static bool skip(const char **at, const char *word) {
  const bool there = strncmp(*at, word, strlen(word)) == 0;
  if (there) *at += strlen(word);
  return there;
}

static void skip_blanks(const char **at) {
  for (;;) {
    const char *close = strncmp(*at, "/*", 2) == 0 ? strstr(*at + 2, "*/") : NULL;
    if (close)
      *at = close + 2;
    else if (!skip(at, " ") && !skip(at, "\t") && !skip(at, "\\\n") && !skip(at, "\\\r\n"))
      return;
  }
}

/* Where the operand starts, if `at` is a directive or operator that names a file. */
static const char *file_operand(const char *at) {
  if (skip(&at, "#")) {
    skip_blanks(&at);
    if (!skip(&at, "include") && !skip(&at, "import") && !skip(&at, "embed")) return NULL;
    skip(&at, "_next");
    if (isalnum((unsigned char)*at)) return NULL;
  } else {
    if (!skip(&at, "__has_include")) return NULL;
    skip(&at, "_next");
    skip_blanks(&at);
    if (!skip(&at, "(")) return NULL;
  }
  skip_blanks(&at);
  return at;
}

static peri_status scan(include_search *self, const char *path, const char *source) {
  if (strstr(source, "__DATE__") || strstr(source, "__TIME")) *self->cacheable = false;
  for (const char *at = strpbrk(source, "#_"); at && *self->cacheable; at = strpbrk(at + 1, "#_")) {
    const char *operand = file_operand(at);
    if (!operand) continue;
    if (*operand == '"' || *operand == '<')
      TRY(visit_all(self, path, (slice){operand + 1, strcspn(operand + 1, *operand == '"' ? "\"\n" : ">\n")}));
    else if (directive_starts_name(*operand))
      *self->cacheable = false;
  }
  return PERI_OK;
}

/* The value of the option, if it has either name. */
static const char *option_value(const char *option, const char *short_name, const char *long_name) {
  const char *at = option;
  if (!skip(&at, long_name) && !skip(&at, short_name)) return NULL;
  return at + strspn(at, "= ");
}

const char *include_scan_folder(const char *option) { return option_value(option, "-I", "--include-path"); }

static void add_folder(include_search *self, slice folder) {
  strbuf_append(&self->folders, folder.data, folder.length);
  strbuf_append(&self->folders, "", 1);
}

static peri_status search_request(include_search *self, const compile_request *request) {
  add_folder(self, folder_of(""));
  add_folder(self, folder_of(request->file_name));
  for (int i = 0; i < request->option_count; i++) {
    const char *folder = include_scan_folder(request->options[i]);
    if (folder) add_folder(self, (slice){folder, strlen(folder)});
    if (folder && !*folder) *self->cacheable = false; /* The value is in the next word. */
  }
  TRY(strbuf_status(&self->folders));
  for (int i = 0; i < request->option_count; i++) {
    const char *header = option_value(request->options[i], "-include", "--pre-include");
    if (header && !*header) *self->cacheable = false;
    if (header) TRY(visit_all(self, request->file_name, (slice){header, strlen(header)}));
  }
  return scan(self, request->file_name, request->source);
}

peri_status include_scan_digest(const compile_request *request, strbuf *key, bool *cacheable) {
  include_search self = {.key = key};
  self.cacheable = cacheable;
  const peri_status status = search_request(&self, request);
  strbuf_free(&self.folders);
  hashmap_free(&self.seen);
  return status;
}
