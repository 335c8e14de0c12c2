/* The summary for a terminal. */
#include <inttypes.h>
#include <stdlib.h>

#include "analyzer/report/report.h"

/* Prints a line in which no text from a file can move the cursor or begin another line. */
static __attribute__((format(printf, 2, 3))) void line(FILE *out, const char *format, ...)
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
    json_t *declared = json_pack("{sO ss}", "value", json_object_get(entry, "declared"), "unit",
                                 member_text(entry, "unit"));
    struct phrase phrase = { "" };

    if (declared)
        snprintf(phrase.text, sizeof(phrase.text), "declared %.100s", value_phrase(declared).text);
    json_decref(declared);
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

        line(out, "  %-22s %-12s %-26s %s", key, value_phrase(entry).text,
             exact ? "" : range_phrase(entry).text, declared_phrase(entry).text);
    }
    if (json_object_size(undetermined))
        fputs("\nNot determined\n", out);
    json_object_foreach (undetermined, key, entry) {
        struct phrase bound = range_phrase(entry);

        line(out, "  %-22s %s%s%s", key, bound.text, *bound.text ? ": " : "",
             member_text(entry, "reason"));
    }
}

static void print_findings(const json_t *root, FILE *out)
{
    json_t *entry;
    size_t i;

    json_array_foreach (json_object_get(root, "findings"), i, entry) {
        fputc('\n', out);
        line(out, "Finding (%s): %s %s", member_text(entry, "role"), member_text(entry, "device"),
             member_text(entry, "summary"));
        line(out, "  Evidence: %s", member_text(entry, "evidence"));
        line(out, "  Next: %s", member_text(entry, "next"));
    }
    json_array_foreach (json_object_get(root, "departures"), i, entry) {
        if (json_is_true(json_object_get(entry, "confirmed")))
            continue;
        fputc('\n', out);
        line(out, "%s (%s, %s) %s.", member_text(entry, "key"), range_phrase(entry).text,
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
        line(out, "  %-10s %-22s expected %s; observed %s; tolerance %s%s%s",
             member_text(row, "outcome"), member_text(row, "key"), member_text(row, "expected"),
             member_text(row, "observed"), member_text(row, "tolerance"),
             json_object_get(row, "reason") ? "; " : "", member_text(row, "reason"));
}

static void print_packets(const json_t *root, FILE *out)
{
    const json_t *packets = json_object_get(root, "packets");
    const json_t *memory = json_object_get(root, "memory");

    fputc('\n', out);
    line(out,
         "Frames   %" PRIu64 " RoCE: %" PRIu64 " CE, %" PRIu64 " CNP, %" PRIu64 " NAK, %" PRIu64
         " RNR NAK, %" PRIu64 " resent, %" PRIu64 " bad ICRC; %" PRIu64 " packets acknowledged",
         member_count(packets, "roce"), member_count(packets, "ce"), member_count(packets, "cnp"),
         member_count(packets, "nak"), member_count(packets, "rnr_nak"),
         member_count(packets, "retransmitted"), member_count(packets, "icrc_bad"),
         member_count(root, "acknowledged"));
    if (memory)
        line(out, "Memory   %" PRIu64 " bytes found in the NIC's memory as sent, %" PRIu64 " wrong",
             member_count(memory, "good_bytes"), member_count(memory, "bad_bytes"));
}

static void print_trust(const json_t *root, FILE *out)
{
    json_t *invariants = json_object_get(root, "invariants"), *entry;
    size_t i;

    if (json_array_size(invariants) && json_is_true(json_object_get(root, "valid")))
        line(out, "Trust    all %zu invariants held", json_array_size(invariants));
    json_array_foreach (invariants, i, entry)
        if (!json_is_true(json_object_get(entry, "held")))
            line(out, "Trust    %s did not hold: %s", member_text(entry, "name"),
                 member_text(entry, "detail"));
    json_array_foreach (json_object_get(root, "warnings"), i, entry)
        line(out, "Warning  %s", json_string_value(entry));
}

void report_terminal(const struct result *result, FILE *out)
{
    line(out, "%s", member_text(result->root, "verdict"));
    print_findings(result->root, out);
    print_figures(result->root, out);
    print_expectations(result->root, out);
    print_packets(result->root, out);
    print_trust(result->root, out);
}
