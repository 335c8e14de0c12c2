#include "common/config/nics.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool has_role(const struct nic_conf *nic, enum role role)
{
    return nic->roles & (role == ROLE_NP ? NIC_RECEIVER : NIC_SENDER);
}

struct nic_name nics_name(const struct testbed *testbed, const struct host_conf *host,
                          const struct nic_conf *nic)
{
    struct nic_name name;

    snprintf(name.text, sizeof(name.text), "%.70s %.80s", host->name,
             testbed->kind == TESTBED_MODEL ? nic->name : nic->device);
    return name;
}

uint32_t nics_count(const struct testbed *testbed, enum role role)
{
    uint32_t count = 0;

    FOR_EACH_NIC (host, nic, testbed)
        count += has_role(nic, role);
    return count;
}

struct nic_name nics_name_of(const struct testbed *testbed, enum role role, uint32_t number)
{
    FOR_EACH_NIC (host, nic, testbed)
        if (has_role(nic, role) && !number--)
            return nics_name(testbed, host, nic);
    return (struct nic_name){ "" };
}

static bool is_called(const struct host_conf *host, const struct nic_conf *nic, const char *name)
{
    size_t length = strlen(host->name);

    if (!strncmp(name, host->name, length) && name[length] == '/')
        name += length + 1;
    return !strcmp(name, nic->name);
}

int nics_find(const struct testbed *testbed, const char *name, const struct nic_conf **found,
              struct error *err)
{
    uint32_t matches = 0;

    FOR_EACH_NIC (host, nic, testbed) {
        if (is_called(host, nic, name)) {
            *found = nic;
            matches++;
        }
    }
    if (matches == 1)
        return 0;
    return error_set(err, -EINVAL, "--device is \"%s\", but testbed %s has %s", name, testbed->name,
                     matches ? "several NICs of that name; write HOST/NAME" : "no such NIC");
}

bool nics_number(const struct testbed *testbed, const struct nic_conf *nic, enum role role,
                 uint32_t *number)
{
    *number = 0;
    FOR_EACH_NIC (host, other, testbed) {
        if (other == nic)
            return has_role(nic, role);
        *number += has_role(other, role);
    }
    return false;
}
