/* What kiss.cc, once it is built and loaded, offers the CPU back end: the forward transform of one line. */
#pragma once

typedef struct kiss_line kiss_line;

typedef struct kiss_table {
  /* NULL if memory runs out. `work_count` is in complex numbers. */
  kiss_line *(*create)(unsigned long length, unsigned long *work_count);
  void (*destroy)(kiss_line *line);
  /* Each pointer is to complex doubles, and none overlap. Several threads may use one line at once. */
  void (*transform)(const kiss_line *line, const void *source, void *target, void *work);
} kiss_table;

#define KISS_TABLE_SYMBOL "perigee_kiss_table"
#define KISS_MISSING "perigee-has-no-kissfft"
