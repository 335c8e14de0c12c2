/* anytest replay: one trial of an application's recorded traffic. */
#include "primary/orchestrator/cli/workload.h"

static int replay(const struct options *options, struct error *err)
{
    struct options own = *options;

    if (!options->operands[0])
        return error_set(err, EXIT_USAGE,
                         "replay needs the folder that `anytest trace` wrote, or a capture");
    if (workload_choose(options->all_operands, WORKLOAD_WHOLE, &own, err))
        return EXIT_USAGE;
    return command_run.run(&own, err);
}

static const struct option_row rows[] = {
    ROW_TESTBED,
    ROWS_OF_A_RUN,
    { 0 },
};

const struct command command_replay = {
    "replay",
    "TRACE... [OPTION]...",
    "run an application's traced traffic again",
    "Runs the requests of a trace or a capture between the testbed's NICs: the same pairs, QPs,\n"
    "verbs, sizes and classes, with their bursts, pauses and waits. A job with more NICs than the\n"
    "testbed is cut to the part around its slowest. It says whether the symptom came back.\n",
    rows,
    .operands_max = SIZE_MAX,
    .loads_scenarios = true,
    .run = replay
};
