/* anytest compare */
#pragma once

#include "common/util/error.h"

/* argv[0] is ignored. Returns the verdict's exit status, or a negative errno. */
int compare_command(int argc, char **argv, struct error *err);
