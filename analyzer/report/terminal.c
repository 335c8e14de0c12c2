/* The summary for a terminal. */
#include "analyzer/report/terminal.h"

#include "analyzer/verdict/expectation.h"
#include "analyzer/verdict/findings.h"
#include "analyzer/verdict/proof.h"
#include "analyzer/verdict/remedy.h"
#include "analyzer/verdict/search_run.h"

static const char *settings_text(const struct measurement *m)
{
    const char *text = text_join(
        m->declared.kind ? textf("declared %s", setting_text(m->key, m->declared, m->unit)) : NULL,
        ", ",
        m->configured.kind ? textf("configured %s", setting_text(m->key, m->configured, m->unit))
                           : NULL);

    return text ? text : "";
}

static void print_figures(struct measurement *list, FILE *out)
{
    if (FIND(m, list, m->value.kind))
        fprintf(out, "\n%-24s %-12s %s\n", "Measured", "", "95% interval");
    EACH (m, list)
        if (m->value.kind)
            terminal_line(out, "  %-22s %-12s %-26s %s", m->key, measurement_text(m),
                          m->low == m->high ? "" : measurement_range(m), settings_text(m));
    if (FIND(m, list, !m->value.kind))
        fputs("\nNot determined\n", out);
    EACH (m, list)
        if (!m->value.kind)
            terminal_line(out, "  %-22s %s%s%s", m->key, measurement_range(m),
                          measurement_has_bound(m) ? ": " : "", m->reason);
}

static const char *symptoms_text(unsigned bits)
{
    const char *text = NULL;

    for (; bits; bits &= bits - 1)
        text =
            text_join(text, bits & (bits - 1) ? ", " : " and ", symptoms[__builtin_ctz(bits)].noun);
    return text;
}

static void print_diagnosed(const struct result *result, const struct finding *finding, FILE *out)
{
    const struct remedy *remedy = finding->diagnosed->remedy;
    unsigned explains = finding->diagnosed->explains;
    size_t others = coverage_count(result->coverage, COVERAGE_IN_ORDER);

    if (!explains)
        terminal_line(out, "  Symptom: incidental; it explains none that appeared end to end");
    else if (explains == 1 << SYMPTOM_LATENCY && finding->role == ROLE_HOST)
        terminal_line(out, "  Symptom: it can explain the latency that you asked about");
    else
        terminal_line(out, "  Symptom: it %s the %s that appeared end to end",
                      remedy && remedy->cure ? "causes" : "can explain", symptoms_text(explains));
    if (remedy && remedy->cure)
        terminal_line(out, "  Proof: %s", remedy_proof(remedy));
    terminal_line(out, remedy ? "  Remedy: %s" : "  Next: %s",
                  remedy ? remedy_text(remedy) : finding->remedy);
    if (others)
        terminal_line(out, "  Ruled out: %zu other parameter%s", others, plural(others));
    terminal_line(out, "  Saved as: %s", finding->diagnosed->scenario_file);
}

static void print_twin(const struct twin_report *twin, FILE *out)
{
    fputc('\n', out);
    if (twin->checks)
        terminal_line(out, "%-37s%-13s%-13s%s", "Twin (" TWIN_TESTBED_FILE ")", "measured",
                      "predicted", "allowed error");
    EACH (check, twin->checks) {
        const char *unit = check->symptom->unit;

        terminal_line(out, "  %-12s%-23s%-13s%-13s%-13s%s", check->symptom->name,
                      check->symptom->figure, quantity(check->measured, unit),
                      quantity(check->predicted, unit), quantity(check->allowed, unit),
                      check->reproduced ? "reproduced" : "NOT reproduced");
        EACH (attempt, check->attempts)
            if (attempt->cures && twin_is_work_around(attempt))
                terminal_line(out, "    a work-around, and not the cause: %s would give %s",
                              proof_changes_text(attempt->changes), quantity(attempt->after, unit));
    }
    if (FIND(check, twin->checks, !check->reproduced))
        terminal_line(
            out, "  Where the twin differs, something is at work that Anytest does not model.");
    if (twin->absent)
        terminal_line(out, "%s %s.",
                      twin->checks ? "  It stopped early:" : "There is no twin:", twin->absent);
}

static void print_findings(const struct result *result, FILE *out)
{
    EACH (finding, result->findings) {
        fputc('\n', out);
        terminal_line(out, "Finding (%s): %s %s", role_name(finding->role),
                      *finding->device ? finding->device : role_rows[finding->role].noun,
                      finding->summary);
        terminal_line(out, "  Evidence: %s", finding->evidence);
        if (finding->diagnosed)
            print_diagnosed(result, finding, out);
        else
            terminal_line(out, "  Next: %s", finding->remedy);
        if (result->comparison)
            break; /* its table has the rest */
    }
    EACH (departure, result->departures) {
        const struct measurement *m = departure->narrowest;

        if (departure_is_confirmed(departure))
            continue;
        fputc('\n', out);
        terminal_line(out, "%s (%s, %s) %s.", m->key, measurement_text(m), settings_text(m),
                      departure_note(departure));
    }
}

static void print_expectations(const struct trial_result *only, FILE *out)
{
    if (only->expectations)
        fputs("\nExpectations\n", out);
    EACH (row, only->expectations)
        terminal_line(out, "  %-10s %-22s expected %s; observed %s; tolerance %s",
                      expectation_outcome_name(row->outcome), row->seen.key, row->expected,
                      row->observed, text_join(row->tolerance, "; ", row->reason));
}

static void print_role_coverage(const struct coverage_row *row, const char *head, FILE *out)
{
    const char *last = NULL;

    if (row->untested)
        terminal_line(out, "%-8s %s untested: %s", head, role_name(row->role), row->untested);
    else
        terminal_line(out, "%-8s %s: %zu device(s), up to %u QPs, %u sender(s) and MTU %u", head,
                      role_name(row->role), row->devices, row->largest.qps, row->largest.senders,
                      row->largest.mtu_bytes);
    EACH (covered, row->devices ? row->keys : NULL) {
        if (covered->state != COVERAGE_OPEN)
            continue;
        terminal_line(out, "           open: %-19s %s", covered->key,
                      text_is(covered->reason, last) ? "likewise" : covered->reason);
        last = covered->reason;
    }
}

/* Of a search. The expectations of a run or a suite have their own lines. */
static void print_coverage(const struct result *result, FILE *out)
{
    struct coverage_row *hosts = result->host_coverage;

    EACH (row, result->coverage)
        if (row->searched)
            print_role_coverage(row, row == result->coverage ? "Covered" : "", out);
    if (hosts)
        terminal_line(out,
                      "         host: %zu host(s); %zu pattern(s) ruled out, %zu not determined",
                      hosts->devices, coverage_count(hosts, COVERAGE_IN_ORDER),
                      coverage_count(hosts, COVERAGE_OPEN));
}

static void print_trust(const struct result *result, FILE *out)
{
    if (result->invariants && result->valid)
        terminal_line(out, "Trust    all %zu invariants held", LENGTH(result->invariants));
    EACH (row, result->invariants)
        if (!row->held)
            terminal_line(out, "Trust    %s did not hold: %s", invariant_name(row->invariant),
                          row->detail);
    EACH (warning, result->warnings)
        terminal_line(out, "Warning  %s", warning->text);
}

void report_terminal(const struct result *result, FILE *out)
{
    terminal_line(out, "%s", result->verdict);
    print_findings(result, out);
    if (result->run->twin && (result->run->twin->checks || result->run->twin->absent))
        print_twin(result->run->twin, out);
    if (terminal_print_tables(result, out)) {
        fputc('\n', out);
    } else if (!terminal_print_fleet(result, out)) {
        print_figures(result->measurements, out);
        if (LENGTH(result->trials) == 1) {
            terminal_print_layers(result, out);
            print_expectations(result->trials, out);
        }
        if (!terminal_print_application(result, out))
            terminal_print_traffic(result, out);
        print_coverage(result, out);
    }
    print_trust(result, out);
}
