/* Starts a thread for each block of a cooperative launch. */
#include "backend/cpu/cooperative.h"

#include "backend/cpu/block.h"
#include "base/error.h"

#include <semaphore.h>

/* The second is as many stacks as get a guard. */
enum { MAX_COOPERATIVE_BLOCKS = 128, MAX_COOPERATIVE_THREADS = 16 * 1024 };

typedef struct team {
  backend_device *device;
  parallel_body *body;
  const void *work;
  unsigned stacks;
  atomic_uint claimed;
  unsigned long long arrivals;
  sem_t ended;
} team;

int32_t cooperative_limit(int32_t block_threads) {
  const int32_t blocks = MAX_COOPERATIVE_THREADS / block_threads;
  return blocks < MAX_COOPERATIVE_BLOCKS ? blocks : MAX_COOPERATIVE_BLOCKS;
}

static void run_next_block(worker *on, void *context) {
  team *self = context;
  const unsigned block = atomic_fetch_add(&self->claimed, 1);
  self->body(on, self->work, block, block + 1);
}

static void take_part(worker *on, void *context) {
  team *self = context;
  (void)block_take_stacks(on->block, self->stacks, true);
  on->block->abi.grid_arrivals = &self->arrivals;
  worker_guard(on, self->device, run_next_block, self);
  on->block->abi.grid_arrivals = NULL;
  block_give_stacks(on->block);
  sem_post(&self->ended);
}

void cooperative_for(worker *on, backend_device *device, parallel_body *body, const void *work, unsigned count,
                     unsigned stacks) {
  team self = {.device = device, .body = body, .work = work, .stacks = stacks};
  sem_init(&self.ended, 0, 0);
  unsigned members = 1;
  while (members < count && worker_start("perigee-block", take_part, &self) == PERI_OK) members++;
  if (members < count) cpu_device_fail(device, peri_last_error());
  take_part(on, &self);
  while (members > 0) members -= sem_wait(&self.ended) == 0;
  sem_destroy(&self.ended);
}
