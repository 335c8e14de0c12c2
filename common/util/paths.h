/* Finds what ships with the running program, built or installed, from any working directory. */
#pragma once

#include <limits.h>

#include "common/util/error.h"

/* Another of our programs, such as "anytest-tx": it lies beside this one. */
int paths_program(const char *name, char path[PATH_MAX], struct error *err);

/* A shared library of ours, which lies in lib/anytest beside the programs' folder. */
int paths_library(const char *name, char path[PATH_MAX], struct error *err);

/* A shipped file or folder, such as "conf" or "scripts/lab". */
int paths_shipped(const char *relative, char path[PATH_MAX], struct error *err);

/* How a remedy names scripts/setup: by its whole path, since an installation has no checkout. */
const char *paths_setup(char path[PATH_MAX]);
