/* The reference of keys, for a terminal and as docs/reference/configuration.md. */
#include <glib.h>
#include <string.h>

#include "common/config/key.h"
#include "common/util/arena.h"

#define TABLE_HEAD "| Key | Value | Default | Meaning |\n|---|---|---|---|\n"

static const char introduction[] =
    "A run takes a scenario, which says what to do, and a testbed, which says where. Each is a\n"
    "libconfig file, given by path or by a short name from `anytest list`; `.cfg` is optional,\n"
    "and `-` is standard input. This one is the model with a slower CNP limiter:\n"
    "\n"
    "    base = \"model\";\n"
    "    model." EXAMPLE_PARAMETER
    " = \"8us\";    # or: model = { np = { cnp_interval = \"8us\"; }; };\n"
    "\n"
    "- `base` starts from another file, relative to this one or by short name. Groups merge and\n"
    "  lists replace. `@include` is refused.\n"
    "- `--set KEY=VALUE` overrides any key of either file. `flows.qps` sets every entry of a "
    "list;\n"
    "  `flows.1.qps` and `flows.NAME.qps` set one. A list or a group as the value replaces the\n"
    "  whole: `--set 'rules=({ action = \"drop\"; psn = 7; })'`.\n"
    "- Times take ns, us, ms, s, min or h. Rates take bps to Tbps, or b/s or bit/s with the same\n"
    "  prefixes. Sizes take B, KB (1000), KiB (1024) and so on. A bare number means ns, bit/s or\n"
    "  bytes, as in `result.json`. Fractions and a space are fine: `\"2.5 us\"`.\n"
    "- A ratio is 0 to 1, or 0% to 100%.\n"
    "- A list of one may go without its brackets. A name has letters, digits, '.', '_' and '-'.\n"
    "- A file holds at most 16 MiB, nested at most 16 deep, and a scenario at most 65,536 QPs.\n"
    "  Text is UTF-8, outside comments. Convert any other with `iconv -f ENCODING -t UTF-8 "
    "FILE`.\n";

/* Each key's bounds show its kind, so the page gives only those. */
static const char *element_of(const struct key *key, bool markdown)
{
    const char *text = textf("%s", key_describe(key).text), *bounds = strstr(text, " from ");

    if (markdown && key->type == KEY_NAME)
        return "a name";
    if (markdown && key->type == KEY_RATIO)
        return "a ratio";
    return markdown && bounds && !key->power_of_two ? bounds + strlen(" from ") : text;
}

static char *describe(const struct key *key, bool markdown)
{
    size_t most = key->list_max + key->array_count;

    if (key->table)
        return g_strdup_printf("up to %zu groups", most);
    if (most)
        return g_strdup_printf("a list of up to %zu, each %s", most, element_of(key, markdown));
    return g_strconcat(key_takes_list(key) ? "a list of " : "", element_of(key, markdown), NULL);
}

static const char *default_of(const struct key_section *section, const struct key *key)
{
    if (section->use == SECTION_DECLARED)
        return "not declared";
    if (key->fallback)
        return *key->fallback ? key->fallback : "empty";
    return key->derived ? key->derived : "required";
}

static void print_key(FILE *out, bool markdown, const char *prefix,
                      const struct key_section *section, const struct key *key)
{
    bool is_phrase = section->keys == device_keys; /* findings use a parameter's help too */
    g_autofree char *type = describe(key, markdown);

    fprintf(
        out, markdown ? "| `%s%s%s` | %s | %s | %c%s%s |\n" : "  %s%s%s: %s (%s)\n      %c%s%s\n",
        prefix, section->prefix, key->name, type, default_of(section, key),
        is_phrase ? g_ascii_toupper(*key->help) : *key->help, key->help + 1, is_phrase ? "." : "");
}

/* The page gives these keys elsewhere. NULL if it does not. */
static const char *shown_under(const char *prefix, const struct key_section *section)
{
    if (section->keys == device_keys)
        return "[the device parameters](findings.md#parameters)";
    if (section->keys == fault_keys && !*prefix)
        return "the keys of [`model.exceptions`](#modelexceptions)";
    return strcmp(prefix, "tests.expect.") ? NULL : "the keys of [`expect`](#expect)";
}

static void print_heading(FILE *out, bool markdown, const struct key_table *table,
                          const char *prefix, const struct key_section *section)
{
    const char *group = *prefix                       ? prefix
                        : section->keys == fleet_keys ? "model.fleet."
                                                      : section->prefix;

    if (*group)
        fprintf(out, "\n%s%.*s\n", markdown ? "### " : "", (int)strlen(group) - 1, group);
    else if (section == table->sections)
        fprintf(out, "\n%sThe %s\n", markdown ? "## " : "", table->noun);
    fprintf(out, "\n%s\n\n", section->help);
    if (markdown && shown_under(prefix, section))
        fprintf(out, "`%sKEY` takes each of %s.\n", group, shown_under(prefix, section));
    else if (markdown)
        fputs(TABLE_HEAD, out);
}

static void print_table(FILE *out, bool markdown, const struct key_table *table, const char *prefix)
{
    EACH_KEY (section, key, table) {
        if (key == section->keys && section->help)
            print_heading(out, markdown, table, prefix, section);
        else if (markdown && key == section->keys && shown_under(prefix, section - 1))
            fputs("\n" TABLE_HEAD, out);
        if (!markdown || !shown_under(prefix, section))
            print_key(out, markdown, prefix, section, key);
        /* After a section's last key come the tables of its lists. */
        for (const struct key *list = section->keys; !key[1].name && list->name; list++) {
            g_autofree char *inner = g_strconcat(prefix, section->prefix, list->name, ".", NULL);

            if (list->table)
                print_table(out, markdown, list->table, inner);
        }
    }
}

void config_print_reference(FILE *out, bool markdown)
{
    if (markdown)
        fputs("# Configuration\n\n<!-- Written by `make reference` from the tables in "
              "common/config. -->\n\n",
              out);
    fputs(introduction, out);
    print_table(out, markdown, &scenario_table, "");
    print_table(out, markdown, &testbed_table, "");
    print_table(out, markdown, &suite_table, "");
}
