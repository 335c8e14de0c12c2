#include "analyzer/measures/connections/pausing.h"

#define STORM_FRAMES_MIN 8U
#define SLOWEST_STORM_BPS 10e9
#define RATE_PACKETS_MIN 100U
#define UNSLOWED_SHARE 0.85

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
        if (host && !roce_ip_equal(connection_data_ip(c, false), connection_data_ip(host, false)))
            return NULL;
        host = host ? host : c;
    }
    return host ? data_sink(judgement, host) : NULL;
}

/* Its frames could have been the ones that were paused. */
const struct hold *hold_of(const struct pausing *pausing, const struct connection *c)
{
    if (pausing->tap_host && !pausing->host && !c->notes->two_taps &&
        !roce_ip_equal(pausing->tap_host, &c->flow->requester_ip) &&
        !roce_ip_equal(pausing->tap_host, &c->flow->responder_ip))
        return NULL;
    return c->holds && pausing->class->holder && !same_mac(data_mac(c, true), pausing->mac)
               ? &c->holds[pausing->class->holder - 1]
               : NULL;
}

const struct host_hold *host_hold_of(const struct pausing *pausing, const struct connection *c)
{
    return hold_of(pausing, c) && c->pace.host && c->pace.host->holds &&
                   pause_class_has(pausing->class, c->notes)
               ? &c->pace.host->holds[pausing->class->holder - 1]
               : NULL;
}

/* What its sender did in that class, if it went on under several pauses and seldom stopped. */
const struct host_hold *overrun_of(const struct pausing *pausing, const struct connection *c)
{
    const struct host_hold *hold = host_hold_of(pausing, c);

    /* A resume that the capture missed looks the same, once. */
    return hold && hold->overrun.count >= (c->counts.gaps ? SPELLS_MIN : 2) &&
                   hold->stopped.count * 2 < hold->overrun.count
               ? hold
               : NULL;
}

bool obeyed(const struct hold *hold)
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

/* Whether its frames went to the sender of the pauses, and need not have stopped for them. */
static bool passes_by(const struct pausing *pausing, const struct connection *c)
{
    return goes_to(c, pausing->mac) &&
           (hold_of(pausing, c) || (c->hold_unknown && !pause_class_has(pausing->class, c->notes)));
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
    pausing.passed_by = !pausing.held && FIND(c, judgement->list, passes_by(&pausing, c));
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

struct pausing *pausings_list(struct judgement *judgement)
{
    const struct source_trial *trial = judgement->trial;
    struct result *result = judgement->result;
    size_t slowest = slowest_rate(judgement);
    struct pausing *all = NULL;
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
    if (all && !trial->notes->link_rate_bps)
        result_warning(result,
                       textf("Pause times are bounds, for links of %g Gb/s (the least "
                             "that the traffic allows) to %g Gb/s; give --link-rate "
                             "for the exact time.",
                             ethernet_bps[slowest] / 1e9, ethernet_bps[ETHERNET_RATES - 1] / 1e9));
    if (all || !trial->plan)
        result_section(result, "pauses", rows);
    else
        json_decref(rows);
    return all;
}
