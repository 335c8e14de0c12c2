#include "primary/orchestrator/search/diagnosis.h"

bool search_symptom(struct search *search, const struct symptom *symptom)
{
    (void)symptom;
    return !search->scenario;
}
