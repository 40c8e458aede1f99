/* What the program that started this process, such as mpirun, says in the environment. */
#ifndef PERI_BASE_LAUNCHER_H
#define PERI_BASE_LAUNCHER_H

typedef enum launcher_kind { LAUNCHER_NONE, LAUNCHER_OPEN_MPI, LAUNCHER_MPICH, LAUNCHER_OTHER } launcher_kind;

typedef struct launcher {
  launcher_kind kind;
  int size;       /* How many ranks it started, or 0 if it does not say. */
  int local_rank; /* Among the ranks on this machine, or 0 if it does not say. */
} launcher;

launcher launcher_find(void);

#endif
