#include "common/config/pipeline_memory.h"

#include "common/config/port_kind.h"

#define RING_RECORDS (1U << 18)
#define RING_LINK_BPS UINT64_C(100000000000)
#define RING_SHIFT_MAX 3U

/* At line rate in 1 KiB packets, a ring outlasts a stall of 23 ms. Virtual time waits for it. */
uint32_t pipeline_ring_records(const struct testbed *testbed)
{
    unsigned shift = 0;

    if (testbed->tester.ring_records)
        return testbed->tester.ring_records;
    while (testbed->kind != TESTBED_MODEL && shift < RING_SHIFT_MAX &&
           testbed->link.rate_bps > RING_LINK_BPS << shift)
        shift++;
    return RING_RECORDS << shift;
}

uint64_t pipeline_memory_port_bytes(const struct testbed *testbed, const struct port_conf *port)
{
    /* A driver frees templates through caches, which DPDK lays out for every possible core. */
    uint64_t lane_mib = port_kind_of(port->device)->simulated ? 10 : 12;
    uint64_t lanes = testbed->tester.lanes, bytes = lanes * lane_mib * MIB;
    /* A deep RX queue of jumbo frames, further templates, and the driver's own. */
    uint64_t nic_mib = (56U << nic_rx_shift(testbed->link.rate_bps)) +
                       (5U << nic_tx_shift(testbed->link.rate_bps)) - 5;

    return port_kind_of(port->device)->has_descriptors ? bytes + lanes * nic_mib * MIB + 8 * MIB
                                                       : bytes;
}

uint64_t pipeline_memory_bytes(const struct testbed *testbed, const struct host_conf *host)
{
    const uint64_t control_bytes = 24 * MIB, events_bytes = 3 * MIB;
    uint64_t lanes = host->port_count ? testbed->tester.lanes : 0;
    uint64_t producers = 2 * lanes + (host->nic_count ? 1 : 0);
    uint64_t bytes = control_bytes + lanes * events_bytes +
                     producers * (pipeline_ring_records(testbed) * UINT64_C(32) + MIB / 2);

    for (size_t i = 0; i < host->port_count; i++)
        bytes += pipeline_memory_port_bytes(testbed, &host->ports[i]);
    if (testbed->kind == TESTBED_MODEL)
        bytes += 8 * MIB;
    return (bytes / (2 * MIB) + 1) * 2 * MIB;
}
