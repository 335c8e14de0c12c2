/* Confirms one suspect, and bisects senders, QPs and MTU down to its smallest trigger. */
#include <stdio.h>

#include "primary/orchestrator/search/diagnosis.h"

#define MTU_MIN_BYTES 256U

enum outcome {
    PENDING,
    SHOWS,
    CLEARS,  /* the key was measured, and is in order */
    UNCLEAR, /* the trial says nothing of the key */
};

struct chase {
    struct search *search;
    const struct suspect *suspect;
    struct scale scale; /* the smallest so far that shows the fault */
    const json_t *seen; /* the size of the last trial, as the device saw it */
    bool adaptive;      /* no one trial shows it, so each probe is the role's search for that key */
};

static enum outcome outcome_of(struct chase *chase, const json_t *result)
{
    const json_t *trial = search_last_trial(result);
    const char *key = chase->suspect->key;
    const json_t *bound = json_object_get(json_object_get(trial, "undetermined"), key);
    enum outcome outcome = UNCLEAR;

    if (json_object_get(json_object_get(trial, "shows"), key))
        outcome = SHOWS;
    else if (search_measured(trial, key) ||
             (json_object_get(bound, "low") && !json_object_get(bound, "high") &&
              !chase->search->lean))
        outcome = CLEARS;
    if (outcome != UNCLEAR || !chase->adaptive)
        chase->seen = json_object_get(trial, "scale");
    return outcome;
}

static enum outcome search_again(struct chase *chase)
{
    struct search *search = chase->search;
    const char *const *wanted = search->keys;
    size_t from = search_mark(search);
    enum outcome outcome = UNCLEAR;

    search->keys = (const char *const[]){ chase->suspect->key, NULL };
    search_role(search, chase->suspect->role);
    search->keys = wanted;
    if (search->scenario)
        return PENDING;
    for (size_t step = from; outcome != SHOWS && step < search_mark(search); step++) {
        enum outcome own = outcome_of(chase, json_array_get(search->results, step));

        outcome = own == UNCLEAR ? outcome : own;
    }
    return outcome;
}

/* `varies` is the dimension that is being lowered, or NULL for the first repetition. */
static enum outcome probe(struct chase *chase, struct scale scale, const char *varies,
                          uint32_t size, bool adaptive)
{
    const struct suspect *suspect = chase->suspect;
    char what[48] = "again";

    chase->search->scale = scale;
    search_stand(chase->search,
                 json_pack("{ss ss sO* ss* sb sb sb}", "probe", suspect->key, "device",
                           suspect->device, "peers", suspect->peers, "varies", varies, "drawn",
                           !varies, "searches", adaptive, "lean", chase->search->lean));
    if (adaptive)
        return search_again(chase);
    if (varies)
        snprintf(what, sizeof(what), size ? "with %s at %u" : "with the fewest %s", varies, size);

    const json_t *result = search_repeat(chase->search, suspect->step, "%s %s", suspect->key, what);

    return result ? outcome_of(chase, result) : PENDING;
}

static uint32_t seen_size(const struct chase *chase, const char *name)
{
    return (uint32_t)json_integer_value(json_object_get(chase->seen, name));
}

/* Lowers one member of chase->scale. False if the search must return. */
static bool bisect(struct chase *chase, uint32_t *size, const char *name)
{
    uint32_t showing = *size, hiding = 0;

    for (bool first = true; showing > hiding + 1; first = false) {
        *size = first ? 0 : hiding + (showing - hiding) / 2;

        enum outcome outcome = probe(chase, chase->scale, name, *size, chase->adaptive);

        if (outcome == PENDING)
            return false;
        if (outcome == SHOWS)
            showing = *size;
        else
            hiding = first ? seen_size(chase, name) : *size;
    }
    *size = showing;
    return true;
}

/* Another MTU may not suit the trial as it was aimed; then the search aims anew. */
static enum outcome probe_mtu(struct chase *chase, uint32_t mtu_bytes)
{
    struct scale scale = chase->scale;

    scale.mtu_bytes = mtu_bytes;

    enum outcome outcome = probe(chase, scale, "mtu", mtu_bytes, chase->adaptive);

    return outcome == UNCLEAR && !chase->adaptive ? probe(chase, scale, "mtu", mtu_bytes, true)
                                                  : outcome;
}

/* Small packets are the dearest to test, so it stops at the first MTU that clears the device. */
static bool lower_mtu(struct chase *chase, uint32_t showing_bytes)
{
    enum outcome outcome = SHOWS;

    for (uint32_t mtu = showing_bytes / 2; outcome == SHOWS && mtu >= MTU_MIN_BYTES; mtu /= 2)
        outcome = probe_mtu(chase, mtu);
    return outcome != PENDING;
}

static bool has_lean_form(const char *key)
{
    static const char *const keys[] = {
        "rp.first_cut", "rp.alpha_half_life", "rp.decrease_period", "rp.ack_timeout",
        "cp.rate",      "cp.scheduler",
    };

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        if (!strcmp(key, keys[i]))
            return true;
    return false;
}

/* The fault showed with no idle QP at all, so a trigger could lie below the trial's own size. */
static bool bisect_lean(struct chase *chase, struct scale own)
{
    bool by_senders = chase->suspect->role == ROLE_CP && !chase->scale.senders;

    chase->scale.qps = own.qps;
    if (by_senders)
        chase->scale.senders = own.senders;
    chase->adaptive = chase->search->lean = true;

    bool done = (!by_senders || bisect(chase, &chase->scale.senders, "senders")) &&
                bisect(chase, &chase->scale.qps, "qps");

    chase->search->lean = false;
    return done;
}

static bool narrow_down(struct chase *chase)
{
    uint32_t mtu_bytes = seen_size(chase, "mtu");

    if (!bisect(chase, &chase->scale.senders, "senders") ||
        !bisect(chase, &chase->scale.qps, "qps"))
        return false;

    struct scale own = { .qps = seen_size(chase, "qps"), .senders = seen_size(chase, "senders") };

    return lower_mtu(chase, mtu_bytes) &&
           (chase->scale.qps || !has_lean_form(chase->suspect->key) || bisect_lean(chase, own));
}

enum pursuit search_pursue(struct search *search, const struct suspect *suspect, bool narrow)
{
    struct chase chase = { search, suspect, search_scale_of(search, suspect->step), NULL, false };
    enum outcome outcome = probe(&chase, chase.scale, NULL, 0, false);

    if (outcome == UNCLEAR) {
        chase.adaptive = true;
        outcome = probe(&chase, chase.scale, NULL, 0, true);
    }
    if (outcome != SHOWS)
        return outcome == PENDING ? PURSUIT_PENDING : PURSUIT_DROPPED;
    return !narrow || narrow_down(&chase) ? PURSUIT_CONFIRMED : PURSUIT_PENDING;
}
