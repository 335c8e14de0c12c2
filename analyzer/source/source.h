/*
 * Where records come from: a trace or a capture. A source yields trials, and for each trial
 * batches of records in order of time, with times counted from the trial's start.
 */
#pragma once

#include <sys/types.h>

#include "analyzer/source/host_reports.h"
#include "common/result/tags.h"
#include "common/trace/counters.h"
#include "common/trace/meta.h"
#include "common/trace/record.h"

/* What a trial's records can show. A measure runs only where all that it needs is present. */
enum evidence {
    EVIDENCE_FRAMES = 1 << 0,   /* a record for each RoCE frame */
    EVIDENCE_STIMULUS = 1 << 1, /* a scenario says what was asked for; our frames are RECORD_SENT */
    EVIDENCE_COUNTERS = 1 << 2, /* the tester's counters */
    EVIDENCE_VERBS = 1 << 3,    /* posts and completions */
    EVIDENCE_BINS = 1 << 4,     /* summary mode: in place of EVIDENCE_FRAMES */
    EVIDENCE_CAPTURE = 1 << 5,  /* `notes`; every frame was seen at one point between the ends */
};

struct plan;
struct tap_report;
struct record_run;

#define PAUSERS_MAX 256U

/* What a capture shows of a flow, beyond its records. */
struct flow_notes {
    /* Of its first request. The addresses are zero where the link type has none. */
    struct roce_mac src_mac, dst_mac;
    uint8_t hop_limit;
    uint8_t priority;        /* of its VLAN tag, or else the usual one for its DSCP */
    uint8_t reply_hop_limit; /* 0 until a reply is paired */
    uint8_t framing_bytes;   /* wire bytes of a packet with no payload and no extension header */
    bool two_taps;           /* both saw it */
    bool marked_later;       /* the first of them saw none of its marks */
    bool echoes_marks;       /* a frame of it that is no CNP has BECN; known once all is read */
    bool guessed;            /* its directions were paired by order alone */
};

struct capture_notes {
    uint64_t link_rate_bps; /* as the user gave it, or 0 */
    struct flow_notes *flows;
    /*
     * A pause record's `port` names its sender here. The last stands for all that did not fit. Its
     * `syndrome` is 1 for an 802.3x pause, which has a record for each priority.
     */
    struct roce_mac pausers[PAUSERS_MAX];
    size_t pauser_count;
    bool from_tester;     /* `anytest run --pcap` wrote it */
    bool has_copies;      /* it shows frames twice, and not all may have been recognized */
    uint64_t outer_marks; /* records whose CE was only on a tunnel's header */
    /*
     * Where two taps saw a connection, its records are those of its requester's tap, with the marks
     * that the other saw. Pauses come from both.
     */
    struct tap_report *taps;
    const struct roce_ip *pauser_taps[PAUSERS_MAX]; /* the host nearer that tap; NULL: unknown */
    bool taps_blurred;  /* one file merges them, and some times may be the other tap's */
    bool taps_in_doubt; /* one file merges them, and its resends may be the other tap's frames */
};

/* The source owns all of it, until the next trial. A capture is one trial, from its first frame. */
struct source_trial {
    uint32_t index;
    const char *label;
    bool complete;     /* false: it was cut short, and has no counters */
    bool searched;     /* a diagnosis or a fingerprint chose it, and judges what it covered */
    unsigned evidence; /* enum evidence */
    /* Clauses, or NULL. Reading may set them. */
    const char *damage; /* its records cannot be believed, those already read included */
    const char *unread; /* what part of the input no measure has seen */
    /* Reading a capture may change these five. Every flow of a batch is in `flows` by then. */
    const struct trace_flow *flows;
    size_t flow_count;
    uint64_t resolution_ns;            /* the step of the coarsest timestamps; at least 1 */
    uint64_t stop_ns;                  /* the stimulus ran until then; TIME_NEVER when unknown */
    const struct capture_notes *notes; /* NULL in a trace */
    /* Of the latest batch, in order; see record_run.h. A source need not find any. */
    const struct record_run *record_runs;
    size_t record_run_count;
    /* NULL in a capture. */
    const struct scenario *scenario;
    const struct testbed *testbed;
    const char *scenario_text, *testbed_text;
    struct trial_tags tags;
    const struct plan *plan; /* without the ends' bindings */
    /* All zero in a capture. */
    uint64_t counts[COUNTER_COUNT]; /* each counter's sum over all stages */
    json_t *counters;               /* the same by name, for result.json */
    struct host_reports reports;
};

struct source;

struct source_ops {
    /* Returns 1 and the trial, 0 after the last, or a negative errno. */
    int (*next_trial)(struct source *source, const struct source_trial **trial, struct error *err);
    /* Returns how many records `*batch` holds until the next call; 0 at the trial's end. */
    ssize_t (*read)(struct source *source, const struct record **batch, struct error *err);
    /* Frees all of the source, `about` and `warnings` included. */
    void (*close)(struct source *source);
    /* Only of a trace: the trial's records come once more. */
    void (*rewind)(struct source *source);
};

/* The first member of each kind of source. */
struct source {
    const struct source_ops *ops;
    const char *kind; /* "trace" or "capture" */
    /*
     * Both go into result.json once all is read, so they hold no path. `about` is a trace's run
     * object; a capture's is a flat object of facts for the report (link type, frames, malformed
     * frames...). `warnings` is an array of whole sentences.
     */
    json_t *about;
    json_t *warnings;
    json_t *files;       /* of an exported run: what lay beside its trace, by name; or NULL */
    const char *failure; /* why a trace's run failed, or NULL */
    bool interrupted;
    bool partial;      /* it has only some of a run's trials */
    bool cnps_may_lag; /* set by the reader: a CNP may follow later records of other streams */
};

/* Trials `first_trial` to `last_trial` of the trace.h5 at `path`. */
int trace_source_open(const char *path, uint32_t first_trial, uint32_t last_trial,
                      struct source **source, struct error *err);

/*
 * Capture files, or standard input for "-", as one capture. Every frame is RECORD_RECEIVED; one
 * from a flow's responder, and so the CNP that answers its CE marks, has RECORD_REVERSE. Times
 * never fall. Whether a capture with no RoCE is an error is for the caller to say.
 */
int capture_source_open(const char *const *paths, size_t count, uint64_t link_rate_bps,
                        struct source **source, struct error *err);

/*
 * Reading a capture fails with -EAGAIN if it turns out to hold two taps. This then replaces the
 * source by one that starts over, and that is to be closed even after a failure.
 */
int capture_source_again(struct source **source, struct error *err);
