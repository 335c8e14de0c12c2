/* The trials in which a sender's QPs take turns. */
#include "primary/orchestrator/search/rp.h"
#include "tests/unit/support.h"

#define TURNS 70U /* the most that the search for cuts asks for */

static int load(void *context, const char *name, uint64_t duration_ns, struct scenario *scenario,
                struct error *err)
{
    (void)context, (void)name, (void)err;
    *scenario = (struct scenario){ .role = ROLE_RP, .duration_ns = duration_ns };
    return 0;
}

static int run(void *turns_run, const struct trial_request *request, struct error *err)
{
    const struct scenario *scenario = &request->scenario;

    (void)err;
    assert_in_range(scenario->flow_count, 1, RP_TURNS_MAX);
    assert_int_equal(scenario->rule_count, scenario->flow_count);
    for (size_t i = 0; i < scenario->flow_count; i++)
        assert_string_equal(scenario->rules[i].flows, scenario->flows[i].name);
    *(size_t *)turns_run += scenario->flow_count;
    return 0;
}

static void turns_that_do_not_fit_go_into_a_second_trial(void **state)
{
    static const struct search_ops ops = { .load = load, .run = run };
    struct testbed testbed = { .link = { .rate_bps = 100000000000, .mtu_bytes = 1024 } };
    struct rp_known known = { .mtu_bytes = 1024, .message_bytes = 65536 };
    struct error err;
    size_t turns_run = 0;
    struct search *search = search_start(&testbed, 4, &ops, &turns_run, &err);
    struct rp_turns *turns =
        ARENA_NEW(struct rp_turns, search, &known, "rp/cut", .purpose = "cuts");

    (void)state;
    for (unsigned i = 0; i < TURNS; i++) {
        rp_turn(turns, 100e3);
        rp_turn_cnps(turns, 30e3, 0, 1);
    }
    rp_turns_run(turns);
    assert_int_equal(turns_run, TURNS);
    assert_int_equal(search->step_count, 2);
    assert_true(search->steps[1].request->tags.continues);
    assert_int_equal(search_finish(search), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(turns_that_do_not_fit_go_into_a_second_trial),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
