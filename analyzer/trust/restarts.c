#include "analyzer/trust/restarts.h"

#include "analyzer/trust/judgement.h"

/* "model-tx0, model-rx0" */
static struct error list_stages(const json_t *attempt)
{
    struct error list = { "" };
    json_t *name;
    size_t i;

    json_array_foreach (json_object_get(attempt, "disturbed"), i, name)
        if (json_is_string(name))
            error_format(&list, "%s%s%s", list.text, i ? ", " : "", json_string_value(name));
    return list;
}

struct judgement judge_no_restart(const struct tally *tally)
{
    (void)tally; /* a disturbed trial never gets as far as a tally */
    return HELD("no sending or receiving stage ended during a trial that counts");
}

struct judgement judge_void_trial(const struct source_trial *trial)
{
    return BROKEN("the end of %s disturbed trial %u, which is left out; see that stage's log",
                  list_stages(trial->info).text, (unsigned)trial->index);
}

void restarts_report(struct result *result, const struct source_trial *trial)
{
    json_t *attempt;
    size_t i;

    json_array_foreach (json_object_get(trial->info, "voided"), i, attempt)
        result_warning(result, textf("The end of %s disturbed attempt %zu at trial %u. That "
                                     "attempt is left out, and the trial was run again.",
                                     list_stages(attempt).text, i + 1, (unsigned)trial->index));
}
