#include "analyzer/measures/rp/steps.h"

#include "analyzer/measures/rp/cnp_response.h"

/* A step covers half of the way back, and two or three at once cover 3/4 or 7/8. */
#define STEP_SHARE_MIN 0.4
#define STEP_SHARE_MAX 0.92
#define STEPS_CHECKED 2
#define KEPT_MIN 0.3 /* of the rate, by one cut */
#define TOP_SHARE 0.93

void steps_tally(struct step_tally *tally, const struct plateau *cut, const struct plateau *end)
{
    const struct plateau *top = cut - 1, *level = cut;
    int steps = 0;

    for (const struct plateau *next = cut + 1; next < end && steps < STEPS_CHECKED; next++) {
        double way_bps = top->rate_bps - level->rate_bps;
        double share = (next->rate_bps - level->rate_bps) / way_bps;

        if (!plateau_is_below(level, next))
            continue;
        if (hypot(level->error_bps, next->error_bps) > 0.02 * way_bps)
            break;
        /* A plateau may hide steps that jitter keeps from being told apart. */
        if (share < STEP_SHARE_MIN || share > STEP_SHARE_MAX) {
            if (!plateau_hides_no_step(level, way_bps / 2) ||
                !plateau_hides_no_step(next, way_bps / 4))
                break;
            tally->not_halving++;
            tally->odd_share = share;
            return;
        }
        steps++;
        level = next;
    }
    tally->halving += steps > 0;
}

bool steps_name_other(const struct step_tally *tally, const char *device, struct result *result)
{
    if (tally->not_halving <= tally->halving)
        return false;
    sender_name_controller(result, CONTROLLER_OTHER, device);
    result_headline(result, textf("the sender NIC slows down on CNPs, but not like DCQCN: one "
                                  "step covered %.0f%% of the way back, and not half",
                                  100 * tally->odd_share));
    return true;
}

enum target_fate steps_target(const struct plateaus *plateaus, const struct plateau *top,
                              const struct plateau *bottom)
{
    double target_bps;

    if (bottom + 1 == plateaus->items + plateaus->count || !plateau_is_below(bottom, bottom + 1) ||
        bottom->rate_bps > KEPT_MIN * TOP_SHARE * top->rate_bps)
        return TARGET_UNCLEAR;
    target_bps = 2 * bottom[1].rate_bps - bottom->rate_bps;
    if (target_bps < fmin(bottom->rate_bps / KEPT_MIN, TOP_SHARE * top->rate_bps))
        return TARGET_CLAMPED;
    return target_bps > TOP_SHARE * top->rate_bps ? TARGET_KEPT : TARGET_LOWERED;
}
