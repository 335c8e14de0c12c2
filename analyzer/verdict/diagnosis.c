/* From a diagnosis's trials to confirmed findings with triggers, and to its conclusion. */
#include "analyzer/verdict/coverage.h"
#include "analyzer/verdict/findings.h"
#include "analyzer/verdict/proof.h"
#include "analyzer/verdict/remedy.h"
#include "analyzer/verdict/saved_scenario.h"
#include "analyzer/verdict/search_run.h"
#include "analyzer/verdict/symptoms.h"
#include "analyzer/verdict/trigger.h"

static void complete(const struct result *result, struct finding *finding, struct trigger trigger)
{
    const char *when = trigger_text(trigger.least);

    if (when) {
        finding->summary = textf("%s, but only %s", finding->summary, when);
        finding->evidence =
            textf("%s It shows %s, and not in the next smaller set-up.", finding->evidence, when);
    }
    finding->trigger = trigger.least;
    finding->trial = trigger.drawn;
    finding->diagnosed = ARENA_NEW(struct diagnosed, .smallest = trigger.smallest->size,
                                   .scenario_file = textf("findings/%s.cfg", finding->key),
                                   .scenario_text = saved_scenario(result, finding, trigger.saved));
}

/* One finding for each key that two trials show, however many devices share it. */
static struct finding *confirm_findings(struct result *result)
{
    struct finding *confirmed = NULL;

    EACH (finding, result->findings) {
        struct trigger trigger = trigger_find(result->trials, finding->key, finding->device);
        struct finding *first = FIND(item, confirmed, text_is(item->key, finding->key));

        if (finding->trial && finding->trial->role == ROLE_E2E)
            continue; /* what goes wrong end to end blames no one */
        if (trigger.showing < 2 &&
            !(trigger.showing &&
              FIND(it, result->departures,
                   text_is(it->narrowest->key, finding->key) && departure_needs_one_trial(it)))) {
            result_warning(result,
                           textf("One trial suggested that the %s %s %s, but no second one did.",
                                 role_rows[finding->role].noun, finding->device, finding->summary));
            continue;
        }
        if (!first)
            complete(result, first = APPEND(confirmed, *finding), trigger);
        text_list_add(&first->diagnosed->devices, finding->device);
    }
    return confirmed;
}

/* Adds a finding for each sole cause of a symptom that is not among the `known` findings. */
static void blame_causes(struct result *result, struct finding *known)
{
    EACH (check, result->run->twin ? result->run->twin->checks : NULL) {
        const struct twin_attempt *cause = proof_sole_cause(result, check, known);

        if (!cause || !symptom_needs_cause(result, check->symptom))
            continue;
        EACH (change, cause->changes)
            if (!proof_is_found(known, change) && !proof_is_found(result->findings, change))
                findings_blame(result, change);
    }
}

/* Those that explain a symptom come first. */
static void settle_findings(struct result *result)
{
    struct finding *confirmed = confirm_findings(result);

    result->findings = NULL;
    blame_causes(result, confirmed);
    EACH (finding, confirm_findings(result)) {
        /* Where the peers are the cause, the one that differs from them is the sound one. */
        struct finding *odd =
            FIND(it, confirmed, it->basis == BASIS_PEERS && text_is(it->key, finding->key));

        if (odd) {
            struct finding *next = odd->next;

            *odd = *finding;
            odd->next = next;
        } else {
            APPEND(confirmed, *finding);
        }
    }
    result->findings = confirmed;
    EACH (finding, confirmed) {
        finding->diagnosed->explains = symptoms_explained(result, finding);
        finding->diagnosed->remedy = remedy_of(result, finding);
    }
    result->findings = NULL;
    for (int incidental = 0; incidental < 2; incidental++)
        EACH (finding, confirmed)
            if (incidental ? !finding->diagnosed->explains : finding->diagnosed->explains)
                APPEND(result->findings, *finding);
    EACH (finding, result->findings) {
        size_t others = LENGTH(finding->diagnosed->devices) - 1;

        if (others)
            finding->summary = textf("%s; so do%s %zu other%s", finding->summary,
                                     others > 1 ? "" : "es", others, plural(others));
    }
}

/* One that both sends and receives counts once. */
static size_t count_nics(const struct result *result)
{
    size_t nics = LENGTH(result->devices[ROLE_RP]);

    EACH (receiver, result->devices[ROLE_NP])
        nics += !FIND(sender, result->devices[ROLE_RP], text_is(sender->text, receiver->text));
    return nics;
}

static const char *clean_conclusion(const struct result *result)
{
    struct coverage_row *coverage = result->coverage;
    size_t open = coverage_count(coverage, COVERAGE_OPEN), nics = count_nics(result);

    return textf("no transport fault; %zu parameters of %zu NICs and the switch are in order%s%s",
                 coverage_count(coverage, COVERAGE_IN_ORDER), nics,
                 coverage_count(coverage, COVERAGE_NOT_JUDGED)
                     ? ", and others have no declared value to judge by"
                     : "",
                 open ? textf("; %zu that %s not declared could not be determined", open,
                              open > 1 ? "are" : "is")
                      : "");
}

void diagnosis_conclude(struct result *result)
{
    const struct symptom *named = result->run->symptom;
    const struct finding *failure =
        FIND(item, result->findings, item->trial && item->trial->role == ROLE_E2E);

    settle_findings(result);
    cover_devices(result);
    cover_hosts(result);

    const char *accepted = symptoms_conclude(result);

    result->conclusion = text_join(accepted, "; otherwise ", clean_conclusion(result));
    if (failure && !result->findings)
        result_harm(result, textf("end to end, the path %s", failure->summary));
    result->question = named ? textf("Which device causes the %s, and when?", named->noun)
                             : "Is any device at fault, and when?";
}
