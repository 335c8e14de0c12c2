#include "analyzer/capture/copies.h"

#include "common/roce/psn.h"

#define RUNS_MIN 2U
#define INTERLEAVED_RUN 4U /* frames; go-back-N resends in longer runs */

static bool is_same_frame(const struct sighting *first, const struct record *record)
{
    return first->open && first->psn == record->psn && first->direction == record->flow &&
           first->opcode == record->opcode && first->syndrome == record->syndrome &&
           first->aux == (uint16_t)record->aux &&
           record->time_ns <= first->time_ns + COPY_DELAY_MAX_NS;
}

const struct sighting *copies_see(struct copies *copies, struct copy_tally *tally,
                                  const struct record *record, uint64_t position)
{
    bool aside = record->opcode == ROCE_CNP || !roce_syndrome_is_ack(record->syndrome);
    /* Consecutive PSNs take consecutive slots, which the cache likes. */
    uint32_t start = (record->flow * 2 + aside) * 0x9e3779b1U >> 17;
    struct sighting *slot = &copies->slots[(start + record->psn) % COPIES_SLOTS];
    bool fresh;

    if (is_same_frame(slot, record)) {
        slot->open = false;
        tally->repeated += slot->fresh;
        tally->runs += slot->fresh && !tally->in_run;
        tally->in_run |= slot->fresh;
        return slot;
    }
    fresh =
        record->opcode != ROCE_CNP && (!tally->fresh || psn_diff(record->psn, tally->top_psn) > 0);
    if (fresh) {
        if (++tally->fresh == COPIES_PROBE_FRAMES)
            tally->probed_ns = record->time_ns;
        tally->top_psn = record->psn;
        tally->in_run = false;
    }
    *slot = (struct sighting){
        record->time_ns, position,         record->flow, record->psn, (uint16_t)record->aux,
        record->opcode,  record->syndrome, true,         fresh
    };
    return NULL;
}

bool copies_explain(struct copies *copies, const struct copy_tally *tally,
                    const struct copy_tally *peer)
{
    uint64_t naks = peer ? peer->naks : 0;
    bool interleaved = tally->runs * INTERLEAVED_RUN >= tally->repeated;

    /* Behind a growing queue many copies are still to come; another direction may vouch for them.
     */
    if (tally->repeated * 5 < tally->fresh * 4 &&
        !(copies->found && interleaved && tally->runs >= COPIES_PROBE_FRAMES))
        return false;
    /* A NAK explains one run. Where NAKs cannot be seen, only short runs are beyond doubt. */
    if (tally->runs >= RUNS_MIN + naks + naks / 4 && (peer || interleaved))
        return copies->found = true;
    /* A direction too short to show the pattern follows the others. */
    return copies->found && tally->fresh < RUNS_MIN && !naks;
}
