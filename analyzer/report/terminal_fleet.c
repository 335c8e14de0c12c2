/* The terminal's account of a scan or a triage. */
#include "analyzer/report/terminal.h"
#include "analyzer/verdict/coverage.h"

#define SKIPS_SHOWN 12U

bool terminal_print_fleet(const struct result *result, FILE *out)
{
    const json_t *fleet = json_object_get(result->sections, "fleet");
    const json_t *skipped = json_object_get(fleet, "skipped"), *skip;

    if (!fleet)
        return false;
    fputc('\n', out);
    if (result->headline && result->status != EXIT_CLEAN)
        terminal_line(out, "Covered  %s", result->headline);
    EACH (row, result->coverage)
        EACH (key, row->keys)
            if (key->state == COVERAGE_OPEN)
                terminal_line(out, "Open     %s: %s", key->key, key->reason);
    for (size_t i = 0; i < SKIPS_SHOWN && (skip = json_array_get(skipped, i)); i++)
        terminal_line(out, "Skipped  %.300s%s%s: %s", member_text(skip, "hosts"),
                      *member_text(skip, "nic") ? " " : "", member_text(skip, "nic"),
                      member_text(skip, "reason"));
    if (json_array_size(skipped) > SKIPS_SHOWN)
        terminal_line(out, "         and more, which the report lists");
    if (*member_text(fleet, "next"))
        terminal_line(out, "Next     %s", member_text(fleet, "next"));
    return true;
}
