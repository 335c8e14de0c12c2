/* Each NIC that sends to our responders: its go-back-N checks, and how soon it resends. */
#include "analyzer/measures/transport/delay.h"
#include "analyzer/measures/transport/requester.h"

#define RESTS_ON (INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED)
#define RUNGS_MAX 16U

struct requester_qp {
    struct requester_judge judge;
    struct timed_request timed; /* if the requester is ours */
};

struct requesters {
    struct requester_qp *qps;
    struct check checks[PARAMETER_ROWS];
    struct delay reaction;
    struct samples ladder[RUNGS_MAX];
    uint32_t flow, timed_flow;       /* any that was judged; the first that timed out */
    uint32_t failures, fewest, most; /* QPs that ran out of retries, and after how many */
};

static int requesters_begin(void *state, const struct source_trial *trial)
{
    struct requesters *all = state;

    all->flow = all->timed_flow = FLOW_NONE;
    all->fewest = UINT32_MAX;
    all->qps = TRIAL_ARRAY(struct requester_qp, trial->flow_count);
    for (uint32_t f = 0; f < trial->flow_count; f++)
        all->qps[f].judge = requester_judge_new(all->checks, f, trial->flows[f].first_psn,
                                                trial->plan->mtu_bytes, judged_conf(trial, f));
    return 0;
}

/* Timeouts are comparable only among QPs with one setting. */
static void take_timeout(struct requesters *all, uint32_t flow, struct requester_reaction reaction)
{
    if (all->timed_flow == FLOW_NONE)
        all->timed_flow = flow;
    if (reaction.rung <= RUNGS_MAX &&
        all->qps[flow].judge.timeout_ns == all->qps[all->timed_flow].judge.timeout_ns)
        samples_add(&all->ladder[reaction.rung - 1], (double)reaction.wait_ns);
}

static void take_judged(struct requesters *all, const struct source_trial *trial,
                        const struct record *record)
{
    struct requester_reaction reaction = requester_judge_record(
        &all->qps[record->flow].judge, record, judged_time_ns(trial, record));

    all->flow = record->flow;
    /* A busy sender would first finish its frame, and then wait for its turn or its pacer. */
    if (reaction.cue == CUE_NAK && reaction.idle)
        delay_add(&all->reaction.others, trial, record->time_ns - reaction.wait_ns, record);
    if (reaction.cue == CUE_SILENCE)
        take_timeout(all, record->flow, reaction);
    if (reaction.cue == CUE_FAILURE) {
        all->failures++;
        all->fewest = (uint32_t)min_u64(all->fewest, reaction.rung);
        all->most = (uint32_t)max_u64(all->most, reaction.rung);
    }
}

static int requesters_records(void *state, const struct source_trial *trial,
                              const struct record *records, size_t count)
{
    struct requesters *all = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (!judged_record(trial, record))
            continue;
        if (judged_end(trial, record->flow, SIDE_REQUESTER))
            take_judged(all, trial, record);
        else if (judged_end(trial, record->flow, SIDE_RESPONDER))
            delay_take_frame(&all->reaction, &all->qps[record->flow].timed, trial, record);
    }
    return 0;
}

static const char *device_of(const struct requesters *all, const struct source_trial *trial)
{
    return channel_name(trial, all->flow == FLOW_NONE ? 1 : 2 * (size_t)all->flow + 1);
}

static int checks_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct requesters *all = state;

    for (size_t f = 0; f < trial->flow_count; f++)
        requester_judge_end(&all->qps[f].judge, checks_end_ns(trial));
    /* Requests went missing or came out of order before any was resent. */
    if (all->checks[PATH_REORDERING].doubts) {
        checks_excuse(all->checks, true);
        result_warning(result, "The path lost or reordered requests of its own accord, so the "
                               "order of the sender's resends was not held against it.");
    }
    if (all->checks[RP_RECOVERY].doubts)
        check_waive(&all->checks[RP_RESENDS_ALL], "the sender repeats selectively");
    checks_report(all->checks, SIDE_REQUESTER, all->flow, result);
    return 0;
}

static int reaction_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct requesters *all = state;

    delay_report(&all->reaction,
                 (struct delay_names){ RP_NAK_REACTION, "resend_round_trip", "resend",
                                       "the sender NIC's resend follows a NAK" },
                 device_of(all, trial), result);
    return 0;
}

static void draw_ladder(struct requesters *all, double setting_ns, struct result *result)
{
    json_t *rows = result_table(
        result, "The timeout ladder",
        json_pack("[[ss][ss][ss]]", "timeout in a row", "", "median wait", "ns", "QPs", ""));
    json_t *chart = chart_add(result, "The timeout ladder", "The silence before each resend.",
                              (struct axis){ "timeout in a row", "", false },
                              (struct axis){ "wait", "ns", false });
    json_t *waits = chart_curve(chart, "waits", CHART_POINTS);
    json_t *medians = chart_curve(chart, "median", CHART_LINE);
    json_t *setting = chart_curve(chart, "the QP's setting", CHART_FIT);

    for (uint32_t rung = 0; rung < RUNGS_MAX && all->ladder[rung].count; rung++) {
        struct samples *samples = &all->ladder[rung];
        double median_ns = round(samples_median(samples).value);

        json_array_append_new(
            rows, json_pack("[ioI]", rung + 1, number_json(median_ns), (json_int_t)samples->count));
        for (size_t i = 0; i < samples->count; i += 1 + samples->count / 64)
            chart_point(waits, rung + 1 + 0.2 * ((double)i / (double)samples->count - 0.5),
                        samples->values[i]);
        chart_point(medians, rung + 1, median_ns);
        chart_point(setting, rung + 1, setting_ns);
    }
    exhibit_chart(result, RP_ACK_TIMEOUT, chart, ON_Y(1));
    exhibit_seen(result, RP_ACK_TIMEOUT,
                 textf("%zu first resends came, on QPs whose timeout was set to %s.",
                       all->ladder[0].count,
                       setting_ns > 0 ? quantity(setting_ns, "ns") : "never"));
}

static void report_retries(const struct requesters *all, const char *device, struct result *result)
{
    struct topic topic = { "rp.retry_count", "", "resends in a row before a QP fails", device };

    if (!all->failures) {
        result_undetermined(result, topic, "no QP ran out of retries; lengthen the run");
        return;
    }
    result_figure(result, topic, (struct estimate){ all->most, all->fewest, all->most });
    result_observed(result, "retries", json_integer(all->most));
}

static void report_timeout(struct requesters *all, struct topic topic, struct result *result)
{
    double setting_ns = (double)all->qps[all->timed_flow].judge.timeout_ns;
    struct estimate wait =
        ack_timeout_estimate(&all->ladder[0], (double)result->trial->resolution_ns);
    struct measurement *timeout = result_figure(result, topic, wait);

    /* A declared "qp" is 0 until a trial says what the QP's setting was. */
    if (value_equals(timeout->declared, value_of(0)))
        timeout->declared = value_of(setting_ns);
    if (setting_ns > 0)
        result_figure(result,
                      (struct topic){ "rp.ack_timeout_ratio", "",
                                      "the ACK timeout over the QP's setting", topic.device },
                      (struct estimate){ wait.value / setting_ns, wait.low / setting_ns,
                                         wait.high / setting_ns });
    result_headline(result, textf("the sender NIC resends after %s of silence, where its QP "
                                  "is set to %s",
                                  quantity(wait.value, "ns"),
                                  setting_ns > 0 ? quantity(setting_ns, "ns") : "never"));
    draw_ladder(all, setting_ns, result);
}

/* How long QPs that never timed out have been waiting; NAN unless enough of them were. */
static double longest_silence_ns(const struct requesters *all, const struct source_trial *trial)
{
    uint64_t end_ns = checks_end_ns(trial), since_ns = 0, waiting = 0;

    for (const struct requester_qp *qp = all->qps; qp < all->qps + trial->flow_count; qp++) {
        if (qp->judge.asked <= qp->judge.acked || !qp->judge.timeout_ns)
            continue;
        since_ns = max_u64(since_ns, qp->judge.silent_since_ns);
        waiting++;
    }
    return waiting >= SAMPLES_MIN && !all->ladder[0].count && !all->failures && end_ns > since_ns
               ? (double)(end_ns - since_ns)
               : NAN;
}

static int timeout_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct requesters *all = state;
    struct topic topic = parameter_topic(RP_ACK_TIMEOUT, device_of(all, trial));

    if (all->ladder[0].count >= SAMPLES_MIN) {
        report_timeout(all, topic, result);
    } else {
        result_bound(result, topic, longest_silence_ns(all, trial), NAN,
                     textf("it takes %u timeouts, and %zu were seen; lengthen the run", SAMPLES_MIN,
                           all->ladder[0].count));
        result_headline(result, "too few timeouts were seen to time them");
    }
    report_retries(all, topic.device, result);
    return 0;
}

#define REQUESTER_MEASURE(label, rests_on, end)                                                    \
    {                                                                                              \
        .name = (label), .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,                          \
        .invariants = (rests_on), .state_bytes = sizeof(struct requesters),                        \
        .begin_trial = requesters_begin, .records = requesters_records, .end_trial = (end),        \
        .per_trial = true, .shared = true,                                                         \
    }

const struct measure measure_requester = REQUESTER_MEASURE("requester", RESTS_ON, checks_end);
const struct measure measure_nak_reaction =
    REQUESTER_MEASURE("nak_reaction", RESTS_ON | INVARIANT_NO_PAUSE, reaction_end);
const struct measure measure_ack_timeout =
    REQUESTER_MEASURE("ack_timeout", RESTS_ON | INVARIANT_NO_PAUSE, timeout_end);
