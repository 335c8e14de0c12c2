/* Which interfaces and RDMA devices of a host are one NIC, and which are members of a bond. */
#include <stdlib.h>

#include "common/util/list.h"
#include "primary/orchestrator/counters/census.h"

struct host_nics {
    struct census *all;
    struct nic **nics;
    size_t count;
};

static int by_name(const void *a, const void *b)
{
    const struct nic *one = *(struct nic *const *)a, *other = *(struct nic *const *)b;

    return one->host == other->host ? strverscmp(one->name, other->name)
                                    : strverscmp(one->host, other->host);
}

static bool is_rdma_alone(const struct nic *nic)
{
    return !nic->joined && nic->rdma == nic->name;
}

/* node_exporter lists every interface of a host, down to its containers'. */
static bool is_roce_interface(const struct nic *nic)
{
    EACH_TRACK (track, nic)
        if (nic->rdma != nic->name &&
            !(track->counter->traits & (COUNTER_OF_RDMA | COUNTER_OF_ANY_NIC)))
            return true;
    return false;
}

static void merge(struct nic *interface, struct nic *rdma)
{
    EACH_TRACK (track, rdma) {
        struct track *own = nic_track(interface, track->counter), kept = *own;

        if (own->readings < track->readings) {
            *own = *track;
            *track = kept;
        }
    }
    for (size_t i = 0; i < NIC_SETTINGS; i++)
        if (!interface->settings[i])
            interface->settings[i] = rdma->settings[i];
    interface->rdma = rdma->name;
    interface->label = interface->label ? interface->label : rdma->label;
    interface->first_reading = MIN(interface->first_reading, rdma->first_reading);
    interface->last_reading = MAX(interface->last_reading, rdma->last_reading);
    interface->from_metrics &= rdma->from_metrics;
    rdma->joined = true;
}

/* The members of a bond have its MAC. */
static void find_bonds(const struct host_nics *host)
{
    g_autoptr(GHashTable) bonds = g_hash_table_new(NULL, NULL);

    for (size_t i = 0; i < host->count; i++)
        if (host->nics[i]->settings[SET_MAC] && strstr(host->nics[i]->name, "bond") &&
            !strchr(host->nics[i]->name, '.'))
            g_hash_table_insert(bonds, (void *)host->nics[i]->settings[SET_MAC],
                                (void *)host->nics[i]->name);
    for (size_t i = 0; i < host->count; i++) {
        struct nic *nic = host->nics[i];

        if (!nic->settings[SET_BOND] && is_roce_interface(nic))
            nic->settings[SET_BOND] = g_hash_table_lookup(bonds, nic->settings[SET_MAC]);
    }
}

static void join_named(const struct host_nics *host)
{
    for (size_t i = 0; i < host->count; i++) {
        struct nic *nic = host->nics[i], *other;
        const char *netdev = nic->settings[SET_NETDEV];

        if (is_rdma_alone(nic) && netdev && (other = census_find(host->all, nic->host, netdev)) &&
            other != nic && (!other->rdma || other->rdma == nic->name) &&
            !other->settings[SET_BOND] && !other->settings[SET_BOND_MODE])
            merge(other, nic);
        else if (nic->rdma && nic->rdma != nic->name &&
                 (other = census_find(host->all, nic->host, nic->rdma)) && is_rdma_alone(other))
            merge(nic, other);
    }
}

/* A host's only RDMA device lies on its only such interface, or is a bond of its only two. */
static void join_the_only(const struct host_nics *host)
{
    struct nic *rdma = NULL, *interfaces[2];
    size_t rdma_count = 0, count = 0;

    for (size_t i = 0; i < host->count; i++) {
        struct nic *nic = host->nics[i];

        if (nic->rdma && !nic->joined) {
            rdma = nic;
            rdma_count++;
        } else if (is_roce_interface(nic) && count++ < 2) {
            interfaces[count - 1] = nic;
        }
    }
    if (rdma_count != 1 || !is_rdma_alone(rdma))
        return;
    bool bonded = strstr(rdma->name, "bond");

    if (count == 1 && !bonded && !rdma->settings[SET_NETDEV] && !interfaces[0]->settings[SET_BOND])
        merge(interfaces[0], rdma);
    for (size_t i = 0; count == 2 && bonded && i < count; i++) {
        interfaces[i]->settings[SET_BONDED_RDMA] = rdma->name;
        if (!interfaces[i]->settings[SET_BOND])
            interfaces[i]->settings[SET_BOND] = rdma->name;
    }
}

static void inherit_from_bonds(const struct host_nics *host)
{
    for (size_t i = 0; i < host->count; i++) {
        struct nic *nic = host->nics[i];
        const char *name = nic->settings[SET_BOND];
        const struct nic *bond = name ? census_find(host->all, nic->host, name) : NULL;

        if (bond)
            nic->settings[SET_BOND_MODE] = bond->settings[SET_BOND_MODE];
    }
}

static bool is_to_judge(const struct nic *nic)
{
    if (nic->joined || (nic->settings[SET_BOND_MODE] && !nic->settings[SET_BOND] && !nic->rdma))
        return false;
    if (nic->from_metrics)
        return nic->rdma || is_roce_interface(nic);
    return nic->tracks->len || nic->settings[SET_FIRMWARE] || nic->settings[SET_LANES] ||
           nic->settings[SET_RP_PRIORITIES] || nic->settings[SET_DCQCN];
}

void census_join(struct census *census)
{
    struct nic **all = (struct nic **)census->list->pdata;
    guint kept = 0;

    g_ptr_array_sort(census->list, by_name);
    for (size_t first = 0, end; first < census->list->len; first = end) {
        for (end = first; end < census->list->len && all[end]->host == all[first]->host;)
            end++;
        struct host_nics host = { census, all + first, end - first };

        find_bonds(&host);
        inherit_from_bonds(&host);
        join_named(&host);
        join_the_only(&host);
    }
    for (size_t i = 0; i < census->list->len; i++) {
        all[i]->index = kept;
        if (is_to_judge(all[i]))
            all[kept++] = all[i];
    }
    g_ptr_array_set_size(census->list, (int)kept);
}
