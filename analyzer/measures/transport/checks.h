/* A check is one rule of the RC transport, with the events that put it to the test. */
#pragma once

#include "analyzer/core/result.h"
#include "common/plan/plan.h"

#define CHECK_VERBS 3 /* enum roce_verb */

struct check_rule {
    const char *key;
    const char *help;    /* the rule */
    const char *absent;  /* why it is undetermined when no event came */
    const char *summary; /* of a breach; follows the device's name */
    const char *next;
};

/* Where a rule was put to the test. `psn` is what the device said, and `due_psn` what was at issue.
 */
struct check_event {
    uint64_t time_ns;
    uint32_t flow, psn, due_psn;
    enum roce_verb verb;
};

struct check {
    uint64_t held[CHECK_VERBS];
    uint64_t breaches, doubts;
    struct check_event first_breach, first_doubt;
};

static inline void check_hold(struct check *check, struct check_event event)
{
    check->held[event.verb]++;
}

static inline void check_breach(struct check *check, struct check_event event)
{
    if (!check->breaches++)
        check->first_breach = event;
}

/* A breach that a loss on the path or a stall could mimic. It counts only if it is the rule. */
static inline void check_doubt(struct check *check, struct check_event event)
{
    if (!check->doubts++)
        check->first_doubt = event;
}

static inline enum roce_verb check_verb(uint8_t opcode)
{
    if (roce_is(opcode, ROCE_IS_READ))
        return ROCE_VERB_READ;
    return roce_is(opcode, ROCE_IS_SEND) ? ROCE_VERB_SEND : ROCE_VERB_WRITE;
}

/* Writes each check as a flag, any finding, a table and the headline. `flow` names the device. */
void checks_report(const struct check_rule *rules, const struct check *checks, size_t count,
                   enum side side, uint32_t flow, struct result *result);

/* When the tester stopped listening. */
uint64_t checks_end_ns(const struct source_trial *trial);
