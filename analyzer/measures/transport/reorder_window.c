/*
 * How far beyond a gap a receiver takes packets in silence. Each early packet is a probe, and is
 * followed by time enough for its NAK.
 */
#include "analyzer/measures/transport/checks.h"

#define PROBES_DRAWN 256U

/* Positions count PSNs from the flow's first, and a depth counts them from the gap. */
struct probed_qp {
    int32_t expected, highest, early; /* the last: packets that have come beyond the gap */
    int32_t depth, depth_before;      /* of the latest probe, and of the one before it */
    bool naked;
};

struct reorder_window {
    struct probed_qp *qps;
    double silent, refused; /* the deepest probe that drew no NAK; the shallowest that drew one */
    bool placed;            /* a gap closed, and one ACK covered what had come early */
    size_t probe_count;
    int32_t depths[PROBES_DRAWN]; /* of each probe */
};

static int window_begin(void *state, const struct source_trial *trial)
{
    struct reorder_window *window = state;

    window->qps = TRIAL_ARRAY(struct probed_qp, trial->flow_count);
    window->refused = INFINITY;
    return 0;
}

static void take_probe(struct probed_qp *qp, int32_t position)
{
    if (position == qp->expected) {
        qp->expected =
            qp->early && qp->early == qp->highest - position ? qp->highest + 1 : position + 1;
        qp->early = 0;
    } else if (position > qp->expected) {
        qp->depth_before = qp->early++ ? qp->depth : 0;
        qp->depth = position - qp->expected;
        qp->highest = position;
    }
}

static void take_answer(struct reorder_window *window, struct probed_qp *qp, uint8_t syndrome,
                        int32_t position)
{
    if (syndrome == ROCE_SYNDROME_NAK_SEQUENCE && qp->depth) {
        qp->naked = true;
        window->silent = fmax(window->silent, qp->depth_before);
        window->refused = fmin(window->refused, qp->depth);
    } else if (roce_syndrome_is_ack(syndrome) && qp->depth && position >= qp->highest) {
        window->placed = true;
        window->silent = fmax(window->silent, qp->depth);
    }
}

static int window_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct reorder_window *window = state;

    for (const struct record *r = records; r < records + count; r++) {
        if (!record_on_wire(r) || !judged_record(trial, r) ||
            !judged_end(trial, r->flow, SIDE_RESPONDER) || window->qps[r->flow].naked)
            continue;

        int32_t position = psn_diff(r->psn, trial->flows[r->flow].first_psn);

        if (r->kind == RECORD_SENT && position > window->qps[r->flow].expected &&
            window->probe_count < PROBES_DRAWN)
            window->depths[window->probe_count++] = position - window->qps[r->flow].expected;
        if (r->kind == RECORD_SENT)
            take_probe(&window->qps[r->flow], position);
        else if (r->opcode == ROCE_ACK)
            take_answer(window, &window->qps[r->flow], r->syndrome, position);
    }
    return 0;
}

static void draw(const struct reorder_window *window, struct result *result)
{
    json_t *chart =
        chart_add(result, "Packets beyond a gap",
                  "Each probe lies so many PSNs beyond a packet that was held back.",
                  (struct axis){ "probe", "", false }, (struct axis){ "PSNs", "", true });
    json_t *curves[] = { chart_curve(chart, "taken in silence", CHART_POINTS),
                         chart_curve(chart, "drew a NAK", CHART_POINTS) };

    for (size_t i = 0; i < window->probe_count; i++)
        chart_point(curves[window->depths[i] >= window->refused], (double)i + 1, window->depths[i]);
    exhibit_chart(result, NP_REORDER_WINDOW, chart, ON_Y(1));
    exhibit_seen(result, NP_REORDER_WINDOW,
                 isinf(window->refused)
                     ? textf("No NAK came, up to a distance of %.0f.", window->silent)
                     : textf("The first NAK came at a distance of %.0f.", window->refused));
}

static int window_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct reorder_window *window = state;
    struct topic topic = parameter_topic(NP_REORDER_WINDOW, channel_name(trial, 0));

    for (const struct probed_qp *qp = window->qps; qp < window->qps + trial->flow_count; qp++)
        if (window->placed && !qp->naked)
            window->silent = fmax(window->silent, qp->depth);
    draw(window, result);
    if (window->refused == 1 && !window->placed) {
        result_figure(result, topic, estimate_around(0, 0));
        result_headline(result, "the receiver NIC NAKs the first packet that comes early");
    } else if (!window->placed) {
        result_undetermined(result, topic, "an early packet was neither NAKed nor acknowledged");
    } else if (window->silent >= window->refused) {
        result_bound(result, topic, 1, NAN,
                     "it places packets out of order, but its NAKs do not go by their distance");
    } else if (isinf(window->refused)) {
        result_bound(result, topic, window->silent, NAN,
                     "no packet came early enough to draw a NAK");
    } else {
        result_figure(result, topic,
                      (struct estimate){ floor((window->silent + window->refused - 1) / 2),
                                         window->silent, window->refused - 1 });
    }
    if (window->placed)
        result_headline(result, "the receiver NIC places packets out of order");
    return 0;
}

const struct measure measure_reorder_window = {
    .name = "reorder_window",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct reorder_window),
    .begin_trial = window_begin,
    .records = window_records,
    .end_trial = window_end,
};
