#include "common/machine/pauses.h"

#include "common/roce/pause.h"
#include "common/util/base.h"

#define WHOLE_LINK PAUSE_PRIORITIES
#define LONGEST_PAUSE_BITS (UINT64_C(65535) * 512)

enum meaning {
    FRAMES,
    MICROSECONDS,
    ANY_FRAMES, /* of every priority together, so they count only where nothing finer does */
};

/* D stands for "rx" or "tx", and P for a priority. */
static const struct {
    const char *pattern;
    enum meaning meaning;
} spellings[] = {
    { "D_prioP_pause", FRAMES }, /* mlx5 */
    { "D_prioP_pause_duration", MICROSECONDS },
    { "D_global_pause", FRAMES },
    { "D_global_pause_duration", MICROSECONDS },
    { "D_pause_ctrl_phy", ANY_FRAMES },
    { "D_pfc_ena_frames_priP", FRAMES }, /* bnxt_en */
    { "pfc_priP_D_duration_us", MICROSECONDS },
    { "D_pause_frames", FRAMES },
    { "D_priority_P_xoff.nic", FRAMES }, /* ice */
    { "link_xoff_D.nic", FRAMES },
};

struct pause_rise {
    uint64_t frames, ns;
    bool timed;
};

/* Those of one direction, by priority. */
struct pause_rises {
    struct pause_rise rises[PAUSE_PRIORITIES + 1];
    uint64_t any_frames;
    bool detailed; /* some counter is finer than ANY_FRAMES */
};

static bool matches(const char *pattern, const char *name, bool *sent, unsigned *priority)
{
    *priority = WHOLE_LINK;
    for (; *pattern; pattern++) {
        if (*pattern == 'D' && (*name == 'r' || *name == 't') && name[1] == 'x') {
            *sent = *name == 't';
            name += 2;
        } else if (*pattern == 'P' && *name >= '0' && *name <= '7') {
            *priority = (unsigned)(*name++ - '0');
        } else if (*pattern != *name++) {
            return false;
        }
    }
    return !*name;
}

bool pauses_understood(json_t *counters)
{
    unsigned priority;
    const char *name;
    json_t *count;
    bool sent;

    json_object_foreach (counters, name, count)
        for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
            if (matches(spellings[i].pattern, name, &sent, &priority))
                return true;
    return false;
}

static void take(struct pause_rises directions[2], const char *name, uint64_t rise)
{
    unsigned priority;
    bool sent = false;

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        if (!matches(spellings[i].pattern, name, &sent, &priority))
            continue;
        struct pause_rises *direction = &directions[sent];
        struct pause_rise *paused = &direction->rises[priority];

        direction->detailed |= spellings[i].meaning != ANY_FRAMES;
        paused->timed |= spellings[i].meaning == MICROSECONDS;
        if (spellings[i].meaning == ANY_FRAMES)
            direction->any_frames = rise;
        else if (spellings[i].meaning == FRAMES)
            paused->frames = rise;
        else
            paused->ns = min_u64(rise, INT64_MAX / NS_PER_US) * NS_PER_US;
    }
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
