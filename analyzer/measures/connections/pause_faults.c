/* Whose pauses they were, whom they held, and what that proves. */
#include "analyzer/measures/connections/judge.h"

/* A pause for mere congestion is shorter: it ends as soon as a buffer has drained. */
#define STORM_NS (5 * NS_PER_MS)
#define STORM_FRAMES_MIN 8U
#define SUSTAINED_SHARE 0.05
#define USUAL_BPS 100e9
#define SLOWEST_STORM_BPS 10e9
#define RATE_PACKETS_MIN 100U
#define SPELLS_MIN 3U
#define UNSLOWED_SHARE 0.85
#define CHANCE_MAX 0.01
#define HEADROOM_SHARE 0.75 /* of the losses */

/* What one paused class did. */
struct pausing {
    struct pausing *next;
    const struct paused_class *class;
    const struct roce_mac *mac;
    const struct roce_ip *tap_host; /* by capture_notes.pauser_taps */
    const char *sender, *what;
    const char *host;              /* the receiver whose own address `mac` is, or NULL */
    const struct connection *held; /* the busiest of those that it held */
    size_t held_count;
    bool slowed;           /* marks slow those */
    double held_ns, share; /* of the capture, or of a long spell in it */
    const struct pause_spell *storm;
    double storm_bps;
    bool explained;
};

static bool same_mac(const struct roce_mac *a, const struct roce_mac *b)
{
    return !memcmp(a, b, sizeof(*a));
}

/* The slowest Ethernet that could have carried the fastest flow. */
static size_t slowest_rate(const struct judgement *judgement)
{
    double fastest_bps = 0;

    EACH (c, judgement->list)
        if (connection_data_packets(c) >= RATE_PACKETS_MIN)
            fastest_bps = fmax(fastest_bps, (double)MIN(c->counts.data_bytes, c->pace.bytes) * 8e9 /
                                                (double)(c->last_data_ns - c->first_ns +
                                                         judgement->trial->resolution_ns));
    return ethernet_carrying(fastest_bps);
}

/* What a pause would have lasted beyond the capture's end is not counted. */
static double paused_ns(const struct held_time *held, const struct source_trial *trial)
{
    return round(held_until(held, fmax((double)trial->stop_ns, held->current.from_ns)));
}

static bool is_storm(const struct pause_spell *spell)
{
    return spell_ns(spell) >= (double)STORM_NS && spell->frames >= STORM_FRAMES_MIN;
}

static void find_storm(struct pausing *pausing, size_t slowest, struct result *result)
{
    size_t rate = ETHERNET_RATES - 1;

    while (rate > slowest && !is_storm(&pausing->class->at[rate].longest))
        rate--;

    const struct pause_spell *spell = &pausing->class->at[rate].longest;
    bool traffic_stopped = spell->data_frames < spell->frames / 2;

    if (!is_storm(spell) || ethernet_bps[rate] < SLOWEST_STORM_BPS)
        return;
    if (ethernet_bps[rate] < USUAL_BPS && !traffic_stopped) {
        result_warning(result, textf("Whether %s held %s in a pause storm depends on the link's "
                                     "rate; give --link-rate.",
                                     pausing->sender, pausing->what));
        return;
    }
    pausing->storm = spell;
    pausing->storm_bps = pause_link_bps(result->trial, rate);
}

static const struct roce_mac *data_mac(const struct connection *c, bool source)
{
    return source == c->pace.reverse ? &c->notes->dst_mac : &c->notes->src_mac;
}

static bool goes_to(const struct connection *c, const struct roce_mac *mac)
{
    return c->pace.host && same_mac(data_mac(c, false), mac);
}

/* A router's address is the next hop of many hosts, and it lowers their hop limits. */
static const char *host_of(const struct judgement *judgement, const struct roce_mac *mac)
{
    const struct connection *host = NULL;

    EACH (c, judgement->list) {
        uint8_t hops = c->pace.reverse ? c->notes->hop_limit : c->notes->reply_hop_limit;

        if (!goes_to(c, mac) || !hops)
            continue;
        if (hops != 64 && hops != 128 && hops != 255)
            return NULL;
        if (host &&
            memcmp(c->pace.reverse ? &c->flow->requester_ip : &c->flow->responder_ip,
                   host->pace.reverse ? &host->flow->requester_ip : &host->flow->responder_ip,
                   sizeof(struct roce_ip)) != 0)
            return NULL;
        host = host ? host : c;
    }
    return host ? data_sink(judgement, host) : NULL;
}

/* Of two taps, whether the connection is seen at the one that is known to have seen the pauses. */
static bool is_at_same_tap(const struct pausing *pausing, const struct connection *c)
{
    return pausing->tap_host && c->notes->two_taps &&
           roce_ip_equal(pausing->tap_host, &c->flow->requester_ip);
}

/* Its frames could have been the ones that were paused. */
static const struct hold *hold_of(const struct pausing *pausing, const struct connection *c)
{
    if (pausing->tap_host && !pausing->host && !c->notes->two_taps &&
        !roce_ip_equal(pausing->tap_host, &c->flow->requester_ip) &&
        !roce_ip_equal(pausing->tap_host, &c->flow->responder_ip))
        return NULL;
    return c->holds && pausing->class->holder && !same_mac(data_mac(c, true), pausing->mac)
               ? &c->holds[pausing->class->holder - 1]
               : NULL;
}

/* What its sender did in that class, if it went on under several pauses and seldom stopped. */
static const struct host_hold *overrun_of(const struct pausing *pausing, const struct connection *c)
{
    const struct host_hold *hold = hold_of(pausing, c) && c->pace.host && c->pace.host->holds &&
                                           pause_class_has(pausing->class, c->notes)
                                       ? &c->pace.host->holds[pausing->class->holder - 1]
                                       : NULL;

    /* A resume that the capture missed looks the same, once. */
    return hold && hold->overrun.count >= (c->counts.gaps ? SPELLS_MIN : 2) &&
                   hold->stopped.count * 4 < hold->overrun.count
               ? hold
               : NULL;
}

static bool obeyed(const struct hold *hold)
{
    return hold && hold->stopped.count && hold->stopped.count * 2 >= hold->met.count;
}

/* A fabric may map classes in its own way, so what always stops is held too, if no other is. */
static void find_held(struct judgement *judgement, struct pausing *pausing, bool any_class)
{
    EACH (c, judgement->list) {
        const struct hold *hold = hold_of(pausing, c);

        if (!hold || (pausing->host ? !goes_to(c, pausing->mac) : overrun_of(pausing, c) != NULL) ||
            !(any_class
                  ? obeyed(hold) && hold->stopped.count >= SPELLS_MIN
                  : pause_class_has(pausing->class, c->notes) && (obeyed(hold) || pausing->host)))
            continue;
        c->paused_ns = max_u64(c->paused_ns, (uint64_t)fmax(hold->last_ns - hold->first_ns, 0));
        connection_note_harm(c, (double)c->paused_ns / connection_life_ns(c), "paused");
        pausing->slowed |= connection_cnps(c) &&
                           pace_shared_bps(&c->pace) < UNSLOWED_SHARE * pace_top_bps(&c->pace);
        if (!pausing->held_count++ || c->counts.data_bytes > pausing->held->counts.data_bytes)
            pausing->held = c;
    }
}

static struct pausing study(struct judgement *judgement, const struct paused_class *class,
                            size_t slowest)
{
    const struct source_trial *trial = judgement->trial;
    const struct held_time *held = &class->at[MAX(pauses_likely_rate(judgement->pauses), slowest)];
    double span_ns = held->current.until_ns - (double)class->first_ns;
    char text[ROCE_MAC_TEXT_MAX];
    struct pausing pausing = {
        .class = class,
        .mac = &trial->notes->pausers[class->pauser],
        .tap_host = trial->notes->pauser_taps[class->pauser],
        .sender = trial->plan
                      ? textf("the far end of port %u", class->pauser)
                      : textf("%s", roce_mac_format(&trial->notes->pausers[class->pauser], text)),
        .what = class->global ? "every priority" : textf("priority %u", class->priority),
        .held_ns = paused_ns(held, trial),
    };

    if (pausing.held_ns < (double)STORM_NS || span_ns > (double)trial->stop_ns ||
        pausing.held_ns >= SUSTAINED_SHARE * (double)trial->stop_ns)
        span_ns = (double)trial->stop_ns;
    pausing.share = fmin(pausing.held_ns / fmax(span_ns, 1), 1);
    pausing.host = host_of(judgement, pausing.mac);
    find_held(judgement, &pausing, false);
    if (!pausing.held)
        find_held(judgement, &pausing, true);
    return pausing;
}

static json_t *row_json(const struct pausing *pausing, size_t slowest,
                        const struct source_trial *trial)
{
    const struct paused_class *class = pausing->class;
    double least_ns = paused_ns(&class->at[ETHERNET_RATES - 1], trial);
    double most_ns = paused_ns(&class->at[slowest], trial);

    return json_pack("{ss ss? si sb sI sI s{so so so} so sI}", "sender", pausing->sender, "host",
                     pausing->host, "priority", class->priority, "global", class->global, "pauses",
                     (json_int_t) class->frames, "resumes", (json_int_t) class->resumes,
                     "paused_ns", "value", number_json(least_ns == most_ns ? most_ns : NAN), "low",
                     number_json(least_ns), "high", number_json(most_ns), "share",
                     number_json(round(pausing->share * 1000) / 1000), "connections",
                     (json_int_t)pausing->held_count);
}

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

/* Two storms on one link hold each other. Among more, the capture is of several links. */
static void judge_deadlock(struct judgement *judgement, struct pausing *all)
{
    struct pausing *one = FIND(item, all, item->storm);
    struct pausing *other = FIND(item, all,
                                 item->storm && item->class->pauser != one->class->pauser &&
                                     item->class->priority == one->class->priority);
    struct finding finding;

    if (!other || judgement->trial->notes->pauser_count != 2 || judgement->trial->notes->taps ||
        (one->host && other->host) ||
        fmin(one->storm->until_ns, other->storm->until_ns) -
                fmax(one->storm->from_ns, other->storm->from_ns) <
            (double)STORM_NS)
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

    /* A pause that was meant for the receiver would have stopped its replies. */
    return hold && !c->pace.reverse && !connection_obstacle(c) && hold->answered.count;
}

/* Whether `c` comes back from the far end: its replies start much closer than those of `near`. */
static bool is_inbound(const struct connection *c, const struct connection *near)
{
    return !memcmp(&c->flow->responder_ip, &near->flow->requester_ip, sizeof(struct roce_ip)) &&
           c->least_round_trip_ns * 2 < near->least_round_trip_ns;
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
        (judgement->trial->notes->taps && !is_at_same_tap(pausing, sender)) ||
        FIND(c, judgement->list,
             overruns(pausing, c) && c->flow->sender != sender->flow->sender &&
                 !is_inbound(c, sender)))
        return;
    hold = overrun_of(pausing, sender);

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
    } else if (pausing->host) {
        finding = check_finding(NP_BACKPRESSURE, pausing->host, evidence);
        finding.summary = textf("%s for %s of the time", finding.summary, share);
    } else if (pausing->held && !pausing->slowed && !judgement->found[RP_HEEDS_CNP]) {
        finding = check_finding(PATH_PAUSED, pausing->sender, evidence);
        finding.summary = textf("holds %s with pauses for %s of the time, and no mark slows it",
                                data_source(judgement, pausing->held), share);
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
    size_t slowest = slowest_rate(judgement);
    struct pausing *all = NULL, *worst = NULL;
    json_t *rows = json_array();

    for (size_t i = 0; i < trial->notes->pauser_count * PAUSE_PRIORITIES; i++) {
        const struct paused_class *class =
            &judgement->pauses->of[i / PAUSE_PRIORITIES][i % PAUSE_PRIORITIES];
        struct pausing pausing;

        if (!class->frames)
            continue;
        pausing = study(judgement, class, slowest);
        json_array_append_new(rows, row_json(&pausing, slowest, trial));
        if (!class->global || !class->priority)
            find_storm(APPEND(all, pausing), slowest, result);
    }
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
    if (all && !trial->notes->link_rate_bps)
        result_warning(result,
                       textf("Pause times are bounds, for links of %g Gb/s (the least "
                             "that the traffic allows) to %g Gb/s; give --link-rate "
                             "for the exact time.",
                             ethernet_bps[slowest] / 1e9, ethernet_bps[ETHERNET_RATES - 1] / 1e9));
    result_section(result, "pauses", rows);
    judgement->pausings = all;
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

static const char *headroom_evidence(const struct judgement *judgement, struct pausing *pausing)
{
    uint64_t losses = 0, after = 0, sent = 0, psns = 0, overtaken = 0;

    EACH (c, judgement->list) {
        const struct hold *hold = hold_of(pausing, c);

        if (!obeyed(hold) || !c->paused_ns || connection_obstacle(c) || c->pace.reverse)
            continue;
        losses += c->counts.losses;
        overtaken += c->counts.overtaken;
        after += MIN(hold->losses, c->counts.losses);
        sent += hold->sent_psns;
        psns += c->counts.psns + c->counts.resends;
    }
    if (pausing->host || after < SPELLS_MIN || overtaken * 4 > losses ||
        (double)after < HEADROOM_SHARE * (double)losses ||
        !beats_chance(after, losses, (double)sent / (double)psns))
        return NULL;
    return textf("%s stopped for the pauses of %s, yet %" PRIu64 " of %" PRIu64 " losses were of "
                 "packets in flight just then, which are %s of all.",
                 data_source(judgement, pausing->held), pausing->sender, after, losses,
                 percent((double)sent / (double)psns));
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
