/* The tester's own pacing error, drops and timestamp resolution. */
#include <inttypes.h>

#include "analyzer/measures/path/gate.h"
#include "analyzer/trust/trust.h"

struct pacing {
    struct histogram late_ns;
    uint64_t worst_ns;
};

static int tester_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct pacing *tester = state;

    (void)trial;
    for (const struct record *record = records; record < records + count; record++) {
        if (record->kind != RECORD_SENT || !roce_is(record->opcode, ROCE_IS_REQUEST))
            continue;
        histogram_add(&tester->late_ns, record->aux);
        tester->worst_ns = max_u64(tester->worst_ns, record->aux);
    }
    return 0;
}

static void report_pacing(const struct pacing *tester, struct result *result)
{
    struct topic topic = gate_topic(result->trial, "pacing_error", "ns",
                                    "how late the tester's packets left, at p99");

    if (!tester->late_ns.count) {
        result_undetermined(result, topic, "the tester paces no packet in this role");
        return;
    }
    struct estimate late_ns = histogram_percentile(&tester->late_ns, 0.99);

    late_ns.high += (double)result->trial->reports.unseen_wait_ns.count;
    result_figure(result, topic, late_ns);
    chart_histogram(chart_add(result, "Pacing error", "How long after its time each packet left.",
                              (struct axis){ "lateness", "ns", false },
                              (struct axis){ "packets", "", false }),
                    "packets", &tester->late_ns);
}

static int tester_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct pacing *tester = state;
    uint64_t drops = tester_drops(trial);

    report_pacing(tester, result);
    result_figure(result,
                  gate_topic(trial, "drops", "", "frames and records that the tester itself lost"),
                  estimate_around((double)drops, 0));
    result_figure(result,
                  gate_topic(trial, "resolution", "ns", "the step of the coarsest timestamps"),
                  estimate_around((double)trial->resolution_ns, 0));
    result_headline(result, textf("the tester sent %" PRIu64 " packets at most %s late, lost "
                                  "%" PRIu64 " frames or records, and timestamps to %s",
                                  tester->late_ns.count, quantity((double)tester->worst_ns, "ns"),
                                  drops, quantity((double)trial->resolution_ns, "ns")));
    return 0;
}

/* It reports on what the invariants judge, so it rests on none of those. */
const struct measure measure_tester = {
    .name = "tester",
    .evidence = EVIDENCE_STIMULUS | EVIDENCE_COUNTERS,
    .per_trial = true,
    .state_bytes = sizeof(struct pacing),
    .records = tester_records,
    .end_trial = tester_end,
};
