#include "common/config/roles.h"

#include <string.h>

const struct role_row role_rows[ROLE_COUNT] = {
    [ROLE_NP] = { "np", "receiver NIC" }, [ROLE_RP] = { "rp", "sender NIC" },
    [ROLE_CP] = { "cp", "switch" },       [ROLE_E2E] = { "e2e", "path" },
    [ROLE_HOST] = { "host", "host" },     [ROLE_PATH] = { "path", "path" },
};

enum role role_of(const char *name_or_key, enum role otherwise)
{
    size_t length = strcspn(name_or_key, ".");

    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (strlen(role_name(role)) == length && !strncmp(name_or_key, role_name(role), length))
            return role;
    return otherwise;
}
