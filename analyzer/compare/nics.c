#include "analyzer/compare/nics.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "analyzer/base/text.h"
#include "common/util/base.h"

static void put(json_t *flat, const json_t *nic, const char *name, json_t *value)
{
    json_t *path = text_json("%s.%s.%s", member_text(nic, "host"), member_text(nic, "name"), name);

    json_object_set(flat, json_string_value(path), value);
    json_decref(path);
}

static void put_pauses(json_t *flat, const json_t *nic)
{
    json_t *pause;
    size_t i;

    json_array_foreach (json_object_get(nic, "paused"), i, pause) {
        char name[160], priority[32] = "global";

        if (json_object_get(pause, "priority"))
            snprintf(priority, sizeof(priority), "prio%" PRIu64, member_count(pause, "priority"));
        snprintf(name, sizeof(name), "%.64s.%.2s_%s_paused_ns", member_text(pause, "device"),
                 member_text(pause, "direction"), priority);
        put(flat, nic, name, json_object_get(pause, "ns"));
    }
}

/* {"HOST.NIC.NAME": value} */
static json_t *flatten(const json_t *root, const char *group)
{
    json_t *flat = json_object(), *nic, *value;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(root, "nics"), i, nic) {
        json_object_foreach (json_object_get(nic, group), name, value)
            put(flat, nic, name, value);
        if (!strcmp(group, "counters"))
            put_pauses(flat, nic);
    }
    return flat;
}

static void compare_group(const json_t *a, const json_t *b, const char *group, json_t *rows,
                          json_t *changes)
{
    json_t *before = flatten(a, group), *after = flatten(b, group), *all = json_copy(before);
    bool counts = !strcmp(group, "counters");
    const char *name;
    json_t *value;

    json_object_update(all, after);
    json_object_foreach (all, name, value) {
        json_t *then = json_object_get(before, name), *now = json_object_get(after, name);

        if (!counts && !json_equal(then, now))
            json_array_append_new(changes,
                                  json_pack("{ss sO? sO?}", "name", name, "a", then, "b", now));
        if (!counts || json_integer_value(then) || json_integer_value(now))
            json_array_append_new(rows, json_pack("{ss ss sO? sO?}", "name", name, "group", group,
                                                  "a", then, "b", now));
    }
    json_decref(before);
    json_decref(after);
    json_decref(all);
}

json_t *nics_compare(const json_t *a, const json_t *b, json_t *changes)
{
    static const char *const groups[] = { "versions", "settings", "counters" };
    json_t *rows = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
        compare_group(a, b, groups[i], rows, changes);
    return rows;
}
