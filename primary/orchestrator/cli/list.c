/* anytest list: the shipped scenarios, suites and testbeds. */
#include <stdlib.h>

#include "common/config/config.h"
#include "primary/orchestrator/cli/commands.h"
#include "primary/orchestrator/cli/options.h"

static int print_part(const char *heading, enum config_part part, struct error *err)
{
    struct config_summary *list;
    size_t count, width = 0;
    int rc = config_shipped(part, &list, &count, err);

    if (rc)
        return rc;
    for (size_t i = 0; i < count; i++)
        width = max_u64(width, strlen(list[i].name));
    puts(heading);
    for (size_t i = 0; i < count; i++)
        printf("  %-*s  %s\n", (int)width, list[i].name, list[i].text);
    free(list);
    return 0;
}

int command_list(int argc, char **argv, struct error *err)
{
    if (options_refuse_rest(argc, argv, 1, err))
        return EXIT_USAGE;
    if (print_part("Scenarios (anytest run SCENARIO):", CONFIG_SCENARIO, err) ||
        print_part("\nSuites (anytest suite NAME --testbed T):", CONFIG_SUITE, err) ||
        print_part("\nTestbeds (--testbed T):", CONFIG_TESTBED, err))
        return EXIT_NO_VERDICT;
    return EXIT_CLEAN;
}
