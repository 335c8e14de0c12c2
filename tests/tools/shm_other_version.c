/* A stage as a build with another shared-memory version would be. */
#include "common/shm/stage.h"

enum {
    THIS_VERSION = SHM_VERSION
};
#undef SHM_VERSION
#define SHM_VERSION (THIS_VERSION + 1)

#include "common/shm/secondary.c" /* NOLINT(bugprone-suspicious-include) */

int main(int argc, char **argv)
{
    return stage_main(&(struct stage_ops){ .name = "logger", .kind = STAGE_LOGGER }, argc, argv);
}
