#include "primary/stages/memory.h"

#include <errno.h>
#include <unistd.h>

#include <rte_memzone.h>
#include <rte_ring.h>

#include "common/config/pipeline_memory.h"
#include "common/config/port_kind.h"
#include "common/shm/lane_event.h"
#include "common/shm/model_nic.h"

#define PAGE_BYTES 4096U
/* Two for each frame of a window of the model, and of the one after it. */
#define EVENTS_PER_LANE (4 * MODEL_FRAMES_AHEAD)
#define NIC_RING_ENTRIES 16384U
#define PRIMARY_RECORDS 4096U

/* What the slots are made from. */
struct memory_layout {
    struct control *control;
    const struct host_conf *host;
    const char *stream_suffix;
};

static void *reserve(const char *name, size_t bytes, struct error *err)
{
    const struct rte_memzone *zone =
        rte_memzone_reserve_aligned(name, bytes, SOCKET_ID_ANY, 0, PAGE_BYTES);

    if (zone)
        return zone->addr;
    error_format(err,
                 "no shared memory left for %zu more bytes; lower tester.ring_records or "
                 "tester.lanes",
                 bytes);
    return NULL;
}

int memory_ring(struct rte_ring **ring, size_t element_bytes, uint32_t count, struct error *err)
{
    static unsigned made;
    char name[RTE_RING_NAMESIZE];

    snprintf(name, sizeof(name), "anytest_ring%u", made++);
    char *memory = reserve(name, PAGE_BYTES + element_bytes * count, err);

    if (!memory)
        return -ENOMEM;
    /* The storage follows the header, so the header ends the first page. */
    *ring = (struct rte_ring *)(memory + PAGE_BYTES) - 1;
    if (rte_ring_init(*ring, name, count, RING_F_SP_ENQ | RING_F_SC_DEQ))
        return error_set(err, -EINVAL, "a ring cannot have %u entries", count);
    return 0;
}

static int add_peer_counts(struct slot *slot, struct error *err)
{
    char name[RTE_MEMZONE_NAMESIZE];

    snprintf(name, sizeof(name), "anytest_peers_%s", slot->name);
    slot->by_peer = reserve(name, sizeof(*slot->by_peer), err);
    if (!slot->by_peer)
        return -ENOMEM;
    memset(slot->by_peer, 0, sizeof(*slot->by_peer));
    return 0;
}

static bool has_nic_port(const struct host_conf *host)
{
    for (size_t i = 0; i < host->port_count; i++)
        if (port_kind_of(host->ports[i].device)->has_descriptors)
            return true;
    return false;
}

static int add_slot(const struct memory_layout *layout, enum stage_kind kind, uint32_t lane,
                    struct error *err)
{
    struct control *control = layout->control;
    struct slot *slot = &control->slots[control->slot_count++];
    char name[SLOT_NAME_MAX];

    stage_name(kind, lane, name);
    memcpy(slot->name, name, sizeof(name));
    slot->kind = kind;
    slot->lane = lane;
    slot->core = slot->send_core = -1;
    if (kind == STAGE_LOGGER)
        return 0;
    /* The primary counts the drops of a NIC's port. */
    if ((kind != STAGE_PRIMARY || has_nic_port(layout->host)) && add_peer_counts(slot, err))
        return -ENOMEM;
    snprintf(slot->stream, sizeof(slot->stream), "%.63s-%.7s%.8s", layout->host->name, name,
             layout->stream_suffix);
    return memory_ring(&slot->records, sizeof(struct record),
                       kind == STAGE_PRIMARY ? PRIMARY_RECORDS : control->tester.ring_records, err);
}

static int add_lane(const struct memory_layout *layout, uint32_t lane, struct error *err)
{
    int rc = add_slot(layout, STAGE_TX, lane, err);

    if (!rc)
        rc = add_slot(layout, STAGE_RX, lane, err);
    if (!rc)
        rc = memory_ring(&layout->control->events[lane], sizeof(struct lane_event), EVENTS_PER_LANE,
                         err);
    return rc;
}

static int add_verbs(const struct memory_layout *layout, struct error *err)
{
    struct control *control = layout->control;
    int rc = add_slot(layout, STAGE_VERBS, 0, err);

    if (rc || !control->virtual_time)
        return rc;
    rc = memory_ring(&control->nic_commands, sizeof(struct nic_command), NIC_RING_ENTRIES, err);
    if (!rc)
        rc = memory_ring(&control->nic_completions, sizeof(struct nic_completion), NIC_RING_ENTRIES,
                         err);
    return rc;
}

/* With a core for each stage, each spins on its own; further ones go to tx's send threads. */
static void share_cores(struct control *control)
{
    uint32_t stages = control->slot_count - 1, next = 0;
    uint32_t lanes = control->port_count ? control->tester.lanes : 0;
    bool spare = control->core_count >= stages + lanes;

    control->dedicated = control->core_count >= stages;
    if (!control->tester.tx_threads)
        control->tester.tx_threads = spare ? 2 : 1;
    for (uint32_t i = 1; control->dedicated && i < control->slot_count; i++) {
        struct slot *slot = &control->slots[i];

        slot->core = (int32_t)control->cores[next++];
        if (slot->kind == STAGE_TX && spare && control->tester.tx_threads == 2)
            slot->send_core = (int32_t)control->cores[next++];
    }
}

static void describe_host(struct control *control, const struct testbed *testbed,
                          const struct host_conf *host)
{
    memset(control, 0, offsetof(struct control, nic_bindings));
    memset(&control->plan, 0, offsetof(struct plan, groups));
    control->version = SHM_VERSION;
    control->size = sizeof(*control);
    control->primary_pid = getpid();
    control->virtual_time = testbed->kind == TESTBED_MODEL;
    control->origin_ns = monotonic_ns();
    control->host = (uint32_t)(host - testbed->hosts);
    control->tester = testbed->tester;
    control->tester.ring_records = pipeline_ring_records(testbed);
    control->limits = testbed->limits;
    control->port_count = (uint32_t)host->port_count;
    for (size_t i = 0; i < host->core_count; i++)
        control->cores[control->core_count++] = host->cores[i];
    for (size_t i = 0; i < host->nic_count; i++)
        control->nics[control->nic_count++] = host->nics[i];
}

int memory_open(const struct testbed *testbed, const struct host_conf *host,
                const char *stream_suffix, struct control **made, struct error *err)
{
    struct control *control = *made = reserve(SHM_NAME, sizeof(*control), err);
    const struct memory_layout *layout = &(struct memory_layout){ control, host, stream_suffix };

    if (!control)
        return -ENOMEM;
    describe_host(control, testbed, host);

    int rc = add_slot(layout, STAGE_PRIMARY, 0, err);

    for (uint32_t lane = 0; !rc && control->port_count && lane < control->tester.lanes; lane++)
        rc = add_lane(layout, lane, err);
    if (!rc && control->nic_count)
        rc = add_verbs(layout, err);
    if (!rc)
        rc = add_slot(layout, STAGE_LOGGER, 0, err);
    share_cores(control);
    control->slots[0].pid = control->primary_pid;
    control->slots[0].state = STATE_READY;
    return rc;
}
