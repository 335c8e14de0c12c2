/* Which roles a fingerprint or a diagnosis tests: those asked for that the testbed can play. */
#pragma once

#include "primary/orchestrator/cli/drive.h"

struct roles {
    bool tested[ROLE_E2E];
    struct error lacking[ROLE_E2E]; /* why the testbed cannot play one that was wanted, or "" */
};

/* The drive of one role's whole search. `role` must outlive it. */
struct drive roles_drive(const struct options *options, const struct testbed *testbed,
                         const enum role *role);

/* Fails if none remains. With --dry-run it prints each one's first trial. */
int roles_find(const struct options *options, const struct testbed *testbed, struct roles *roles,
               struct error *err);

void roles_record(const struct roles *roles, struct journal *journal);
