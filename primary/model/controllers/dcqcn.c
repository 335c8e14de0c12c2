/* DCQCN: a CNP cuts the rate, and a timer and a byte counter raise it again. */
#include <math.h>

#include "primary/model/controllers/controller.h"

#define ALPHA_PERIOD_PS (NS_PER_US * PS_PER_NS)
#define STEP_THRESHOLD 1
#define RELEASE_SHARE (1 - 1e-6) /* of the line rate, which halving steps never quite reach */

struct dcqcn {
    struct controller base; /* rise_ps is the increase timer, which stops at line rate */
    double target_bps;
    double alpha;       /* as of period_ps */
    uint64_t period_ps; /* the start of the latest alpha period that had a CNP */
    uint64_t quiet_ps;  /* no cut comes before this */
    uint64_t cut_ps;    /* a deferred cut, or TIME_NEVER */
    uint64_t counted_bytes;
    uint64_t timer_steps, byte_steps;
    bool notified;
};

static void init(struct controller *controller)
{
    struct dcqcn *dcqcn = (struct dcqcn *)controller;

    dcqcn->target_bps = controller->line_bps;
    dcqcn->alpha = 1;
    dcqcn->cut_ps = TIME_NEVER;
}

/* Of the periods that have ended since alpha was stored, only the first had a CNP. */
static double alpha_at(const struct dcqcn *dcqcn, uint64_t time_ps)
{
    uint64_t periods = (time_ps - dcqcn->period_ps) / ALPHA_PERIOD_PS;
    double halvings, kept;

    if (!periods)
        return dcqcn->alpha;
    halvings = (double)ALPHA_PERIOD_PS / (double)ns_to_ps(dcqcn->base.params->alpha_half_life_ns);
    kept = exp2(-halvings);
    return (kept * dcqcn->alpha + 1 - kept) * pow(kept, (double)(periods - 1));
}

static void cut(struct dcqcn *dcqcn, uint64_t time_ps)
{
    const struct rp_params *params = dcqcn->base.params;
    double floor_bps = fmin(fmax((double)params->min_rate_bps, 1), dcqcn->base.line_bps);

    if (dcqcn->timer_steps || dcqcn->byte_steps)
        dcqcn->target_bps = dcqcn->base.rate_bps;
    dcqcn->base.rate_bps *= 1 - alpha_at(dcqcn, time_ps) * (1 - params->first_cut);
    dcqcn->base.rate_bps = fmax(dcqcn->base.rate_bps, floor_bps);
    dcqcn->timer_steps = dcqcn->byte_steps = dcqcn->counted_bytes = 0;
    dcqcn->base.rise_ps = time_add(time_ps, ns_to_ps(params->increase_period_ns));
    dcqcn->quiet_ps = time_add(time_ps, ns_to_ps(params->decrease_period_ns));
    dcqcn->cut_ps = TIME_NEVER;
}

static void increase(struct dcqcn *dcqcn, uint64_t *steps)
{
    if (min_u64(dcqcn->timer_steps, dcqcn->byte_steps) > STEP_THRESHOLD)
        dcqcn->target_bps += (double)dcqcn->base.params->hai_rate_bps;
    else if (max_u64(dcqcn->timer_steps, dcqcn->byte_steps) >= STEP_THRESHOLD)
        dcqcn->target_bps += (double)dcqcn->base.params->ai_rate_bps;
    dcqcn->target_bps = fmin(dcqcn->target_bps, dcqcn->base.line_bps);
    dcqcn->base.rate_bps = (dcqcn->base.rate_bps + dcqcn->target_bps) / 2;
    ++*steps;
    if (dcqcn->base.rate_bps >= RELEASE_SHARE * dcqcn->base.line_bps) {
        dcqcn->base.rate_bps = dcqcn->target_bps = dcqcn->base.line_bps;
        dcqcn->base.rise_ps = TIME_NEVER;
    }
}

static void advance(struct controller *controller, uint64_t now_ps)
{
    struct dcqcn *dcqcn = (struct dcqcn *)controller;

    while (min_u64(dcqcn->cut_ps, dcqcn->base.rise_ps) <= now_ps) {
        if (dcqcn->cut_ps <= dcqcn->base.rise_ps) {
            cut(dcqcn, dcqcn->cut_ps);
        } else {
            uint64_t period_ps = ns_to_ps(max_u64(dcqcn->base.params->increase_period_ns, 1));

            dcqcn->base.rise_ps = time_add(dcqcn->base.rise_ps, period_ps);
            increase(dcqcn, &dcqcn->timer_steps);
        }
    }
}

static void on_cnp(struct controller *controller, uint64_t now_ps)
{
    struct dcqcn *dcqcn = (struct dcqcn *)controller;

    advance(controller, now_ps);
    if (!dcqcn->notified)
        dcqcn->period_ps = now_ps;
    dcqcn->notified = true;
    dcqcn->alpha = alpha_at(dcqcn, now_ps);
    dcqcn->period_ps = now_ps - (now_ps - dcqcn->period_ps) % ALPHA_PERIOD_PS;
    if (now_ps >= dcqcn->quiet_ps)
        cut(dcqcn, now_ps);
    else
        dcqcn->cut_ps = dcqcn->quiet_ps;
}

static void on_send(struct controller *controller, uint32_t wire_bytes)
{
    struct dcqcn *dcqcn = (struct dcqcn *)controller;
    uint64_t reset_bytes = dcqcn->base.params->byte_reset_bytes;

    if (dcqcn->base.rise_ps == TIME_NEVER || !reset_bytes)
        return;
    for (dcqcn->counted_bytes += wire_bytes; dcqcn->counted_bytes >= reset_bytes;
         dcqcn->counted_bytes -= reset_bytes)
        increase(dcqcn, &dcqcn->byte_steps);
}

const struct controller_ops controller_dcqcn = {
    .state_bytes = sizeof(struct dcqcn),
    .init = init,
    .advance = advance,
    .on_send = on_send,
    .on_cnp = on_cnp,
};
