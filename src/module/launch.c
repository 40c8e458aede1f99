/* Launches a user's kernel. All the checks come first, so a launch that is refused has computed and queued nothing. */
#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "device/capture_state.h"
#include "exec/command.h"
#include "module/geometry.h"
#include "module/launch_config.h"
#include "module/loaded_module.h"
#include "module/module.h"
#include "module/pointer_args.h"

/* A launch with more spans than this allocates its list. */
enum { STACK_SPANS = 64 };

static peri_status queue(const perix_kernel *kernel, const loaded_kernel *loaded, const perix_frame *frame,
                         const launch_shape *shape, const access_span *spans, int count) {
  device *on = loaded->device;
  if (loaded->loaded_module->has_mirrors) TRY(loaded_module_update_mirrors(loaded->loaded_module));
  TRY(access_prepare(spans, count));
  pointer_args_patch(frame);
  const command launch = {COMMAND_LAUNCH, .name = kernel->name,
                          .launch = {.function = frame->is_cooperative ? loaded->cooperative : loaded->function,
                                     .shape = shape,
                                     .arguments = frame->arguments}};
  return command_submit(&launch, frame->stream ? frame->stream : stream_current(on), spans, count);
}

static peri_status find_occupancy(const loaded_kernel *loaded, const launch_shape *shape, int32_t *blocks,
                                  double *share) {
  const int32_t threads = (int32_t)(shape->block[0] * shape->block[1] * shape->block[2]);
  return device_report(loaded->device, loaded->device->backend->function_occupancy(loaded->function, threads,
                                                                                   shape->shared_bytes, blocks, share));
}

static peri_status prepare_cooperative(loaded_kernel *loaded, const launch_shape *shape) {
  int32_t resident = 0;
  double share = 0;
  TRY(find_occupancy(loaded, shape, &resident, &share));
  const double blocks = (double)shape->grid[0] * shape->grid[1] * shape->grid[2];
  if (blocks > resident)
    return FAIL(
        PERI_INVALID,
        "a cooperative launch has %.0f blocks, and %s can run %d of them at once; k:occupancy gives that number",
        blocks, loaded->device->name, resident);
  return loaded->cooperative ? PERI_OK
                             : loaded->device->backend->function_cooperative(loaded->function, &loaded->cooperative);
}

static peri_status launch_loaded(const perix_kernel *kernel, loaded_kernel *loaded, perix_frame *frame) {
  if (!launch_config_is_planned(&loaded->last, frame))
    TRY(launch_config_plan(frame, &loaded->device->info, &loaded->info, &loaded->last));
  const launch_shape shape = loaded->last.shape;
  if (frame->is_cooperative) TRY(prepare_cooperative(loaded, &shape));
  const int capacity = frame->pointer_arg_count + loaded_module_spans(loaded->loaded_module, NULL);
  access_span stack_spans[STACK_SPANS];
  access_span *spans = capacity <= STACK_SPANS ? stack_spans : heap_alloc((size_t)capacity * sizeof *spans);
  if (!spans) return PERI_OUT_OF_MEMORY;
  int count = 0;
  peri_status status = pointer_args_check(frame, loaded->device, spans, &count);
  if (status == PERI_OK && shape.grid[0] && shape.grid[1] && shape.grid[2])
    status =
        queue(kernel, loaded, frame, &shape, spans, count + loaded_module_spans(loaded->loaded_module, spans + count));
  pointer_args_release(spans, count);
  if (spans != stack_spans) heap_free(spans);
  return status;
}

static peri_status launch(const perix_module *module, perix_kernel *kernel, perix_frame *frame) {
  if (!module->state) return module_check(module);
  device *on = frame->stream ? frame->stream->device : NULL;
  if (!on) TRY(device_get(pointer_args_device(frame), &on));
  TRY(device_check(on));
  loaded_kernel *loaded = &kernel->per_device[on->id];
  if (loaded->device != on) TRY(module_load_kernel(module->state, kernel, on));
  if (frame->geometry) {
    kernel_error_sink sink = {0};
    if (frame->reports) TRY(kernel_error_prepare(on, lua_site_error, kernel->name, &sink));
    geometry_apply(frame->geometry, &sink, frame);
  }
  return launch_loaded(kernel, loaded, frame);
}

static peri_status launch_once(const perix_module *module, perix_kernel *kernel, perix_frame *frame) {
  const peri_status status = launch(module, kernel, frame);
  if (recorder_current()) thread_recorder->arguments.length = 0;
  return status;
}

peri_status perix_launch(const perix_module *module, perix_kernel *kernel, perix_frame *frame) {
  frame->failed_arg = -1;
  return LOCKED(launch_once(module, kernel, frame));
}

static peri_status describe_kernel(const perix_module *module, perix_kernel *kernel, const perix_frame *frame,
                                   perix_kernel_facts *out) {
  TRY(module_check(module));
  device *on = NULL;
  TRY(device_get(PERI_CURRENT_DEVICE, &on));
  TRY(device_check(on));
  loaded_kernel *loaded = &kernel->per_device[on->id];
  if (loaded->device != on) TRY(module_load_kernel(module->state, kernel, on));
  launch_config_memo planned;
  TRY(launch_config_plan(frame, &on->info, &loaded->info, &planned));
  *out = (perix_kernel_facts){.registers = loaded->info.registers,
                              .local_bytes = loaded->info.local_bytes,
                              .shared_bytes = loaded->info.static_shared_bytes,
                              .max_threads = loaded->info.max_block_threads};
  return find_occupancy(loaded, &planned.shape, &out->resident_blocks, &out->occupancy);
}

peri_status perix_kernel_describe(const perix_module *module, perix_kernel *kernel, const perix_frame *frame,
                                  perix_kernel_facts *out) {
  return LOCKED(describe_kernel(module, kernel, frame, out));
}
