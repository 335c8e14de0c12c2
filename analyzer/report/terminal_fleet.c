/* The terminal's account of a scan or a triage. */
#include "analyzer/report/terminal.h"
#include "analyzer/verdict/coverage.h"
#include "analyzer/verdict/run_facts.h"
#include "common/fleet/survey.h"

#define SKIPS_SHOWN 12U

bool terminal_print_fleet(const struct result *result, FILE *out)
{
    const struct survey *survey = result->run->survey;
    size_t skips = 0;

    if (!survey)
        return false;
    fputc('\n', out);
    if (result->headline && result->status != EXIT_CLEAN)
        terminal_line(out, "Covered  %s", result->headline);
    EACH (row, result->coverage)
        EACH (key, row->keys)
            if (key->state == COVERAGE_OPEN)
                terminal_line(out, "Open     %s: %s", key->key, key->reason);
    EACH (skip, survey->skipped)
        if (skips++ < SKIPS_SHOWN)
            terminal_line(out, "Skipped  %s: %s",
                          text_join(textf("%.300s", skip->hosts), " ", skip->nic), skip->reason);
    if (skips > SKIPS_SHOWN)
        terminal_line(out, "         and more, which the report lists");
    if (survey->next_command)
        terminal_line(out, "Next     %s", survey->next_command);
    if (survey->next_command && !survey->simulated)
        terminal_line(out, "         That logs in to the hosts and sends traffic. First settle "
                           "what the draft marks CHECK.");
    return true;
}
