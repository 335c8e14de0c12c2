/* What applications get, from completions alone: goodput, its division, latency and errors. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"

#define SLICES 8U /* of the trial's second half; their spread gives the intervals */
#define CURVES_MAX 16U
#define ROWS_MAX 256U
#define MESSAGES_PER_BIN 32U
#define BINS_MIN 16U

/* A sender, a QP or all of them. */
struct party {
    bool offers;
    uint64_t bytes[SLICES];
    uint64_t errors;
};

struct division {
    struct party *parties;
    size_t count;
    struct series curves[CURVES_MAX];
};

struct goodput {
    struct division senders, qps;
    struct party all;
    struct histogram completions_ns;
    uint64_t stop_ns, messages;
    struct record first_error;
};

static void goodput_close(void *state)
{
    struct goodput *goodput = state;

    free(goodput->senders.parties);
    free(goodput->qps.parties);
}

static int goodput_begin(void *state, const struct source_trial *trial)
{
    struct goodput *goodput = state;

    goodput_close(goodput);
    memset(goodput, 0, sizeof(*goodput));
    goodput->stop_ns = min_u64(trial->stop_ns, trial->plan->duration_ns);
    for (size_t f = 0; f < trial->flow_count; f++)
        goodput->senders.count = max_u64(goodput->senders.count, trial->flows[f].sender + 1U);
    goodput->qps.count = trial->flow_count;
    goodput->senders.parties = calloc(goodput->senders.count + 1, sizeof(struct party));
    goodput->qps.parties = calloc(goodput->qps.count + 1, sizeof(struct party));
    return goodput->senders.parties && goodput->qps.parties ? 0 : -ENOMEM;
}

/* The slice of the second half in which a time lies, or SLICES. */
static size_t slice_of(const struct goodput *goodput, uint64_t time_ns)
{
    uint64_t half_ns = goodput->stop_ns / 2;

    if (time_ns < half_ns || time_ns >= goodput->stop_ns)
        return SLICES;
    return (time_ns - half_ns) * SLICES / (goodput->stop_ns - half_ns);
}

static void credit(struct party *party, const struct record *step, size_t slice, uint64_t bytes)
{
    party->offers = true;
    party->errors += step->syndrome != 0;
    if (slice < SLICES)
        party->bytes[slice] += bytes;
}

static void credit_member(struct division *division, size_t index, const struct record *step,
                          size_t slice, uint64_t bytes)
{
    credit(&division->parties[index], step, slice, bytes);
    if (index < CURVES_MAX)
        series_add(&division->curves[index], step->time_ns, bytes);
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
        uint64_t bytes = done ? judged_conf(trial, step->flow)->message_bytes : 0;
        size_t slice = slice_of(goodput, step->time_ns);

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

static struct estimate rate_of(const struct goodput *goodput, const struct party *party)
{
    struct running rates = { 0 };

    for (size_t slice = 0; slice < SLICES; slice++)
        running_add(&rates,
                    (double)party->bytes[slice] * 8e9 * 2 * SLICES / (double)goodput->stop_ns);

    double rate_bps = round(rates.mean), margin_bps = ceil(running_margin(&rates));

    return (struct estimate){ rate_bps, fmax(rate_bps - margin_bps, 0), rate_bps + margin_bps };
}

/* Jain's index with one slice left out, or none for SLICES. NAN with fewer than two parties. */
static double jain_without(const struct division *division, size_t omitted)
{
    double count = 0, sum = 0, squares = 0;

    for (const struct party *p = division->parties; p < division->parties + division->count; p++) {
        double bytes = 0;

        for (size_t slice = 0; slice < SLICES; slice++)
            bytes += slice == omitted ? 0 : (double)p->bytes[slice];
        count += p->offers;
        sum += bytes;
        squares += bytes * bytes;
    }
    return count > 1 && squares > 0 ? sum * sum / (count * squares) : NAN;
}

/* The interval is the jackknife's. Returns the index, or NAN. */
static double report_fairness(const struct division *division, struct topic topic,
                              struct result *result)
{
    double index = jain_without(division, SLICES), margin;
    struct running rest = { 0 };

    if (isnan(index))
        return NAN;
    for (size_t slice = 0; slice < SLICES; slice++)
        running_add(&rest, jain_without(division, slice));
    margin = (SLICES - 1) * running_margin(&rest);
    result_figure(result, topic,
                  (struct estimate){ index, fmax(index - margin, 0), fmin(index + margin, 1) });
    return index;
}

static void report_division(const struct goodput *goodput, struct division *division,
                            const char *noun, struct result *result)
{
    uint64_t bins = max_u64(goodput->messages / division->count / MESSAGES_PER_BIN, BINS_MIN);
    struct phrase title, name;
    json_t *rows, *chart;

    snprintf(title.text, sizeof(title.text), "Goodput of each %s", noun);
    rows = result_table(result, title.text,
                        json_pack("[[ss][ss][ss]]", noun, "", "in the second half", "bit/s",
                                  "failed messages", ""));
    chart =
        chart_add(result, title.text, "Payload of completed messages; at most 16 are drawn.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "goodput", "bit/s", false });
    for (size_t i = 0; i < min_u64(division->count, ROWS_MAX); i++) {
        const struct party *party = &division->parties[i];

        if (!party->offers)
            continue;
        json_array_append_new(rows, json_pack("[IoI]", (json_int_t)i,
                                              number_json(rate_of(goodput, party).value),
                                              (json_int_t)party->errors));
        if (i >= CURVES_MAX)
            continue;
        snprintf(name.text, sizeof(name.text), "%s %zu", noun, i);
        series_fit(&division->curves[i], goodput->stop_ns, goodput->stop_ns / bins);
        chart_rate(chart, name.text, &division->curves[i], goodput->stop_ns, 8);
    }
}

static void report_latency(const struct goodput *goodput, struct result *result)
{
    static const struct {
        struct topic topic;
        double share;
    } percentiles[] = {
        { { "e2e.completion_p50", "ns", "median time from post to completion", NULL }, 0.5 },
        { { "e2e.completion_p99", "ns", "p99 of the time from post to completion", NULL }, 0.99 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(percentiles); i++)
        if (goodput->completions_ns.count)
            result_figure(result, percentiles[i].topic,
                          histogram_percentile(&goodput->completions_ns, percentiles[i].share));
        else
            result_undetermined(result, percentiles[i].topic,
                                "no message completed in the trial's second half");
}

static void report_errors(const struct goodput *goodput, struct result *result)
{
    const struct record *first = &goodput->first_error;
    struct topic topic = { "e2e.errors", "", "messages that completed with an error", NULL };
    size_t failed = 0;

    result_figure(result, topic, estimate_around((double)goodput->all.errors, 0));
    for (size_t i = 0; i < goodput->qps.count; i++)
        failed += goodput->qps.parties[i].errors > 0;
    if (failed)
        result_finding(
            result,
            (struct finding){
                .role = ROLE_PATH,
                .device = "",
                .key = topic.key,
                .summary = textf("lets %zu of %zu QPs fail", failed, goodput->qps.count),
                .evidence = textf("%" PRIu64 " messages failed. The first was flow %u's, at "
                                  "%s, with ibv_wc_status %u (12: out of retries).",
                                  goodput->all.errors, first->flow,
                                  quantity((double)first->time_ns, "ns"), first->syndrome),
                .remedy = "This is the symptom, and any role can cause it. Run anytest diagnose "
                          "to test each alone.",
            });
}

static int goodput_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct goodput *goodput = state;
    struct topic topic = { "e2e.goodput", "bit/s", "payload completed in the second half", NULL };

    (void)trial;
    if (!goodput->all.offers || !goodput->stop_ns) {
        result_undetermined(result, topic, "no NIC posted a message");
        return 0;
    }
    struct estimate rate = rate_of(goodput, &goodput->all);
    double fairness = report_fairness(
        &goodput->senders,
        (struct topic){ "e2e.jain_senders", "", "Jain's index of the senders' goodput", NULL },
        result);

    report_fairness(&goodput->qps,
                    (struct topic){ "e2e.jain_qps", "", "Jain's index of the QPs' goodput", NULL },
                    result);
    result_figure(result, topic, rate);
    report_latency(goodput, result);
    report_errors(goodput, result);
    report_division(goodput, &goodput->senders, "sender", result);
    report_division(goodput, &goodput->qps, "QP", result);
    result_headline(
        result, taken_text(isnan(fairness)
                               ? text_json("goodput is %s", quantity(rate.value, "bit/s"))
                               : text_json("goodput is %s, with a Jain's index of %.3f over the "
                                           "senders",
                                           quantity(rate.value, "bit/s"), fairness)));
    return 0;
}

const struct measure measure_goodput = {
    .name = "goodput",
    .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED,
    .state_bytes = sizeof(struct goodput),
    .begin_trial = goodput_begin,
    .records = goodput_records,
    .end_trial = goodput_end,
    .close = goodput_close,
};
