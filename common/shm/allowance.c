#include "common/shm/allowance.h"

#define GRACE_NS NS_PER_MS /* for a sender that catches up after an interrupt */

static uint64_t cost_ps(const struct control *control, uint64_t wire_bytes)
{
    double ps = (double)wire_bytes * 8e12 / (double)control->limits.rate_bps;

    return ps < 1e18 ? (uint64_t)ps : UINT64_C(1000000000000000000);
}

void allowance_spend(struct control *control, uint32_t account, uint64_t wire_bytes,
                     uint64_t now_ns)
{
    _Atomic uint64_t *paid_ps = &control->paid_ps[account];

    if (!control->limits.rate_bps)
        return;
    uint64_t was_ps = *paid_ps, due_ps = cost_ps(control, wire_bytes);

    while (!atomic_compare_exchange_weak(paid_ps, &was_ps,
                                         time_add(max_u64(was_ps, ns_to_ps(now_ns)), due_ps)))
        continue;
}

bool allowance_is_spent(struct stage *stage, uint32_t first, uint32_t count, uint64_t burst_bytes,
                        struct window window)
{
    const struct control *control = stage->control;
    uint64_t paid_ns = 0;

    if (!control->limits.rate_bps)
        return false;
    for (uint32_t i = first; i < first + count; i++)
        paid_ns = max_u64(paid_ns, ps_to_ns(control->paid_ps[i]));

    uint64_t ahead_ns = GRACE_NS + ps_to_ns(cost_ps(control, burst_bytes));

    if (paid_ns <= window.until_ns + ahead_ns)
        return false;
    stage->wake_ns = paid_ns - ahead_ns;
    slot_count(stage->slot, COUNTER_LIMIT_HOLDS, 1);
    return true;
}
