#include "common/config/assign.h"

#include <libconfig.h>

#include "common/config/normalise.h"
#include "common/config/suggestion.h"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(config_t, config_destroy)

/* The right-hand side of an assignment: a node of libconfig's, or the plain text of a --set. */
struct given {
    struct origin origin;
    const config_setting_t *node;
    const char *text;
};

static const char *assign(struct settings *settings, const char *path, struct given given);

static void offer_keys(struct suggestion *nearest, const struct key_table *table,
                       const char *prefix)
{
    EACH_KEY (section, key, table) {
        g_autofree char *path = g_strconcat(prefix, section->prefix, key->name, ".", NULL);

        if (key->table)
            offer_keys(nearest, key->table, path);
        /* The key, then each group that it lies in. */
        for (char *dot; (dot = strrchr(path, '.')); suggestion_offer(nearest, path))
            *dot = '\0';
    }
}

void refuse_unknown_key(const struct key_table *table, const char *path, struct origin origin)
{
    const struct key_table *other = table == &scenario_table  ? &testbed_table
                                    : table == &testbed_table ? &scenario_table
                                                              : NULL;
    struct suggestion nearest = { .wanted = path };

    if (other && !key_table_has(table, path) && key_table_has(other, path))
        refuse_at(origin,
                  "unknown key %s in a %s; it belongs in a %s, so move it there or give it with "
                  "--set",
                  path, table->noun, other->noun);
    offer_keys(&nearest, table ? table : &scenario_table, "");
    if (!table)
        offer_keys(&nearest, &testbed_table, "");
    if (other)
        suggestion_offer(&nearest, "base");
    /* A device's parameter has two homes, and only the user knows which was meant. */
    if (g_str_has_prefix(nearest.best, "declared.") && nearest.cost % 4 == 1) {
        g_autofree char *key = g_strdup(nearest.best + strlen("declared."));

        g_snprintf(nearest.best, sizeof(nearest.best), "model.%s or declared.%s", key, key);
    }
    refuse_at(origin, "unknown key %s%s%s; %s", path, table ? " in a " : "",
              table ? table->noun : "",
              SUGGESTION_OR(&nearest, "docs/reference/configuration.md lists the keys"));
}

/* Returns 0, or the line that the error is about. */
static unsigned parse_tree(config_t *tree, const char *text, const char *label, struct error *err)
{
    unsigned line;
    g_autofree char *normal = normalise(text, label, &line, err);

    config_init(tree);
    if (!normal || config_read_string(tree, normal))
        return line;
    line = (unsigned)config_error_line(tree);
    for (unsigned n = 1; n < line && strchr(text, '\n'); n++)
        text = strchr(text, '\n') + 1;
    text += strspn(text, " \t");
    error_format(err, "%s in `%.*s`; state each key once, as KEY = VALUE;", config_error_text(tree),
                 (int)min_u64(strcspn(text, "\r\n"), 80), text);
    return MAX(line, 1);
}

static struct given child_of(struct given parent, size_t index)
{
    const config_setting_t *node = config_setting_get_elem(parent.node, (unsigned)index);

    if (parent.origin.line)
        parent.origin.line = config_setting_source_line(node);
    return (struct given){ parent.origin, node, config_setting_get_string(node) };
}

static bool is_group(struct given given)
{
    return given.node && config_setting_is_group(given.node);
}

static bool is_list(struct given given)
{
    return given.node && config_setting_is_list(given.node);
}

static void assign_or_refuse(struct settings *settings, const char *path, struct given given)
{
    const char *missing = assign(settings, path, given);

    if (missing)
        refuse_at(given.origin, "%s", missing);
}

static void assign_members(struct settings *settings, const char *prefix, struct given group)
{
    for (int i = 0; !group.origin.loader->status && i < config_setting_length(group.node); i++) {
        struct given member = child_of(group, (size_t)i);
        const char *name = config_setting_name(member.node);
        g_autofree char *path = g_strconcat(prefix, *prefix ? "." : "", name, NULL);

        if (!config_setting_is_root(group.node) || strcmp(name, "base") != 0)
            assign_or_refuse(settings, g_strdelimit(path, NORMALISED_DOT, '.'), member);
    }
}

static void assign_item(const struct setting *value, struct setting_item *item, struct given given)
{
    const struct key *key = value->key;

    item->origin = given.origin;
    if (key->table && is_group(given)) {
        item->entry = settings_new(key->table, given.origin);
        assign_members(item->entry, "", given);
    } else if (key->table) {
        refuse_at(given.origin, "%s%s takes groups; write %s%s = ( { KEY = VALUE; } );",
                  SETTING_PATH(value), SETTING_PATH(value));
    } else if (is_group(given) || is_list(given)) {
        refuse_at(given.origin, "%s%s is a %s; it must be %s", SETTING_PATH(value),
                  is_group(given) ? "group" : "list", key_describe(key).text);
    } else {
        item->text = loader_keep(given.origin.loader, g_strdup(given.text));
    }
}

static void assign_value(struct setting *value, struct given given)
{
    bool many = is_list(given) && key_takes_list(value->key);

    if (given.origin.line && value->origin.label == given.origin.label)
        refuse_at(given.origin, "duplicate key %s%s; keep this or the one on line %u",
                  SETTING_PATH(value), value->origin.line);
    /* In --set, text that merely starts with a bracket is text. */
    if (given.text && !value->key->table &&
        (!given.node || (value->key->type == KEY_TEXT && (is_list(given) || is_group(given))))) {
        setting_from_text(value, given.origin, given.text);
        return;
    }
    setting_reset(value, given.origin, many ? (size_t)config_setting_length(given.node) : 1);
    for (size_t i = 0; i < value->count; i++)
        assign_item(value, &value->items[i], many ? child_of(given, i) : given);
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
static struct setting_item *select_entry(const struct setting *list, const char **path)
{
    size_t digits = strspn(*path, "0123456789"), index = strtoul(*path, NULL, 10);

    for (size_t i = 0; i < list->count; i++) {
        const struct setting *name = settings_find(list->items[i].entry, "name");

        if (!name || settings_find(list->items[i].entry, *path))
            break;
        if (name->count && after(*path, name->items->text)) {
            *path = after(*path, name->items->text);
            return &list->items[i];
        }
    }
    if (!digits || index >= list->count || ((*path)[digits] && (*path)[digits] != '.'))
        return NULL;
    *path += digits + ((*path)[digits] == '.');
    return &list->items[index];
}

static const char *assign_in_list(struct setting *list, const char *path, struct given given)
{
    struct setting_item *item = select_entry(list, &path);
    size_t first = strcspn(path, ".");
    const char *missing = "";

    if (item && *path)
        return assign(item->entry, path, given);
    if (item) {
        assign_item(list, item, given);
        return NULL;
    }
    if (!list->count || (!key_table_has(list->key->table, path) &&
                         (path[first] || strspn(path, "0123456789") == first)))
        return loader_keep(given.origin.loader,
                           g_strdup_printf("%s has %zu entries, and none to set as \"%.80s\"; give "
                                           "an entry's name, its index from 0, or the whole list",
                                           list->key->name, list->count, path));
    /* "hosts.ports.p0.roles" passes over the hosts that have no such port. */
    for (size_t i = 0; !given.origin.loader->status && i < list->count; i++) {
        const char *here = assign(list->items[i].entry, path, given);

        missing = missing ? here : NULL;
    }
    return missing;
}

/* Returns NULL, or a message if the path names an entry that its list lacks. */
static const char *assign(struct settings *settings, const char *path, struct given given)
{
    bool names_group = false;

    EACH_SETTING (value, settings) {
        char own[KEY_PATH_MAX];

        stpcpy(stpcpy(own, value->section->prefix), value->key->name);
        const char *rest = *own == *path ? after(path, own) : NULL;

        if (rest && !*rest) {
            assign_value(value, given);
            return NULL;
        }
        if (rest && value->key->table)
            return assign_in_list(value, rest, given);
        if (*own != *path || !after(own, path))
            continue;
        if (!is_group(given))
            refuse_at(given.origin, "%s is a group; set a key in it, such as %s", path, own);
        names_group = true;
        if (!given.origin.line && value->origin.label != given.origin.label)
            setting_clear(value); /* a group from --set replaces the whole */
    }
    if (!names_group)
        refuse_unknown_key(settings->table, path, given.origin);
    else if (is_group(given))
        assign_members(settings, path, given);
    return NULL;
}

void assign_text(struct settings *settings, const char *label, const char *text,
                 assign_base *on_base, void *context)
{
    struct origin origin = { settings->origin.loader, label, 0 };
    g_auto(config_t) tree = { 0 };
    struct error why;

    origin.line = parse_tree(&tree, text, label, &why);
    if (origin.line) {
        refuse_at(origin, "%s", why.text);
        return;
    }
    const config_setting_t *base = config_lookup(&tree, "base");

    if (base) {
        const char *name = config_setting_get_string(base);

        origin.line = config_setting_source_line(base);
        if (name && *name)
            on_base(context, name, origin);
        else
            refuse_at(origin, "base must name one file");
    }
    origin.line = 1;
    assign_members(settings, "", (struct given){ origin, config_root_setting(&tree), NULL });
}

/* The value of a --set that starts with a bracket or a quote. */
static void assign_parsed(struct settings *settings, const char *path, struct given given)
{
    const struct setting *value = settings_find(settings, path);
    g_autofree char *text = g_strconcat("value = ", given.text, NULL);
    g_auto(config_t) tree = { 0 };
    struct error why = { "give each key a --set of its own" };

    if (!parse_tree(&tree, text, "FILE", &why) &&
        config_setting_length(config_root_setting(&tree)) == 1) {
        given.node = config_lookup(&tree, "value");
        if (!is_list(given) && !is_group(given))
            given.text = config_setting_get_string(given.node);
    }
    if (given.node || (value && value->key->type == KEY_TEXT))
        assign_or_refuse(settings, path, given);
    else
        refuse_at(given.origin, "%s", why.text);
}

void assign_set(struct loader *loader, struct settings *scenario, struct settings *testbed,
                const char *set)
{
    struct origin origin = { loader, loader_keep(loader, g_strconcat("--set ", set, NULL)), 0 };
    const char *equals = strchr(set, '=');

    if (!equals || equals == set) {
        refuse_at(origin, "write KEY=VALUE, such as duration=10ms");
        return;
    }
    g_autoptr(GString) dotted = g_string_new_len(set, MIN(equals - set, KEY_PATH_MAX - 1));
    struct given given = { origin, NULL, equals + 1 + strspn(equals + 1, " \t") };

    /* "flows[1].qps" is "flows.1.qps". */
    g_string_replace(dotted, "]", "", 0);
    g_string_replace(dotted, ".[", ".", 0);
    const char *path = g_strstrip(g_strdelimit(dotted->str, "[", '.'));
    struct settings *settings = key_table_has(&scenario_table, path) ? scenario : testbed;

    if (!key_table_has(&scenario_table, path) && !key_table_has(&testbed_table, path))
        refuse_unknown_key(NULL, path, origin);
    else if (settings && *given.text && strchr("([{\"'", *given.text))
        assign_parsed(settings, path, given);
    else if (settings)
        assign_or_refuse(settings, path, given);
}
