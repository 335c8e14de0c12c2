#include "primary/orchestrator/remote/slurm.h"

#include <errno.h>
#include <stdlib.h>

#include "common/config/files.h"
#include "common/util/hostlist.h"
#include "common/util/list.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/program.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NODES_MAX (1U << 20)

/* NULL if it is not installed, or fails. */
static char *ask(const char **argv)
{
    g_autofree char *path = g_find_program_in_path(argv[0]);
    struct error ignored;
    char *output = NULL;

    argv[0] = path;
    if (path)
        program_output(argv, &output, &ignored);
    argv[0] = NULL;
    return output;
}

/* sinfo ends a state with a sign for a node that is silent, asleep or about to reboot. */
static const char *refusal_of(const char *state, bool allocated, bool has_reservation)
{
    if (strchr(state, '*') || g_str_has_prefix(state, "down") || g_str_has_prefix(state, "fail"))
        return textf("it is down (Slurm: %s)", state);
    if (allocated || text_is(state, "idle") || text_is(state, "planned") ||
        text_is(state, "idle-") ||
        (has_reservation && (g_str_has_prefix(state, "reserved") ||
                             g_str_has_prefix(state, "maint") || text_is(state, "idle$"))))
        return NULL;
    if (g_str_has_prefix(state, "alloc") || g_str_has_prefix(state, "mix") ||
        g_str_has_prefix(state, "comp"))
        return textf("it is busy (Slurm: %s)", state);
    return textf("Slurm starts no job on it (%s); reach it by ssh", state);
}

void slurm_find_unavailable(const struct testbed *testbed, const char **reasons)
{
    const char *job = getenv("SLURM_JOB_ID") ? getenv("SLURM_JOB_NODELIST") : NULL;
    g_autofree char *listing =
        ask((const char *[]){ "sinfo", "--all", "--noheader", "--Node", "--format=%N %T", NULL });
    g_auto(GStrv) rows = g_strsplit(listing ? listing : "", "\n", 0);
    g_auto(GStrv) ours = job ? hostlist_expand(job, NODES_MAX, &(struct error){ "" }) : NULL;
    g_autoptr(GHashTable) states = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) allocated = g_hash_table_new(g_str_hash, g_str_equal);
    bool has_reservation = false;

    for (char **row = rows, *state; *row; row++) {
        if ((state = strchr(*row, ' '))) {
            *state++ = '\0';
            g_hash_table_insert(states, *row, g_strstrip(state));
        }
    }
    for (char **node = ours; node && *node; node++)
        g_hash_table_add(allocated, *node);
    for (size_t i = 0; i < testbed->launch.srun_option_count; i++)
        has_reservation |= g_str_has_prefix(testbed->launch.srun_options[i], "--reservation");
    for (size_t i = 0; i < testbed->host_count; i++) {
        const char *node = host_login(&testbed->hosts[i]);
        const char *state = g_hash_table_lookup(states, node);

        if (testbed->hosts[i].launcher != LAUNCHER_SLURM || reasons[i])
            continue;
        if (ours && !g_hash_table_contains(allocated, node))
            reasons[i] = "it is not in this Slurm allocation";
        else if (state)
            reasons[i] = refusal_of(state, ours, has_reservation);
        else if (g_hash_table_size(states))
            reasons[i] = "Slurm has no such node";
    }
}

/* Keys take any case, and a value may be in quotes. NULL if the line lacks it; free it. */
static char *value_of(const char *line, const char *key)
{
    g_autoptr(GRegex) pattern =
        g_regex_new(textf("(?:^|\\s)%s\\s*=\\s*(?|\"([^\"]*)\"|(\\S+))", key),
                    G_REGEX_CASELESS | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    return g_regex_match(pattern, line, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

/* scontrol also lists the nodes below a switch that has switches. */
static int add_switch(GHashTable *leaves, const char *line, struct error *err)
{
    g_autofree char *name = value_of(line, "SwitchName"), *nodes = value_of(line, "Nodes");
    g_autofree char *switches = value_of(line, "Switches");

    if (!g_ascii_strncasecmp(line, "include", strlen("include")))
        return error_set(err, -EINVAL,
                         "it includes another file; give the output of `scontrol show topology`");
    if (!name || !nodes || switches)
        return 0;
    g_auto(GStrv) names = hostlist_expand(nodes, NODES_MAX, err);

    if (!names)
        return error_set(err, -EINVAL, "the Nodes of switch %.80s cannot be read: %s", name,
                         err->text);
    for (char **node = names; *node; node++) {
        const char *known = g_hash_table_lookup(leaves, *node);

        g_hash_table_insert(leaves, g_strdup(*node),
                            g_strdup(known && strcmp(known, name) != 0 ? "" : name));
    }
    return 0;
}

static GHashTable *parse_topology(const char *text, struct error *err)
{
    g_autoptr(GHashTable) leaves = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) line = g_string_new(NULL);
    g_auto(GStrv) parts = g_strsplit(
        textf("%s\n", text + (g_str_has_prefix(text, BYTE_ORDER_MARK) ? 3 : 0)), "\n", 0);

    for (char **part = parts; *part; part++) {
        (*part)[strcspn(*part, "#")] = '\0';
        g_string_append(line, g_strchomp(*part));
        if (g_str_has_suffix(line->str, "\\")) {
            g_string_truncate(line, line->len - 1);
            continue;
        }
        if (line->len && add_switch(leaves, g_strchug(line->str), err))
            return NULL;
        g_string_truncate(line, 0);
    }
    return g_steal_pointer(&leaves);
}

GHashTable *slurm_read_topology(const char *path, struct error *err)
{
    g_autofree char *file = path_from_home(path), *text = NULL;

    if (!*path) {
        text = ask((const char *[]){ "scontrol", "show", "topology", NULL });
        return parse_topology(text ? text : "", err);
    }
    g_autoptr(GHashTable) leaves =
        config_file_read(file, &text, err) ? NULL : parse_topology(text, err);

    if (leaves && g_hash_table_size(leaves))
        return g_steal_pointer(&leaves);
    if (leaves)
        error_format(err, "it has no line with SwitchName= and Nodes=; blocks, rings and "
                          "topology.yaml name no leaf");
    return error_set(err, NULL, "scan.topology is %.200s; %s", path, err->text);
}
