/* What the host and attend_query.cuh share. It is valid as both C and CUDA C++: see common/args.h. */
#ifndef PERIGEE_DETAIL_DNN_ARGS_H
#define PERIGEE_DETAIL_DNN_ARGS_H

#include "perigee/detail/common/args.h"

#ifdef __cplusplus
namespace perigee {
namespace detail {
#endif

enum { QUERY_THREADS = 512 };

/* The strides are in bytes, and a row's elements are adjacent. */
typedef struct HeadRows {
  const char *data;
  i64 batch_stride, head_stride, row_stride;
} HeadRows;

typedef struct QueryArgs {
  HeadRows q, k, v;
  char *out;            /* Row-major. */
  const double *offset; /* NULL, or what stands for `last`. */
  double last;          /* The last key that is seen, from 0. */
  double scale;
  i64 keys, heads;
  i64 group; /* How many heads of queries share one of keys. */
} QueryArgs;

#ifdef __cplusplus
} // namespace detail
} // namespace perigee
#endif

#endif
