#include "tests/unit/support.h"
#include "tx-engine/spread/port_choice.h"

#define LINK_BPS UINT64_C(100000000000)
#define MESSAGE_BYTES UINT64_C(12500)
#define MESSAGE_PS UINT64_C(1000000) /* at the link's rate */

static struct port_loads loads;
static struct port_offer offers[HOST_PORTS_MAX];
static uint32_t chosen[HOST_PORTS_MAX];
static uint64_t now_ps;

static int three_alike(void **state)
{
    (void)state;
    loads = port_loads_new(LINK_BPS, MESSAGE_BYTES);
    memset(offers, 0, sizeof(offers));
    for (uint32_t port = 0; port < 3; port++)
        offers[port] = (struct port_offer){ .open = true, .distance = 10 };
    now_ps = 0;
    return 0;
}

/* Deals messages at a share of one link's rate, counts them, and returns the last port. */
static int deal(uint32_t messages, uint64_t percent, uint32_t numa_range)
{
    int port = -1;

    memset(chosen, 0, sizeof(chosen));
    while (messages--) {
        port_loads_age(&loads, now_ps += MESSAGE_PS * 100 / percent);
        port = port_choose(&loads, offers, numa_range);
        assert_in_range(port, 0, HOST_PORTS_MAX - 1);
        port_loads_add(&loads, (uint32_t)port, MESSAGE_BYTES);
        chosen[port]++;
    }
    return port;
}

static void equal_ports_take_turns_at_any_load(void **state)
{
    static const uint64_t percents[] = { 1, 60, 290, 600 };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(percents); i++)
        for (int message = 0; message < 3000; message++)
            assert_int_equal(deal(1, percents[i], 0), message % 3);
}

static void a_closed_port_is_never_chosen(void **state)
{
    (void)state;
    offers[1].open = false;
    deal(100, 60, 0);
    assert_int_equal(chosen[0], 50);
    assert_int_equal(chosen[2], 50);
    offers[0].open = offers[2].open = false;
    assert_int_equal(port_choose(&loads, offers, 0), -1);
}

static void the_nearest_node_wins_over_free_capacity_unless_the_range_covers_both(void **state)
{
    (void)state;
    offers[0].distance = 21;
    offers[2].distance = 32;
    deal(900, 90, 10);
    assert_int_equal(chosen[1], 900);
    deal(900, 90, 11);
    deal(900, 90, 11);
    assert_int_equal(chosen[0], 450);
    assert_int_equal(chosen[1], 450);
    offers[1].open = false; /* the range counts from the nearest that is left */
    deal(900, 90, 0);
    assert_int_equal(chosen[0], 900);
}

static void a_full_near_port_spills_only_what_it_cannot_carry(void **state)
{
    (void)state;
    offers[1].distance = offers[2].distance = 20;
    deal(1500, 150, 0);
    deal(1500, 150, 0);
    assert_in_range(chosen[0], 980, 1010);
}

static void the_port_with_most_free_capacity_wins(void **state)
{
    (void)state;
    offers[0].pinned_bps = 0.4 * LINK_BPS;
    deal(1000, 60, 0);
    assert_int_equal(chosen[0], 0);
    deal(1400, 140, 0);
    deal(1400, 140, 0); /* 60% on each: 20% of ours on the first */
    /* Loads within 1/32 of the link are equal, and take turns. */
    assert_in_range(chosen[0], 200, 200 + 1000 / 32);
}

static void a_port_that_joins_gets_its_turn_and_no_burst(void **state)
{
    (void)state;
    offers[1].open = false;
    deal(1000, 150, 0);
    offers[1].open = true;

    struct port_loads before = loads;

    deal(20, 150, 0);
    assert_int_equal(chosen[1], 20); /* what it would get for having been idle */
    loads = before;
    now_ps = loads.at_ps;
    port_loads_join(&loads, 1);
    for (int round = 0; round < 100; round++) {
        deal(3, 150, 0);
        assert_int_equal(chosen[1], 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(equal_ports_take_turns_at_any_load, three_alike),
        cmocka_unit_test_setup(a_closed_port_is_never_chosen, three_alike),
        cmocka_unit_test_setup(
            the_nearest_node_wins_over_free_capacity_unless_the_range_covers_both, three_alike),
        cmocka_unit_test_setup(a_full_near_port_spills_only_what_it_cannot_carry, three_alike),
        cmocka_unit_test_setup(the_port_with_most_free_capacity_wins, three_alike),
        cmocka_unit_test_setup(a_port_that_joins_gets_its_turn_and_no_burst, three_alike),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
