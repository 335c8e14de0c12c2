/* The state of a capture source, shared by the code that reads it and the code that sums it up. */
#pragma once

#include "analyzer/base/opaque.h"
#include "analyzer/source/capture/flow_table.h"
#include "analyzer/source/capture/input.h"
#include "analyzer/source/capture/lookalikes.h"
#include "analyzer/source/capture/repeats.h"
#include "analyzer/source/capture/timestamps.h"
#include "analyzer/source/capture/two_taps.h"
#include "analyzer/source/source.h"

/* Records are held back, so that later frames can pair their connection before they get a flow. */
#define HELD_RECORDS 65536U

/* Whether a frame is seen for the first time; see copies.h. */
enum frame_sight {
    SIGHT_FIRST,
    SIGHT_SECOND,
    SIGHT_MARKED_LATER /* the first, of a frame that carried CE at the second */
};

struct capture_counts {
    uint64_t by_class[FRAME_CLASSES];
    uint64_t tunnelled, icrc_unchecked, over_limit, copies, tap_copies;
    uint64_t empty, over_pauser_limit;
    uint64_t delayed, longest_delay_ns; /* records made later, so that times never fall */
};

struct capture {
    struct source source;
    struct source_trial trial;
    bool trial_given;
    struct capture_input input;
    const struct stamped_frame *frame; /* at hand, while frames are taken */
    const struct capture_file *file;   /* that gave it */
    bool ended;
    uint64_t resolution_ns; /* as two taps' frames showed it, before they were put on one clock */
    struct two_taps *taps;  /* on the second reading, of what may be two taps */
    /* On the first reading: */
    uint32_t first_place;
    bool several_places;
    uint64_t next_look; /* at `repeats`, after this many frames */
    /* On both: */
    struct timestamps stamps;
    struct capture_notes notes;
    struct capture_counts counts;
    /*
     * A ring. Until a record is released, its `flow` is the number of its direction, and a
     * frame's `port` holds enum frame_sight.
     */
    uint64_t held, released;
    uint64_t held_ns; /* the time of the last one held, which is the latest */
    _Alignas(64) struct record records[HELD_RECORDS];
    struct lookalikes lookalikes;
    struct copies copies;
    /* A long capture uses all that comes before here. The rest is touched only as flows come. */
    struct pairing pairing;
    struct flow_table flows;
    struct repeats repeats[DIRECTIONS_MAX][2]; /* on the first reading */
};

static inline struct record *record_at(struct capture *capture, uint64_t position)
{
    return opaque(&capture->records[position % HELD_RECORDS]);
}

/* Turns frames into records, in the ring or else in `taps`. Sets `ended` after the last. */
void capture_take_frames(struct capture *capture, size_t most);

/* Holds the record that was written at the ring's head, with its direction's number for a flow. */
void capture_hold(struct capture *capture);

/* Fills source.about, source.warnings and trial.unread, once all is read. */
void capture_describe(struct capture *capture);
