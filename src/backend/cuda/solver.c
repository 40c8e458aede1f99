/* Sizes the workspace of a solver request, and queues its method on a stream, a part of the batch at a time. */
#include "backend/cuda/solver_methods.h"
#include "base/error.h"
#include "base/heap.h"

static int64_t header_bytes(const solver_request *f, cuda_solver_method how) {
  const int64_t words = how.matrices_per_call * (2 + (f->kind == SOLVER_LU_SOLVE ? f->n : 0));
  return (words * (int64_t)sizeof(int64_t) / SOLVER_ALIGNMENT + 2) * SOLVER_ALIGNMENT;
}

static peri_status query_sizes(cuda_solver_call *c, const solver_request *f, cuda_solver_method how) {
  solver_request piece = *f;
  piece.batch = how.matrices_per_call;
  c->is_query = true;
  const peri_status status = how.run(c, &piece);
  c->is_query = false;
  return status;
}

static peri_status plan(cuda_libraries *on, solver_request *f) {
  TRY(cuda_solver_open(on));
  cuda_solver_choose_layout(f);
  cuda_solver_call c = {.on = on};
  const peri_status status = query_sizes(&c, f, cuda_solver_method_for(f));
  /* Jacobi's method refuses a very tall matrix, which QR iteration can still take. */
  if (status == PERI_INVALID && f->kind == SOLVER_SVD && !f->robust) {
    f->robust = true;
    return plan(on, f);
  }
  TRY(status);
  f->work.bytes = header_bytes(f, cuda_solver_method_for(f)) + (int64_t)c.bytes;
  return PERI_OK;
}

peri_status cuda_plan_solver(backend_device *device, solver_request *request) {
  cuda_solver_choose_dtype(device, request);
  cuda_libraries *on = NULL;
  TRY(cuda_libraries_enter(device, &on));
  return cuda_libraries_leave(on, plan(on, request));
}

static peri_status queue(cuda_libraries *on, CUstream stream, const solver_request *f) {
  const cuda_solver_method how = cuda_solver_method_for(f);
  cuda_solver_call c = {
      .on = on, .stream = stream, .header = f->work.data, .work = f->work.data + header_bytes(f, how)};
  TRY(cuda_solver_check(cusolver.set_stream(on->solver, stream)));
  TRY(cuda_check(cuda.cuStreamWaitEvent(stream, on->solver_done, 0), "order one stream after another"));
  TRY(query_sizes(&c, f, how));
  c.bytes = (size_t)(f->work.bytes - header_bytes(f, how));
  if (c.host_bytes) {
    cuda_solver_free_host(on);
    c.host = on->host_work = heap_alloc(c.host_bytes);
    if (!c.host) return PERI_OUT_OF_MEMORY;
  }
  peri_status status = PERI_OK;
  for (int64_t done = 0; done < f->batch && !status; done += how.matrices_per_call) {
    solver_request piece = solver_request_at(f, done);
    piece.batch = linalg_min(how.matrices_per_call, f->batch - done);
    status = how.run(&c, &piece);
  }
  /* After a failure, hazard tracking will not record the work that was queued, so it must finish now. */
  if (status) cuda.cuStreamSynchronize(stream);
  cuda.cuEventRecord(on->solver_done, stream);
  return status;
}

peri_status cuda_submit_solver(backend_stream *stream, const void *request) {
  cuda_libraries *on = NULL;
  TRY(cuda_libraries_enter(stream->device, &on));
  return cuda_libraries_leave(on, queue(on, stream->handle, request));
}
