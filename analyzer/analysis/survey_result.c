#include "analyzer/analysis/survey_result.h"

#include <unistd.h>

#include "analyzer/verdict/coverage.h"
#include "analyzer/verdict/verdict.h"
#include "common/fleet/survey.h"

bool survey_lies_in(const char *folder)
{
    return !access(arena_path(folder, SURVEY_FILE), F_OK);
}

static void cover(const struct survey *survey, struct result *result)
{
    static const enum coverage_state states[] = { COVERAGE_IN_ORDER, COVERAGE_DOES_NOT_APPLY,
                                                  COVERAGE_OPEN, COVERAGE_OPEN, COVERAGE_AT_FAULT };

    EACH (key, survey->keys) {
        bool at_fault = FIND(finding, survey->findings, text_is(finding->key, key->key));

        coverage_note(coverage_row(&result->coverage, role_of(key->key, ROLE_PATH)),
                      (struct covered){ .key = key->key,
                                        .state = at_fault ? COVERAGE_AT_FAULT : states[key->state],
                                        .reason = key->reason,
                                        .needs_answer = key->state == SURVEY_NEEDS_ANSWER });
    }
}

static const char *skipped_clause(const struct survey *survey)
{
    size_t hosts = 0, nics = 0;

    EACH (skip, survey->skipped)
        *(skip->nic ? &nics : &hosts) += skip->count;
    if (!survey->skipped)
        return NULL;
    return textf("%s %s skipped",
                 text_join(hosts ? textf("%zu host%s", hosts, plural(hosts)) : NULL, " and ",
                           nics ? textf("%zu NIC%s", nics, plural(nics)) : NULL),
                 hosts + nics == 1 ? "was" : "were");
}

static void add_sections(const struct survey *survey, json_t *picture, struct result *result)
{
    json_t *about = json_pack("{ss ss}", "command", survey->command, "started", survey->started);

    json_object_update(about, survey->facts);
    result_section(result, "about", about);
    result_section(
        result, "fleet",
        json_pack("{ss* so sO}", "next", survey->next_command, "skipped",
                  ARRAY_OF(skip, survey->skipped,
                           json_pack("{ss ss* sI ss}", "hosts", skip->hosts, "nic", skip->nic,
                                     "count", (json_int_t)skip->count, "reason", skip->reason)),
                  "leaves", picture));
}

int survey_result(const char *folder, struct result *result, struct error *err)
{
    struct survey survey;
    json_t *picture;
    int rc = survey_load(folder, &survey, &picture, err);

    if (rc)
        return rc;
    result_open(result);
    result->run = ARENA_NEW(struct run_facts, .command_name = survey.command, .name = "",
                            .started = survey.started, .testbed = survey.testbed,
                            .survey = arena_copy(&survey, sizeof(survey)));
    result->source = result->scenario = survey.command;
    result->testbed = survey.testbed;
    result->simulated = survey.simulated;
    result->warnings = survey.warnings;
    result->headline = survey.headline;
    result->harm = survey.harm;
    result->undecided = text_join(survey.undecided, "; ", skipped_clause(&survey));
    EACH (f, survey.findings)
        result_finding(result, (struct finding){ f->role, f->device, f->key, f->summary,
                                                 f->evidence, f->remedy, .noun = f->noun,
                                                 .basis = f->by_harm ? BASIS_HARM : BASIS_PEERS });
    cover(&survey, result);
    add_sections(&survey, picture, result);
    verdict_conclude(result, 0);
    return 0;
}
