#include "primary/orchestrator/system/build.h"

#ifndef ANYTEST_SOURCES /* the Makefile gives it to the compiler, but not to checkers */
#define ANYTEST_SOURCES "unknown"
#endif

const char *build_identity(void)
{
    return ANYTEST_VERSION "+" ANYTEST_SOURCES;
}
