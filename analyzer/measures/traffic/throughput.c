/* Rate over time: what was asked of the tester, what it sent and what it received. */
#include "analyzer/core/measure.h"
#include "analyzer/source/load.h"
#include "analyzer/source/record_run.h"
#include "common/trace/bin.h"

#define FRAMES_PER_BIN 400.0 /* with fewer, the chart would show single frames */
#define BINS_MIN 16U

struct direction_totals {
    struct series bytes;
    uint64_t frames;
    uint64_t bytes_by_stop;
};

struct throughput {
    struct direction_totals sent, received;
    uint64_t last_ns;
};

static struct direction_totals *direction_of(struct throughput *throughput,
                                             const struct record *record)
{
    return record_was_sent(record) ? &throughput->sent : &throughput->received;
}

static void add_bin(struct throughput *throughput, const struct source_trial *trial,
                    const struct record *bin)
{
    struct direction_totals *direction = direction_of(throughput, bin);
    uint64_t bin_ns = trial->plan ? max_u64(trial->plan->bin_ns, 1) : 1;

    series_spread(&direction->bytes, bin->time_ns - bin->time_ns % bin_ns, bin->time_ns,
                  record_bytes(bin));
    direction->frames += record_packets(bin);
    direction->bytes_by_stop += bin_is(bin, BIN_AFTER_STOP) ? 0 : record_bytes(bin);
    throughput->last_ns = max_u64(throughput->last_ns, bin->time_ns);
}

static inline void add_frames(struct throughput *throughput, const struct source_trial *trial,
                              struct direction_totals *direction, uint64_t time_ns, uint64_t frames,
                              uint64_t bytes)
{
    series_add(&direction->bytes, time_ns, bytes);
    direction->frames += frames;
    direction->bytes_by_stop += time_ns <= trial->stop_ns ? bytes : 0;
    throughput->last_ns = max_u64(throughput->last_ns, time_ns);
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    if (record_on_wire(record) && record_is_data(record))
        add_frames(state, trial, direction_of(state, record), record->time_ns, 1,
                   record->wire_bytes);
    else if (record->kind == RECORD_BIN && record_holds_frames(record))
        add_bin(state, trial, record);
    return 0;
}

static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    const struct record *first = record_run->first;
    unsigned shift = direction_of(state, first)->bytes.shift;
    uint64_t latest_ns = record_run_last(record_run)->time_ns;

    if (!record_is_data(first))
        return 0;
    if (first->time_ns >> shift != latest_ns >> shift || latest_ns > trial->stop_ns)
        return RECORD_RUN_DECLINED;
    add_frames(state, trial, direction_of(state, first), latest_ns, record_run->count,
               (uint64_t)record_run->count * first->wire_bytes);
    return 0;
}

/*
 * Takes a capture's records as far as they share the first one's bin, and returns their end. They
 * have no record runs, but their times never fall, and none is later than the stop.
 */
static const struct record *take_captured(struct throughput *throughput,
                                          const struct source_trial *trial,
                                          const struct record *record, const struct record *end)
{
    uint64_t until_ns = record->time_ns | ((UINT64_C(1) << throughput->received.bytes.shift) - 1);
    uint64_t frames = 0, bytes = 0, latest_ns = 0;

    /* ACKs come at random among the data, so there is no branch on them. */
    for (; record < end && record->time_ns <= until_ns; record++) {
        uint64_t data = record->kind == RECORD_RECEIVED && record_is_data(record);

        frames += data;
        bytes += data * record->wire_bytes;
        latest_ns = max_u64(latest_ns, data * record->time_ns);
    }
    if (frames)
        add_frames(throughput, trial, &throughput->received, latest_ns, frames, bytes);
    return record;
}

static int throughput_records(void *state, const struct source_trial *trial,
                              const struct record *records, size_t count)
{
    if (!(trial->evidence & EVIDENCE_CAPTURE))
        return record_runs_walk(state, trial, records, count, take_record, take_record_run);
    for (const struct record *end = records + count; records < end;)
        records = take_captured(state, trial, records, end);
    return 0;
}

static double requested_bytes(const struct plan *plan, uint64_t until_ns)
{
    double bytes = 0;

    for (uint32_t i = 0; plan && i < plan->group_count; i++)
        bytes += load_requested_bytes(plan, i, until_ns);
    return bytes;
}

/* The count is exact; what is uncertain is a frame at the edge, and the edge itself. */
static struct estimate mean_rate(const struct direction_totals *direction,
                                 const struct source_trial *trial, uint64_t span_ns)
{
    double rate_bps = (double)direction->bytes_by_stop * 8e9 / (double)span_ns;
    double share = 1 / (double)direction->frames + (double)trial->resolution_ns / (double)span_ns;

    return estimate_around(round(rate_bps), ceil(rate_bps * fmin(share, 1)));
}

static void chart_requested(json_t *chart, const struct plan *plan, unsigned shift, uint64_t end_ns)
{
    json_t *points = chart_curve(chart, "requested", CHART_FIT);
    uint64_t width_ns = UINT64_C(1) << shift;

    for (uint64_t bin = 0; bin < end_ns >> shift; bin++) {
        double bytes =
            requested_bytes(plan, (bin + 1) * width_ns) - requested_bytes(plan, bin * width_ns);

        chart_point(points, ((double)bin + 0.5) * (double)width_ns, bytes * 8e9 / (double)width_ns);
    }
}

static void draw(struct throughput *throughput, const struct source_trial *trial,
                 struct result *result, uint64_t end_ns)
{
    struct series *sent = &throughput->sent.bytes, *received = &throughput->received.bytes;
    double frames = (double)max_u64(throughput->sent.frames, throughput->received.frames);
    uint64_t width_ns = (uint64_t)((double)end_ns / fmax(frames / FRAMES_PER_BIN, BINS_MIN));
    json_t *chart =
        chart_add(result, "Throughput", "Data packets, counted with all their framing on the wire.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false });

    series_fit(sent, max_u64(end_ns, throughput->last_ns), width_ns);
    series_fit(received, max_u64(end_ns, throughput->last_ns), width_ns);
    if (sent->total)
        chart_rate(chart, "sent", sent, end_ns, 8);
    if (received->total)
        chart_rate(chart, trial->plan ? "received" : "seen", received, end_ns, 8);
    if (requested_bytes(trial->plan, end_ns) > 0)
        chart_requested(chart, trial->plan, sent->shift, end_ns);
}

static void report_rate(struct result *result, struct topic topic, struct estimate rate,
                        const char *verb)
{
    result_figure(result, topic, rate);
    result_headline(result, textf("%s %s", verb, quantity(rate.value, "bit/s")));
}

static int throughput_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct throughput *throughput = state;
    uint64_t span_ns = trial->stop_ns == TIME_NEVER ? throughput->last_ns : trial->stop_ns;
    double requested = requested_bytes(trial->plan, span_ns);

    if (!span_ns || throughput->sent.frames + throughput->received.frames < 2)
        return 0;
    draw(throughput, trial, result, span_ns);
    if (throughput->received.frames)
        report_rate(result,
                    (struct topic){ "throughput.received", "bit/s",
                                    "mean rate of the data packets that arrived", NULL },
                    mean_rate(&throughput->received, trial, span_ns), "data arrived at");
    if (throughput->sent.frames)
        report_rate(result,
                    (struct topic){ "throughput.sent", "bit/s",
                                    "mean rate of the data packets that the tester sent", NULL },
                    mean_rate(&throughput->sent, trial, span_ns), "the tester sent");
    result_rests_on(result, 0);
    if (requested > 0)
        result_figure(result,
                      (struct topic){ "throughput.requested", "bit/s",
                                      "mean rate that the scenario asked of the tester", NULL },
                      estimate_around(round(requested * 8e9 / (double)span_ns), 0));
    return 0;
}

const struct measure measure_throughput = {
    .name = "throughput",
    .always = true,
    .reads_bins = true,
    .live = true,
    .evidence = EVIDENCE_FRAMES,
    .invariants = INVARIANT_STIMULUS_RATE | INVARIANT_NO_DROPS | INVARIANT_LINK_RATE |
                  INVARIANT_NO_PAUSE | INVARIANT_NO_STALL | INVARIANT_CLOCKS_ALIGNED,
    .per_trial = true,
    .state_bytes = sizeof(struct throughput),
    .records = throughput_records,
    .end_trial = throughput_end,
};
