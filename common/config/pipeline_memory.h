/* The memory that a host's pipeline takes. */
#pragma once

#include "common/config/testbed.h"

uint64_t pipeline_memory_bytes(const struct testbed *testbed, const struct host_conf *host);

/* The part of that which holds one port's frames and queues. */
uint64_t pipeline_memory_port_bytes(const struct testbed *testbed, const struct port_conf *port);

/* tester.ring_records, with auto resolved. */
uint32_t pipeline_ring_records(const struct testbed *testbed);

/* A NIC's queues double with the link, so that they hold as long a time of 1 KiB packets. */
#define NIC_RX_DESCRIPTORS 4096U
#define NIC_RING_SHIFT_MAX 2U

/* The RX queue lasts 180 us. */
static inline unsigned nic_rx_shift(uint64_t link_bps)
{
    return link_bps > UINT64_C(400000000000) ? 2 : link_bps > UINT64_C(200000000000);
}

/* The TX queue holds 20 us, even if each frame takes a second entry for its timestamp. */
static inline unsigned nic_tx_shift(uint64_t link_bps)
{
    return link_bps > UINT64_C(200000000000) ? 2 : link_bps > UINT64_C(100000000000);
}
