/* A scenario: what to do. It names no host or address. Times count from the trial's start. */
#pragma once

#include "common/config/types.h"

#define SCENARIO_QPS_MAX 65536
#define SCENARIO_GROUPS_MAX 64
#define SCENARIO_SENDERS_MAX 256
#define SCENARIO_PHASES_MAX 1024
#define SCENARIO_RULES_MAX 256
#define SCENARIO_STEPS_MAX 32768
#define SCENARIO_TIMES_MAX 32768 /* in all rules together */

enum role {
    ROLE_NP,
    ROLE_RP,
    ROLE_CP,
    ROLE_E2E
};

/*
 * `flows`: senders x qps RC connections that behave alike. The requester is the sender: emulated
 * in np and cp, a NIC in rp and e2e. The responder is a NIC in np and e2e, emulated in rp and cp.
 */
struct flow_conf {
    char name[CONFIG_NAME_MAX]; /* "name": default its index */
    uint32_t senders;           /* 1 */
    uint32_t first_sender;      /* 0: emulated address, cp port or sender NIC, by role */
    uint32_t receivers;         /* 1: each sender's QPs take turns among them */
    uint32_t first_receiver;    /* 0 */
    uint32_t qps;               /* 1, for each sender */
    bool reverse;   /* false: swaps requester and responder, e.g. to probe a sender NIC */
    bool same_qpns; /* false: every emulated sender uses the same QP numbers */
    bool open_loop; /* true in cp, else false: an emulated requester never waits or resends */
    int verb;       /* enum roce_verb: "write" */
    uint32_t message_bytes; /* "message": 64KiB, 0 to 1GiB */
    uint64_t messages;      /* 0: until the end; else for each QP */
    struct rate rate;  /* "100%": offered by all senders together; a NIC at 100% runs closed loop */
    double jitter;     /* 0: each gap of an emulated sender varies by up to this share of itself */
    uint64_t start_ns; /* "start": 0 */
    uint64_t stop_ns;  /* "stop": TIME_NEVER ("never"), which is the end */
    uint32_t dscp;     /* 26 */
    int ecn;           /* enum roce_ecn: "not-ect", "ect1", "ect0" (default), "ce" */
    uint32_t src_port; /* 0: drawn from the seed for each QP; else 49152 to 65535 */
    uint32_t src_port_step; /* 0: added to src_port for each further QP of the group */
    uint32_t first_psn;     /* CONFIG_ANY ("any"): drawn from the seed */
    uint32_t depth;         /* 16: messages that a NIC keeps posted; READs outstanding */
    uint32_t window;        /* 16384: packets that an emulated requester leaves unacknowledged */
    uint32_t ack_every;     /* 64: it sets AckReq this often, and on last packets */
    uint32_t ack_coalesce;  /* 1: an emulated responder answers every nth AckReq at once... */
    uint64_t ack_delay_ns;  /* "ack_delay": 10us; ...and the others after this long */
    uint32_t ack_timeout;   /* 14: the QP's code, 4.096us << n; 0 disables */
    uint32_t retries;       /* 7 */
    uint32_t rnr_timer;     /* 12: the responder's code */
    uint32_t receives;      /* CONFIG_ANY ("any"): kept posted; else SENDs accepted before RNR */
};

/* `phases`: from `at` on, the flows offer another load. In order of time. */
struct phase_conf {
    uint64_t at_ns;              /* "at": required */
    char flows[CONFIG_NAME_MAX]; /* "": all */
    struct rate rate;            /* unset: unchanged; 0 is silence */
    int ecn;                     /* -1: unchanged */
};

/* `sequence`: explicit packets from emulated senders. Its flows ignore `rate` and `phases`. */
struct step_conf {
    char flows[CONFIG_NAME_MAX]; /* "": the first group */
    uint32_t flow;               /* 0: the QP, counted through that group sender by sender */
    int ecn;                     /* -1: the group's */
    uint64_t gap_ns;             /* "gap": 0; since the previous departure, at least back to back */
    uint32_t count;              /* 1: the step is taken this many times */
};

enum rule_action {
    ACTION_MARK, /* set CE; an emulated responder answers that with a CNP */
    ACTION_DROP,
    ACTION_DELAY,
    ACTION_REORDER,
    ACTION_DUPLICATE,
    ACTION_CORRUPT,
    ACTION_CNP, /* this and those below: an emulated responder's replies */
    ACTION_NAK,
    ACTION_RNR,
    ACTION_WITHHOLD_ACK, /* "withhold_ack" */
};

enum rule_target {
    TARGET_DATA,
    TARGET_READ_REQUEST
}; /* "data" includes READ responses */

/* `rules`: a selector, all of whose parts must hold, and an action. */
struct rule_conf {
    int action;                  /* enum rule_action: required */
    int target;                  /* "on": "data" or "read_request" */
    char flows[CONFIG_NAME_MAX]; /* "": all */
    uint32_t flow;               /* CONFIG_ANY; else the QP, counted through each chosen group */
    uint32_t psn;                /* CONFIG_ANY; else counted from the QP's first PSN */
    uint32_t psns;               /* 1: this many PSNs from `psn` on */
    uint32_t round;              /* CONFIG_ANY; 1 is a PSN's first transmission; at most 8 */
    uint64_t from_ns, until_ns;  /* "from": 0; "until": TIME_NEVER */
    uint32_t every;              /* 1: every nth packet of a QP that the above select */
    double probability;          /* 1 */
    uint32_t limit;              /* 0: none; else at most this many times for each QP */
    uint64_t delay_ns;           /* "delay": required by the delay action */
    uint32_t distance;           /* 1: packets that overtake a reordered one */
    /* A cnp rule with one of these runs by the clock, between `from` and `until`: */
    uint64_t period_ns; /* "period": 0 */
    uint64_t *at_ns;    /* "at": one time or a rising list */
    size_t at_count;
};

struct scenario {
    char name[CONFIG_TEXT_MAX];     /* short name, or the file's without ".cfg" */
    char question[CONFIG_TEXT_MAX]; /* what it answers */
    int role;                       /* enum role: required */
    uint64_t duration_ns;           /* "duration": required; 1us to 24h */
    bool elastic;       /* false: the file's times stretch to the testbed's min_duration */
    uint64_t seed;      /* 1 */
    uint32_t mtu_bytes; /* "mtu": 1024; 256 to 4096, or "max" (0) for the link's */
    uint32_t cnp_dscp;  /* 48: of the CNPs that we send */
    uint32_t repeat;    /* 1: passes through the sequence; 0 is until the end */
    struct flow_conf *flows;
    size_t flow_count;
    struct phase_conf *phases;
    size_t phase_count;
    struct step_conf *steps;
    size_t step_count;
    struct rule_conf *rules;
    size_t rule_count;
    char (*measures)[CONFIG_NAME_MAX];
    size_t measure_count;
};

/* The index of the group with that name, or -1. Every reference is checked on loading. */
int scenario_find_group(const struct scenario *scenario, const char *name);
