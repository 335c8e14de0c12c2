#include "analyzer/compare/settings.h"

#include <errno.h>

#include "analyzer/measures/nics/nics.h"
#include "analyzer/source/stored_trial.h"
#include "common/config/config.h"

/* Entries of a list go by their names where they have them, so that order does not matter. */
static void add_facts(json_t *settings, const char *path, json_t *fact)
{
    const char *name;
    json_t *member;
    size_t i;

    /* What the tester measures of itself is no setting. */
    json_object_foreach (fact, name, member)
        if (!text_is(name, "name") && !text_is(name, "streams") && !text_is(name, "resolution_ns"))
            add_facts(settings, textf("%s.%s", path, name), member);
    json_array_foreach (fact, i, member) {
        name = member_text(member, "name");
        add_facts(settings, textf("%s.%s", path, *name ? name : textf("%zu", i)), member);
    }
    if (fact && !json_is_object(fact) && !json_is_array(fact))
        json_object_set(settings, path, fact);
}

static void add_part(json_t *settings, const struct config *config, enum config_part part,
                     const char *prefix)
{
    json_t *flat = arena_json(config_flatten(config, part)), *value;
    const char *name;

    json_object_foreach (flat, name, value)
        if (json_string_length(value) && !text_is(name, "question") &&
            !text_is(name, "description"))
            json_object_set(settings, textf("%s.%s", prefix, name), value);
}

/* Of a search's trials only the first is the user's choice; each test of a suite is. */
static int add_trial(json_t *settings, const struct trace_meta *meta, size_t index,
                     struct error *err)
{
    struct source_trial trial = stored_trial_read(meta, index);
    const json_t *test = json_array_get(json_object_get(meta->run, "tests"), trial.tags.test.value);
    struct config_request request = { .scenario.text = trial.scenario_text,
                                      .testbed.text = trial.testbed_text };
    struct config config;
    int rc;

    if (index && !trial.tags.test.set)
        return 0;
    if ((rc = config_load(&request, &config, err)))
        return rc;
    if (!index)
        add_part(settings, &config, CONFIG_TESTBED_PUBLIC, "testbed");
    add_part(settings, &config, CONFIG_SCENARIO,
             trial.tags.test.set ? member_text(test, "name") : "scenario");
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

/* An object with the names of both. */
static json_t *both(json_t *a, json_t *b)
{
    json_t *all = arena_json(json_object());

    json_object_update(all, a);
    json_object_update(all, b);
    return all;
}

static json_t *pair_json(const char *name, const char *group, json_t *a, json_t *b)
{
    return json_pack("{ss ss* sO? sO?}", "name", name, "group", group, "a",
                     json_object_get(a, name), "b", json_object_get(b, name));
}

json_t *settings_changed(json_t *a, json_t *b)
{
    json_t *changes = json_array(), *all = both(a, b), *value;
    const char *name;

    json_object_foreach (all, name, value)
        if (!json_equal(json_object_get(a, name), json_object_get(b, name)))
            json_array_append_new(changes, pair_json(name, NULL, a, b));
    return changes;
}

enum nic_group {
    NIC_VERSIONS,
    NIC_SETTINGS,
    NIC_COUNTERS,
};

/* {"HOST.NIC.NAME": value} */
static json_t *flatten_nics(const struct result *result, enum nic_group group)
{
    json_t *flat = arena_json(json_object());

    EACH (nic, result->nics) {
        const struct fact *groups[] = { nic->versions, nic->interface.settings, nic->counters };

        EACH (fact, groups[group])
            json_object_set_new(flat, textf("%s.%s.%s", nic->host, nic->name, fact->name),
                                fact_json(fact));
        EACH (pause, group == NIC_COUNTERS ? nic->paused : NULL)
            json_object_set_new(
                flat,
                textf("%s.%s.%s.%s_%s_paused_ns", nic->host, nic->name, pause->interface,
                      pause->received ? "rx" : "tx",
                      pause->priority < 0 ? "global" : textf("prio%d", pause->priority)),
                json_integer((json_int_t)pause->ns));
    }
    return flat;
}

json_t *settings_compare_nics(const struct result *a, const struct result *b, json_t *changes)
{
    static const char *const names[] = { "versions", "settings", "counters" };
    json_t *rows = json_array(), *value;
    const char *name;

    for (enum nic_group group = NIC_VERSIONS; group <= NIC_COUNTERS; group++) {
        json_t *then = flatten_nics(a, group), *now = flatten_nics(b, group),
               *all = both(then, now);

        if (group != NIC_COUNTERS)
            json_array_extend(changes, arena_json(settings_changed(then, now)));
        json_object_foreach (all, name, value)
            if (group != NIC_COUNTERS || json_integer_value(value) || member_count(then, name))
                json_array_append_new(rows, pair_json(name, names[group], then, now));
    }
    return rows;
}

const char *settings_kind(const json_t *settings)
{
    return settings ? member_text(settings, "testbed.kind") : "capture";
}
