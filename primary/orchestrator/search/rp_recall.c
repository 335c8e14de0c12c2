/* What earlier trials showed of the sender, by which the next ones are aimed. */
#include "primary/orchestrator/search/rp.h"

static bool fails(const struct search_result *result, enum parameter_id check)
{
    const struct measurement *m = search_measured(result, check);

    return m && m->value.kind == VALUE_FLAG && m->value.number == 0;
}

bool rp_may_be_dcqcn(const struct search_result *result)
{
    return result->ran && !fails(result, RP_HEEDS_CNP) && !fails(result, RP_DCQCN);
}

const struct search_result *rp_latest(const struct search *search, rp_tells *tells,
                                      enum parameter_id id, bool own)
{
    for (const struct search_step *step = search->steps + search->step_count;
         step-- > search->steps;)
        if (step->scenario.flow_count &&
            (!own || step->request->scale.device == search->scale.device) &&
            tells(step->result->last, id))
            return step->result->last;
    return search_result_from_json(NULL);
}

const struct search_result *rp_recall(const struct search *search, rp_tells *tells,
                                      enum parameter_id id)
{
    const struct search_result *own = rp_latest(search, tells, id, true);

    return own->ran ? own : rp_latest(search, tells, id, false);
}

bool rp_bounds(const struct search_result *trial, enum parameter_id id)
{
    return search_low(trial, id) >= 0 && search_high(trial, id) > 0;
}

bool rp_answers(const struct search_result *trial, enum parameter_id id)
{
    const struct measurement *m = search_entry(trial, id);

    return m && (m->value.kind || m->inapplicable);
}

double rp_guess(const struct search *search, enum parameter_id id, double fallback)
{
    const struct search_result *trial = rp_recall(search, rp_bounds, id);

    return trial->ran ? search_middle(trial, id) : fallback;
}

bool rp_lacks(const struct search *search, size_t since, enum parameter_id id)
{
    for (size_t step = since; step < search->step_count; step++) {
        const struct search_result *trial = search->steps[step].result->last;

        /* Where every CNP cuts, no further train can bound the period more closely. */
        if (rp_answers(trial, id) ||
            (trial->observed.cuts.every_cnp && id == RP_DECREASE_PERIOD && rp_bounds(trial, id)))
            return false;
    }
    return search_wants(search, id);
}
