/* The terminal's account of the facts that measures leave as sections of result.json. */
#include <inttypes.h>

#include "analyzer/measures/host/layer.h"
#include "analyzer/report/terminal.h"

#define CHANGES_SHOWN 12U
#define PERIODS_SHOWN 5U
#define CONNECTIONS_SHOWN 8U
#define SETTINGS_SHOWN 30U

static void print_changes(const json_t *changes, FILE *out)
{
    const json_t *change;

    for (size_t i = 0; i < CHANGES_SHOWN && (change = json_array_get(changes, i)); i++)
        terminal_line(out, "%-8s at %s on host %s, %s", i ? "" : "Changes",
                      quantity(member_number(change, "time_ns"), "ns"), member_text(change, "host"),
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
    json_t *periods = json_copy(all), *period;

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
    const json_t *first = json_object_get(json_array_get(periods, 0), "ports"), *period, *port;
    size_t count = json_array_size(periods), p;
    struct error line = { "Frames sent / received, from " };

    for (size_t i = 0; i < count; i++)
        error_format(&line, "%s %-19s", line.text,
                     quantity(member_number(json_array_get(periods, i), "from_ns"), "ns"));
    terminal_line(out, "%s", line.text);
    json_array_foreach (first, p, port) {
        struct error cell;

        error_format(&cell, "%s %s", member_text(port, "host"), member_text(port, "name"));
        error_format(&line, "  %-27s", cell.text);
        for (size_t i = 0; i < count && (period = json_array_get(periods, i)); i++) {
            const json_t *frames = json_array_get(json_object_get(period, "ports"), p);

            error_format(&cell, "%" PRIu64 " / %" PRIu64, member_count(frames, "sent"),
                         member_count(frames, "received"));
            error_format(&line, "%s %-19s", line.text, cell.text);
        }
        terminal_line(out, "%s", line.text);
    }
    if (count < json_array_size(all))
        terminal_line(out, "  These are the longest of %zu periods, which the report lists.",
                      json_array_size(all));
    json_decref(periods);
}

/* The counts are the physical port's, and so include the host's other traffic. */
static void print_members(const json_t *members, FILE *out)
{
    json_t *row;
    size_t i;

    json_array_foreach (members, i, row) {
        struct error line;

        error_format(&line, "%-8s %s %s, %s: %s, %s", i ? "" : "Members", member_text(row, "host"),
                     member_text(row, "port"), member_text(row, "device"),
                     json_is_true(json_object_get(row, "up"))
                         ? quantity(member_number(row, "speed_bps"), "bit/s")
                         : "down",
                     json_array_size(json_object_get(row, "lanes")) ? "pinned" : "not pinned");
        if (json_object_get(row, "tx_bytes"))
            error_format(&line, "%s, sent %s", line.text,
                         quantity(member_number(row, "tx_bytes"), "bytes"));
        if (json_object_get(row, "rx_bytes"))
            error_format(&line, "%s, received %s", line.text,
                         quantity(member_number(row, "rx_bytes"), "bytes"));
        terminal_line(out, "%s", line.text);
    }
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

static void print_packets(const json_t *root, FILE *out)
{
    const json_t *packets = json_object_get(root, "packets");
    const json_t *memory = json_object_get(root, "memory");

    fputc('\n', out);
    if (!member_count(packets, "roce") && !member_count(root, "acknowledged") && !memory) {
        terminal_line(out, "Frames   no RoCE was recorded");
        return;
    }
    terminal_line(out,
                  "Frames   %" PRIu64 " RoCE: %" PRIu64 " CE, %" PRIu64 " CNP, %" PRIu64
                  " NAK, %" PRIu64 " RNR NAK, %" PRIu64 " resent, %" PRIu64 " bad ICRC; %" PRIu64
                  " packets acknowledged",
                  member_count(packets, "roce"), member_count(packets, "ce"),
                  member_count(packets, "cnp"), member_count(packets, "nak"),
                  member_count(packets, "rnr_nak"), member_count(packets, "retransmitted"),
                  member_count(packets, "icrc_bad"), member_count(root, "acknowledged"));
    if (memory)
        terminal_line(
            out, "Memory   %" PRIu64 " bytes found in the NIC's memory as sent, %" PRIu64 " wrong",
            member_count(memory, "good_bytes"), member_count(memory, "bad_bytes"));
}

static const char *cell(const json_t *object, const char *key, const char *unit)
{
    return json_is_number(json_object_get(object, key)) ? quantity(member_number(object, key), unit)
                                                        : "?";
}

static void print_connections(const json_t *root, FILE *out)
{
    static const char layout[] = "  %-11s %-9s %-10s %-6s %-7s %-8s %-5s %-7s %-6s %s%s%s%s%s";
    const json_t *rows = json_object_get(root, "connections"), *row;
    size_t i;

    if (!json_array_size(rows))
        return;
    fprintf(out, "\nConnections (%zu of %" PRIu64 ")\n",
            (size_t)min_u64(json_array_size(rows), CONNECTIONS_SHOWN),
            member_count(json_object_get(root, "connection_totals"), "connections"));
    terminal_line(out, layout, "rate", "messages", "round trip", "lost", "resent", "timeouts",
                  "RNR", "CE", "CNPs", "", "", "", "", "");
    for (i = 0; i < CONNECTIONS_SHOWN && (row = json_array_get(rows, i)); i++)
        terminal_line(out, layout, cell(row, "rate", "bit/s"), cell(row, "messages", ""),
                      cell(json_object_get(row, "round_trip_ns"), "mean", "ns"),
                      cell(row, "lost", ""), cell(row, "resends", ""), cell(row, "timeouts", ""),
                      cell(row, "rnr_naks", ""), cell(row, "ce", ""), cell(row, "cnps", ""),
                      member_text(row, "requester"), " to ", member_text(row, "responder"), " QP ",
                      cell(row, "responder_qpn", ""));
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

void terminal_print_traffic(const struct result *result, FILE *out)
{
    print_connections(result->sections, out);
    print_packets(result->sections, out);
    print_pauses(result->sections, out);
    print_ports(result->sections, LENGTH(result->trials) == 1, out);
}

static const char *layer_cell(const json_t *team, enum layer_name name, const char *member)
{
    const json_t *layer = json_object_get(team, layer_key(name));

    return layer ? cell(layer, member, name == LAYER_BATCH || text_is(member, "count") ? "" : "ns")
                 : "-";
}

/* One group of workers gets all its statistics, and several get their medians. */
void terminal_print_layers(const struct result *result, FILE *out)
{
    static const char *const members[] = { "count", "min", "mean", "p50", "p99", "p99.9", "max" };
    const json_t *teams = json_object_get(result->observed, "layers"),
                 *team = json_array_get(teams, 0);
    struct terminal_row *rows = NULL;
    bool one = json_array_size(teams) == 1;
    size_t columns = one ? ARRAY_SIZE(members) : LAYER_COUNT;
    struct text_list **cells = terminal_row(&rows, one ? "Layer" : "Medians", NULL);

    if (!teams)
        return;
    for (size_t c = 0; c < columns; c++)
        text_list_add(cells, one ? members[c] : layer_title((enum layer_name)c));
    for (size_t r = 0; r < (one ? LAYER_COUNT : json_array_size(teams)); r++) {
        team = one ? team : json_array_get(teams, r);
        if (one && !json_object_get(team, layer_key((enum layer_name)r)))
            continue;
        cells = terminal_row(
            &rows, one ? layer_title((enum layer_name)r) : member_text(team, "flows"), NULL);
        for (size_t c = 0; c < columns; c++)
            text_list_add(
                cells, layer_cell(team, (enum layer_name)(one ? r : c), one ? members[c] : "p50"));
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
