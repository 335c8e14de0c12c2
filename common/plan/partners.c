#include "common/plan/partners.h"

#include "common/plan/place.h"

/* The senders of a scenario, or its receivers. */
struct device_pool {
    struct plan_end devices[PARTNER_NUMBERS]; /* all that have the role */
    uint32_t device_count;
    bool used[PARTNER_NUMBERS]; /* by the scenario's number */
    uint16_t *chosen;
};

/* In cp all receivers of a group lie behind one port, so there ports are listed in their place. */
static void list_devices(const struct testbed *testbed, enum role role, bool sender,
                         struct device_pool *pool)
{
    struct error none;

    for (uint32_t n = 0; n < PARTNER_NUMBERS; n++) {
        bool by_port = role == ROLE_CP && !sender;

        if (place_end(testbed, role, sender, by_port ? 0 : n, n, &pool->devices[n], &none))
            return;
        pool->device_count++;
    }
}

/* NULL if the testbed has too few. */
static const struct plan_end *device_of(const struct device_pool *pool, uint32_t number)
{
    return number < pool->device_count ? &pool->devices[pool->chosen[number]] : NULL;
}

static bool is_taken(const struct device_pool *pool, const struct plan_end *device)
{
    for (uint32_t n = 0; n < pool->device_count; n++)
        if (pool->used[n] && partners_are_one(device_of(pool, n), device))
            return true;
    return false;
}

static bool move(struct device_pool *pool, uint32_t number, const struct device_pool *other)
{
    for (uint32_t i = 0; i < pool->device_count; i++) {
        if (is_taken(pool, &pool->devices[i]) || is_taken(other, &pool->devices[i]))
            continue;
        pool->chosen[number] = (uint16_t)i;
        return true;
    }
    return false;
}

struct numbers {
    uint32_t first, end;
};

static struct numbers senders_of(const struct flow_conf *group)
{
    return (struct numbers){ group->first_sender, group->first_sender + group->senders };
}

static struct numbers receivers_of(const struct flow_conf *group, enum role role)
{
    if (role == ROLE_CP)
        return (struct numbers){ group->port, group->port + 1 };
    return (struct numbers){ group->first_receiver,
                             group->first_receiver +
                                 (uint32_t)min_u64(group->receivers, group->qps) };
}

static void use(struct device_pool *pool, struct numbers numbers)
{
    for (uint32_t n = numbers.first; n < min_u64(numbers.end, PARTNER_NUMBERS); n++)
        pool->used[n] = true;
}

/* The receiver moves first, since searches choose senders by number. In cp it cannot move. */
static void separate(const struct flow_conf *group, enum role role, struct device_pool *senders,
                     struct device_pool *receivers)
{
    struct numbers from = senders_of(group), to = receivers_of(group, role);

    for (uint32_t s = from.first; s < from.end && device_of(senders, s); s++)
        for (uint32_t r = to.first; r < to.end && device_of(receivers, r); r++)
            if (partners_are_one(device_of(senders, s), device_of(receivers, r)) &&
                (role == ROLE_CP || !move(receivers, r, senders)))
                move(senders, s, receivers);
}

void partners_choose(const struct scenario *scenario, const struct testbed *testbed,
                     struct partners *partners)
{
    const struct flow_conf *group, *end = scenario->flows + scenario->flow_count;
    struct device_pool senders = { .chosen = partners->senders };
    struct device_pool receivers = { .chosen = partners->receivers };
    enum role role = (enum role)scenario->role;

    for (uint16_t n = 0; n < PARTNER_NUMBERS; n++)
        partners->senders[n] = partners->receivers[n] = n;
    if ((role != ROLE_E2E && role != ROLE_CP) || partners_may_loop(scenario, testbed))
        return;
    list_devices(testbed, role, true, &senders);
    list_devices(testbed, role, false, &receivers);
    for (group = scenario->flows; group < end; group++) {
        use(&senders, senders_of(group));
        use(&receivers, receivers_of(group, role));
    }
    for (group = scenario->flows; group < end; group++)
        separate(group, role, &senders, &receivers);
}
