#include "primary/orchestrator/agent/nic_monitor.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/config/units.h"
#include "common/util/member.h"
#include "primary/orchestrator/inspect/snapshot.h"
#include "primary/orchestrator/system/process.h"

#define POLL_GAP_NS (10 * NS_PER_MS) /* each reading is several commands to the firmware */
#define SETTLE_MAX_NS (500 * NS_PER_MS)

int witness_open(struct witness *witness, const struct testbed *testbed,
                 const struct host_conf *host)
{
    *witness = (struct witness){
        .devices = calloc(device_count(host), sizeof(*witness->devices)),
        .link_bps = testbed->link.rate_bps,
        .limit_ns = testbed->limits.pause_ns,
    };
    if (!witness->devices)
        return -ENOMEM;
    for (size_t i = 0; i < device_count(host); i++) {
        struct device *device = &witness->devices[witness->count];

        device_find(testbed, host, i, device);
        witness->count += device->kind != DEVICE_EMULATED;
    }
    return 0;
}

static void forget_trial(struct witness *witness)
{
    json_decref(witness->befores);
    json_decref(witness->overpaused);
    witness->befores = witness->overpaused = NULL;
}

void witness_close(struct witness *witness)
{
    forget_trial(witness);
    free(witness->devices);
}

void witness_request(struct witness *witness, const char *op)
{
    if (strcmp(op, "arm") != 0)
        return;
    forget_trial(witness);
    witness->befores = json_array();
    for (size_t i = 0; i < witness->count; i++)
        json_array_append_new(witness->befores, snapshot_take(&witness->devices[i]));
}

static void judge(struct witness *witness, const char *who, const char *what, uint64_t paused_ns)
{
    char limit[UNITS_TEXT_MAX];

    if (witness->limit_ns && paused_ns > witness->limit_ns && !witness->overpaused)
        witness->overpaused = json_sprintf("%s %s %.4g ms, which is above limits.pause (%s)", who,
                                           what, (double)paused_ns / (double)NS_PER_MS,
                                           units_format(UNITS_TIME, witness->limit_ns, limit));
}

/* The rows of snapshot_pauses(), from the trial's start until `now`. */
static json_t *judge_pauses(struct witness *witness, size_t index, const json_t *now)
{
    const struct device *device = &witness->devices[index];
    json_t *rows = snapshot_pauses(json_array_get(witness->befores, index), now, witness->link_bps);
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        char who[CONFIG_NAME_MAX + 96], what[96], priority[32] = "";

        snprintf(who, sizeof(who), "%s %s (%.64s)", device->kind == DEVICE_NIC ? "NIC" : "port",
                 device->name, member_text(row, "device"));
        if (json_object_get(row, "priority"))
            snprintf(priority, sizeof(priority), " on priority %u",
                     (unsigned)member_count(row, "priority"));
        snprintf(what, sizeof(what), "%s%s for%s",
                 member_is(row, "direction", "rx") ? "was paused" : "paused its switch", priority,
                 member_flag(row, "at_most") ? " up to" : "");
        judge(witness, who, what, member_count(row, "ns"));
    }
    return rows;
}

static void poll_pauses(struct witness *witness)
{
    if (!witness->limit_ns || witness->overpaused || monotonic_ns() < witness->next_poll_ns)
        return;
    for (size_t i = 0; i < witness->count; i++) {
        json_t *now = snapshot_take_pauses(&witness->devices[i]);

        json_decref(judge_pauses(witness, i, now));
        json_decref(now);
    }
    witness->next_poll_ns = monotonic_ns() + POLL_GAP_NS;
}

/* Every host's traffic has ended by now, but someone else may just have filled the cache. */
static void outwait_caches(const struct witness *witness)
{
    uint64_t longest_ns = 0;

    for (size_t i = 0; i < witness->count; i++) {
        uint64_t cache_ns = snapshot_cache_ns(&witness->devices[i]);

        if (cache_ns <= SETTLE_MAX_NS)
            longest_ns = max_u64(longest_ns, cache_ns);
    }
    if (longest_ns)
        sleep_ns(longest_ns);
}

static json_t *close_snapshot(struct witness *witness, size_t index)
{
    const struct device *device = &witness->devices[index];
    json_t *after = snapshot_take(device);
    json_t *paused = judge_pauses(witness, index, after);

    return json_pack("{ss ss sO so so so*}", "name", device->name, "kind",
                     device->kind == DEVICE_NIC ? "nic" : "port", "before",
                     json_array_get(witness->befores, index), "after", after, "paused", paused,
                     "stale", snapshot_cache_ns(device) > SETTLE_MAX_NS ? json_true() : NULL);
}

static void add_snapshots(struct witness *witness, json_t *answer)
{
    json_t *snapshots = json_array();

    outwait_caches(witness);
    for (size_t i = 0; i < witness->count; i++)
        json_array_append_new(snapshots, close_snapshot(witness, i));
    json_object_set_new(answer, "snapshots", snapshots);
}

void witness_answer(struct witness *witness, const char *op, json_t *answer)
{
    bool drained = !strcmp(op, "drain");

    if (!witness->befores)
        return;
    /* A NIC obeys pause frames itself; a software port hands them to rx, which times them. */
    judge(witness, "pause frames", "held its ports for", member_count(answer, "paused_ns"));
    if (!strcmp(op, "status"))
        poll_pauses(witness);
    if (drained && witness->count)
        add_snapshots(witness, answer);
    json_object_set(answer, "overpaused", witness->overpaused);
    if (drained)
        forget_trial(witness);
}
