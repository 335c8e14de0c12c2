/* What applications get, from completions alone: goodput, its fairness, latency and errors. */
#include <inttypes.h>

#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"
#include "common/plan/workload.h"

#define SLICES 8U /* of the trial's second half; their spread gives the intervals */
#define HEADLINE_MARGIN 0.05
#define CURVES_MAX 16U
#define ROWS_MAX 256U
#define MESSAGES_PER_BIN 32U
#define BINS_MIN 16U
#define BINS_MAX 64U /* many QPs complete in rounds, which finer bins would show as spikes */

/* What a sender, a QP or all of them completed. */
struct completed {
    bool posted;
    uint64_t bytes[SLICES];
    uint64_t errors;
    int64_t under_way; /* messages, when the trial stopped */
};

/* By sender, or by QP. */
struct breakdown {
    struct completed *members;
    size_t count;
    struct series curves[CURVES_MAX];
};

struct goodput {
    struct breakdown senders, qps;
    struct completed all;
    struct request_cursor *requests; /* by flow, in a workload: the next to complete */
    struct histogram completions_ns;
    uint64_t stop_ns, messages;
    struct record first_error;
};

static int goodput_begin(void *state, const struct source_trial *trial)
{
    struct goodput *goodput = state;

    goodput->stop_ns = min_u64(trial->stop_ns, trial->plan->duration_ns);
    for (size_t f = 0; f < trial->flow_count; f++)
        goodput->senders.count = max_u64(goodput->senders.count, trial->flows[f].sender + 1U);
    goodput->qps.count = trial->flow_count;
    goodput->senders.members = TRIAL_ARRAY(struct completed, goodput->senders.count);
    goodput->qps.members = TRIAL_ARRAY(struct completed, goodput->qps.count);
    if (trial->plan->workload.request_count) {
        goodput->requests = TRIAL_ARRAY(struct request_cursor, trial->plan->flow_count);
        workload_rewind(trial->plan, goodput->requests);
    }
    return 0;
}

/* Of the flow's next message to complete. */
static uint64_t next_bytes(const struct goodput *goodput, const struct source_trial *trial,
                           uint32_t flow)
{
    const struct request_conf *request = goodput->requests ? goodput->requests[flow].request : NULL;

    return request ? request->bytes : judged_conf(trial, flow)->message_bytes;
}

/* The slice of the second half in which a time lies, or SLICES. */
static size_t slice_of(const struct goodput *goodput, uint64_t time_ns)
{
    uint64_t half_ns = goodput->stop_ns / 2;

    if (time_ns < half_ns || time_ns >= goodput->stop_ns)
        return SLICES;
    return (time_ns - half_ns) * SLICES / (goodput->stop_ns - half_ns);
}

static void credit(struct completed *member, const struct record *step, size_t slice,
                   uint64_t bytes)
{
    member->posted = true;
    member->errors += step->syndrome != 0;
    if (slice < SLICES)
        member->bytes[slice] += bytes;
}

static void credit_member(struct breakdown *breakdown, size_t index, const struct record *step,
                          size_t slice, uint64_t bytes)
{
    credit(&breakdown->members[index], step, slice, bytes);
    if (index < CURVES_MAX)
        series_add(&breakdown->curves[index], step->time_ns, bytes);
}

static int goodput_records(void *state, const struct source_trial *trial,
                           const struct record *records, size_t count)
{
    struct goodput *goodput = state;

    for (const struct record *step = records; step < records + count; step++) {
        if (step->kind != RECORD_VERBS || step->opcode == VERBS_RECEIVED ||
            !judged_record(trial, step))
            continue;

        bool done = step->opcode == VERBS_COMPLETED && !step->syndrome;
        uint64_t bytes = done ? next_bytes(goodput, trial, step->flow) : 0;
        size_t slice = slice_of(goodput, step->time_ns);

        if (step->opcode == VERBS_COMPLETED && goodput->requests &&
            goodput->requests[step->flow].request)
            workload_advance(trial->plan, &goodput->requests[step->flow]);
        if (step->time_ns < goodput->stop_ns)
            goodput->qps.members[step->flow].under_way += step->opcode == VERBS_POSTED ? 1 : -1;
        if (step->syndrome && !goodput->all.errors)
            goodput->first_error = *step;
        credit(&goodput->all, step, slice, bytes);
        credit_member(&goodput->senders, trial->flows[step->flow].sender, step, slice, bytes);
        credit_member(&goodput->qps, step->flow, step, slice, bytes);
        goodput->messages += done;
        if (done && slice < SLICES)
            histogram_add(&goodput->completions_ns, step->aux);
    }
    return 0;
}

static struct estimate rate_of(const struct goodput *goodput, const struct completed *member)
{
    struct running rates = { 0 };

    for (size_t slice = 0; slice < SLICES; slice++)
        running_add(&rates,
                    (double)member->bytes[slice] * 8e9 * 2 * SLICES / (double)goodput->stop_ns);

    double rate_bps = round(rates.mean), margin_bps = ceil(running_margin(&rates));

    return (struct estimate){ rate_bps, fmax(rate_bps - margin_bps, 0), rate_bps + margin_bps };
}

/*
 * Messages count only once they are whole. Slices that agree may still be a message off, and where
 * none completed, each QP may have sent nearly one.
 */
static struct estimate total_rate(const struct goodput *goodput, const struct source_trial *trial)
{
    struct estimate rate = rate_of(goodput, &goodput->all);
    uint64_t largest_bytes = 0, all_bytes = 0;

    for (uint32_t flow = 0; flow < goodput->qps.count; flow++) {
        if (goodput->qps.members[flow].under_way <= 0)
            continue;
        largest_bytes = max_u64(largest_bytes, next_bytes(goodput, trial, flow));
        all_bytes += next_bytes(goodput, trial, flow);
    }

    double margin_bps = ceil((double)(rate.value > 0 ? largest_bytes : all_bytes) * 8e9 * 2 /
                             (double)goodput->stop_ns);

    rate.low = fmax(fmin(rate.low, rate.value - margin_bps), 0);
    rate.high = fmax(rate.high, rate.value + margin_bps);
    return rate;
}

/* Jain's index with one slice left out, or none for SLICES. NAN with fewer than two members. */
static double jain_without(const struct breakdown *breakdown, size_t omitted)
{
    double count = 0, sum = 0, squares = 0;

    for (const struct completed *p = breakdown->members; p < breakdown->members + breakdown->count;
         p++) {
        double bytes = 0;

        for (size_t slice = 0; slice < SLICES; slice++)
            bytes += slice == omitted ? 0 : (double)p->bytes[slice];
        count += p->posted;
        sum += bytes;
        squares += bytes * bytes;
    }
    return count > 1 && squares > 0 ? sum * sum / (count * squares) : NAN;
}

/* The interval is the jackknife's. Returns the index, or NAN. */
static double report_fairness(const struct breakdown *breakdown, struct topic topic,
                              struct result *result)
{
    double index = jain_without(breakdown, SLICES), margin;
    struct running rest = { 0 };

    if (isnan(index))
        return NAN;
    for (size_t slice = 0; slice < SLICES; slice++)
        running_add(&rest, jain_without(breakdown, slice));
    margin = (SLICES - 1) * running_margin(&rest);
    result_figure(result, topic, estimate_fraction(index, margin));
    return index;
}

static void report_breakdown(const struct goodput *goodput, struct breakdown *breakdown,
                             const char *noun, struct result *result)
{
    uint64_t bins = max_u64(goodput->messages / breakdown->count / MESSAGES_PER_BIN, BINS_MIN);
    const char *title = textf("Goodput of each %s", noun);
    json_t *rows = result_table(result, title,
                                json_pack("[[ss][ss][ss]]", noun, "", "in the second half", "bit/s",
                                          "failed messages", ""));
    json_t *chart =
        chart_add(result, title, "Payload of completed messages; at most 16 are drawn.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "goodput", "bit/s", false });

    for (size_t i = 0; i < min_u64(breakdown->count, ROWS_MAX); i++) {
        const struct completed *member = &breakdown->members[i];

        if (!member->posted)
            continue;
        json_array_append_new(rows, json_pack("[IoI]", (json_int_t)i,
                                              number_json(rate_of(goodput, member).value),
                                              (json_int_t)member->errors));
        if (i >= CURVES_MAX)
            continue;
        series_fit(&breakdown->curves[i], goodput->stop_ns,
                   goodput->stop_ns / min_u64(bins, BINS_MAX));
        chart_rate(chart, textf("%s %zu", noun, i), &breakdown->curves[i], goodput->stop_ns, 8);
    }
}

static void report_latency(const struct goodput *goodput, double share, struct topic topic,
                           struct result *result)
{
    if (goodput->completions_ns.count)
        result_figure(result, topic, histogram_percentile(&goodput->completions_ns, share));
    else
        result_undetermined(result, topic, "no message completed in the trial's second half");
}

static void report_errors(const struct goodput *goodput, struct result *result)
{
    const struct record *first = &goodput->first_error;
    struct topic topic = { "e2e.errors", "", "messages that completed with an error", NULL };
    size_t failed = 0;

    result_figure(result, topic, estimate_around((double)goodput->all.errors, 0));
    for (size_t i = 0; i < goodput->qps.count; i++)
        failed += goodput->qps.members[i].errors > 0;
    if (!failed)
        return;
    result_figure(result, (struct topic){ "e2e.failed_qps", "", "QPs that failed", NULL },
                  estimate_around((double)failed, 0));
    result_finding(result,
                   (struct finding){
                       .role = ROLE_PATH,
                       .key = topic.key,
                       .summary = textf("lets %zu of %zu QPs fail", failed, goodput->qps.count),
                       .evidence = textf("%" PRIu64 " messages failed. The first was flow %u's, at "
                                         "%s, with ibv_wc_status %u (12: out of retries).",
                                         goodput->all.errors, first->flow,
                                         quantity((double)first->time_ns, "ns"), first->syndrome),
                       .remedy =
                           "This is the symptom, and any role can cause it. Run anytest diagnose "
                           "to test each alone.",
                   });
}

/* How many senders begin at the first one's QP number. A receiver may take theirs for one QP. */
static json_int_t alike_senders(const struct source_trial *trial)
{
    json_int_t alike = 0;

    for (size_t f = 0; f < trial->flow_count; f++)
        alike += trial->flows[f].requester_qpn == trial->flows[0].requester_qpn;
    return alike;
}

/* Few messages, or an uneven pace, leave no one figure that could stand for the run. */
static const char *rate_text(struct estimate rate)
{
    if (rate.high - rate.value <= HEADLINE_MARGIN * rate.value)
        return quantity(rate.value, "bit/s");
    return textf("known only to lie between %s and %s", quantity(rate.low, "bit/s"),
                 quantity(rate.high, "bit/s"));
}

static int goodput_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct goodput *goodput = state;
    struct topic topic = { "e2e.goodput", "bit/s", "payload completed in the second half", NULL };

    result_observed(result, "alike_senders", json_integer(alike_senders(trial)));
    if (!goodput->all.posted || !goodput->stop_ns) {
        result_undetermined(result, topic, "no NIC posted a message");
        return 0;
    }
    struct estimate rate = total_rate(goodput, trial);
    double fairness = report_fairness(
        &goodput->senders,
        (struct topic){ "e2e.jain_senders", "", "Jain's index of the senders' goodput", NULL },
        result);

    report_fairness(&goodput->qps,
                    (struct topic){ "e2e.jain_qps", "", "Jain's index of the QPs' goodput", NULL },
                    result);
    result_figure(result, topic, rate);
    report_latency(
        goodput, 0.5,
        (struct topic){ "e2e.completion_p50", "ns", "median time from post to completion", NULL },
        result);
    report_latency(goodput, 0.99,
                   (struct topic){ "e2e.completion_p99", "ns",
                                   "p99 of the time from post to completion", NULL },
                   result);
    report_errors(goodput, result);
    report_breakdown(goodput, &goodput->senders, "sender", result);
    report_breakdown(goodput, &goodput->qps, "QP", result);
    result_headline(result,
                    textf("goodput is %s%s", rate_text(rate),
                          isnan(fairness)
                              ? ""
                              : textf(", with a Jain's index of %.3f over the senders", fairness)));
    return 0;
}

const struct measure measure_goodput = {
    .name = "goodput",
    .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct goodput),
    .begin_trial = goodput_begin,
    .records = goodput_records,
    .end_trial = goodput_end,
};
