#include "primary/orchestrator/search/search.h"

void search_cp(struct search *search)
{
    search_run(search, "np/cnp-line-rate", "cp: CNPs at line rate");
}
