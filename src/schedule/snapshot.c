/* Keeps the old values for the pending expressions that a write would otherwise change.
 *
 * Most of them are dead temporaries that the collector has yet to find, so they are not computed: they move to a copy.
 */
#include "schedule/snapshot.h"

#include "base/runtime.h"
#include "codegen/nest/order.h"
#include "exec/memcpy.h"
#include "schedule/assign.h"
#include "schedule/eval.h"

/* With more readers than this a write moves them all, or a loop of writes would pass over the same ones each time. */
enum { MAX_BYSTANDERS = 64, KEPT_ALIGNMENT = 256, MUCH_SMALLER = 4 };

typedef struct write_range {
  int64_t begin;
  int64_t end;
  const peri_array *view; /* If it is not NULL, only its elements are written. */
} write_range;

_Thread_local const peri_array *snapshot_target;

static bool is_affected(const operand *reader, write_range written) {
  const access_span read = access_of(&reader->view, false);
  return read.begin < written.end && written.begin < read.end &&
         !(written.view && array_interleaves(written.view, &reader->view));
}

/* The view with each repeated dimension cut down to one element. */
static peri_array distinct_part(const peri_array *view) {
  peri_array part = *view;
  for (int d = 0; d < part._rank; d++)
    if (part._strides[d] == 0) part._shape[d] = 1;
  return part;
}

/* One flat copy of `hull` serves every reader. It keeps their alignment, and so the kernels that they compile to. */
static peri_status copy_hull(access_span hull, write_range written) {
  peri_storage *storage = hull.storage;
  peri_storage *copy = NULL;
  const int64_t lead = hull.begin % KEPT_ALIGNMENT;
  TRY(storage_create(storage->device, PERI_MEMORY_DEVICE, lead + hull.end - hull.begin, &copy));
  const peri_status status = copy_flat((access_span){copy, lead, copy->bytes, true}, hull);
  for (operand *reader = storage->readers, *next = NULL; reader && !status; reader = next) {
    next = reader->next;
    if (!is_affected(reader, written)) continue;
    peri_array moved = reader->view;
    moved._storage = copy;
    moved._offset += lead - hull.begin;
    operand_redirect(reader, &moved);
  }
  storage_release(copy);
  return status;
}

/* Gathers just the elements of one reader's view, for it and for the readers after it that have the same view. */
static peri_status copy_view(operand *first) {
  const peri_array view = first->view;
  const peri_array part = distinct_part(&view);
  peri_array copy = {0};
  peri_array moved = {0};
  TRY(array_clone(&copy, &part, view._storage->device));
  const peri_status status = array_broadcast(&moved, &copy, view._rank, view._shape);
  for (operand *reader = first, *next = NULL; reader && !status; reader = next) {
    next = reader->next;
    if (array_same_view(&reader->view, &view)) operand_redirect(reader, &moved);
  }
  array_release(&copy);
  return status;
}

/* What the affected readers view, and the span that holds it all. */
typedef struct claim {
  access_span hull;
  int64_t bytes;
} claim;

static claim find_claim(peri_storage *storage, write_range written) {
  claim self = {.hull = {storage, storage->bytes, 0, false}};
  const operand *previous = NULL;
  for (const operand *reader = storage->readers; reader; reader = reader->next) {
    if (!is_affected(reader, written) || (previous && array_same_view(&previous->view, &reader->view))) continue;
    const access_span read = access_of(&reader->view, false);
    const peri_array part = distinct_part(&reader->view);
    if (read.begin < self.hull.begin) self.hull.begin = read.begin;
    if (read.end > self.hull.end) self.hull.end = read.end;
    if (self.bytes < storage->bytes) self.bytes += array_bytes(&part);
    previous = reader;
  }
  return self;
}

static peri_status move_readers(peri_storage *storage, write_range written) {
  int bystanders = 0;
  for (const operand *reader = storage->readers; reader; reader = reader->next)
    bystanders += !is_affected(reader, written);
  if (bystanders > MAX_BYSTANDERS) written = (write_range){0, storage->bytes, written.view};

  const claim read = find_claim(storage, written);
  if (read.bytes == 0) return PERI_OK;
  if (read.hull.end - read.hull.begin <= 2 * read.bytes) return copy_hull(read.hull, written);
  for (operand **link = &storage->readers; *link;) {
    if (is_affected(*link, written))
      TRY(copy_view(*link));
    else
      link = &(*link)->next;
  }
  return PERI_OK;
}

/* Another thread may be compiling a kernel that it has already planned over this storage. That one launches first. */
static void await_other_threads(const peri_storage *storage) {
  if (storage->flags & STORAGE_EXPORTED) runtime_await_compiles();
}

/* A reduction or gather is computed if it is held, and so would have to be anyway, or is much smaller than the copy. */
static bool is_better_computed(const operand *reader) {
  const expression *owner = reader->owner;
  if (op_class_of(owner->op) != CLASS_REDUCTION && !op_is_gather(owner->op)) return false;
  const peri_array part = distinct_part(&reader->view);
  return owner->hold || owner->storage->bytes < array_bytes(&part) / MUCH_SMALLER;
}

/* The order of a long reduction follows its operand's strides, which a copy might not keep. */
static peri_status compute_small_readers(peri_storage *storage, write_range written) {
  for (const operand *reader = storage->readers; reader;) {
    const expression *owner = reader->owner;
    if (!(is_long_reduction(owner) || (is_affected(reader, written) && is_better_computed(reader)))) {
      reader = reader->next;
      continue;
    }
    TRY(evaluate_storage(owner->storage, "its input is about to be written"));
    reader = storage->readers;
  }
  return PERI_OK;
}

peri_status snapshot_readers(peri_storage *storage, int64_t begin, int64_t end) {
  await_other_threads(storage);
  const access_span target = snapshot_target ? access_of(snapshot_target, true) : (access_span){0};
  const bool is_target = target.storage == storage && target.begin == begin && target.end == end;
  const write_range written = {begin, end, is_target ? snapshot_target : NULL};
  TRY(compute_small_readers(storage, written));
  TRY(move_readers(storage, written));
  await_other_threads(storage);
  return PERI_OK;
}

int64_t snapshot_bytes(const peri_array *target) {
  const access_span span = access_of(target, true);
  const claim read = find_claim(span.storage, (write_range){span.begin, span.end, target});
  const int64_t hull = read.hull.end - read.hull.begin;
  return read.bytes > 0 && hull <= 2 * read.bytes ? hull : read.bytes;
}
