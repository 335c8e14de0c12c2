/*
 * The whole emulated device, cabled for one trial. Pure: frames, commands and time in; frames and
 * completions out. It knows nothing of DPDK.
 */
#pragma once

#include "common/plan/plan.h"
#include "common/shm/model_nic.h"
#include "primary/model/counters.h"

#define FABRIC_NODES (HOST_PORTS_MAX + HOST_NICS_MAX) /* the tester's ports, then the NICs */

struct fabric;
struct model_conf;

/* `nics` names the host's NICs, and must outlive the fabric. */
struct fabric *fabric_open(const struct model_conf *conf, const struct plan *plan,
                           const struct nic_conf *nics, uint32_t nic_count);
void fabric_close(struct fabric *fabric);

/*
 * Queues a frame on a lane of a tester's port, to start no sooner than `start_ns`, nor than now.
 * `unread_left` is as for packet_from_frame().
 */
void fabric_send(struct fabric *fabric, uint32_t port, uint32_t lane, const uint8_t *frame,
                 uint32_t frame_bytes, uint64_t start_ns, uint8_t *unread_left);

/* The worst of a lane's queues whose first frame is overdue, as when its port is paused. */
struct lane_backlog {
    uint64_t frames, overdue_ns;
};

struct lane_backlog fabric_backlog(const struct fabric *fabric, uint32_t lane);

/* The frames that the port has lost since the last call, because rx was too slow. */
uint64_t fabric_take_missed(struct fabric *fabric, uint32_t port);

/* Adds the counts of one node. False if it has no flow. */
bool fabric_count(const struct fabric *fabric, uint32_t node, struct link_counts *sum);

/* Sees each frame of a NIC's link as its last bit passes the NIC's end. */
struct fabric_tap {
    void (*see)(void *owner, uint32_t nic, const struct packet *packet, bool sent,
                uint64_t time_ps);
    void *owner;
};

void fabric_tap(struct fabric *fabric, uint32_t nics, struct fabric_tap tap);

void fabric_cut_ports(struct fabric *fabric, uint32_t ports);
void fabric_command(struct fabric *fabric, const struct nic_command *command);

/* Runs until just before `until_ns`. */
void fabric_run(struct fabric *fabric, uint64_t until_ns);

/*
 * The port's next frame, if it arrives within one link delay from now: nothing sent later can come
 * before it. Its time_ps is its RX timestamp. It stays until fabric_drop_frame().
 */
const struct packet *fabric_peek_frame(const struct fabric *fabric, uint32_t port);
void fabric_drop_frame(struct fabric *fabric, uint32_t port);

const struct nic_completion *fabric_peek_completion(const struct fabric *fabric);
void fabric_drop_completion(struct fabric *fabric);

/* When it next has anything to do or to hand over, but not before now; or TIME_NEVER. */
uint64_t fabric_wake_ns(const struct fabric *fabric);
