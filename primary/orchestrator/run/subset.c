#include "primary/orchestrator/run/subset.h"

#include <glib.h>

static void add_host(struct subset *subset, const struct host_conf *whole, uint64_t chosen)
{
    size_t index = subset->config.testbed.host_count;
    struct host_conf *host = &subset->hosts[index];

    *host = *whole;
    host->ports = subset->ports[index];
    host->nics = subset->nics[index];
    host->port_count = host->nic_count = 0;
    for (size_t i = 0; i < whole->port_count; i++)
        if (chosen >> i & 1)
            host->ports[host->port_count++] = whole->ports[i];
    for (size_t i = 0; i < whole->nic_count; i++)
        if (chosen >> (whole->port_count + i) & 1)
            host->nics[host->nic_count++] = whole->nics[i];
    subset->config.testbed.host_count += host->port_count || host->nic_count;
}

struct subset *subset_of(const struct config *whole, const struct subset_choice *choice)
{
    struct subset *subset = g_new0(struct subset, 1);

    subset->config = *whole;
    subset->config.testbed.hosts = subset->hosts;
    subset->config.testbed.host_count = 0;
    for (size_t i = 0; i < whole->testbed.host_count; i++)
        add_host(subset, &whole->testbed.hosts[i], choice->devices[i]);
    return subset;
}

struct subset *subset_of_nics(const struct config *whole)
{
    struct subset_choice choice = { 0 };

    for (size_t i = 0; i < whole->testbed.host_count; i++)
        choice.devices[i] = UINT64_MAX << whole->testbed.hosts[i].port_count;
    return subset_of(whole, &choice);
}
