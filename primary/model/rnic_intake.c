/* The buffer in which packets wait for a host that takes them at np.drain_rate. */
#include "primary/model/rnic_state.h"

#define BUFFER_MIN_BYTES 262144U

static void drain(void *owner, struct packet *packet)
{
    struct rnic *nic = owner;
    struct rnic_intake *intake = &nic->intake;

    intake->held_bytes -= packet->wire_bytes;
    if (intake->held_bytes <= pfc_xon_bytes(intake->buffer_bytes))
        pauser_set(&intake->pauser, 0);
    intake->host.take(intake->host.owner, packet);
}

void rnic_intake_take(struct rnic *nic, struct packet *packet)
{
    struct rnic_intake *intake = &nic->intake;
    uint32_t class = packet_class(&packet->path);
    uint64_t turn_ps = max_u64(intake->free_ps, nic->sim->now_ps);

    if (intake->held_bytes + packet->wire_bytes > intake->buffer_bytes) {
        if (!nic->world->conf.pfc) {
            nic->setup.counts->rx[class].discards++;
            packet_free(nic->sim, packet);
            return;
        }
        pauser_set(&intake->pauser, intake->pauser.paused | 1U << class);
    }
    intake->held_bytes += packet->wire_bytes;
    intake->free_ps = turn_ps + ether_wire_ps(packet->wire_bytes, nic->params.np.drain_rate_bps);
    packet_pipe_push(&intake->packets, packet, turn_ps);
}

void rnic_intake_init(struct rnic *nic, struct packet_sink host)
{
    nic->intake.host = host;
    /* Deep enough to feed the host until a resumed peer's packets come. */
    nic->intake.buffer_bytes = max_u64(BUFFER_MIN_BYTES, 2 * pfc_in_flight_bytes(nic->world));
    packet_pipe_init(&nic->intake.packets, nic->sim, (struct packet_sink){ drain, nic });
    pauser_init(&nic->intake.pauser, nic->world, nic->setup.wire, 0);
}
