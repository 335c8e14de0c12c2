/* The depth at which the switch drops, and what it does to each ECN codepoint on the way. */
#include "analyzer/core/lossless.h"
#include "analyzer/measures/cp/marks.h"
#include "analyzer/measures/cp/pfc.h"

#define FIRST_DROPS 64U
#define DEEPER 1.12
#define SPREAD_LOAD 0.5      /* of the heavy sender's */
#define SENDER_SHARE_MIN 0.4 /* of a full queue, that its heaviest sender holds */
#define CODEPOINTS 4U

struct codepoint {
    uint64_t sent, lost;
    uint64_t arrived_as[CODEPOINTS];
    double first_loss_bytes;
};

static void count_codepoints(const struct transits *transits, struct codepoint *codepoints)
{
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);
        struct codepoint *codepoint = &codepoints[packet.sent_tos & ROCE_CE];

        codepoint->sent++;
        if (packet.fate == TRANSIT_ARRIVED)
            codepoint->arrived_as[packet.arrived_tos & ROCE_CE]++;
        else if (packet.fate == TRANSIT_LOST && !codepoint->lost++)
            codepoint->first_loss_bytes = packet.found_bytes;
    }
}

/* RFC 3168, section 5: a router may turn ECT into CE, and make no other change. */
static uint64_t wrongly_rewritten(const struct codepoint *codepoint, unsigned ecn)
{
    uint64_t count = 0;

    for (unsigned as = 0; as < CODEPOINTS; as++)
        if (as != ecn && (as != ROCE_CE || ecn == ROCE_NOT_ECT))
            count += codepoint->arrived_as[as];
    return count;
}

static void report_codepoints(const struct transits *transits, struct result *result)
{
    struct codepoint codepoints[CODEPOINTS] = { 0 };
    json_t *rows = result_table(result, "By ECN codepoint",
                                json_pack("[[ss][ss][ss][ss][ss][ss]]", "sent as", "", "packets",
                                          "", "arrived as CE", "", "otherwise changed", "", "lost",
                                          "", "depth at the first loss", "bytes"));

    count_codepoints(transits, codepoints);
    for (unsigned ecn = 0; ecn < CODEPOINTS; ecn++) {
        const struct codepoint *seen = &codepoints[ecn];
        uint64_t wrong = wrongly_rewritten(seen, ecn);

        if (!seen->sent)
            continue;
        json_array_append_new(rows,
                              json_pack("[sIIIIo]", ecn_text(ecn), (json_int_t)seen->sent,
                                        (json_int_t)seen->arrived_as[ROCE_CE], (json_int_t)wrong,
                                        (json_int_t)seen->lost,
                                        number_json(seen->lost ? seen->first_loss_bytes : NAN)));
        if (!wrong)
            continue;
        struct finding finding =
            check_finding(CP_ECN_FIELD, NULL,
                          textf("%s of %s arrived with a codepoint that no switch may give them.",
                                quantity((double)wrong, ""), quantity((double)seen->sent, "")));

        finding.summary = textf("%s of %s packets", finding.summary, ecn_text(ecn));
        result_finding(result, finding);
    }
}

/* The depths that the first packets dropped from a full queue would have made, in order. */
static size_t first_drops(const struct transits *transits, const struct egress *egress,
                          double depths[FIRST_DROPS])
{
    size_t count = 0;

    for (size_t i = 0; i < transits->sent.count && count < FIRST_DROPS; i++) {
        struct transit packet = transits_sent(transits, i);

        /* Where others are marked, RED drops what is not ECN-capable. */
        if (packet.fate == TRANSIT_LOST && transit_markable(&packet) &&
            packet.found_bytes >= MARKS_FULL_SHARE * egress->peak_bytes)
            depths[count++] = packet.found_bytes + packet.wire_bytes / 2.0;
    }
    sort_doubles(depths, count);
    return count;
}

static struct estimate find_buffer(const struct transits *transits, const struct egress *egress)
{
    double depths[FIRST_DROPS] = { 0 };
    double error = transits->frame_bytes / 2.0 + egress->depth_error_bytes;
    size_t count = max_u64(first_drops(transits, egress, depths), 1);

    return (struct estimate){ round(depths[count / 2]), floor(depths[count / 4] - error),
                              ceil(depths[count - 1 - count / 4] + error) };
}

/*
 * A full queue goes no deeper. Under a threshold on each sender's share of a common buffer, it does
 * when the load is spread more evenly. Returns 1 for the latter, 0 for the former, and -1 if the
 * load was never spread so.
 */
static int limits_each_sender(const struct transits *transits, const struct source_trial *trial,
                              const struct marks *marks)
{
    const struct egress *egress = &marks->egress;
    double sent[2] = { 0 }; /* at the top, by the heavy sender and by the others */

    if (egress->peak_bytes > DEEPER * marks->onset_bytes + 4 * egress->depth_error_bytes)
        return 1;
    for (size_t i = 0; i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);

        if (egress->flows[packet.flow].queue == QUEUE_SHARED &&
            packet.found_bytes >= MARKS_FULL_SHARE * egress->peak_bytes)
            sent[trial->flows[packet.flow].sender != trial->flows[egress->busiest].sender]++;
    }
    return sent[1] > SPREAD_LOAD * sent[0] ? 0 : -1;
}

static void report_full(struct result *result, const struct transits *transits,
                        const struct marks *marks)
{
    const struct egress *egress = &marks->egress;
    struct estimate total = find_buffer(transits, egress), bytes = egress_per_queue(egress, total);
    struct topic topic = parameter_topic(CP_BUFFER, NULL);
    const char *depth = quantity(egress->queues ? bytes.value : total.value, "bytes");
    int shared = limits_each_sender(transits, result->trial, marks);
    struct finding finding =
        check_finding(CP_MARKING, NULL,
                      textf("None of %s ECN-capable packets was marked while the queue filled.",
                            quantity(marks->curve.packets, "")));

    pfc_report_lossy(result);
    /* Where XOFF is declared, a switch that held more and sent no pause departs from that. */
    measurement_find(*result_measurements(result), parameter_key(CP_XOFF))->low =
        result->broken & result->rests_on ? -INFINITY : floor(total.low * SENDER_SHARE_MIN);
    if (shared >= 0)
        result_flag(result,
                    (struct topic){ "cp.shared_buffer", "",
                                    "whether each sender may hold a share of a common buffer",
                                    NULL },
                    shared);
    result_headline(result, textf("the switch marks, then drops at a depth of %s", depth));
    if (shared > 0) {
        result_inapplicable(
            result, topic,
            textf("each sender may hold a share of a common buffer, so the depth of "
                  "the first drop depends on the senders (here up to %s)",
                  depth));
        return;
    }
    if (egress->queues)
        result_figure(result, topic, bytes);
    else
        result_bound(result, topic, NAN, bytes.high, EGRESS_UNCOUNTED);
    finding.summary = textf("drops at a depth of %s without marking first", depth);
    if (marks->curve.marks == 0 && marks->curve.packets > 0)
        result_finding(result, finding);
}

static int buffer_end(void *state, const struct source_trial *trial, struct result *result)
{
    g_autofree struct marks *marks = marks_fit(state, result);
    const struct egress *egress = &marks->egress;
    struct topic topic = parameter_topic(CP_BUFFER, NULL);
    const char *short_of_full = egress->formed && marks->curve.packets == 0
                                    ? "but only packets sent as ECT can show an overflow"
                                    : "and did not overflow";

    (void)trial;
    if (result->current->broken & INVARIANT_NO_PAUSE) {
        pfc_report_lossless(result);
        result_headline(result, LOSSLESS_NO_BUFFER);
    } else if (!egress->formed) {
        result_undetermined(result, topic, egress_why_no_queue(egress));
        result_headline(result, "no queue formed, so the buffer was not tested");
    } else if (marks->overflowed) {
        report_full(result, state, marks);
    } else {
        double least = egress->peak_bytes - egress->depth_error_bytes;
        const char *reason =
            textf("the queue reached %s %s", quantity(egress->peak_bytes, "bytes"), short_of_full);

        result_bound(result, topic, egress_per_queue(egress, estimate_around(least, 0)).low, NAN,
                     reason);
        result_headline(result, reason);
    }
    report_codepoints(state, result);

    json_t *chart = egress_draw_depths(state, result);
    const char *seen = textf("The queue reached %s, %s.", quantity(egress->peak_bytes, "bytes"),
                             marks->overflowed ? "and the switch dropped what came on top of that"
                                               : short_of_full);

    exhibit_chart(result, CP_BUFFER, chart, ON_Y(egress->queues ? (double)egress->queues : NAN));
    exhibit_chart(result, CP_XOFF, chart, ON_Y(1));
    exhibit_chart(result, CP_MARKING, chart, NOWHERE);
    exhibit_seen(result, CP_BUFFER, seen);
    exhibit_seen(result, CP_XOFF, seen);
    return 0;
}

const struct measure measure_buffer = PAUSED_MEASURE("buffer", buffer_end);
