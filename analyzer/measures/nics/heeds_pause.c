/*
 * Whether a sender NIC stops when its switch pauses it, in an incast of real NICs. One that does is
 * never sending and paused at once, so its two times add up to no more than it was busy.
 */
#include "analyzer/core/judged.h"
#include "analyzer/core/lossless.h"
#include "analyzer/core/measure.h"
#include "analyzer/core/parameter_output.h"
#include "analyzer/source/flow_control.h"
#include "analyzer/source/load.h"

#define STALLED_SHARE 0.05 /* of the messages; a bad link stalls fewer */
#define OVERLAP_MIN 1.05
#define OVERLAP_MAX 1.01
#define PAUSED_SHARE_MIN 0.15
/* Of what completed. A NIC that ignored its pauses and then sent much again was busy for longer. */
#define SENT_MAX 1.05

/* What the first flow's NIC was given to send. */
struct work {
    uint64_t first_ns, last_ns;
    double posted_bytes, completed_bytes;
};

static int work_records(void *state, const struct source_trial *trial, const struct record *records,
                        size_t count)
{
    struct work *work = state;

    for (const struct record *step = records; step < records + count; step++) {
        if (step->kind != RECORD_VERBS || !judged_record(trial, step) ||
            trial->flows[step->flow].sender != trial->flows[0].sender)
            continue;
        if (step->opcode == VERBS_POSTED) {
            work->first_ns = work->posted_bytes > 0 ? work->first_ns : step->time_ns;
            work->posted_bytes += judged_conf(trial, step->flow)->message_bytes;
        } else if (step->opcode == VERBS_COMPLETED && !step->syndrome) {
            work->last_ns = step->time_ns;
            work->completed_bytes += judged_conf(trial, step->flow)->message_bytes;
        }
    }
    return 0;
}

static struct flow_control counters_of(const struct source_trial *trial)
{
    return flow_control_at(trial, &trial->plan->flows[0].end[SIDE_REQUESTER]);
}

/* A QP whose last packet is lost falls silent until its timeout. */
static int lossless_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct work *work = state;

    if (pause_seen(counters_of(trial).received))
        result_flag(result, LOSSLESS_TOPIC, true);
    else if (work->last_ns && work->last_ns < trial->plan->duration_ns * 3 / 4 &&
             !(result->current->broken & INVARIANT_NO_PAUSE) &&
             work->completed_bytes < (1 - STALLED_SHARE) * work->posted_bytes)
        result_flag(result, LOSSLESS_TOPIC, false);
    return 0;
}

static const char *why_unread(const struct work *work, struct flow_control seen)
{
    if (!pause_seen(seen.received))
        return "its counters show no pause from the switch";
    if (seen.received.at_most || !seen.counts_bytes)
        return "its driver does not count both the time paused and the bytes sent, by priority";
    return work->last_ns > work->first_ns ? NULL : "none of its messages completed";
}

static void draw(double busy_ns, double sending_ns, double paused_ns, struct result *result)
{
    json_t *chart = chart_add(result, "The sender's time, by its own counters",
                              "A NIC that heeds pauses never sends while it is paused, so the "
                              "lower two bars do not overlap.",
                              (struct axis){ "time", "ns", false }, (struct axis){ "", "", false });
    const struct {
        const char *name;
        double from_ns, until_ns;
    } spans[] = { { "busy", 0, busy_ns },
                  { "sending", 0, sending_ns },
                  { "paused", busy_ns - paused_ns, busy_ns } };

    for (size_t i = 0, row = ARRAY_SIZE(spans); row; i++, row--) {
        json_t *points = chart_curve(chart, spans[i].name, CHART_SPAN);

        chart_point(points, spans[i].from_ns, (double)row);
        chart_point(points, spans[i].until_ns, (double)row);
    }
    exhibit_chart(result, RP_HEEDS_PAUSE, chart, NOWHERE);
}

static int heeds_pause_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct work *work = state;
    struct flow_control seen = counters_of(trial);
    struct topic topic = parameter_topic(RP_HEEDS_PAUSE, channel_name(trial, 1));
    const char *reason = why_unread(work, seen);
    double busy_ns = (double)(work->last_ns - work->first_ns), paused_ns = (double)seen.received.ns;
    /* What it sent beyond our messages may be resends, or another program's traffic at any time. */
    double sending_ns =
        fmin((double)seen.tx_bytes, work->posted_bytes) * 8e9 / (double)trial->plan->link_bps;
    const char *times =
        textf("%s was busy for %s, sent for %s and was paused for %s", topic.device,
              quantity(busy_ns, "ns"), quantity(sending_ns, "ns"), quantity(paused_ns, "ns"));

    /* The other NICs are only the means, so this is a trial of that sender. */
    result->current->role = ROLE_RP;
    result->current->device = topic.device;
    if (reason) {
        result_undetermined(result, topic, reason);
        result_headline(result, textf("%s was not tested, since %s", topic.device, reason));
        return 0;
    }
    draw(busy_ns, sending_ns, paused_ns, result);
    exhibit_seen(result, RP_HEEDS_PAUSE, textf("By its own counters, %s.", times));
    if (paused_ns > OVERLAP_MAX * busy_ns && work->completed_bytes == work->posted_bytes) {
        result_undetermined(result, topic, textf("%s, so other traffic paused it too", times));
    } else if (sending_ns + paused_ns > OVERLAP_MIN * busy_ns) {
        struct finding finding =
            check_finding(RP_HEEDS_PAUSE, topic.device,
                          textf("Anytest %s. By its own counters, %s. Those two overlap by at "
                                "least %s, and on a healthy NIC not at all. It sent %s to deliver "
                                "%s; the switch drops what passes its headroom.",
                                parameters[RP_HEEDS_PAUSE].method, times,
                                quantity(sending_ns + paused_ns - busy_ns, "ns"),
                                quantity((double)seen.tx_bytes, "bytes"),
                                quantity(work->completed_bytes, "bytes")));

        finding.summary = parameters[RP_HEEDS_PAUSE].choice_wordings[0];
        result_flag(result, topic, false);
        result_finding(result, finding);
    } else if (sending_ns + paused_ns <= OVERLAP_MAX * busy_ns &&
               paused_ns >= PAUSED_SHARE_MIN * busy_ns &&
               (double)seen.tx_bytes <= SENT_MAX * work->completed_bytes *
                                            load_frame_bytes(trial->plan) /
                                            trial->plan->mtu_bytes) {
        result_flag(result, topic, true);
    } else {
        result_undetermined(result, topic, textf("%s, which does not tell", times));
    }
    result_headline(result, times);
    return 0;
}

#define WORK_MEASURE(measure_name, end)                                                            \
    {                                                                                              \
        .name = (measure_name), .per_trial = true, .reads_bins = true,                             \
        .evidence = EVIDENCE_STIMULUS | EVIDENCE_VERBS | EVIDENCE_COUNTERS,                        \
        .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED,                              \
        .state_bytes = sizeof(struct work), .records = work_records, .end_trial = (end),           \
    }

const struct measure measure_lossless = WORK_MEASURE("lossless", lossless_end);
const struct measure measure_heeds_pause = WORK_MEASURE("heeds_pause", heeds_pause_end);
