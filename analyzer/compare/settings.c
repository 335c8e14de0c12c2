#include "analyzer/compare/settings.h"

#include <errno.h>
#include <stdlib.h>

#include "common/config/flatten.h"

#define NAME_MAX_BYTES 1024

/* Entries of a list go by their names where they have them, so that order does not matter. */
static void add_facts(json_t *settings, const char *path, json_t *fact)
{
    char inner[NAME_MAX_BYTES];
    const char *name;
    json_t *member;
    size_t i;

    json_object_foreach (fact, name, member) {
        snprintf(inner, sizeof(inner), "%.800s.%.200s", path, name);
        /* What the tester measures of itself is no setting. */
        if (strcmp(name, "name") != 0 && strcmp(name, "streams") != 0 &&
            strcmp(name, "resolution_ns") != 0)
            add_facts(settings, inner, member);
    }
    json_array_foreach (fact, i, member) {
        if (*member_text(member, "name"))
            snprintf(inner, sizeof(inner), "%.800s.%.200s", path, member_text(member, "name"));
        else
            snprintf(inner, sizeof(inner), "%.800s.%zu", path, i);
        add_facts(settings, inner, member);
    }
    if (fact && !json_is_object(fact) && !json_is_array(fact))
        json_object_set(settings, path, fact);
}

static void add_part(json_t *settings, const struct config *config, enum config_part part,
                     const char *prefix)
{
    json_t *flat = config_flatten(config, part), *value;
    char path[NAME_MAX_BYTES];
    const char *name;

    json_object_foreach (flat, name, value) {
        snprintf(path, sizeof(path), "%.600s.%.300s", prefix, name);
        if (json_string_length(value) && strcmp(name, "question") != 0 &&
            strcmp(name, "description") != 0)
            json_object_set(settings, path, value);
    }
    json_decref(flat);
}

/* Of a search's trials only the first is the user's choice; each test of a suite is. */
static int add_trial(json_t *settings, const struct trace_meta *meta, size_t index,
                     struct error *err)
{
    const json_t *info = meta->trials[index].info;
    const json_t *test = json_object_get(json_object_get(info, "tags"), "test");
    const json_t *tests = json_object_get(meta->run, "tests");
    struct config_request request = { .scenario.text = member_text(info, "scenario"),
                                      .testbed.text = member_text(info, "testbed") };
    struct config config;
    int rc;

    if (index && !test)
        return 0;
    if ((rc = config_load(&request, &config, err)))
        return rc;
    if (!index)
        add_part(settings, &config, CONFIG_TESTBED_PUBLIC, "testbed");
    add_part(settings, &config, CONFIG_SCENARIO,
             test ? member_text(json_array_get(tests, (size_t)json_integer_value(test)), "name")
                  : "scenario");
    config_free(&config);
    return 0;
}

int settings_read(const char *trace_path, json_t **settings, struct error *err)
{
    struct trace_meta meta;
    int rc = trace_meta_read(trace_path, &meta, err);

    if (rc)
        return rc;
    *settings = json_object();
    add_facts(*settings, "anytest.version", json_object_get(meta.run, "version"));
    add_facts(*settings, "anytest.command", json_object_get(meta.run, "command"));
    add_facts(*settings, "host", json_object_get(meta.run, "hosts"));
    if (!meta.trial_count)
        rc = error_set(err, -EINVAL, "%s holds no trial; give a run that sent traffic", trace_path);
    for (size_t i = 0; !rc && i < meta.trial_count; i++)
        rc = add_trial(*settings, &meta, i, err);
    trace_meta_free(&meta);
    return rc;
}

json_t *settings_changed(json_t *a, json_t *b)
{
    json_t *changes = json_array(), *all = json_object(), *value;
    const char *name;

    json_object_update(all, a);
    json_object_update(all, b);
    json_object_foreach (all, name, value)
        if (!json_equal(json_object_get(a, name), json_object_get(b, name)))
            json_array_append_new(changes, json_pack("{ss sO? sO?}", "name", name, "a",
                                                     json_object_get(a, name), "b",
                                                     json_object_get(b, name)));
    json_decref(all);
    return changes;
}

const char *settings_kind(const json_t *settings)
{
    return settings ? member_text(settings, "testbed.kind") : "capture";
}
