/* A frame inside the model, and the delay line that carries it. */
#pragma once

#include <stdalign.h>

#include "common/roce/icrc.h"
#include "common/roce/pause.h"
#include "primary/model/sim.h"

#define PACKET_CNP_DSCP 48U
#define PACKET_CNP_CLASS (PACKET_CNP_DSCP / 8)

enum model_frame_kind {
    PACKET_ROCE,
    PACKET_PAUSE,
    PACKET_FOREIGN
};

/* Only a frame that returns to the tester keeps its bytes; a NIC's are built when they leave. */
struct packet {
    struct queue_link link;
    uint64_t time_ps; /* when it leaves the queue that it is in, where that is known */
    uint32_t wire_bytes;
    uint16_t kept_bytes;
    uint16_t ip_offset; /* in the kept bytes */
    uint8_t kind;
    uint8_t from, to;   /* the fabric's nodes */
    uint8_t lane;       /* that owns the destination address */
    bool corrupt;       /* its ICRC is wrong */
    bool selective;     /* its sender is a NIC that has agreed on selective repeat */
    uint32_t unread_ns; /* at a tester's port: how long it waits for rx */
    struct roce_path path;
    union {
        struct roce_header header;
        struct pause_frame pause;
    };
    uint8_t bytes[];
};

/* Where a part of the model hands its packets on. The callee owns them. */
struct packet_sink {
    void (*take)(void *owner, struct packet *packet);
    void *owner;
};

/* Holds each packet until its time, and never reorders. */
struct packet_pipe {
    struct sim *sim;
    struct sim_timer timer;
    struct queue packets;
    struct packet_sink sink;
};

struct packet *packet_from_header(struct sim *sim, const struct roce_path *path,
                                  const struct roce_header *header);
struct packet *packet_from_pause(struct sim *sim, const struct pause_frame *pause);

/*
 * Most frames are middle packets that differ from their QP's last only in the PSN. To compare one
 * with that is faster than to parse it and take its CRC.
 */
struct frame_memo {
    alignas(64) uint8_t payload[ROCE_MTU_MAX];
    uint32_t payload_bytes;              /* the trial's MTU; all else starts as zeros */
    uint32_t frame_bytes, headers_bytes; /* of the first such frame */
    struct icrc_patch patch;
    struct memo_head {
        uint8_t bytes[96];
        struct roce_path path;
        struct roce_header header;
        uint32_t icrc; /* with a PSN word of 0 */
        bool known;
    } heads[256];
};

/*
 * A pinned buffer keeps its payload from frame to frame. So once that has been found right, it is
 * not read for so many further frames, as long as they are all like those of the memo.
 */
#define PACKET_UNREAD_MAX 15U

/*
 * With a `memo` it checks the ICRC, and without one it keeps the bytes. `unread_left` belongs to a
 * pinned buffer and starts at 0; it is NULL for any other.
 */
struct packet *packet_from_frame(struct sim *sim, const uint8_t *frame, uint32_t frame_bytes,
                                 struct frame_memo *memo, uint8_t *unread_left);

/* Writes the frame, of at most wire_bytes less ETHER_OVERHEAD_BYTES, and returns its length. */
uint32_t packet_to_frame(const struct packet *packet, uint8_t *frame);

static inline void packet_free(struct sim *sim, struct packet *packet)
{
    sim_free(sim, packet, sizeof(*packet) + packet->kept_bytes);
}

void packet_pipe_init(struct packet_pipe *pipe, struct sim *sim, struct packet_sink sink);

static inline void packet_pipe_push(struct packet_pipe *pipe, struct packet *packet,
                                    uint64_t time_ps)
{
    bool was_empty = !pipe->packets.head;

    packet->time_ps = time_ps;
    queue_push(&pipe->packets, &packet->link);
    if (was_empty)
        sim_arm(pipe->sim, &pipe->timer, time_ps);
}

static inline uint32_t packet_class(const struct roce_path *path)
{
    return path->tos >> 5;
}

/* Of any frame. One that is not RoCE is taken to have none. */
static inline uint32_t packet_priority(const struct packet *packet)
{
    return packet->kind == PACKET_ROCE ? packet_class(&packet->path) : 0;
}

static inline enum roce_ecn packet_ecn(const struct packet *packet)
{
    return (enum roce_ecn)(packet->path.tos & ROCE_CE);
}

static inline uint64_t packet_pause_ps(uint32_t quanta, uint64_t link_bps)
{
    return quanta * ether_wire_ps(PAUSE_QUANTUM_BITS / 8, link_bps);
}
