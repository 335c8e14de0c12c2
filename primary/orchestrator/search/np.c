#include "primary/orchestrator/search/search.h"

void search_np(struct search *search)
{
    search_run(search, "np/cnp-line-rate", "np: CNPs at line rate");
}
