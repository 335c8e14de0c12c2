/* Sets the snapshots of each port and NIC against the testbed, the figures and the wire. */
#include "analyzer/core/measure.h"
#include "analyzer/measures/nics/nics.h"
#include "analyzer/source/record_run.h"
#include "common/trace/bin.h"

struct nics {
    struct wire_counts wires[TESTBED_HOSTS_MAX][HOST_NICS_MAX];
};

/* NULL unless the end is a NIC's. */
static struct wire_counts *wire_of(struct nics *nics, const struct plan_end *end)
{
    if (end->emulated || end->host >= TESTBED_HOSTS_MAX || end->device >= HOST_NICS_MAX)
        return NULL;
    return &nics->wires[end->host][end->device];
}

static int nics_begin(void *state, const struct source_trial *trial)
{
    struct nics *nics = state;

    if (!trial->reports.snapshots)
        return 0;
    memset(nics->wires, 0, sizeof(nics->wires));
    for (size_t flow = 0; flow < trial->flow_count; flow++) {
        const struct plan_end *ends = trial->plan->flows[flow].end;
        struct wire_counts *requester = wire_of(nics, &ends[0]),
                           *responder = wire_of(nics, &ends[1]);

        if (requester && responder)
            requester->unseen = responder->unseen = true;
    }
    return 0;
}

static struct wire_counts *wire_of_flow(struct nics *nics, const struct source_trial *trial,
                                        uint32_t flow)
{
    const struct plan_end *ends = trial->plan->flows[flow].end;

    return wire_of(nics, &ends[ends[0].emulated]);
}

/* A frame, or a bin of them, between the tester and the NIC. Only data comes many `times`. */
static void wire_add(struct wire_counts *wire, const struct record *record, uint64_t times)
{
    uint64_t *counts = wire->counts[record_was_sent(record) ? WIRE_TO_NIC : WIRE_FROM_NIC];
    bool reply = record->kind != RECORD_BIN && roce_is(record->opcode, ROCE_HAS_AETH);
    uint64_t packets = times * record_packets(record);

    counts[WIRE_FRAMES] += packets;
    if (record->flags & RECORD_ICRC_BAD) {
        counts[WIRE_BAD_ICRCS] += packets;
        return;
    }
    counts[WIRE_MARKS] += record_is_data(record) && record_is_ce(record) ? packets : 0;
    counts[WIRE_CNPS] += record->opcode == ROCE_CNP ? packets : 0;
    counts[WIRE_NAKS] += reply && record->syndrome == ROCE_SYNDROME_NAK_SEQUENCE;
    counts[WIRE_RNR_NAKS] += reply && roce_syndrome_is_rnr(record->syndrome);
}

static inline int take_record(void *state, const struct source_trial *trial,
                              const struct record *record)
{
    struct wire_counts *wire;

    if (record->flow < trial->flow_count && record_holds_frames(record) &&
        (wire = wire_of_flow(state, trial, record->flow)))
        wire_add(wire, record, 1);
    return 0;
}

static inline int take_record_run(void *state, const struct source_trial *trial,
                                  const struct record_run *record_run)
{
    struct wire_counts *wire = wire_of_flow(state, trial, record_run->first->flow);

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
    if (!trial->reports.snapshots)
        return 0;
    return record_runs_walk(state, trial, records, count, take_record, take_record_run);
}

static struct nic_summary *summary_of(struct result *result, const struct snapshot *snapshot)
{
    struct nic_summary *nic =
        FIND(item, result->nics,
             text_is(item->host, snapshot->host) && text_is(item->name, snapshot->name));

    if (nic)
        return nic;
    nic = APPEND(result->nics, (struct nic_summary){ .host = snapshot->host,
                                                     .name = snapshot->name,
                                                     .device = textf("%s", snapshot->device),
                                                     .is_port = !snapshot->nic,
                                                     .versions = snapshot->before.versions });
    if (snapshot->before.interfaces)
        nic->interface = *snapshot->before.interfaces;
    return nic;
}

static int nics_end(void *state, const struct source_trial *trial, struct result *result)
{
    EACH (snapshot, trial->reports.snapshots) {
        struct nic_summary *nic = summary_of(result, snapshot);
        struct wire_counts *wire = snapshot->channel == SIZE_MAX
                                       ? NULL
                                       : wire_of(state, channel_end(trial, snapshot->channel));

        if (wire)
            wire->unseen |= result->broken & INVARIANT_NO_DROPS;
        nic_add_settings(nic, snapshot, result);
        nic_add_counters(nic, snapshot, wire, trial->index);
    }
    return 0;
}

static void nics_finish(void *state, struct result *result)
{
    (void)state;
    nics_report(result);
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
