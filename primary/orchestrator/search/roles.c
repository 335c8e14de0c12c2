/* Which search tests a role. */
#include "primary/orchestrator/search/search.h"

void search_parameters(struct search *search, enum role role)
{
    static void (*const searches[DEVICE_ROLES])(struct search *) = {
        [ROLE_NP] = search_np,
        [ROLE_RP] = search_rp,
        [ROLE_CP] = search_cp,
    };

    searches[role](search);
}

bool search_role(struct search *search, enum role role)
{
    bool passed = search_gates(search, role);

    if (passed)
        search_parameters(search, role);
    return passed;
}
