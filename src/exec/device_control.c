/* The calls that act on whole devices: sync, reclaim and reset. */
#include "base/error.h"
#include "base/runtime.h"
#include "device/kernel_error.h"
#include "exec/binding.h"
#include "exec/capture.h"
#include "exec/staging.h"
#include "exec/timing.h"
#include "memory/allocator.h"
#include "memory/external.h"
#include "memory/pinning.h"
#include "memory/release_queue.h"

#include <sched.h>

/* Runs the action on each open device, and then releases the external buffers. A lost device does not stop it, so that
 * the other devices' owners and memory are still released. That device's failure is returned at the end. */
static peri_status each_device(peri_status (*action)(device *)) {
  const device *lost = NULL;
  for (peri_device id = 0; id < MAX_DEVICES; id++) {
    device *on = device_if_open(id);
    const peri_status status = on ? action(on) : PERI_OK;
    if (status && !on->failure) return status;
    if (status) lost = on;
  }
  TRY(external_release_deferred(RELEASE_ALL));
  return lost ? device_check(lost) : PERI_OK;
}

static peri_status sync_all(void) {
  TRY(stream_launch_held());
  TRY(each_device(device_wait));
  TRY(kernel_error_check());
  kernel_error_synced();
  return PERI_OK;
}

peri_status peri_sync(void) { return release_queue_deliver(LOCKED(sync_all())); }

static peri_status drain(void) {
  const peri_status status = each_device(device_wait);
  runtime_note_fault(NULL);
  return status;
}

peri_status perix_drain(void) { return release_queue_deliver(LOCKED(drain())); }

bool perix_busy(void) {
  bool busy = false;
  if (!runtime_enter()) return false;
  for (peri_device id = 0; id < MAX_DEVICES && !busy; id++)
    busy = device_if_open(id) && !device_poll(device_if_open(id));
  runtime_unlock();
  return busy;
}

peri_status perix_release_deferred(void) {
  return release_queue_deliver(LOCKED(external_release_deferred(RELEASE_QUICK)));
}

static peri_status trim(device *on) {
  staging_close(on);
  return allocator_trim(on);
}

static peri_status reclaim(void) {
  TRY(external_release_deferred(RELEASE_ALL));
  storage_trim();
  return each_device(trim);
}

peri_status perix_reclaim(void) { return release_queue_deliver(LOCKED(reclaim())); }

static peri_status reset(peri_device id) {
  TRY(device_resolve(&id));
  device *on = device_if_open(id);
  if (!on) return PERI_OK;
  (void)stream_launch_held(); /* A gather may have a bad index to report. */
  /* Other devices may be copying from this one. */
  if (each_device(device_wait) == PERI_INTERRUPTED) return PERI_INTERRUPTED;
  if (on != device_if_open(id)) return PERI_OK;
  device_quiesce(on);
  /* A GPU recovers from a fault only by losing its context, and all the memory in that. */
  const bool faulted = on->failure == PERI_FAULT;
  const bool keeps_memory = on->backend->is_host || !faulted;
  if (!keeps_memory && storage_any_lent(id))
    return FAIL(PERI_UNAVAILABLE,
                "clearing the fault would free memory of %s that a DLPack tensor, with_data's pointer or a struct from "
                "a host view still points into; drop those first",
                on->name);
  error_set("%s has been reset since this was made", on->name);
  device_lose(on, PERI_INVALID);
  while (on->waiters > 0) {
    runtime_unlock();
    sched_yield();
    runtime_relock();
  }
  if (on != device_if_open(id)) return PERI_OK;
  /* The successor is opened before this device closes, so that a GPU's context stays alive. */
  device *successor = NULL;
  if (keeps_memory && storage_any_handed_out(id)) TRY(device_start(id, &successor));
  timing_leave_device(on);
  for (peri_stream *stream = on->streams; stream; stream = stream->next) stream_close(stream);
  external_leave_device(on, successor);
  staging_close(on);
  const kernel_error_record unseen = kernel_error_close(on);
  allocator_close(on, successor);
  on->backend->device_close(on->handle);
  on->handle = NULL;
  device_replace(on, successor);
  /* Wrapped and handed-out memory outlives the reset with the wrong values in it, so the error must not be lost. After
   * a fault, the caller expects no result to be right. */
  if (faulted || !unseen.cause) return PERI_OK;
  const peri_status status = kernel_error_format(&unseen);
  return FAIL(status, "%s has been reset, but its earlier work had failed: %s", on->name, peri_last_error());
}

peri_status perix_device_reset(peri_device id) { return release_queue_deliver(LOCKED(reset(id))); }
