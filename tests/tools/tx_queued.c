/*
 * tx_queued FRAMES HELD SCENARIO: the tx stage on the model's testbed, at a rate that it cannot
 * reach. Its ports are net_null behind a queue that holds the latest HELD frames, as a NIC's does.
 * Prints the frames sent, their records and the CPU time in ns.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include <rte_ethdev.h>

#include "common/shm/lane_event.h"
#include "common/shm/template_state.h"
#include "tests/tools/lone_stage.h"
#include "tx-engine/batch.h"
#include "tx-engine/tx.h"

#define HELD_MAX (TX_TEMPLATES / 2)

static struct queue {
    struct rte_mbuf *frames[HELD_MAX + BATCH_MAX];
    struct rte_mbuf *templates[TX_TEMPLATES];
    uint32_t count;
} queues[HOST_PORTS_MAX];
static uint32_t held;

static uint16_t transmit(void *context, struct rte_mbuf **frames, uint16_t count)
{
    struct queue *queue = context;
    uint32_t total = queue->count + count, leaving = total - RTE_MIN(total, held);

    memcpy(&queue->frames[queue->count], frames, count * sizeof(struct rte_mbuf *));
    rte_eth_tx_burst(0, 0, queue->frames, (uint16_t)leaving);
    queue->count = total - leaving;
    memmove(queue->frames, &queue->frames[leaving], queue->count * sizeof(struct rte_mbuf *));
    return count;
}

static int open_port(uint32_t index, struct error *err)
{
    static void *contexts[HOST_PORTS_MAX], *callbacks[1];
    struct rte_eth_fp_ops *ops = &rte_eth_fp_ops[1 + index];
    struct shm_port *port = &control.ports[index];
    char name[] = { 't', (char)('a' + index), 0 };

    if (port->templates[0])
        return 0;

    struct rte_mempool *pool =
        template_pool_create(name, queues[index].templates, TX_TEMPLATES, true, 0);

    if (!pool)
        return error_set(err, -ENOMEM, "out of memory");
    contexts[index] = &queues[index];
    ops->tx_pkt_burst = transmit;
    ops->txq.data = &contexts[index];
    ops->txq.clbk = (void *)callbacks;
    *port = (struct shm_port){ .id = (uint16_t)(held ? 1 + index : 0),
                               .pacer = PACER_CLOCK,
                               .has_descriptors = held,
                               .templates[0] = queues[index].templates,
                               .template_pools[0] = pool };
    control.port_count++;
    return 0;
}

/* The ports that the plan uses, numbered anew. */
static int open_ports(struct error *err)
{
    uint8_t numbers[HOST_PORTS_MAX] = { 0 };

    for (uint32_t i = 0; i < 2 * control.plan.flow_count; i++) {
        struct plan_end *end = &control.plan.flows[i / 2].end[i % 2];

        if (!end->emulated)
            continue;
        if (!numbers[end->device])
            numbers[end->device] = (uint8_t)(control.port_count + 1);
        end->device = numbers[end->device] - 1;
        if (open_port(end->device, err))
            return -ENOMEM;
    }
    return 0;
}

static int measure(uint64_t frames, struct error *err)
{
    const _Atomic uint64_t *counters = stage.slot->counters;
    int rc = 0;

    control.tester.tx_threads = 1;
    control.origin_ns = monotonic_ns();
    control.lease_ns = TIME_NEVER;
    control.trial.stop_ns = control.plan.duration_ns;
    tx_stage.attach(&stage, err);
    for (enum phase phase = PHASE_LOAD; phase <= PHASE_RUN; phase++)
        tx_stage.enter(&stage, phase, err);

    uint64_t began_ns = system_time_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = 0;

    while (rc >= 0 && counters[COUNTER_TX_FRAMES] < frames && now_ns < control.trial.stop_ns) {
        now_ns = control_now_ns(&control);
        rc = tx_stage.poll(&stage, (struct window){ now_ns, now_ns + 1 }, err);
        lone_stage_discard_records();
    }
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", counters[COUNTER_TX_FRAMES],
           counters[COUNTER_RECORDS], system_time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
    tx_stage.detach(&stage);
    return rc < 0 ? rc : 0;
}

int main(int argc, char **argv)
{
    struct error err = { "usage: tx_queued FRAMES HELD SCENARIO" };

    held = argc == 4 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;

    bool failed = argc != 4 || held > HELD_MAX ||
                  lone_stage_open(argv[3], "link.rate=10Tbps", &err) || open_ports(&err) ||
                  measure(strtoull(argv[1], NULL, 10), &err);

    if (failed)
        fprintf(stderr, "%s\n", err.text);
    return failed;
}
