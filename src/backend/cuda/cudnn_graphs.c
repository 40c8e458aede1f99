/* Convolution and attention as cuDNN's graphs of operations.
 *
 * cuDNN recognises flash attention by a pattern of products, pointwise steps and reductions. The patterns here, and the
 * limits on them, are those of NVIDIA's cudnn-frontend (node/scaled_dot_product_flash_attention.h). A step that looks
 * needless, such as a product with 1, is part of the pattern. */
#include "backend/cuda/cudnn.h"

/* From cudnn_graph.h: each type of descriptor with its attributes, and then their values. */
enum { TENSOR = 17, TENSOR_ALIGNMENT = 900, TENSOR_TYPE, TENSOR_SHAPE, TENSOR_STRIDES };
enum { TENSOR_ID = 906, TENSOR_IS_VIRTUAL, TENSOR_IS_BY_VALUE };
enum { FILTER = 1, FILTER_TYPE = 100, FILTER_MODE, FILTER_DILATION, FILTER_STRIDE, FILTER_AFTER, FILTER_BEFORE };
enum { FILTER_RANK = 106, CROSS_CORRELATION = 1 };
enum { POINTWISE = 0, POINTWISE_MODE = 0, POINTWISE_TYPE, POINTWISE_AXIS = 9 };
enum { MAP = 13, MAP_HOW = 750, MAP_X, MAP_B, MAP_Y, MAP_T = 758 };
enum { MATMUL = 18, MATMUL_TYPE = 1500 };
enum { PRODUCT = 19, PRODUCT_A = 1520, PRODUCT_B, PRODUCT_C, PRODUCT_HOW, PRODUCT_M = 1525, PRODUCT_N, PRODUCT_K };
enum { REDUCTION = 21, REDUCTION_OPERATOR = 1600, REDUCTION_TYPE };
enum { REDUCE = 22, REDUCE_X = 1610, REDUCE_Y, REDUCE_HOW };
enum { RESHAPE = 31, RESHAPE_X = 2200, RESHAPE_Y };
enum { FLOAT = 0, DOUBLE = 1, HALF = 2, INT32 = 4, BFLOAT16 = 9, BOOLEAN = 11 };
enum {
  ADD = 0,
  MUL = 1,
  DIV = 6,
  SUB = 9,
  EXP = 13,
  LOG = 15,
  GE = 303,
  LT = 304,
  AND = 400,
  INDEX = 501,
  SELECT = 601
};
enum { SUM = 0, MAX = 3 };

enum { VIRTUAL = -1, HEADS = 1, ROWS = 2, COLUMNS = 3, AMPERE = 8, HOPPER = 9 };

/* A tensor of the graph. */
typedef struct value {
  void *descriptor;
  dnn_tensor layout;
} value;

static const value NONE;

#define LINK(name, descriptor)                                                                                         \
  { name, AS_DESCRIPTOR, (descriptor) != NULL, (const void *)&(descriptor) }

static int type_of(peri_dtype dtype) {
  return dtype == PERI_FLOAT16 ? HALF : dtype == PERI_BFLOAT16 ? BFLOAT16 : dtype == PERI_FLOAT32 ? FLOAT : DOUBLE;
}

static dnn_tensor dense(int64_t batch, int64_t heads, int64_t rows, int64_t columns) {
  return (dnn_tensor){{batch, heads, rows, columns}, {heads * rows * columns, rows * columns, columns, 1}};
}

static dnn_tensor transposed(dnn_tensor t) {
  return (dnn_tensor){{t.shape[0], t.shape[HEADS], t.shape[COLUMNS], t.shape[ROWS]},
                      {t.strides[0], t.strides[HEADS], t.strides[COLUMNS], t.strides[ROWS]}};
}

static value tensor(cudnn_graph *graph, int slot, int type, dnn_tensor layout) {
  const bool is_virtual = slot == VIRTUAL, is_by_value = slot >= SLOT_SCALE && slot < SLOT_QUERY_LENGTHS;
  const int64_t id = FIRST_ID + (is_virtual ? SLOTS + graph->descriptor_count : slot), alignment = DNN_ALIGNMENT;
  if (!is_virtual) graph->bound[graph->bound_count++] = id;
  return (value){
      DESCRIBE(graph, TENSOR, {TENSOR_TYPE, AS_DATA_TYPE, 1, &type}, {TENSOR_ID, AS_INT64, 1, &id},
               {TENSOR_SHAPE, AS_INT64, DNN_RANK, layout.shape}, {TENSOR_STRIDES, AS_INT64, DNN_RANK, layout.strides},
               {TENSOR_ALIGNMENT, AS_INT64, 1, &alignment}, {TENSOR_IS_VIRTUAL, AS_BOOLEAN, is_virtual, &is_virtual},
               {TENSOR_IS_BY_VALUE, AS_BOOLEAN, is_by_value, &is_by_value}),
      layout};
}

static value operand(cudnn_graph *graph, const dnn_problem *problem, int slot) {
  return tensor(graph, slot, slot == DNN_STATS ? FLOAT : type_of(problem->dtype), problem->tensors[slot]);
}

static value number(cudnn_graph *graph, int slot) { return tensor(graph, slot, FLOAT, dense(1, 1, 1, 1)); }
static value like(cudnn_graph *graph, value x, int type) { return tensor(graph, VIRTUAL, type, x.layout); }

static void add(cudnn_graph *graph, void *operation) { graph->operations[graph->operation_count++] = operation; }

static void add_convolution(cudnn_graph *graph, const dnn_problem *p) {
  static const struct {
    int descriptor, alpha, beta, filter, x, w, y;
  } NAMES[] = {[DNN_CONVOLVE] = {10, 700, 701, 702, 704, 703, 705},
               [DNN_CONVOLVE_INPUT] = {12, 706, 707, 708, 710, 709, 711},
               [DNN_CONVOLVE_WEIGHT] = {11, 712, 713, 714, 716, 715, 717}};
  static const float narrow[] = {0, 1};
  static const double wide[] = {0, 1};
  const bool is_wide = p->dtype == PERI_FLOAT64;
  const int type = is_wide ? DOUBLE : FLOAT, scalar = is_wide ? AS_DOUBLE : AS_FLOAT, mode = CROSS_CORRELATION;
  const int64_t rank = 2;
  const value x = operand(graph, p, DNN_X), w = operand(graph, p, DNN_W), y = operand(graph, p, DNN_Y);
  void *filter = DESCRIBE(graph, FILTER, {FILTER_TYPE, AS_DATA_TYPE, 1, &type},
                          {FILTER_MODE, AS_CONVOLUTION_MODE, 1, &mode}, {FILTER_RANK, AS_INT64, 1, &rank},
                          {FILTER_BEFORE, AS_INT64, rank, p->padding}, {FILTER_AFTER, AS_INT64, rank, p->padding},
                          {FILTER_DILATION, AS_INT64, rank, p->dilation}, {FILTER_STRIDE, AS_INT64, rank, p->stride});
  const __typeof__(*NAMES) *names = &NAMES[p->kind];
  add(graph, DESCRIBE(graph, names->descriptor, LINK(names->x, x.descriptor), LINK(names->w, w.descriptor),
                      LINK(names->y, y.descriptor), LINK(names->filter, filter),
                      {names->alpha, scalar, 1, is_wide ? (const void *)&wide[1] : &narrow[1]},
                      {names->beta, scalar, 1, is_wide ? (const void *)&wide[0] : &narrow[0]}));
}

/* A pointwise step, with what it computes in. Only INDEX has an axis. */
typedef struct step {
  int mode, type;
  int64_t axis;
} step;

static value map_into(cudnn_graph *graph, value y, step how, value x, value b, value t) {
  void *pointwise =
      DESCRIBE(graph, POINTWISE, {POINTWISE_MODE, AS_POINTWISE_MODE, 1, &how.mode},
               {POINTWISE_TYPE, AS_DATA_TYPE, 1, &how.type}, {POINTWISE_AXIS, AS_INT64, how.mode == INDEX, &how.axis});
  add(graph, DESCRIBE(graph, MAP, LINK(MAP_HOW, pointwise), LINK(MAP_X, x.descriptor), LINK(MAP_B, b.descriptor),
                      LINK(MAP_T, t.descriptor), LINK(MAP_Y, y.descriptor)));
  return y;
}

static value map(cudnn_graph *graph, int mode, value x, value b) {
  const int type = mode == GE || mode == LT || mode == AND ? BOOLEAN : FLOAT;
  return map_into(graph, like(graph, x, type), (step){mode, type, 0}, x, b, NONE);
}

static value index_along(cudnn_graph *graph, value x, int axis, int type) {
  return map_into(graph, like(graph, x, INT32), (step){INDEX, type, axis}, x, NONE, NONE);
}

static value mask(cudnn_graph *graph, value scores, value kept, int fill) {
  const value masked = like(graph, scores, FLOAT);
  return map_into(graph, masked, (step){SELECT, FLOAT, 0}, scores, number(graph, fill), kept);
}

static value mask_causally(cudnn_graph *graph, value scores) {
  const value row = index_along(graph, scores, ROWS, FLOAT), column = index_along(graph, scores, COLUMNS, FLOAT);
  return mask(graph, scores, map(graph, GE, row, column), SLOT_CAUSAL_FILL);
}

static value mask_padding(cudnn_graph *graph, value scores, value queries, value keys) {
  const value row = index_along(graph, scores, ROWS, INT32), column = index_along(graph, scores, COLUMNS, INT32);
  const value has_row = map(graph, LT, row, queries), has_column = map(graph, LT, column, keys);
  return mask(graph, scores, map(graph, AND, has_row, has_column), SLOT_PADDING_FILL);
}

static value reduce_into(cudnn_graph *graph, value y, int mode, value x) {
  const int type = FLOAT;
  void *reduction = DESCRIBE(graph, REDUCTION, {REDUCTION_TYPE, AS_DATA_TYPE, 1, &type},
                             {REDUCTION_OPERATOR, AS_REDUCTION_OPERATOR, 1, &mode});
  add(graph,
      DESCRIBE(graph, REDUCE, LINK(REDUCE_HOW, reduction), LINK(REDUCE_X, x.descriptor), LINK(REDUCE_Y, y.descriptor)));
  return y;
}

/* A virtual tensor with a row for each row of x. */
static value rows_of(cudnn_graph *graph, value x, int64_t columns, int type) {
  return tensor(graph, VIRTUAL, type, dense(x.layout.shape[0], x.layout.shape[HEADS], x.layout.shape[ROWS], columns));
}

static value transpose(cudnn_graph *graph, value x, int type) {
  const value y = tensor(graph, VIRTUAL, type, transposed(x.layout));
  add(graph, DESCRIBE(graph, RESHAPE, LINK(RESHAPE_X, x.descriptor), LINK(RESHAPE_Y, y.descriptor)));
  return y;
}

/* The vectors that give a product's extents for each sequence of the batch, where there is padding. */
typedef struct extents {
  void *m, *n, *k;
} extents;

static value multiply_into(cudnn_graph *graph, value c, value a, value b, extents of) {
  const int type = FLOAT;
  void *matmul = DESCRIBE(graph, MATMUL, {MATMUL_TYPE, AS_DATA_TYPE, 1, &type});
  add(graph, DESCRIBE(graph, PRODUCT, LINK(PRODUCT_A, a.descriptor), LINK(PRODUCT_B, b.descriptor),
                      LINK(PRODUCT_C, c.descriptor), LINK(PRODUCT_HOW, matmul), LINK(PRODUCT_M, of.m),
                      LINK(PRODUCT_N, of.n), LINK(PRODUCT_K, of.k)));
  return c;
}

static value multiply(cudnn_graph *graph, value a, value b, int type, extents of) {
  return multiply_into(graph, rows_of(graph, a, b.layout.shape[COLUMNS], type), a, b, of);
}

static void add_attention(cudnn_graph *graph, const dnn_problem *p) {
  const int type = type_of(p->dtype);
  const value q = operand(graph, p, DNN_Q), v = operand(graph, p, DNN_V);
  const value kt = tensor(graph, DNN_K, type, transposed(p->tensors[DNN_K]));
  value scores = multiply(graph, q, kt, FLOAT, (extents){0});
  scores = map(graph, MUL, scores, number(graph, SLOT_SCALE));
  if (p->causal) scores = mask_causally(graph, scores);
  const value peak = reduce_into(graph, rows_of(graph, q, 1, FLOAT), MAX, scores);
  const value powers = map(graph, EXP, map(graph, SUB, scores, peak), NONE);
  const value total = reduce_into(graph, rows_of(graph, q, 1, FLOAT), SUM, powers);
  const value logarithm = map(graph, LOG, total, NONE);
  map_into(graph, operand(graph, p, DNN_STATS), (step){ADD, FLOAT, 0}, peak, logarithm, NONE);
  const value weights = map_into(graph, like(graph, powers, type), (step){DIV, FLOAT, 0}, powers, total, NONE);
  multiply_into(graph, operand(graph, p, DNN_OUT), weights, v, (extents){0});
}

/* The gradient of k or v is the transpose of `a` times `b`, summed over the heads that share it. */
static void add_shared_gradient(cudnn_graph *graph, const dnn_problem *p, int slot, value a, value b, extents of) {
  const int type = type_of(p->dtype);
  const value gradient = operand(graph, p, slot), at = transpose(graph, a, type);
  if (gradient.layout.shape[HEADS] == a.layout.shape[HEADS])
    multiply_into(graph, gradient, at, b, of);
  else
    reduce_into(graph, gradient, SUM, multiply(graph, at, b, type, of));
}

/* With no float32 accumulator for dq in the graph, cuDNN stores the scores' gradient and makes dq by a product of its
 * own, in place of atomic additions. That is its deterministic algorithm. */
static void add_attention_backward(cudnn_graph *graph, const dnn_problem *p) {
  const int type = type_of(p->dtype);
  const value q = operand(graph, p, DNN_Q), dout = operand(graph, p, DNN_DOUT), scale = number(graph, SLOT_SCALE);
  const value kt = tensor(graph, DNN_K, type, transposed(p->tensors[DNN_K]));
  const value vt = tensor(graph, DNN_V, type, transposed(p->tensors[DNN_V]));
  const dnn_tensor lengths = dense(q.layout.shape[0], 1, 1, 1);
  const value queries = graph->has_lengths ? tensor(graph, SLOT_QUERY_LENGTHS, INT32, lengths) : NONE;
  const value keys = graph->has_lengths ? tensor(graph, SLOT_KEY_LENGTHS, INT32, lengths) : NONE;
  const extents of_scores = {.m = queries.descriptor, .n = keys.descriptor};
  const extents of_keys = {.m = keys.descriptor, .k = queries.descriptor};
  const extents of_queries = {.m = queries.descriptor, .k = keys.descriptor};

  const value terms = rows_of(graph, dout, dout.layout.shape[COLUMNS], FLOAT);
  map_into(graph, terms, (step){MUL, FLOAT, 0}, dout, operand(graph, p, DNN_OUT), NONE);
  const value total = reduce_into(graph, rows_of(graph, q, 1, FLOAT), SUM, terms);
  const value row_sums = tensor(graph, SLOT_ROW_SUMS, FLOAT, total.layout);
  map_into(graph, row_sums, (step){MUL, FLOAT, 0}, total, number(graph, SLOT_ONE), NONE);

  value scores = map(graph, MUL, multiply(graph, q, kt, FLOAT, of_scores), scale);
  if (graph->has_lengths) scores = mask_padding(graph, scores, queries, keys);
  scores = map(graph, SUB, scores, operand(graph, p, DNN_STATS));
  const value weights = map(graph, EXP, p->causal ? mask_causally(graph, scores) : scores, NONE);
  add_shared_gradient(graph, p, DNN_DV, weights, dout, of_keys);

  const value centred = map(graph, SUB, multiply(graph, dout, vt, FLOAT, of_scores), row_sums);
  const value dscores = map(graph, MUL, map(graph, MUL, centred, weights), scale);
  add_shared_gradient(graph, p, DNN_DK, dscores, q, of_keys);
  const value k = transpose(graph, kt, FLOAT);
  multiply_into(graph, operand(graph, p, DNN_DQ), dscores, k, of_queries);
}

bool cudnn_add_problem(cudnn_graph *graph, const dnn_problem *problem, size_t version, int major) {
  if (problem->kind != DNN_ATTEND && problem->kind != DNN_ATTEND_BACKWARD) {
    add_convolution(graph, problem);
    return true;
  }
  const int64_t keys = problem->tensors[DNN_K].shape[ROWS], size = problem->tensors[DNN_K].shape[COLUMNS];
  if (version < 91002 || major < AMPERE || keys == 1 || size > (major == HOPPER ? 256 : 128)) return false;
  if (problem->kind == DNN_ATTEND) {
    add_attention(graph, problem);
    return true;
  }
  if (major != HOPPER && version < 91801) return false;
  /* Up to 9.15.0, the end of a last tile of keys has to be masked as padding. */
  graph->has_lengths = version <= 91500 && keys % 128 != 0;
  add_attention_backward(graph, problem);
  return true;
}
