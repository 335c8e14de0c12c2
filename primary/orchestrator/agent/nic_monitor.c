#include "primary/orchestrator/agent/nic_monitor.h"

#include "common/config/units.h"
#include "primary/orchestrator/inspect/snapshot.h"
#include "primary/orchestrator/system/process.h"

#define POLL_GAP_NS (10 * NS_PER_MS) /* each reading is several commands to the firmware */
#define START_MARGIN_NS NS_PER_MS    /* for the age of the primary's answer */
#define CACHE_WAIT_MAX_NS (500 * NS_PER_MS)

void nic_monitor_open(struct nic_monitor *monitor, const struct testbed *testbed,
                      const struct host_conf *host)
{
    *monitor = (struct nic_monitor){
        .devices = g_new0(struct device, device_count(host)),
        .link_bps = testbed->link.rate_bps,
        .limit_ns = testbed->limits.pause_ns,
    };
    for (size_t i = 0; i < device_count(host); i++) {
        struct device *device = &monitor->devices[monitor->count];

        device_find(testbed, host, i, device);
        monitor->count += device->kind != DEVICE_EMULATED;
    }
}

void nic_monitor_close(struct nic_monitor *monitor)
{
    json_decref(monitor->before);
    json_decref(monitor->closing);
    g_free(monitor->devices);
}

void nic_monitor_arm(struct nic_monitor *monitor)
{
    json_decref(monitor->before);
    monitor->before = json_array();
    g_clear_pointer(&monitor->closing, json_decref);
    monitor->start_ns = 0;
    monitor->overpaused.text[0] = '\0';
    for (size_t i = 0; i < monitor->count; i++)
        json_array_append_new(monitor->before, snapshot_take(&monitor->devices[i]));
}

static void check_limit(struct nic_monitor *monitor, const char *what, uint64_t paused_ns)
{
    if (monitor->limit_ns && paused_ns > monitor->limit_ns && !monitor->overpaused.text[0])
        error_format(&monitor->overpaused, "%s %.4g ms, which is above limits.pause (%s)", what,
                     (double)paused_ns / (double)NS_PER_MS,
                     UNITS_TEXT(UNITS_TIME, monitor->limit_ns));
}

/* Checks and returns the rows of snapshot_pauses(), from the trial's start until `now`. */
static json_t *check_pauses(struct nic_monitor *monitor, const struct device *device,
                            const json_t *before, const json_t *now)
{
    json_t *rows = snapshot_pauses(before, now, monitor->link_bps);

    for (size_t i = 0; i < json_array_size(rows); i++) {
        uint64_t paused_ns;
        struct error what = snapshot_describe_pause(device, json_array_get(rows, i), &paused_ns);

        check_limit(monitor, what.text, paused_ns);
    }
    return rows;
}

/* The kernel knows nothing of the model's devices, so the primary has read their counters. */
static void check_model(struct nic_monitor *monitor, json_t *snapshots)
{
    json_t *snapshot;
    size_t i;

    json_array_foreach (snapshots, i, snapshot) {
        struct snapshot_pair pair = snapshot_pair_of(snapshot);

        json_object_set_new(snapshot, "paused",
                            check_pauses(monitor, &pair.device, pair.before, pair.after));
    }
}

/*
 * Other traffic is paused too, so only what comes between the last reading before the trial's start
 * and the first after its end is held against it.
 */
static void poll_pauses(struct nic_monitor *monitor, const struct answer *status)
{
    uint64_t asked_ns = monotonic_ns();
    uint64_t until_start_ns = excess_u64(monitor->start_ns, status->now_ns);
    bool at_an_end = status->done || (until_start_ns && until_start_ns < POLL_GAP_NS);
    json_auto_t *readings = json_array();

    if (monitor->closing || (!at_an_end && (!monitor->limit_ns || monitor->overpaused.text[0] ||
                                            asked_ns < monitor->next_poll_ns)))
        return;
    for (size_t i = 0; i < monitor->count; i++)
        json_array_append_new(readings, snapshot_take_pauses(&monitor->devices[i]));

    bool early = monotonic_ns() - asked_ns + START_MARGIN_NS < until_start_ns;

    for (size_t i = 0; i < monitor->count; i++) {
        json_t *before = json_array_get(monitor->before, i), *now = json_array_get(readings, i);

        if (early)
            snapshot_set_pauses(before, now);
        json_decref(check_pauses(monitor, &monitor->devices[i], before, now));
    }
    monitor->closing = status->done ? json_incref(readings) : NULL;
    monitor->next_poll_ns = monotonic_ns() + POLL_GAP_NS;
}

/*
 * The kernel caches a NIC's counters, and another program may have read them just before the
 * traffic ended. So we wait until that reading has expired.
 */
static void wait_for_caches(const struct nic_monitor *monitor)
{
    uint64_t longest_ns = 0;

    for (size_t i = 0; i < monitor->count; i++) {
        uint64_t cache_ns = device_counters_cache_ns(&monitor->devices[i]);

        if (cache_ns <= CACHE_WAIT_MAX_NS)
            longest_ns = max_u64(longest_ns, cache_ns);
    }
    sleep_ns(longest_ns);
}

static json_t *finish_snapshots(struct nic_monitor *monitor)
{
    json_t *snapshots = json_array();

    wait_for_caches(monitor);
    for (size_t i = 0; i < monitor->count; i++) {
        const struct device *device = &monitor->devices[i];
        json_t *before = json_array_get(monitor->before, i), *after = snapshot_take(device);

        snapshot_set_pauses(after, json_array_get(monitor->closing, i));
        json_array_append_new(
            snapshots,
            json_pack("{ss ss sO so so so*}", "name", device->name, "kind",
                      device->kind == DEVICE_NIC ? "nic" : "port", "before", before, "after", after,
                      "paused", check_pauses(monitor, device, before, after), "stale",
                      device_counters_cache_ns(device) > CACHE_WAIT_MAX_NS ? json_true() : NULL));
    }
    return snapshots;
}

void nic_monitor_add(struct nic_monitor *monitor, struct answer *answer)
{
    if (!monitor->before)
        return;
    /* A NIC obeys pause frames itself; a software port hands them to rx, which times them. */
    check_limit(monitor, "pause frames held its ports for", answer->paused_ns);
    check_model(monitor, answer->snapshots);
    if (answer->op == OP_STATUS) {
        g_clear_pointer(&answer->snapshots, json_decref);
        poll_pauses(monitor, answer);
    }
    if (answer->op == OP_RUN)
        monitor->start_ns = answer->start_ns;
    if (answer->op == OP_DRAIN) {
        if (monitor->count)
            answer->snapshots = finish_snapshots(monitor);
        g_clear_pointer(&monitor->before, json_decref);
    }
    if (monitor->overpaused.text[0])
        answer->overpaused = monitor->overpaused.text;
}
