/* Finds back ends and devices, opens them at first use, and picks the default. */
#include "device/device.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/rank_env.h"
#include "base/runtime.h"
#include "device/binding.h"
#include "device/exit.h"
#include "device/stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CUDA_INDEX, CPU_INDEX };

static device *open_devices[MAX_DEVICES];
static peri_device default_id = PERI_CURRENT_DEVICE;
static _Thread_local peri_device current_id = PERI_CURRENT_DEVICE;
static char fallback_reason[512];

const backend *backend_at(int index) { return index == CUDA_INDEX ? cuda_backend() : cpu_backend(); }

static peri_status probe(int index, int *count) {
  static int counts[BACKEND_COUNT];
  if (index < 0 || index >= BACKEND_COUNT) return FAIL(PERI_INVALID, "there is no back end %d", index);
  if (counts[index] == 0) {
    int found = 0;
    runtime_forbid_fork();
    TRY(backend_at(index)->probe(&found));
    if (found == 0) return FAIL(PERI_UNAVAILABLE, "the %s back end has no device", backend_at(index)->name);
    counts[index] = found < BACKEND_MAX_DEVICES ? found : BACKEND_MAX_DEVICES;
  }
  *count = counts[index];
  return PERI_OK;
}

static int backend_index(const char *name, size_t length) {
  for (int index = 0; index < BACKEND_COUNT; index++) {
    const char *candidate = backend_at(index)->name;
    if (strlen(candidate) == length && memcmp(candidate, name, length) == 0) return index;
  }
  return -1;
}

peri_status backend_find(const char *name, const backend **out) {
  const int index = backend_index(name, strlen(name));
  if (index < 0) return FAIL(PERI_INVALID, "there is no back end '%s'", name);
  *out = backend_at(index);
  return PERI_OK;
}

peri_device device_id(const backend *of, int ordinal) {
  return backend_index(of->name, strlen(of->name)) * BACKEND_MAX_DEVICES + ordinal;
}

static peri_status check_exists(int index, long ordinal) {
  int count = 0;
  const peri_status status = probe(index, &count);
  const char *name = backend_at(index)->name;
  if (status) return FAIL(status, "%s:%ld is unavailable: %s", name, ordinal, peri_last_error());
  if (ordinal < count) return PERI_OK;
  return FAIL(PERI_INVALID, "there is no device %s:%ld; the last is %s:%d%s", name, ordinal, name, count - 1,
              index == CPU_INDEX ? " (PERIGEE_CPU_DEVICES sets how many there are)" : "");
}

static peri_status find(const char *name, peri_device *out) {
  const char *colon = strchrnul(name, ':');
  const int index = backend_index(name, (size_t)(colon - name));
  const bool numbered = *colon && colon[1] && colon[1 + strspn(colon + 1, "0123456789")] == '\0';
  if (index < 0 || (*colon && !numbered))
    return FAIL(PERI_INVALID, "expected a device such as \"cuda:0\" or \"cpu:0\", got '%s'", name);
  const long ordinal = numbered ? strtol(colon + 1, NULL, 10) : 0;
  TRY(check_exists(index, ordinal));
  *out = index * BACKEND_MAX_DEVICES + (int)ordinal;
  return PERI_OK;
}

peri_status device_from_cuda(int32_t vendor_ordinal, peri_device *out) {
  int count = 0;
  const peri_status status = probe(CUDA_INDEX, &count);
  if (status) return FAIL(status, "CUDA's device %d is unavailable: %s", vendor_ordinal, peri_last_error());
  for (int ordinal = 0; ordinal < count; ordinal++) {
    if (cuda_backend()->vendor_ordinal(ordinal) != vendor_ordinal) continue;
    *out = device_id(cuda_backend(), ordinal);
    return PERI_OK;
  }
  return FAIL(PERI_INVALID, "CUDA has no device %d; the last is %d", vendor_ordinal, count - 1);
}

/* Unless the name has a number, the ranks that mpirun starts on one machine take its devices in turn. */
static peri_status find_default(const char *name) {
  peri_device first = 0;
  int count = 1;
  TRY(find(name, &first));
  if (!strchr(name, ':')) TRY(probe(first / BACKEND_MAX_DEVICES, &count));
  default_id = first + rank_env_read().local_rank % count;
  return PERI_OK;
}

static peri_status choose_default(void) {
  const char *asked = getenv("PERIGEE_DEVICE");
  if (asked && *asked) {
    const peri_status status = find_default(asked);
    return status ? FAIL(status, "PERIGEE_DEVICE: %s", peri_last_error()) : PERI_OK;
  }
  int count = 0;
  if (probe(CUDA_INDEX, &count) == PERI_OK) return find_default("cuda");
  snprintf(fallback_reason, sizeof fallback_reason, "%s", peri_last_error());
  const peri_status status = find_default("cpu");
  return status ? FAIL(status, "no device: %s; and %s", fallback_reason, peri_last_error()) : PERI_OK;
}

peri_status device_resolve(peri_device *id) {
  if (*id != PERI_CURRENT_DEVICE) {
    if (*id < 0 || *id >= MAX_DEVICES) return FAIL(PERI_INVALID, "there is no device number %d", *id);
    return open_devices[*id] ? PERI_OK : check_exists(*id / BACKEND_MAX_DEVICES, *id % BACKEND_MAX_DEVICES);
  }
  *id = current_id;
  if (*id != PERI_CURRENT_DEVICE) return PERI_OK;
  if (default_id == PERI_CURRENT_DEVICE) TRY(choose_default());
  *id = default_id;
  return PERI_OK;
}

static peri_status query_info(peri_device id, device *out) {
  out->id = id;
  out->backend = backend_at(id / BACKEND_MAX_DEVICES);
  snprintf(out->name, sizeof out->name, "%s:%d", out->backend->name, id % BACKEND_MAX_DEVICES);
  return out->backend->device_describe(id % BACKEND_MAX_DEVICES, &out->info);
}

static peri_status start(peri_device id, device *self) {
  TRY(settings_load());
  TRY(query_info(id, self));
  TRY(self->backend->device_open(id % BACKEND_MAX_DEVICES, &self->handle));
  const peri_status status = stream_open(self, false, NULL, &self->default_stream);
  if (status) self->backend->device_close(self->handle);
  return status;
}

peri_status device_start(peri_device id, device **out) {
  device *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  const peri_status status = start(id, self);
  if (status) {
    heap_free(self);
    return status;
  }
  exit_watch();
  *out = self;
  return PERI_OK;
}

peri_status device_get(peri_device id, device **out) {
  TRY(device_resolve(&id));
  if (!open_devices[id]) TRY(device_start(id, &open_devices[id]));
  *out = open_devices[id];
  return PERI_OK;
}

device *device_if_open(peri_device id) { return open_devices[id]; }

static peri_status find_faulted(peri_device *out) {
  for (peri_device id = 0; id < (peri_device)(sizeof open_devices / sizeof open_devices[0]); id++)
    if (open_devices[id] && open_devices[id]->failure == PERI_FAULT) *out = id;
  return PERI_OK;
}

peri_device perix_faulted_device(void) {
  peri_device found = -1;
  return LOCKED(find_faulted(&found)) == PERI_OK ? found : -1;
}

void device_replace(const device *self, device *successor) { open_devices[self->id] = successor; }

peri_status device_explain_failure(const device *self) {
  if (open_devices[self->id] == self) runtime_note_fault(&open_devices[self->id]->fault_told);
  return FAIL(self->failure, "%s", self->failure_message ? self->failure_message : "the device is lost");
}

peri_status peri_device_find(const char *name, peri_device *out) { return LOCKED(find(name ? name : "", out)); }

peri_status peri_device_from_cuda(int32_t ordinal, peri_device *out) { return LOCKED(device_from_cuda(ordinal, out)); }

peri_status peri_device_get(peri_device *out) {
  peri_device id = PERI_CURRENT_DEVICE;
  TRY(LOCKED(device_resolve(&id)));
  *out = id;
  return PERI_OK;
}

peri_status peri_device_set(peri_device id) {
  TRY(LOCKED(device_resolve(&id)));
  current_id = id;
  return PERI_OK;
}

const char *perix_backend_name(int32_t index) {
  return index >= 0 && index < BACKEND_COUNT ? backend_at(index)->name : NULL;
}

peri_status perix_backend_probe(int32_t index, int32_t *count) { return LOCKED(probe(index, count)); }

const char *perix_backend_versions(int32_t index) {
  static strbuf versions[BACKEND_COUNT];
  if (!perix_backend_name(index) || !runtime_enter()) return "";
  if (!versions[index].data) backend_at(index)->versions(&versions[index]);
  runtime_unlock();
  return versions[index].data ? versions[index].data : "";
}

static peri_status list_facts(peri_device id, perix_device_facts *out) {
  device found = {0};
  TRY(device_resolve(&id));
  TRY(query_info(id, &found));
  memcpy(out->name, found.name, sizeof out->name);
  memcpy(out->model, found.info.model, sizeof out->model);
  memcpy(out->target, found.info.target, sizeof out->target);
  out->memory_bytes = (double)found.info.memory_bytes;
  out->multiprocessors = found.info.multiprocessors;
  return PERI_OK;
}

peri_status perix_device_describe(peri_device id, perix_device_facts *out) { return LOCKED(list_facts(id, out)); }

const char *perix_device_fallback(void) {
  static bool told;
  if (!runtime_enter()) return NULL;
  const bool tell = !told && fallback_reason[0] && default_id != PERI_CURRENT_DEVICE;
  told |= tell;
  runtime_unlock();
  return tell ? fallback_reason : NULL;
}
