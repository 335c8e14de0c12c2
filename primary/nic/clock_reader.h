/* Reads a NIC's clock, in the ticks of its RX timestamps. */
#pragma once

#include "primary/nic/clock_fit.h"

struct control;

enum clock_source {
    CLOCK_BY_DPDK,
    CLOCK_BY_VERBS,   /* mlx5 refuses DPDK's call on an isolated port, but not this one */
    CLOCK_BY_SAMPLES, /* it cannot be read */
};

struct clock_reader {
    enum clock_source source;
    uint16_t port_id;
    struct ibv_context *verbs;
};

/* Takes the first source that answers. `rdma` is the port's verbs device, or "". */
void clock_reader_open(struct clock_reader *reader, uint16_t port_id, const char *rdma);

/* Leaves the source CLOCK_BY_SAMPLES. */
void clock_reader_close(struct clock_reader *reader);

/* The tightest of a few tries; false if none was answered. */
bool clock_reader_read(const struct clock_reader *reader, const struct control *control,
                       struct clock_reading *reading);
