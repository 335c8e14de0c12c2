#include "analyzer/trust/invariant.h"

#include <inttypes.h>
#include <math.h>

#include "analyzer/base/text.h"
#include "analyzer/trust/judgement.h"
#include "analyzer/trust/links.h"
#include "analyzer/trust/pci.h"
#include "analyzer/trust/snapshots.h"
#include "common/plan/plan.h"

#define RATE_SHORTFALL_MAX 0.05
#define JITTER_SIGMAS 4
#define LINK_EXCESS_MAX 0.02
#define LATE_SHARE_MAX 0.001

static struct judgement judge_stimulus_rate(const struct tally *tally)
{
    const struct plan *plan = tally->trial->plan;
    uint64_t stop_ns = tally_stop_ns(tally);
    const char *excuse = NULL;

    if (member_count(tally->trial->counters, "limit_holds"))
        return BROKEN("the senders held back to keep to limits.rate, which counts replies, copies "
                      "and fillers too; lower the flows' rate");
    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct plan_group *group = &plan->groups[i];
        double asked = load_requested_bytes(plan, i, stop_ns);
        double sent = (double)tally->groups[i].bytes;
        /* A sender's last frame may be cut off, and the end is known only to the resolution. */
        double slack = (double)group->conf.senders * load_frame_bytes(plan) +
                       asked * (double)tally->trial->resolution_ns / (double)max_u64(stop_ns, 1);

        /* Jittered gaps are uniform, so few of them can add up to more than was planned. */
        slack += JITTER_SIGMAS * group->conf.jitter * sqrt(asked * load_frame_bytes(plan) / 3);
        if (sent + slack >= asked * (1 - RATE_SHORTFALL_MAX))
            continue;
        excuse = tally_held_back_by(tally, i);
        if (!excuse)
            return BROKEN("flows \"%s\" sent %s of the %s requested; lower the rate, or give the "
                          "tester more cores or lanes",
                          group->conf.name, quantity(sent * 8e9 / (double)stop_ns, "bit/s").text,
                          quantity(asked * 8e9 / (double)stop_ns, "bit/s").text);
    }
    if (excuse)
        return HELD("a requester sent less than the rate requested, held back by %s", excuse);
    return HELD("the tester sent the load requested");
}

static struct judgement judge_packet_spacing(const struct tally *tally)
{
    struct phrase allowed = quantity((double)tally->late_limit_ns, "ns");
    struct pci_extreme faults = pci_ports_largest(tally->trial->info, "schedule_errors");
    uint64_t fillers = member_count(tally->trial->counters, "rx_fillers");

    if (faults.count)
        return BROKEN("the send scheduler of port %s on host %s counted %" PRIu64
                      " faults; choose another tester.pacer",
                      faults.port, faults.host, faults.count);
    if (fillers && tally->trial->testbed->tester.filler != FILLER_NONE)
        return BROKEN("%" PRIu64 " filler frames came through the fabric, which should drop them; "
                      "choose another tester.filler",
                      fillers);
    if (!tally->late && pci_ports_largest(tally->trial->info, "resolution_ns").count)
        return HELD("no packet was handed to its NIC more than %s late, and none was seen to wait "
                    "there; the departures themselves are not timestamped",
                    allowed.text);
    if (!tally->late)
        return HELD("no packet left more than %s late", allowed.text);
    return (struct judgement){
        (double)tally->late <= LATE_SHARE_MAX * (double)tally->paced,
        text_json("%" PRIu64 " of %" PRIu64 " packets left more than %s late, the worst by %s",
                  tally->late, tally->paced, allowed.text,
                  quantity((double)tally->worst_late_ns, "ns").text),
    };
}

static const struct {
    const char *counter, *what;
} drops[] = {
    { "record_drops", "records found their ring full; raise tester.ring_records" },
    { "port_rx_drops", "frames were lost by a port before the tester read them" },
    { "tx_refused", "frames were never taken by their port" },
    { "tx_reply_drops", "replies found their queue full" },
    { "rx_event_drops", "events from rx to tx found their ring full" },
};

uint64_t invariant_drops(const json_t *counters)
{
    uint64_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(drops); i++)
        count += member_count(counters, drops[i].counter);
    return count;
}

static struct judgement judge_no_drops(const struct tally *tally)
{
    for (size_t i = 0; i < ARRAY_SIZE(drops); i++) {
        uint64_t count = member_count(tally->trial->counters, drops[i].counter);

        if (count)
            return BROKEN("%" PRIu64 " %s", count, drops[i].what);
    }
    if (tally->gaps)
        return BROKEN("the trace has %" PRIu64 " gaps where records are missing", tally->gaps);
    return HELD("the tester lost no frame and no record");
}

static struct judgement judge_link_rate(const struct tally *tally)
{
    const struct plan *plan = tally->trial->plan;
    double peak_bps = 0;

    for (size_t i = 0; i < ARRAY_SIZE(tally->ports); i++) {
        const struct port_tally *port = &tally->ports[i];
        uint64_t span_ns = max_u64(port->last_ns, tally_stop_ns(tally));
        double bytes = (double)port->bytes - load_frame_bytes(plan);

        peak_bps =
            fmax(peak_bps, bytes * 8e9 / ((double)span_ns + (double)tally->trial->resolution_ns));
    }
    if (peak_bps > (double)plan->link_bps * (1 + LINK_EXCESS_MAX))
        return BROKEN("a port carried %s on a link of %s; check link.rate and the port's clock",
                      quantity(peak_bps, "bit/s").text,
                      quantity((double)plan->link_bps, "bit/s").text);
    if ((peak_bps = tally_work_peak_bps(tally)) > (double)plan->link_bps * (1 + LINK_EXCESS_MAX))
        return BROKEN("workers completed %s on a link of %s; check link.rate and the host's clock, "
                      "and that the traffic leaves the NIC",
                      quantity(peak_bps, "bit/s").text,
                      quantity((double)plan->link_bps, "bit/s").text);
    return HELD("no port carried more than the link's %s",
                quantity((double)plan->link_bps, "bit/s").text);
}

static struct judgement judge_no_pause(const struct tally *tally)
{
    uint64_t pauses = max_u64(tally->pauses, member_count(tally->trial->counters, "rx_pauses"));

    if (pauses)
        return BROKEN("%" PRIu64 " pause frames came, so flow control shaped the traffic; lower "
                      "the rate, or use a class without PFC",
                      pauses);
    json_t *clause = snapshots_pause_clause(tally->trial);

    if (!clause)
        return HELD("no pause frame came");
    struct judgement judgement =
        BROKEN("%s, so flow control shaped the traffic; lower the rate, or use a class without PFC",
               json_string_value(clause));

    json_decref(clause);
    return judgement;
}

static struct judgement judge_device_answered(const struct tally *tally)
{
    if (tally->trial->testbed->kind == TESTBED_NULL)
        return HELD("this testbed has no device");
    if (tally->answers)
        return HELD("RoCE came back from the device");
    return BROKEN("the device never answered; check the cable and link, the addresses, VLAN and "
                  "gateway_mac of the testbed, the MTU, and that UDP port 4791 passes both ways");
}

static struct judgement judge_run_completed(const struct tally *tally)
{
    if (!tally->trial->complete)
        return BROKEN("trial %" PRIu32 " was cut short", tally->trial->index);
    return HELD("the run reached its end");
}

/* A damaged trial never gets as far as being judged, and sound ones need no row. */
static struct judgement judge_records_intact(const struct tally *tally)
{
    (void)tally;
    return (struct judgement){ .held = true };
}

static const struct {
    const char *name;
    struct judgement (*judge)(const struct tally *tally);
} table[] = {
    { "stimulus_rate", judge_stimulus_rate },
    { "packet_spacing", judge_packet_spacing },
    { "no_drops", judge_no_drops },
    { "link_rate", judge_link_rate },
    { "no_pause", judge_no_pause },
    { "device_answered", judge_device_answered },
    { "run_completed", judge_run_completed },
    { "no_stall", judge_no_stall },
    { "clocks_aligned", judge_clocks_aligned },
    { "lease_held", judge_lease_held },
    { "recording_harmless", judge_recording_harmless },
    { "no_restart", judge_no_restart },
    { "links_held", judge_links_held },
    { "timed_to_completion", judge_timed_to_completion },
    { "records_intact", judge_records_intact },
};

const char *invariant_name(unsigned invariants)
{
    return table[__builtin_ctz(invariants)].name;
}

static json_t *find_or_add_row(json_t *rows, const char *name)
{
    json_t *row = member_find(rows, "name", name);

    if (row)
        return row;
    row = json_pack("{ss}", "name", name);
    return json_array_append_new(rows, row) ? NULL : row;
}

static void fill_row(json_t *row, struct judgement judgement)
{
    json_object_set_new(row, "held", json_boolean(judgement.held));
    json_object_set_new(row, "detail", judgement.detail);
}

unsigned invariants_judge_trial(const struct tally *tally, json_t *rows)
{
    unsigned broken = 0;

    for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
        struct judgement judgement = table[i].judge(tally);

        if (judgement.held && !judgement.detail)
            continue;
        json_t *row = find_or_add_row(rows, table[i].name);
        const json_t *held = json_object_get(row, "held");

        if (!judgement.held)
            broken |= 1U << i;
        if (!held || (json_is_true(held) && !judgement.held))
            fill_row(row, judgement);
        else
            json_decref(judgement.detail);
    }
    return broken;
}

unsigned invariants_void_trial(const struct source_trial *trial, json_t *rows)
{
    if (trial->damage) {
        fill_row(find_or_add_row(rows, invariant_name(INVARIANT_RECORDS_INTACT)),
                 BROKEN("%s, so trial %" PRIu32 " is left out; copy the run again, or repeat it",
                        trial->damage, trial->index));
        return INVARIANT_RECORDS_INTACT;
    }
    if (links_faulted_host(trial)) {
        fill_row(find_or_add_row(rows, invariant_name(INVARIANT_LINKS_HELD)),
                 judge_link_fault(trial));
        return INVARIANT_LINKS_HELD;
    }
    fill_row(find_or_add_row(rows, invariant_name(INVARIANT_NO_RESTART)), judge_void_trial(trial));
    return INVARIANT_NO_RESTART;
}

unsigned invariants_judge_run(const json_t *run, size_t trials, json_t *rows)
{
    struct judgement judgement;

    if (*member_text(run, "error"))
        judgement = BROKEN("the run failed: %s", member_text(run, "error"));
    else if (json_is_true(json_object_get(run, "interrupted")))
        judgement = BROKEN("the run was interrupted");
    else if (!trials)
        judgement = BROKEN("the run has not begun a trial");
    else
        return 0;
    fill_row(find_or_add_row(rows, invariant_name(INVARIANT_RUN_COMPLETED)), judgement);
    return INVARIANT_RUN_COMPLETED;
}
