/*
 * A lossless class, from the pause counters of the tester's ports and the times of its packets:
 * where the switch pauses, whether it marks first, and whether it then has room.
 */
#include "analyzer/measures/cp/pfc.h"

#include "analyzer/core/lossless.h"
#include "common/result/json.h"

#define XOFF_WIDTH_MAX 0.4
#define PUSHED_PORTS 8U /* a testbed with more need not use them all */
#define EVEN_LOAD 0.7   /* of the most that any port sent */
#define PUSHED_PACKETS_MIN 1000U
#define ALL_MARKED_RUN 64U
#define OBEYED_FRAMES 8.0
#define FULL_RISE 0.99    /* of the link's rate */
#define IDLE_BYTES 8192.0 /* a port that held less only kept its QPs open */

void pfc_report_lossless(struct result *result)
{
    result_flag(result, LOSSLESS_TOPIC, true);
    result_inapplicable(result, parameter_topic(CP_BUFFER, NULL), LOSSLESS_NO_BUFFER);
}

void pfc_report_lossy(struct result *result)
{
    result_flag(result, LOSSLESS_TOPIC, false);
    result_inapplicable(result, parameter_topic(CP_XOFF, NULL), LOSSY_NO_PAUSE);
    result_inapplicable(result, parameter_topic(CP_HEADROOM, NULL), LOSSY_NO_PAUSE);
}

static const char *why_no_pause(const struct result *result)
{
    return result->current->broken & INVARIANT_NO_PAUSE
               ? "the tester's sending ports have no counter that shows the pauses"
               : "the switch paused none of the tester's ports";
}

static void report_ports(const struct ingress *ports, double below, double above,
                         struct result *result)
{
    json_t *chart = chart_add(result, "Which ports were paused",
                              "Each port in turn queued a depth of its own. XOFF lies between "
                              "those that were paused and the rest.",
                              (struct axis){ "the tester's port", "", false },
                              (struct axis){ "queued", "bytes", false });
    json_t *curves[] = { chart_curve(chart, "not paused", CHART_POINTS),
                         chart_curve(chart, "paused", CHART_POINTS) };
    double shallowest_bytes = NAN, deepest_bytes = 0;

    EACH (port, ports) {
        if (!port->counted)
            continue;
        chart_point(curves[port->paused], port->sender, port->held_bytes);
        if (port->held_bytes > IDLE_BYTES)
            shallowest_bytes = fmin(shallowest_bytes, port->held_bytes);
        deepest_bytes = fmax(deepest_bytes, port->held_bytes);
    }
    result_observed(result, SHALLOWEST_KEY, number_json(shallowest_bytes));
    result_observed(result, DEEPEST_KEY, number_json(deepest_bytes));
    if (!isnan(below))
        result_figure(result,
                      (struct topic){ DEEPEST_UNPAUSED_KEY, "bytes",
                                      "the most that a port queued with no pause", NULL },
                      estimate_around(below, 0));
    if (!isnan(above))
        result_figure(result,
                      (struct topic){ SHALLOWEST_PAUSED_KEY, "bytes",
                                      "the least that a paused port queued", NULL },
                      estimate_around(above, 0));
    exhibit_chart(result, CP_XOFF, chart, ON_Y(1));
    exhibit_seen(result, CP_XOFF,
                 text_join(isnan(above) ? NULL
                                        : textf("A port that had queued %s was paused.",
                                                quantity(above, "bytes")),
                           " ",
                           isnan(below) ? NULL
                                        : textf("A port that had queued %s was not paused.",
                                                quantity(below, "bytes"))));
}

/* Each port queues a depth of its own. XOFF lies between those that were paused and the rest. */
static int xoff_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct egress egress = egress_trace(state, result);
    struct ingress *ports = ingress_list(trial, &egress);
    struct topic topic = parameter_topic(CP_XOFF, NULL);
    double below = NAN, above = NAN, error = egress.depth_error_bytes;

    EACH (port, ports) {
        ingress_trace_held(state, trial, port);
        if (port->paused)
            above = fmin(above, port->held_bytes);
        else if (port->counted)
            below = fmax(below, port->held_bytes);
    }
    result_observed(result, "xoff",
                    json_pack("{so so}", "unpaused_bytes", number_json(below), "paused_bytes",
                              number_json(above)));
    report_ports(ports, below, above, result);
    if (isnan(above)) {
        result_bound(result, topic, floor(fmax(below - error, 0)), NAN, why_no_pause(result));
        result_headline(result, why_no_pause(result));
        return 0;
    }

    struct estimate bytes = { round((below + above) / 2),
                              floor(fmax(fmin(below, above) - error, 0)),
                              ceil(fmax(below, above) + error) };

    pfc_report_lossless(result);
    if (isnan(below)) {
        result_bound(result, topic, NAN, bytes.high, "every port was paused");
    } else if (bytes.high - bytes.low > XOFF_WIDTH_MAX * bytes.value) {
        result_bound(result, topic, bytes.low, bytes.high,
                     below > above ? "it differs from port to port"
                                   : "the ports' depths were far apart; `anytest fingerprint "
                                     "--role cp` narrows them");
    } else {
        result_figure(result, topic, bytes);
    }
    result_headline(
        result, textf("the switch paused a sender that had queued %s", quantity(above, "bytes")));
    return 0;
}

static uint32_t sending_ports(const struct testbed *testbed)
{
    uint32_t count = 0;

    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count; h++)
        for (size_t p = 0; p < h->port_count; p++)
            count += (h->ports[p].roles & PORT_CP_SENDER) != 0;
    return count;
}

/* How many ports loaded the switch alike, if it paused any of them; otherwise 0. */
static uint32_t pushing_ports(const struct ingress *ports)
{
    uint64_t most = 0;

    if (!FIND(port, ports, port->paused))
        return 0;
    EACH (port, ports)
        most = max_u64(most, port->bytes);
    return (uint32_t)COUNT(port, ports, (double)port->bytes >= EVEN_LOAD * (double)most);
}

static void report_unmarked(struct result *result, uint32_t senders, uint64_t packets)
{
    struct finding finding = check_finding(
        CP_XOFF, NULL,
        textf("Anytest filled one queue from %u ports together, until the switch paused them. None "
              "of %s ECN-capable packets was marked. A healthy switch marks first, so that CNPs "
              "slow the senders before it has to pause them.",
              senders, quantity((double)packets, "")));

    finding.summary = "pauses its senders before it marks a packet";
    finding.remedy = "Check that ECN is on for this class. Then lower its minimum threshold, or "
                     "raise XOFF, until that minimum lies well below XOFF times the senders of an "
                     "incast. Otherwise PFC does the work of congestion control, and holds up "
                     "flows that have no part in the congestion.";
    result_finding(result, finding);
    result_inapplicable(result, parameter_topic(CP_KMIN, NULL), "PFC holds the queue below it");
    result_inapplicable(result, parameter_topic(CP_MARK_POINT, NULL), "no packet is marked");
}

/* All ports fill one queue until they are paused. No incast of so many senders gets deeper. */
static int pause_order_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct transits *transits = state;
    struct egress egress = egress_trace(transits, result);
    uint32_t senders = pushing_ports(ingress_list(trial, &egress));
    uint64_t packets = 0, marks = 0, run = 0, longest = 0;

    for (size_t i = 0; i < transits->arrivals.count; i++) {
        struct transit packet = transits_arrived(transits, i);

        packets += transit_markable(&packet);
        marks += transit_marked(&packet);
        run = transit_marked(&packet) ? run + 1 : 0;
        longest = max_u64(longest, run);
    }
    if (!senders) {
        result_headline(result, why_no_pause(result));
        return 0;
    }
    pfc_report_lossless(result);
    result_headline(result,
                    textf("the switch paused its %u senders, and marked %s of %s packets", senders,
                          quantity((double)marks, ""), quantity((double)packets, "")));
    if (senders < min_u64(sending_ports(trial->testbed), PUSHED_PORTS) ||
        packets < PUSHED_PACKETS_MIN || longest >= ALL_MARKED_RUN)
        return 0;

    const char *reason =
        textf("PFC holds %u senders below the depth at which every packet is marked", senders);

    result_inapplicable(result, parameter_topic(CP_KMAX, NULL), reason);
    result_inapplicable(result, parameter_topic(CP_PMAX, NULL), reason);
    if (marks)
        return 0;
    exhibit_chart(result, CP_XOFF, egress_draw_depths(transits, result), NOWHERE);
    report_unmarked(result, senders, packets);
    return 0;
}

/* The latest figure of the run's earlier trials, or all that XOFF could be. */
static struct estimate earlier_xoff(const struct result *result)
{
    const struct measurement *xoff = result_latest_known(result, parameter_key(CP_XOFF));

    if (!xoff)
        return (struct estimate){ NAN, 0, INFINITY };
    return (struct estimate){ xoff->value.number, xoff->low, xoff->high };
}

static void report_drops(struct result *result, const struct egress *egress,
                         const struct ingress *port)
{
    struct estimate xoff = earlier_xoff(result);
    struct topic topic = parameter_topic(CP_HEADROOM, NULL);
    double held = port->overflow_bytes, error = egress->depth_error_bytes;
    struct estimate bytes = { round(fmax(held - xoff.value, 0)),
                              floor(fmax(held - error - xoff.high, 0)),
                              ceil(fmax(held - xoff.low, 0) + error) };
    struct finding finding =
        check_finding(CP_HEADROOM, NULL,
                      textf("Anytest %s. The port stopped, but lost the packets that it had on the "
                            "way once the switch held %s of its bytes. A healthy switch %s.",
                            parameters[CP_HEADROOM].method, quantity(held, "bytes"),
                            parameters[CP_HEADROOM].word_wording));

    finding.summary = "drops packets of a lossless class after it has sent a pause";
    result_figure(result,
                  (struct topic){ "cp.held_at_loss", "bytes",
                                  "what a paused port had queued when it lost packets", NULL },
                  estimate_around(held, error));
    if (isnan(xoff.value)) {
        result_bound(result, topic, NAN, bytes.high, "this includes XOFF, which was not measured");
    } else {
        result_figure(result, topic, bytes);
        finding.summary = textf("%s, with a headroom of %s to %s", finding.summary,
                                quantity(bytes.low, "bytes"), quantity(bytes.high, "bytes"));
    }
    result_finding(result, finding);
}

/* A port runs into its pause at full speed. What it still has on the way must find room. */
static int headroom_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct transits *transits = state;
    struct egress egress = egress_trace(transits, result);
    struct ingress *ports = ingress_list(trial, &egress), *dropped = NULL;
    struct topic topic = parameter_topic(CP_HEADROOM, NULL);
    struct topic room = { HAS_ROOM_KEY, "", "a paused sender lost nothing", NULL };
    uint64_t limit_bps = trial->testbed->limits.rate_bps;
    double witnessed = NAN, rise = 0;
    bool obeyed = false;

    ingress_trace_stops(transits, trial, &egress, ports);
    EACH (port, ports) {
        witnessed = port->paused ? fmax(witnessed, port->witnessed_bytes) : witnessed;
        rise = fmax(rise, port->rise_bps / (double)trial->plan->link_bps);
        if (port->overflow_bytes == 0 || obeyed)
            continue;
        dropped = port;
        ingress_trace_held(transits, trial, port);
        /* The switch had no room for so much more, so the port must have kept it back. */
        obeyed = port->held_bytes > port->overflow_bytes + OBEYED_FRAMES * transits->frame_bytes;
    }
    if (isnan(witnessed)) {
        result_undetermined(result, topic, why_no_pause(result));
        result_headline(result, why_no_pause(result));
        return 0;
    }
    pfc_report_lossless(result);
    if (obeyed) {
        result_flag(result, room, false);
        exhibit_chart(result, CP_HEADROOM, egress_draw_losses(transits, dropped->sender, result),
                      NOWHERE);
        report_drops(result, &egress, dropped);
    } else if (dropped) {
        result_undetermined(result, topic,
                            "a paused port of the tester lost packets, but did not seem to stop; "
                            "enable PFC on it for this priority");
    } else if (limit_bps && limit_bps < trial->plan->link_bps) {
        result_undetermined(result, topic, "limits.rate keeps a sender below the link's rate");
    } else if (rise < FULL_RISE) {
        /* What leaves meanwhile needs no room, but in a large incast next to nothing does. */
        const char *reason =
            "no overflow showed, but no sender ran into its pause at full speed with all its bytes "
            "still queued; it takes more sending ports on one host, each at full speed";

        result_undetermined(result, topic, reason);
        result_headline(result, reason);
    } else {
        const char *reason = "a sender ran into its pause at full speed, and lost nothing";
        double least = witnessed - egress.depth_error_bytes - earlier_xoff(result).high;

        result_bound(result, topic, floor(fmax(least, 0)), NAN, reason)->at_highest_load = true;
        result_flag(result, room, true);
        result_headline(result, reason);
    }
    return 0;
}

const struct measure measure_xoff = PAUSED_MEASURE("xoff", xoff_end);
const struct measure measure_pause_order = PAUSED_MEASURE("pause_order", pause_order_end);
const struct measure measure_headroom = PAUSED_MEASURE("headroom", headroom_end);
