/* The go-back-N checks against devices that break each rule, which the model never does. */
#include "tests/unit/analyzer_rig.h"

#define STEP_NS 1000U

/*
 * A script is a list of frames, a microsecond apart. wN and sN are a WRITE and a SEND with PSN N,
 * counted from the first, and rN/BYTES is a READ. AN, NN, RN/CODE and DN are an ACK, a NAK, an RNR
 * NAK and a READ response. A final x drops the frame and a c corrupts it. F is a completion that
 * ran out of retries, and +N lets N ms pass.
 */
struct story {
    const char *script;
    const char *key;
    enum {
        HELD,
        BROKEN,
        ABANDONED, /* untested, and its QP was judged no further */
        UNTESTED
    } outcome;
};

static struct record frame_of(char letter, uint32_t argument)
{
    switch (letter) {
    case 'w':
        return (struct record){ .opcode = ROCE_WRITE_ONLY, .flags = RECORD_ACK_REQ };
    case 's':
        return (struct record){ .opcode = ROCE_SEND_ONLY, .flags = RECORD_ACK_REQ };
    case 'r':
        return (struct record){ .opcode = ROCE_READ_REQUEST, .aux = argument };
    case 'D':
        return (struct record){ .opcode = ROCE_READ_MIDDLE, .flags = RECORD_REVERSE };
    default:
        return (struct record){
            .opcode = ROCE_ACK,
            .flags = RECORD_REVERSE,
            .syndrome = (uint8_t)(letter == 'A'   ? ROCE_SYNDROME_ACK
                                  : letter == 'N' ? ROCE_SYNDROME_NAK_SEQUENCE
                                                  : ROCE_SYNDROME_RNR + argument),
        };
    }
}

static void play(struct rig *rig, const char *script)
{
    bool we_request = rig->plan.role == ROLE_NP;
    uint64_t time_ns = 0;

    for (char *end; *script; script = end + strcspn(end, " "), script += strspn(script, " ")) {
        uint32_t number = (uint32_t)strtoul(script + 1, &end, 10);
        uint32_t argument = *end == '/' ? (uint32_t)strtoul(end + 1, &end, 10) : 0;
        struct record record = frame_of(*script, argument);

        time_ns += *script == '+' ? (uint64_t)number * 1000 * STEP_NS : STEP_NS;
        record.kind =
            we_request == !(record.flags & RECORD_REVERSE) ? RECORD_SENT : RECORD_RECEIVED;
        record.flags |= (*end == 'x' ? RECORD_DROPPED : 0) | (*end == 'c' ? RECORD_ICRC_BAD : 0);
        record.psn = psn_add(RIG_FIRST_PSN, number);
        record.wire_bytes = 100;
        if (*script == 'F')
            record =
                (struct record){ .kind = RECORD_VERBS, .opcode = VERBS_COMPLETED, .syndrome = 12 };
        record.time_ns = time_ns;
        if (*script != '+')
            rig_add(rig, record);
    }
}

static void tell(const struct story *story, const char *role, const char *measures)
{
    /* A story's losses are its own doing, as those of a scenario that fills a buffer are. */
    struct rig *rig = RIG_OPEN(role, measures, "duration=1s", "flows.retries=2", "flows.verb=read",
                               "flows.message=2048", "fills_buffer=true");
    bool untested = story->outcome == UNTESTED || story->outcome == ABANDONED;
    const json_t *value, *finding;

    play(rig, story->script);

    int status = rig_analyze(rig), wanted = story->outcome == BROKEN;

    if (story->outcome == ABANDONED)
        wanted = EXIT_NO_VERDICT;
    value = rig_value(rig, story->key);
    if (value != (untested ? NULL : json_boolean(story->outcome == HELD)) || status != wanted)
        fail_msg("%s of \"%s\": %s", story->key, story->script, rig->result.verdict);
    finding = rig_first_finding(rig);
    if (story->outcome == BROKEN) {
        assert_int_equal(json_array_size(rig_get(rig, "findings", NULL)), 1);
        assert_string_equal(member_text(finding, "key"), story->key);
        assert_non_null(strstr(member_text(finding, "evidence"), "PSN"));
    }
    if (untested)
        assert_non_null(rig_get(rig, "undetermined", story->key));
    rig_close(rig);
}

#define TO_THE_WRAP "w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 A15 "

static void each_rule_of_the_responder(void **state)
{
    static const struct story stories[] = {
        { "w0 w1 w2 A2", "np.answers_requests", HELD },
        { "w0 A0 w1", "np.answers_requests", BROKEN },
        { "w0 +300 A0 +600 w1", "np.answers_requests", HELD }, /* slow, and not yet overdue */
        { "w0 A0", "np.naks_gap", UNTESTED },
        { "w0 A0 w1x w2 w3 N1 w1 w2 w3 A3", "np.naks_gap", HELD },
        { "w0x w1 N0 w0 w1 A1 w2x w3 +70 w2 w3 A3", "np.naks_gap", BROKEN },
        { "w1 w0 A0", "np.naks_gap", BROKEN },              /* it neither NAKs nor keeps */
        { "w0 A0 w1x w2", "np.naks_gap", ABANDONED },       /* it may be keeping */
        { "w0 A0 w2 w3 w1 A3", "np.naks_gap", UNTESTED },   /* it places out of order */
        { "w0x w1 w2 N0 w0 A2", "np.acks_in_order", HELD }, /* it repeats selectively */
        { "w0x w1 w2x w3 N0 w0 N2", "np.nak_names_gap", HELD },
        { "w0x w1 w2x w3 N0 w0 A3", "np.acks_in_order", BROKEN },
        { "w0x w1 w0 w1 A1 N0", "np.naks_gap", ABANDONED },   /* the ACK overtook the NAK */
        { "w0 w1 w2 w3 A3 w4", "np.answers_requests", HELD }, /* the path may have lost one */
        { "w0 A0 w1x w2 w3 N2", "np.nak_names_gap", BROKEN },
        { "w0 A0 w1x w2 w3 N0", "np.nak_names_gap", BROKEN },
        { "w0 w1x w2 w3 N0 w0 w1 w2 w3 A3", "np.nak_names_gap", ABANDONED }, /* the path lost 0 */
        { "w0 w1 w2 N1 w1 w2 A2", "np.nak_names_gap", ABANDONED },
        { "w0x w1 w2 N0 w0x w1 w2 +70 w0 w1 w2 A2", "np.naks_once", HELD },
        { "w0x w1 w2 N0 N0 w0 w1 w2 A2", "np.naks_once", BROKEN },
        { "w0 w1x w2 A2", "np.acks_in_order", BROKEN },
        { "r0/2048x r2/1024 D2", "np.acks_in_order", BROKEN },
        { "w1 w0 w2 N0 N1 w1 w2 A2", "np.naks_reordering", HELD },
        { "w0 A0 w2 A2", "np.naks_reordering", BROKEN },
        { "s0c s1 N0 s0 s1 A1", "np.drops_bad_icrc", HELD },
        { "s0c A0", "np.drops_bad_icrc", BROKEN },
        { "w0 w1 A1 w0 A1", "np.acks_duplicates", HELD },
        { "w0 w1 A1 w0", "np.acks_duplicates", BROKEN },
        { "w0 w0 A0", "np.acks_duplicates", UNTESTED }, /* one ACK may cover both */
        { "r0/2048 D0 D1x r1/1024 D1", "np.replays_reads", HELD },
        { "r0/2048 D0 D1x r1/1024", "np.replays_reads", BROKEN },
        { TO_THE_WRAP "w16x w17 N16 w16 w17 A17", "np.wraps_psn", HELD },
        { TO_THE_WRAP "w16 w17 N16", "np.wraps_psn", BROKEN },
        { TO_THE_WRAP "w16", "np.wraps_psn", BROKEN },
        { "s0 s1 R0/12 N0 +1 s0 s1 A1", "np.rnr_code_as_set", HELD },
        { "s0 R0/0", "np.rnr_code_as_set", BROKEN },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(stories); i++)
        tell(&stories[i], "role=np", "measures=responder");
}

#define SLOW(n, next) "w" #n "x w" #next " N" #n " +67 w" #n " w" #next " A" #next " "
#define SELECTIVE(a, b, c) "w" #a "x w" #b " N" #a " w" #a " w" #c " A" #c " "

#define HALFWAY(a, b, c, d) "w" #a "x w" #b " w" #c " N" #a " w" #a " w" #b " w" #d " A" #d " "

static void each_rule_of_the_requester(void **state)
{
    static const struct story stories[] = {
        { "w0 A0", "rp.resumes_at_nak", UNTESTED },
        { "w0 w1x w2 N1 w3 w1 w2 w3 A3", "rp.resumes_at_nak", HELD },
        { "w0 w1x w2 N1 w0 w1 w2 A2", "rp.resumes_at_nak", BROKEN },
        { "w0 w1x w2 w3 N1 w2 w3", "rp.resumes_at_nak", BROKEN },
        { "w0 w1x +67 w2 N1 w0 w1 w2 A2", "rp.resumes_at_nak",
          UNTESTED }, /* a timeout crossed it */
        { "w0x w1 N0", "rp.heeds_nak", BROKEN },
        { SLOW(0, 1), "rp.heeds_nak", UNTESTED },
        { SLOW(0, 1) SLOW(2, 3) SLOW(4, 5), "rp.heeds_nak", BROKEN },
        { "r0/4000 D0 D1x D2 r1/2976 D1 D2 D3", "rp.rereads_remainder", HELD },
        { "r0/4000 D0 D1x D2 r1/4000", "rp.rereads_remainder", BROKEN },
        { "r0/4000 D0 D1x D2 r0/4000", "rp.rereads_remainder", BROKEN },
        { "r0/4000 D0 D1x D2 r2/1952", "rp.rereads_remainder", BROKEN },
        { "w0x w1 w2 N0 w0 w1 w2 A2", "rp.resends_all", HELD },
        { SELECTIVE(0, 1, 2) SELECTIVE(3, 4, 5) SELECTIVE(6, 7, 8), "rp.resends_all", UNTESTED },
        { HALFWAY(0, 1, 2, 3) HALFWAY(4, 5, 6, 7) HALFWAY(8, 9, 10, 11), "rp.resends_all", BROKEN },
        { "w0 w2 N1 w1 w3 w2 w1 w3 A3", "rp.resumes_at_nak", HELD }, /* the path reorders */
        { "w0 w2 N1 w3 w2 w1 w3 A3", "rp.resumes_at_nak", UNTESTED },
        { "w0 A0 w1x +67 w1 A1", "rp.resends_on_timeout", HELD },
        { "w0 w1x w2 +67 w0 w1 w2 N1 A0 A2 w3 A3 w4 w5x +67 w4 w5", "rp.resends_on_timeout", HELD },
        { "w0x w1x +67 w1", "rp.resends_on_timeout", BROKEN },
        { "w0x w1 N0 w0x w1 +67 w0 w1 A1", "rp.recovers_lost_resend", HELD },
        { "w0x w1 N0 w0x w1 +67 w1", "rp.recovers_lost_resend", BROKEN },
        { "w0x +67 w0x +67 w0x +67 F", "rp.uses_all_retries", HELD },
        { "w0x +4 w0x +8 w0x +16 w0x +32 F", "rp.uses_all_retries", HELD },
        { "w0x +67 w0x +67 F", "rp.uses_all_retries", BROKEN },
        { "s0 R0/20 +11 s0 A0", "rp.waits_out_rnr", HELD },
        { "s0 R0/20 +9 s0 A0", "rp.waits_out_rnr", BROKEN },
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(stories); i++)
        tell(&stories[i], "role=rp", "measures=requester");
}

static void a_nak_that_is_always_too_low_is_not_the_path(void **state)
{
    struct rig *rig = RIG_OPEN("measures=responder", "flows.qps=3");

    (void)state;
    for (uint32_t flow = 0; flow < 3; flow++) {
        size_t first = rig->count;

        play(rig, "w0 w1x w2 N0");
        for (size_t i = first; i < rig->count; i++)
            rig->records[i].flow = flow;
    }
    assert_int_equal(rig_analyze(rig), 1);
    assert_true(json_is_false(rig_value(rig, "np.nak_names_gap")));
    rig_close(rig);
}

static void a_victim_that_never_completes_is_a_finding(void **state)
{
    struct rig *rig =
        RIG_OPEN("role=rp", "measures=victim", "flows=({ name = \"a\"; }, { name = \"b\"; })",
                 "rules=({ flows = \"b\"; action = \"drop\"; from = \"1ms\"; })");

    (void)state;
    rig->trial.evidence |= EVIDENCE_VERBS;
    for (uint64_t time_ns = 0; time_ns <= 1000000; time_ns += 50000) {
        struct record step = { .time_ns = time_ns, .kind = RECORD_VERBS, .opcode = VERBS_POSTED };

        rig_add(rig, step);
        step.opcode = VERBS_COMPLETED;
        step.time_ns += step.aux = 5000;
        if (time_ns < 1000000)
            rig_add(rig, step);
    }
    rig_reply(rig, 1000001, 1, ROCE_WRITE_ONLY)->flags = RECORD_DROPPED | RECORD_INJECTED;
    assert_int_equal(rig_analyze(rig), 1);
    assert_string_equal(member_text(rig_first_finding(rig), "key"), "rp.isolates_loss");
    rig_close(rig);
}

static void a_path_that_clears_the_class_is_a_finding(void **state)
{
    static const struct {
        uint8_t tos;
        const char *key;
    } paths[] = { { ROCE_ECT0, "gate.np.dscp_kept" }, { 26 << 2, "gate.np.ecn_kept" } };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
        struct rig *rig = RIG_OPEN("measures=classes", "flows.verb=read");

        rig_reply(rig, 1000, 0, ROCE_READ_ONLY)->tos = paths[i].tos;
        assert_int_equal(rig_analyze(rig), 1);
        assert_int_equal(json_array_size(rig_get(rig, "findings", NULL)), 1);
        assert_string_equal(member_text(rig_first_finding(rig), "key"), paths[i].key);
        rig_close(rig);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_rule_of_the_responder),
        cmocka_unit_test(each_rule_of_the_requester),
        cmocka_unit_test(a_nak_that_is_always_too_low_is_not_the_path),
        cmocka_unit_test(a_victim_that_never_completes_is_a_finding),
        cmocka_unit_test(a_path_that_clears_the_class_is_a_finding),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
