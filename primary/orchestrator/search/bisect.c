/* Confirms one suspect, and bisects senders, QPs and MTU down to its smallest trigger. */
#include "primary/orchestrator/search/diagnosis.h"

#define CLEAR_WIDTH 0.25 /* a figure with a wider interval may neither depart nor be in order */

enum probe_outcome {
    SHOWS,
    CLEARS,  /* the key was measured, and is in order */
    UNCLEAR, /* the trial says nothing of the key */
};

struct bisection {
    struct search *search;
    struct suspect *suspect;
    struct scale scale;     /* the smallest so far that shows the fault */
    struct trial_size seen; /* the size of the last trial, as the device saw it */
    bool adaptive; /* no one trial shows it, so each probe is the role's search for that key */
};

/* A trial that was aimed at a faulty limit may go only a little past it, which clears nothing. */
static bool exceeds_fault(const struct bisection *b, double low)
{
    const struct measurement *fault = measurement_find(
        b->search->steps[b->suspect->step].result->last->measurements, b->suspect->key);

    return isfinite(low) && !(fault && isfinite(fault->high) &&
                              low <= fault->high * (1 + b->search->testbed.tolerance / 2));
}

static enum probe_outcome outcome_of(struct bisection *b, const struct search_result *trial)
{
    const struct measurement *m = measurement_find(trial->measurements, b->suspect->key);
    enum probe_outcome outcome = UNCLEAR;

    if (search_shows(trial, b->suspect->key))
        outcome = SHOWS;
    else if (m && m->value.kind)
        outcome = m->high - m->low > CLEAR_WIDTH * m->value.number && m->low > 0 ? UNCLEAR : CLEARS;
    else if (m && isinf(m->high) && exceeds_fault(b, m->low) && !b->search->minimal_qps)
        outcome = CLEARS;
    if (outcome != UNCLEAR || !b->adaptive)
        b->seen = trial->size;
    return outcome;
}

static enum probe_outcome search_again(struct bisection *b)
{
    struct search *search = b->search;
    size_t from = search->step_count;
    enum probe_outcome outcome = UNCLEAR;

    search->only_keys = &(struct text_list){ .text = b->suspect->key };
    search_role(search, b->suspect->role);
    search->only_keys = NULL;
    for (size_t step = from; outcome != SHOWS && step < search->step_count; step++) {
        enum probe_outcome own = outcome_of(b, search->steps[step].result->last);

        outcome = own == UNCLEAR ? outcome : own;
    }
    return outcome;
}

/* `varies` is what has been lowered to `size`, or NULL for the first repetition. */
static enum probe_outcome probe(struct bisection *b, struct scale scale, const char *varies,
                                uint32_t size, bool adaptive)
{
    const struct suspect *suspect = b->suspect;
    const char *purpose = !varies ? textf("%s again", suspect->key)
                          : size  ? textf("%s with %s at %u", suspect->key, varies, size)
                                  : textf("%s with the fewest %s", suspect->key, varies);

    b->search->scale = scale;
    b->search->tags = (struct trial_tags){ .probe = suspect->key,
                                           .device = suspect->device,
                                           .peers = suspect->peers,
                                           .varies = varies,
                                           .drawn = !varies,
                                           .lean = b->search->minimal_qps };
    return adaptive ? search_again(b)
                    : outcome_of(b, search_repeat(b->search, suspect->step, purpose)->last);
}

/* Lowers `size`, a member of b->scale. `seen` is the same member of b->seen. */
static void lower(struct bisection *b, uint32_t *size, const uint32_t *seen, const char *name)
{
    uint32_t showing = *size, hiding = 0;
    bool unclear = false; /* what the probe at `hiding` said */

    for (bool first = true; showing > hiding + 1; first = false) {
        *size = first ? 0 : hiding + (showing - hiding) / 2;

        enum probe_outcome outcome = probe(b, b->scale, name, *size, b->adaptive);

        if (outcome == SHOWS) {
            showing = *size;
        } else {
            hiding = first ? *seen : *size;
            unclear = outcome == UNCLEAR;
        }
    }
    /* A trial that was aimed at the faulty value may miss the healthy one; a search aims anew. */
    *size = hiding;
    if (unclear && !b->adaptive && hiding < showing)
        unclear = probe(b, b->scale, name, hiding, true) != CLEARS;
    if (!unclear && hiding && hiding < showing)
        b->suspect->trigger = textf("%s >= %u", name, showing);
    *size = showing;
}

/* Small packets are the dearest to test, so it stops at the first MTU that clears the device. */
static void lower_mtu(struct bisection *b, uint32_t showing_bytes)
{
    enum probe_outcome outcome = SHOWS;
    struct scale scale = b->scale;

    for (uint32_t mtu = showing_bytes / 2; outcome == SHOWS && mtu >= SEARCH_MTU_MIN_BYTES;
         mtu /= 2) {
        if (!search_can_measure(b->search, b->suspect->key, mtu))
            return;
        scale.mtu_bytes = mtu;
        outcome = probe(b, scale, "mtu", mtu, b->adaptive);
        /* Another MTU may not suit the trial as it was aimed; then the search aims anew. */
        if (outcome == UNCLEAR && !b->adaptive)
            outcome = probe(b, scale, "mtu", mtu, true);
        if (outcome == CLEARS)
            b->suspect->trigger = textf("mtu >= %u", 2 * mtu);
    }
}

/* Whether its trials open several QPs or senders, unless `minimal_qps` is set. */
static bool has_minimal_form(const char *key)
{
    static const enum parameter_id ids[] = {
        RP_FIRST_CUT,  RP_ALPHA_HALF_LIFE, RP_DECREASE_PERIOD, RP_INCREASE_PERIOD,
        RP_BYTE_RESET, RP_AI_RATE,         RP_HAI_RATE,        RP_CLAMP_TARGET,
        RP_MIN_RATE,   RP_CONTROLLER,      RP_ACK_TIMEOUT,     CP_RATE,
        CP_SCHEDULER
    };

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        if (text_is(key, parameter_key(ids[i])))
            return true;
    return false;
}

static struct bisection bisection_of(struct search *search, struct suspect *suspect)
{
    return (struct bisection){ search, suspect, search->steps[suspect->step].request->scale,
                               suspect->size, suspect->adaptive };
}

void search_trigger(struct search *search, struct suspect *suspect)
{
    struct bisection bisection = bisection_of(search, suspect), *b = &bisection;
    uint32_t mtu_bytes = b->seen.mtu_bytes;

    lower(b, &b->scale.senders, &b->seen.senders, "senders");
    lower(b, &b->scale.qps, &b->seen.qps, "qps");

    struct trial_size own = b->seen;

    lower_mtu(b, mtu_bytes);
    if (b->scale.qps || !has_minimal_form(b->suspect->key))
        return;

    /* The fault showed with no idle QP at all, so a trigger may lie below the trial's size. */
    b->scale.qps = own.qps;
    b->adaptive = b->search->minimal_qps = true;
    if (b->suspect->role == ROLE_CP && !b->scale.senders) {
        b->scale.senders = own.senders;
        lower(b, &b->scale.senders, &b->seen.senders, "senders");
    }
    lower(b, &b->scale.qps, &b->seen.qps, "qps");
    b->search->minimal_qps = false;
}

void search_confirm(struct search *search, struct suspect *suspect)
{
    struct bisection b = bisection_of(search, suspect);
    enum probe_outcome outcome = probe(&b, b.scale, NULL, 0, false);

    if (outcome == UNCLEAR) {
        b.adaptive = true;
        outcome = probe(&b, b.scale, NULL, 0, true);
    }
    suspect->confirmed = outcome == SHOWS;
    suspect->adaptive = b.adaptive;
    suspect->size = b.seen;
}
