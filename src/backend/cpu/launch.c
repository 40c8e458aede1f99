/* Queues a kernel with a copy of its arguments. */
#include "backend/cpu/module.h"

#include "backend/cpu/block.h"
#include "backend/cpu/cooperative.h"
#include "backend/cpu/stacks.h"
#include "backend/cpu/stream.h"
#include "backend/cpu/worker_pool.h"
#include "base/error.h"
#include "base/heap.h"

#include <string.h>

typedef struct launch_task {
  cpu_task task;
  const perigee_kernel *kernel;
  launch_shape shape;
  unsigned stacks;
  char *arguments; /* Within `space`, aligned as the kernel asks. */
  char space[];
} launch_task;

static void run_blocks(worker *on, const void *work, uint64_t first, uint64_t end) {
  const launch_task *self = work;
  block_run_range(on->block, self->kernel, &self->shape, self->arguments, first, end);
}

static void run_launch(cpu_task *task, worker *on, backend_device *device) {
  const launch_task *self = (launch_task *)task;
  parallel_for(on, device, run_blocks, self, (uint64_t)self->shape.grid[0] * self->shape.grid[1] * self->shape.grid[2],
               self->stacks);
}

static void run_cooperative_launch(cpu_task *task, worker *on, backend_device *device) {
  const launch_task *self = (launch_task *)task;
  cooperative_for(on, device, run_blocks, self, self->shape.grid[0] * self->shape.grid[1] * self->shape.grid[2],
                  self->stacks);
}

static peri_status check_launch(const backend_stream *stream, const backend_function *function,
                                const launch_shape *shape) {
  if (function->device != cpu_stream_device(stream))
    return FAIL(PERI_DEVICE_ERROR, "the kernel was loaded on another device than the stream's");
  const uint64_t threads = (uint64_t)shape->block[0] * shape->block[1] * shape->block[2];
  if (threads == 0 || threads > (uint64_t)function->info.max_block_threads)
    return FAIL(PERI_DEVICE_ERROR, "the kernel takes from 1 to %d threads in a block, got %llu",
                function->info.max_block_threads, (unsigned long long)threads);
  const int room = CPU_MAX_SHARED_BYTES - function->info.static_shared_bytes;
  if (shape->shared_bytes > (uint32_t)room)
    return FAIL(PERI_DEVICE_ERROR, "the kernel has room for %d bytes of dynamic shared memory, got %u", room,
                shape->shared_bytes);
  return PERI_OK;
}

peri_status cpu_launch(backend_stream *stream, backend_function *function, const launch_shape *shape,
                       void **arguments) {
  TRY(check_launch(stream, function, shape));
  /* One of a block's threads runs on its worker's own stack. */
  const unsigned stacks = function->suspends ? shape->block[0] * shape->block[1] * shape->block[2] - 1 : 0;
  const unsigned blocks_at_once = function->is_cooperative ? shape->grid[0] * shape->grid[1] * shape->grid[2] : 1;
  if (stacks > 0) TRY(stacks_reserve(stacks * blocks_at_once));
  const perigee_kernel *kernel = function->entry->kernel;
  launch_task *self = heap_resize(NULL, sizeof *self + kernel->argument_alignment + kernel->argument_bytes);
  if (!self) return PERI_OUT_OF_MEMORY;
  *self = (launch_task){.task.run = function->is_cooperative ? run_cooperative_launch : run_launch,
                        .kernel = kernel,
                        .shape = *shape,
                        .stacks = stacks};
  self->arguments = self->space + (-(uintptr_t)self->space & (kernel->argument_alignment - 1));
  for (unsigned i = 0; i < kernel->parameter_count; i++)
    memcpy(self->arguments + kernel->parameters[i].offset, arguments[i], kernel->parameters[i].bytes);
  return cpu_stream_push(stream, &self->task);
}
