/* Splits a GEMM into pieces whose sizes fit in 32 bits. OpenBLAS has no wider sizes, and cuBLAS is very slow with
 * them. */
#include "ops/linalg/batch.h"

#include <limits.h>

enum { MAX_LD = INT_MAX };

/* The direction in which one dimension of the GEMM (batch, m, n or k) runs through a stored matrix. */
typedef enum direction { ABSENT, ALONG_COLUMN, ALONG_ROW, ALONG_BATCH } direction;

static direction direction_in(const gemm_matrix *matrix, direction untransposed) {
  return !matrix->transposed ? untransposed : untransposed == ALONG_COLUMN ? ALONG_ROW : ALONG_COLUMN;
}

peri_status gemm_submit_whole(device *on, gemm_request *request, access_span *spans) {
  TRY(device_check(on));
  TRY(device_report(on, on->backend->linalg->plan_gemm(on->handle, request)));
  const command call = {COMMAND_CALL, true, "matmul", NULL,
                        .call = {on->backend->linalg->submit_gemm, request, sizeof *request}};
  return command_submit_call(&call, on, &request->work, spans, request->bias ? 4 : 3);
}

static peri_status submit_piece(device *on, gemm_request *p, access_span *spans) {
  /* A leading dimension that is still too large belongs to a matrix of one column, so any valid value will do. */
  if (p->a.ld > MAX_LD) p->a.ld = p->a.transposed ? p->k : p->m;
  if (p->b.ld > MAX_LD) p->b.ld = p->b.transposed ? p->n : p->k;
  if (p->c.ld > MAX_LD) p->c.ld = p->m;
  return gemm_submit_whole(on, p, spans);
}

peri_status gemm_submit(device *on, const gemm_request *request, access_span *spans) {
  gemm_request p = *request;
  gemm_matrix *const matrices[] = {&p.a, &p.b, &p.c};
  const struct {
    int64_t *extent;
    direction directions[3];
  } dimensions[] = {{&p.batch, {ALONG_BATCH, ALONG_BATCH, ALONG_BATCH}},
                    {&p.m, {direction_in(&p.a, ALONG_COLUMN), ABSENT, ALONG_COLUMN}},
                    {&p.n, {ABSENT, direction_in(&p.b, ALONG_ROW), ALONG_ROW}},
                    {&p.k, {direction_in(&p.a, ALONG_ROW), direction_in(&p.b, ALONG_COLUMN), ABSENT}}};
  for (size_t d = 0; d < sizeof dimensions / sizeof *dimensions; d++) {
    const direction *directions = dimensions[d].directions;
    int64_t *extent = dimensions[d].extent;
    int64_t max_piece = GEMM_MAX_EXTENT;
    for (int i = 0; i < 3; i++)
      if (directions[i] == ALONG_ROW && matrices[i]->ld > MAX_LD) max_piece = 1;
    for (int64_t remaining = *extent; remaining > max_piece; remaining -= max_piece, *extent = remaining) {
      *extent = max_piece;
      TRY(gemm_submit(on, &p, spans));
      for (int i = 0; i < 3; i++) {
        const int64_t distances[] = {
            [ABSENT] = 0, [ALONG_COLUMN] = 1, [ALONG_ROW] = matrices[i]->ld, [ALONG_BATCH] = matrices[i]->batch_stride};
        matrices[i]->data += max_piece * distances[directions[i]] * dtype_size(p.dtype);
      }
      p.accumulates |= extent == &p.k;
    }
  }
  return submit_piece(on, &p, spans);
}
