#include "analyzer/verdict/run_facts.h"

#include <glib.h>

#include "analyzer/source/stored_trial.h"

static struct text_list *texts_of(const json_t *object, const char *member)
{
    struct text_list *list = NULL;
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(object, member), i, item)
        if (json_is_string(item))
            text_list_add(&list, textf("%s", json_string_value(item)));
    return list;
}

static void read_roles(struct text_list *names, bool listed[DEVICE_ROLES])
{
    for (enum role role = 0; role < DEVICE_ROLES; role++)
        listed[role] = FIND(name, names, text_is(name->text, role_name(role)));
}

/* The orchestrator stores each as "ROLE: trial: cause; advice". */
static struct skipped_trial *read_skipped(struct text_list *notes)
{
    struct skipped_trial *skipped = NULL;

    EACH (note, notes) {
        const char *colon = strrchr(note->text, ':');
        const char *cause = colon ? colon + 1 + strspn(colon + 1, " ") : note->text;
        struct skipped_trial trial = {
            .note = note->text,
            .cause = textf("%.*s", (int)strcspn(cause, ";"), cause),
            .role = ROLE_E2E,
            .load_over_limits =
                g_str_has_prefix(note->text, END_TO_END_PURPOSE) && strstr(note->text, " limits."),
        };

        for (enum role role = 0; role < DEVICE_ROLES; role++)
            if (g_str_has_prefix(note->text, role_name(role)))
                trial.role = role;
        APPEND(skipped, trial);
    }
    return skipped;
}

/* An exported run holds these files itself. NULL if there is none. */
static json_t *load_beside(const struct source *source, const char *folder, const char *name)
{
    if (source->files)
        return arena_json(json_deep_copy(json_object_get(source->files, name)));
    return folder && *folder ? arena_json(stored_file_read(folder, name)) : NULL;
}

static struct suite_test *read_tests(const json_t *rows)
{
    struct suite_test *tests = NULL;
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        struct suite_test test = {
            .index = (uint32_t)i,
            .name = member_copy(row, "name"),
            .title = member_copy(row, json_object_get(row, "title") ? "title" : "name"),
            .question = member_copy(row, "question"),
            .device = member_copy_or_null(row, "device"),
            .role = role_of(member_text(row, "role"), ROLE_E2E),
            .expects = texts_of(row, "expects"),
            .detail = json_object_get(row, "skipped") ? member_copy(row, "skipped")
                                                      : "the run did not reach it",
            .measurements = measurements_from_json(row),
        };

        for (enum test_outcome outcome = 0; outcome <= TEST_PASSED; outcome++)
            if (member_is(row, "outcome", test_outcome_name(outcome)))
                test.outcome = outcome;
        APPEND(tests, test);
    }
    return tests;
}

/* With no file, or one that is not this run's, the points go by their numbers. */
static struct sweep_axis *read_axes(const json_t *file, size_t points)
{
    struct sweep_axis *axes = NULL;
    size_t product = 1, i, n;
    json_t *json, *text;

    json_array_foreach (file, i, json) {
        struct sweep_axis axis = { NULL, member_copy(json, "key"), member_copy(json, "unit"), NULL,
                                   json };

        json_array_foreach (json_object_get(json, "texts"), n, text)
            APPEND(axis.values,
                   (struct axis_value){ .text = json_is_string(text) ? json_string_value(text) : "",
                                        .number = value_from_json(
                                            json_array_get(json_object_get(json, "numbers"), n)) });
        product = min_u64(product * LENGTH(axis.values), points + 1);
        APPEND(axes, axis);
    }
    return points && product == points ? axes : NULL;
}

struct run_facts *run_facts_read(const struct source *source, const char *folder)
{
    static const char *const commands[] = {
        "", "run", "sweep", "suite", "fingerprint", "diagnose"
    };
    const json_t *about = source->about;
    struct run_facts *run =
        ARENA_NEW(struct run_facts, .command_name = member_copy(about, "command"),
                  .name = member_copy(about, "name"), .started = member_copy(about, "started"),
                  .testbed = member_copy(about, "testbed"),
                  .symptom = symptom_named(member_text(about, "symptom")),
                  .skipped = read_skipped(texts_of(about, "skipped")),
                  .unfinished = texts_of(about, "unfinished"),
                  .twin = twin_from_json(json_object_get(about, TWIN_MEMBER)),
                  .points = member_count(about, "points"),
                  .tests = read_tests(json_object_get(about, "tests")));

    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (text_is(run->command_name, commands[i]))
            run->command = (enum run_kind)i;
    read_roles(texts_of(about, "roles"), run->tested);
    read_roles(texts_of(about, "narrowed_roles"), run->narrowed);
    if (run->command == COMMAND_SWEEP)
        run->axes = read_axes(load_beside(source, folder, "sweep.json"), run->points);
    if (member_flag(about, "baseline")) {
        const json_t *baseline = load_beside(source, folder, "baseline.json");

        run->baseline = read_tests(json_object_get(baseline, "tests"));
        run->has_baseline = baseline;
        run->lost_baseline = !baseline;
    }
    return run;
}
