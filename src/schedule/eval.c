/* Lazy evaluation: defers each operation when it is called, and launches it when its value is needed. */
#include "schedule/eval.h"

#include "base/heap.h"
#include "base/runtime.h"
#include "codegen/nest/plan.h"
#include "device/capture_state.h"
#include "memory/allocator.h"
#include "schedule/binding.h"
#include "schedule/bound.h"
#include "schedule/hold.h"
#include "schedule/memory.h"
#include "schedule/run.h"
#include "schedule/snapshot.h"
#include "schedule/throttle.h"

peri_status evaluate_storage(peri_storage *storage, const char *reason) {
  job work;
  job_begin(&work, reason);
  job_add(&work, storage);
  return job_run(&work);
}

static peri_status evaluate(peri_storage *storage) { return evaluate_storage(storage, "its values are needed"); }

static void trim(void) {
  expression_trim();
  nest_plans_trim();
  throttle_trim();
}

const storage_hooks scheduler_hooks = {evaluate, snapshot_readers, expression_discard, memory_before_allocation, trim};

peri_status expression_declare(peri_array *out, expression *inferred, peri_memory kind) {
  peri_array result = inferred->result;
  if (array_count(&result) == 0)
    return array_create(out, inferred->device, kind, result._dtype, result._rank, result._shape);
  storage_listener = &scheduler_hooks;
  memory_note_pending(inferred->device, array_bytes(&result));
  TRY(bound_graph(inferred));
  expression *self = expression_copy(inferred);
  if (!self) return PERI_OUT_OF_MEMORY;
  const peri_status status = storage_declare(self->device, kind, array_bytes(&result), &result._storage);
  if (status) {
    expression_free(self);
    return status;
  }
  expression_attach(self, result._storage);
  *out = result;
  return PERI_OK;
}

/* Whether a sync launches it. Element-wise results wait until their values are needed. A graph knows which are. */
static bool is_held(const expression *self) {
  if (self->storage->recording) return op_is_gather(self->op);
  return op_class_of(self->op) != CLASS_ELEMENTWISE || expression_is_constant(self);
}

/* The reason why it cannot wait, or NULL. */
static const char *why_run_now(const expression *self) {
  if (!settings.fuse) return "PERIGEE_FUSE is 0";
  uint32_t flags = self->storage->flags;
  for (int i = 0; i < self->arity; i++)
    if (self->operands[i].view._storage) flags |= self->operands[i].view._storage->flags;
  if (flags & STORAGE_EXPOSED) return "it uses memory that can change unseen";
  if (!is_held(self)) return NULL;
  return self->storage->bytes > allocator_room(self->device) ? "it may not fit in memory" : NULL;
}

peri_status expression_defer(peri_array *out, expression *inferred, peri_memory kind) {
  peri_array result = {0};
  TRY(expression_declare(&result, inferred, kind));
  expression *self = result._storage->pending;
  const char *reason = self ? why_run_now(self) : NULL;
  peri_status status = PERI_OK;
  if (reason)
    status = evaluate_storage(result._storage, reason);
  else if (self && is_held(self))
    status = hold_add(result._storage);
  return array_finish(out, &result, status);
}

static peri_status apply(peri_array *out, op_code op, const peri_array *const *arrays, const perix_scalar *scalars) {
  expression inferred;
  TRY(expression_infer(&inferred, op, arrays, scalars));
  if (op >= OP_FIRST_CUSTOM && !op_has(op, TRAIT_TRANSLATED)) TRY(custom_check(&inferred));
  return expression_defer(out, &inferred, PERI_MEMORY_DEVICE);
}

peri_status perix_apply(peri_array *out, int32_t op, const peri_array *a, const peri_array *b, const peri_array *c,
                        const perix_scalar *scalars) {
  const peri_array *const arrays[] = {a, b, c};
  return LOCKED(apply(out, (op_code)op, arrays, scalars));
}

peri_status perix_apply_list(peri_array *out, int32_t op, const peri_array *const *arrays,
                             const perix_scalar *scalars) {
  return LOCKED(apply(out, (op_code)op, arrays, scalars));
}

static peri_status convert(peri_array *out, const peri_array *array, peri_dtype dtype) {
  expression inferred;
  TRY(expression_convert(&inferred, array, dtype));
  return expression_defer(out, &inferred, PERI_MEMORY_DEVICE);
}

peri_status perix_convert(peri_array *out, const peri_array *array, peri_dtype dtype) {
  return LOCKED(convert(out, array, dtype));
}

peri_status evaluate_arrays(const peri_array *const *arrays, int count, const char *reason) {
  for (int i = 0; i < count; i++) TRY(array_check(arrays[i]));
  for (int first = 0; first < count; first++) {
    if (!arrays[first]->_storage->pending) continue;
    job work;
    job_begin(&work, reason);
    for (int i = first; i < count && work.count < MAX_ROOTS; i++) job_add(&work, arrays[i]->_storage);
    TRY(job_run(&work));
  }
  return PERI_OK;
}

peri_status evaluate_storages(peri_storage *const *list, int count, const char *reason) {
  peri_array *whole = heap_alloc((size_t)count * (sizeof *whole + sizeof(peri_array *)));
  if (!whole) return PERI_OUT_OF_MEMORY;
  const peri_array **arrays = (void *)(whole + count);
  for (int i = 0; i < count; i++) {
    whole[i]._storage = list[i];
    arrays[i] = &whole[i];
  }
  const peri_status status = evaluate_arrays(arrays, count, reason);
  heap_free(whole);
  return status;
}

peri_status perix_evaluate_one(const peri_array *array) { return perix_evaluate(&array, 1); }

peri_status perix_evaluate(const peri_array *const *arrays, int32_t count) {
  return LOCKED(evaluate_arrays(arrays, count, "eval asks for it"));
}
