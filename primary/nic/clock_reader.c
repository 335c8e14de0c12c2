#include "primary/nic/clock_reader.h"

#include <infiniband/verbs.h>

#include <rte_ethdev.h>

#include "common/shm/stage.h"

#define TRIES 8

static bool read_ticks(const struct clock_reader *reader, uint64_t *ticks)
{
    struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

    if (reader->source == CLOCK_BY_DPDK)
        return !rte_eth_read_clock(reader->port_id, ticks);
    if (!reader->verbs || ibv_query_rt_values_ex(reader->verbs, &values) ||
        !(values.comp_mask & IBV_VALUES_MASK_RAW_CLOCK))
        return false;
    *ticks = (uint64_t)values.raw_clock.tv_sec * NS_PER_S + (uint64_t)values.raw_clock.tv_nsec;
    return true;
}

static struct ibv_context *open_verbs(const char *rdma)
{
    struct ibv_device **devices = *rdma ? ibv_get_device_list(NULL) : NULL;
    struct ibv_context *context = NULL;

    if (!devices)
        return NULL;
    for (struct ibv_device **device = devices; *device && !context; device++)
        if (!strcmp(ibv_get_device_name(*device), rdma))
            context = ibv_open_device(*device);
    ibv_free_device_list(devices);
    return context;
}

void clock_reader_open(struct clock_reader *reader, uint16_t port_id, const char *rdma)
{
    uint64_t ticks;

    *reader = (struct clock_reader){ .source = CLOCK_BY_DPDK, .port_id = port_id };
    if (read_ticks(reader, &ticks))
        return;
    reader->source = CLOCK_BY_VERBS;
    reader->verbs = open_verbs(rdma);
    if (!read_ticks(reader, &ticks))
        clock_reader_close(reader);
}

void clock_reader_close(struct clock_reader *reader)
{
    if (reader->verbs)
        ibv_close_device(reader->verbs);
    reader->verbs = NULL;
    reader->source = CLOCK_BY_SAMPLES;
}

bool clock_reader_read(const struct clock_reader *reader, const struct control *control,
                       struct clock_reading *reading)
{
    uint64_t tightest_ns = TIME_NEVER;

    for (int i = 0; i < TRIES; i++) {
        struct clock_reading taken = { .before_ns = control_now_ns(control) };

        if (!read_ticks(reader, &taken.ticks))
            continue;
        taken.after_ns = control_now_ns(control);
        if (taken.after_ns - taken.before_ns >= tightest_ns)
            continue;
        tightest_ns = taken.after_ns - taken.before_ns;
        *reading = taken;
    }
    return tightest_ns != TIME_NEVER;
}
