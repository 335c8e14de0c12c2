#include "primary/orchestrator/cli/roles.h"

#include <errno.h>

#include "primary/orchestrator/search/diagnosis.h"

static void search_context_role(struct search *search)
{
    search_fingerprint(search, *(const enum role *)search->context);
}

struct drive roles_drive(const struct options *options, const struct testbed *testbed,
                         const enum role *role)
{
    return (struct drive){ .options = options,
                           .testbed = testbed,
                           .search = search_context_role,
                           .context = role,
                           .steps_max = SEARCH_TRIALS_MAX,
                           .longest_ns = SEARCH_DURATION_MAX_NS };
}

/* A role whose first gate cannot run is one that the testbed lacks. */
int roles_find(const struct options *options, const struct testbed *testbed, struct roles *roles,
               struct error *err)
{
    bool any = false;

    *roles = (struct roles){ 0 };
    error_format(err, "--role is \"%s\"; choose np, rp or cp", options->role ? options->role : "");
    for (enum role role = ROLE_NP; role < ROLE_E2E; role++) {
        struct drive drive = roles_drive(options, testbed, &role);

        if (options->role && strcmp(options->role, role_name(role)) != 0)
            continue;
        int rc = drive_check_first(&drive, options->dry_run, err);

        if (rc < 0)
            return rc;
        any |= roles->tested[role] = rc;
        if (!rc) {
            error_prefix(err, "role %s", role_name(role));
            roles->lacking[role] = *err;
        }
    }
    if (any)
        err->text[0] = '\0';
    return any ? 0 : -EINVAL;
}

void roles_record(const struct roles *roles, struct journal *journal)
{
    for (enum role role = ROLE_NP; role < ROLE_E2E; role++) {
        if (roles->tested[role])
            journal_list(journal, "roles", role_name(role));
        else if (roles->lacking[role].text[0])
            journal_list(journal, "skipped", roles->lacking[role].text);
    }
}
