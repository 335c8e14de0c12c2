/*
 * A search chooses each trial from what earlier ones showed. It opens a shipped scenario, changes
 * it, and runs it:
 *
 *     struct scenario *scenario = search_open(search, "np/cnp-line-rate", duration_ns);
 *
 *     scenario->mtu_bytes = 256;
 *     result = search_run(search, "np: small packets");
 *
 * It depends on nothing but the testbed and those results, so --resume can retrace it. It need not
 * check for errors: after one, every result is that of a trial that did not run.
 */
#pragma once

#include "primary/orchestrator/search/result.h"
#include "primary/orchestrator/search/sizing.h"

#define SEARCH_TRIALS_MAX 128 /* for one role */
#define SEARCH_DURATION_MAX_NS (20 * NS_PER_S)
#define SEARCH_GATE_SHARE 0.05    /* of the link, for all of a gate's flows together */
#define SEARCH_MTU_MIN_BYTES 256U /* the least that RoCE has */
#define SEARCH_MTU_BYTES 1024U    /* of the scenarios that measure parameters */
#define SEARCH_FRAME_BYTES 1106.0 /* such a packet on the wire */

/* A role's devices from `first` to before `end`, numbered as in a scale. */
struct device_range {
    uint32_t first, end;
};

struct trial_request {
    struct scenario scenario;
    struct scale scale; /* yet to be applied to it */
    struct trial_tags tags;
    const char *purpose;
};

/* How a search reaches the testbed. Each returns a negative errno, which ends the search. */
struct search_ops {
    /* A shipped scenario with the user's keys, in the arena. A duration of 0 leaves the file's. */
    int (*load)(void *context, const char *name, uint64_t duration_ns, struct scenario *scenario,
                struct error *err);
    /* Returns 1 if it ran, and 0 if this testbed cannot run it. */
    int (*run)(void *context, const struct trial_request *request, struct error *err);
    /* The last so many trials, read as one run. */
    int (*read)(void *context, size_t trials, const struct search_result **result,
                struct error *err);
};

/* A trial that was asked for, whether or not it ran; or a review. */
struct search_step {
    const struct trial_request *request;
    const struct search_result *result;
    size_t trials_before;
    struct scenario scenario; /* the request's, before its packets were capped */
    bool keeps_mtu, keeps_rate;
};

/* What the gates, and then its own search, showed of one device in one role. */
struct search_path {
    struct search_path *next;
    enum role role;
    uint32_t device;
    bool passed;
    double round_trip_ns, noise_ns;
    uint32_t mtu_bytes; /* the largest that passes */
    /* Of a receiver: */
    double drain_bps; /* 0 until it was tried; infinite if no limit showed */
    uint32_t reorder_window;
    bool knows_window;
};

struct search {
    struct testbed testbed; /* with nothing declared */
    /* From the testbed: */
    double link_bps, limit_bps; /* the latter may be infinite */
    double top_bps;             /* the lesser of the two */
    double shortest_ns, longest_ns;

    /* These hold for every trial until the search changes them: */
    struct scale scale;
    struct trial_tags tags;            /* `smallest`, `continues` and `highest` hold for one */
    const struct symptom *symptom;     /* only what can cause it is wanted; NULL: all is */
    const struct text_list *only_keys; /* in place of that, only these are wanted */
    bool rough;                        /* figures need only be good enough to tell a departure */
    /* A fault's trigger is being sought, so each trial opens as few QPs and senders as it can. */
    bool minimal_qps;

    /* From the gates; sizing.h has what follows from them. */
    struct search_path *paths, *path; /* all so far; that of the latest search_gates() */
    double round_trip_ns, noise_ns;   /* of that path, under a light load; 0 if not seen */
    struct packet_rates lane, port;   /* the tester's ceilings; infinite where none showed */
    bool knows_ceilings;
    bool several_paths; /* through the switch, as an earlier search of it found */

    /* The one that is open. After search_run() it is as it ran, eased or not. */
    struct scenario scenario;
    bool keeps_mtu, keeps_rate; /* it would be useless if eased so; search_open() clears them */
    double packets;             /* of all trials so far */
    const struct scenario *workload; /* the user's end-to-end load, or NULL */
    struct search_step *steps;
    size_t step_count, steps_max, trial_count;
    const struct search_ops *ops;
    void *context;
    int rc;         /* why it has ended, with `err` */
    bool exhausted; /* or else: it wanted more steps or packets than it may have */
    struct error *err;
};

/* search_finish() follows, and returns `rc`. */
struct search *search_start(const struct testbed *testbed, size_t steps_max,
                            const struct search_ops *ops, void *context, struct error *err);
int search_finish(struct search *search);

/* Loads the next trial's scenario. An elastic one is stretched to any `duration_ns` but 0. */
struct scenario *search_open(struct search *search, const char *name, double duration_ns);

/* A group of the open scenario, or for NULL its first. If --set has removed it, the search ends. */
struct flow_conf *search_flow(struct search *search, const char *name);

/* Keeps the open scenario's groups, which each offer `share` of the link, within limits.rate. */
void search_limit_load(struct search *search, double share, unsigned groups);

/*
 * Runs the open scenario. The result is that of all trials from step `since` on, as one run. If the
 * tester fell short, so that a parameter was withheld, it runs again with a larger MTU or else at
 * half the rates. The step is then that of the last attempt.
 */
const struct search_result *search_run_pooled(struct search *search, size_t since,
                                              const char *purpose);

#define search_run(search, ...) search_run_pooled(search, (search)->step_count, textf(__VA_ARGS__))

/* Runs an earlier step's scenario again, at the present scale. */
const struct search_result *search_repeat(struct search *search, size_t step, const char *purpose);

/* Reads all trials from step `since` on as one run, and adds that as a step. */
void search_review(struct search *search, size_t since);

/* Whether any of these parameters is to be measured. */
#define search_wants(search, ...)                                                                  \
    search_wants_any(search, (enum parameter_id[]){ __VA_ARGS__, PARAMETER_ROWS })
bool search_wants_any(const struct search *search, const enum parameter_id *ids);

/* Whether the device answered in every trial so far. */
bool search_all_answered(const struct search *search);

/* The longest trial that may be asked for. */
uint64_t search_longest_ns(const struct testbed *testbed);

/* How many NICs of the testbed can be tested in that role; a switch counts as one. */
uint32_t search_devices(const struct testbed *testbed, enum role role);

/* How many senders the testbed can set against one of them. */
uint32_t search_senders(const struct testbed *testbed, enum role role);

/* So many senders make the full scale. */
uint32_t search_full_senders(const struct search *search, enum role role);

/* Whether those two, each numbered within its role, are one NIC. */
bool search_same_nic(const struct testbed *testbed, uint32_t sender, uint32_t receiver);

/* The addresses of the first port that has this role, or 0. */
uint32_t search_addresses(const struct testbed *testbed, uint32_t port_role);

/* The gates, and if they pass, search_parameters(). Returns whether they did. */
bool search_role(struct search *search, enum role role);

/* The trials that measure the role's wanted parameters. */
void search_parameters(struct search *search, enum role role);
void search_np(struct search *search);
void search_rp(struct search *search);
void search_cp(struct search *search);

/* The go-back-N checks of each end (transport.c). They come last in its role's search. */
void search_responder(struct search *search);
void search_requester(struct search *search);

/* Whether a role's path is fit to be measured at this scale. Each device's gates run only once. */
bool search_gates(struct search *search, enum role role);

/* Runs the gates of these NICs together. If anything is amiss, each still has its own to come. */
void search_gates_side_by_side(struct search *search, enum role role, struct device_range devices);

/* Whether so many sender NICs reach the first receiver NIC, with no port involved. */
bool search_gate_verbs(struct search *search, uint32_t senders);
