/* A stage's loop: orders, grants of virtual time, and naps. */
#include "common/shm/stage.h"

#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "common/shm/cpu_pin.h"
#include "common/shm/futex.h"
#include "common/shm/turn.h"

#define NAP_MAX_NS NS_PER_MS
#define NAP_OFF_CLOCK_MAX_NS (4 * NS_PER_MS)
#define WAKE_EARLY_NS (120 * NS_PER_US) /* a sleeper wakes about this late */

/* A stage of this process, by its slot. Whoever takes its turn of virtual time holds the lock. */
static struct served_stage {
    GMutex lock;
    const struct stage_ops *ops; /* NULL unless it is being served */
    struct stage *stage;
    int status; /* of its latest turn */
    struct error *err;
} served[SLOTS_MAX];

void stage_name(enum stage_kind kind, uint32_t lane, char name[SLOT_NAME_MAX])
{
    static const char *const kinds[] = { "primary", "tx", "rx", "verbs", "logger" };

    if (kind == STAGE_TX || kind == STAGE_RX)
        snprintf(name, SLOT_NAME_MAX, "%.2s%u", kinds[kind], lane);
    else
        snprintf(name, SLOT_NAME_MAX, "%s", kinds[kind]);
}

uint64_t control_now_ns(const struct control *control)
{
    return control->virtual_time ? control->window.from_ns : monotonic_ns() - control->origin_ns;
}

bool stage_may_send(struct stage *stage, uint64_t now_ns)
{
    if (!stage->lapsed && stage->phase == PHASE_RUN && now_ns >= stage->control->lease_ns) {
        stage->lapsed = true;
        slot_count(stage->slot, COUNTER_LEASE_LAPSES, 1);
    }
    return !stage->lapsed;
}

static int carry_out(const struct stage_ops *ops, struct stage *stage, uint32_t order,
                     struct error *err)
{
    enum phase phase = order_phase(order);
    int rc = 0;

    if (phase == PHASE_LOAD) {
        recorder_begin(&stage->recorder);
        stage->in_trial = true;
    }
    /* A stage that was started in mid-trial takes no part until the next load. */
    if (stage->in_trial || ops->off_clock)
        rc = ops->enter(stage, phase, err);
    if (rc >= 0 && phase == PHASE_LOAD)
        rc = tap_begin(&stage->tap, stage->control, stage->slot, err);
    if (rc >= 0 && phase == PHASE_DRAIN)
        rc = tap_end(&stage->tap, err);
    if (rc < 0)
        return rc;
    stage->phase = phase;
    if (!ops->off_clock)
        cpu_pin_for_phase(stage->control, phase);
    if (phase == PHASE_LOAD) {
        stage->lapsed = false;
        stage->slot->vitals.longest_stall_ns = 0;
    }
    if (phase == PHASE_DRAIN && stage->slot->records)
        recorder_flush(&stage->recorder);
    vitals_sample(stage);
    futex_set(&stage->slot->acknowledged, order);
    return 0;
}

static int poll_once(const struct stage_ops *ops, struct stage *stage, struct window window,
                     struct error *err)
{
    stage->wake_ns = TIME_NEVER;
    stage->handed_ns = TIME_NEVER;
    return ops->poll(stage, window, err);
}

static void nap(struct stage *stage, uint32_t bell, uint64_t nap_ns)
{
    stage->napped_ns = nap_ns;
    futex_wait(&stage->slot->bell, bell, nap_ns);
}

/* Returns whether it had a window to run. */
static bool run_window(struct served_stage *own)
{
    struct stage *stage = own->stage;
    struct slot *slot = stage->slot;
    uint32_t round = slot->granted;

    if (round == slot->finished || own->status < 0)
        return false;
    /* The hosts of the model's NICs have a clock of their own. */
    const struct control *control = stage->control;
    uint64_t behind_ns = slot->kind == STAGE_VERBS ? control->model_host.tester.clock_offset_ns : 0;
    struct window window = { max_u64(control->window.from_ns, behind_ns) - behind_ns,
                             max_u64(control->window.until_ns, behind_ns) - behind_ns };

    if ((own->status = poll_once(own->ops, stage, window, own->err)) < 0)
        return false;
    slot->wake_ns = time_add(stage->wake_ns, behind_ns);
    slot->handed_ns = stage->handed_ns;
    slot->finished = round; /* releases all that the round wrote to the primary */
    return true;
}

bool turn_take_here(uint32_t index)
{
    struct served_stage *own = &served[index];

    g_mutex_lock(&own->lock);
    bool taken = own->ops && run_window(own);

    g_mutex_unlock(&own->lock);
    return taken;
}

static int virtual_turn(struct stage *stage, uint32_t bell)
{
    struct served_stage *own = &served[stage->slot - stage->control->slots];

    g_mutex_lock(&own->lock);
    bool taken = run_window(own);
    int status = MIN(own->status, 0);

    g_mutex_unlock(&own->lock);
    if (taken)
        futex_wake(&stage->slot->finished);
    else if (!status)
        nap(stage, bell, STAGE_CHECK_NS);
    return status;
}

static void offer_turns(const struct stage_ops *ops, struct stage *stage, struct error *err)
{
    struct served_stage *own = &served[stage->slot - stage->control->slots];

    g_mutex_lock(&own->lock);
    own->ops = ops;
    own->stage = ops ? stage : NULL;
    own->err = ops ? err : NULL;
    g_mutex_unlock(&own->lock);
}

/* Naps lengthen while nothing happens, unless the stage has a core to spin on. */
static int wall_turn(const struct stage_ops *ops, struct stage *stage, uint32_t bell,
                     uint64_t now_ns, uint64_t *nap_ns, struct error *err)
{
    int rc = poll_once(ops, stage, (struct window){ now_ns, now_ns + 1 }, err);
    bool busy = stage->phase == PHASE_ARM || stage->phase == PHASE_RUN;

    if (rc) {
        *nap_ns = STAGE_NAP_MIN_NS;
        return rc < 0 ? rc : 0;
    }
    if ((busy && stage->control->dedicated && !ops->off_clock) ||
        stage->wake_ns <= now_ns + WAKE_EARLY_NS)
        return 0;
    nap(stage, bell, min_u64(*nap_ns, stage->wake_ns - now_ns - WAKE_EARLY_NS));
    *nap_ns = min_u64(2 * *nap_ns, ops->off_clock ? NAP_OFF_CLOCK_MAX_NS : NAP_MAX_NS);
    return 0;
}

static int serve(const struct stage_ops *ops, struct stage *stage, struct error *err)
{
    struct control *control = stage->control;
    uint64_t nap_ns = STAGE_NAP_MIN_NS;
    int rc = 0;

    while (!rc && !stage_signalled()) {
        uint32_t bell = stage->slot->bell; /* before the words that it announces */
        uint32_t order = control->order;
        uint64_t wall_ns = monotonic_ns();

        if (order_phase(order) == PHASE_QUIT)
            break;
        if (!vitals_renew_heartbeat(stage, wall_ns))
            return error_set(err, -EPIPE, "the primary is gone");
        if (wall_ns >= stage->sampled_ns + STAGE_CHECK_NS)
            vitals_sample(stage);
        if (order != stage->slot->acknowledged)
            rc = carry_out(ops, stage, order, err);
        else if (control->virtual_time && !ops->off_clock)
            rc = virtual_turn(stage, bell);
        else
            rc = wall_turn(ops, stage, bell, wall_ns - control->origin_ns, &nap_ns, err);
    }
    return rc;
}

static struct slot *find_slot(struct control *control, enum stage_kind kind, uint32_t lane)
{
    for (uint32_t i = 0; i < control->slot_count; i++)
        if (control->slots[i].kind == kind && control->slots[i].lane == lane)
            return &control->slots[i];
    return NULL;
}

/* A predecessor may have died in the middle of a ring operation, which the primary must undo. */
static int take_slot(struct stage *stage, struct error *err)
{
    struct slot *slot = stage->slot;
    uint32_t lives = slot->lives;

    slot->outlived = lives;
    for (uint32_t mended; (mended = slot->mended) != lives;) {
        futex_wait(&slot->mended, mended, STAGE_CHECK_NS);
        if (!vitals_renew_heartbeat(stage, monotonic_ns()) ||
            order_phase(stage->control->order) == PHASE_QUIT)
            return error_set(err, -EPIPE, "the primary is gone");
    }
    if (lives)
        slot->state = STATE_GONE;
    slot->pid = getpid();
    slot->finished = slot->granted;
    slot->lives = lives + 1;
    return 0;
}

int stage_run(const struct stage_ops *ops, const struct runtime *runtime, struct control *control,
              uint32_t lane, struct error *err)
{
    struct slot *slot = find_slot(control, ops->kind, lane);
    struct stage stage = { .control = control, .slot = slot, .lane = lane, .runtime = runtime };

    if (!slot)
        return error_set(err, -ENOENT, "pipeline %s has no place for %s on lane %u", runtime->name,
                         ops->name, lane);
    stage.recorder.stage = &stage;
    prctl(PR_SET_TIMERSLACK, 1UL);
    int rc = take_slot(&stage, err);
    uint32_t order = control->order; /* a logger's attach carries it out; others join at the next */

    if (rc)
        return rc;
    rc = cpu_pin(control, slot->core, err);
    if (!rc)
        rc = ops->attach(&stage, err);
    if (!rc) {
        slot->heartbeat_ns = monotonic_ns();
        offer_turns(ops, &stage, err);
        slot->state = STATE_READY;
        futex_set(&slot->acknowledged, order);
        rc = serve(ops, &stage, err);
        offer_turns(NULL, &stage, err);
    }
    ops->detach(&stage);
    recorder_close(&stage.recorder);
    tap_end(&stage.tap, &(struct error){ "" });
    if (rc)
        slot->error = *err;
    slot->state = rc ? STATE_FAILED : STATE_GONE;
    return rc;
}
