/* The go-back-N checks of each NIC that responds to our requesters. */
#include "analyzer/measures/transport/responder.h"

#define RNR_CODES 32U

struct responders {
    struct responder_judge *judges;
    struct responder_tally tally;
    uint32_t flow; /* any that was judged */
};

static int responders_begin(void *state, const struct source_trial *trial)
{
    struct responders *all = state;

    all->judges = TRIAL_ARRAY(struct responder_judge, trial->flow_count);
    all->flow = FLOW_NONE;
    for (uint32_t f = 0; f < trial->flow_count; f++)
        all->judges[f] = responder_judge_new(&all->tally, f, trial->flows[f].first_psn,
                                             trial->plan->mtu_bytes, judged_conf(trial, f));
    return 0;
}

static int responders_records(void *state, const struct source_trial *trial,
                              const struct record *records, size_t count)
{
    struct responders *all = state;

    for (const struct record *record = records; record < records + count; record++) {
        if (record->kind == RECORD_VERBS || !judged_record(trial, record) ||
            !judged_end(trial, record->flow, SIDE_RESPONDER))
            continue;
        all->flow = record->flow;
        responder_judge_frame(&all->judges[record->flow], record);
    }
    return 0;
}

static void report_rnr_waits(uint32_t codes, struct result *result)
{
    json_t *rows = result_table(result, "Waits that RNR NAKs asked for",
                                json_pack("[[ss][ss]]", "timer code", "", "wait", "ns"));
    uint8_t longest = (uint8_t)__builtin_ctz(codes);

    for (uint8_t code = 0; code < RNR_CODES; code++) {
        if (!(codes >> code & 1))
            continue;
        json_array_append_new(rows, json_pack("[iI]", code, (json_int_t)roce_rnr_wait_ns(code)));
        if (roce_rnr_wait_ns(code) > roce_rnr_wait_ns(longest))
            longest = code;
    }
    result_headline(result, textf("the receiver NIC's RNR NAKs carry their QPs' timer codes; the "
                                  "longest, code %u, stops the sender for %s",
                                  longest, quantity((double)roce_rnr_wait_ns(longest), "ns")));
}

static void report_facts(const struct responder_tally *tally, struct result *result)
{
    const uint64_t(*losses)[2] = tally->naked_losses;

    if (tally->rnr_codes)
        report_rnr_waits(tally->rnr_codes, result);
    result_observed(result, "naked_losses",
                    json_pack("{sI sI sI sI}", "first", (json_int_t)losses[1][0], "middle",
                              (json_int_t)losses[0][0], "last", (json_int_t)losses[0][1], "only",
                              (json_int_t)losses[1][1]));
    if (tally->acks && !tally->rnr_codes) /* a refused request was counted too */
        result_observed(result, "ack_requests_per_ack",
                        number_json((double)tally->ack_requests / (double)tally->acks));
    if (tally->strays)
        result_warning(result,
                       textf("%zu QPs NAKed a packet that the tester had sent intact, so the "
                             "path may be losing packets. They were not judged from then on.",
                             (size_t)tally->strays));
    if (tally->checks[NP_NAKS_GAP].unclear && !result->trial->searched)
        result_undecided(result, tally->checks[NP_NAKS_GAP].unclear);
    if ((tally->strays || tally->overflowed) && !result->trial->searched)
        result_undecided(result,
                         textf("a QP of trial %u was judged only in part: %s", result->trial->index,
                               tally->strays ? "the path lost a packet of its own accord"
                                             : "too many of its gaps were open at once"));
}

/* A receiver that places packets out of order owes no NAK for a gap that is still short. */
static void weigh_silence(struct responder_tally *tally)
{
    struct check *gaps = &tally->checks[NP_NAKS_GAP];

    if (tally->placed && !tally->discarded) {
        check_waive(gaps, "the receiver places packets out of order");
        check_waive(&tally->checks[NP_NAKS_ONCE], gaps->waived);
        check_waive(&tally->checks[NP_NAKS_REORDERING], gaps->waived);
    } else if (gaps->breaches && !tally->discarded &&
               !check_held_count(&tally->checks[NP_NAK_NAMES_GAP])) {
        *gaps =
            (struct check){ .unclear =
                                "no NAK came, but the receiver may place packets out of order" };
    }
    if (tally->strays)
        checks_excuse(tally->checks, false);
}

static int responders_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct responders *all = state;

    for (size_t f = 0; f < trial->flow_count; f++)
        responder_judge_end(&all->judges[f], checks_end_ns(trial));
    weigh_silence(&all->tally);
    report_facts(&all->tally, result);
    checks_report(all->tally.checks, SIDE_RESPONDER, all->flow, result);
    return 0;
}

/* The checks rest on the order of frames, not on their times. */
const struct measure measure_responder = {
    .name = "responder",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct responders),
    .begin_trial = responders_begin,
    .records = responders_records,
    .end_trial = responders_end,
};
