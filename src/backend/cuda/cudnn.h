/* cuDNN 9's graph API, in which everything is a descriptor with attributes. What is needed of cudnn_graph.h is repeated
 * here, so that the build does not need it. */
#ifndef PERI_BACKEND_CUDA_CUDNN_H
#define PERI_BACKEND_CUDA_CUDNN_H

#include "backend/dnn.h"

/* cudnnBackendAttributeType_t. */
enum {
  AS_HANDLE = 0,
  AS_DATA_TYPE = 1,
  AS_BOOLEAN = 2,
  AS_INT64 = 3,
  AS_FLOAT = 4,
  AS_DOUBLE = 5,
  AS_POINTER = 6,
  AS_CONVOLUTION_MODE = 7,
  AS_HEURISTICS_MODE = 8,
  AS_NUMERICAL_NOTE = 11,
  AS_POINTWISE_MODE = 14,
  AS_DESCRIPTOR = 15,
  AS_REDUCTION_OPERATOR = 18
};

typedef struct cudnn_attribute {
  int name, type;
  int64_t count; /* With 0, the attribute is left unset. */
  const void *values;
} cudnn_attribute;

/* Besides a request's tensors, attention reads some numbers from the host, and has some vectors in its workspace. */
enum { SLOT_SCALE = DNN_MAX_TENSORS, SLOT_ONE, SLOT_CAUSAL_FILL, SLOT_PADDING_FILL };
enum { SLOT_QUERY_LENGTHS = SLOT_PADDING_FILL + 1, SLOT_KEY_LENGTHS, SLOT_ROW_SUMS, SLOTS };

/* The unique ID of slot 0's tensor. */
enum { FIRST_ID = 1 };

enum { CUDNN_MAX_DESCRIPTORS = 160, CUDNN_MAX_OPERATIONS = 40 };

/* A graph of operations while it is described. After a failure the calls that build it do nothing. */
typedef struct cudnn_graph {
  int failure; /* The first cudnnStatus_t that was not success. */
  int descriptor_count, operation_count, bound_count;
  void *descriptors[CUDNN_MAX_DESCRIPTORS]; /* All that it owns. */
  void *operations[CUDNN_MAX_OPERATIONS];
  int64_t bound[SLOTS]; /* The IDs of the tensors that each run gives an address. */
  bool has_lengths;     /* It reads the two vectors of lengths. */
} cudnn_graph;

/* Makes and finalises a descriptor, which the graph owns. It returns NULL after a failure. */
void *cudnn_describe(cudnn_graph *graph, int type, const cudnn_attribute *attributes, size_t count);

#define DESCRIBE(graph, type, ...)                                                                                     \
  cudnn_describe(graph, type, (const cudnn_attribute[]){__VA_ARGS__},                                                  \
                 sizeof((const cudnn_attribute[]){__VA_ARGS__}) / sizeof(cudnn_attribute))

/* cudnn_graphs.c: adds the problem's operations. It returns false if they are not safe with this version of cuDNN, as
 * 91400, on a GPU of this major compute capability. */
bool cudnn_add_problem(cudnn_graph *graph, const dnn_problem *problem, size_t version, int major);

#endif
