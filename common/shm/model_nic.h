/* The doorbell and completion rings between anytest-verbs and the model's NICs. */
#pragma once

#include "common/config/model.h"
#include "common/config/testbed.h"
#include "common/roce/frame.h"

/*
 * The only settings of the model that leave the primary. The model's hosts and its NICs' driver
 * are simulated inside anytest-verbs, by drivers/model.c and workers/virtual_time.c, and the
 * tester's flaws where a stage meets virtual time. No other code may read these.
 */
struct model_host {
    struct host_costs costs;
    uint32_t alike_nics; /* see model_nic_first_qpn() */
    struct tester_flaws tester;
    uint64_t overdue_ns[LANES_MAX]; /* for each window: as backlog.h learns it of a real port */
};

enum nic_command_kind {
    NIC_CONNECT,      /* opens the QP, ready to send and receive */
    NIC_POST_SEND,    /* one signalled message */
    NIC_POST_RECEIVE, /* `count` more receives */
    NIC_CLOSE_ALL,    /* destroys every QP of every NIC, with no completion */
};

struct nic_connect {
    struct roce_path path; /* of what this QP sends */
    uint32_t peer_qpn;
    uint32_t send_psn, receive_psn;
    uint32_t mtu_bytes;
    uint32_t rkey, peer_rkey;
    uint64_t peer_vaddr;
    uint32_t reads; /* outstanding at once */
    uint8_t ack_timeout, retries, rnr_timer;
};

/* Writer: verbs. In order of time; a post acts at `time_ns`, the others at once. */
struct nic_command {
    uint64_t time_ns;
    uint64_t id;  /* returned in the completion; a receive's is its QP's NIC_CONNECT's */
    uint32_t qpn; /* chosen by the driver; numbers repeat between NICs */
    uint8_t kind;
    uint8_t nic; /* index among the host's NICs */
    union {
        struct nic_connect connect;
        struct {
            uint32_t verb, bytes;
        } send;
        uint32_t count;
    };
};

/* Writer: the model. In order of time. */
struct nic_completion {
    uint64_t time_ns;
    uint64_t id;
    uint32_t bytes;
    uint8_t nic;
    uint8_t status; /* enum ibv_wc_status */
    bool receive;
};

/* The model's NICs have these addresses, and its ports those with 0x01 in place of 0x02. */
static inline struct roce_mac model_nic_mac(uint32_t nic)
{
    return (struct roce_mac){ { 0x02, 0xa7, 0x00, 0x00, 0x02, (uint8_t)nic } };
}

/* Where a NIC starts to number its QPs. Freshly booted hosts start alike; busy ones do not. */
static inline uint32_t model_nic_first_qpn(uint32_t nic, uint32_t alike_nics)
{
    return 0x100 + (nic < alike_nics ? 0 : (nic + 1) * 4096);
}
