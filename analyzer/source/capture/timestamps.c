#include "analyzer/source/capture/timestamps.h"

/* Further back than frames wait in any queue: the clock was set, or two files were joined. */
#define CLOCK_STEP_NS NS_PER_S

static void note_fineness(struct timestamps *stamps, uint64_t epoch_ns)
{
    while (stamps->unit_ns > 1 && epoch_ns % stamps->unit_ns)
        stamps->unit_ns /= 10;
    if (epoch_ns > stamps->previous_ns)
        stamps->least_step_ns = min_u64(stamps->least_step_ns, epoch_ns - stamps->previous_ns);
    stamps->repeats += epoch_ns == stamps->previous_ns;
    stamps->previous_ns = epoch_ns;
}

static uint64_t add(struct timestamps *stamps, uint64_t epoch_ns)
{
    int64_t time_ns;

    if (!stamps->count++) {
        stamps->origin_ns = epoch_ns;
        stamps->unit_ns = NS_PER_S;
        stamps->least_step_ns = stamps->previous_ns = TIME_NEVER;
    }
    note_fineness(stamps, epoch_ns);
    time_ns = (int64_t)(epoch_ns - stamps->origin_ns);
    if (time_ns < (int64_t)stamps->latest_ns - (int64_t)CLOCK_STEP_NS) {
        stamps->clock_steps++;
        stamps->origin_ns = epoch_ns - stamps->latest_ns;
        return stamps->latest_ns;
    }
    if (time_ns < 0)
        return 0;
    stamps->latest_ns = max_u64(stamps->latest_ns, (uint64_t)time_ns);
    return (uint64_t)time_ns;
}

uint64_t timestamps_add_any(struct timestamps *stamps, uint64_t epoch_ns)
{
    uint64_t time_ns = add(stamps, epoch_ns);

    stamps->usual_below_ns = epoch_ns == stamps->origin_ns + stamps->latest_ns ? NS_PER_S : 0;
    return time_ns;
}

/*
 * The digits in use, whatever the file claims, since conversion adds zeros. A clock that ticks
 * coarsely at odd values shows instead as runs of frames with one time.
 */
uint64_t timestamps_resolution_ns(const struct timestamps *stamps)
{
    bool ticks = stamps->repeats > stamps->count / 4 * 3 && stamps->least_step_ns != TIME_NEVER;

    return max_u64(max_u64(stamps->unit_ns, 1), ticks ? stamps->least_step_ns : 0);
}
