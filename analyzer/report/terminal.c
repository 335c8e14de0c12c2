/* The summary for a terminal. */
#include <inttypes.h>
#include <stdlib.h>

#include "analyzer/report/terminal.h"
#include "analyzer/result/entry.h"
#include "analyzer/verdict/verdict.h"

#define CONNECTIONS_SHOWN 8U

void terminal_line(FILE *out, const char *format, ...)
{
    va_list arguments;
    const char *text;
    json_t *string;
    size_t length;

    va_start(arguments, format);
    string = text_vjson(format, arguments);
    va_end(arguments);
    text = json_string_value(string);
    for (length = json_string_length(string); length && text[length - 1] == ' ';)
        length--;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        bool c1_control = byte == 0xc2 && (unsigned char)text[i + 1] < 0xa0;

        fputc(byte < ' ' || byte == 0x7f || c1_control ? ' ' : byte, out);
        i += c1_control;
    }
    fputc('\n', out);
    json_decref(string);
}

static struct phrase declared_phrase(const json_t *entry)
{
    struct phrase phrase = { "" };

    if (json_object_get(entry, "declared"))
        snprintf(phrase.text, sizeof(phrase.text), "declared %.100s",
                 entry_member_phrase(entry, "declared").text);
    size_t used = strlen(phrase.text);

    if (json_object_get(entry, "configured"))
        snprintf(phrase.text + used, sizeof(phrase.text) - used, "%sconfigured %.30s",
                 used ? ", " : "", entry_member_phrase(entry, "configured").text);
    return phrase;
}

static void print_figures(const json_t *root, FILE *out)
{
    json_t *measured = json_object_get(root, "measured"), *entry;
    json_t *undetermined = json_object_get(root, "undetermined");
    const char *key;

    if (json_object_size(measured))
        fprintf(out, "\n%-24s %-12s %s\n", "Measured", "", "95% interval");
    json_object_foreach (measured, key, entry) {
        bool exact = member_number(entry, "low") == member_number(entry, "high");

        terminal_line(out, "  %-22s %-12s %-26s %s", key, value_phrase(entry).text,
                      exact ? "" : range_phrase(entry).text, declared_phrase(entry).text);
    }
    if (json_object_size(undetermined))
        fputs("\nNot determined\n", out);
    json_object_foreach (undetermined, key, entry) {
        struct phrase bound = range_phrase(entry);

        terminal_line(out, "  %-22s %s%s%s", key, bound.text, *bound.text ? ": " : "",
                      member_text(entry, "reason"));
    }
}

static void print_diagnosis(const json_t *finding, FILE *out)
{
    const char *symptom =
        json_string_value(json_array_get(json_object_get(finding, "explains"), 0));

    if (symptom && !strcmp(symptom, "latency") && !strcmp(member_text(finding, "role"), "host"))
        terminal_line(out, "  Symptom: it can explain the latency that you asked about");
    else if (symptom)
        terminal_line(out, "  Symptom: it can explain the %s that appeared end to end", symptom);
    else
        terminal_line(out, "  Symptom: incidental; it explains none that appeared end to end");
    size_t others = json_array_size(json_object_get(finding, "ruled_out"));

    terminal_line(out, "  Ruled out: %zu other parameter%s", others, others == 1 ? "" : "s");
    terminal_line(out, "  Saved as: %s", member_text(finding, "scenario"));
}

static void print_role_coverage(const json_t *row, const char *head, FILE *out)
{
    const char *role = member_text(row, "role"), *last = "";
    json_t *key;
    size_t i;

    if (json_object_get(row, "untested"))
        terminal_line(out, "%s %s untested: %s", head, role, member_text(row, "untested"));
    else
        terminal_line(out,
                      "%s %s: %" PRIu64 " device(s), up to %" PRIu64 " QPs, %" PRIu64
                      " sender(s) and MTU %" PRIu64,
                      head, role, member_count(row, "devices"), member_count(row, "qps"),
                      member_count(row, "senders"), member_count(row, "mtu"));
    if (!member_count(row, "devices"))
        return;
    json_array_foreach (json_object_get(row, "not_determined"), i, key) {
        const char *reason = member_text(json_object_get(row, "reasons"), json_string_value(key));

        terminal_line(out, "           open: %-19s %s", json_string_value(key),
                      strcmp(reason, last) ? reason : "likewise");
        last = reason;
    }
}

/* Of a survey. The expectations of a run or a suite have their own lines. */
static void print_coverage(const json_t *root, FILE *out)
{
    json_t *row;
    size_t i;

    json_array_foreach (json_object_get(root, "coverage"), i, row)
        if (json_object_get(row, "devices"))
            print_role_coverage(row, i ? "        " : "Covered ", out);
    if ((row = json_object_get(root, "host_coverage")))
        terminal_line(
            out, "         host: %" PRIu64 " host(s); %zu pattern(s) ruled out, %zu not determined",
            member_count(row, "devices"), json_array_size(json_object_get(row, "in_order")),
            json_array_size(json_object_get(row, "not_determined")));
}

static void print_findings(const json_t *root, FILE *out)
{
    json_t *entry;
    size_t i;

    json_array_foreach (json_object_get(root, "findings"), i, entry) {
        if (i && json_object_get(root, "comparison"))
            break; /* its table has the rest */
        fputc('\n', out);

        const char *role = member_text(entry, "role"), *device = member_text(entry, "device");

        terminal_line(out, "Finding (%s): %s %s", role, *device ? device : verdict_role_noun(role),
                      member_text(entry, "summary"));
        terminal_line(out, "  Evidence: %s", member_text(entry, "evidence"));
        terminal_line(out, "  Next: %s", member_text(entry, "next"));
        if (json_object_get(entry, "explains"))
            print_diagnosis(entry, out);
    }
    json_array_foreach (json_object_get(root, "departures"), i, entry) {
        if (json_is_true(json_object_get(entry, "confirmed")))
            continue;
        fputc('\n', out);
        terminal_line(out, "%s (%s, %s) %s.", member_text(entry, "key"), entry_phrase(entry).text,
                      declared_phrase(entry).text, member_text(entry, "note"));
    }
}

static void print_expectations(const json_t *root, FILE *out)
{
    json_t *rows = json_object_get(root, "expectations"), *row;
    size_t i;

    if (!json_array_size(rows) || json_array_size(json_object_get(root, "trials")) > 1)
        return;
    fputs("\nExpectations\n", out);
    json_array_foreach (rows, i, row)
        terminal_line(out, "  %-10s %-22s expected %s; observed %s; tolerance %s%s%s",
                      member_text(row, "outcome"), member_text(row, "key"),
                      member_text(row, "expected"), member_text(row, "observed"),
                      member_text(row, "tolerance"), json_object_get(row, "reason") ? "; " : "",
                      member_text(row, "reason"));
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

static struct phrase cell(const json_t *object, const char *key, const char *unit)
{
    return json_is_number(json_object_get(object, key)) ? quantity(member_number(object, key), unit)
                                                        : (struct phrase){ "?" };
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
        terminal_line(out, layout, cell(row, "rate", "bit/s").text, cell(row, "messages", "").text,
                      cell(json_object_get(row, "round_trip_ns"), "mean", "ns").text,
                      cell(row, "lost", "").text, cell(row, "resends", "").text,
                      cell(row, "timeouts", "").text, cell(row, "rnr_naks", "").text,
                      cell(row, "ce", "").text, cell(row, "cnps", "").text,
                      member_text(row, "requester"), " to ", member_text(row, "responder"), " QP ",
                      cell(row, "responder_qpn", "").text);
}

static void print_pauses(const json_t *root, FILE *out)
{
    const json_t *rows = json_object_get(root, "pauses"), *row;

    for (size_t i = 0; i < CONNECTIONS_SHOWN && (row = json_array_get(rows, i)); i++) {
        const json_t *paused = json_object_get(row, "paused_ns");
        bool exact = json_is_number(json_object_get(paused, "value"));

        terminal_line(out, "Pause    %s held priority %" PRIu64 " for %s%s%s",
                      member_text(row, "sender"), member_count(row, "priority"),
                      cell(paused, "low", "ns").text, exact ? "" : " to ",
                      exact ? "" : cell(paused, "high", "ns").text);
    }
}

static void print_trust(const json_t *root, FILE *out)
{
    json_t *invariants = json_object_get(root, "invariants"), *entry;
    size_t i;

    if (json_array_size(invariants) && json_is_true(json_object_get(root, "valid")))
        terminal_line(out, "Trust    all %zu invariants held", json_array_size(invariants));
    json_array_foreach (invariants, i, entry)
        if (!json_is_true(json_object_get(entry, "held")))
            terminal_line(out, "Trust    %s did not hold: %s", member_text(entry, "name"),
                          member_text(entry, "detail"));
    json_array_foreach (json_object_get(root, "warnings"), i, entry)
        terminal_line(out, "Warning  %s", json_string_value(entry));
}

void report_terminal(const struct result *result, FILE *out)
{
    terminal_line(out, "%s", member_text(result->root, "verdict"));
    print_findings(result->root, out);
    if (terminal_print_tables(result->root, out)) {
        fputc('\n', out);
        print_trust(result->root, out);
        return;
    }
    print_figures(result->root, out);
    terminal_print_layers(result->root, out);
    print_expectations(result->root, out);
    print_connections(result->root, out);
    print_packets(result->root, out);
    print_pauses(result->root, out);
    terminal_print_ports(result->root, out);
    print_coverage(result->root, out);
    print_trust(result->root, out);
}
