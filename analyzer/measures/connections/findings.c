/* Gathers what the rules find, and writes the heaviest of each kind. */
#include "analyzer/measures/connections/judge.h"
#include "common/util/array.h"

struct weighed_finding {
    struct finding finding;
    enum parameter_id id;
    double weight;
};

struct finding path_finding(const struct judgement *judgement, enum parameter_id id,
                            const struct connection *c, const char *evidence)
{
    return check_finding(id, textf("to %s", data_sink(judgement, c)), evidence);
}

void judge_finding(struct judgement *judgement, struct finding finding, double weight)
{
    struct weighed_finding weighed = { finding, .weight = weight };

    while (finding.key != parameter_key(weighed.id))
        weighed.id++;

    judgement->found[weighed.id]++;
    if (!judgement->findings)
        judgement->findings = g_array_new(false, false, sizeof(weighed));
    g_array_append_val(judgement->findings, weighed);
}

static int heaviest_first(const void *first, const void *second)
{
    const struct weighed_finding *a = first, *b = second;

    return COMPARE(b->weight, a->weight);
}

void judgement_write(struct judgement *judgement)
{
    g_autoptr(GArray) findings = g_steal_pointer(&judgement->findings);
    size_t named[PARAMETER_ROWS] = { 0 };

    if (!findings)
        return;
    g_array_sort(findings, heaviest_first); /* a stable sort */
    EACH_OF (const struct weighed_finding, next, findings)
        if (named[next->id] < FINDINGS_PER_KEY_MAX)
            named[next->id] += result_finding(judgement->result, next->finding) != NULL;
    for (enum parameter_id id = 0; id < PARAMETER_ROWS; id++)
        if (named[id] && judgement->found[id] > named[id])
            result_warning(judgement->result,
                           textf("Connections that show %s: %zu. Each device is named once, and at "
                                 "most %u are.",
                                 parameter_key(id), judgement->found[id], FINDINGS_PER_KEY_MAX));
}
