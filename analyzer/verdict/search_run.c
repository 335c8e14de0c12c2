#include "analyzer/verdict/search_run.h"

#include <glib.h>

#include "analyzer/core/chart.h"
#include "analyzer/core/lossless.h"
#include "analyzer/verdict/coverage.h"
#include "analyzer/verdict/evidence.h"

/* The first trial so far with a value like this one. */
static const struct trial_result *first_alike(const struct result *result,
                                              const struct measurement *m)
{
    EACH (trial, result->trials) {
        const struct measurement *other = measurement_known(trial->measurements, m->key);

        if (other == m || (other && !reference_side(m, other->value, trial->tolerance / 2) &&
                           other->side == m->side))
            return trial;
    }
    return NULL;
}

/* Of the devices that share a fault, a finding shows the first. */
static bool repeats_evidence(const struct result *result)
{
    const struct trial_tags *tags = &result->current->tags;

    return tags->probe && FIND(trial, result->trials,
                               trial->tags.drawn && !text_is(trial->tags.device, tags->device) &&
                                   FIND(it, trial->shows, text_is(it->key, tags->probe)));
}

/* A fingerprint draws every fit; a diagnosis, the evidence and each new value of a key. */
static bool worth_drawing(const struct result *result)
{
    struct trial_result *own = result->current;

    if (own->tags.drawn)
        return !repeats_evidence(result);
    if (result->run->command == COMMAND_FINGERPRINT)
        return own->shows || FIND(m, own->measurements, parameter_find(m->key));
    return !own->tags.probe &&
           FIND(m, own->measurements,
                m->value.kind && parameter_find(m->key) && first_alike(result, m) == own);
}

void search_run_leave_trial(struct result *result)
{
    const struct testbed *testbed = result->trial->testbed;

    result->run->rate_limited =
        testbed->limits.rate_bps && testbed->limits.rate_bps < testbed->link.rate_bps;
    if (!worth_drawing(result))
        chart_drop_trial(result);
    result->current->scenario_text = textf("%s", result->trial->scenario_text);
}

static int rank_of(const struct measurement *m, bool at_fault)
{
    return 16 * ((m->side != 0) == at_fault) + 8 * m->within + 4 * (m->value.kind != VALUE_NONE) +
           2 * m->inapplicable + !m->withheld_by;
}

/* Trials of a diagnosis differ on purpose. It shows the fault's figure, or else a healthy one. */
static const struct measurement *best_of_diagnosis(const struct result *result, const char *key)
{
    bool at_fault =
        FIND(departure, result->departures,
             text_is(departure->narrowest->key, key) && departure_is_confirmed(departure));
    const struct measurement *best = NULL;

    EACH (trial, result->trials) {
        const struct measurement *m = measurement_find(trial->measurements, key);
        int gain = m && best ? rank_of(m, at_fault) - rank_of(best, at_fault) : 0;

        if (m && (gain > 0 || (!gain && measurement_is_narrower(m, best))))
            best = m;
    }
    return best;
}

/* Figures such as a trial's throughput say nothing of the device; "trials" still has them. */
static bool is_kept(const struct run_facts *run, const char *key)
{
    enum role role = role_of(key, ROLE_PATH);

    if (run->command == COMMAND_DIAGNOSE)
        return g_str_has_prefix(key, "symptom.");
    return (role < DEVICE_ROLES && run->tested[role]) || g_str_has_prefix(key, "gate.") ||
           g_str_has_prefix(key, "share.dscp");
}

/* The parameters in their table's order, then what else all trials agree on. */
static void keep_parameters(struct result *result)
{
    bool diagnosing = result->run->command == COMMAND_DIAGNOSE;
    struct measurement *kept = NULL;

    EACH_PARAMETER (parameter) {
        const char *key = parameter->key.name;
        const struct measurement *m = diagnosing ? best_of_diagnosis(result, key)
                                                 : measurement_find(result->measurements, key);
        bool idle = parameter == &parameters[RP_HEEDS_PAUSE] && result_is_lossy(result);

        if (m)
            APPEND(kept, *m);
        else if (!diagnosing && result->run->tested[parameter->role])
            APPEND(kept, (struct measurement){
                             .key = key,
                             .unit = "",
                             .help = parameter->key.help,
                             .low = -INFINITY,
                             .high = INFINITY,
                             .reason = idle ? LOSSY_NO_PAUSE
                                            : "no trial that could show it was reached" });
    }
    EACH (m, result->measurements)
        if (m->value.kind && !parameter_find(m->key) && is_kept(result->run, m->key))
            APPEND(kept, *m);
    result->measurements = kept;
}

static void conclude_fingerprint(struct result *result)
{
    size_t measured = COUNT(m, result->measurements, m->value.kind && parameter_find(m->key));
    bool has_more_nics = false;

    for (enum role role = ROLE_NP; role <= ROLE_RP; role++)
        has_more_nics |= result->run->tested[role] && LENGTH(result->devices[role]) > 1;
    result->question = "What are the devices' hidden parameters?";
    if (!measured)
        result_undecided(result, "no parameter could be measured");
    cover_devices(result);
    result->conclusion = textf("no finding; %zu of %zu parameters were measured, %s%s", measured,
                               COUNT(m, result->measurements, parameter_find(m->key)),
                               coverage_count(result->coverage, COVERAGE_IN_ORDER)
                                   ? "and none differs from what is declared"
                                   : "but none has a declared value to be judged by",
                               has_more_nics ? " on the first NIC of each role" : "");
}

void search_run_conclude(struct result *result)
{
    result->scenario = result->run->command_name;
    result->scenario_text = NULL;
    EACH (trial, result->run->skipped)
        result_warning(result, textf("Skipped %s.", trial->note));
    EACH (note, result->run->unfinished)
        result_undecided(result, note->text);
    keep_parameters(result);
    if (result->run->command == COMMAND_DIAGNOSE)
        diagnosis_conclude(result);
    else
        conclude_fingerprint(result);
    evidence_draw(result);
}
