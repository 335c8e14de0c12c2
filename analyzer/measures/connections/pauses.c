#include "analyzer/measures/connections/pauses.h"

#include "analyzer/source/retimed.h"

#define LINE_RATE_MIN_BPS 20e9
#define FULL_LINK_ERROR 0.02
#define CONNECTIONS_HELD_MAX 2048U
/* A pause takes the link's round trip to show at the capture point, and so does its end. */
#define ECHO_NS (50 * NS_PER_US)
#define REACTION_NS 2000U
#define STOP_PACKETS 4.0 /* a shorter gap is no stop */
/* On a longer link a sender still stops, only later. */
#define LINK_ROUND_TRIP_MAX_NS (20 * NS_PER_US)

/* At most how long the round trip of the link that a pause came on is. */
static uint64_t link_round_trip_ns(const struct connection *c)
{
    return min_u64(c->round_trip_ns.count ? c->least_round_trip_ns : TIME_NEVER,
                   LINK_ROUND_TRIP_MAX_NS);
}

static bool fills_a_link(const struct pauses *pauses)
{
    return pauses->peak_bps >= LINE_RATE_MIN_BPS &&
           is_ethernet_rate(pauses->peak_bps, FULL_LINK_ERROR);
}

size_t pauses_likely_rate(const struct pauses *pauses)
{
    return ethernet_carrying(fills_a_link(pauses) ? pauses->peak_bps
                                                  : fmax(pauses->peak_bps, USUAL_BPS));
}

/* A frame replaces what was left of the one before it. */
static void renew(struct held_time *held, double now_ns, double pause_ns, uint64_t data_frames)
{
    struct pause_spell *current = &held->current;

    if (!current->frames || now_ns > current->until_ns) {
        if (pause_ns == 0)
            return;
        held->earlier_ns += spell_ns(current);
        held->previous = *current;
        *current = (struct pause_spell){ .from_ns = now_ns, .data_before = data_frames };
    }
    current->frames++;
    current->data_frames = data_frames - current->data_before;
    current->until_ns = now_ns;
    if (spell_ns(current) > spell_ns(&held->longest))
        held->longest = *current;
    current->until_ns += pause_ns;
    if (pause_ns == 0)
        current->frames = 0;
}

static uint64_t felt_until_ns(const struct paused_class *class, size_t rate)
{
    return (uint64_t) class->at[rate].current.until_ns + ECHO_NS;
}

void pauses_see(struct pauses *pauses, const struct source_trial *trial,
                const struct record *record)
{
    struct paused_class *class = &pauses->of[record->port][record->opcode];
    size_t likely = pauses_likely_rate(pauses);

    if (!class->frames && record->aux) {
        class->first_ns = record->time_ns;
        class->pauser = record->port;
        class->priority = record->opcode;
        class->global = record->syndrome;
        if (pauses->holder_count < HOLDERS_MAX && !(class->global && class->priority)) {
            pauses->holders[pauses->holder_count++] = class;
            class->holder = pauses->holder_count;
        }
    }
    class->latest_ns = record->time_ns;
    *(record->aux ? &class->frames : &class->resumes) += 1;
    for (size_t rate = 0; rate < ETHERNET_RATES; rate++)
        renew(&class->at[rate], (double)record->time_ns,
              (double)record->aux * PAUSE_QUANTUM_BITS * 1e9 / pause_link_bps(trial, rate),
              pauses->data_frames);
    if (class->frames && !class->holder && !(class->global && class->priority))
        pauses->unfollowed_ns = max_u64(pauses->unfollowed_ns, felt_until_ns(class, likely));
    pauses->watch_ns = pauses->unfollowed_ns;
    for (size_t i = 0; i < pauses->holder_count; i++)
        pauses->watch_ns = max_u64(pauses->watch_ns, felt_until_ns(pauses->holders[i], likely));
}

/* Returns whether the spell is new to the count. */
static bool count_spell(struct spell_count *count, double from_ns)
{
    if (count->count && count->from_ns >= from_ns)
        return false;
    *count = (struct spell_count){ count->count + 1, from_ns };
    return true;
}

/* A switch that lacks headroom drops what was in flight when it paused, or left just after. */
static void follow_window(struct hold *hold, const struct connection *c,
                          const struct pause_spell *spell, double now_ns)
{
    struct psn_hole *window = &hold->sent[hold->met.count % HOLD_WINDOWS];

    if (count_spell(&hold->met, spell->from_ns)) {
        int64_t in_flight = (int64_t)((double)link_round_trip_ns(c) * pace_top_bps(&c->pace) /
                                      (8e9 * c->largest_packet_bytes));
        int64_t first = c->last - MIN(in_flight, c->last - c->acknowledged);

        hold->sent_psns += (uint64_t)(c->last - MAX(first, MIN(window->last, c->last)));
        window = &hold->sent[hold->met.count % HOLD_WINDOWS];
        *window = (struct psn_hole){ first, c->last };
    }
    if ((double)c->last_data_ns < spell->until_ns && (double)c->last_data_ns < now_ns &&
        c->last > window->last) {
        hold->sent_psns += (uint64_t)(c->last - window->last);
        window->last = c->last;
    }
    hold->distinct_psns += (uint64_t)MAX(window->last - MAX(window->first, hold->top), 0);
    hold->top = MAX(hold->top, window->last);
}

/* Whether the pause surely holds, and began longer ago than a sender can take to learn of it. */
static bool is_deep(const struct pause_spell *spell, const struct connection *c,
                    const struct source_trial *trial, double now_ns)
{
    uint64_t grace_ns = link_round_trip_ns(c) + REACTION_NS;

    return now_ns < spell->until_ns &&
           now_ns - spell->from_ns > (double)(grace_ns + 2 * trial->resolution_ns);
}

static const struct pause_spell *ended_spell(const struct held_time *held, double now_ns)
{
    return now_ns >= held->current.until_ns ? &held->current : &held->previous;
}

static bool stopped_for(const struct pause_spell *ended, double before_ns, double now_ns)
{
    return spell_ns(ended) > 0 && before_ns < ended->until_ns + ECHO_NS &&
           now_ns - before_ns >= spell_ns(ended) / 2;
}

/*
 * A sender that is limited to one Ethernet's speed may be on a faster link, where a pause is
 * shorter. Returns the pause, at such a rate, for which it has just stopped; or NULL.
 */
static const struct pause_spell *briefer_stop(const struct paused_class *class, size_t rate,
                                              double before_ns, const struct record *record)
{
    double now_ns = (double)record->time_ns;

    if (now_ns - before_ns < STOP_PACKETS * record->wire_bytes * 8e9 / ethernet_bps[rate])
        return NULL;
    while (++rate < ETHERNET_RATES) {
        const struct pause_spell *spell = &class->at[rate].current;

        if (now_ns >= spell->until_ns && now_ns < spell->until_ns + LINK_ROUND_TRIP_MAX_NS &&
            stopped_for(spell, fmax(before_ns, spell->from_ns), now_ns))
            return spell;
    }
    return NULL;
}

static void follow_host(struct host_pace *host, const struct paused_class *class, size_t rate,
                        bool deep, const struct record *record)
{
    const struct pause_spell *ended = ended_spell(&class->at[rate], (double)record->time_ns);
    bool data = roce_is(record->opcode, ROCE_HAS_PAYLOAD);
    struct host_hold *hold;

    if (!host->holds)
        host->holds = TRIAL_ARRAY(struct host_hold, HOLDERS_MAX);
    hold = &host->holds[class->holder - 1];
    if (deep)
        count_spell(data ? &hold->overrun : &hold->answered, (double)class->latest_ns);
    if (!data)
        return;
    hold->deep_frames += deep;
    /* A sender that obeys goes on once it may. One that waits for a timeout does not. */
    if (stopped_for(ended, fmax(hold->data_ns, ended->from_ns), (double)record->time_ns) &&
        (double)record->time_ns < ended->until_ns + 2 * ECHO_NS)
        count_spell(&hold->stopped, ended->from_ns);
    if ((ended = briefer_stop(class, rate, hold->data_ns, record)))
        count_spell(&hold->stopped, ended->from_ns);
    hold->data_ns = (double)record->time_ns;
}

static void see_data(struct hold *hold, struct connection *c, const struct held_time *held,
                     double now_ns)
{
    const struct pause_spell *ended = ended_spell(held, now_ns);
    double total_ns = held_until(held, now_ns), before_ns = (double)c->last_payload_ns;

    if (!c->last_payload_ns)
        hold->first_ns = total_ns;
    c->pace.broken |= total_ns > hold->last_ns && now_ns > before_ns;
    hold->last_ns = total_ns;
    if (c->last_payload_ns && stopped_for(ended, before_ns, now_ns)) {
        count_spell(&hold->stopped, ended->from_ns);
        c->pace.broken = true;
    }
}

void pauses_see_frame(struct pauses *pauses, struct connection *c, const struct source_trial *trial,
                      const struct record *record)
{
    bool data = roce_is(record->opcode, ROCE_HAS_PAYLOAD) && record->opcode != ROCE_CNP;
    double now_ns = (double)record->time_ns;
    size_t likely, sure;

    if (record->flags & RECORD_RETIMED || (!c->holds && !data)) {
        c->pace.broken = true;
        return;
    }
    if (!c->holds && pauses->connections_held == CONNECTIONS_HELD_MAX) {
        c->pace.broken = c->hold_unknown = true;
        return;
    }
    c->hold_unknown |= data && c->last_payload_ns < pauses->unfollowed_ns;
    if (!c->holds) {
        c->holds = TRIAL_ARRAY(struct hold, HOLDERS_MAX);
        pauses->connections_held++;
    }
    if (pace_top_bps(&c->pace) > pauses->peak_bps)
        pauses->peak_bps = pace_top_bps(&c->pace);
    likely = pauses_likely_rate(pauses);
    sure = fills_a_link(pauses) ? likely : ETHERNET_RATES - 1;
    for (size_t i = 0; i < pauses->holder_count; i++) {
        const struct held_time *held = &pauses->holders[i]->at[likely];
        const struct pause_spell *certain = &pauses->holders[i]->at[sure].current;
        struct hold *hold = &c->holds[i];

        if (c->last_payload_ns && (double)c->last_payload_ns >= held->current.until_ns + ECHO_NS)
            continue;
        if (c->counts.data_bytes)
            follow_window(hold, c, &held->current, now_ns);
        if (data)
            see_data(hold, c, held, now_ns);
        if (c->pace.host && record->opcode != ROCE_CNP &&
            pause_class_has(pauses->holders[i], &trial->notes->flows[record->flow]))
            follow_host(c->pace.host, pauses->holders[i], likely,
                        is_deep(certain, c, trial, now_ns), record);
    }
}

void pauses_see_loss(const struct pauses *pauses, struct connection *c, int64_t position)
{
    for (size_t i = 0; c->holds && i < pauses->holder_count; i++) {
        struct hold *hold = &c->holds[i];
        bool within = false;

        for (const struct psn_hole *sent = hold->sent; sent < hold->sent + HOLD_WINDOWS; sent++)
            within |= position > sent->first && position <= sent->last;
        hold->losses += within;
    }
}
