/* The analyzer's result, as far as the commands act on it. All that is read lies in the arena. */
#pragma once

#include "common/config/config.h"
#include "common/result/invariant.h"
#include "common/result/measurement.h"
#include "common/result/tags.h"

/* Facts of which only the presence matters. */
enum observed_kind {
    OBSERVED_ETS = 1 << 0,
    OBSERVED_NAK_ROUND_TRIP = 1 << 1,
    OBSERVED_RESEND_ROUND_TRIP = 1 << 2,
    OBSERVED_RETRIES = 1 << 3,
};

struct observed_queue {
    double drain_bps, drain_error_bps, frame_bytes, marks, peak_bytes, all_marked_bytes;
    double knee_low_bytes, knee_high_bytes, marks_per_byte, error_bytes, noise_ns, skew_ns;
    bool sprayed, overflowed;
};

/* UDP source ports, by whether they lead to the queue that a trial loaded. */
struct observed_paths {
    double *sharing_ports; /* one of each sender; -1 if it has none, and 0 if that is unknown */
    double *other_ports;   /* those of the loading sender that do not */
    size_t sender_count, other_count;
};

/* The most that a port held without a pause, and the least with one. */
struct observed_xoff {
    double unpaused_bytes, paused_bytes;
};

struct packet_rates {
    double send_pps, receive_pps;
};

struct observed_drain {
    double pace_bps, least_bps; /* of a receiver's ACKs */
    bool limited, discards;
};

/* What the measures saw besides the parameters. A number that they did not give is NAN. */
struct observed_facts {
    unsigned kinds; /* of enum observed_kind */
    double round_trip_ns, noise_ns, largest_mtu_bytes, alike_senders;
    struct observed_drain drain;
    struct packet_rates lane, port; /* the tester's ceilings */
    struct {
        double count, gap_ns, latency_ns;
    } cnp;
    struct {
        double during_bps, burst_bps;
    } rate_floor;
    struct {
        double later; /* how many second cuts were read */
        bool faded, every_cnp;
    } cuts;
    struct {
        double first_step_ns, early_steps, repeats;
        bool timer_only;
    } recovery;
    struct {
        double low_ns, high_ns;
    } delay_onset;
    struct {
        double loaded_ns, deviation_ns, bias_ns;
    } ets;
    struct observed_queue queue;
    struct observed_paths paths;
    struct observed_xoff xoff;
};

/* A key on which a trial would make a finding. */
struct shown_fault {
    struct shown_fault *next;
    const char *key, *device;
};

/* The result of one trial, or of several that were read as one run. It holds no declared value. */
struct search_result {
    struct search_result *next;
    bool ran; /* false: the testbed could not run it, and all else is empty */
    struct measurement *measurements;
    struct observed_facts observed;
    const struct search_result *last; /* its last trial; itself if it lists none */

    /* Only of a run: */
    struct search_result *trials;
    unsigned held; /* of enum invariant */
    bool has_finding;
    bool needs_peers; /* some parameter can be judged only against other devices */

    /* Only of a trial: */
    uint32_t index;
    unsigned broken; /* of enum invariant */
    double packets;
    struct trial_size size;
    struct shown_fault *shows;
    enum role role;
    struct trial_tags tags;
    bool repeat; /* of a suite's test: one more trial would tell a fault from noise */
};

/* NULL gives the result of a trial that did not run. */
const struct search_result *search_result_from_json(const json_t *json);

/* Measured, bounded or explained; NULL if the result says nothing of the parameter. */
static inline const struct measurement *search_entry(const struct search_result *result,
                                                     enum parameter_id id)
{
    return measurement_find(result->measurements, parameter_key(id));
}

/* NULL unless the parameter has a value. */
static inline const struct measurement *search_measured(const struct search_result *result,
                                                        enum parameter_id id)
{
    return measurement_known(result->measurements, parameter_key(id));
}

/* Whether that flag was measured, and is set. */
static inline bool search_is_true(const struct search_result *result, const char *key)
{
    const struct measurement *m = measurement_known(result->measurements, key);

    return m && m->value.number != 0;
}

static inline bool search_shows(const struct search_result *trial, const char *key)
{
    return FIND(fault, trial->shows, text_is(fault->key, key));
}

/* The ends of a parameter's interval or bound; NAN for one that is not known. */
double search_low(const struct search_result *result, enum parameter_id id);
double search_high(const struct search_result *result, enum parameter_id id);

static inline double search_middle(const struct search_result *result, enum parameter_id id)
{
    return (search_low(result, id) + search_high(result, id)) / 2;
}

/* The width of a figure's interval, as a share of its value; NAN if it was not measured. */
double search_key_width(const struct search_result *result, const char *key);

static inline double search_width(const struct search_result *result, enum parameter_id id)
{
    return search_key_width(result, parameter_key(id));
}

/* Reads an earlier suite's result.json, and returns the part that the analyzer compares with. */
int baseline_read(const char *folder, const struct testbed *testbed, json_t **baseline,
                  struct error *err);

/* Reads the result.json of a fingerprint or a diagnosis, and the testbed that it states. */
int stored_search_read(const char *folder, const struct search_result **result,
                       struct config *config, struct error *err);
