#include "primary/virtual_time.h"

#include <rte_ring.h>

#include "common/shm/futex.h"
#include "common/shm/turn.h"

/* When nothing that we send waits on a reply, a slow reaction is harmless and far cheaper. */
#define RELAXED_WINDOW_NS (50 * NS_PER_US)
/* A reaction takes up to two windows, and in cp both ends of a flow react; the rest is margin. */
#define SLACK_WINDOWS 5
#define PROMPT_WINDOW_NS 1000 /* a reply may be a window late */
/* Beyond the next tick: a nearer time-out has the kernel set its hardware timer twice a round. */
#define ROUND_WAIT_NS (12 * NS_PER_MS)

static bool on_clock(const struct slot *slot)
{
    return slot->kind != STAGE_PRIMARY && slot->kind != STAGE_LOGGER;
}

void virtual_time_load(struct primary *primary, const struct model_conf *model)
{
    const struct plan *plan = &primary->control->plan;
    uint64_t lookahead_ns = model_lookahead_ns(model, plan->link_bps);

    /* Such a NIC steers by its round trip, which a late reply would lengthen. */
    if (plan->role == ROLE_RP && model_has_controller(model, CONTROLLER_RTT))
        primary->span_ns = min_u64(lookahead_ns, PROMPT_WINDOW_NS);
    else
        primary->span_ns =
            max_u64(lookahead_ns, min_u64(plan->slack_ns / SLACK_WINDOWS, RELAXED_WINDOW_NS));
}

void virtual_time_begin(struct primary *primary)
{
    for (uint32_t i = 0; i < primary->control->slot_count; i++)
        primary->due_ns[i] = on_clock(&primary->control->slots[i]) ? 0 : TIME_NEVER;
    primary->round_open = false;
}

static bool has_input(const struct primary *primary, const struct slot *slot)
{
    const struct control *control = primary->control;

    if (slot->kind == STAGE_VERBS)
        return !rte_ring_empty(control->nic_completions);
    for (uint32_t port = 0; slot->kind == STAGE_RX && port < control->port_count; port++)
        if (!rte_ring_empty(control->ports[port].from_model[slot->lane]))
            return true;
    return false;
}

/* Returns when the links next change. Spread flows must hear of a change at once. */
static uint64_t step_links(struct primary *primary)
{
    const struct control *control = primary->control;
    uint32_t was_down = control->links.down, cut;
    uint64_t change_ns = link_watch_step(primary->link_watch, &cut);

    model_cut_ports(primary->model, cut);
    for (uint32_t i = 0; control->links.down != was_down && i < control->slot_count; i++)
        if (control->slots[i].kind == STAGE_TX)
            primary->due_ns[i] = 0;
    return change_ns;
}

static void open_round(struct primary *primary)
{
    struct control *control = primary->control;
    uint32_t blocked;
    uint64_t fed_ns = model_hold_lanes(primary->model, &blocked);
    uint64_t change_ns = step_links(primary); /* which may bring the end forward */
    uint64_t last_ns = min_u64(change_ns, primary->timeline.end_ns);
    uint64_t from_ns = min_u64(model_wake_ns(primary->model), last_ns);

    for (uint32_t i = 0; i < control->slot_count; i++) {
        if (has_input(primary, &control->slots[i]))
            primary->due_ns[i] = 0;
        from_ns = min_u64(from_ns, primary->due_ns[i]);
    }
    from_ns = max_u64(from_ns, primary->timeline.reached_ns);

    uint64_t until_ns =
        min_u64(from_ns + min_u64(primary->span_ns, fed_ns), max_u64(from_ns, last_ns));

    control->window.from_ns = from_ns;
    control->window.until_ns = until_ns;
    primary->round++;
    primary->round_open = true;
    for (uint32_t i = 0; i < control->slot_count; i++) {
        if (primary->due_ns[i] >= until_ns || control->slots[i].state != STATE_READY ||
            (control->slots[i].kind == STAGE_TX && blocked >> control->slots[i].lane & 1))
            continue;
        control->slots[i].granted = primary->round; /* releases the window and the model's frames */
        if (!turns_are_taken_here(control) || !turn_take_here(i))
            futex_bump(&control->slots[i].bell);
    }
}

/* Returns 1 while a stage is still at work. The last to be woken is likely the last to finish. */
static int await_round(struct primary *primary, struct error *err)
{
    struct control *control = primary->control;

    for (uint32_t i = control->slot_count; i--;) {
        struct slot *slot = &control->slots[i];
        uint32_t finished = slot->finished;

        if (finished == slot->granted)
            continue;
        futex_wait(&slot->finished, finished, ROUND_WAIT_NS);
        if (slot->finished != slot->granted) {
            int rc = stages_require(&primary->stages, slot, err);

            return rc ? rc : 1;
        }
    }
    return 0;
}

/* A stage that ran out of templates, or sends by the clock, wakes early: the window ends there. */
static int close_round(struct primary *primary, struct error *err)
{
    struct control *control = primary->control;
    uint64_t from_ns = control->window.from_ns, until_ns = control->window.until_ns;

    for (uint32_t i = 0; i < control->slot_count; i++) {
        const struct slot *slot = &control->slots[i];

        if (slot->granted != primary->round)
            continue;
        primary->due_ns[i] = slot->wake_ns;
        until_ns = min_u64(until_ns, max_u64(primary->due_ns[i], from_ns));
        if (slot->kind == STAGE_RX) /* its lane's tx has the slot before it */
            primary->due_ns[i - 1] = min_u64(primary->due_ns[i - 1], slot->handed_ns);
    }
    primary->round_open = false;
    primary->timeline.reached_ns = until_ns;
    return model_run(primary->model, from_ns, until_ns, err);
}

int virtual_time_advance(struct primary *primary, uint64_t budget_ns, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + budget_ns;
    int rc = 0;

    while (!rc &&
           (primary->round_open || primary->timeline.reached_ns < primary->timeline.end_ns) &&
           monotonic_ns() < deadline_ns) {
        if (!primary->round_open)
            open_round(primary);
        rc = await_round(primary, err);
        if (!rc)
            rc = close_round(primary, err);
    }
    return rc < 0 ? rc : 0;
}
