/* Moves and clamps the bytes of structs, on several threads. */
#include "io/struct_map.h"

#include "base/thread_pool.h"

#include <string.h>

enum {
  SHARE_BYTES = 1 << 20, /* Less than this is not worth a thread. */
  TILE_BYTES = 8192,
  VECTOR_BYTES = 16
};

typedef struct struct_job {
  void (*apply)(const struct struct_job *self, int64_t first, int64_t count);
  const int32_t *sources;
  const uint8_t *limits;
  uint8_t *to;
  const uint8_t *from;
  int64_t size;
  int64_t from_size;
  int64_t count;
  int parts;
} struct_job;

static void run_part(void *context, int part) {
  const struct_job *self = context;
  const int64_t first = self->count * part / self->parts;
  self->apply(self, first, self->count * (part + 1) / self->parts - first);
}

static void run(struct_job *self) {
  const int64_t shares = self->count * self->size / SHARE_BYTES;
  self->parts = shares < thread_pool_size() ? (int)shares : thread_pool_size();
  if (self->parts > 1)
    thread_pool_run(self->parts, run_part, self);
  else
    self->apply(self, 0, self->count);
}

/* With a constant `bytes`, each copy is one move. */
static inline void copy_column(uint8_t *to, int64_t size, const uint8_t *from, int64_t from_size, int64_t count,
                               size_t bytes) {
  for (int64_t i = 0; i < count; i++) memcpy(to + i * size, from + i * from_size, bytes);
}

/* It goes column by column through a tile that stays in the cache, and moves neighbouring bytes together. */
static void gather(const struct_job *self, int64_t first, int64_t count) {
  const int64_t size = self->size;
  const int64_t tile = TILE_BYTES / size + 1;
  for (int64_t done = 0; done < count; done += tile) {
    const int64_t rows = count - done < tile ? count - done : tile;
    for (int64_t at = 0, run = 1; at < size; at += run) {
      const int32_t *source = self->sources + at;
      for (run = 1; run < 8 && at + run < size && source[run] == source[0] + run;) run++;
      run = run == 8 ? 8 : run >= 4 ? 4 : 1;
      uint8_t *to = self->to + (first + done) * size + at;
      const uint8_t *from = self->from + (first + done) * self->from_size + source[0];
      if (run == 8) copy_column(to, size, from, self->from_size, rows, 8);
      if (run == 4) copy_column(to, size, from, self->from_size, rows, 4);
      if (run == 1) copy_column(to, size, from, self->from_size, rows, 1);
    }
  }
}

void structs_gather(const int32_t *sources, void *to, int64_t size, const void *from, int64_t from_size,
                    int64_t count) {
  run(&(struct_job){.apply = gather,
                    .sources = sources,
                    .to = to,
                    .from = from,
                    .size = size,
                    .from_size = from_size,
                    .count = count});
}

/* The inner loop has a fixed length so that compilers vectorise it at -O2. */
static void clamp_bytes(uint8_t *restrict bytes, const uint8_t *restrict limits, int64_t count) {
  for (; count >= VECTOR_BYTES; count -= VECTOR_BYTES, bytes += VECTOR_BYTES, limits += VECTOR_BYTES)
    for (int i = 0; i < VECTOR_BYTES; i++) bytes[i] = bytes[i] < limits[i] ? bytes[i] : limits[i];
  for (int64_t i = 0; i < count; i++) bytes[i] = bytes[i] < limits[i] ? bytes[i] : limits[i];
}

/* The limits of a small struct are repeated, so that the loop is long. */
static void clamp(const struct_job *self, int64_t first, int64_t count) {
  uint8_t repeated[TILE_BYTES] = {0};
  const int64_t copies = TILE_BYTES / self->size;
  for (int64_t i = 0; i < copies; i++) memcpy(repeated + i * self->size, self->limits, (size_t)self->size);
  const int64_t tile = copies ? copies : 1;
  for (int64_t done = 0; done < count; done += tile)
    clamp_bytes(self->to + (first + done) * self->size, copies ? repeated : self->limits,
                (count - done < tile ? count - done : tile) * self->size);
}

void structs_clamp(const uint8_t *limits, void *structs, int64_t size, int64_t count) {
  run(&(struct_job){.apply = clamp, .limits = limits, .to = structs, .size = size, .count = count});
}
