/*
 * A made-up sender NIC that shares no code with the model, and differs from it as firmware does: a
 * change of rate never moves the packet that is waiting, and alpha is updated before a cut.
 */
#pragma once

#include <math.h>

#include "common/util/random.h"
#include "tests/unit/analyzer_rig.h"

#define MADE_LINK_BPS 100e9
#define MADE_PATH_NS 1500.0
#define MADE_JITTER_NS 200.0
#define MADE_TICK_NS 1000.0
#define MADE_ALPHA_KEPT (1019.0 / 1024)

enum made_control {
    MADE_DCQCN,
    MADE_DEAF,
    MADE_ADDITIVE,  /* regains a fixed rate with each step */
    MADE_RESTORING, /* returns to line rate in one step */
    MADE_DELAY_BASED
};

enum made_timing {
    MADE_DEFERS, /* a CNP that comes too soon cuts when the period ends */
    MADE_DROPS,  /* it does not cut */
    MADE_LATE    /* each period that held a CNP ends in a cut, the first one too */
};

struct made_firmware {
    enum made_control control;
    enum made_timing timing;
    bool truncates_alpha;
    double first_cut, decrease_ns, increase_ns, reset_bytes, ai_bps, hai_bps, min_bps;
    double threshold;   /* steps of fast recovery */
    double class_share; /* of the link, which a class never exceeds; 0: none */
};

static const struct made_firmware made_defaults = {
    .first_cut = 0.5,
    .decrease_ns = 4e3,
    .increase_ns = 300e3,
    .reset_bytes = 2e6,
    .ai_bps = 5e6,
    .hai_bps = 50e6,
    .min_bps = 100e6,
    .threshold = 1,
};

struct made_qp {
    const struct made_firmware *firmware;
    double rate_bps, target_bps, alpha, bytes, timer_steps, byte_steps;
    double tick_ns, cut_ns, quiet_ns, step_ns; /* INFINITY: not running */
    bool notified;                             /* in this tick */
};

static inline void made_cut(struct made_qp *qp, double now_ns)
{
    const struct made_firmware *firmware = qp->firmware;

    if (qp->timer_steps + qp->byte_steps > 0)
        qp->target_bps = qp->rate_bps;
    qp->rate_bps =
        fmax(qp->rate_bps * (1 - qp->alpha * (1 - firmware->first_cut)), firmware->min_bps);
    qp->timer_steps = qp->byte_steps = qp->bytes = 0;
    qp->step_ns = now_ns + firmware->increase_ns;
    qp->quiet_ns = now_ns + firmware->decrease_ns;
    qp->cut_ns = INFINITY;
}

static inline void made_step(struct made_qp *qp, double *steps)
{
    const struct made_firmware *firmware = qp->firmware;

    if (fmin(qp->timer_steps, qp->byte_steps) > firmware->threshold)
        qp->target_bps += firmware->hai_bps;
    else if (fmax(qp->timer_steps, qp->byte_steps) >= firmware->threshold)
        qp->target_bps += firmware->ai_bps;
    qp->target_bps = fmin(qp->target_bps, MADE_LINK_BPS);
    if (firmware->control == MADE_ADDITIVE)
        qp->rate_bps = fmin(qp->rate_bps + MADE_LINK_BPS / 20, MADE_LINK_BPS);
    else if (firmware->control == MADE_RESTORING)
        qp->rate_bps = MADE_LINK_BPS;
    else
        qp->rate_bps = (qp->rate_bps + qp->target_bps) / 2;
    ++*steps;
}

static inline void made_advance(struct made_qp *qp, double now_ns)
{
    for (;;) {
        double next_ns = fmin(qp->tick_ns, fmin(qp->cut_ns, qp->step_ns));

        if (next_ns > now_ns)
            return;
        if (next_ns == qp->cut_ns) {
            made_cut(qp, next_ns);
        } else if (next_ns == qp->step_ns) {
            qp->step_ns += qp->firmware->increase_ns;
            made_step(qp, &qp->timer_steps);
        } else {
            qp->alpha *= MADE_ALPHA_KEPT;
            if (qp->firmware->truncates_alpha)
                qp->alpha = floor(qp->alpha * 1024) / 1024;
            qp->tick_ns += MADE_TICK_NS;
            qp->notified = false;
        }
    }
}

static inline void made_notify(struct made_qp *qp, double now_ns)
{
    const struct made_firmware *firmware = qp->firmware;

    if (firmware->control == MADE_DEAF)
        return;
    made_advance(qp, now_ns);
    if (isinf(qp->tick_ns))
        qp->tick_ns = now_ns + MADE_TICK_NS;
    if (!qp->notified)
        qp->alpha = fmin(qp->alpha + 1 - MADE_ALPHA_KEPT, 1);
    qp->notified = true;
    if (now_ns >= qp->quiet_ns && firmware->timing == MADE_LATE)
        qp->cut_ns = qp->quiet_ns = now_ns + firmware->decrease_ns;
    else if (now_ns >= qp->quiet_ns)
        made_cut(qp, now_ns);
    else if (firmware->timing != MADE_DROPS)
        qp->cut_ns = qp->quiet_ns;
}

/* The first CNP that the plan sends to a group after a time. */
static inline double made_next_cnp_ns(const struct plan *plan, uint32_t group, double after_ns)
{
    double next_ns = INFINITY;

    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count;
         rule++) {
        double zero_ns = rule->since ? (double)plan->groups[group].conf.start_ns + MADE_PATH_NS : 0;
        double from_ns = zero_ns + (double)rule->from_ns, period_ns = (double)rule->period_ns;
        double tick_ns = from_ns + period_ns * fmax(floor((after_ns - from_ns) / period_ns) + 1, 0);

        if (!plan_selects_group(plan, rule->group, group))
            continue;
        if (rule->period_ns && tick_ns < zero_ns + (double)rule->until_ns)
            next_ns = fmin(next_ns, tick_ns);
        for (uint32_t i = rule->first_time; i < rule->first_time + rule->time_count; i++)
            if (zero_ns + (double)plan->times_ns[i] > after_ns)
                next_ns = fmin(next_ns, zero_ns + (double)plan->times_ns[i]);
    }
    return next_ns;
}

static inline double made_rate_bps(const struct made_qp *qp, const struct plan *plan,
                                   const struct plan_group *group, double now_ns)
{
    double rate_bps = fmin(qp->rate_bps, (double)group->rate_bps);

    if (qp->firmware->class_share > 0)
        return qp->firmware->class_share * MADE_LINK_BPS;
    if (qp->firmware->control == MADE_DELAY_BASED && now_ns > (double)plan->rules->from_ns)
        return rate_bps / 3;
    return rate_bps;
}

static inline void made_run_flow(struct rig *rig, uint32_t flow,
                                 const struct made_firmware *firmware)
{
    const struct plan *plan = &rig->plan;
    const struct plan_group *group = &plan->groups[plan->flows[flow].group];
    double stop_ns = (double)min_u64(group->conf.stop_ns, plan->duration_ns);
    double cnp_ns = made_next_cnp_ns(plan, plan->flows[flow].group, -1), arrival_ns = 0;
    double now_ns = (double)group->conf.start_ns;
    uint64_t packets =
        group->conf.messages ? group->conf.messages * group->message_packets : UINT64_MAX;
    struct random random = random_stream(plan->seed, flow);
    struct made_qp qp = {
        firmware,           MADE_LINK_BPS,       MADE_LINK_BPS, 1, .tick_ns = INFINITY,
        .cut_ns = INFINITY, .step_ns = INFINITY,
    };

    for (; now_ns < stop_ns && packets; packets--) {
        struct record *data;

        while (cnp_ns + MADE_PATH_NS <= now_ns) {
            rig_reply(rig, cnp_ns, flow, ROCE_CNP)->kind = RECORD_SENT;
            made_notify(&qp, cnp_ns + MADE_PATH_NS);
            cnp_ns = made_next_cnp_ns(plan, plan->flows[flow].group, cnp_ns);
        }
        made_advance(&qp, now_ns);
        arrival_ns =
            fmax(arrival_ns, now_ns + MADE_PATH_NS + MADE_JITTER_NS * random_unit(&random));
        data = rig_send(rig, arrival_ns, flow);
        data->kind = RECORD_RECEIVED;
        data->tos = ROCE_ECT0;
        if (isfinite(qp.step_ns) && (qp.bytes += RIG_FRAME_BYTES) >= firmware->reset_bytes) {
            qp.bytes -= firmware->reset_bytes;
            made_step(&qp, &qp.byte_steps);
        }
        now_ns += RIG_FRAME_BYTES * 8e9 / made_rate_bps(&qp, plan, group, now_ns);
    }
}

/* A shipped scenario against that firmware. `sets` is NULL, or ends with NULL. */
static inline struct rig *made_run(const char *scenario, const char *const *sets,
                                   const struct made_firmware *firmware)
{
    struct rig *rig = RIG_OPEN("seed=1");

    rig_load(rig, (struct config_request){ .scenario.file = scenario, .sets = sets });
    rig->trial.flow_count = rig->plan.flow_count;
    rig->trial.stop_ns = rig->plan.duration_ns;
    for (uint32_t flow = 0; flow < rig->plan.flow_count; flow++) {
        rig->flows[flow].receiver = rig->plan.flows[flow].end[SIDE_RESPONDER].number;
        made_run_flow(rig, flow, firmware);
    }
    return rig;
}
