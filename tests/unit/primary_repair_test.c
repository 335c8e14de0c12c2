/* The templates after tx's death, on a port whose queue cannot be stopped. */
#include "common/shm/template_state.h"
#include "primary/stages/repair.h"
#include "tests/unit/support.h"

static struct control control;
static struct rte_mbuf pool[TX_TEMPLATES], *templates[TX_TEMPLATES];

static void the_driver_keeps_what_it_was_offered(void **state)
{
    const uint32_t held = 100, prepared = 30;

    (void)state;
    for (uint32_t i = 0; i < TX_TEMPLATES; i++) {
        templates[i] = &pool[i];
        template_set(templates[i], i < held              ? TEMPLATE_OFFERED
                                   : i < held + prepared ? TEMPLATE_PREPARED
                                                         : TEMPLATE_FREE);
    }
    control.port_count = 1;
    control.ports[0] = (struct shm_port){ .has_descriptors = true, .templates[0] = templates };
    control.slots[1].kind = STAGE_TX;
    assert_int_equal(repair_after(&control, &control.slots[1]), prepared);
    for (uint32_t i = 0; i < TX_TEMPLATES; i++)
        assert_int_equal(template_state(templates[i]), i < held ? TEMPLATE_OFFERED : TEMPLATE_FREE);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_driver_keeps_what_it_was_offered) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
