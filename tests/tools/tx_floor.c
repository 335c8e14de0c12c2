/*
 * tx_floor FRAMES: sends pinned mbufs to net_null as tx does, at refcount 2, but writes no frame
 * and no record. Prints the CPU time in ns, which no sender of templates can undercut.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include <rte_ethdev.h>

#include "common/shm/eal.h"
#include "tx-engine/batch.h"
#include "tx-engine/templates.h"

#define DESCRIPTORS 512U
#define FRAME_BYTES 1082U

static int open_port(struct rte_mbuf *frames[BATCH_MAX], struct error *err)
{
    struct rte_mempool *pool =
        rte_pktmbuf_pool_create("templates", BATCH_MAX, 0, 0, RTE_MBUF_DEFAULT_BUF_SIZE, 0);

    if (!pool || rte_pktmbuf_alloc_bulk(pool, frames, BATCH_MAX))
        return error_set(err, -ENOMEM, "out of memory");
    if (rte_eth_dev_configure(0, 0, 1, &(struct rte_eth_conf){ 0 }) ||
        rte_eth_tx_queue_setup(0, 0, DESCRIPTORS, 0, NULL) || rte_eth_dev_start(0))
        return error_set(err, -ENODEV, "net_null did not start");
    return 0;
}

static int measure(struct rte_mbuf *frames[BATCH_MAX], uint64_t count, struct error *err)
{
    uint64_t began_ns = system_time_ns(CLOCK_THREAD_CPUTIME_ID);

    for (uint64_t sent = 0; sent < count; sent += BATCH_MAX) {
        for (uint32_t i = 0; i < BATCH_MAX; i++)
            template_seal(frames[i], seal_of(0, FRAME_BYTES));
        if (rte_eth_tx_burst(0, 0, frames, BATCH_MAX) != BATCH_MAX)
            return error_set(err, -EIO, "net_null refused frames");
    }
    printf("%" PRIu64 "\n", system_time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
    return 0;
}

int main(int argc, char **argv)
{
    static const char *const alone[] = { "--in-memory", "--no-telemetry", "--iova-mode=va",
                                         "--vdev=net_null0,no-rx=1", NULL };
    struct runtime runtime;
    struct error err = { "usage: tx_floor FRAMES" };
    struct rte_mbuf *frames[BATCH_MAX];
    bool failed = argc != 2 || runtime_locate("tx-floor", &runtime, &err) ||
                  eal_start(&runtime, 0, alone, &err) || open_port(frames, &err) ||
                  measure(frames, strtoull(argv[1], NULL, 10), &err);

    if (failed)
        fprintf(stderr, "%s\n", err.text);
    return failed;
}
