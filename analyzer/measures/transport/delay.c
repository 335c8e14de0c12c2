#include "analyzer/measures/transport/delay.h"

#define SAMPLES_WANTED 32U
#define MARGIN_SHARE_MAX 0.25 /* of the delay; or, for one near 0, of the ACK's round trip: */
#define MARGIN_SHARE_OF_ACK 0.05

void delay_add(struct trips *trips, const struct source_trial *trial, uint64_t left_ns,
               const struct record *answer)
{
    double wire_ns = (double)answer->wire_bytes * 8e9 / (double)trial->plan->link_bps;

    samples_add(&trips->times, (double)answer->time_ns - (double)left_ns - wire_ns);
    trips->phases[left_ns % trial->resolution_ns * DELAY_PHASES / trial->resolution_ns]++;
}

/*
 * A scheduler rounds each departure up to its tick. That adds alike to both kinds of round trip, as
 * far as they meet the tick at every phase. Returns by what share of it they may fail to.
 */
static double phase_bias(const struct trips *trips)
{
    double total = 0, surplus = 0, least = 0, most = 0;

    for (size_t i = 0; i < DELAY_PHASES; i++)
        total += trips->phases[i];
    for (size_t i = 0; i < DELAY_PHASES; i++) {
        surplus += trips->phases[i] / total - 1.0 / DELAY_PHASES;
        least = fmin(least, surplus);
        most = fmax(most, surplus);
    }
    return most - least + 1.0 / DELAY_PHASES;
}

/* Only a new packet that travels alone is timed: any other may wait behind something. */
static void take_request(struct timed_request *sent, const struct record *record, uint64_t time_ns)
{
    if (sent->started && psn_diff(record->psn, sent->highest_psn) <= 0) {
        sent->alone_ns = 0;
        return;
    }
    if (!sent->outstanding && record->flags & RECORD_ACK_REQ && record_on_wire(record)) {
        sent->alone_ns = time_ns;
        sent->alone_psn = record->psn;
    }
    sent->highest_psn = record->psn;
    sent->started = sent->outstanding = true;
}

void delay_take_frame(struct delay *delay, struct timed_request *sent,
                      const struct source_trial *trial, const struct record *record)
{
    if (record->kind == RECORD_SENT)
        take_request(sent, record, judged_time_ns(trial, record));
    if (record->kind != RECORD_RECEIVED || record->opcode != ROCE_ACK)
        return;
    if (roce_syndrome_is_ack(record->syndrome)) {
        if (sent->alone_ns && record->psn == sent->alone_psn)
            delay_add(&delay->acks, trial, sent->alone_ns, record);
        sent->outstanding &= record->psn != sent->highest_psn;
    }
    sent->alone_ns = 0;
}

static void draw_distribution(json_t *chart, const char *name, const struct samples *sorted)
{
    json_t *points = chart_curve(chart, name, CHART_POINTS);

    for (size_t i = 0; i < sorted->count; i += 1 + sorted->count / 256)
        chart_point(points, sorted->values[i], ((double)i + 0.5) / (double)sorted->count);
}

static void draw(const struct delay *delay, struct delay_names names, double ack_ns,
                 double other_ns, struct result *result)
{
    json_t *chart =
        chart_add(result, "Round trips", "The figure is the distance between the two medians.",
                  (struct axis){ "round trip", "ns", false },
                  (struct axis){ "share that took less", "", false });
    json_t *fit;

    draw_distribution(chart, "ACK", &delay->acks.times);
    draw_distribution(chart, names.other, &delay->others.times);
    fit = chart_curve(chart, "extra delay", CHART_FIT);
    chart_point(fit, fmin(ack_ns, other_ns), 0.5);
    chart_point(fit, fmax(ack_ns, other_ns), 0.5);
    exhibit_chart(result, names.id, chart, ON_X(ack_ns, 1));
    exhibit_seen(result, names.id,
                 textf("At the median, %zu ACKs came after %s, and %zu %ss after %s.",
                       delay->acks.times.count, quantity(ack_ns, "ns"), delay->others.times.count,
                       names.other, quantity(other_ns, "ns")));
}

static double margin_of(struct estimate estimate)
{
    return fmax(estimate.high - estimate.value, estimate.value - estimate.low);
}

void delay_report(struct delay *delay, struct delay_names names, const char *device,
                  struct result *result)
{
    struct topic topic = parameter_topic(names.id, device);

    if (min_u64(delay->acks.times.count, delay->others.times.count) < SAMPLES_WANTED) {
        result_undetermined(result, topic,
                            textf("it takes %u round trips of each kind, and %zu ACKs and %zu "
                                  "%ss were timed; lengthen the run",
                                  SAMPLES_WANTED, delay->acks.times.count,
                                  delay->others.times.count, names.other));
        result_headline(result, textf("too few round trips were timed to give %s", topic.key));
        return;
    }
    struct estimate ack = samples_median(&delay->acks.times),
                    other = samples_median(&delay->others.times);
    double margin_ns = hypot(margin_of(ack), margin_of(other)) +
                       (phase_bias(&delay->acks) + phase_bias(&delay->others)) *
                           (double)result->trial->resolution_ns;
    struct estimate extra = estimate_around(round(other.value - ack.value), ceil(margin_ns));

    result_observed(result, names.observed, number_json(round(other.value)));
    draw(delay, names, ack.value, other.value, result);
    if (margin_ns > fmax(MARGIN_SHARE_MAX * fabs(extra.value), MARGIN_SHARE_OF_ACK * ack.value)) {
        result_bound(result, topic, extra.low, extra.high,
                     "the round trips vary too much to give more than a bound");
        result_headline(result, textf("%s at most %s later than an ACK", names.subject,
                                      quantity(extra.high, "ns")));
        return;
    }
    result_figure(result, topic, extra);
    result_headline(result,
                    textf("%s %s later than an ACK", names.subject, quantity(extra.value, "ns")));
}
