/* anytest stage: lists, stops and starts the stages of a running pipeline. */
#include <errno.h>
#include <inttypes.h>

#include "common/util/member.h"
#include "common/util/paths.h"
#include "common/util/roster.h"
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
    struct nearest nearest = { .wanted = word };

    for (size_t i = 0; i < ARRAY_SIZE(verbs); i++) {
        if (!strcmp(word, verbs[i].name)) {
            request->verb = &verbs[i];
            return 0;
        }
        nearest_offer(&nearest, verbs[i].name);
    }
    return command_line_refuse_unknown(&nearest, "anytest stage", err);
}

static bool is_chosen(const struct stage_request *request, const json_t *entry)
{
    const char *name = member_text(entry, "name");

    if (!request->stage)
        return strcmp(name, "primary") != 0;
    size_t length = strlen(request->stage);

    return !strncmp(name, request->stage, length) && (!name[length] || !strcmp(name + length, "0"));
}

static int check_stage(const struct stage_request *request, const json_t *stages, struct error *err)
{
    json_t *entry;
    size_t i;

    error_format(err, "pipeline %s has no stage \"%s\"; it has", request->name, request->stage);
    json_array_foreach (stages, i, entry) {
        if (is_chosen(request, entry)) {
            err->text[0] = '\0';
            return 0;
        }
        error_format(err, "%s%s %s", err->text, i ? "," : "", member_text(entry, "name"));
    }
    return -ENOENT;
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

static void print_stage(const json_t *entry)
{
    char pid[24] = "-";

    if (json_object_get(entry, "pid"))
        snprintf(pid, sizeof(pid), "%" PRIu64, member_count(entry, "pid"));
    printf("%-8s %-8s %8s %9" PRIu64 "\n", member_text(entry, "name"), member_text(entry, "state"),
           pid, member_count(entry, "restarts"));
}

static void print_stages(const struct stage_request *request, const struct runtime *runtime)
{
    json_t *stages = roster_read(runtime), *shown = json_array(), *entry;
    size_t i;

    json_array_foreach (stages, i, entry) {
        if (!roster_in_service(entry))
            json_object_del(entry, "pid");
        if (!request->stage || is_chosen(request, entry))
            json_array_append(shown, entry);
    }
    if (request->json) {
        json_dumpf(shown, stdout, 0);
        putchar('\n');
    } else if (json_array_size(shown)) {
        puts("STAGE    STATE         PID  RESTARTS");
        json_array_foreach (shown, i, entry)
            print_stage(entry);
    }
    json_decref(shown);
    json_decref(stages);
}

/* The logger is the last to stop, so that it takes the others' last records. */
static int act(const struct stage_request *request, const struct runtime *runtime,
               const json_t *stages, struct error *err)
{
    json_t *entry;
    size_t i;
    int rc = 0;

    json_array_foreach (stages, i, entry)
        if (!rc && request->verb->stops && is_chosen(request, entry))
            rc = stage_control_stop(runtime, member_text(entry, "name"), err);
    json_array_foreach (stages, i, entry)
        if (!rc && request->verb->starts && is_chosen(request, entry))
            rc = stage_control_start(runtime, member_text(entry, "name"), err);
    return rc;
}

static int stage(const struct options *options, struct error *err)
{
    struct stage_request request = { NULL, options->operands[1], options->name, options->json };
    struct runtime runtime;
    int status = EXIT_CLEAN;

    if (options->operands[0] && find_verb(options->operands[0], &request, err))
        return EXIT_USAGE;
    if (!request.verb || !request.name)
        return error_set(err, EXIT_USAGE,
                         "usage: anytest stage list|stop|start|restart [STAGE] --name NAME");
    if (runtime_locate(request.name, &runtime, err) || runtime_check_running(&runtime, err))
        return EXIT_USAGE;
    json_t *stages = roster_read(&runtime);

    if (!stages)
        return error_set(err, EXIT_NO_VERDICT, "the primary of %s is starting or quitting",
                         runtime.name);
    if ((request.stage && check_stage(&request, stages, err)) ||
        check_action(&request, &runtime, err))
        status = EXIT_USAGE;
    else if (act(&request, &runtime, stages, err))
        status = EXIT_NO_VERDICT;
    else
        print_stages(&request, &runtime);
    json_decref(stages);
    return status;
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
