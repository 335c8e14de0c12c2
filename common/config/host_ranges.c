#include "common/config/host_ranges.h"

#include "common/util/hostlist.h"

static void *new_pointers(struct origin origin, size_t count)
{
    return loader_keep(origin.loader, g_malloc0_n(count, sizeof(void *)));
}

static void set_text(struct setting *value, struct origin origin, const char *text)
{
    struct setting_item item = { origin, text, NULL };

    value->items = loader_keep(origin.loader, g_memdup2(&item, sizeof(item)));
}

/* Its names last as long as the loader. NULL after a refusal. */
static char **expand(const struct setting *value, size_t *count)
{
    const struct setting_item *item = value->items;
    struct error why;
    char **names = hostlist_expand(item->text, FLEET_HOSTS_MAX, &why);

    if (!names) {
        refuse_at(item->origin, "%s is \"%.80s\"; %s", value->key->name, item->text, why.text);
        return NULL;
    }
    for (*count = 0; names[*count]; ++*count)
        loader_keep(item->origin.loader, names[*count]);
    return loader_keep(item->origin.loader, names);
}

static bool is_list(const struct setting *value)
{
    return value->count && strpbrk(value->items->text, "[,");
}

/* A list has one text for each host, or for `shared` one for each equal block of them. */
static void deal(const struct setting *value, struct setting **copies, size_t hosts, bool shared)
{
    size_t count;
    char **texts = expand(value, &count);

    if (!texts || !count)
        return;
    size_t block = (hosts + count - 1) / count;

    if (shared ? hosts % count : count != hosts) {
        refuse_at(value->items->origin, "%s lists %zu for %zu hosts; give one for each host%s",
                  value->key->name, count, hosts,
                  shared ? ", or for each equal block of them" : "");
        return;
    }
    for (size_t i = 0; i < hosts; i++)
        set_text(copies[i], value->items->origin, texts[i / block]);
}

/* Each host's addresses follow those of the host before. Binding refuses what does not parse. */
static void count_up(const struct settings *entry, const struct setting *value,
                     struct setting **copies, size_t hosts)
{
    const struct setting *addresses = settings_find(entry, "addresses");
    struct origin origin = value->items->origin;
    char text[ROCE_IP_TEXT_MAX];
    struct error ignored;
    struct roce_ip ip;
    uint32_t step = 1;

    if (addresses && addresses->count)
        key_parse(addresses->key, addresses->items->text, &step, &ignored);
    if (roce_ip_parse(value->items->text, &ip))
        return;
    for (size_t i = 0; i < hosts; i++, ip = roce_ip_add(&ip, step))
        set_text(copies[i], origin,
                 loader_keep(origin.loader, g_strdup(roce_ip_format(&ip, text))));
}

static void copy_entry(const struct settings *entry, struct settings **copies, size_t hosts);

static void copy_entries(const struct setting *list, struct setting **copies, size_t hosts)
{
    struct settings **entries = new_pointers(list->origin, hosts);

    for (size_t i = 0; i < hosts; i++)
        copies[i]->items = loader_keep(list->origin.loader,
                                       g_memdup2(list->items, list->count * sizeof(*list->items)));
    for (size_t n = 0; n < list->count; n++) {
        copy_entry(list->items[n].entry, entries, hosts);
        for (size_t i = 0; i < hosts; i++)
            copies[i]->items[n].entry = entries[i];
    }
}

/* Of a host, or of one of its ports or NICs. */
static void copy_entry(const struct settings *entry, struct settings **copies, size_t hosts)
{
    struct setting **values = new_pointers(entry->origin, hosts);
    bool is_host = settings_find(entry, "login");

    for (size_t i = 0; i < hosts; i++)
        copies[i] =
            loader_keep(entry->origin.loader,
                        g_memdup2(entry, sizeof(*entry) + entry->count * sizeof(*entry->values)));
    EACH_SETTING (value, entry) {
        const struct key *key = value->key;
        bool is_address = key->type == KEY_IP4 || key->type == KEY_IP6;

        if (!value->count)
            continue;
        for (size_t i = 0; i < hosts; i++)
            values[i] = &copies[i]->values[value - entry->values];
        if (key->table)
            copy_entries(value, values, hosts);
        else if (is_address && !is_list(value))
            count_up(entry, value, values, hosts);
        else if (is_address ||
                 (is_host && !key_takes_list(key) && !key->choices && *value->items->text))
            deal(value, values, hosts, false);
        else if (value == settings_find(entry, "leaf") && is_list(value))
            deal(value, values, hosts, true);
    }
}

/* 0 after a refusal. */
static size_t hosts_of(const struct settings *entry)
{
    const struct setting *name = settings_find(entry, "name");
    size_t count = 1;

    return !is_list(name) || expand(name, &count) ? count : 0;
}

void host_ranges_expand(struct settings *testbed, size_t most)
{
    struct setting *hosts = settings_find(testbed, "hosts");
    struct loader *loader = testbed->origin.loader;
    g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct setting_item));

    for (size_t n = 0; !loader->status && n < hosts->count; n++) {
        struct setting_item item = hosts->items[n];
        size_t count = hosts_of(item.entry);

        if (items->len + count > most)
            refuse_at(item.origin, "hosts has more than %zu hosts; %s", most,
                      most < FLEET_HOSTS_MAX
                          ? "only `anytest scan` and `triage` take so many, and they draft a "
                            "testbed of the few to look at"
                          : "scan them in parts");
        if (loader->status)
            return;
        struct settings **copies = new_pointers(item.origin, count);

        copies[0] = item.entry;
        if (is_list(settings_find(item.entry, "name")))
            copy_entry(item.entry, copies, count);
        for (size_t i = 0; i < count; i++) {
            item.entry = copies[i];
            g_array_append_val(items, item);
        }
    }
    hosts->count = items->len;
    hosts->items = loader_keep(loader, g_array_free(g_steal_pointer(&items), FALSE));
}
