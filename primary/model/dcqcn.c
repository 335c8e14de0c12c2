#include "primary/model/dcqcn.h"

#include <math.h>

#define ALPHA_PERIOD_PS (NS_PER_US * PS_PER_NS)
#define STEP_THRESHOLD 1
#define RELEASE_SHARE (1 - 1e-6) /* of the line rate, which halving steps never quite reach */

void dcqcn_init(struct dcqcn *dcqcn, const struct rp_params *params, uint64_t line_bps)
{
    *dcqcn = (struct dcqcn){
        .params = params,
        .line_bps = (double)line_bps,
        .rate_bps = (double)line_bps,
        .target_bps = (double)line_bps,
        .alpha = 1,
        .cut_ps = TIME_NEVER,
        .increase_ps = TIME_NEVER,
    };
}

/* Of the periods that have ended since alpha was stored, only the first had a CNP. */
static double alpha_at(const struct dcqcn *dcqcn, uint64_t time_ps)
{
    uint64_t periods = (time_ps - dcqcn->period_ps) / ALPHA_PERIOD_PS;
    double halvings, kept;

    if (!periods)
        return dcqcn->alpha;
    halvings = (double)ALPHA_PERIOD_PS / (double)ns_to_ps(dcqcn->params->alpha_half_life_ns);
    kept = exp2(-halvings);
    return (kept * dcqcn->alpha + 1 - kept) * pow(kept, (double)(periods - 1));
}

static void cut(struct dcqcn *dcqcn, uint64_t time_ps)
{
    const struct rp_params *params = dcqcn->params;
    double floor_bps = fmin(fmax((double)params->min_rate_bps, 1), dcqcn->line_bps);

    if (dcqcn->timer_steps || dcqcn->byte_steps)
        dcqcn->target_bps = dcqcn->rate_bps;
    dcqcn->rate_bps *= 1 - alpha_at(dcqcn, time_ps) * (1 - params->first_cut);
    dcqcn->rate_bps = fmax(dcqcn->rate_bps, floor_bps);
    dcqcn->timer_steps = dcqcn->byte_steps = dcqcn->counted_bytes = 0;
    dcqcn->increase_ps = time_add(time_ps, ns_to_ps(params->increase_period_ns));
    dcqcn->quiet_ps = time_add(time_ps, ns_to_ps(params->decrease_period_ns));
    dcqcn->cut_ps = TIME_NEVER;
}

static void increase(struct dcqcn *dcqcn, uint64_t *steps)
{
    if (min_u64(dcqcn->timer_steps, dcqcn->byte_steps) > STEP_THRESHOLD)
        dcqcn->target_bps += (double)dcqcn->params->hai_rate_bps;
    else if (max_u64(dcqcn->timer_steps, dcqcn->byte_steps) >= STEP_THRESHOLD)
        dcqcn->target_bps += (double)dcqcn->params->ai_rate_bps;
    dcqcn->target_bps = fmin(dcqcn->target_bps, dcqcn->line_bps);
    dcqcn->rate_bps = (dcqcn->rate_bps + dcqcn->target_bps) / 2;
    ++*steps;
    if (dcqcn->rate_bps >= RELEASE_SHARE * dcqcn->line_bps) {
        dcqcn->rate_bps = dcqcn->target_bps = dcqcn->line_bps;
        dcqcn->increase_ps = TIME_NEVER;
    }
}

void dcqcn_advance(struct dcqcn *dcqcn, uint64_t now_ps)
{
    while (min_u64(dcqcn->cut_ps, dcqcn->increase_ps) <= now_ps) {
        if (dcqcn->cut_ps <= dcqcn->increase_ps) {
            cut(dcqcn, dcqcn->cut_ps);
        } else {
            uint64_t period_ps = ns_to_ps(max_u64(dcqcn->params->increase_period_ns, 1));

            dcqcn->increase_ps = time_add(dcqcn->increase_ps, period_ps);
            increase(dcqcn, &dcqcn->timer_steps);
        }
    }
}

void dcqcn_notify(struct dcqcn *dcqcn, uint64_t now_ps)
{
    dcqcn_advance(dcqcn, now_ps);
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

void dcqcn_count(struct dcqcn *dcqcn, uint32_t wire_bytes)
{
    uint64_t reset_bytes = dcqcn->params->byte_reset_bytes;

    if (dcqcn->increase_ps == TIME_NEVER || !reset_bytes)
        return;
    for (dcqcn->counted_bytes += wire_bytes; dcqcn->counted_bytes >= reset_bytes;
         dcqcn->counted_bytes -= reset_bytes)
        increase(dcqcn, &dcqcn->byte_steps);
}
