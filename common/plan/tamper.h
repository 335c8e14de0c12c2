/* Applies a plan's rules to packets: in tx to those that we send, in rx to those of a NIC. Pure. */
#pragma once

#include "common/plan/plan.h"

/* An RC packet, as far as rules and QP state care. */
struct rc_packet {
    uint64_t seq; /* PSNs since the flow's first */
    uint32_t flow;
    uint32_t bytes; /* of payload; for a READ request, those asked for */
    uint32_t msn;
    uint16_t actions; /* bits of enum rule_action that were taken on it */
    uint8_t opcode;
    uint8_t tos;
    bool ack_req;
};

static inline bool rc_packet_has(const struct rc_packet *packet, enum rule_action action)
{
    return packet->actions >> action & 1;
}

enum tamper_fate {
    FATE_PASSED,
    FATE_DROPPED,
    FATE_HELD,
    FATE_NO_ROOM
};

struct tamper;

/*
 * NULL when no rule concerns that direction. Clears `reached`, and from then on sets a rule's place
 * in it when the rule gets a packet to act on, whatever its probability then decides.
 */
struct tamper *tamper_open(const struct plan *plan, bool sending, bool reached[SCENARIO_RULES_MAX]);
void tamper_close(struct tamper *tamper);

/* Whether any rule can keep a packet for later. */
bool tamper_holds_packets(const struct plan *plan);

/* May mark the packet, and keep it or a copy for later. Times count from the trial's start. */
enum tamper_fate tamper_apply(struct tamper *tamper, struct rc_packet *packet, uint64_t time_ns);

/* The kept packet that is due first, and when; NULL and TIME_NEVER for none. */
const struct rc_packet *tamper_peek(const struct tamper *tamper, uint64_t *due_ns);
void tamper_pop(struct tamper *tamper);
