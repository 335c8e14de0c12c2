#include "common/machine/pauses.h"

#include "common/machine/counter_names.h"
#include "common/util/base.h"

#define LONGEST_PAUSE_BITS (UINT64_C(65535) * PAUSE_QUANTUM_BITS)

struct pause_rise {
    uint64_t frames, ns;
    bool timed;
};

/* Those of one direction, by priority. */
struct pause_rises {
    struct pause_rise rises[PAUSE_PRIORITIES + 1];
    uint64_t any_frames;
    bool detailed; /* some counter is finer than any_frames, which then does not count */
};

static const struct counter *pause_counter(const char *name)
{
    const struct counter *counter = counter_named(name);

    return counter && (counter->kind == COUNT_PAUSES || counter->kind == COUNT_PAUSE_US ||
                       counter->kind == COUNT_ANY_PAUSES)
               ? counter
               : NULL;
}

bool pauses_understood(json_t *counters)
{
    const char *name;
    json_t *count;

    json_object_foreach (counters, name, count)
        if (pause_counter(name))
            return true;
    return false;
}

static void take(struct pause_rises directions[2], const char *name, uint64_t rise)
{
    const struct counter *counter = pause_counter(name);

    if (!counter)
        return;
    struct pause_rises *direction = &directions[counter->traits & COUNTER_SENT ? 1 : 0];
    struct pause_rise *paused = &direction->rises[counter->priority];

    direction->detailed |= counter->kind != COUNT_ANY_PAUSES;
    paused->timed |= counter->kind == COUNT_PAUSE_US;
    if (counter->kind == COUNT_ANY_PAUSES)
        direction->any_frames = rise;
    else if (counter->kind == COUNT_PAUSES)
        paused->frames = rise;
    else
        paused->ns = min_u64(rise, INT64_MAX / NS_PER_US) * NS_PER_US;
}

static json_t *row_of(const char *interface, bool sent, unsigned priority, struct pause_rise paused,
                      uint64_t link_bps)
{
    double most_ns = (double)paused.frames * LONGEST_PAUSE_BITS * 1e9 / (double)link_bps;

    if (!paused.timed)
        paused.ns = most_ns < 1e18 ? (uint64_t)most_ns : UINT64_C(1000000000000000000);
    return json_pack("{ss ss so* sI sI so*}", "device", interface, "direction", sent ? "tx" : "rx",
                     "priority", priority == WHOLE_LINK ? NULL : json_integer(priority), "frames",
                     (json_int_t)paused.frames, "ns", (json_int_t)paused.ns, "at_most",
                     paused.timed ? NULL : json_true());
}

void pauses_between(const char *interface, json_t *before, json_t *after, uint64_t link_bps,
                    json_t *rows)
{
    struct pause_rises directions[2] = { 0 };
    const char *name;
    json_t *count;

    json_object_foreach (after, name, count) {
        json_int_t now = json_integer_value(count);
        json_int_t then = json_integer_value(json_object_get(before, name));

        /* One that fell was reset, and has risen from 0. */
        if (json_object_get(before, name))
            take(directions, name, (uint64_t)(now < then ? now : now - then));
    }
    for (unsigned sent = 0; sent < 2; sent++) {
        struct pause_rise *rises = directions[sent].rises;

        if (!directions[sent].detailed)
            rises[WHOLE_LINK].frames = directions[sent].any_frames;
        for (unsigned priority = 0; priority <= WHOLE_LINK; priority++)
            if (rises[priority].frames || rises[priority].ns)
                json_array_append_new(rows,
                                      row_of(interface, sent, priority, rises[priority], link_bps));
    }
}
