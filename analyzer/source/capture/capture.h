/* The state of a capture source, shared by the code that reads it and the code that sums it up. */
#pragma once

#include "analyzer/source/capture/flow_table.h"
#include "analyzer/source/capture/input.h"
#include "analyzer/source/capture/timestamps.h"
#include "analyzer/source/source.h"

/* Records are held back, so that later frames can pair their connection before they get a flow. */
#define HELD_RECORDS 65536U

#define UNREADABLE_REMEDY                                                                          \
    "copy the file again, or if it mixes link types, take out one interface with "                 \
    "`tshark -r FILE -Y frame.interface_id==0 -F nsecpcap -w OUT`"

/* Whether a frame is seen for the first time; see copies.h. */
enum frame_sight {
    SIGHT_FIRST,
    SIGHT_SECOND,
    SIGHT_MARKED_LATER /* the first, of a frame that carried CE at the second */
};

struct capture_counts {
    uint64_t by_class[FRAME_CLASSES];
    uint64_t tunnelled, icrc_unchecked, over_limit, copies;
    uint64_t empty, over_pauser_limit;
    uint64_t delayed, longest_delay_ns; /* records made later, so that times never fall */
};

struct capture {
    struct source source;
    struct source_trial trial;
    bool trial_given;
    struct capture_input input;
    enum input_status status;
    struct timestamps stamps;
    struct pairing pairing;
    struct flow_table flows;
    struct capture_notes notes;
    struct copies copies;
    struct capture_counts counts;
    /*
     * A ring. Until a record is released, its `flow` is the number of its direction, and a
     * frame's `port` holds enum frame_sight.
     */
    uint64_t held, released;
    struct record records[HELD_RECORDS];
};

/* Fills source.about, source.warnings and trial.unread, once all is read. */
void capture_describe(struct capture *capture);
