#include "primary/orchestrator/search/search.h"

void search_rp(struct search *search)
{
    search_run(search, "np/cnp-line-rate", "rp: CNPs at line rate");
}
