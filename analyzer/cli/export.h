/* anytest export */
#pragma once

#include "common/util/error.h"

/* argv[0] is ignored. Returns 0 or a negative errno. */
int export_command(int argc, char **argv, struct error *err);
