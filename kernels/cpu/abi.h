/* What a compiled kernel and the library agree on. It is both C and C++. */
#ifndef PERIGEE_CPU_ABI_H
#define PERIGEE_CPU_ABI_H

/* What the lanes of a warp do with the values that they bring together. */
typedef enum perigee_warp_operation {
  PERIGEE_WARP_SHUFFLE,
  PERIGEE_WARP_BALLOT,
  PERIGEE_WARP_MATCH,
  PERIGEE_WARP_ADD,
  PERIGEE_WARP_MIN, /* MIN and MAX compare as signed 64-bit integers. */
  PERIGEE_WARP_MAX,
  PERIGEE_WARP_AND,
  PERIGEE_WARP_OR,
  PERIGEE_WARP_XOR,
  PERIGEE_WARP_ACTIVE /* The value is the source line, and the mask is unused. */
} perigee_warp_operation;

typedef struct perigee_block perigee_block;

typedef struct perigee_votes {
  unsigned yes;
  unsigned no;
} perigee_votes;

/* The first three suspend the calling thread and run others of its block. */
typedef struct perigee_services {
  perigee_votes (*barrier)(perigee_block *block, int vote);
  unsigned long long (*warp)(perigee_block *block, perigee_warp_operation operation, unsigned mask,
                             unsigned long long value, unsigned source_lane);
  void (*yield)(perigee_block *block, unsigned nanoseconds);
  /* Does not return. A trap has no condition. */
  void (*fail)(perigee_block *block, const char *condition, const char *file, int line);
  int (*print)(perigee_block *block, const char *format, __builtin_va_list arguments);
  void *(*allocate)(perigee_block *block, __SIZE_TYPE__ bytes);
  void (*release)(perigee_block *block, void *data);
  long long (*clock)(void);
} perigee_services;

struct perigee_block {
  unsigned index[3];
  unsigned size[3];
  unsigned grid[3];
  volatile unsigned thread; /* The rank of the running thread, which a signal handler may read. */
  const perigee_services *services;
  unsigned long long
      *grid_arrivals; /* How often blocks have come to a grid sync. Null unless the launch is cooperative. */
};

typedef enum perigee_texel_kind {
  PERIGEE_TEXEL_FLOAT,
  PERIGEE_TEXEL_SIGNED,
  PERIGEE_TEXEL_UNSIGNED
} perigee_texel_kind;
typedef enum perigee_address_mode { PERIGEE_WRAP, PERIGEE_CLAMP, PERIGEE_MIRROR, PERIGEE_BORDER } perigee_address_mode;

/* What a cudaTextureObject_t points to. Each list has x first. */
typedef struct perigee_texture {
  void *texels;
  perigee_texel_kind kind;
  int channel_bytes;
  int channels;
  int rank; /* 0 for the linear memory of tex1Dfetch. */
  int extent[3];
  perigee_address_mode address[3];
  int is_linear;
  int is_normalized;
  int to_float;
} perigee_texture;

typedef struct perigee_parameter {
  unsigned offset;
  unsigned bytes;
} perigee_parameter;

typedef struct perigee_kernel {
  /* Runs the block's threads in turn from `block->thread`, and stops after the first that was ever suspended. */
  void (*run)(perigee_block *block, const char *arguments);
  const perigee_parameter *parameters;
  unsigned parameter_count;
  unsigned argument_bytes;
  unsigned argument_alignment;
} perigee_kernel;

/* An image exports one of these for each requested name, as PERIGEE_ENTRY_PREFIX and a number from 0. */
typedef struct perigee_entry {
  const volatile void *address;
  const perigee_kernel *kernel; /* Null for a variable. */
  /* C++ cannot ask for these two, so the library writes them into the object file. */
  unsigned static_shared_bytes;
  unsigned launch_bound; /* 0 for none. */
} perigee_entry;

#define PERIGEE_ENTRY_PREFIX "__perigee_entry_"
/* A variable that every loadable image has. */
#define PERIGEE_IMAGE_MARK "__perigee_image"
/* An image has this section if any of its code suspends a thread. */
#define PERIGEE_SUSPENDS_SECTION ".perigee_suspends"
/* Holds the thread-local variables that are not shared memory. */
#define PERIGEE_STATE_SECTION ".tbss.__perigee_state"

#endif
