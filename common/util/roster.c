#include "common/util/roster.h"

#include <errno.h>
#include <glib.h>
#include <unistd.h>

#include "common/util/member.h"
#include "common/util/publish.h"

const char *roster_state_name(enum roster_state state)
{
    static const char *const names[] = { "absent", "ready",  "hung", "stopped",
                                         "dead",   "failed", "gone" };

    return names[state];
}

json_t *roster_entry_json(const struct roster_entry *entry, bool with_pid)
{
    return json_pack("{ss ss so* si ss*}", "name", entry->name, "state",
                     roster_state_name(entry->state), "pid",
                     with_pid ? json_integer(entry->pid) : NULL, "restarts", entry->restarts,
                     "error", entry->error);
}

json_t *roster_to_json(const struct roster *roster)
{
    json_t *list = json_array();

    for (size_t i = 0; i < roster->count; i++)
        json_array_append_new(list, roster_entry_json(&roster->stages[i], true));
    return list;
}

struct roster roster_from_json(const json_t *list)
{
    struct roster roster = { .count = min_u64(json_array_size(list), ROSTER_STAGES_MAX) };

    for (size_t i = 0; i < roster.count; i++) {
        const json_t *json = json_array_get(list, i);
        struct roster_entry *entry = &roster.stages[i];

        g_strlcpy(entry->name, member_text(json, "name"), sizeof(entry->name));
        entry->state = ROSTER_GONE;
        while (entry->state && !member_is(json, "state", roster_state_name(entry->state)))
            entry->state--;
        entry->pid = (pid_t)member_count(json, "pid");
        entry->restarts = (uint32_t)member_count(json, "restarts");
        entry->error = member_text_or_null(json, "error");
    }
    return roster;
}

int roster_write(const struct runtime *runtime, const struct roster *roster, struct error *err)
{
    g_autofree char *path = g_build_filename(runtime->dir, "stages.json", NULL);

    if (!roster) {
        unlink(path);
        return 0;
    }
    json_auto_t *list = roster_to_json(roster);
    g_autofree char *text = json_dumps(list, JSON_COMPACT);

    return publish_text(path, text, err);
}

bool roster_read(const struct runtime *runtime, struct roster *roster)
{
    g_autofree char *path = g_build_filename(runtime->dir, "stages.json", NULL);
    json_auto_t *list = json_load_file(path, 0, NULL);

    *roster = roster_from_json(list);
    return list != NULL;
}

const struct roster_entry *roster_find(const struct roster *roster, const char *stage)
{
    for (size_t i = 0; i < roster->count; i++)
        if (!strcmp(roster->stages[i].name, stage))
            return &roster->stages[i];
    return NULL;
}

int roster_hold(const struct runtime *runtime, const char *stage, bool held, struct error *err)
{
    g_autofree char *path = g_strdup_printf("%s/%s.held", runtime->dir, stage);

    if (held ? publish_file(path, NULL, 0, err) : unlink(path) && errno != ENOENT)
        return error_set(err, -EIO, "cannot change %s: %s", path, strerror(errno));
    return 0;
}

bool roster_is_held(const struct runtime *runtime, const char *stage)
{
    g_autofree char *path = g_strdup_printf("%s/%s.held", runtime->dir, stage);

    return !access(path, F_OK);
}
