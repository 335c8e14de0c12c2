/* A testbed's NICs, numbered within a role as scenarios number their senders and receivers. */
#pragma once

#include "common/config/scenario.h"
#include "common/config/testbed.h"
#include "common/util/error.h"

#define FOR_EACH_NIC(h, nic, testbed)                                                              \
    for (const struct host_conf *(h) = (testbed)->hosts;                                           \
         (h) < (testbed)->hosts + (testbed)->host_count; (h)++)                                    \
        for (const struct nic_conf *(nic) = (h)->nics; (nic) < (h)->nics + (h)->nic_count; (nic)++)

/* As findings give it: "host-a mlx5_0". */
struct nic_name {
    char text[160];
};

struct nic_name nics_name(const struct testbed *testbed, const struct host_conf *host,
                          const struct nic_conf *nic);

/* How many can be tested as ROLE_NP or ROLE_RP. */
uint32_t nics_count(const struct testbed *testbed, enum role role);

/* The name is "" past the last. */
struct nic_name nics_name_of(const struct testbed *testbed, enum role role, uint32_t number);

/* Finds NAME or HOST/NAME, as --device takes it. */
int nics_find(const struct testbed *testbed, const char *name, const struct nic_conf **found,
              struct error *err);

/* Its number in that role; false if it does not have the role. */
bool nics_number(const struct testbed *testbed, const struct nic_conf *nic, enum role role,
                 uint32_t *number);
