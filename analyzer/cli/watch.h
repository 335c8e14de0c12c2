/* anytest watch: analyzes a running pipeline slice by slice. */
#pragma once

#include "common/util/error.h"

/* Takes the whole command line. Returns an exit status, and unless it is 0 says why in `err`. */
int watch_main(int argc, char **argv, struct error *err);
