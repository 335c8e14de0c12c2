/* anytest stage: lists, stops and starts the stages of a running pipeline. */
#include <errno.h>

#include "common/util/paths.h"
#include "common/util/roster.h"
#include "common/util/text.h"
#include "primary/orchestrator/agent/stage_control.h"
#include "primary/orchestrator/cli/commands.h"

static const struct stage_verb {
    const char *name;
    bool stops, starts;
} verbs[] = {
    { "list", false, false },
    { "stop", true, false },
    { "start", false, true },
    { "restart", true, true },
};

struct stage_request {
    const struct stage_verb *verb;
    const char *stage, *name; /* a stage of NULL: all */
    bool json;
};

static int find_verb(const char *word, struct stage_request *request, struct error *err)
{
    struct suggestion nearest = { .wanted = word };

    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
        if (!strcmp(word, verbs[i].name)) {
            request->verb = &verbs[i];
            return 0;
        }
        suggestion_offer(&nearest, verbs[i].name);
    }
    return command_line_refuse_unknown(&nearest, "anytest stage", err);
}

static bool is_chosen(const struct stage_request *request, const char *name)
{
    if (!request->stage)
        return strcmp(name, "primary") != 0;
    size_t length = strlen(request->stage);

    return !strncmp(name, request->stage, length) && (!name[length] || !strcmp(name + length, "0"));
}

static int check_stage(const struct stage_request *request, const struct roster *roster,
                       struct error *err)
{
    const char *names = "";

    for (size_t i = 0; i < roster->count; i++) {
        if (is_chosen(request, roster->stages[i].name))
            return 0;
        names = text_join(names, ", ", roster->stages[i].name);
    }
    return error_set(err, -ENOENT, "pipeline %s has no stage \"%s\"; it has %s", request->name,
                     request->stage, names);
}

static int check_action(const struct stage_request *request, const struct runtime *runtime,
                        struct error *err)
{
    bool primary = request->stage && !strcmp(request->stage, "primary");
    char setup[PATH_MAX];

    if (!request->verb->stops && !request->verb->starts)
        return 0;
    if (primary && request->verb->starts)
        return error_set(err, -EINVAL,
                         "the primary holds the ports and rings, so a pipeline ends with it; "
                         "scripts/launch-stage primary starts a new one");
    if (primary && runtime_is_locked(runtime, ROSTER_SUPERVISOR))
        return error_set(err, -EINVAL, "the primary of %s belongs to a run; end that with Ctrl-C",
                         runtime->name);
    if (!primary && runtime_is_locked(runtime, "solo"))
        return error_set(err, -EINVAL,
                         "%s runs under anytest-solo, whose stages are threads that start and stop "
                         "together; `%s hugepages` allows separate processes",
                         runtime->name, paths_setup(setup));
    return 0;
}

static void print_stages(const struct stage_request *request, const struct runtime *runtime)
{
    json_auto_t *shown = json_array();
    struct roster roster;

    roster_read(runtime, &roster);
    for (const struct roster_entry *entry = roster.stages; entry < roster.stages + roster.count;
         entry++) {
        if (request->stage && !is_chosen(request, entry->name))
            continue;
        if (!request->json && !json_array_size(shown))
            puts("STAGE    STATE         PID  RESTARTS");
        if (!request->json)
            printf("%-8s %-8s %8s %9u\n", entry->name, roster_state_name(entry->state),
                   roster_in_service(entry) ? textf("%d", entry->pid) : "-", entry->restarts);
        json_array_append_new(shown, roster_entry_json(entry, roster_in_service(entry)));
    }
    if (request->json) {
        json_dumpf(shown, stdout, 0);
        putchar('\n');
    }
}

/* The logger is the last to stop, so that it takes the others' last records. */
static int act(const struct stage_request *request, const struct runtime *runtime,
               const struct roster *roster, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; i < roster->count; i++)
        if (!rc && request->verb->stops && is_chosen(request, roster->stages[i].name))
            rc = stage_control_stop(runtime, roster->stages[i].name, err);
    for (size_t i = 0; i < roster->count; i++)
        if (!rc && request->verb->starts && is_chosen(request, roster->stages[i].name))
            rc = stage_control_start(runtime, roster->stages[i].name, err);
    return rc;
}

static int stage(const struct options *options, struct error *err)
{
    struct stage_request request = { NULL, options->operands[1], options->name, options->json };
    struct runtime runtime;
    struct roster roster;

    if (options->operands[0] && find_verb(options->operands[0], &request, err))
        return EXIT_USAGE;
    if (!request.verb || !request.name)
        return error_set(err, EXIT_USAGE,
                         "usage: anytest stage list|stop|start|restart [STAGE] --name NAME");
    if (runtime_locate(request.name, &runtime, err) || runtime_check_running(&runtime, err))
        return EXIT_USAGE;
    if (!roster_read(&runtime, &roster))
        return error_set(err, EXIT_NO_VERDICT, "the primary of %s is starting or quitting",
                         runtime.name);
    if ((request.stage && check_stage(&request, &roster, err)) ||
        check_action(&request, &runtime, err))
        return EXIT_USAGE;
    if (act(&request, &runtime, &roster, err))
        return EXIT_NO_VERDICT;
    print_stages(&request, &runtime);
    return EXIT_CLEAN;
}

static const struct option_row rows[] = {
    { "name", 0, "NAME", OPTIONS(name), "the --name of the run, or of the primary" },
    { "json", 0, NULL, OPTIONS(json), "print the stages as JSON" },
    { 0 },
};

const struct command command_stage = {
    "stage",
    "VERB [STAGE] --name N",
    "list, stop, start or restart a pipeline's stages",
    "VERB is list, stop, start or restart. STAGE is tx, rx (lane 0; tx1 is lane 1's), verbs or\n"
    "logger; without one it means all. The ports stay up, and a stage that was stopped stays so\n"
    "until it is started. `stop primary` ends a pipeline that was started by hand.\n",
    rows,
    .operands_max = 2,
    .run = stage
};
