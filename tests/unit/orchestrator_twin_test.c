/* The twin of a testbed with more NICs than the model has. */
#include <stdlib.h>

#include "common/config/nics.h"
#include "primary/orchestrator/twin/fitting.h"
#include "tests/unit/support.h"

#define HOSTS 3
#define NICS 8

static void the_loaded_nics_are_kept_and_renumbered(void **state)
{
    static struct nic_conf nics[NICS];
    static struct host_conf hosts[HOSTS];
    static struct config whole = {
        .testbed = { .kind = TESTBED_HARDWARE, .hosts = hosts, .host_count = HOSTS }
    };
    struct flow_conf flow = {
        .first_sender = 12, .senders = 8, .first_receiver = 23, .receivers = 1
    };
    struct trial_request request = {
        .scenario = { .role = ROLE_E2E, .flows = &flow, .flow_count = 1 }, .tags.drawn = true
    };

    (void)state;
    for (int n = 0; n < NICS; n++) {
        nics[n].roles = NIC_SENDER | NIC_RECEIVER;
        snprintf(nics[n].device, sizeof(nics[n].device), "mlx5_%d", n);
    }
    for (int h = 0; h < HOSTS; h++) {
        hosts[h] = (struct host_conf){ .nics = arena_copy(nics, sizeof(nics)), .nic_count = NICS };
        snprintf(hosts[h].name, sizeof(hosts[h].name), "gpu%d", h);
    }
    struct subset *part = twin_fit_testbed(&whole, &(struct search_step){ .request = &request }, 1);
    const struct testbed *twin = &part->config.testbed;
    struct scenario load = twin_fit_load(&whole.testbed, twin, &request.scenario);

    assert_int_equal(nics_count(twin, ROLE_RP), HOST_NICS_MAX);
    assert_string_equal(nics_name_of(twin, ROLE_RP, load.flows->first_sender).text, "gpu1 mlx5_4");
    assert_string_equal(nics_name_of(twin, ROLE_RP, load.flows->first_sender + 7).text,
                        "gpu2 mlx5_3");
    assert_string_equal(nics_name_of(twin, ROLE_NP, load.flows->first_receiver).text,
                        "gpu2 mlx5_7");
    free(part);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_loaded_nics_are_kept_and_renumbered) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
