/* What the hosts told the doctor, as structs in the arena. An answer of NULL gives nothing. */
#pragma once

#include "common/roce/address.h"
#include "primary/orchestrator/checks/check_list.h"
#include "primary/orchestrator/counters/census.h"
#include "primary/orchestrator/doctor/probe_result.h"

struct device_firmware {
    struct device_firmware *next;
    const char *device, *board, *version; /* "" where it is not known */
};

/* Of an answer to `examine`. */
struct check_list answer_checks(const json_t *answer);
struct device_firmware *answer_firmware(const json_t *answer);

/* Each NIC's `subject` becomes the testbed's name for its device. */
void answer_snapshots(const json_t *answer, const char *host, struct census *census);

enum link_setting {
    LINK_SPEED_BPS,
    LINK_MTU,
    LINK_VLAN,
    LINK_DSCP,
    LINK_CNP_DSCP,
    LINK_SETTINGS,
};

/* An address that someone has: the interface itself, a neighbour or a gateway. */
struct used_address {
    struct used_address *next;
    struct roce_ip ip;
    struct roce_mac mac; /* only of a neighbour */
};

struct gateway_route {
    struct gateway_route *next;
    struct roce_ip network, gateway;
    unsigned host_bits; /* of the network */
};

/* One address of an RDMA device's port. Its texts are safe inside quotes and comments. */
struct roce_device {
    struct roce_device *next;
    const char *name, *pci, *driver, *interface;
    struct text_list *members; /* the physical interfaces */
    uint32_t port, gid_index;
    bool up, roce_off;
    int64_t settings[LINK_SETTINGS]; /* negative: the host shows none */
    const char *dscp_from;
    const char *cores; /* some near it, as "4, 5, 6, 7"; or "" */
    struct roce_ip address;
    unsigned host_bits; /* of its subnet */
    struct used_address *used;
    struct gateway_route *routes;
};

/* Of an answer to `survey`. Those with RoCE come first. */
struct roce_device *answer_devices(const json_t *answer);

/* From a probe's entry in the trace, and the analyzer's result of it. */
struct probe_result answer_probe(const json_t *trial, const json_t *result, const struct path *path,
                                 bool emulated);

static inline unsigned address_bits(const struct roce_ip *address)
{
    return roce_ip_is_v4(address) ? 32 : 128;
}
