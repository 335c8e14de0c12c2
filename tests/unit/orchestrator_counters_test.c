/* The triage's rules for pauses, on many made-up fleets. */
#include <math.h>

#include "common/util/random.h"
#include "primary/orchestrator/counters/suspects.h"
#include "tests/unit/chance.h"
#include "tests/unit/support.h"

#define USUAL_PAUSES 3000

static void take(struct census *census, struct nic *nic, const char *name, double count)
{
    char text[32];

    g_snprintf(text, sizeof(text), "%.0f", count);
    census_take(census, nic, name, text, &(struct sample_origin){ 0 });
}

/* Of a fleet whose pauses scatter by a factor of e. Its first NIC sends `odd` times the usual. */
static size_t count_suspects(struct random *random, unsigned hosts, unsigned rails, double odd)
{
    struct census census;
    struct suspects suspects;

    census_open(&census);
    for (unsigned i = 0; i < hosts * rails; i++) {
        struct nic *nic =
            census_get(&census, textf("gpu%u", i / rails), textf("eth%u", i % rails), false);

        take(&census, nic, "tx_packets_phy", 4e9 * (0.3 + 2.7 * random_unit(random)));
        take(&census, nic, "tx_prio3_pause", USUAL_PAUSES * (i ? exp(normal(random)) : odd));
        take(&census, nic, "rx_prio3_pause", USUAL_PAUSES * exp(normal(random)));
    }
    census_join(&census);
    suspects_find(&suspects, &census, NULL);

    size_t count = suspects.list->len;

    suspects_close(&suspects);
    census_close(&census);
    return count;
}

static void scatter_seldom_accuses_a_healthy_fleet(void **state)
{
    struct random random = random_stream(1, 1);
    size_t accused = 0;

    (void)state;
    for (unsigned fleet = 0; fleet < 400; fleet++)
        accused += count_suspects(&random, 64, 4, 1) > 0;
    assert_int_equal(accused, 0);
}

static void a_nic_far_beyond_the_scatter_is_named_in_a_fleet_of_any_size(void **state)
{
    struct random random = random_stream(1, 2);

    (void)state;
    for (unsigned hosts = 4; hosts <= 256; hosts *= 2)
        assert_int_equal(count_suspects(&random, hosts, 4, 1000), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scatter_seldom_accuses_a_healthy_fleet),
        cmocka_unit_test(a_nic_far_beyond_the_scatter_is_named_in_a_fleet_of_any_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
