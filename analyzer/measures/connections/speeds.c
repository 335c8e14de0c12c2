/* Connections that run slowly inside their messages, where the application does not set the rate.
 */
#include "analyzer/measures/connections/judge.h"

#define COMPARED_MAX 1024U
#define BULK_GAPS_MIN 32U
#define BULK_TICKS_MIN 32U
#define SLOW_SHARE 0.55  /* half, and what stamps and headers blur */
#define PEER_BPS_MIN 1e9 /* below it, software sets the pace */
#define OWN_LINK_ERROR 0.01
#define BACKLOGGED_SHARE 0.8
#define DISTANT_NS (20 * NS_PER_US)
#define PAUSED_SHARE 0.05
#define SLUMP_WINDOWS_MIN 3U
#define SLUMP_PEAK_MIN_BPS 5e9
#define SLUMP_LASTING_NS (20 * NS_PER_MS)
#define FAN_OUT_MAX 32.0
#define NEAR_SENDER_NS 3000U /* a longer round trip holds a path, and not only a NIC */
#define NAMED_MAX 4U
#define SAME_PORT_QPS_MIN 4U

/* The first of the connections with much data, beside which all are set. */
struct bulk {
    struct connection *all[COMPARED_MAX];
    size_t count;
};

struct slow {
    struct slow_connection {
        struct connection *c;
        double ratio;
        size_t faster;
    } all[COMPARED_MAX];
    size_t count;
};

static bool is_bulk(const struct connection *c, const struct source_trial *trial)
{
    return c->pace.messages.gaps >= BULK_GAPS_MIN &&
           c->pace.messages.time_ns >= BULK_TICKS_MIN * trial->resolution_ns;
}

static bool same_ip(const struct connection *a, const struct connection *b, bool source)
{
    return roce_ip_equal(connection_data_ip(a, source), connection_data_ip(b, source));
}

/* The share of the shorter life in which both sent. */
static double overlap(const struct connection *a, const struct connection *b)
{
    double both_ns =
        (double)MIN(a->last_data_ns, b->last_data_ns) - (double)MAX(a->first_ns, b->first_ns);

    return both_ns /
           (double)MAX(MIN(a->last_data_ns - a->first_ns, b->last_data_ns - b->first_ns), 1);
}

static bool is_marked(const struct connection *c)
{
    return c->counts.marked_data || connection_cnps(c) || c->notes->echoes_marks;
}

static bool is_backlogged(const struct connection *c)
{
    return (double)c->pace.messages.time_ns >=
           BACKLOGGED_SHARE * (double)(c->last_data_ns - c->first_ns);
}

static bool is_delayed(const struct connection *c, const struct connection *peer)
{
    return c->round_trip_ns.count && peer->round_trip_ns.count &&
           c->round_trip_ns.mean > 2 * peer->round_trip_ns.mean;
}

/* A window that suits the peer's round trip holds back a connection on a longer path. */
static bool is_distant(const struct connection *c, const struct connection *peer)
{
    return !is_marked(c) && is_delayed(c, peer) &&
           c->least_round_trip_ns > peer->least_round_trip_ns + DISTANT_NS &&
           c->round_trip_ns.mean < 2 * (double)c->least_round_trip_ns;
}

/* A NIC serves in turn the QPs of one class that always have data. */
static bool take_turns(const struct connection *c, const struct connection *peer)
{
    return is_backlogged(c) && is_backlogged(peer) && overlap(c, peer) >= BACKLOGGED_SHARE &&
           c->notes->priority == peer->notes->priority &&
           connection_mtu_bytes(c) == connection_mtu_bytes(peer);
}

/*
 * The QPs of one NIC share its link, so all that the sender sent meanwhile counts. Two of one NIC
 * are compared alone if they take turns; to one receiver, only if just the slow one met a queue.
 */
static double peer_ratio(const struct connection *c, const struct connection *peer)
{
    bool same_source = same_ip(c, peer, true), same_sink = same_ip(c, peer, false);

    if (c == peer || overlap(c, peer) < 0.5 || pace_shared_bps(&peer->pace) < PEER_BPS_MIN ||
        is_distant(c, peer))
        return NAN;
    /* Seen from one sender, a receiver's incast is out of sight. */
    if (same_sink ? !same_source || is_marked(peer) || !is_delayed(c, peer) || !take_turns(c, peer)
                  : same_source && (is_marked(c) || is_delayed(c, peer)))
        return NAN;
    if (same_source && take_turns(c, peer))
        return stretch_bps(c->pace.messages) / stretch_bps(peer->pace.messages);
    return pace_shared_bps(&c->pace) / pace_shared_bps(&peer->pace);
}

/* Its rate over that of its faster like peers, if enough of them are twice as fast; else NAN. */
static double shortfall(const struct bulk *bulk, const struct connection *c, size_t *faster,
                        bool *on_own_link)
{
    size_t peers = 0;
    double sum = 0;

    *faster = 0;
    for (size_t i = 0; i < bulk->count; i++) {
        double ratio = peer_ratio(c, bulk->all[i]);

        peers += isnan(ratio) ? 0 : 1;
        if (ratio <= SLOW_SHARE) {
            ++*faster;
            *on_own_link |= same_ip(c, bulk->all[i], true);
            sum += ratio;
        }
    }
    return *faster && *faster * 3 >= peers ? sum / (double)*faster : NAN;
}

static bool is_explained(const struct connection *c)
{
    return c->shares_receiver || (double)c->paused_ns >= PAUSED_SHARE * connection_life_ns(c) ||
           c->counts.losses >= LOSSES_MIN || c->counts.overtaken >= LOSSES_MIN;
}

/* Its packets follow one another at exactly an Ethernet's speed, and never faster. */
static bool fills_own_link(const struct connection *c, const struct source_trial *trial)
{
    double rate_bps = pace_shared_bps(&c->pace);

    return !is_marked(c) && is_ethernet_rate(rate_bps, OWN_LINK_ERROR) &&
           fmax(pace_top_bps(&c->pace), (double)trial->notes->link_rate_bps) * SLOW_SHARE <
               rate_bps;
}

static const char *fellows(const struct slow *slow, const struct connection *c)
{
    const char *names = NULL;
    size_t count = 0;

    for (size_t i = 0; i < slow->count; i++) {
        const struct connection *other = slow->all[i].c;

        if (other != c && is_marked(other) == is_marked(c) && overlap(c, other) >= 0.5 &&
            count++ < NAMED_MAX)
            names = text_join(names, "; ", connection_name(other));
    }
    if (!names)
        return is_marked(c) ? "It is marked, so it meets traffic that the capture does not show."
                            : "No mark or pause explains it.";
    return textf("%s, and may share a link with it: %s%s.",
                 is_marked(c) ? "These are slow and marked too" : "These are slow too", names,
                 count > NAMED_MAX ? textf("; and %zu more", count - NAMED_MAX) : "");
}

static void compare(struct judgement *judgement, const struct bulk *bulk)
{
    struct slow slow = { .count = 0 };
    bool remarked = false;

    EACH (c, judgement->list) {
        bool on_own_link = false; /* a faster peer is */
        size_t faster = 0;
        double ratio = !is_bulk(c, judgement->trial) || is_explained(c)
                           ? NAN
                           : shortfall(bulk, c, &faster, &on_own_link);

        if (isnan(ratio) || slow.count == COMPARED_MAX)
            continue;
        if (c->hold_unknown) {
            result_harm(judgement->result,
                        textf("data from %s ran at %s of the rate of its like, among too many "
                              "paused connections or classes to tell whether pauses held it",
                              connection_name(c), percent(ratio)));
            continue;
        }
        if (on_own_link || !fills_own_link(c, judgement->trial)) {
            slow.all[slow.count++] = (struct slow_connection){ c, ratio, faster };
            continue;
        }
        if (!remarked)
            result_warning(
                judgement->result,
                textf("From %s, data runs at %s, slower than its peers. That is a link's "
                      "whole speed; if its links should be faster, check what they "
                      "negotiated, or give --link-rate.",
                      connection_name(c), quantity(pace_shared_bps(&c->pace), "bit/s")));
        remarked = true;
    }
    for (size_t i = 0; i < slow.count; i++) {
        struct connection *c = slow.all[i].c;
        double ratio = slow.all[i].ratio;
        struct finding finding;

        finding = path_finding(
            judgement, PATH_SLOW_FLOW, c,
            textf(
                "From %s, with UDP source port %u, data runs at %s inside its messages: %s of the "
                "rate of %zu like connection%s. %s",
                connection_name(c), c->flow->src_port,
                quantity(stretch_bps(c->pace.messages), "bit/s"), percent(ratio),
                slow.all[i].faster, plural(slow.all[i].faster), fellows(&slow, c)));
        finding.summary = textf("carries data from %s at %s of the rate of its like",
                                data_source(judgement, c), percent(ratio));
        judge_finding(judgement, finding, 1 - ratio);
        connection_note_harm(c, 1 - ratio, "slow");
    }
}

/*
 * A controller that goes by delay slows with no mark, but only once round trips have grown, and
 * not for long. Far from the sender, its NIC may have turned to other receivers.
 */
static bool has_sunk(const struct connection *c)
{
    const struct slump *slump = &c->pace.longest_slump;
    bool lasting = slump->stretch.time_ns >= SLUMP_LASTING_NS;

    if (slump->windows < SLUMP_WINDOWS_MIN || slump->before_bps < SLUMP_PEAK_MIN_BPS ||
        is_marked(c) || connection_met_pause(c) || c->counts.losses || is_explained(c))
        return false;
    if (c->least_round_trip_ns < NEAR_SENDER_NS)
        return stretch_bps(slump->stretch) * FAN_OUT_MAX < slump->before_bps;
    /* A capture that began late may never have seen the round trip without a queue. */
    if (!lasting && !c->young)
        return false;
    return 2 * (lasting ? c->latest_round_trip_ns : c->most_round_trip_ns) <
           3 * c->least_round_trip_ns;
}

static void report_slump(struct judgement *judgement, struct connection *c)
{
    const struct slump *slump = &c->pace.longest_slump;
    double rate_bps = stretch_bps(slump->stretch), lost = 1 - rate_bps / slump->before_bps;
    const char *before = quantity(slump->before_bps, "bit/s"), *after = quantity(rate_bps, "bit/s");
    struct finding finding = path_finding(
        judgement, PATH_SLOW_FLOW, c,
        textf("From %s, the rate inside messages fell from %s to %s, at %s into the capture and "
              "for %s. No mark, pause, loss or delay explains it.",
              connection_name(c), before, after, quantity((double)slump->from_ns, "ns"),
              quantity((double)slump->stretch.time_ns, "ns")));

    if (connection_obstacle(c)) {
        result_harm(judgement->result,
                    textf("the rate from %s sank from %s to %s, and the capture may lack the CNPs "
                          "that would explain it",
                          connection_name(c), before, after));
        return;
    }
    finding.summary = textf("carries data from %s that sinks from %s to %s",
                            data_source(judgement, c), before, after);
    finding.remedy = "See which congestion control the sender runs. One that times probes slows "
                     "down when they go unanswered, so both ends must run it. Then check the "
                     "sender's rate limits and PCIe link.";
    judge_finding(judgement, finding, lost);
    connection_note_harm(c, lost, "slow");
}

static void remark_on_ports(const struct bulk *bulk, struct result *result)
{
    for (size_t i = 0; i < bulk->count; i++) {
        const struct connection *c = bulk->all[i];
        size_t between = 0, alike = 0;

        for (size_t k = 0; k < bulk->count; k++) {
            bool same = same_ip(c, bulk->all[k], true) && same_ip(c, bulk->all[k], false);

            between += same;
            alike += same && bulk->all[k]->flow->src_port == c->flow->src_port;
        }
        if (alike < SAME_PORT_QPS_MIN || alike < between)
            continue;
        result_warning(result, textf("All %zu busy QPs between the hosts of %s use UDP source port "
                                     "%u, so ECMP and bonds put them on one path. Give each QP its "
                                     "own flow label or source port.",
                                     alike, connection_name(c), c->flow->src_port));
        return;
    }
}

void judge_speeds(struct judgement *judgement)
{
    struct bulk bulk = { .count = 0 };
    size_t left_out = 0;

    EACH (c, judgement->list) {
        if (!is_bulk(c, judgement->trial))
            continue;
        if (bulk.count < COMPARED_MAX)
            bulk.all[bulk.count++] = c;
        else
            left_out++;
    }
    if (left_out)
        result_warning(judgement->result,
                       textf("For speed, %zu busy connections were compared with only %u of them.",
                             COMPARED_MAX + left_out, COMPARED_MAX));
    compare(judgement, &bulk);
    EACH (c, judgement->list)
        if (is_bulk(c, judgement->trial) && has_sunk(c))
            report_slump(judgement, c);
    remark_on_ports(&bulk, judgement->result);
}
