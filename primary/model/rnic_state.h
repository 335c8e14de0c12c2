/* The inside of a NIC, shared by its parts: requester, responder, notifier and transmitter. */
#pragma once

#include "primary/model/arbiter.h"
#include "primary/model/controllers/controller.h"
#include "primary/model/rnic.h"

#define RNIC_TIMED_PACKETS 8U

/* A post on its way to the NIC, and then a message on its QP's send queue. */
struct rnic_work {
    struct queue_link link;
    struct rnic_qp *qp;
    uint64_t time_ps;
    uint64_t id;
    uint64_t serial;     /* counts the QP's messages */
    uint64_t first, end; /* its packets */
    uint32_t verb, bytes;
    uint32_t receives; /* if not 0, this is no message: it posts that many receives */
};

/* Packets are counted from 0 at the QP's first PSN, so that they never wrap. */
struct rnic_requester {
    struct queue works;       /* not yet completed */
    struct rnic_work *cursor; /* holds `next`; NULL when all is sent */
    uint64_t acked, next, sent, posted;
    uint64_t asked; /* just past the last AckReq since going back */
    uint64_t serial;
    /* A ring of the packets whose round trips are being timed. */
    struct timed_packet {
        uint64_t end, start_ps; /* just past it */
    } timed[RNIC_TIMED_PACKETS];
    uint32_t first_timed, timed_count;
    struct sim_timer timeout, rewind;
    uint32_t retries; /* since the last progress */
    bool read_gap;    /* a lost READ response has been asked for again */
    bool rnr_waiting;
    /* Selective repeat: */
    uint64_t lost;     /* just past the one packet that the coming rewind is for; or 0 */
    bool repairing;    /* the oldest packet goes next, alone */
    uint64_t repaired; /* just past the last that did, if later ones had been sent; or 0 */
};

struct rnic_responder {
    struct packet_pipe replies;
    struct queue reads;    /* READ requests being served, and the replies that wait behind them */
    uint32_t read_packets; /* already sent for the first of them */
    uint32_t expected_psn, msn;
    uint32_t message_bytes;
    uint16_t open_verb; /* ROCE_IS_SEND or ROCE_IS_WRITE in the middle of a message, else 0 */
    uint64_t receives;
    GHashTable *early;   /* by PSN, the packets that came before their turn; or NULL */
    uint32_t latest_psn; /* of those */
    bool nak_sent, owes_ack;
};

struct rnic_qp {
    struct queue_link link; /* in its limiter's round */
    struct rnic *nic;
    struct rnic_limiter *limiter; /* chosen on first use, when every QP is open */
    uint64_t *cnp_quiet_ps;       /* likewise: its CNP limiter passes none before this */
    uint64_t id;
    uint32_t qpn;
    bool in_round, failed;
    struct nic_connect conf;
    struct rnic_requester requester;
    struct rnic_responder responder;
};

/* QPs of one class that slow together. With any, it is in its class's round or on its timer. */
struct rnic_limiter {
    struct queue_link link;
    struct rnic *nic;
    struct rnic_class *class;
    struct queue round; /* QPs with something to send */
    struct sim_timer timer;
    uint64_t joined_ps; /* when it entered the class's round */
    uint64_t paced_ps;  /* when the last packet counts as sent */
    uint32_t last_wire_bytes;
    struct controller *controller;
};

struct rnic_class {
    struct rnic *nic;
    struct queue control;  /* ACKs, NAKs and CNPs */
    struct queue round;    /* limiters that may be due */
    uint32_t limiters;     /* with something to send, due or not */
    struct sim_timer hold; /* armed while the ETS delay stops the class */
};

struct rnic_transmitter {
    struct packet *on_wire;
    struct wire_time wire_time;
    struct sim_timer done;
    struct rnic_class classes[MODEL_CLASSES];
    uint32_t busy_classes; /* a bit for each that may have a packet */
    struct pause_gate gate;
    struct arbiter arbiter;
    GHashTable *limiters;
    struct random ties, ets;
};

struct rnic_intake {
    struct packet_pipe packets;
    uint64_t held_bytes, buffer_bytes;
    uint64_t free_ps; /* when the host has taken all that is held */
    struct pauser pauser;
    struct packet_sink host; /* takes each packet in its turn */
};

struct rnic_notifier {
    struct packet_pipe cnps;
    GHashTable *limiters;
    uint64_t bucket_full_ps;
};

#define RNIC_RECENT_QPS 256U

struct rnic {
    struct world *world;
    struct sim *sim;
    struct rnic_setup setup;
    struct device_params params;
    uint32_t mtu_bytes; /* the largest of its QPs' */
    GHashTable *qps, *peers;
    struct rnic_qp *recent[RNIC_RECENT_QPS]; /* by the low bits of their numbers */
    const struct controller_ops *controller_ops;
    struct packet_pipe arrivals, feedback;
    struct queue posts;
    struct sim_timer doorbell;
    struct random noise;
    struct rnic_intake intake;
    struct rnic_notifier notifier;
    struct rnic_transmitter transmitter;
};

/* Now, plus the jitter of one reaction. */
static inline uint64_t rnic_reaction_ps(struct rnic *nic)
{
    return nic->sim->now_ps + sim_jitter_ps(&nic->noise, nic->world->noise_ps);
}

/* The payload of packet `index` of a message. */
static inline uint32_t rnic_payload_bytes(const struct rnic_qp *qp, uint32_t message_bytes,
                                          uint64_t index)
{
    return (uint32_t)min_u64(qp->conf.mtu_bytes, message_bytes - index * qp->conf.mtu_bytes);
}

void rnic_intake_init(struct rnic *nic, struct packet_sink host);
void rnic_intake_take(struct rnic *nic, struct packet *packet);

void rnic_requester_init(struct rnic_qp *qp);
void rnic_requester_post(struct rnic_qp *qp, struct rnic_work *work);
void rnic_requester_take(struct rnic_qp *qp, const struct roce_header *response);

/* Puts the QP in error: its oldest message completes with `status`, and the rest are flushed. */
void rnic_requester_fail(struct rnic_qp *qp, uint8_t status);

void rnic_responder_init(struct rnic_qp *qp);
void rnic_responder_take(struct rnic_qp *qp, struct packet *request);

void rnic_notifier_init(struct rnic *nic);

/* Sends the QP's peer a CNP, if its limiter and the NIC's capacity allow one now. */
void rnic_notify(struct rnic_qp *qp);

void rnic_transmitter_init(struct rnic *nic);

/* Forgets every limiter, with the QPs that wait on it. */
void rnic_transmitter_clear(struct rnic *nic);

/* Sends a packet ahead of all data. A packet_sink, whose owner is the NIC. */
void rnic_send_control(void *owner, struct packet *packet);

/* Tells the transmitter that the QP may have data to send. */
void rnic_wake(struct rnic_qp *qp);

/* These tell the QP's congestion controller. `round_trip_ps` is 0 if none has ended. */
void rnic_take_cnp(struct rnic_qp *qp);
void rnic_take_ack(struct rnic_qp *qp, uint64_t packets, uint64_t round_trip_ps);
void rnic_take_loss(struct rnic_qp *qp);

/* rnic_data.c */
bool rnic_requester_ready(const struct rnic_qp *qp);
struct packet *rnic_requester_next(struct rnic_qp *qp);
struct packet *rnic_responder_next(struct rnic_qp *qp);
void rnic_restart_timeout(struct rnic_qp *qp);
