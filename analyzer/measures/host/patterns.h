/* The five patterns by which a host, and not the fabric, is found to slow its requests. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/measures/host/team.h"
#include "analyzer/trust/invariant.h"

#define INVARIANTS_LAYERS                                                                          \
    (INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED | INVARIANT_LINK_RATE |                        \
     INVARIANT_TIMED_TO_COMPLETION)

#define PATTERN_REQUESTS_MIN 6U
#define PATTERN_DOMINATES 0.5 /* of the total */

enum reading {
    READING_NONE, /* the team is no test of the pattern */
    READING_CLEAR,
    READING_DOUBT,
    READING_SHOWN
};

/* The caller owns the texts. */
struct sighting {
    enum reading reading;
    const char *doubt;
    enum layer_name layer;
    json_t *summary, *evidence;
    const char *next;
};

#define SIGHTING_NONE ((struct sighting){ .reading = READING_NONE })
#define SIGHTING_CLEAR ((struct sighting){ .reading = READING_CLEAR })
#define SIGHTING_DOUBT(why) ((struct sighting){ .reading = READING_DOUBT, .doubt = (why) })
#define SIGHTING_TOO_FEW SIGHTING_DOUBT("too few requests completed; run for longer")

/* The settings in which two teams may differ and still be compared. */
enum knob {
    KNOB_WORKERS = 1 << 0, /* and QPs */
    KNOB_BATCHING = 1 << 1,
    KNOB_LOOP = 1 << 2, /* and depth */
};

bool teams_differ_only_in(const struct team *a, const struct team *b, unsigned knobs);

static inline struct phrase pattern_time(double ns)
{
    return quantity_phrase(ns, "ns");
}

static inline struct phrase pattern_rate(const struct team *team, double rate)
{
    return quantity_phrase(rate * team->message_bits, "bit/s");
}

/* Each reads one team, against those of its trial that differ from it in one setting. */
struct sighting sight_contention(const struct teams *teams, const struct team *team);
struct sighting sight_queue_wait(const struct teams *teams, const struct team *team);
struct sighting sight_tail(const struct teams *teams, const struct team *team);
struct sighting sight_completion(const struct teams *teams, const struct team *team);
struct sighting sight_batching(const struct teams *teams, const struct team *team);

void patterns_judge(const struct teams *teams, struct result *result);

/* Only the patterns that take two teams, for teams that have each been judged alone. */
void patterns_compare(const struct teams *teams, struct result *result);

/* The key of each pattern, up to a NULL. */
const char *patterns_key(size_t index);
