/* anytest stats: a running pipeline's counters. */
#include <inttypes.h>

#include "common/util/member.h"
#include "common/util/monitor.h"
#include "primary/orchestrator/cli/commands.h"

#define NAME_WIDTH_MIN 12

static const struct stats_section {
    const char *key, *title, *sent, *received;
} sections[] = {
    { "ports", "Port", "Sent", "Received" },
    { "nics", "NIC", "Posted", "Completed" },
    { "peers", "Peer", "Sent", "Received" },
    { "stages", "Stage", "Sent", "Received" },
};

static int name_width(const json_t *stats)
{
    size_t width = NAME_WIDTH_MIN, i;
    json_t *row;

    for (const struct stats_section *s = sections; s < sections + ARRAY_SIZE(sections); s++)
        json_array_foreach (json_object_get(stats, s->key), i, row)
            width = max_u64(width, strlen(member_text(row, "name")));
    return (int)width;
}

/* `details` are the counters that get a line each. */
static void print_row(const json_t *row, int width, const char *details)
{
    uint64_t dropped = 0;
    const char *name;
    json_t *count;

    json_object_foreach (json_object_get(row, "dropped"), name, count)
        dropped += (uint64_t)json_integer_value(count);
    printf("%-*s %-7s %13" PRIu64 " %13" PRIu64 " %11" PRIu64 " %9" PRIu64 "\n", width,
           member_text(row, "name"), member_text(row, "state"), member_count(row, "sent"),
           member_count(row, "received"), dropped, member_count(row, "timeouts"));
    json_object_foreach (json_object_get(row, details), name, count)
        printf("    %-*s %19" JSON_INTEGER_FORMAT "\n", width + 26, name,
               json_integer_value(count));
}

/* Returns whether there were any. */
static bool print_changes(const json_t *changes)
{
    json_t *change;
    size_t i;

    json_array_foreach (changes, i, change) {
        double seconds = (double)member_count(change, "time_ns") / 1e9;

        if (!i)
            puts("\nChanges");
        if (json_object_get(change, "trial"))
            printf("%14.6f s into trial %" PRIu64 ": ", seconds, member_count(change, "trial"));
        else
            printf("%14.6f s after the pipeline's start: ", seconds);
        puts(member_text(change, "text"));
    }
    return json_array_size(changes);
}

static void print_stats(const json_t *stats, const char *filter)
{
    int width = name_width(stats);
    bool any = false;
    json_t *row;
    size_t i;

    printf("Pipeline %s on host %s, phase %s", member_text(stats, "name"),
           member_text(stats, "host"), member_text(stats, "phase"));
    if (json_object_get(stats, "trial"))
        printf(" of trial %" PRIu64, member_count(stats, "trial"));
    puts(member_flag(stats, "virtual") ? " (simulated)" : "");
    for (const struct stats_section *s = sections; s < sections + ARRAY_SIZE(sections); s++) {
        json_array_foreach (json_object_get(stats, s->key), i, row) {
            if (!i)
                printf("\n%-*s %-7s %13s %13s %11s %9s\n", width, s->title, "State", s->sent,
                       s->received, "Dropped", "Timeouts");
            print_row(row, width, filter ? "counters" : "dropped");
            any = true;
        }
    }
    if (!print_changes(json_object_get(stats, "changes")) && !any)
        puts("\nNo row has that name, and nothing of that name has been counted.");
}

static int show(const struct options *options, struct error *err)
{
    json_auto_t *request = json_pack("{ss ss* sb}", "op", "stats", "filter", options->operands[0],
                                     "zero", options->zero);
    struct runtime runtime;
    json_t *stats;

    if (!request)
        return error_set(err, EXIT_USAGE, "the filter is not UTF-8 text");
    if (runtime_find_running(options->name, &runtime, err))
        return EXIT_USAGE;
    if (monitor_ask(&runtime, json_incref(request), &stats, err))
        return EXIT_NO_VERDICT;
    err->text[0] = '\0';
    if (options->json) {
        json_dumpf(stats, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(4));
        putchar('\n');
    } else {
        print_stats(stats, options->operands[0]);
        if (options->zero)
            puts("\nThese counters now start from 0. The trace keeps its own.");
    }
    json_decref(stats);
    return EXIT_CLEAN;
}

static const struct option_row rows[] = {
    { "name", 0, "NAME", OPTIONS(name), "the run's --name; not needed while only one is running" },
    { "json", 0, NULL, OPTIONS(json), "print them as JSON" },
    { "zero", 0, NULL, OPTIONS(zero),
      "afterwards, count what was shown from 0; the trace is not affected" },
    { 0 },
};

const struct command command_stats = {
    "stats",
    "[FILTER] [--name N]",
    "print a running pipeline's counters",
    "Prints what was sent, received and dropped, the timeouts and the state, by port, NIC, peer\n"
    "and stage, since the pipeline started. FILTER is part of the name of a section (peers), of\n"
    "a row (tx0, 198.18.0.2) or of a counter (drops), and shows every count that it matches.\n",
    rows,
    .operands_max = 1,
    .run = show
};
