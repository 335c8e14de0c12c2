#include "primary/model/counters.h"

#include <stdio.h>

#include "common/util/member.h"

#define UNCOUNTED_BYTES 20U /* the preamble and the gap; the FCS counts */

static uint64_t paused_by_ps(const struct priority_counts *counts, uint64_t time_ps)
{
    uint64_t left_ps = excess_u64(counts->until_ps, time_ps);

    return excess_u64(counts->paused_ps, left_ps);
}

void counts_add_pause(struct priority_counts direction[], const struct pause_frame *pause,
                      uint64_t time_ps, uint64_t link_bps)
{
    for (uint32_t i = 0; i < PAUSE_PRIORITIES; i++) {
        struct priority_counts *counts = &direction[i];
        uint64_t asked_ps = packet_pause_ps(pause->quanta[i], link_bps);

        if (!(pause->enabled >> i & 1))
            continue;
        counts->pauses++;
        counts->paused_ps = paused_by_ps(counts, time_ps) + asked_ps;
        counts->until_ps = time_ps + asked_ps;
    }
}

static void sum_priority(struct priority_counts *sum, const struct priority_counts *counts,
                         uint64_t now_ps)
{
    sum->wire_bytes += counts->wire_bytes;
    sum->packets += counts->packets;
    sum->discards += counts->discards;
    sum->pauses += counts->pauses;
    sum->paused_ps += paused_by_ps(counts, now_ps);
}

void counts_sum(struct link_counts *sum, const struct link_counts *counts, uint64_t now_ps)
{
    for (uint32_t i = 0; i < PAUSE_PRIORITIES; i++) {
        sum_priority(&sum->rx[i], &counts->rx[i], now_ps);
        sum_priority(&sum->tx[i], &counts->tx[i], now_ps);
    }
}

/* The names and units of the mlx5 driver's `ethtool -S`. */
static void put_count(json_t *json, const char *direction, uint32_t priority, const char *what,
                      uint64_t count)
{
    char name[32];

    snprintf(name, sizeof(name), "%s_prio%u_%s", direction, priority, what);
    member_set_count(json, name, count);
}

static void put_priority(json_t *json, const char *direction, uint32_t priority,
                         const struct priority_counts *counts)
{
    put_count(json, direction, priority, "bytes",
              counts->wire_bytes - UNCOUNTED_BYTES * counts->packets);
    put_count(json, direction, priority, "packets", counts->packets);
    put_count(json, direction, priority, "pause", counts->pauses);
    put_count(json, direction, priority, "pause_duration", ps_to_ns(counts->paused_ps) / NS_PER_US);
}

/* Priorities that have carried nothing by `latest` are left out. */
static json_t *reading(const char *name, const struct link_counts *counts,
                       const struct link_counts *latest)
{
    json_t *json = json_object();

    for (uint32_t i = 0; i < PAUSE_PRIORITIES; i++) {
        if (!latest->rx[i].packets && !latest->tx[i].packets && !latest->rx[i].pauses)
            continue;
        put_priority(json, "rx", i, &counts->rx[i]);
        put_count(json, "rx", i, "discards", counts->rx[i].discards);
        put_priority(json, "tx", i, &counts->tx[i]);
    }
    return json_pack("{s[{ss so}]}", "interfaces", "device", name, "pause_counters", json);
}

json_t *counts_snapshot(const char *name, bool is_nic, const struct link_counts *before,
                        const struct link_counts *after)
{
    return json_pack("{ss ss so so}", "name", name, "kind", is_nic ? "nic" : "port", "before",
                     reading(name, before, after), "after", reading(name, after, after));
}
