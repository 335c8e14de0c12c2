/* A check is one rule of the RC transport, with the events that put it to the test. */
#pragma once

#include "analyzer/core/judged.h"
#include "analyzer/core/measure.h"
#include "common/roce/psn.h"

#define CHECK_VERBS 3 /* enum roce_verb */

/* Where a rule was tested. `psn` is what the device said, and `due_psn` what was at issue. */
struct check_event {
    uint64_t time_ns;
    uint32_t flow, psn, due_psn;
    enum roce_verb verb;
};

struct check {
    uint64_t held[CHECK_VERBS];
    uint64_t breaches, doubts;
    struct check_event first_breach, first_doubt;
    const char *waived;  /* why the rule does not bind this device, or NULL */
    const char *unclear; /* why its events were set aside, or NULL */
};

static inline void check_hold(struct check *check, struct check_event event)
{
    check->held[event.verb]++;
}

static inline uint64_t check_held_count(const struct check *check)
{
    return check->held[ROCE_VERB_WRITE] + check->held[ROCE_VERB_SEND] + check->held[ROCE_VERB_READ];
}

static inline void check_breach(struct check *check, struct check_event event)
{
    if (!check->breaches++)
        check->first_breach = event;
}

/* A breach that a loss on the path or a stall could mimic. It counts only if it is usual. */
static inline void check_doubt(struct check *check, struct check_event event)
{
    if (!check->doubts++)
        check->first_doubt = event;
}

static inline void check_waive(struct check *check, const char *reason)
{
    *check = (struct check){ .waived = reason };
}

static inline void check_decide(struct check *check, bool held, struct check_event event)
{
    (held ? check_hold : check_breach)(check, event);
}

static inline enum roce_verb check_verb(uint8_t opcode)
{
    if (roce_is(opcode, ROCE_IS_READ))
        return ROCE_VERB_READ;
    return roce_is(opcode, ROCE_IS_SEND) ? ROCE_VERB_SEND : ROCE_VERB_WRITE;
}

/*
 * Writes one side's checks as flags, with any finding, a table and the headline. `checks` goes by
 * enum parameter_id, and `flow` names the device.
 */
void checks_report(const struct check *checks, enum side side, uint32_t flow,
                   struct result *result);

/* Forgets the breaches that a lost or overtaken frame could mimic, and if so told, the doubts. */
void checks_excuse(struct check *checks, bool doubts_too);

/* When the tester stopped listening. */
uint64_t checks_end_ns(const struct source_trial *trial);
