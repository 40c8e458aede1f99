/* Uses perigee.h as a C program would. It prints each check that fails. */
#include <perigee.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) ((condition) ? 0 : printf("line %d: %s: %s\n", __LINE__, #condition, peri_last_error()))
#define FAILS(call, words) CHECK((call) == PERI_INVALID && strstr(peri_last_error(), words))

static const peri_array_spec FOUR = {.dtype = PERI_FLOAT32, .device = PERI_CURRENT_DEVICE, .rank = 1, .shape = {4}};

/* Programs that are already built depend on these. */
static void layouts_stay(void) {
  CHECK(sizeof(peri_array) == 160 && offsetof(peri_array, _shape) == 24 && offsetof(peri_array, _strides) == 88);
  CHECK(sizeof(peri_array_spec) == 96 && offsetof(peri_array_spec, shape) == 16 && sizeof(peri_owner) == 16);
  CHECK(PERI_INTERRUPTED == 7 && PERI_FLOAT32 == 11 && PERI_COMPLEX128 == 14 && PERI_MEMORY_UNIFIED == 2);
  peri_array array = {0};
  peri_array_spec spec = FOUR;
  spec.reserved[1] = 1;
  FAILS(peri_array_empty(&array, &spec), "must be zero");
}

static void count_and_call_in(void *count) {
  ++*(int *)count;
  CHECK(peri_sync() == PERI_OK);
  FAILS(peri_stream_sync(NULL), "the stream is NULL");
}

static void an_owner_is_released_once_and_may_call_in(void) {
  float values[4] = {1, 2, 3, 4};
  int released = 0;
  peri_array array = {0};
  const peri_owner owner = {count_and_call_in, &released};
  FAILS(peri_array_wrap(&array, &FOUR, values, NULL, 64, owner), "unknown flags");
  CHECK(peri_array_wrap(&array, &FOUR, values, NULL, 0, owner) == PERI_OK);
  CHECK(peri_sync() == PERI_OK && released == 0);
  peri_array_release(&array);
  CHECK(released == 0);
  CHECK(peri_sync() == PERI_OK && released == 1);
  CHECK(peri_sync() == PERI_OK && released == 1);
}

static void tokens_are_spent_once(void) {
  peri_array array = {0};
  peri_array_spec found = {0};
  peri_stream *stream = NULL;
  peri_token token = 0;
  CHECK(peri_array_empty(&array, &FOUR) == PERI_OK && peri_array_export(&array, &token) == PERI_OK);
  peri_array_release(&array);
  FAILS(peri_array_describe(&array, &found), "freed");
  FAILS(peri_stream_import(&stream, token), "holds an array");
  CHECK(peri_array_import(&array, token) == PERI_OK && peri_array_describe(&array, &found) == PERI_OK);
  CHECK(found.dtype == PERI_FLOAT32 && found.memory == PERI_MEMORY_DEVICE && found.rank == 1 && found.shape[0] == 4);
  FAILS(peri_array_import(&array, token), "imported already");
  peri_array_release(&array);
}

static void the_current_stream_is_held(void) {
  peri_stream *before = NULL, *made = NULL, *other = NULL, *found = NULL;
  CHECK(peri_stream_get(&before, PERI_CURRENT_DEVICE) == PERI_OK);
  CHECK(peri_stream_create(&made, PERI_CURRENT_DEVICE) == PERI_OK && peri_stream_set(made) == PERI_OK);
  peri_stream_release(made);
  CHECK(peri_stream_create(&other, PERI_CURRENT_DEVICE) == PERI_OK && other != made);
  CHECK(peri_stream_get(&found, PERI_CURRENT_DEVICE) == PERI_OK && found == made && found != before);
  CHECK(peri_stream_set(before) == PERI_OK);
  peri_stream_release(before);
  peri_stream_release(other);
  peri_stream_release(found);
}

enum { THREADS = 4, ROUNDS = 100 };

static void count(void *released) { __atomic_add_fetch((int *)released, 1, __ATOMIC_RELAXED); }

/* Each thread's calls run the others' deleters too. */
static void *send_out_and_back(void *released) {
  static float values[THREADS * ROUNDS][4];
  static int taken;
  for (int round = 0; round < ROUNDS; round++) {
    float *own = values[__atomic_fetch_add(&taken, 1, __ATOMIC_RELAXED)];
    float seen[4] = {0};
    peri_array array = {0};
    struct DLManagedTensorVersioned *tensor = NULL;
    own[3] = (float)round;
    CHECK(peri_array_wrap(&array, &FOUR, own, NULL, 0, (peri_owner){count, released}) == PERI_OK);
    CHECK(peri_array_to_dlpack(&array, NULL, 0, &tensor) == PERI_OK);
    peri_array_release(&array);
    CHECK(peri_array_from_dlpack(&array, tensor, NULL, 0) == PERI_OK);
    CHECK(peri_array_read(&array, seen, sizeof seen) == PERI_OK && seen[3] == (float)round);
    peri_array_release(&array);
  }
  return NULL;
}

static void threads_exchange_tensors(void) {
  pthread_t threads[THREADS];
  int released = 0;
  for (int i = 0; i < THREADS; i++) CHECK(pthread_create(&threads[i], NULL, send_out_and_back, &released) == 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  CHECK(peri_sync() == PERI_OK && peri_sync() == PERI_OK && released == THREADS * ROUNDS);
}

int main(void) {
  layouts_stay();
  an_owner_is_released_once_and_may_call_in();
  tokens_are_spent_once();
  the_current_stream_is_held();
  threads_exchange_tensors();
  puts("done");
  return 0;
}
