#include "common/fleet/survey.h"

#include <errno.h>
#include <glib.h>

#include "common/result/json.h"
#include "common/util/array.h"
#include "common/util/hostlist.h"
#include "common/util/text.h"

#define FORMAT 1
#define FINDING "{ss ss ss ss ss ss ss sb}"

static const char *const mark_names[] = { "in_order", "unjudged", "unsettled", "outlier" };

static json_t *tile_json(const struct survey_nic *nic)
{
    return json_pack("{ss ss* ss s[] s{}}", "rail", nic->rail, "leaf", nic->leaf, "mark",
                     mark_names[nic->leaf_mark], "hosts", "marked");
}

static json_t *picture_json(const struct survey *survey)
{
    g_autoptr(GHashTable) tiles = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_t *picture = json_array();

    for (const struct survey_nic *nic = survey->nics; nic < survey->nics + survey->nic_count;
         nic++) {
        char *place = g_strconcat(nic->rail, "\n", nic->leaf, NULL);
        json_t *tile = g_hash_table_lookup(tiles, place);

        if (!tile)
            json_array_append_new(picture, tile = tile_json(nic));
        g_hash_table_insert(tiles, place, tile);
        json_array_append_new(json_object_get(tile, "hosts"), json_string(nic->host));
        if (nic->mark)
            json_object_set_new(json_object_get(tile, "marked"), nic->host,
                                json_string(mark_names[nic->mark]));
    }
    return picture;
}

void survey_leave_out(struct survey *survey, const char *host, const char *nic, const char *reason)
{
    survey->left_out = ARENA_NEW(struct survey_left_out, survey->left_out,
                                 textf("%s", *host ? host : "its host"), nic, reason);
}

/* A row for each reason and NIC, in the order of first sight. */
static json_t *skipped_json(const struct survey *survey)
{
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) firsts = g_ptr_array_new();
    g_autoptr(GSList) in_order = NULL;
    json_t *rows = json_array();

    EACH (entry, survey->left_out)
        in_order = g_slist_prepend(in_order, entry);
    EACH (link, in_order) {
        struct survey_left_out *entry = link->data;
        const char *key = text_join(entry->reason, "\n", entry->nic);

        if (!g_hash_table_contains(groups, key)) {
            g_hash_table_insert(groups, (void *)key, g_ptr_array_new());
            g_ptr_array_add(firsts, entry);
        }
        g_ptr_array_add(g_hash_table_lookup(groups, key), (void *)entry->host);
    }
    EACH_IN (struct survey_left_out, first, firsts) {
        const GPtrArray *hosts =
            g_hash_table_lookup(groups, text_join(first->reason, "\n", first->nic));

        json_array_append_new(rows, json_pack("[s s? i s]", hostlist_compress(hosts), first->nic,
                                              (int)hosts->len, first->reason));
    }
    return rows;
}

int survey_save(const struct survey *s, const char *folder, struct error *err)
{
    const char *path = arena_path(folder, SURVEY_FILE);
    json_t *json = json_pack(
        "{si ss ss ss sb ss? ss? ss? ss? so so so so so so}", "format", FORMAT, "command",
        s->command, "testbed", s->testbed, "started", s->started, "simulated", s->simulated,
        "headline", s->headline, "undecided", s->undecided, "harm", s->harm, "next",
        s->next_command, "findings",
        ARRAY_OF(f, s->findings,
                 json_pack(FINDING, "role", role_name(f->role), "noun", f->noun, "device",
                           f->device, "key", f->key, "summary", f->summary, "evidence", f->evidence,
                           "remedy", f->remedy, "by_harm", f->by_harm)),
        "keys", ARRAY_OF(key, s->keys, json_pack("[s i s?]", key->key, key->state, key->reason)),
        "skipped", skipped_json(s), "warnings",
        ARRAY_OF(warning, s->warnings, json_string(warning->text)), "facts",
        s->facts ? json_incref(s->facts) : json_object(), "picture", picture_json(s));
    int rc = json_dump_file(json, path, JSON_COMPACT);

    json_decref(json);
    return rc ? error_set(err, -EIO, "cannot write %s: %s", path, strerror(errno)) : 0;
}

static bool load_lists(struct survey *s, json_t *findings, json_t *keys, json_t *skipped,
                       json_t *warnings)
{
    json_t *row, *optional;
    size_t i;

    json_array_foreach (findings, i, row) {
        struct survey_finding f = { 0 };
        const char *role;
        int by_harm;

        if (json_unpack(row, FINDING, "role", &role, "noun", &f.noun, "device", &f.device, "key",
                        &f.key, "summary", &f.summary, "evidence", &f.evidence, "remedy", &f.remedy,
                        "by_harm", &by_harm))
            return false;
        f.role = role_of(role, ROLE_PATH);
        f.by_harm = by_harm;
        APPEND(s->findings, f);
    }
    json_array_foreach (keys, i, row) {
        const char *key;
        int state;

        if (json_unpack(row, "[sio]", &key, &state, &optional) || state < 0 ||
            state > SURVEY_AT_FAULT || (state && !json_is_string(optional)))
            return false;
        APPEND(s->keys, (struct survey_key){ NULL, key, (enum survey_state)state,
                                             json_string_value(optional) });
    }
    json_array_foreach (skipped, i, row) {
        const char *hosts, *reason;
        json_int_t count;

        if (json_unpack(row, "[soIs]", &hosts, &optional, &count, &reason))
            return false;
        APPEND(s->skipped, (struct survey_skip){ NULL, hosts, json_string_value(optional),
                                                 (size_t)count, reason });
    }
    json_array_foreach (warnings, i, row)
        if (json_is_string(row))
            text_list_add(&s->warnings, json_string_value(row));
    return json_is_array(findings) && json_is_array(keys) && json_is_array(skipped);
}

int survey_load(const char *folder, struct survey *s, json_t **picture, struct error *err)
{
    const char *path = arena_path(folder, SURVEY_FILE);
    json_error_t problem;
    json_t *json = arena_json(json_load_file(path, 0, &problem));
    json_t *headline, *undecided, *harm, *next, *findings, *keys, *skipped, *warnings;
    int format, simulated;

    *s = (struct survey){ 0 };
    if (!json || json_unpack_ex(json, &problem, 0, "{si ss ss ss sb so so so so so so so so so so}",
                                "format", &format, "command", &s->command, "testbed", &s->testbed,
                                "started", &s->started, "simulated", &simulated, "headline",
                                &headline, "undecided", &undecided, "harm", &harm, "next", &next,
                                "findings", &findings, "keys", &keys, "skipped", &skipped,
                                "warnings", &warnings, "facts", &s->facts, "picture", picture))
        return error_set(err, -EBADMSG, "%s is damaged: %s", path, problem.text);
    if (format != FORMAT)
        return error_set(err, -EBADMSG, "%s has format %d; use a newer Anytest", path, format);
    if (!load_lists(s, findings, keys, skipped, warnings))
        return error_set(err, -EBADMSG, "%s is damaged: one of its lists is malformed", path);
    s->simulated = simulated;
    s->headline = json_string_value(headline);
    s->undecided = json_string_value(undecided);
    s->harm = json_string_value(harm);
    s->next_command = json_string_value(next);
    return 0;
}
