/* The calls that act on whole devices: sync, reclaim and reset. */
#include "base/error.h"
#include "base/runtime.h"
#include "memory/alarm.h"
#include "memory/loan.h"
#include "memory/mailbox.h"
#include "memory/meter.h"
#include "memory/pool.h"
#include "memory/recorder.h"
#include "memory/staging.h"

#include <sched.h>

/* Goes on past a lost device, so that it does not keep the others' owners and memory; its failure is given last. */
static peri_status each_device(peri_status (*action)(device *)) {
  const device *lost = NULL;
  for (peri_device id = 0; id < MAX_DEVICES; id++) {
    device *on = device_if_open(id);
    const peri_status status = on ? action(on) : PERI_OK;
    if (status && !on->failure) return status;
    if (status) lost = on;
  }
  TRY(loans_settle(SETTLE_ALL));
  return lost ? device_check(lost) : PERI_OK;
}

static peri_status sync_all(void) {
  TRY(each_device(device_wait));
  return alarm_check();
}

peri_status peri_sync(void) { return mailbox_deliver(LOCKED(sync_all())); }

peri_status perix_drain(void) { return mailbox_deliver(LOCKED(each_device(device_wait))); }

bool perix_busy(void) {
  bool busy = false;
  if (!runtime_enter()) return false;
  for (peri_device id = 0; id < MAX_DEVICES && !busy; id++)
    busy = device_if_open(id) && !device_poll(device_if_open(id));
  runtime_unlock();
  return busy;
}

peri_status perix_settle(void) { return mailbox_deliver(LOCKED(loans_settle(SETTLE_QUICK))); }

static peri_status trim(device *on) {
  staging_close(on);
  return pool_trim(on);
}

static peri_status reclaim(void) {
  if (recorder_current()) recorder_prune(thread_recorder);
  TRY(loans_settle(SETTLE_ALL));
  storage_trim();
  return each_device(trim);
}

peri_status perix_reclaim(void) { return mailbox_deliver(LOCKED(reclaim())); }

static peri_status reset(peri_device id) {
  TRY(device_resolve(&id));
  device *on = device_if_open(id);
  if (!on) return PERI_OK;
  /* Other devices may be copying from this one. */
  if (each_device(device_wait) == PERI_INTERRUPTED) return PERI_INTERRUPTED;
  if (on != device_if_open(id)) return PERI_OK;
  device_quiesce(on);
  error_set("%s has been reset since this was made", on->name);
  device_lose(on, PERI_INVALID);
  device_forget(on);
  while (on->waiters > 0) {
    runtime_unlock();
    sched_yield();
    runtime_relock();
  }
  meters_leave_device(on);
  for (peri_stream *stream = on->streams; stream; stream = stream->next) stream_close(stream);
  loans_leave_device(on);
  staging_close(on);
  alarm_close(on);
  pool_close(on);
  on->backend->device_close(on->handle);
  on->handle = NULL;
  return PERI_OK;
}

peri_status perix_device_reset(peri_device id) { return mailbox_deliver(LOCKED(reset(id))); }
