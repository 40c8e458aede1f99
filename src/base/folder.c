/* Makes the folders that a file's path needs. */
#include "base/folder.h"

#include <string.h>
#include <sys/stat.h>

void make_parents(char *path, size_t from) {
  for (char *slash = strchr(path + from, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
}
