#include "common/config/assign.h"

#include <libconfig.h>
#include <stdlib.h>
#include <string.h>

#include "common/config/mend.h"
#include "common/config/unknown.h"

struct document {
    config_t tree;
    const char *label;
};

/* The right-hand side of an assignment: a libconfig setting, or the plain text of a --set. */
struct given {
    struct origin origin;
    const config_setting_t *setting;
    const char *text;
};

static int assign(struct draft *draft, const char *path, struct given given, struct error *err);

static int parse_tree(config_t *tree, const char *text, unsigned *line, struct error *err)
{
    char *mended;
    int rc = mend_text(text, &mended, line, err);

    if (rc)
        return rc;
    if (!config_read_string(tree, mended)) {
        const char *at = text;

        *line = (unsigned)config_error_line(tree);
        for (unsigned n = 1; n < *line && strchr(at, '\n'); n++)
            at = strchr(at, '\n') + 1;
        at += strspn(at, " \t");
        rc = error_set(err, -EINVAL, "%s in `%.*s`; state each key once, as KEY = VALUE;",
                       config_error_text(tree), (int)min_u64(strcspn(at, "\n"), 80), at);
    }
    free(mended);
    return rc;
}

int document_parse(const char *label, const char *text, struct document **document,
                   struct error *err)
{
    struct origin origin = { label, 0 };
    int rc;

    *document = calloc(1, sizeof(**document));
    if (!*document)
        return error_set(err, -ENOMEM, "out of memory");
    (*document)->label = label;
    config_init(&(*document)->tree);
    rc = parse_tree(&(*document)->tree, text, &origin.line, err);
    if (rc) {
        origin_format(origin, err, "%s", err->text);
        document_free(*document);
        *document = NULL;
    }
    return rc;
}

void document_free(struct document *document)
{
    if (document)
        config_destroy(&document->tree);
    free(document);
}

int document_base(const struct document *document, const char **base, struct origin *origin,
                  struct error *err)
{
    const config_setting_t *setting =
        config_setting_get_member(config_root_setting(&document->tree), "base");

    *base = NULL;
    if (!setting)
        return 0;
    *origin = (struct origin){ document->label, config_setting_source_line(setting) };
    *base = config_setting_get_string(setting);
    return *base && **base ? 0 : origin_error(*origin, err, "base must name one file");
}

static struct given child_of(struct given parent, size_t index)
{
    struct given child = { parent.origin, config_setting_get_elem(parent.setting, (unsigned)index),
                           NULL };

    if (parent.origin.line)
        child.origin.line = config_setting_source_line(child.setting);
    child.text = config_setting_get_string(child.setting);
    return child;
}

static bool is_group(struct given given)
{
    return given.setting && config_setting_is_group(given.setting);
}

static bool is_list(struct given given)
{
    return given.setting && config_setting_is_list(given.setting);
}

static size_t length_of(struct given given)
{
    return (size_t)config_setting_length(given.setting);
}

static int assign_members(struct draft *draft, const char *prefix, struct given group,
                          struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < length_of(group); i++) {
        struct given member = child_of(group, i);
        const char *name = config_setting_name(member.setting);
        char path[KEY_PATH_MAX];

        if (config_setting_is_root(group.setting) && strcmp(name, "base") == 0)
            continue;
        snprintf(path, sizeof(path), "%s%s%s", prefix, *prefix ? "." : "", name);
        for (char *dot = strchr(path, MEND_DOT); dot; dot = strchr(dot, MEND_DOT))
            *dot = '.';
        rc = assign(draft, path, member, err);
    }
    return rc;
}

static int wrong_shape(const struct draft_value *value, struct given given, struct error *err)
{
    char path[KEY_PATH_MAX], expected[KEY_VALUE_MAX];

    draft_path(value, path);
    if (value->key->table)
        return origin_error(given.origin, err, "%s takes groups; write %s = ( { KEY = VALUE; } );",
                            path, path);
    return origin_error(given.origin, err, "%s is a %s; it must be %s", path,
                        is_group(given) ? "group" : "list", key_describe(value->key, expected));
}

static int assign_item(const struct draft_value *value, struct draft_item *item, struct given given,
                       struct error *err)
{
    if (value->key->table ? !is_group(given) : is_group(given) || is_list(given))
        return wrong_shape(value, given, err);
    item->origin = given.origin;
    if (!value->key->table) {
        item->text = strdup(given.text ? given.text : "");
        return item->text ? 0 : error_set(err, -ENOMEM, "out of memory");
    }
    draft_free(item->entry);
    item->entry = draft_new(value->key->table, given.origin);
    if (!item->entry)
        return error_set(err, -ENOMEM, "out of memory");
    return assign_members(item->entry, "", given, err);
}

static int assign_value(struct draft_value *value, struct given given, struct error *err)
{
    bool many = is_list(given) && key_takes_list(value->key);
    char path[KEY_PATH_MAX];
    int rc;

    if (given.origin.line && value->origin.label == given.origin.label)
        return origin_error(given.origin, err, "duplicate key %s; keep this or the one on line %u",
                            draft_path(value, path), value->origin.line);
    /* In --set, text that merely starts with a bracket is text. */
    if (given.text && !value->key->table &&
        (!given.setting || (value->key->type == KEY_TEXT && (is_list(given) || is_group(given)))))
        return draft_set_text(value, given.origin, given.text, err);
    rc = draft_reset(value, given.origin, many ? length_of(given) : 1, err);
    for (size_t i = 0; !rc && i < value->count; i++)
        rc = assign_item(value, &value->items[i], many ? child_of(given, i) : given, err);
    return rc;
}

/* What follows `head` in `path`: "" or the part after a dot; NULL when it starts otherwise. */
static const char *after(const char *path, const char *head)
{
    size_t length = strlen(head);

    if (!length || strncmp(path, head, length) != 0)
        return NULL;
    return path[length] == '.' && path[length + 1] ? path + length + 1 : path[length] ? NULL : "";
}

/* The entry that `*path` starts with, by name or index; `*path` moves past it. */
static struct draft_item *select_entry(const struct draft_value *list, const char **path)
{
    size_t digits = strspn(*path, "0123456789"), index = strtoul(*path, NULL, 10);
    const char *rest = NULL;

    for (size_t i = 0; i < list->count; i++) {
        const struct draft_value *name = draft_find(list->items[i].entry, "name");

        if (!name || draft_find(list->items[i].entry, *path))
            break;
        if (name->count && (rest = after(*path, name->items[0].text))) {
            *path = rest;
            return &list->items[i];
        }
    }
    if (!digits || index >= list->count || ((*path)[digits] && (*path)[digits] != '.'))
        return NULL;
    *path += digits + ((*path)[digits] == '.');
    return &list->items[index];
}

/* -ESRCH: the path names no entry of this list. */
static int assign_in_list(struct draft_value *list, const char *path, struct given given,
                          struct error *err)
{
    struct draft_item *item = select_entry(list, &path);
    size_t first = strcspn(path, ".");
    int rc = -ESRCH;

    if (item)
        return *path ? assign(item->entry, path, given, err) : assign_item(list, item, given, err);
    if (!list->count || (!unknown_is_known(list->key->table, path) &&
                         (path[first] || strspn(path, "0123456789") == first))) {
        origin_format(given.origin, err,
                      "%s has %zu entries, and none to set as \"%.80s\"; give an entry's name, its "
                      "index from 0, or the whole list",
                      list->key->name, list->count, path);
        return -ESRCH;
    }
    /* "hosts.ports.p0.roles" passes over the hosts that have no such port. */
    for (size_t i = 0; i < list->count; i++) {
        int one = assign(list->items[i].entry, path, given, err);

        if (one && one != -ESRCH)
            return one;
        rc = one ? rc : 0;
    }
    return rc;
}

static int assign(struct draft *draft, const char *path, struct given given, struct error *err)
{
    char own[KEY_PATH_MAX];
    bool names_group = false;

    for (size_t i = 0; i < draft->count; i++) {
        struct draft_value *value = &draft->values[i];
        const char *rest = after(path, draft_path(value, own));

        if (rest && !*rest)
            return assign_value(value, given, err);
        if (rest && value->key->table)
            return assign_in_list(value, rest, given, err);
        if (!after(own, path))
            continue;
        if (!is_group(given))
            return origin_error(given.origin, err, "%s is a group; set a key in it, such as %s",
                                path, own);
        names_group = true;
        if (!given.origin.line && value->origin.label != given.origin.label)
            draft_clear(value); /* a group from --set replaces the whole */
    }
    if (names_group)
        return assign_members(draft, path, given, err);
    return unknown_key(draft->table, path, given.origin, err);
}

int assign_document(struct draft *draft, const struct document *document, struct error *err)
{
    struct given root = { { document->label, 1 }, config_root_setting(&document->tree), NULL };

    return assign_members(draft, "", root, err) ? -EINVAL : 0;
}

/* "flows[1].qps " becomes "flows.1.qps". */
static void read_path(const char *set, char path[KEY_PATH_MAX])
{
    size_t length = 0;

    for (set += strspn(set, " \t"); *set != '=' && length < KEY_PATH_MAX - 1; set++)
        if (*set != ']' && !(*set == '[' && length && path[length - 1] == '.'))
            path[length++] = (char)(*set == '[' ? '.' : *set);
    while (length && strchr(" \t", path[length - 1]))
        length--;
    path[length] = '\0';
}

static int assign_written(struct draft *draft, const char *path, struct given given,
                          struct error *err)
{
    const struct draft_value *value = draft_find(draft, path);
    char *text;
    config_t tree;
    unsigned line;
    int rc;

    if (!*given.text || !strchr("([{\"'", *given.text))
        return assign(draft, path, given, err);
    if (asprintf(&text, "value = %s", given.text) < 0)
        return error_set(err, -ENOMEM, "out of memory");
    config_init(&tree);
    rc = parse_tree(&tree, text, &line, err);
    if (!rc && config_setting_length(config_root_setting(&tree)) > 1)
        rc = error_set(err, -EINVAL, "give each key a --set of its own");
    if (!rc) {
        given.setting = config_setting_get_elem(config_root_setting(&tree), 0);
        if (!is_list(given) && !is_group(given))
            given.text = config_setting_get_string(given.setting);
    }
    if (!rc || (value && value->key->type == KEY_TEXT))
        rc = assign(draft, path, given, err);
    else
        origin_format(given.origin, err, "%s", err->text);
    config_destroy(&tree);
    free(text);
    return rc;
}

int assign_set(struct draft *scenario, struct draft *testbed, const char *label, const char *set,
               struct error *err)
{
    const char *equals = strchr(set, '=');
    struct given given = { .origin = { label, 0 } };
    char path[KEY_PATH_MAX];
    struct draft *draft;

    if (!equals || equals == set)
        return origin_error(given.origin, err, "write KEY=VALUE, such as duration=10ms");
    read_path(set, path);
    given.text = equals + 1 + strspn(equals + 1, " \t");
    if (unknown_is_known(&scenario_table, path))
        draft = scenario;
    else if (unknown_is_known(&testbed_table, path))
        draft = testbed;
    else
        return unknown_key(NULL, path, given.origin, err);
    return draft && assign_written(draft, path, given, err) ? -EINVAL : 0;
}
