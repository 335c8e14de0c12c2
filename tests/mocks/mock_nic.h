/* What the parts of the mock NIC share; see mock_nic.c. */
#pragma once

#include <stdatomic.h>

#include <rte_ethdev.h>

#include "common/util/base.h"

#define MOCK_PORTS 4
#define MOCK_RULES 64
#define MOCK_RULE_BYTES 80
#define MOCK_RX_DESCRIPTORS 4096

/* A flow rule as the bytes that a frame must begin with. */
struct mock_rule {
    uint8_t value[MOCK_RULE_BYTES], mask[MOCK_RULE_BYTES];
    uint32_t bytes, group, priority;
    bool jumps;
    uint32_t target; /* a group or a queue */
};

/* In shared memory, as a NIC is. */
struct mock_port {
    bool isolated, started;
    atomic_bool has_sent;
    _Atomic uint32_t rule_count;
    _Atomic uint64_t schedule_errors;
    _Atomic uint64_t missed;
    uint64_t missed_as_last_read; /* by the primary */
    uint16_t mtu, rx_descriptors;
    struct rte_ether_addr second_mac;
    struct mock_rule rules[MOCK_RULES];
};

extern struct mock_port *mock_ports;

bool mock_has(const char *trait);
void mock_log(const char *format, ...) __attribute__((format(printf, 1, 2)));
uint64_t mock_ticks(uint64_t calendar_ns);
uint64_t mock_read_ticks(void);
uint16_t mock_lane_count(void);

/* The scheduler's tick, or 0. */
uint64_t mock_tx_pp_ns(uint16_t id);

/* Puts the mock's queues between this process and the pcap port. */
void mock_intercept(uint16_t id);

/* The interface under a port. */
const char *mock_interface(uint16_t port_id);

/* As the driver does it. They return 0 or a negative errno. */
int mock_set_mtu(const char *interface, int mtu);
int mock_set_flag(const char *interface, int flag, bool on);

/* The frame's queue, or -1 if it stays with the kernel. */
int mock_steer(const struct mock_port *port, const struct rte_mbuf *frame);
