/* The five patterns by which a host, and not the fabric, is found to slow its requests. */
#pragma once

#include "analyzer/core/result.h"
#include "analyzer/measures/host/worker_group.h"

#define INVARIANTS_LAYERS                                                                          \
    (INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED | INVARIANT_LINK_RATE |                        \
     INVARIANT_TIMED_TO_COMPLETION)

#define PATTERN_REQUESTS_MIN 6U
#define PATTERN_POST_GROWTH 3
#define PATTERN_POST_GROWTH_MIN_NS 250 /* a cache line that moves between cores costs less */
#define PATTERN_GAIN_MIN 1.2
#define PATTERN_DOMINATES 0.5 /* of the total */

/* From the least grave to the most. */
enum match_outcome {
    MATCH_NO_TEST, /* these workers are no test of the pattern */
    MATCH_RULED_OUT,
    MATCH_IN_DOUBT,
    MATCH_SHOWN
};

struct pattern_match {
    enum match_outcome outcome;
    const char *doubt;
    /* Of a pattern that is shown: */
    enum layer_name layer;
    const char *summary, *evidence, *remedy;
};

#define NO_TEST ((struct pattern_match){ .outcome = MATCH_NO_TEST })
#define RULED_OUT ((struct pattern_match){ .outcome = MATCH_RULED_OUT })
#define IN_DOUBT(why) ((struct pattern_match){ .outcome = MATCH_IN_DOUBT, .doubt = (why) })
#define TOO_FEW_REQUESTS IN_DOUBT("too few requests completed; run for longer")

static inline const char *throughput_text(const struct worker_group *group)
{
    return quantity(group->rate.value * group->message_bits, "bit/s");
}

static inline const char *offered_text(const struct worker_group *group)
{
    return quantity(group->offered_rate * group->message_bits, "bit/s");
}

static inline double most_in_flight(const struct worker_group *group)
{
    return (double)group->conf.depth * group->conf.qps;
}

/* Each reads one group, against those of its trial that differ from it in one setting. */
struct pattern_match match_contention(const struct worker_group *all,
                                      const struct worker_group *group);
struct pattern_match match_queue_wait(const struct worker_group *all,
                                      const struct worker_group *group);
struct pattern_match match_tail(const struct worker_group *all, const struct worker_group *group);
struct pattern_match match_completion(const struct worker_group *all,
                                      const struct worker_group *group);
struct pattern_match match_batching(const struct worker_group *all,
                                    const struct worker_group *group);

void patterns_judge(const struct worker_group *all, struct result *result);

/* For the points of a sweep, each judged alone already: the patterns that compare two groups. */
void patterns_compare_points(const struct worker_group *all, struct result *result);

/* The key of each pattern, up to a NULL. */
const char *patterns_key(size_t index);
