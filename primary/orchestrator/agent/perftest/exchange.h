/*
 * Our side of perftest's TCP exchange, as its write_bw.c, send_bw.c and read_bw.c order it. At each
 * step the client writes and the server answers. As the server we answer a step only when we begin
 * the next, so nothing that we refuse is ever answered, and a client can be kept at the barrier.
 */
#pragma once

#include "common/plan/perftest.h"
#include "primary/orchestrator/agent/perftest/tcp.h"

#define EXCHANGE_VERSION_BYTES 16U
#define EXCHANGE_KEY_BYTES 108U

/* A row of perftest's table. */
struct bandwidth_report {
    uint64_t message_bytes, messages;
    double peak_mib_s, average_mib_s, messages_per_us;
};

struct exchange {
    struct tcp_link tcp;
    struct plan *plan; /* gets perftest's bindings and first PSNs */
    const struct perftest *perftest;
    const struct flow_conf *conf; /* of the flows that it plays */
    uint64_t timeout_ns;
    char version[EXCHANGE_VERSION_BYTES + 1]; /* the peer's */
    uint32_t cycle_bytes;
    uint8_t owed[EXCHANGE_KEY_BYTES];
    size_t owed_bytes;
};

/* From a fresh connection to the barrier before the traffic. */
int exchange_open(struct exchange *exchange, struct error *err);

/* Lets a client past the barrier. */
int exchange_release(struct exchange *exchange, struct error *err);

/*
 * From the end of the traffic on; perftest may take `busy_ns` more to get there. A server is told
 * `report`, and a client's replaces it. ib_send_bw exchanges none.
 */
int exchange_close(struct exchange *exchange, uint64_t busy_ns, struct bandwidth_report *report,
                   struct error *err);
