#include "primary/perftest_watch.h"

#include <errno.h>

static json_t *sum_lanes(const struct control *control, uint32_t index)
{
    uint64_t messages = 0, last_ns = 0;

    for (uint32_t lane = 0; lane < control->tester.lanes; lane++) {
        const struct confirmed *confirmed = &control->perftest_watches[lane].confirmed[index];

        messages += confirmed->messages;
        last_ns = max_u64(last_ns, confirmed->last_ns);
    }
    return json_pack("{sI sI}", "messages", (json_int_t)messages, "last_ns", (json_int_t)last_ns);
}

int perftest_watch_report(const struct control *control, json_t *answer, struct error *err)
{
    if (!control->plan.perftest_count)
        return 0;
    for (uint32_t lane = 0; lane < control->tester.lanes; lane++)
        if (control->perftest_watches[lane].faulted)
            return error_set(err, -EPROTO, "%s", control->perftest_watches[lane].fault.text);

    json_t *confirmed = json_array();

    for (uint32_t i = 0; i < control->plan.perftest_count; i++)
        json_array_append_new(confirmed, sum_lanes(control, i));
    return json_object_set_new(answer, "confirmed", confirmed);
}
