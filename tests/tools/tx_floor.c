/*
 * tx_floor FRAMES: does only what no sender of recorded templates can leave out. It stores a word
 * where the PSN and the ICRC would be, sends the mbufs to net_null and takes them back, and puts
 * ready-made records on the default ring. Prints the CPU time in ns.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "tests/tools/lone_stage.h"
#include "tx-engine/batch.h"
#include "tx-engine/templates.h"

#define PAYLOAD_BYTES 1024U
#define FRAME_BYTES 1082U

static void measure(struct rte_mempool *pool, struct batch *batch, uint64_t count)
{
    uint64_t began_ns = system_time_ns(CLOCK_THREAD_CPUTIME_ID);

    for (uint64_t sent = 0; sent < count; sent += BATCH_MAX) {
        for (uint32_t i = 0; i < BATCH_MAX; i++) {
            uint8_t *payload = template_buffer(batch->frames[i]) + TEMPLATE_PAYLOAD_OFFSET;

            memcpy(payload - sizeof(i), &i, sizeof(i));
            memcpy(payload + PAYLOAD_BYTES, &i, sizeof(i));
            template_seal(batch->frames[i], seal_of(0, FRAME_BYTES));
        }
        rte_eth_tx_burst(0, 0, batch->frames, BATCH_MAX);
        template_pool_collect(pool, rte_lcore_id());
        recorder_put_plain(&stage.recorder, batch->records, BATCH_MAX, 0);
        lone_stage_discard_records();
    }
    printf("%" PRIu64 "\n", system_time_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns);
}

int main(int argc, char **argv)
{
    static struct batch batch;
    static struct rte_mbuf *templates[TX_TEMPLATES];
    struct error err = { "usage: tx_floor FRAMES" };

    if (argc != 2 ||
        lone_stage_open("role = \"np\"; duration = \"1s\"; flows = ({});", "mtu=1024", &err)) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }

    struct rte_mempool *pool = template_pool_create("templates", templates, TX_TEMPLATES, true, 0);

    if (!pool)
        return 1;
    memcpy(batch.frames, templates, sizeof(batch.frames));
    measure(pool, &batch, strtoull(argv[1], NULL, 10));
    return 0;
}
