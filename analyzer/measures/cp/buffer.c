/* The depth at which the switch drops, and what it does to each ECN codepoint on the way. */
#include "analyzer/measures/cp/marks.h"

#define FIRST_DROPS 64U
#define FULL_SHARE 0.8 /* of the peak: a loss in a shallower queue is not for want of room */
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
    static const char *const names[CODEPOINTS] = { "not-ect", "ect1", "ect0", "ce" };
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
                              json_pack("[sIIIIo]", names[ecn], (json_int_t)seen->sent,
                                        (json_int_t)seen->arrived_as[ROCE_CE], (json_int_t)wrong,
                                        (json_int_t)seen->lost,
                                        number_json(seen->lost ? seen->first_loss_bytes : NAN)));
        if (!wrong)
            continue;
        struct finding finding =
            check_finding(CP_ECN_FIELD, NULL,
                          textf("%s of %s arrived with a codepoint that no switch may give them.",
                                quantity((double)wrong, ""), quantity((double)seen->sent, "")));

        finding.summary = textf("%s of %s packets", finding.summary, names[ecn]);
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
            packet.found_bytes >= FULL_SHARE * egress->peak_bytes)
            depths[count++] = packet.found_bytes + packet.wire_bytes / 2.0;
    }
    sort_doubles(depths, count);
    return count;
}

/* A switch that ran out of room goes no deeper; past a stray loss the queue grows on. */
static bool find_buffer(const struct transits *transits, const struct egress *egress,
                        struct estimate *bytes)
{
    double depths[FIRST_DROPS], error = transits->frame_bytes / 2.0 + egress->depth_error_bytes;
    size_t count = first_drops(transits, egress, depths);

    if (count < 3)
        return false;
    *bytes = (struct estimate){ round(depths[count / 2]), floor(depths[count / 4] - error),
                                ceil(depths[count - 1 - count / 4] + error) };
    return true;
}

static void report_full(struct result *result, const struct curve *curve, struct estimate bytes)
{
    const char *depth = quantity(bytes.value, "bytes");
    struct finding finding =
        check_finding(CP_MARKING, NULL,
                      textf("None of %s ECN-capable packets was marked while the queue filled.",
                            quantity(curve->packets, "")));

    result_figure(result, parameter_topic(CP_BUFFER, NULL), bytes);
    result_headline(result, textf("the switch marks, then drops at a depth of %s", depth));
    finding.summary = textf("drops at a depth of %s without marking first", depth);
    if (curve->marks == 0 && curve->packets > 0)
        result_finding(result, finding);
}

static int buffer_end(void *state, const struct source_trial *trial, struct result *result)
{
    g_autofree struct marks *marks = marks_fit(state, result);
    struct topic topic = parameter_topic(CP_BUFFER, NULL);
    struct estimate bytes;

    (void)trial;
    if (!marks->egress.formed) {
        result_undetermined(result, topic, EGRESS_NO_QUEUE);
        result_headline(result, "no queue formed, so the buffer was not tested");
    } else if (find_buffer(state, &marks->egress, &bytes)) {
        report_full(result, &marks->curve, bytes);
    } else {
        const char *reason = textf("the queue reached %s and did not overflow",
                                   quantity(marks->egress.peak_bytes, "bytes"));

        result_bound(result, topic, marks->egress.peak_bytes, NAN, reason);
        result_headline(result, reason);
    }
    report_codepoints(state, result);
    egress_draw(state, result);
    return 0;
}

const struct measure measure_buffer = TRANSITS_MEASURE("buffer", buffer_end);
