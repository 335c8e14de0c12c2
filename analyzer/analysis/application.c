#include "analyzer/analysis/application.h"

#include "analyzer/draft/sources.h"
#include "analyzer/measures/application/traced.h"
#include "analyzer/verdict/run_facts.h"
#include "analyzer/verdict/verdict.h"

static void describe(const struct call_trace *trace, struct result *result)
{
    const struct call_part *first = trace->parts->pdata[0];

    result_open(result);
    result->run = ARENA_NEW(struct run_facts, .command_name = CALL_COMMAND, .name = first->program,
                            .started = first->started, .testbed = "");
    result->source = result->testbed = "application";
    result->scenario = first->program;
    result->question = "Where does the application's time go?";
    result_section(result, "about",
                   json_pack("{ss ss ss ss}", "command", CALL_COMMAND, "name", first->program,
                             "started", first->started, "job", first->job));
}

int analyze_application(const char *const *paths, const struct analysis_request *request,
                        struct result *result, struct error *err)
{
    g_autofree struct traced *traced = g_new0(struct traced, 1);
    struct call_trace trace;
    int rc = calls_open(paths, &trace, err);

    if (!rc) {
        describe(&trace, result);
        rc = traced_measure(traced, &trace, result, err);
    }
    if (!rc) {
        struct job_symptom symptom = traced_report(traced, &trace, result);

        verdict_conclude(result, 0);
        if (request->draft) {
            struct draft *draft = *request->draft = draft_open(request->draft_limits);

            draft->symptom = symptom.kind;
            draft->centre = symptom.node;
            draft->peer = symptom.other;
            rc = draft_from_calls(draft, &trace, err);
        }
    }
    job_close(&traced->job);
    ucx_calls_close(&traced->ucx);
    calls_close(&trace);
    return rc;
}
