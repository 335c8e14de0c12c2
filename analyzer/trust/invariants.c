#include "analyzer/trust/invariants.h"

#include <inttypes.h>

#include "analyzer/source/flow_control.h"

#define RATE_SHORTFALL_MAX 0.05
#define JITTER_SIGMAS 4
#define LINK_EXCESS_MAX 0.02
#define MISSTEERED_ONE_IN 20 /* fewer may be stragglers of the last trial */
#define LATE_SHARE_MAX 0.001

static struct invariant_row judge_stimulus_rate(const struct trial_totals *totals)
{
    const struct plan *plan = totals->trial->plan;
    uint64_t stop_ns = totals_stop_ns(totals);
    const char *excuse = NULL;

    if (totals->trial->counts[COUNTER_LIMIT_HOLDS])
        return BROKEN("the senders held back to keep to limits.rate, which counts replies, copies "
                      "and fillers too; lower the flows' rate");
    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct plan_group *group = &plan->groups[i];
        double asked = load_requested_bytes(plan, i, stop_ns);
        double sent = (double)totals->groups[i].bytes;
        /* A sender's last frame may be cut off, and the end is known only to the resolution. */
        double slack = (double)group->conf.senders * load_frame_bytes(plan) +
                       asked * (double)totals->trial->resolution_ns / (double)max_u64(stop_ns, 1);

        if (totals->trial->tags.capped >> i & 1 &&
            totals->groups[i].messages / group->flow_count >= group->conf.messages)
            return BROKEN("flows \"%s\" ended early, at the most packets that a search's trial may "
                          "have",
                          group->conf.name);
        /* Jittered gaps are uniform, so few of them can add up to more than was planned. */
        slack += JITTER_SIGMAS * group->conf.jitter * sqrt(asked * load_frame_bytes(plan) / 3);
        if (sent + slack >= asked * (1 - RATE_SHORTFALL_MAX))
            continue;
        excuse = totals_held_back_by(totals, i);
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

static struct invariant_row judge_packet_spacing(const struct trial_totals *totals)
{
    const char *allowed = quantity((double)totals->late_limit_ns, "ns");
    struct worst_port faults = totals->trial->reports.schedule_errors;
    uint64_t fillers = totals->trial->counts[COUNTER_RX_FILLERS];

    if (faults.count)
        return BROKEN("the send scheduler of port %s on host %s counted %" PRIu64
                      " faults; choose another tester.pacer",
                      faults.port, faults.host, faults.count);
    if (fillers && totals->trial->testbed->tester.filler != FILLER_NONE)
        return BROKEN("%" PRIu64 " filler frames came through the fabric, which should drop them; "
                      "choose another tester.filler",
                      fillers);
    if (!totals->late && totals->trial->reports.port_resolution_ns.count)
        return HELD("no packet was handed to its NIC more than %s late, and none was seen to wait "
                    "there; the departures themselves are not timestamped",
                    allowed);
    if (!totals->late)
        return HELD("no packet left more than %s late", allowed);
    return (struct invariant_row){
        .held = (double)totals->late <= LATE_SHARE_MAX * (double)totals->paced,
        .detail = textf(
            "%" PRIu64 " of %" PRIu64 " packets left more than %s late, the worst by %s",
            totals->late, totals->paced, allowed, quantity((double)totals->worst_late_ns, "ns")),
    };
}

static const struct {
    enum counter counter;
    const char *what;
} drops[] = {
    { COUNTER_RECORD_DROPS, "records found their ring full; raise tester.ring_records" },
    { COUNTER_PORT_RX_DROPS, "frames were lost by a port before the tester read them" },
    { COUNTER_TX_REFUSED, "frames were never taken by their port" },
    { COUNTER_TX_REPLY_DROPS, "replies found their queue full" },
    { COUNTER_RX_EVENT_DROPS, "events from rx to tx found their ring full" },
};

uint64_t tester_drops(const struct source_trial *trial)
{
    uint64_t count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(drops); i++)
        count += trial->counts[drops[i].counter];
    return count;
}

static struct invariant_row judge_no_drops(const struct trial_totals *totals)
{
    for (size_t i = 0; i < ARRAY_SIZE(drops); i++)
        if (totals->trial->counts[drops[i].counter])
            return BROKEN("%" PRIu64 " %s", totals->trial->counts[drops[i].counter], drops[i].what);
    if (totals->trial->testbed->tester.lanes > 1 &&
        totals->trial->counts[COUNTER_RX_UNKNOWN_QP] * MISSTEERED_ONE_IN >
            totals->trial->counts[COUNTER_RX_FRAMES])
        return BROKEN("%" PRIu64
                      " frames came to a lane that does not have their QP, as when a NIC "
                      "ignores the flow label; set tester.lanes=1, or use DPDK 23.07 or later",
                      totals->trial->counts[COUNTER_RX_UNKNOWN_QP]);
    if (totals->gaps)
        return BROKEN("the trace has %" PRIu64 " gaps where records are missing", totals->gaps);
    return HELD("the tester lost no frame and no record");
}

static struct invariant_row judge_link_rate(const struct trial_totals *totals)
{
    const struct plan *plan = totals->trial->plan;
    const char *link = quantity((double)plan->link_bps, "bit/s");
    double peak_bps = 0, most_bps = (double)plan->link_bps * (1 + LINK_EXCESS_MAX);

    for (size_t i = 0; i < ARRAY_SIZE(totals->ports); i++) {
        const struct port_totals *port = &totals->ports[i];
        uint64_t span_ns = max_u64(port->last_ns, totals_stop_ns(totals));
        double bytes = (double)port->bytes - load_frame_bytes(plan);

        peak_bps =
            fmax(peak_bps, bytes * 8e9 / ((double)span_ns + (double)totals->trial->resolution_ns));
    }
    if (peak_bps > most_bps)
        return BROKEN("a port carried %s on a link of %s; check link.rate and the port's clock",
                      quantity(peak_bps, "bit/s"), link);
    if ((peak_bps = totals_workers_peak_bps(totals)) > most_bps)
        return BROKEN("workers completed %s on a link of %s; check link.rate and the host's clock, "
                      "and that the traffic leaves the NIC",
                      quantity(peak_bps, "bit/s"), link);
    return HELD("no port carried more than the link's %s", link);
}

const char *sign_of_pauses(const struct trial_totals *totals)
{
    const struct source_trial *trial = totals->trial;

    if (totals->pauses)
        return textf("%" PRIu64 " pause frames came", totals->pauses);
    EACH (device, trial->reports.snapshots) {
        struct flow_control seen = flow_control_of(trial, device);
        bool received = pause_seen(seen.received);
        struct pause_total pause = received ? seen.received : seen.sent;

        if (device->channel != SIZE_MAX && pause_seen(pause))
            return textf("%s %s %s%s for %s%s", device->host, device->name,
                         received ? "was paused" : "paused its switch",
                         pause.priority < 0 ? "" : textf(" on priority %d", pause.priority),
                         pause.at_most ? "up to " : "", quantity((double)pause.ns, "ns"));
    }
    return NULL;
}

static struct invariant_row judge_no_pause(const struct trial_totals *totals)
{
    const char *sign = sign_of_pauses(totals);

    if (!sign)
        return HELD("no pause held the trial's classes");
    if (totals->trial->searched)
        return BROKEN("%s, which only the measures of PFC may use", sign);
    return BROKEN("%s, so flow control shaped the traffic; lower the rate, or let `anytest "
                  "diagnose` choose loads that stay below the pause threshold",
                  sign);
}

static struct invariant_row judge_device_answered(const struct trial_totals *totals)
{
    const struct host_conf *hosts = totals->trial->testbed->hosts;
    uint64_t requests;
    const struct plan_end *unheard = totals_unheard_port(totals, &requests);

    if (totals->trial->testbed->kind == TESTBED_NULL)
        return HELD("this testbed has no device");
    if (totals->answered && unheard)
        return BROKEN(
            "none of the %" PRIu64 " packets from port %s of host %s arrived, while "
            "other ports' did; check its cable, its switch port, its address and its VLAN",
            requests, hosts[unheard->host].ports[unheard->device].name, hosts[unheard->host].name);
    if (totals->answered)
        return HELD("RoCE came back from the device");
    if (totals->trial->plan->role == ROLE_NP && !totals->asked)
        return BROKEN(
            "none of the %" PRIu64 " packets sent asked for an answer, so the device may "
            "not have been reached; raise the rate or the duration, or lower flows.ack_every",
            totals->paced);
    return BROKEN("the device never answered; check the cable and link, the addresses, VLAN and "
                  "gateway_mac of the testbed, the MTU, and that UDP port 4791 passes both ways");
}

static struct invariant_row judge_run_completed(const struct trial_totals *totals)
{
    if (!totals->trial->complete)
        return BROKEN("trial %" PRIu32 " was cut short", totals->trial->index);
    return HELD("the run reached its end");
}

static struct invariant_row judge_lease_held(const struct trial_totals *totals)
{
    if (!totals->trial->counts[COUNTER_LEASE_LAPSES])
        return HELD("the senders never lost touch with the orchestrator");
    return BROKEN("the senders stopped when they had not heard from the orchestrator for %s; "
                  "unload its machine, or raise tester.lease",
                  quantity((double)totals->trial->testbed->tester.lease_ns, "ns"));
}

static unsigned note(struct result *result, unsigned invariant, struct invariant_row row,
                     bool replace)
{
    row.invariant = invariant;
    if (row.detail)
        result_invariant(result, row, replace);
    return row.held ? 0 : invariant;
}

/* The measure of the tester's ceiling overloads it on purpose. */
static bool seeks_ceiling(const struct scenario *scenario)
{
    return scenario && scenario->measure_count == 1 && text_is(scenario->measures[0], "ceiling");
}

unsigned trust_judge_trial(const struct trial_totals *totals, struct result *result)
{
    bool overloads = seeks_ceiling(totals->trial->scenario);
    /* A void trial never comes here, so the two invariants that void one have held. */
    const struct {
        enum invariant invariant;
        struct invariant_row row;
    } outcomes[] = {
        { INVARIANT_STIMULUS_RATE, overloads ? NOT_JUDGED : judge_stimulus_rate(totals) },
        { INVARIANT_PACKET_SPACING, overloads ? NOT_JUDGED : judge_packet_spacing(totals) },
        { INVARIANT_NO_DROPS, overloads ? NOT_JUDGED : judge_no_drops(totals) },
        { INVARIANT_LINK_RATE, judge_link_rate(totals) },
        { INVARIANT_NO_PAUSE, judge_no_pause(totals) },
        { INVARIANT_DEVICE_ANSWERED, judge_device_answered(totals) },
        { INVARIANT_RUN_COMPLETED, judge_run_completed(totals) },
        { INVARIANT_NO_STALL, judge_no_stall(totals) },
        { INVARIANT_CLOCKS_ALIGNED, judge_clocks_aligned(totals) },
        { INVARIANT_LEASE_HELD, judge_lease_held(totals) },
        { INVARIANT_RECORDING_HARMLESS, judge_recording_harmless(totals) },
        { INVARIANT_NO_RESTART,
          HELD("no sending or receiving stage ended during a trial that counts") },
        { INVARIANT_LINKS_HELD,
          totals->trial->reports.link_changes
              ? HELD("no pinned flow lost its link, and every spread flow kept a path")
              : NOT_JUDGED },
        { INVARIANT_TIMED_TO_COMPLETION, judge_timed_to_completion(totals) },
    };
    unsigned broken = 0;

    for (size_t i = 0; i < ARRAY_SIZE(outcomes); i++)
        broken |= note(result, outcomes[i].invariant, outcomes[i].row, false);
    recording_report(totals, result);
    return broken;
}

unsigned trust_judge_void(const struct source_trial *trial, struct result *result)
{
    if (trial->damage)
        return note(result, INVARIANT_RECORDS_INTACT,
                    BROKEN("%s, so trial %u is left out; copy the run again, or repeat it",
                           trial->damage, trial->index),
                    true);
    if (trial->reports.link_fault)
        return note(result, INVARIANT_LINKS_HELD,
                    BROKEN("trial %u is void: %s", trial->index, trial->reports.link_fault), true);
    return note(result, INVARIANT_NO_RESTART,
                BROKEN("the end of %s disturbed trial %u, which is left out; see that stage's log",
                       trial->reports.ended_stages, trial->index),
                true);
}

unsigned trust_judge_run(const struct source *source, struct result *result)
{
    struct invariant_row row = NOT_JUDGED;

    if (source->failure)
        row = BROKEN("the run failed: %s", source->failure);
    else if (source->interrupted)
        row = BROKEN("the run was interrupted");
    else if (!result->trials)
        row = BROKEN("the run has not begun a trial");
    return note(result, INVARIANT_RUN_COMPLETED, row, true);
}
