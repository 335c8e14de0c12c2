/*
 * A mirror of both ingress and egress, or `tcpdump -i any`, shows each frame twice. A resend also
 * repeats a frame, so a repeat is taken for a copy only in a direction that repeats nearly all.
 */
#pragma once

#include "analyzer/source/capture/taps/place.h"
#include "common/trace/record.h"
#include "common/util/base.h"

#define COPIES_SLOTS 32768U
#define COPIES_PROBE_FRAMES 64U
#define COPY_DELAY_MAX_NS NS_PER_MS /* a full switch buffer, between ingress and egress */

/* Of one direction; starts zeroed. */
struct copy_tally {
    uint64_t fresh;    /* frames that raised the PSN */
    uint64_t repeated; /* those of them that came again */
    uint64_t runs;     /* of such repeats, between fresh frames */
    uint64_t awaited;  /* fresh frames after the one last repeated: a queue may hold their copies */
    uint64_t naks;
    uint64_t stale;        /* requests behind the highest PSN, which a responder may answer again */
    uint64_t probed_ns;    /* when enough frames had come for their copies to be awaited */
    uint64_t ruled_out_ns; /* from when copies_ruled_out() holds, or 0 */
    uint32_t top_psn;
    bool in_run;
};

struct seen_frame {
    uint64_t time_ns, position;
    uint32_t direction, psn;
    uint16_t aux;
    uint8_t opcode, syndrome;
    bool open;  /* it has not come again yet */
    bool fresh; /* it raised the PSN */
};

/* Starts zeroed. */
struct copies {
    struct seen_frame slots[COPIES_SLOTS];
    bool found;                      /* in some direction */
    uint64_t replies, repeats, late; /* fresh ACKs, those that came again, and not at once */
};

/* Whether a direction's first frames have had time to come again, and did not. */
static inline bool copies_ruled_out(const struct copy_tally *tally, uint64_t time_ns)
{
    return time_ns > tally->ruled_out_ns - 1; /* 0 wraps to never */
}

/*
 * Takes each record, whose `flow` is its direction's number. Returns the first sight of the frame
 * if this is the second, else NULL.
 */
const struct seen_frame *copies_see(struct copies *copies, struct copy_tally *tally,
                                    const struct record *record, uint64_t position);

/* Whether a direction's second sights are copies. `peer` is NULL if its replies are not seen. */
bool copies_explain(struct copies *copies, const struct copy_tally *tally,
                    const struct copy_tally *peer);
