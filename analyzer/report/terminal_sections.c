/* The terminal's account of the facts that measures leave as sections of result.json. */
#include <inttypes.h>
#include <math.h>

#include "analyzer/measures/host/layer.h"
#include "analyzer/measures/traffic/traffic.h"
#include "analyzer/report/terminal.h"

#define CHANGES_SHOWN 12U
#define PERIODS_SHOWN 5U
#define TAPS_SHOWN 3U
#define CONNECTIONS_SHOWN 8U
#define ROWS_SHOWN 10U
#define SETTINGS_SHOWN 30U

static const char *cell(const json_t *object, const char *key, const char *unit)
{
    return json_is_number(json_object_get(object, key)) ? quantity(member_number(object, key), unit)
                                                        : "?";
}

static void print_changes(const json_t *changes, FILE *out)
{
    const json_t *change;

    for (size_t i = 0; i < CHANGES_SHOWN && (change = json_array_get(changes, i)); i++)
        terminal_line(out, "%-8s at %s on host %s, %s", i ? "" : "Changes",
                      cell(change, "time_ns", "ns"), member_text(change, "host"),
                      member_text(change, "text"));
    if (json_array_size(changes) > CHANGES_SHOWN)
        terminal_line(out, "%8s and %zu more, which the report lists", "",
                      json_array_size(changes) - CHANGES_SHOWN);
}

static double length_ns(const json_t *period)
{
    return member_number(period, "until_ns") - member_number(period, "from_ns");
}

/* One outage is often several changes in quick succession, between which little happens. */
static json_t *longest_periods(json_t *all)
{
    json_t *periods = arena_json(json_copy(all)), *period;

    while (json_array_size(periods) > PERIODS_SHOWN) {
        size_t shortest = 0, i;

        json_array_foreach (periods, i, period)
            if (length_ns(period) < length_ns(json_array_get(periods, shortest)))
                shortest = i;
        json_array_remove(periods, shortest);
    }
    return periods;
}

static void print_periods(json_t *all, FILE *out)
{
    json_t *periods = longest_periods(all);
    json_t *first = json_object_get(json_array_get(periods, 0), "ports"), *period, *port;
    const char *line = "Frames sent / received, from ";
    size_t i, p;

    json_array_foreach (periods, i, period)
        line = textf("%s %-19s", line, cell(period, "from_ns", "ns"));
    terminal_line(out, "%s", line);
    json_array_foreach (first, p, port) {
        line =
            textf("  %-27s", textf("%s %s", member_text(port, "host"), member_text(port, "name")));
        json_array_foreach (periods, i, period) {
            const json_t *frames = json_array_get(json_object_get(period, "ports"), p);

            line = textf("%s %-19s", line,
                         textf("%s / %s", cell(frames, "sent", ""), cell(frames, "received", "")));
        }
        terminal_line(out, "%s", line);
    }
    if (json_array_size(all) > PERIODS_SHOWN)
        terminal_line(out, "  These are the longest of %zu periods, which the report lists.",
                      json_array_size(all));
}

/* The counts are the physical port's, and so include the host's other traffic. */
static void print_members(const json_t *members, FILE *out)
{
    json_t *row;
    size_t i;

    json_array_foreach (members, i, row)
        terminal_line(
            out, "%-8s %s %s, %s: %s, %s%s%s", i ? "" : "Members", member_text(row, "host"),
            member_text(row, "port"), member_text(row, "device"),
            member_flag(row, "up") ? cell(row, "speed_bps", "bit/s") : "down",
            json_array_size(json_object_get(row, "lanes")) ? "pinned" : "not pinned",
            json_object_get(row, "tx_bytes") ? textf(", sent %s", cell(row, "tx_bytes", "bytes"))
                                             : "",
            json_object_get(row, "rx_bytes")
                ? textf(", received %s", cell(row, "rx_bytes", "bytes"))
                : "");
}

static void print_ports(const json_t *root, bool one_trial, FILE *out)
{
    const json_t *ports = json_object_get(root, "ports");
    json_t *periods = json_object_get(ports, "periods");

    if (one_trial)
        print_members(json_object_get(root, "bond_members"), out);
    if (!ports)
        return;
    fputc('\n', out);
    print_changes(json_object_get(ports, "changes"), out);
    if (json_array_size(periods) && one_trial)
        print_periods(periods, out);
    fputc('\n', out);
}

static void print_frames(const struct frame_counts *n, FILE *out)
{
    bool memory = n && (n->memory_good_bytes || n->memory_bad_bytes);

    if (!n || (!n->roce && !n->acknowledged && !memory)) {
        fputs("\nFrames   no RoCE was recorded\n", out);
        return;
    }
    fprintf(
        out,
        "\nFrames   %" PRIu64 " RoCE: %" PRIu64 " CE, %" PRIu64 " CNP, %" PRIu64 " NAK, %" PRIu64
        " RNR NAK, %" PRIu64 " resent, %" PRIu64 " bad ICRC; %" PRIu64 " packets acknowledged\n",
        n->roce, n->ce, n->cnp, n->nak, n->rnr_nak, n->retransmitted, n->icrc_bad, n->acknowledged);
    if (n->payloads_unread && !n->icrc_checked)
        fputs("ICRC     not checked\n", out);
    else if (n->payloads_unread) /* rounded down, so that it claims no more than was done */
        fprintf(out, "ICRC     checked for all headers and %.1f%% of %" PRIu64 " payloads\n",
                floor(1000 * (double)(n->payloads - n->payloads_unread) / (double)n->payloads) / 10,
                n->payloads);
    if (memory)
        fprintf(out,
                "Memory   %" PRIu64 " bytes found in the NIC's memory as sent, %" PRIu64 " wrong\n",
                n->memory_good_bytes, n->memory_bad_bytes);
}

static void print_connections(const json_t *root, FILE *out)
{
    static const char layout[] = "  %-5s %-11s %-11s %-10s %-6s %-7s %-8s %-5s %-7s %-6s %s";
    const json_t *rows = json_object_get(root, "connections"), *row;
    size_t i;

    if (!json_array_size(rows))
        return;
    fprintf(out, "\nConnections (%zu of %" PRIu64 ", the worst first)\n",
            (size_t)min_u64(json_array_size(rows), CONNECTIONS_SHOWN),
            member_count(json_object_get(root, "connection_totals"), "connections"));
    terminal_line(out, layout, "harm", "goodput", "rate", "round trip", "lost", "resent",
                  "timeouts", "RNR", "CE", "CNPs", "");
    for (i = 0; i < CONNECTIONS_SHOWN && (row = json_array_get(rows, i)); i++)
        terminal_line(out, layout, textf("%.0f%%", 100 * member_number(row, "harm")),
                      cell(row, "goodput", "bit/s"), cell(row, "rate", "bit/s"),
                      cell(json_object_get(row, "round_trip_ns"), "mean", "ns"),
                      cell(row, "lost", ""), cell(row, "resends", ""), cell(row, "timeouts", ""),
                      cell(row, "rnr_naks", ""), cell(row, "ce", ""), cell(row, "cnps", ""),
                      textf("%s to %s QP %s", member_text(row, "requester"),
                            member_text(row, "responder"), cell(row, "responder_qpn", "")));
}

static void print_pauses(const json_t *root, FILE *out)
{
    const json_t *rows = json_object_get(root, "pauses"), *row;

    for (size_t i = 0; i < CONNECTIONS_SHOWN && (row = json_array_get(rows, i)); i++) {
        const json_t *paused = json_object_get(row, "paused_ns");
        bool exact = json_is_number(json_object_get(paused, "value"));

        terminal_line(out, "Pause    %s held priority %" PRIu64 " for %s%s%s",
                      member_text(row, "sender"), member_count(row, "priority"),
                      cell(paused, "low", "ns"), exact ? "" : " to ",
                      exact ? "" : cell(paused, "high", "ns"));
    }
}

static void print_taps(const json_t *root, FILE *out)
{
    const json_t *rows = json_object_get(root, "taps"), *row;

    for (size_t i = 0; i < TAPS_SHOWN && (row = json_array_get(rows, i)); i++)
        terminal_line(out, "Two taps %s", member_text(row, "summary"));
}

void terminal_print_traffic(const struct result *result, FILE *out)
{
    print_connections(result->sections, out);
    print_frames(result->frame_counts, out);
    print_pauses(result->sections, out);
    print_taps(result->sections, out);
    print_ports(result->sections, LENGTH(result->trials) == 1, out);
}

static void print_table(const json_t *table, FILE *out)
{
    json_t *columns = json_object_get(table, "columns"), *all = json_object_get(table, "rows"),
           *value;
    struct terminal_row *rows = NULL;
    struct text_list **cells = terminal_row(&rows, NULL, NULL);
    size_t c;

    if (!json_array_size(all))
        return;
    json_array_foreach (columns, c, value)
        text_list_add(cells, json_string_value(json_array_get(value, 0)));
    for (size_t r = 0; r < min_u64(json_array_size(all), ROWS_SHOWN); r++) {
        cells = terminal_row(&rows, NULL, NULL);
        json_array_foreach (json_array_get(all, r), c, value)
            text_list_add(
                cells,
                json_is_null(value)
                    ? "-"
                    : value_text(value_from_json(value),
                                 json_string_value(json_array_get(json_array_get(columns, c), 1))));
    }
    fputc('\n', out);
    terminal_line(out, "%s", member_text(table, "title"));
    terminal_table(out, rows);
    if (json_array_size(all) > ROWS_SHOWN)
        fprintf(out, "  and %zu more, which the report lists\n", json_array_size(all) - ROWS_SHOWN);
}

/* Its own tables come first; in a replay, "Rate by peer" is the last of them. */
bool terminal_print_application(const struct result *result, FILE *out)
{
    const json_t *application = json_object_get(result->sections, "application"), *table;

    if (!application || LENGTH(result->trials) > 1)
        return false;
    for (size_t i = 0; (table = json_array_get(result->tables, i)); i++) {
        print_table(table, out);
        if (result->trials && member_is(table, "title", "Rate by peer"))
            break;
    }
    fputc('\n', out);
    terminal_line(out, "Requests %s on %s QPs, with %s", cell(application, "requests", ""),
                  cell(application, "qps", ""), cell(application, "bytes", "bytes"));
    return true;
}

/* One group of workers gets all its statistics, and several get their medians. */
void terminal_print_layers(const struct result *result, FILE *out)
{
    json_t *groups = json_object_get(result->observed, "layers"), *group;
    bool one = json_array_size(groups) == 1;
    struct terminal_row *rows = NULL;
    struct text_list **cells = terminal_row(&rows, one ? "Layer" : "Medians", NULL);
    size_t g;

    if (!groups)
        return;
    for (size_t c = 0; c < (one ? LAYER_STATISTICS : LAYER_COUNT); c++)
        text_list_add(cells, one ? layer_statistic_names[c] : layer_names[c].title);
    json_array_foreach (groups, g, group) {
        if (!one)
            cells = terminal_row(&rows, member_text(group, "flows"), NULL);
        for (enum layer_name name = 0; name < LAYER_COUNT; name++) {
            const json_t *layer = json_object_get(group, layer_names[name].key);

            if (!one)
                text_list_add(cells, layer ? cell(layer, "p50", layer_names[name].unit) : "-");
            else if (layer)
                cells = terminal_row(&rows, layer_names[name].title, NULL);
            for (size_t c = 0; one && layer && c < LAYER_STATISTICS; c++)
                text_list_add(
                    cells, cell(layer, layer_statistic_names[c], c ? layer_names[name].unit : ""));
        }
    }
    fputc('\n', out);
    terminal_table(out, rows);
}

static const char *side_text(const json_t *change, const char *side)
{
    const json_t *value = json_object_get(change, side);

    return json_is_null(value) ? "-" : value_text(value_from_json(value), "");
}

static void print_first(struct terminal_row *rows, size_t count, FILE *out)
{
    terminal_table(out, rows);
    if (count > SETTINGS_SHOWN)
        fprintf(out, "  and %zu more, which --json lists\n", count - SETTINGS_SHOWN);
}

void terminal_print_changes(const json_t *changes, const json_t *nics, FILE *out)
{
    struct terminal_row *settings = NULL, *counters = NULL;
    size_t i, count = 0;
    json_t *row;

    fputs(json_array_size(changes) ? "\nChanged versions and settings\n"
                                   : "\nNo recorded version or setting changed.\n",
          out);
    for (i = 0; i < SETTINGS_SHOWN && (row = json_array_get(changes, i)); i++)
        terminal_row(&settings, member_text(row, "name"), side_text(row, "a"), "->",
                     side_text(row, "b"), NULL);
    print_first(settings, json_array_size(changes), out);
    terminal_row(&counters, "Counter", "A", "B", NULL);
    json_array_foreach (nics, i, row)
        if (member_is(row, "group", "counters") && count++ < SETTINGS_SHOWN)
            terminal_row(&counters, member_text(row, "name"), side_text(row, "a"),
                         side_text(row, "b"), NULL);
    if (count) {
        fputc('\n', out);
        print_first(counters, count, out);
    }
}
