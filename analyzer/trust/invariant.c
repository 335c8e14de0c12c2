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
                          group->conf.name, quantity(sent * 8e9 / (double)stop_ns, "bit/s"),
                          quantity(asked * 8e9 / (double)stop_ns, "bit/s"));
    }
    if (excuse)
        return HELD("a requester sent less than the rate requested, held back by %s", excuse);
    return HELD("the tester sent the load requested");
}

static struct judgement judge_packet_spacing(const struct tally *tally)
{
    struct phrase allowed = quantity_phrase((double)tally->late_limit_ns, "ns");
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
                  quantity((double)tally->worst_late_ns, "ns")),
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
                      quantity(peak_bps, "bit/s"), quantity((double)plan->link_bps, "bit/s"));
    if ((peak_bps = tally_work_peak_bps(tally)) > (double)plan->link_bps * (1 + LINK_EXCESS_MAX))
        return BROKEN("workers completed %s on a link of %s; check link.rate and the host's clock, "
                      "and that the traffic leaves the NIC",
                      quantity(peak_bps, "bit/s"), quantity((double)plan->link_bps, "bit/s"));
    return HELD("no port carried more than the link's %s",
                quantity((double)plan->link_bps, "bit/s"));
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

/* By the bits of enum invariant. */
static struct judgement (*const judges[])(const struct tally *tally) = {
    judge_stimulus_rate,  judge_packet_spacing,      judge_no_drops,           judge_link_rate,
    judge_no_pause,       judge_device_answered,     judge_run_completed,      judge_no_stall,
    judge_clocks_aligned, judge_lease_held,          judge_recording_harmless, judge_no_restart,
    judge_links_held,     judge_timed_to_completion, judge_records_intact,
};

static unsigned note_broken(struct result *result, unsigned invariant, struct judgement judgement)
{
    result_invariant(result,
                     (struct invariant_row){ NULL, invariant, false, taken_text(judgement.detail) },
                     true);
    return invariant;
}

unsigned invariants_judge_trial(const struct tally *tally, struct result *result)
{
    unsigned broken = 0;

    for (size_t i = 0; i < ARRAY_SIZE(judges); i++) {
        struct judgement judgement = judges[i](tally);

        if (judgement.detail)
            result_invariant(result,
                             (struct invariant_row){ NULL, 1U << i, judgement.held,
                                                     taken_text(judgement.detail) },
                             false);
        broken |= judgement.held ? 0 : 1U << i;
    }
    return broken;
}

unsigned invariants_void_trial(const struct source_trial *trial, struct result *result)
{
    if (trial->damage)
        return note_broken(result, INVARIANT_RECORDS_INTACT,
                           BROKEN("%s, so trial %" PRIu32
                                  " is left out; copy the run again, or repeat it",
                                  trial->damage, trial->index));
    if (links_faulted_host(trial))
        return note_broken(result, INVARIANT_LINKS_HELD, judge_link_fault(trial));
    return note_broken(result, INVARIANT_NO_RESTART, judge_void_trial(trial));
}

unsigned invariants_judge_run(const json_t *run, size_t trials, struct result *result)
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
    return note_broken(result, INVARIANT_RUN_COMPLETED, judgement);
}
