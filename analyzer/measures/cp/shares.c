/* How an overloaded egress divides itself, among senders or among classes. */
#include "analyzer/measures/cp/egress.h"

#define BATCHES 10U
#define PARTIES SCENARIO_SENDERS_MAX
#define EQUAL_LOAD 0.9 /* of the most that any sender offered */
#define STEADY_WIDTH 0.15
#define SATISFIED 0.95 /* a party that got this much of its offer was not competing */

/* A sender or a class, during the overload. */
struct egress_user {
    double offered_bytes, served_bytes;
    double batch_bytes[BATCHES];
};

struct egress_shares {
    bool by_class;
    struct egress egress;
    struct egress_user all, parties[PARTIES];
};

static void credit(struct egress_user *party, const struct transit *packet,
                   const struct egress *egress)
{
    int64_t served_ns = transit_served_ns(packet);

    if (packet->sent_ns >= egress->from_ns && packet->sent_ns < egress->until_ns)
        party->offered_bytes += packet->wire_bytes;
    if (packet->fate != TRANSIT_ARRIVED || served_ns < egress->from_ns ||
        served_ns >= egress->until_ns)
        return;
    party->served_bytes += packet->wire_bytes;
    party->batch_bytes[(served_ns - egress->from_ns) * BATCHES /
                       (egress->until_ns - egress->from_ns)] += packet->wire_bytes;
}

/* Successive packets are not independent, so the interval comes from batches of time. */
static struct estimate share_of(const struct egress_user *party, const struct egress_user *all)
{
    struct running shares = { 0 };

    for (size_t b = 0; b < BATCHES; b++)
        if (all->batch_bytes[b] > 0)
            running_add(&shares, party->batch_bytes[b] / all->batch_bytes[b]);
    return estimate_fraction(party->served_bytes / all->served_bytes, running_margin(&shares));
}

/* Jain's index over the senders that offered the most, and equally; NAN with fewer than two. */
static struct estimate fairness(const struct egress_shares *division)
{
    double most = 0, count = 0, sum = 0, squares = 0, variance = 0, index;
    struct estimate shares[PARTIES];

    for (size_t i = 0; i < PARTIES; i++)
        most = fmax(most, division->parties[i].offered_bytes);
    for (size_t i = 0; i < PARTIES; i++)
        if (division->parties[i].offered_bytes >= EQUAL_LOAD * most)
            shares[(size_t)count++] = share_of(&division->parties[i], &division->all);
    for (size_t i = 0; i < (size_t)count; i++) {
        sum += shares[i].value;
        squares += shares[i].value * shares[i].value;
    }
    index = count > 1 ? sum * sum / (count * squares) : NAN;
    for (size_t i = 0; i < (size_t)count; i++) {
        double margin = (shares[i].high - shares[i].low) / 2;
        /* The index is flat where shares are equal, so its slope is taken a margin further out. */
        double distance = fabs(shares[i].value - squares / sum) + margin;

        variance += pow(2 * index * distance / squares * margin, 2);
    }
    return estimate_fraction(index, sqrt(variance));
}

static void report_party(struct result *result, const struct egress_shares *division,
                         unsigned number, json_t *rows, json_t *chart)
{
    const struct egress_user *party = &division->parties[number];
    const struct egress *egress = &division->egress;
    double span_ns = (double)(egress->until_ns - egress->from_ns);
    struct estimate share = share_of(party, &division->all);
    bool competed = party->served_bytes < SATISFIED * party->offered_bytes;
    const char *name = textf(division->by_class ? "DSCP %u" : "sender %u", number);
    struct topic topic = { textf(division->by_class ? "share.dscp_%u" : "share.sender_%u", number),
                           "", "its share of the overloaded egress", NULL };
    json_t *points;

    /* A party that got all it asked for shows its load, and nothing of the switch. */
    if (competed && share.high - share.low <= STEADY_WIDTH)
        result_figure(result, topic, share);
    else if (competed)
        result_undetermined(result, topic, "the overload was too brief or unsteady");
    json_array_append_new(rows, json_pack("[sooo]", name,
                                          number_json(round(party->offered_bytes * 8e9 / span_ns)),
                                          number_json(round(party->served_bytes * 8e9 / span_ns)),
                                          number_json(share.value)));
    points = chart_curve(chart, name, CHART_LINE);
    for (size_t b = 0; b < BATCHES; b++)
        chart_point(points, (double)egress->from_ns + ((double)b + 0.5) * span_ns / BATCHES,
                    party->batch_bytes[b] * BATCHES * 8e9 / span_ns);
}

static void report(struct result *result, const struct egress_shares *division)
{
    const char *title = division->by_class ? "Shares by class" : "Shares by sender";
    json_t *rows = result_table(result, title,
                                json_pack("[[ss][ss][ss][ss]]", "of", "", "offered", "bit/s",
                                          "received", "bit/s", "share", ""));
    json_t *chart =
        chart_add(result, title, "What each received while the egress was overloaded.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false });
    struct estimate jain = fairness(division);
    const char *list = NULL;

    for (unsigned i = 0; i < PARTIES; i++) {
        if (division->parties[i].offered_bytes == 0)
            continue;
        report_party(result, division, i, rows, chart);
        list =
            text_join(list, ", ",
                      textf("%s %u gets %.1f%%", division->by_class ? "DSCP" : "sender", i,
                            100 * division->parties[i].served_bytes / division->all.served_bytes));
    }
    if (!division->by_class && !isnan(jain.value))
        result_figure(result,
                      (struct topic){ "share.jain_index", "",
                                      "fairness among senders of equal load; 1 is even", NULL },
                      jain);
    result_headline(result,
                    textf("of %s, %s", quantity(division->egress.rate_bps.value, "bit/s"), list));
}

static int divide(struct transits *transits, const struct source_trial *trial,
                  struct result *result, bool by_class)
{
    struct egress_shares division = { by_class, .egress = egress_trace(transits, result) };

    for (size_t i = 0; division.egress.formed && i < transits->sent.count; i++) {
        struct transit packet = transits_sent(transits, i);
        unsigned number = by_class ? transit_dscp(&packet) : trial->flows[packet.flow].sender;

        if (division.egress.flows[packet.flow].other_port)
            continue;
        credit(&division.parties[number % PARTIES], &packet, &division.egress);
        credit(&division.all, &packet, &division.egress);
    }
    if (division.all.served_bytes > 0 && division.all.offered_bytes > 0) {
        report(result, &division);
    } else {
        result_undetermined(result, (struct topic){ "share", "", "shares of the egress", NULL },
                            egress_why_no_queue(&division.egress));
        result_headline(result, "no queue formed, so shares were not tested");
    }
    return 0;
}

static int sender_shares_end(void *state, const struct source_trial *trial, struct result *result)
{
    return divide(state, trial, result, false);
}

static int class_shares_end(void *state, const struct source_trial *trial, struct result *result)
{
    return divide(state, trial, result, true);
}

const struct measure measure_sender_shares = TRANSITS_MEASURE("sender_shares", sender_shares_end);
const struct measure measure_class_shares = TRANSITS_MEASURE("class_shares", class_shares_end);
