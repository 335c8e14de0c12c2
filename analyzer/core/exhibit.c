#include "analyzer/core/exhibit.h"

static struct exhibit *exhibit_of(struct result *result, enum parameter_id id)
{
    struct exhibit *known = exhibit_find(result->current, parameter_key(id));

    return known ? known
                 : APPEND(result->current->exhibits, (struct exhibit){ .key = parameter_key(id) });
}

void exhibit_seen(struct result *result, enum parameter_id id, const char *sentence)
{
    exhibit_of(result, id)->seen = sentence;
}

void exhibit_chart(struct result *result, enum parameter_id id, const json_t *chart,
                   struct place place)
{
    struct exhibit *exhibit = exhibit_of(result, id);

    exhibit->title = chart_title(chart);
    exhibit->place = place;
}
