/*
 * The one table of device parameters and findings. A parameter's row serves `model.KEY`,
 * `declared.KEY` and `measured`; all other code names it by its id.
 */
#pragma once

#include "common/config/key.h"
#include "common/config/roles.h"
#include "common/config/symptoms.h"

enum parameter_id {
    NP_CNP_INTERVAL,
    NP_LIMITER_SCOPE,
    NP_CNP_CAPACITY,
    NP_CNP_ON_NAK,
    NP_NAK_LATENCY,
    NP_DRAIN_RATE,
    NP_REORDER_WINDOW,
    RP_CONTROLLER,
    RP_TARGET_RTT,
    RP_FIRST_CUT,
    RP_DECREASE_PERIOD,
    RP_ALPHA_HALF_LIFE,
    RP_INCREASE_PERIOD,
    RP_BYTE_RESET,
    RP_AI_RATE,
    RP_HAI_RATE,
    RP_MIN_RATE,
    RP_CLAMP_TARGET,
    RP_LIMITER_SCOPE,
    RP_NAK_REACTION,
    RP_ACK_TIMEOUT,
    RP_RECOVERY,
    RP_ETS_LATENCY,
    RP_HEEDS_PAUSE,
    CP_RATE,
    CP_BUFFER,
    CP_KMIN,
    CP_KMAX,
    CP_PMAX,
    CP_MARK_POINT,
    CP_SCHEDULER,
    CP_XOFF,
    CP_HEADROOM,
    PARAMETER_COUNT,
    /* Checks, which a device passes or fails. They cannot be set or declared. */
    NP_SENDS_CNP = PARAMETER_COUNT,
    RP_HEEDS_CNP,
    RP_DCQCN,
    RP_USES_IDLE_BANDWIDTH,
    RP_ISOLATES_LOSS,
    CP_MARKING,
    CP_ECN_FIELD,
    /* Go-back-N at a responder, and then at a requester. A run reports them in this order. */
    NP_ANSWERS_REQUESTS,
    NP_NAKS_GAP,
    NP_NAK_NAMES_GAP,
    NP_NAKS_ONCE,
    NP_ACKS_IN_ORDER,
    NP_NAKS_REORDERING,
    NP_DROPS_BAD_ICRC,
    NP_ACKS_DUPLICATES,
    NP_REPLAYS_READS,
    NP_WRAPS_PSN,
    NP_RNR_CODE_AS_SET,
    RP_HEEDS_NAK,
    RP_RESUMES_AT_NAK,
    RP_REREADS_REMAINDER,
    RP_RESENDS_ALL,
    RP_RESENDS_ON_TIMEOUT,
    RP_RECOVERS_LOST_RESEND,
    RP_USES_ALL_RETRIES,
    RP_WAITS_OUT_RNR,
    /* What only a capture reports. */
    NP_RNR_STALL,
    NP_FATAL_NAK,
    NP_GO_BACK_N,
    RP_GO_BACK_N,
    RP_RESEND_LADDER,
    PATH_HOP_LIMIT,
    PATH_MTU,
    PATH_UNANSWERED,
    PATH_ICRC,
    PATH_PAUSE_STORM,
    NP_BACKPRESSURE,
    PATH_PAUSED,
    PATH_GLOBAL_PAUSE,
    PATH_DEADLOCK,
    PATH_LOSS,
    PATH_OUTAGE,
    PATH_REORDERING,
    PATH_SLOW_FLOW,
    RP_PSN_MISUSE,
    PARAMETER_ROWS,
};

/* What a diagnosis holds a parameter against when nothing is declared. */
enum harmless {
    HARMLESS_ANY,
    HARMLESS_DEFAULT,   /* only the default does no harm */
    HARMLESS_LINK_RATE, /* anything from the link's rate up */
};

struct parameter {
    struct key key; /* its name and help; of a parameter, also how to parse and store it */
    enum role role;
    unsigned causes; /* a bit for each symptom on whose track it is tested */
    enum harmless harmless;
    bool of_cnps; /* it acts only on a NIC that sends CNPs, or heeds them as DCQCN does */
    /* What the device does, after its name. A parameter's value goes between the two. */
    const char *wording, *wording_end;
    const char *const *choice_wordings; /* in place of those, for each choice, or for no and yes */
    const char *setting;                /* what governs it, for a remedy that reads it back */
    const char *remedy;                 /* failing that; NULL: no setting is known */
    const char *untested;               /* of a check: why a trial left it open */
    /* The mlx5 file that holds it, and the worth of one step there. */
    const char *nic_file;
    double nic_step;
    /* For a finding's evidence: what its trial sends, and what a device does whose value is the
     * key's word, or 0. */
    const char *method, *word_wording;
};

extern const struct parameter parameters[PARAMETER_ROWS];

#define EACH_PARAMETER(row)                                                                        \
    for (const struct parameter *(row) = parameters; (row) < parameters + PARAMETER_COUNT; (row)++)

static inline const char *parameter_key(enum parameter_id id)
{
    return parameters[id].key.name;
}

static inline bool parameter_causes(const struct parameter *row, const struct symptom *symptom)
{
    return row->causes >> (symptom - symptoms) & 1;
}

/* NULL if the key is no device parameter. */
const struct parameter *parameter_find(const char *key);

/* "ns", "bit/s", "bytes" or "1/s"; "" for a ratio, a choice or a flag. */
const char *parameter_unit(const struct parameter *row);

/* A figure in the unit of its key, a choice or a flag. */
struct value {
    enum {
        VALUE_NONE,
        VALUE_NUMBER,
        VALUE_CHOICE,
        VALUE_FLAG
    } kind;
    double number; /* a flag is 0 or 1 */
    const char *choice;
};

static inline struct value value_of(double number)
{
    return (struct value){ VALUE_NUMBER, number, NULL };
}

bool value_equals(struct value a, struct value b);

/* VALUE_NONE if the testbed does not declare it. */
struct value parameter_declared(const struct parameter *row, const struct declared *declared);

struct value parameter_default(const struct parameter *row);

/* As --set takes it: a figure to four digits, and within the key's bounds. It lies in the arena. */
const char *parameter_spelt(const struct parameter *row, struct value value);

/* VALUE_NONE for HARMLESS_ANY. */
struct value parameter_harmless(const struct parameter *row, uint64_t link_bps);
