#include "primary/monitor/stats.h"

#include <rte_ring.h>

#include "common/util/member.h"
#include "common/util/roster.h"
#include "primary/links/changes.h"

#define ROW_NAME_MAX (CONFIG_NAME_MAX + ROCE_IP_TEXT_MAX + 1)

enum section {
    PORTS,
    NICS,
    PEERS,
    STAGES,
    SECTION_COUNT
};

static const char *const section_names[] = { "ports", "nics", "peers", "stages" };

struct reading {
    struct stats *stats;
    const char *filter;
    bool zero;
    json_t *sections[SECTION_COUNT];
};

static const enum counter drop_reasons[] = {
    COUNTER_TX_REFUSED,     COUNTER_TX_RULE_DROPS, COUNTER_TX_REPLY_DROPS, COUNTER_RX_FOREIGN,
    COUNTER_RX_MALFORMED,   COUNTER_RX_UNKNOWN_QP, COUNTER_RX_ICRC_BAD,    COUNTER_RX_RULE_DROPS,
    COUNTER_RX_EVENT_DROPS, COUNTER_PORT_RX_DROPS, COUNTER_RECORD_DROPS,   COUNTER_TX_LINK_DROPS,
};

static uint64_t failures(const uint64_t counts[COUNTER_COUNT])
{
    return counts[COUNTER_TX_QP_FAILURES] + counts[COUNTER_VERBS_ERRORS];
}

void stats_begin_trial(struct stats *stats)
{
    const struct control *control = stats->control;

    memset(stats->in_trial, 0, sizeof(stats->in_trial));
    for (uint32_t i = 0; i < 2 * control->plan.flow_count; i++)
        stats->in_trial[control->peers.row_of[i / 2][i % 2]] = true;
    for (uint32_t row = PEER_FIRST; row < PEER_FIRST + control->peers.count; row++) {
        uint64_t counts[COUNTER_COUNT] = { 0 };

        control_count_row(control, row, counts);
        stats->failures_before[row] = failures(counts);
    }
    stats->has_trial = true;
}

static void summarise(json_t *row, const uint64_t counts[COUNTER_COUNT])
{
    json_t *dropped = json_object();

    for (size_t i = 0; i < ARRAY_SIZE(drop_reasons); i++)
        if (counts[drop_reasons[i]])
            member_set_count(dropped, counter_names[drop_reasons[i]], counts[drop_reasons[i]]);
    member_set_count(row, "sent", counts[COUNTER_TX_FRAMES] + counts[COUNTER_VERBS_POSTS]);
    member_set_count(row, "received",
                     counts[COUNTER_RX_FRAMES] + counts[COUNTER_VERBS_COMPLETIONS]);
    json_object_set_new(row, "dropped", dropped);
    member_set_count(row, "timeouts", counts[COUNTER_TX_TIMEOUTS]);
}

/* Takes `row`. The filter picks a section, a row with all its counters, or some counters. */
static void add_row(struct reading *reading, enum section section, const char *name, json_t *row,
                    uint64_t counts[COUNTER_COUNT], uint64_t zeroes[COUNTER_COUNT])
{
    bool whole = !strncasecmp(section_names[section], reading->filter, strlen(reading->filter)) ||
                 strcasestr(name, reading->filter);
    json_t *counters = json_object();

    for (int c = 0; c < COUNTER_COUNT; c++) {
        uint64_t total = counts[c];

        counts[c] -= zeroes[c];
        if (!total || (!whole && !strcasestr(counter_names[c], reading->filter)))
            continue;
        member_set_count(counters, counter_names[c], counts[c]);
        if (reading->zero)
            zeroes[c] = total;
    }
    summarise(row, counts);
    if (whole || json_object_size(counters))
        json_array_append(reading->sections[section], row);
    json_object_set_new(row, "counters", counters);
    json_decref(row);
}

static const char *device_name(const struct host_conf *host, uint32_t row)
{
    return row < PEER_FIRST_NIC ? host->ports[row].name : host->nics[row - PEER_FIRST_NIC].name;
}

static void add_device(struct reading *reading, uint32_t device, const char *state)
{
    const char *name = device_name(reading->stats->host, device);
    uint64_t counts[COUNTER_COUNT] = { 0 };

    control_count_device(reading->stats->control, device, counts);
    add_row(reading, device < PEER_FIRST_NIC ? PORTS : NICS, name,
            json_pack("{ss ss}", "name", name, "state", state), counts,
            reading->stats->row_zeroes[device]);
}

static bool is_active(const struct stats *stats, uint32_t row)
{
    return stats->has_trial && stats->in_trial[row] &&
           order_phase(stats->control->order) == PHASE_RUN;
}

static const char *nic_state(const struct stats *stats, uint32_t device)
{
    const struct peer_table *peers = &stats->control->peers;

    for (uint32_t row = PEER_FIRST; row < PEER_FIRST + peers->count; row++)
        if (peers->list[row].device == device && is_active(stats, row))
            return "active";
    return "idle";
}

static const char *peer_state(const struct stats *stats, uint32_t row,
                              const uint64_t counts[COUNTER_COUNT])
{
    if (stats->has_trial && failures(counts) > stats->failures_before[row])
        return "failed";
    if (!is_active(stats, row))
        return "idle";
    return changes_peer_is_down(stats->control, row) ? "down" : "active";
}

static void add_peer_row(struct reading *reading, uint32_t row)
{
    struct stats *stats = reading->stats;
    const struct peer *peer = &stats->control->peers.list[row];
    const char *device = device_name(stats->host, peer->device);
    char address[ROCE_IP_TEXT_MAX], name[ROW_NAME_MAX];
    uint64_t counts[COUNTER_COUNT] = { 0 };

    control_count_row(stats->control, row, counts);
    snprintf(name, sizeof(name), "%s@%s", roce_ip_format(&peer->ip, address), device);
    add_row(reading, PEERS, name,
            json_pack("{ss ss ss ss}", "name", name, "address", address, "via", device, "state",
                      peer_state(stats, row, counts)),
            counts, stats->row_zeroes[row]);
}

static void add_stage(struct reading *reading, uint32_t index, const struct roster *roster)
{
    const struct slot *slot = &reading->stats->control->slots[index];
    const struct roster_entry *listed = roster_find(roster, slot->name);
    uint64_t counts[COUNTER_COUNT], beat_ns = slot->heartbeat_ns;
    json_t *row = listed ? roster_entry_json(listed, true)
                         : json_pack("{ss ss}", "name", slot->name, "state", "absent");

    member_set_count(row, "cpu_ns", slot->vitals.cpu_ns);
    if (slot->kind != STAGE_PRIMARY && roster_in_service(listed)) {
        member_set_count(row, "silent_ns", monotonic_ns() - beat_ns);
        member_set_count(row, "longest_stall_ns", slot->vitals.longest_stall_ns);
    }
    if (slot->records)
        json_object_set_new(row, "ring_fill",
                            json_real((double)rte_ring_count(slot->records) /
                                      rte_ring_get_capacity(slot->records)));
    for (int c = 0; c < COUNTER_COUNT; c++)
        counts[c] = slot->counters[c];
    add_row(reading, STAGES, slot->name, row, counts, reading->stats->stage_zeroes[index]);
}

json_t *stats_read(struct stats *stats, const char *filter, bool zero)
{
    const struct control *control = stats->control;
    struct reading reading = { .stats = stats, .filter = filter, .zero = zero };
    json_t *answer = json_pack("{ss ss sb ss so*}", "name", stats->runtime->name, "host",
                               stats->host->name, "virtual", control->virtual_time, "phase",
                               phase_name(order_phase(control->order)), "trial",
                               stats->has_trial ? json_integer(control->plan.trial) : NULL);
    struct roster roster;

    roster_read(stats->runtime, &roster);
    for (int i = 0; i < SECTION_COUNT; i++)
        json_object_set_new(answer, section_names[i], reading.sections[i] = json_array());
    for (uint32_t i = 0; i < control->port_count; i++)
        add_device(&reading, i, control->links.down >> i & 1 ? "down" : "up");
    for (uint32_t i = PEER_FIRST_NIC; i < PEER_FIRST_NIC + control->nic_count; i++)
        add_device(&reading, i, nic_state(stats, i));
    for (uint32_t row = PEER_FIRST; row < PEER_FIRST + control->peers.count; row++)
        add_peer_row(&reading, row);
    for (uint32_t i = 0; i < control->slot_count; i++)
        add_stage(&reading, i, &roster);
    json_object_set_new(answer, "changes", changes_list(&control->links, stats->host, filter));
    return answer;
}
