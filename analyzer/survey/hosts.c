#include "analyzer/survey/hosts.h"

#include "analyzer/measures/host/patterns.h"
#include "analyzer/result/entry.h"

static bool is_of_track(const json_t *trial)
{
    return entry_of(trial, "tags", "host");
}

static bool is_found(const json_t *root, const char *key)
{
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(root, "findings"), i, item)
        if (!strcmp(member_text(item, "key"), key))
            return true;
    return false;
}

static const char *standing_of(const json_t *root, const char *key)
{
    /* Workers that mostly wait for completions seldom meet in the post call. */
    bool open = !strcmp(key, "host.contention") && is_found(root, "host.slow_completion");
    bool clear = false;
    json_t *item;
    size_t i;

    if (is_found(root, key))
        return "at_fault";
    json_array_foreach (json_object_get(root, "trials"), i, item) {
        clear |= json_is_false(json_object_get(entry_of(item, "measured", key), "value"));
        open |= is_of_track(item) && entry_of(item, "undetermined", key);
    }
    return clear && !open ? "in_order" : "not_determined";
}

json_t *hosts_coverage(const json_t *root)
{
    const json_t *first = NULL, *last = NULL, *trial;
    const char *key;
    size_t i, hosts = 0;

    json_array_foreach (json_object_get(root, "trials"), i, trial) {
        if (!is_of_track(trial))
            continue;
        hosts += !json_equal(entry_of(trial, "tags", "host"), entry_of(last, "tags", "host"));
        first = first ? first : trial;
        last = trial;
    }
    if (!first)
        return NULL;

    json_t *row = json_pack("{ss s[] s[] s[] s[] sI}", "role", "host", "in_order", "not_judged",
                            "at_fault", "not_determined", "devices", (json_int_t)hosts);

    json_object_update(row, json_object_get(first, "scale"));
    for (i = 0; (key = patterns_key(i)); i++)
        json_array_append_new(json_object_get(row, standing_of(root, key)), json_string(key));
    return row;
}

void hosts_drop_expectations(json_t *root)
{
    json_t *rows = json_object_get(root, "expectations");

    for (size_t i = json_array_size(rows); i--;)
        if (!strcmp(member_text(json_array_get(rows, i), "role"), "host"))
            json_array_remove(rows, i);
}
