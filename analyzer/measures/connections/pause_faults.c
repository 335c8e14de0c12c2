/* What pauses prove of the receiver, the sender, the switch or the path. */
#include "analyzer/measures/connections/pausing.h"

#define CHANCE_MAX 0.01
#define MISSED_RESUMES_SHARE 0.25 /* of the pauses; each looks like one that was not obeyed */
#define OVERRUN_SHARE 0.25        /* of what a sender sends in as long a time otherwise */
#define OTHER_LOSS_SHARE 0.25     /* of the losses that a bad link would cause away from pauses */

static const char *pauser_name(const struct pausing *pausing)
{
    return pausing->host ? textf("%s, the NIC of %s,", pausing->sender, pausing->host)
                         : pausing->sender;
}

static const char *storm_evidence(const struct pausing *pausing, const struct source_trial *trial)
{
    return textf("%" PRIu64 " pause frames in a row from %s kept %s stopped for %s with no resume, "
                 "on a link of %s%s.",
                 pausing->storm->frames, pauser_name(pausing), pausing->what,
                 quantity(spell_ns(pausing->storm), "ns"),
                 trial->notes->link_rate_bps ? "" : "up to ",
                 quantity(pausing->storm_bps, "bit/s"));
}

/* For at least how long both held the link. Frames that the capture missed break a storm up. */
static double together_ns(const struct pausing *one, const struct pausing *other,
                          const struct source_trial *trial)
{
    uint64_t span_ns = trial->stop_ns - MIN(one->class->first_ns, other->class->first_ns);

    return fmax(one->held_ns + other->held_ns - (double)span_ns,
                fmin(one->storm->until_ns, other->storm->until_ns) -
                    fmax(one->storm->from_ns, other->storm->from_ns));
}

/* Two storms on one link hold each other. Among more, the capture is of several links. */
static void judge_deadlock(struct judgement *judgement, struct pausing *all)
{
    struct pausing *one = FIND(item, all, item->storm);
    struct pausing *other = FIND(item, all,
                                 item->storm && item->class->pauser != one->class->pauser &&
                                     item->class->priority == one->class->priority);
    struct finding finding;

    if (!other || judgement->trial->notes->pauser_count != 2 || judgement->trial->notes->taps ||
        (one->host && other->host) || together_ns(one, other, judgement->trial) < (double)STORM_NS)
        return;
    finding = check_finding(PATH_DEADLOCK, textf("%s and %s", one->sender, other->sender),
                            textf("%s At the same time, %s", storm_evidence(one, judgement->trial),
                                  storm_evidence(other, judgement->trial)));
    judge_finding(judgement, finding, WEIGHT_CAUSE);
    one->explained = other->explained = true;
}

/* The other end of a link goes on sending too, and so do senders on other links. */
static bool overruns(const struct pausing *pausing, const struct connection *c)
{
    const struct host_hold *hold = overrun_of(pausing, c);

    /* A pause that was meant for the receiver would stop its replies, and lie beyond the marks. */
    return hold && !c->pace.reverse && !connection_obstacle(c) &&
           (hold->answered.count || (connection_cnps(c) && !connection_marks_before(c)));
}

/* Whether `c` comes back from the far end: its replies start much closer than those of `near`. */
static bool is_inbound(const struct connection *c, const struct connection *near)
{
    return roce_ip_equal(&c->flow->responder_ip, &near->flow->requester_ip) &&
           c->least_round_trip_ns * 2 < near->least_round_trip_ns;
}

/* Of two taps, whether the connection is seen at the one that is known to have seen the pauses. */
static bool is_at_same_tap(const struct pausing *pausing, const struct connection *c)
{
    return pausing->tap_host && c->notes->two_taps &&
           roce_ip_equal(pausing->tap_host, &c->flow->requester_ip);
}

/* Amid resends, a few frames of a far tap are taken for the near one's, and seem to overrun. */
static bool is_trickle(const struct pausing *pausing, const struct connection *sender,
                       const struct source_trial *trial)
{
    double stop_ns = (double)trial->stop_ns;
    double sure_share = held_until(&pausing->class->at[ETHERNET_RATES - 1], stop_ns) / stop_ns;

    return (double)overrun_of(pausing, sender)->deep_frames <
           OVERRUN_SHARE * sure_share * (double)sender->pace.host->packets;
}

static void judge_overrun(struct judgement *judgement, struct pausing *pausing)
{
    const struct connection *sender = NULL;
    const struct host_hold *hold;

    EACH (c, judgement->list)
        if (overruns(pausing, c) &&
            (!sender || c->least_round_trip_ns > sender->least_round_trip_ns))
            sender = c;
    /* Of two taps, or of a tester's ports, the pause may be another link's. */
    if (!sender || pausing->held || pausing->host || judgement->trial->plan ||
        FIND(c, judgement->list, c->hold_unknown && !c->holds) ||
        (judgement->trial->notes->taps && !is_at_same_tap(pausing, sender)) ||
        FIND(c, judgement->list,
             overruns(pausing, c) && c->flow->sender != sender->flow->sender &&
                 !is_inbound(c, sender)))
        return;
    hold = overrun_of(pausing, sender);
    if (judgement->trial->notes->taps && is_trickle(pausing, sender, judgement->trial))
        return;

    struct finding finding =
        check_finding(RP_HEEDS_PAUSE, data_source(judgement, sender),
                      textf("%s paused %s. From %s, data in that class still came long after the "
                            "pause began, under %u of %" PRIu64
                            " pause frames, and nothing else in the capture stopped for them.",
                            pausing->sender, pausing->what, data_source(judgement, sender),
                            hold->overrun.count, pausing->class->frames));

    finding.summary = parameters[RP_HEEDS_PAUSE].choice_wordings[0];
    result_flag(judgement->result, parameter_topic(RP_HEEDS_PAUSE, finding.device), false);
    judge_finding(judgement, finding, WEIGHT_CAUSE);
    pausing->explained = true;
}

static const char *held_evidence(const struct pausing *pausing, const struct source_trial *trial)
{
    const char *evidence =
        textf("%s sent %" PRIu64 " pauses, which held %s for about %s of the capture's %s.",
              pauser_name(pausing), pausing->class->frames, pausing->what,
              quantity(pausing->held_ns, "ns"), quantity((double)trial->stop_ns, "ns"));

    if (!pausing->held)
        return evidence;
    return textf("%s They stopped %zu connection%s; the busiest, from %s, got %" PRIu64 " CNPs.",
                 evidence, pausing->held_count, plural(pausing->held_count),
                 connection_name(pausing->held), connection_cnps(pausing->held));
}

static void judge_share(struct judgement *judgement, struct pausing *pausing)
{
    const char *evidence = held_evidence(pausing, judgement->trial),
               *share = percent(pausing->share);
    struct finding finding;

    if (pausing->class->global) {
        finding = check_finding(PATH_GLOBAL_PAUSE, pausing->sender, evidence);
        finding.summary = textf("%s for %s of the time", finding.summary, share);
    } else if (pausing->host && !pausing->passed_by) {
        finding = check_finding(NP_BACKPRESSURE, pausing->host, evidence);
        finding.summary = textf("%s for %s of the time", finding.summary, share);
    } else if (pausing->held && !pausing->slowed && !judgement->found[RP_HEEDS_CNP]) {
        finding = check_finding(PATH_PAUSED, pausing->sender, evidence);
        finding.summary = textf("holds %s with pauses for %s of the time%s",
                                data_source(judgement, pausing->held), share,
                                /* The tester does not slow down on purpose. */
                                judgement->trial->plan ? "" : ", and no mark slows it");
    } else {
        return;
    }
    judge_finding(judgement, finding, pausing->share);
    pausing->explained = true;
}

static void judge_pausing(struct judgement *judgement, struct pausing *pausing)
{
    if (!pausing->explained)
        judge_overrun(judgement, pausing);
    if (!pausing->explained && pausing->storm) {
        struct finding finding = check_finding(PATH_PAUSE_STORM, pausing->sender,
                                               storm_evidence(pausing, judgement->trial));

        finding.summary = textf("holds %s in a pause storm", pausing->what);
        judge_finding(judgement, finding, 1);
        pausing->explained = true;
    }
    if (!pausing->explained && pausing->share >= SUSTAINED_SHARE)
        judge_share(judgement, pausing);
    else if (!pausing->explained && pausing->class->global)
        result_warning(judgement->result,
                       textf("%s sends 802.3x pauses, which stop every class; PFC stops only one.",
                             pausing->sender));
}

void judge_pauses(struct judgement *judgement)
{
    const struct source_trial *trial = judgement->trial;
    struct result *result = judgement->result;
    struct pausing *all = judgement->pausings = pausings_list(judgement), *worst = NULL;

    judge_deadlock(judgement, all);
    EACH (pausing, all) {
        judge_pausing(judgement, pausing);
        if (!pausing->explained && pausing->share >= SUSTAINED_SHARE &&
            (!worst || pausing->held_ns > worst->held_ns))
            worst = pausing;
    }
    if (worst)
        result_harm(result,
                    textf("pauses were sustained: %s held %s for about %s of the capture's %s",
                          worst->sender, worst->what, quantity(worst->held_ns, "ns"),
                          quantity((double)trial->stop_ns, "ns")));
}

/* A bad link loses packets just after a pause too, as often as chance has it. Chernoff's bound. */
static bool beats_chance(uint64_t hits, uint64_t tries, double chance)
{
    double share = (double)hits / (double)tries, rest = 1 - share;

    return share > chance &&
           (double)tries * (share * log(share / chance) +
                            (hits < tries ? rest * log(rest / (1 - chance)) : 0)) >
               -log(CHANCE_MAX);
}

/* A sender that runs through a pause loses packets, and then stops as if it had obeyed. */
static bool ran_through(const struct pausing *pausing, const struct connection *c)
{
    const struct host_hold *hold = host_hold_of(pausing, c);

    return hold && hold->overrun.count > MISSED_RESUMES_SHARE * hold->stopped.count;
}

static const char *headroom_evidence(const struct judgement *judgement, struct pausing *pausing)
{
    uint64_t losses = 0, after = 0, sent = 0, psns = 0, overtaken = 0, met = 0, distinct = 0;

    EACH (c, judgement->list) {
        const struct hold *hold = hold_of(pausing, c);

        if (!obeyed(hold) || !c->paused_ns || connection_obstacle(c) || c->pace.reverse ||
            ran_through(pausing, c))
            continue;
        losses += c->counts.losses;
        overtaken += c->counts.overtaken;
        after += MIN(hold->losses, c->counts.losses);
        sent += hold->sent_psns;
        psns += c->counts.psns + c->counts.resends;
        met += hold->distinct_psns;
        distinct += c->counts.psns;
    }
    /* A PSN that is sent many times has many chances to be in flight at a pause. */
    double chance = fmax((double)sent / (double)psns, (double)met / (double)distinct);

    if (!pausing->held || pausing->host || after < SPELLS_MIN || overtaken * 4 > losses ||
        (double)(losses - after) > OTHER_LOSS_SHARE * (1 - chance) * (double)losses ||
        !beats_chance(after, losses, chance))
        return NULL;
    return textf("%s stopped for the pauses of %s, yet %" PRIu64 " of %" PRIu64 " losses were of "
                 "packets in flight just then, which are %s of all.",
                 data_source(judgement, pausing->held), pausing->sender, after, losses,
                 percent(chance));
}

void judge_headroom(struct judgement *judgement)
{
    EACH (pausing, judgement->pausings) {
        const char *evidence = headroom_evidence(judgement, pausing);
        struct finding finding = check_finding(CP_HEADROOM, pausing->sender, evidence);

        if (!evidence)
            continue;
        finding.summary = "drops packets after a pause that was obeyed";
        judge_finding(judgement, finding, WEIGHT_CAUSE);
        EACH (c, judgement->list)
            c->loss_explained |= obeyed(hold_of(pausing, c));
    }
}
