/*
 * DCQCN: a CNP cuts the rate, and a timer and a byte counter raise it again. The variants are the
 * ConnectX's, the paper's (Zhu et al., 2015), and that of the ns-3 simulator published with HPCC.
 */
#include <math.h>

#include "primary/model/controllers/controller.h"

#define ALPHA_PERIOD_PS (NS_PER_US * PS_PER_NS)
#define STEP_THRESHOLD 1
#define PAPER_STEP_THRESHOLD 5
#define PAPER_GAIN (1.0 / 256)
#define RELEASE_SHARE (1 - 1e-6) /* of the line rate, which halving steps never quite reach */

struct dcqcn {
    struct controller base; /* rise_ps is the increase timer, which stops at line rate */
    enum dcqcn_variant variant;
    double target_bps;
    double alpha;       /* as of period_ps */
    uint64_t period_ps; /* the start of the latest alpha period that had a CNP */
    uint64_t quiet_ps;  /* no cut comes before this; in ns3, cuts come whole periods after it */
    uint64_t cut_ps;    /* a deferred cut, or TIME_NEVER */
    uint64_t counted_bytes;
    uint64_t timer_steps, byte_steps;
    bool notified;
    bool marked; /* that CNP counts towards alpha, as all do but the first in ns3 */
};

static void init(struct controller *controller, enum dcqcn_variant variant)
{
    struct dcqcn *dcqcn = (struct dcqcn *)controller;

    dcqcn->variant = variant;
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
    return (kept * dcqcn->alpha + (1 - kept) * dcqcn->marked) * pow(kept, (double)(periods - 1));
}

static void cut(struct dcqcn *dcqcn, uint64_t time_ps, double alpha)
{
    const struct rp_params *params = dcqcn->base.params;
    double floor_bps = fmin(fmax((double)params->min_rate_bps, 1), dcqcn->base.line_bps);

    if (dcqcn->timer_steps || dcqcn->byte_steps || params->clamp_target ||
        dcqcn->variant == DCQCN_SIGCOMM15)
        dcqcn->target_bps = dcqcn->base.rate_bps;
    dcqcn->base.rate_bps *= 1 - alpha * (1 - params->first_cut);
    dcqcn->base.rate_bps = fmax(dcqcn->base.rate_bps, floor_bps);
    dcqcn->timer_steps = dcqcn->byte_steps = dcqcn->counted_bytes = 0;
    dcqcn->base.rise_ps = time_add(time_ps, ns_to_ps(params->increase_period_ns));
    dcqcn->quiet_ps = time_add(time_ps, ns_to_ps(params->decrease_period_ns));
    dcqcn->cut_ps = TIME_NEVER;
}

/*
 * In ns3 even a lone CNP cuts a period late, when alpha has faded. That cut is the one which
 * rp.first_cut states, so alpha is counted in what is left of it by then.
 */
static double alpha_of_cut(const struct dcqcn *dcqcn)
{
    const struct rp_params *params = dcqcn->base.params;
    uint64_t faded_ps = ns_to_ps(params->decrease_period_ns) / ALPHA_PERIOD_PS * ALPHA_PERIOD_PS;
    double alpha = alpha_at(dcqcn, dcqcn->cut_ps);

    if (dcqcn->variant != DCQCN_NS3)
        return alpha;
    return alpha * exp2((double)faded_ps / (double)ns_to_ps(params->alpha_half_life_ns));
}

/* What the next step adds to the target. */
static double increase_bps(const struct dcqcn *dcqcn)
{
    const struct rp_params *params = dcqcn->base.params;
    uint64_t most = max_u64(dcqcn->timer_steps, dcqcn->byte_steps);
    uint64_t least =
        dcqcn->variant == DCQCN_NS3 ? most : min_u64(dcqcn->timer_steps, dcqcn->byte_steps);
    bool paper = dcqcn->variant == DCQCN_SIGCOMM15;

    if (paper && least >= PAPER_STEP_THRESHOLD)
        return (double)params->hai_rate_bps * (double)(least - PAPER_STEP_THRESHOLD + 1);
    if (!paper && least > STEP_THRESHOLD)
        return (double)params->hai_rate_bps;
    return most >= (paper ? PAPER_STEP_THRESHOLD : STEP_THRESHOLD) ? (double)params->ai_rate_bps
                                                                   : 0;
}

static void increase(struct dcqcn *dcqcn, uint64_t *steps)
{
    dcqcn->target_bps = fmin(dcqcn->target_bps + increase_bps(dcqcn), dcqcn->base.line_bps);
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
            cut(dcqcn, dcqcn->cut_ps, alpha_of_cut(dcqcn));
        } else {
            uint64_t period_ps = ns_to_ps(max_u64(dcqcn->base.params->increase_period_ns, 1));

            dcqcn->base.rise_ps = time_add(dcqcn->base.rise_ps, period_ps);
            increase(dcqcn, &dcqcn->timer_steps);
        }
    }
}

static void note_cnp(struct dcqcn *dcqcn, uint64_t now_ps)
{
    advance(&dcqcn->base, now_ps);
    if (!dcqcn->notified)
        dcqcn->period_ps = dcqcn->quiet_ps = now_ps;
    dcqcn->alpha = alpha_at(dcqcn, now_ps);
    dcqcn->period_ps = now_ps - (now_ps - dcqcn->period_ps) % ALPHA_PERIOD_PS;
    dcqcn->marked = dcqcn->notified || dcqcn->variant != DCQCN_NS3;
    dcqcn->notified = true;
}

/* It cuts at once, or as soon as the last cut is a period old. */
static void connectx_on_cnp(struct controller *controller, uint64_t now_ps)
{
    struct dcqcn *dcqcn = (struct dcqcn *)controller;

    note_cnp(dcqcn, now_ps);
    dcqcn->cut_ps = max_u64(dcqcn->quiet_ps, now_ps);
    advance(controller, now_ps);
}

/* Periods follow one another from the first CNP on, and each that held a CNP ends in a cut. */
static void ns3_on_cnp(struct controller *controller, uint64_t now_ps)
{
    struct dcqcn *dcqcn = (struct dcqcn *)controller;
    uint64_t period_ps = max_u64(ns_to_ps(controller->params->decrease_period_ns), 1);

    note_cnp(dcqcn, now_ps);
    dcqcn->cut_ps = dcqcn->quiet_ps;
    if (now_ps >= dcqcn->quiet_ps)
        dcqcn->cut_ps = now_ps + period_ps - (now_ps - dcqcn->quiet_ps) % period_ps;
}

/*
 * Each CNP cuts, and then raises alpha. The gain is the paper's, and the timer that lowers alpha
 * is set to give rp.alpha_half_life: the paper's 55 us make that 9.7 ms.
 */
static void sigcomm15_on_cnp(struct controller *controller, uint64_t now_ps)
{
    struct dcqcn *dcqcn = (struct dcqcn *)controller;
    double timer_ps =
        -log2(1 - PAPER_GAIN) * (double)ns_to_ps(controller->params->alpha_half_life_ns);

    advance(controller, now_ps);
    if (dcqcn->notified)
        dcqcn->alpha *= pow(1 - PAPER_GAIN, floor((double)(now_ps - dcqcn->period_ps) / timer_ps));
    cut(dcqcn, now_ps, dcqcn->alpha);
    dcqcn->alpha += PAPER_GAIN * (1 - dcqcn->alpha);
    dcqcn->period_ps = now_ps;
    dcqcn->notified = true;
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

#define VARIANT(name, id, counts_bytes)                                                            \
    static void name##_init(struct controller *controller)                                         \
    {                                                                                              \
        init(controller, id);                                                                      \
    }                                                                                              \
    const struct controller_ops controller_##name = {                                              \
        .state_bytes = sizeof(struct dcqcn),                                                       \
        .has_scope = true,                                                                         \
        .init = name##_init,                                                                       \
        .advance = advance,                                                                        \
        .on_send = (counts_bytes) ? on_send : NULL,                                                \
        .on_cnp = name##_on_cnp,                                                                   \
    }

VARIANT(connectx, DCQCN_CONNECTX, true);
VARIANT(sigcomm15, DCQCN_SIGCOMM15, true);
VARIANT(ns3, DCQCN_NS3, false);
