/*
 * A scenario: what to do. It names no host or address. Times count from the trial's start.
 * keys_scenario.c gives each field's meaning, bounds and default.
 */
#pragma once

#include "common/config/roles.h"
#include "common/config/workload.h"

#define SCENARIO_QPS_MAX 65536
#define SCENARIO_GROUPS_MAX 64
#define SCENARIO_SENDERS_MAX 256
#define SCENARIO_WORKERS_MAX 256 /* in all groups together */
#define SCENARIO_BATCH_MAX 256
#define SCENARIO_DEPTH_MAX 16384
#define SCENARIO_PHASES_MAX 1024
#define SCENARIO_RULES_MAX 256
#define SCENARIO_EXPECT_MAX 256
#define SCENARIO_STEPS_MAX 32768
#define SCENARIO_TIMES_MAX 32768 /* in all rules together */

/* What the words of mtu and flows.dscp are until the scenario has loaded. */
#define SCENARIO_MTU_AUTO 4097U
enum dscp_word {
    DSCP_OTHER = 64,
    DSCP_CNP
};

/*
 * `flows`: senders x qps RC connections that behave alike. The requester is the sender: emulated
 * in np and cp, a NIC in rp and e2e. The responder is a NIC in np and e2e, emulated in rp and cp.
 */
struct flow_conf {
    char name[CONFIG_NAME_MAX]; /* never empty */
    uint32_t senders;
    uint32_t first_sender; /* emulated address, cp port or sender NIC, by role */
    uint32_t receivers;
    uint32_t first_receiver;
    uint32_t qps; /* for each sender */
    bool reverse;
    bool same_qpns;
    bool crowd;
    bool open_loop;
    bool spread;
    uint32_t port;  /* that it is pinned to */
    uint32_t ports; /* that it is spread over; 0: all */
    int verb;       /* enum roce_verb */
    uint32_t message_bytes;
    uint64_t messages; /* for each QP; 0 is until the end */
    struct rate rate;  /* of all its senders together */
    double jitter;
    uint64_t start_ns;
    uint64_t stop_ns; /* or TIME_NEVER */
    uint32_t dscp;
    int ecn;           /* enum roce_ecn */
    uint32_t src_port; /* 0: drawn from the seed for each QP */
    uint32_t src_port_step;
    uint32_t first_psn; /* or CONFIG_ANY: drawn from the seed */
    uint32_t depth;
    uint32_t workers; /* for each sender; 0: the verbs stage posts by itself */
    uint32_t batch;
    uint32_t signal_every;
    uint32_t window;
    uint32_t ack_every;
    uint32_t ack_coalesce;
    uint64_t ack_delay_ns;
    uint32_t ack_timeout; /* the QP's code, 4.096us << n; 0 disables */
    uint32_t retries;
    uint32_t rnr_timer; /* the responder's code */
    uint32_t receives;  /* SENDs accepted before RNR, or CONFIG_ANY */
};

/* `phases`: from `at` on, the flows offer another load. In order of time. */
struct phase_conf {
    uint64_t at_ns;
    char flows[CONFIG_NAME_MAX]; /* "": all */
    struct rate rate;            /* RATE_UNSET: unchanged; 0 is silence */
    int ecn;                     /* -1: unchanged */
};

/* `sequence`: explicit packets from emulated senders. Its flows ignore `rate` and `phases`. */
struct step_conf {
    char flows[CONFIG_NAME_MAX]; /* "": the first group */
    uint32_t flow;               /* the QP, counted through that group sender by sender */
    int ecn;                     /* -1: the group's */
    uint64_t gap_ns;             /* since the previous departure, at least back to back */
    uint32_t count;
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
    TARGET_DATA, /* includes READ responses */
    TARGET_READ_REQUEST,
};

enum rule_epoch {
    SINCE_START,
    SINCE_FIRST_PACKET,
};

/* `rules`: a selector, all of whose parts must hold, and an action. */
struct rule_conf {
    int action;                  /* enum rule_action */
    int target;                  /* `on`: enum rule_target */
    char flows[CONFIG_NAME_MAX]; /* "": all */
    uint32_t flow;               /* the QP, counted through each chosen group; or CONFIG_ANY */
    uint32_t psn;                /* counted from the QP's first PSN; or CONFIG_ANY */
    uint32_t psns;
    uint32_t round;             /* 1 is a PSN's first transmission; or CONFIG_ANY */
    uint64_t from_ns, until_ns; /* the latter may be TIME_NEVER */
    uint32_t every;
    double probability;
    uint32_t limit; /* for each QP; 0 is none */
    uint64_t delay_ns;
    uint32_t distance;
    /* A cnp rule with one of these runs by the clock, between `from` and `until`: */
    uint64_t period_ns; /* 0: none */
    uint64_t *at_ns;    /* rising */
    size_t at_count;
    int since; /* enum rule_epoch: what its times count from */
};

/* `expect`: values are kept as written, since a key's units are known only once it is measured. */
struct expect_conf {
    char key[CONFIG_NAME_MAX];
    char at_least[CONFIG_NAME_MAX], at_most[CONFIG_NAME_MAX], equals[CONFIG_NAME_MAX]; /* or "" */
    char tolerance[CONFIG_NAME_MAX];
};

enum record_mode {
    RECORD_MODE_PACKETS,
    RECORD_MODE_SUMMARY
};

struct scenario {
    char name[CONFIG_TEXT_MAX];
    char question[CONFIG_TEXT_MAX];
    int role; /* enum role */
    uint64_t duration_ns;
    bool elastic; /* loading has already stretched the times */
    bool fills_buffer;
    uint64_t seed;
    uint32_t mtu_bytes; /* 0: the link's */
    uint32_t cnp_dscp;
    int record; /* enum record_mode */
    uint64_t bin_ns;
    bool rerun, alone;
    bool loops_back; /* no key: a stored trial paired a NIC with itself, and is placed as it ran */
    uint32_t repeat; /* passes through the sequence; 0 is until the end */
    struct flow_conf *flows;
    size_t flow_count;
    struct phase_conf *phases;
    size_t phase_count;
    struct step_conf *steps;
    size_t step_count;
    struct rule_conf *rules;
    size_t rule_count;
    struct workload_conf workload;
    char (*measures)[CONFIG_NAME_MAX];
    size_t measure_count;
    struct expect_conf *expect;
    size_t expect_count;
};

/* The index of the group with that name, or -1. Every reference is checked on loading. */
int scenario_find_group(const struct scenario *scenario, const char *name);
