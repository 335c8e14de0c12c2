/* What another program prints. */
#pragma once

#include "common/util/error.h"

/*
 * Runs `argv`, whose first word is a path, and yields its standard output, to be freed. If it
 * fails, the error quotes the end of what it said.
 */
int program_output(const char *const *argv, char **output, struct error *err);
