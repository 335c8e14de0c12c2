/* What loss and reordering cost the connections, and what the loss looks like. */
#include "analyzer/measures/connections/judge.h"

#define RESENDS_MANY 64U /* one loss that costs so many is harm by itself */
#define LOSSES_MANY 8U   /* a steady loss is named even where its repair is cheap */
#define STEADY_LOSS_SHARE 1e-4
#define BURST_PACKETS 2U
#define LONG_BURST_PACKETS 32U
#define REORDERING_SHARE 0.2 /* of the NAKs: a missed resend now and then looks like it */

/* Of the connections to one receiver, or of all. */
struct waste {
    const struct connection *worst;
    uint64_t packets, wasted, lost, losses, overtaken, acknowledged, naks, timeouts;
    uint64_t holes; /* rows of lost packets; one NAK may stand for many */
    uint64_t marks; /* CE, its echoes, and CNPs that no NAK explains */
    bool several_senders, queued, paused, ect;
    uint64_t first_ns, last_ns;
    double good_bits, life_ns, stalled_ns;
    bool stood_still, named;
};

/* Before the loss a capture shows each repeat. Beyond it, it shows what was thrown away. */
static uint64_t wasted_packets(const struct connection *c)
{
    uint64_t wasted = max_u64(c->counts.resends + c->responses.repeats, c->conduct.naks);
    uint64_t owed = (uint64_t)MAX(c->top - c->acknowledged, 0);

    if (c->nak.open && (c->counts.losses >= LOSSES_MIN || c->counts.lost >= LONG_BURST_PACKETS))
        wasted += owed - MIN(owed, psn_set_missing(&c->used, c->acknowledged + 1, c->top));
    return min_u64(wasted, connection_data_packets(c));
}

static double wasted_share(const struct connection *c)
{
    return (double)wasted_packets(c) / (double)max_u64(connection_data_packets(c), 1);
}

static void add_waste(struct waste *waste, const struct connection *c,
                      const struct source_trial *trial)
{
    const struct connection_counts *counts = &c->counts;
    double goodput_bps = connection_goodput_bps(c, trial);

    waste->first_ns = waste->last_ns ? MIN(waste->first_ns, c->first_ns) : c->first_ns;
    waste->last_ns = MAX(waste->last_ns, c->last_ns);
    waste->packets += connection_data_packets(c);
    waste->life_ns += connection_life_ns(c);
    waste->marks += counts->ce + counts->cnps - min_u64(counts->cnps, counts->naks);
    waste->marks += c->notes->echoes_marks;
    waste->good_bits += isnan(goodput_bps) ? 0 : goodput_bps * connection_life_ns(c) / 1e9;
    waste->acknowledged += connection_acknowledged(c);
    waste->naks += counts->naks;
    waste->timeouts += counts->timeouts;
    if (!counts->losses && !counts->overtaken)
        return;
    waste->several_senders |= waste->worst && waste->worst->flow->sender != c->flow->sender;
    if (!waste->worst || wasted_packets(c) > wasted_packets(waste->worst))
        waste->worst = c;
    waste->wasted += wasted_packets(c);
    waste->stalled_ns += (double)c->stalled_ns;
    waste->stood_still |= (double)c->stalled_ns >= HARM_SHARE * connection_life_ns(c);
    waste->lost += counts->lost;
    waste->losses += counts->losses;
    waste->holes += max_u64(counts->losses, excess_u64(counts->gaps, counts->missed_by_capture));
    waste->overtaken += counts->overtaken;
    waste->queued |= c->most_round_trip_ns > 2 * (c->least_round_trip_ns + trial->resolution_ns);
    waste->paused |= c->paused_ns > 0;
    waste->ect |= c->ect;
}

static double share_of(const struct waste *waste)
{
    return (double)waste->wasted / (double)max_u64(waste->packets, 1);
}

/* Resends take their share of the time that timeouts leave. */
static double cost_of(const struct waste *waste)
{
    return 1 - (1 - share_of(waste)) * fmax(1 - waste->stalled_ns / waste->life_ns, 0);
}

static bool is_costly(const struct waste *waste)
{
    return (waste->losses + waste->overtaken >= LOSSES_MIN || waste->wasted >= RESENDS_MANY) &&
           share_of(waste) >= HARM_SHARE;
}

/* Under congestion, some timeouts resent what had been acknowledged, and no NAK showed a gap. */
static bool times_out_early(const struct waste *waste)
{
    return waste->marks && !waste->naks && waste->timeouts >= waste->losses + LOSSES_MIN;
}

static bool is_lossy(const struct waste *waste)
{
    if (times_out_early(waste))
        return false;
    if (waste->stood_still && waste->losses >= LOSSES_MIN && waste->losses > waste->overtaken / 2)
        return true;
    return waste->losses && (is_costly(waste) ? waste->losses >= LOSSES_MIN || !waste->overtaken
                                              : waste->losses >= LOSSES_MANY && !waste->marks &&
                                                    (double)waste->lost >=
                                                        STEADY_LOSS_SHARE * (double)waste->packets);
}

static bool is_reordered(const struct waste *waste)
{
    if (waste->overtaken >= LOSSES_MIN && waste->overtaken > waste->losses)
        return true;
    /* Where a queue drains, one or two resends are answered so soon that they look overtaken. */
    return is_costly(waste) && waste->overtaken >= MIN(LOSSES_MIN, waste->losses + 1) &&
           (double)waste->overtaken >=
               REORDERING_SHARE * (double)(waste->losses + waste->overtaken);
}

static bool comes_in_bursts(const struct waste *waste)
{
    return waste->lost >= BURST_PACKETS * waste->holes;
}

static const char *loss_kind(const struct waste *waste)
{
    const char *signs = NULL;

    if (comes_in_bursts(waste))
        signs = "packets are lost in bursts";
    if (waste->marks)
        signs = text_join(signs, ", ", "marks show congestion");
    if (waste->queued)
        signs = text_join(signs, ", ", "round trips show a queue");
    if (waste->several_senders)
        signs = text_join(signs, ", ", "several senders lose packets");
    if (waste->paused)
        signs = text_join(signs, ", ", "the class is paused");
    if (!signs)
        return "It looks like a bad link: no mark, pause, queue or burst of loss goes with it.";
    return textf("It looks like an overflow: %s.%s", signs,
                 waste->marks || waste->paused
                     ? ""
                     : textf(" Nothing was marked or paused; check that DSCP %d is the lossless "
                             "class.",
                             __builtin_ctzll(waste->worst->dscps[PACKET_REQUEST] | 1ULL << 63)));
}

static const char *cost_evidence(const struct waste *waste)
{
    return textf(
        "Of %" PRIu64 " data packets, %" PRIu64 " were sent again or thrown away, and %" PRIu64
        " acknowledged, for a goodput of %s. %sThe connection from %s suffered most.",
        waste->packets, waste->wasted, waste->acknowledged,
        quantity(waste->good_bits * 1e9 / (double)max_u64(waste->last_ns - waste->first_ns, 1),
                 "bit/s"),
        waste->stalled_ns > 0 ? textf("Connections waited %s in all for timeouts. ",
                                      quantity(waste->stalled_ns, "ns"))
                              : "",
        connection_name(waste->worst));
}

static struct finding waste_finding(const struct judgement *judgement, enum parameter_id id,
                                    const struct waste *waste, bool all, const char *evidence)
{
    struct finding finding = path_finding(judgement, id, waste->worst, evidence);

    finding.device = all ? "" : finding.device;
    finding.summary =
        textf("%s, at a cost of %s of the goodput", finding.summary, percent(cost_of(waste)));
    return finding;
}

/* Bursts of loss show only beyond the queue, and so would its marks. */
static bool drops_unmarked(const struct waste *waste)
{
    return waste->several_senders && comes_in_bursts(waste) && waste->lost >= LONG_BURST_PACKETS &&
           waste->ect && !waste->marks;
}

/* Returns whether it was harm. */
static bool judge_waste(struct judgement *judgement, struct waste *waste, bool all)
{
    bool reordered = is_reordered(waste), lossy = is_lossy(waste), costly = is_costly(waste);

    if (judgement->injected && costly)
        result_harm(judgement->result,
                    textf("goodput was lost, perhaps by the tester's own scenario: %" PRIu64
                          " of %" PRIu64 " packets were sent again",
                          waste->wasted, waste->packets));
    if (judgement->injected)
        return costly;
    waste->named = reordered || lossy;
    if (reordered)
        judge_finding(judgement,
                      waste_finding(judgement, PATH_REORDERING, waste, all,
                                    textf("%" PRIu64 " NAKs were for packets that were late or "
                                          "early, and not lost. %s",
                                          waste->overtaken, cost_evidence(waste))),
                      cost_of(waste));
    if (lossy)
        judge_finding(judgement,
                      waste_finding(judgement, PATH_LOSS, waste, all,
                                    textf("At least %" PRIu64 " packets were lost. %s %s",
                                          waste->lost, loss_kind(waste), cost_evidence(waste))),
                      cost_of(waste));
    if (lossy && !all && drops_unmarked(waste))
        judge_finding(
            judgement,
            check_finding(CP_MARKING, SWITCH_DEVICE,
                          textf("Several senders to %s lost %" PRIu64 " packets in bursts, "
                                "and none of the %" PRIu64 " that passed was marked.",
                                data_sink(judgement, waste->worst), waste->lost, waste->packets)),
            cost_of(waste) / 2);
    if (!waste->named && costly)
        result_harm(judgement->result,
                    textf("goodput was lost: %" PRIu64 " of %" PRIu64
                          " packets were sent again, most of them from %s%s",
                          waste->wasted, waste->packets, connection_name(waste->worst),
                          times_out_early(waste) ? "; no NAK shows a loss, so the ACK timeout may "
                                                   "be shorter than the wait in the queues"
                                                 : ""));
    return waste->named || costly;
}

/* Without the other direction, NAKs and resends still show harm, but not its cause. */
static void judge_one_way(const struct connection *c, struct result *result)
{
    if (!c->used.started && c->counts.naks >= LOSSES_MIN &&
        (double)c->counts.naks >= HARM_SHARE * (double)c->counts.frames[PACKET_ACK])
        result_harm(result, textf("goodput was lost: requests from %s, which the capture lacks, "
                                  "drew %" PRIu64 " NAKs",
                                  connection_name(c), c->counts.naks));
    else if (c->counts.resends >= RESENDS_MANY / 4 && wasted_share(c) >= HARM_SHARE)
        result_harm(result,
                    textf("goodput was lost: %" PRIu64 " of the %" PRIu64
                          " packets from %s were sent again",
                          c->counts.resends, connection_data_packets(c), connection_name(c)));
}

static void remark_on_reordering(const struct judgement *judgement)
{
    uint64_t reordered = 0;

    EACH (c, judgement->list)
        reordered += c->counts.reordered;
    if (reordered >= LOSSES_MIN && !judgement->found[PATH_REORDERING])
        result_warning(judgement->result,
                       textf("Packets that came out of order: %" PRIu64 ". That cost little or "
                             "nothing, as where a fabric sprays packets and NICs place them out of "
                             "order.",
                             reordered));
}

void judge_losses(struct judgement *judgement)
{
    const struct source_trial *trial = judgement->trial;
    struct waste *receivers;
    struct waste all = { 0 };
    size_t count = 0;
    bool harmed = false;

    EACH (c, judgement->list)
        count = MAX(count, c->flow->receiver + 1U);
    receivers = TRIAL_ARRAY(struct waste, count);
    EACH (c, judgement->list) {
        if (c->counts.losses || c->counts.overtaken)
            connection_note_harm(c, wasted_share(c),
                                 c->counts.overtaken > c->counts.losses ? "reordered"
                                                                        : "lost packets");
        if (!connection_obstacle(c) && !c->loss_explained) {
            add_waste(&receivers[c->flow->receiver], c, trial);
            add_waste(&all, c, trial);
        }
    }
    for (size_t i = 0; i < count; i++)
        harmed |= judge_waste(judgement, &receivers[i], false);
    /* One connection's loss may hide among its receiver's others. */
    EACH (c, harmed ? NULL : judgement->list) {
        struct waste own = { 0 };

        if (connection_obstacle(c) || c->loss_explained ||
            c->counts.losses + c->counts.overtaken < LOSSES_MIN)
            continue;
        add_waste(&own, c, trial);
        harmed |= judge_waste(judgement, &own, false);
        c->stall_explained |= own.named;
    }
    if (!harmed)
        judge_waste(judgement, &all, true);
    EACH (c, judgement->list) {
        c->stall_explained |=
            receivers[c->flow->receiver].named || (all.named && !connection_obstacle(c));
        if (connection_obstacle(c) && !c->restarted && !receivers[c->flow->receiver].named)
            judge_one_way(c, judgement->result);
    }
    remark_on_reordering(judgement);
}
