/* Reads what an export needs of a run's stored JSON objects, and redacts those objects. */
#include <errno.h>
#include <glib.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analyzer/export/export.h"
#include "analyzer/source/stored_trial.h"
#include "common/config/parameters.h"
#include "common/util/member.h"

struct config_request exported_config(const struct exported *run, size_t trial)
{
    const json_t *info = run->meta.trials[trial].info;

    return (struct config_request){ .scenario.text = member_text(info, "scenario"),
                                    .testbed.text = member_text(info, "testbed") };
}

static int load_config(const struct exported *run, size_t trial, struct config *config,
                       struct error *err)
{
    struct config_request request = exported_config(run, trial);

    return config_load(&request, config, err);
}

static void learn_user(struct aliases *aliases, uid_t id)
{
    const struct passwd *user = id ? getpwuid(id) : NULL;

    if (user)
        aliases_add(aliases, "user", user->pw_name);
}

/* Learns the names of every trial's testbed, and of the users who made and export the trace. */
static int learn_names(struct exported *run, struct error *err)
{
    struct config config;
    struct stat status;

    for (size_t i = 0; i < run->meta.trial_count; i++) {
        int rc = load_config(run, i, &config, err);

        if (rc)
            return rc;
        aliases_learn(run->aliases, &config.testbed);
        config_free(&config);
    }
    learn_user(run->aliases, getuid());
    if (!stat(run->location.file, &status))
        learn_user(run->aliases, status.st_uid);
    return 0;
}

/* Puts aliases in a string, or leaves a list or object in `pending`. */
static void redact_value(struct aliases *aliases, json_t *value, json_t *pending)
{
    if (!json_is_string(value))
        json_array_append(pending, value);
    else if (!parameter_find(json_string_value(value))) /* a NIC may well be named "rp" */
        json_string_set(value, aliases_text(aliases, json_string_value(value)));
}

/* The members of a baseline's `measured` are named by their keys. */
static void redact_measured(struct aliases *aliases, json_t *parent)
{
    json_t *measured = json_object_get(parent, "measured"), *value;
    const char *key;

    if (!json_is_object(measured))
        return;
    json_t *renamed = json_object();

    json_object_foreach (measured, key, value)
        json_object_set(renamed, redact_key(aliases, key), value);
    json_object_set_new(parent, "measured", renamed);
}

/*
 * Every string is searched, but for the members listed here, so that a member which is added later
 * cannot leak. A host may share its name with one of their words, on which the analysis depends.
 */
static void redact_tree(struct aliases *aliases, json_t *root)
{
    static const char *const kept[] = { "version",  "command", "started",   "mode",
                                        "pacer",    "stages",  "roles",     "role",
                                        "probe",    "symptom", "outcome",   "unit",
                                        "scenario", "varies",  "direction", NULL };
    json_auto_t *pending = json_pack("[O]", root);
    json_t *parent, *value;
    const char *member;
    size_t p, i;

    json_array_foreach (pending, p, parent) {
        /* A baseline may name the devices of another testbed. */
        if (!member_is(parent, "device", "switch"))
            aliases_add(aliases, "device", member_text(parent, "device"));
        redact_measured(aliases, parent);
        json_array_foreach (parent, i, value)
            redact_value(aliases, value, pending);
        json_object_foreach (parent, member, value)
            if (!g_strv_contains(kept, member))
                redact_value(aliases, value, pending);
    }
}

static int redact_trial(struct exported *run, size_t index, struct error *err)
{
    struct trace_trial *trial = &run->meta.trials[index];
    struct config config;
    int rc = load_config(run, index, &config, err);

    if (rc)
        return rc;
    redact_config(run->aliases, &config);
    g_autofree char *scenario = config_text(&config, CONFIG_SCENARIO);
    g_autofree char *testbed = config_text(&config, CONFIG_TESTBED_PUBLIC);

    config_free(&config);
    json_object_del(trial->info, "testbed");
    redact_tree(run->aliases, trial->info);
    if (json_object_update_new(trial->info,
                               json_pack("{ss ss}", "scenario", scenario, "testbed", testbed)))
        return error_set(err, -ENOMEM, "out of memory");
    for (size_t i = 0; i < trial->flow_count; i++) {
        aliases_ip(run->aliases, &trial->flows[i].requester_ip);
        aliases_ip(run->aliases, &trial->flows[i].responder_ip);
    }
    return 0;
}

static int redact_run(struct exported *run, struct error *err)
{
    json_t *object = run->meta.run;

    run->aliases = ARENA_NEW(struct aliases, 0);
    int rc = learn_names(run, err);

    json_object_del(json_object_get(json_object_get(object, "files"), "baseline.json"), "about");
    redact_tree(run->aliases, object);
    json_object_set_new(object, "testbed", json_string(TESTBED_ALIAS));
    if (json_object_get(object, "error"))
        json_object_set_new(object, "error", json_string("its message was redacted"));
    for (size_t i = 0; !rc && i < run->meta.trial_count; i++)
        rc = redact_trial(run, i, err);
    return rc;
}

/* What the analysis needs from beside the trace goes into the run object. */
static void embed_files(const char *folder, json_t *object)
{
    json_auto_t *files =
        json_pack("{so* so*}", "sweep.json", stored_file_read(folder, "sweep.json"),
                  "baseline.json", stored_file_read(folder, "baseline.json"));

    if (json_object_size(files))
        json_object_set(object, "files", files);
}

static bool complete_trial_uses(const struct trace_meta *meta, const char *stream)
{
    json_t *host;
    size_t h;

    for (size_t i = 0; i < meta->trial_count; i++)
        json_array_foreach (json_object_get(meta->trials[i].info, "hosts"), h, host)
            if (member_flag(meta->trials[i].info, "complete") &&
                member_find(json_object_get(host, "streams"), "name", stream))
                return true;
    return false;
}

static int list_streams(struct exported *run, struct error *err)
{
    json_t *name;
    size_t i;

    json_array_foreach (json_object_get(run->meta.run, "streams"), i, name) {
        if (!json_is_string(name))
            return error_set(err, -EBADMSG,
                             "%s is damaged: cannot read its list of streams; copy the run folder "
                             "again, or repeat the run",
                             run->location.file);
        const char *stored = textf("%s", json_string_value(name));

        APPEND(run->streams,
               (struct packed_stream){ .stored_name = stored,
                                       .needed = complete_trial_uses(&run->meta, stored) });
    }
    return 0;
}

/* After any redaction. */
static void read_names(struct exported *run)
{
    const json_t *object = run->meta.run;
    json_t *host, *port;
    size_t i = 0, p;

    run->command = member_text(object, "command");
    run->started = member_text(object, "started");
    run->version = member_text(object, "version");
    EACH (stream, run->streams)
        stream->name = json_string_value(json_array_get(json_object_get(object, "streams"), i++));
    json_array_foreach (json_object_get(object, "hosts"), i, host)
        json_array_foreach (json_object_get(host, "ports"), p, port)
            APPEND(run->ports, (struct exported_port){ .host = member_text(host, "name"),
                                                       .name = member_text(port, "name") });
}

int exported_open(const char *path, bool redact, struct exported *run, struct error *err)
{
    int rc = source_locate(path, &run->location, err);

    if (!rc && !run->location.is_trace)
        return error_set(
            err, -EINVAL,
            "%s is not a run; give a run folder, its trace.h5, or an exported HDF5 file. Of a "
            "capture, --csv FILE --rates writes the rates",
            path);
    if (rc || (rc = trace_meta_read(run->location.file, &run->meta, err)))
        return rc;
    if (!run->meta.trial_count)
        return error_set(err, -EINVAL, "%s has no trial to export; its logs say why", path);
    if (*run->location.folder)
        embed_files(run->location.folder, run->meta.run);
    if (!(rc = list_streams(run, err)) && redact)
        rc = redact_run(run, err);
    read_names(run);
    return rc;
}
