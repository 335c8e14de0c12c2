/* What a stage needs in order to run in a process of its own, with no primary and no logger. */
#pragma once

#include <errno.h>

#include <rte_ethdev.h>
#include <rte_ring.h>

#include "common/config/config.h"
#include "common/config/pipeline_memory.h"
#include "common/shm/eal.h"
#include "common/shm/lane_event.h"
#include "common/shm/stage.h"

#define LONE_STAGE_EVENTS 1024U

static struct control control;
static struct peer_counts by_peer;
static struct stage stage = { .control = &control,
                              .slot = control.slots,
                              .recorder.stage = &stage };

static inline struct rte_ring *lone_stage_ring(const char *name, unsigned element_bytes,
                                               unsigned count)
{
    return rte_ring_create_elem(name, element_bytes, count, SOCKET_ID_ANY,
                                RING_F_SP_ENQ | RING_F_SC_DEQ);
}

/* Compiles the scenario's text for the model's testbed with one `set`. Port 0 is net_null. */
static inline int lone_stage_open(const char *scenario, const char *set, struct error *err)
{
    static const char *const alone[] = { "--in-memory", "--no-telemetry", "--iova-mode=va",
                                         "--vdev=net_null0,no-rx=1", NULL };
    struct config_request request = { .scenario.text = scenario,
                                      .testbed.file = "conf/testbeds/model.cfg",
                                      .sets = &set,
                                      .set_count = 1 };
    struct config config;
    struct runtime runtime;
    int rc = config_load(&request, &config, err);

    if (rc)
        return rc;
    control.tester = config.testbed.tester;
    control.tester.ring_records = pipeline_ring_records(&config.testbed);
    rc = plan_compile(&config.scenario, &config.testbed, 0, &control.plan, err);
    config_free(&config);
    if (rc || (rc = runtime_locate("lone-stage", &runtime, err)) ||
        (rc = eal_start(&runtime, 0, alone, err)))
        return rc;
    if (rte_eth_dev_configure(0, 0, 1, &(struct rte_eth_conf){ 0 }) ||
        rte_eth_tx_queue_setup(0, 0, TX_TEMPLATES / 2, 0, NULL) || rte_eth_dev_start(0))
        return error_set(err, -ENODEV, "net_null did not start");
    peers_place(&control.peers, &control.plan, 0);
    stage.slot->by_peer = &by_peer;
    stage.slot->records =
        lone_stage_ring("records", sizeof(struct record), control.tester.ring_records);
    control.events[0] = lone_stage_ring("events", sizeof(struct lane_event), LONE_STAGE_EVENTS);
    return stage.slot->records && control.events[0] ? 0 : error_set(err, -ENOMEM, "out of memory");
}

static inline void lone_stage_discard_records(void)
{
    struct rte_ring *ring = stage.slot->records;

    ring->cons.head = ring->cons.tail = ring->prod.tail;
}
