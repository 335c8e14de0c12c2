/* The parts of a fabric that a scenario tests, or that a finding blames. */
#pragma once

#include <stdbool.h>

enum role {
    ROLE_NP,
    ROLE_RP,
    ROLE_CP,
    ROLE_E2E,  /* a scenario's, but no device's */
    ROLE_HOST, /* this and the next: only a finding's */
    ROLE_PATH,
    ROLE_COUNT,
    DEVICE_ROLES = ROLE_E2E, /* how many have parameters */
};

struct role_row {
    const char *name; /* also the prefix of its keys */
    const char *noun;
};

extern const struct role_row role_rows[ROLE_COUNT];

static inline const char *role_name(enum role role)
{
    return role_rows[role].name;
}

/* The role of that name, or of a key such as "np.cnp_count"; `otherwise` if there is none. */
enum role role_of(const char *name_or_key, enum role otherwise);
