#include "analyzer/source/capture/copies.h"

#include "common/roce/psn.h"

#define RUNS_MIN 2U
#define INTERLEAVED_RUN 4U /* frames; go-back-N resends in longer runs */

static bool is_same_frame(const struct seen_frame *first, const struct record *record)
{
    return first->open && first->psn == record->psn && first->direction == record->flow &&
           first->opcode == record->opcode && first->syndrome == record->syndrome &&
           first->aux == (uint16_t)record->aux &&
           record->time_ns <= first->time_ns + COPY_DELAY_MAX_NS;
}

/* A frame has two possible slots. Returns the one that holds it, or else a free or the older one.
 */
static struct seen_frame *slot_for(struct copies *copies, const struct record *record)
{
    bool aside = record->opcode == ROCE_CNP || !roce_syndrome_is_ack(record->syndrome);
    uint32_t stream = record->flow * 2 + aside + 1;
    /* Consecutive PSNs take consecutive slots, which the cache likes. */
    struct seen_frame *a =
        &copies->slots[((stream * 0x9e3779b1U >> 17) + record->psn) % COPIES_SLOTS];
    struct seen_frame *b =
        &copies->slots[((stream * 0x85ebca6bU >> 17) + record->psn) % COPIES_SLOTS];

    if (is_same_frame(a, record) || is_same_frame(b, record))
        return is_same_frame(a, record) ? a : b;
    return a->open && (!b->open || b->time_ns < a->time_ns) ? b : a;
}

static const struct seen_frame *see(struct copies *copies, struct copy_tally *tally,
                                    const struct record *record, uint64_t position)
{
    struct seen_frame *slot = slot_for(copies, record);
    bool fresh;

    if (is_same_frame(slot, record)) {
        slot->open = false;
        if (slot->fresh && record->opcode == ROCE_ACK) {
            copies->repeats++;
            copies->late += record->time_ns > slot->time_ns + COPY_AT_ONCE_NS;
        }
        tally->repeated += slot->fresh;
        tally->runs += slot->fresh && !tally->in_run;
        tally->in_run |= slot->fresh;
        if (slot->fresh)
            tally->awaited = (uint64_t)psn_diff(tally->top_psn, record->psn);
        return slot;
    }
    fresh =
        record->opcode != ROCE_CNP && (!tally->fresh || psn_diff(record->psn, tally->top_psn) > 0);
    if (fresh) {
        copies->replies += record->opcode == ROCE_ACK;
        if (++tally->fresh == COPIES_PROBE_FRAMES)
            tally->probed_ns = record->time_ns;
        tally->top_psn = record->psn;
        tally->in_run = false;
    }
    *slot = (struct seen_frame){
        record->time_ns, position,         record->flow, record->psn, (uint16_t)record->aux,
        record->opcode,  record->syndrome, true,         fresh
    };
    return NULL;
}

const struct seen_frame *copies_see(struct copies *copies, struct copy_tally *tally,
                                    const struct record *record, uint64_t position)
{
    const struct seen_frame *first = see(copies, tally, record, position);
    bool few = tally->fresh >= COPIES_PROBE_FRAMES && tally->repeated < COPIES_PROBE_FRAMES / 4;

    tally->ruled_out_ns = few ? tally->probed_ns + COPY_DELAY_MAX_NS + 1 : 0;
    return first;
}

static bool repeats_as_copies(const struct copies *copies, const struct copy_tally *tally,
                              const struct copy_tally *peer)
{
    uint64_t naks = peer ? peer->naks : 0;
    bool interleaved = tally->runs * INTERLEAVED_RUN >= tally->repeated;

    if (tally->repeated * 5 < (tally->fresh - min_u64(tally->awaited, tally->fresh - 1)) * 4)
        return false;
    /*
     * Each NAK excuses one run of repeats as a resend. If the capture lacks the replies, only short
     * runs count as copies.
     */
    if (tally->runs >= RUNS_MIN + naks + naks / 4 && (peer || interleaved))
        return true;
    /* A direction with too few frames to judge has copies if another direction has. */
    return copies->found && tally->fresh < RUNS_MIN && !naks;
}

bool copies_explain(struct copies *copies, const struct copy_tally *tally,
                    const struct copy_tally *peer)
{
    /* Resends draw the same ACK again. */
    if (!repeats_as_copies(copies, tally, peer) ||
        (peer && peer->stale * 2 > tally->repeated && !repeats_as_copies(copies, peer, tally)))
        return false;
    return copies->found = true;
}
