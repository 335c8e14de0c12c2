/* The terminal's account of link changes, and of what each port carried between them. */
#include <inttypes.h>

#include "analyzer/report/terminal.h"

#define CHANGES_SHOWN 12U
#define PERIODS_SHOWN 5U

static void print_changes(const json_t *changes, FILE *out)
{
    const json_t *change;

    for (size_t i = 0; i < CHANGES_SHOWN && (change = json_array_get(changes, i)); i++)
        terminal_line(out, "%-8s at %s on host %s, %s", i ? "" : "Changes",
                      quantity(member_number(change, "time_ns"), "ns").text,
                      member_text(change, "host"), member_text(change, "text"));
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
                     quantity(member_number(json_array_get(periods, i), "from_ns"), "ns").text);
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
                         ? quantity(member_number(row, "speed_bps"), "bit/s").text
                         : "down",
                     json_array_size(json_object_get(row, "lanes")) ? "pinned" : "not pinned");
        if (json_object_get(row, "tx_bytes"))
            error_format(&line, "%s, sent %s", line.text,
                         quantity(member_number(row, "tx_bytes"), "bytes").text);
        if (json_object_get(row, "rx_bytes"))
            error_format(&line, "%s, received %s", line.text,
                         quantity(member_number(row, "rx_bytes"), "bytes").text);
        terminal_line(out, "%s", line.text);
    }
}

void terminal_print_ports(const json_t *root, FILE *out)
{
    const json_t *ports = json_object_get(root, "ports");
    json_t *periods = json_object_get(ports, "periods");

    if (json_array_size(json_object_get(root, "trials")) == 1)
        print_members(json_object_get(root, "bond_members"), out);
    if (!ports)
        return;
    fputc('\n', out);
    print_changes(json_object_get(ports, "changes"), out);
    if (json_array_size(periods) && json_array_size(json_object_get(root, "trials")) == 1)
        print_periods(periods, out);
    fputc('\n', out);
}
