/* Reads the variables that the launchers of parallel jobs set. */
#include "base/launcher.h"

#include <limits.h>
#include <stdlib.h>

static int number(const char *name) {
  const char *value = getenv(name);
  const long found = value ? strtol(value, NULL, 10) : 0;
  return found > 0 && found <= INT_MAX ? (int)found : 0;
}

launcher launcher_find(void) {
  if (number("OMPI_COMM_WORLD_SIZE"))
    return (launcher){LAUNCHER_OPEN_MPI, number("OMPI_COMM_WORLD_SIZE"), number("OMPI_COMM_WORLD_LOCAL_RANK")};
  if (getenv("MPI_LOCALRANKID")) return (launcher){LAUNCHER_MPICH, number("PMI_SIZE"), number("MPI_LOCALRANKID")};
  /* Slurm sets the PMI variables for a lone task too, such as an interactive shell. */
  const int tasks = number("SLURM_STEP_NUM_TASKS");
  const int others = tasks ? tasks > 1 : getenv("PMIX_RANK") || getenv("PMI_RANK");
  return (launcher){others ? LAUNCHER_OTHER : LAUNCHER_NONE, 0, 0};
}
