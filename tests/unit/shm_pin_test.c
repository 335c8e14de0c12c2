/* The cores of a thread that has none of its own, such as the primary's. */
#include <sched.h>

#include "common/shm/cpu_pin.h"
#include "tests/unit/support.h"

static struct control control;
static cpu_set_t asked;

/* In place of the C library's, since this machine need not have these cores. */
int sched_setaffinity(pid_t pid, size_t cpusetsize, const cpu_set_t *cpuset)
{
    (void)pid;
    (void)cpusetsize;
    asked = *cpuset;
    return 0;
}

static void the_primary_keeps_off_the_polling_cores(void **state)
{
    static const struct {
        enum stage_kind kind;
        int32_t core, send_core;
    } stages[] = { { STAGE_PRIMARY, -1, -1 },
                   { STAGE_TX, 10, 11 },
                   { STAGE_RX, 12, -1 },
                   { STAGE_VERBS, 13, -1 },
                   { STAGE_LOGGER, 14, -1 } };
    struct error err;

    (void)state;
    for (; control.core_count < 6; control.core_count++)
        control.cores[control.core_count] = 10 + control.core_count;
    for (; control.slot_count < ARRAY_SIZE(stages); control.slot_count++) {
        control.slots[control.slot_count].kind = stages[control.slot_count].kind;
        control.slots[control.slot_count].core = stages[control.slot_count].core;
        control.slots[control.slot_count].send_core = stages[control.slot_count].send_core;
    }
    assert_int_equal(cpu_pin(&control, -1, &err), 0);
    assert_true(CPU_COUNT(&asked) == 2 && CPU_ISSET(14, &asked) && CPU_ISSET(15, &asked));
    assert_int_equal(cpu_pin(&control, 12, &err), 0);
    assert_true(CPU_COUNT(&asked) == 1 && CPU_ISSET(12, &asked));
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(the_primary_keeps_off_the_polling_cores) };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
