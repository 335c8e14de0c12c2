/* Sets the snapshots of each port and NIC against the testbed, the figures and the wire. */
#include "analyzer/core/measure.h"
#include "analyzer/measures/nics/summary.h"
#include "analyzer/source/record_run.h"
#include "common/trace/bin.h"

struct nics {
    bool snapshots; /* this trial has some */
    struct wire wires[TESTBED_HOSTS_MAX][HOST_NICS_MAX];
};

/* NULL unless the end is a NIC's. */
static struct wire *wire_of(struct nics *nics, const struct plan_end *end)
{
    if (end->emulated || end->host >= TESTBED_HOSTS_MAX || end->device >= HOST_NICS_MAX)
        return NULL;
    return &nics->wires[end->host][end->device];
}

static int nics_begin(void *state, const struct source_trial *trial)
{
    struct nics *nics = state;

    nics->snapshots = snapshots_next(trial, &(struct snapshot_cursor){ 0 });
    if (!nics->snapshots)
        return 0;
    memset(nics->wires, 0, sizeof(nics->wires));
    for (size_t flow = 0; flow < trial->flow_count; flow++) {
        const struct plan_end *ends = trial->plan->flows[flow].end;
        struct wire *requester = wire_of(nics, &ends[0]), *responder = wire_of(nics, &ends[1]);

        if (requester && responder)
            requester->unseen = responder->unseen = true;
    }
    return 0;
}

static struct wire *wire_of_flow(struct nics *nics, const struct source_trial *trial, uint32_t flow)
{
    const struct plan_end *ends = trial->plan->flows[flow].end;

    return wire_of(nics, &ends[ends[0].emulated]);
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct wire *wire;

    if (record->flow < trial->flow_count && record_holds_frames(record) &&
        (wire = wire_of_flow(state, trial, record->flow)))
        wire_add(wire, record, 1);
    return 0;
}

static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    struct wire *wire = wire_of_flow(state, trial, record_run->first->flow);

    for (uint32_t i = 1; !record_run->in_sequence && i < record_run->count; i++)
        if (wire_of_flow(state, trial, record_run->first[i].flow) != wire)
            return RECORD_RUN_DECLINED;
    if (wire)
        wire_add(wire, record_run->first, record_run->count);
    return 0;
}

static int nics_records(void *state, const struct source_trial *trial, const struct record *records,
                        size_t count)
{
    const struct nics *nics = state;

    return nics->snapshots
               ? record_runs_walk(state, trial, records, count, take_record, take_record_run)
               : 0;
}

static int nics_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct nics *nics = state;

    for (struct snapshot_cursor at = { 0 }; snapshots_next(trial, &at);) {
        struct wire wire = at.nic ? nics->wires[at.host_index][at.index] : (struct wire){ 0 };
        bool took_part = at.nic && snapshots_channel(trial, &at) != SIZE_MAX;

        wire.unseen |= result->broken & INVARIANT_NO_DROPS;
        summary_add(result, &at, took_part ? &wire : NULL);
    }
    return 0;
}

static void nics_finish(void *state, struct result *result)
{
    (void)state;
    summary_warn(result);
}

const struct measure measure_nics = {
    .name = "nics",
    .always = true,
    .reads_bins = true,
    .evidence = EVIDENCE_STIMULUS | EVIDENCE_COUNTERS,
    .state_bytes = sizeof(struct nics),
    .begin_trial = nics_begin,
    .records = nics_records,
    .end_trial = nics_end,
    .finish = nics_finish,
};
