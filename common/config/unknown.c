#include "common/config/unknown.h"

#include <string.h>

#include "common/config/nearest.h"

bool unknown_is_known(const struct key_table *table, const char *path)
{
    size_t length = strcspn(path, ".");

    for (const struct key_section *section = table->sections; section->keys; section++) {
        for (const struct key *key = section->keys; key->name; key++) {
            const char *own = *section->prefix ? section->prefix : key->name;

            if (strcspn(own, ".") == length && strncmp(own, path, length) == 0)
                return true;
        }
    }
    return false;
}

static void offer_keys(struct nearest *nearest, const struct key_table *table, const char *prefix)
{
    for (const struct key_section *section = table->sections; section->keys; section++) {
        for (const struct key *key = section->keys; key->name; key++) {
            char path[KEY_PATH_MAX];

            snprintf(path, sizeof(path), "%s%s%s.", prefix, section->prefix, key->name);
            if (key->table)
                offer_keys(nearest, key->table, path);
            /* The key, then each group that it lies in. */
            for (char *dot = strrchr(path, '.'); dot; dot = strrchr(path, '.')) {
                *dot = '\0';
                nearest_offer(nearest, path);
            }
        }
    }
}

int unknown_key(const struct key_table *table, const char *path, struct origin origin,
                struct error *err)
{
    static const struct key_table *const files[] = { &scenario_table, &testbed_table };
    struct nearest nearest = { .wanted = path };
    char advice[CONFIG_TEXT_MAX], guess[KEY_PATH_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        if (table == files[1 - i] && !unknown_is_known(table, path) &&
            unknown_is_known(files[i], path))
            return origin_error(origin, err,
                                "unknown key %s in a %s; it belongs in a %s, so move it there or "
                                "give it with --set",
                                path, table->noun, files[i]->noun);
        if (!table)
            offer_keys(&nearest, files[i], "");
    }
    if (table)
        offer_keys(&nearest, table, "");
    if (table == files[0] || table == files[1])
        nearest_offer(&nearest, "base");
    /* A device's parameter has two homes, and only the user knows which was meant. */
    if (strncmp(nearest.best, "declared.", 9) == 0 && nearest.cost % 4 == 1) {
        snprintf(guess, sizeof(guess), "%.100s", nearest.best + 9);
        snprintf(nearest.best, sizeof(nearest.best), "model.%.100s or declared.%.100s", guess,
                 guess);
    }
    return origin_error(origin, err, "unknown key %s%s%s; %s", path, table ? " in a " : "",
                        table ? table->noun : "",
                        nearest_advice(&nearest, "docs/configuration.md lists the keys", advice));
}
