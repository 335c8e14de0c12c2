/*
 * The control block: all that the processes of one host share, besides the rings that it names.
 * Each field has one writer. Pointers lead into DPDK's memory, which every process maps at the
 * same address; none is a function's.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "common/plan/plan.h"
#include "common/shm/links.h"
#include "common/shm/model_nic.h"
#include "common/shm/peers.h"
#include "common/shm/port_clock.h"
#include "common/trace/checksum.h"
#include "common/trace/counters.h"

#define SHM_NAME "anytest_control"
#define SHM_VERSION 7 /* bump with any change to a shared layout */
#define SHM_PATH_MAX 4096

struct rte_mbuf;
struct rte_mempool;
struct rte_ring;

enum stage_kind {
    STAGE_PRIMARY,
    STAGE_TX,
    STAGE_RX,
    STAGE_VERBS,
    STAGE_LOGGER
};

#define SLOT_NAME_MAX 16
#define SLOTS_MAX (3 + 2 * LANES_MAX)

/* What the primary orders, in this order for each trial. */
enum phase {
    PHASE_IDLE,
    PHASE_LOAD,    /* the plan is there: make QPs, and bind the local ends */
    PHASE_CONNECT, /* every end is bound */
    PHASE_ARM,     /* get ready: the start follows soon */
    PHASE_RUN,     /* trial.start_ns and trial.stop_ns are set */
    PHASE_DRAIN,   /* stop, and put the last records on the ring; may follow any phase */
    PHASE_FLUSH,   /* the logger commits all that is on the rings */
    PHASE_QUIT,
};

static inline enum phase order_phase(uint32_t order)
{
    return (enum phase)(order & 0xff);
}

static inline const char *phase_name(enum phase phase)
{
    static const char *const names[] = { "idle", "load",  "connect", "arm",
                                         "run",  "drain", "flush",   "quit" };

    return names[phase];
}

enum stage_state {
    STATE_ABSENT,
    STATE_READY,
    STATE_FAILED,
    STATE_GONE
};

/* What a stage costs the machine, and how long the machine kept it waiting. */
struct vitals {
    _Atomic uint64_t cpu_ns;           /* of all who have held the slot */
    _Atomic uint64_t longest_stall_ns; /* in this trial */
    _Atomic uint64_t peak_rss_bytes;   /* of its process, without hugepages */
};

/* One stage's place. */
struct slot {
    /* Fixed before any stage attaches. */
    char name[SLOT_NAME_MAX]; /* "tx0", "verbs" */
    enum stage_kind kind;
    uint32_t lane;
    int32_t core, send_core;           /* its own, and that of tx's send thread; -1 for none */
    struct rte_ring *records;          /* page-aligned storage; NULL for the logger */
    struct peer_counts *by_peer;       /* of a stage that handles traffic; it is their writer */
    char stream[CONFIG_NAME_MAX + 32]; /* "HOST-NAME": its file is DIR/STREAM.h5 */

    /* Writer: the primary. */
    alignas(64) _Atomic uint32_t bell; /* a futex, bumped with every order and grant */
    _Atomic uint32_t granted;          /* the round of virtual time that it may run */
    _Atomic uint32_t mended;           /* how many ended processes it has repaired after; a futex */

    /* Writer: the stage. */
    alignas(64) _Atomic uint32_t state;
    _Atomic uint32_t acknowledged; /* the last order carried out */
    _Atomic uint32_t finished;     /* the last round run; a futex */
    _Atomic int32_t pid;
    _Atomic uint32_t lives;        /* how many processes have taken the slot */
    _Atomic uint32_t outlived;     /* a successor holds the lock, so this many have ended */
    _Atomic uint64_t wake_ns;      /* when it next has work, unless input comes first */
    _Atomic uint64_t handed_ns;    /* rx: the earliest event that it sent tx in that round */
    _Atomic uint64_t heartbeat_ns; /* monotonic_ns() of its last turn */
    _Atomic uint64_t counters[COUNTER_COUNT];
    struct vitals vitals;
    /* Of the current trial; the primary reads them once PHASE_DRAIN is acknowledged. */
    struct checksum checksum;               /* of the records on the ring */
    bool rules_reached[SCENARIO_RULES_MAX]; /* see tamper_open() */
    struct error error;                     /* set before STATE_FAILED */
};

#define TX_TEMPLATES 1024U /* for each queue, and twice its descriptors; a fast NIC has more */

/* Writer: the primary, before any stage attaches. Queue n belongs to lane n. */
struct shm_port {
    uint16_t id;
    struct roce_mac mac, gateway_mac;
    enum pacer pacer;
    bool has_descriptors;   /* it keeps sent frames until later ones push them out */
    bool rx_timestamps;     /* and `clock` can read them; may change between trials */
    uint8_t template_shift; /* it has TX_TEMPLATES << this */
    /* Of a PCI port. The first two may change between trials. */
    uint32_t send_step_ns; /* how finely its pacer can place a frame; 0: exactly */
    bool outruns_link;     /* it may be faster than link.rate, so a frame sent early is early */
    uint32_t completion_frames; /* it confirms sent frames at least this often; 0: it cannot say */
    struct port_clock clock;
    struct rte_mempool *rx_pools[LANES_MAX];
    struct rte_mbuf **templates[LANES_MAX];
    struct rte_mempool *template_pools[LANES_MAX]; /* its driver frees into them; not the model */
    struct rte_ring *to_model[LANES_MAX], *from_model[LANES_MAX]; /* a model port's wire: mbufs */
    alignas(64) struct clock_samples samples;
};

static inline uint32_t port_templates(const struct shm_port *port)
{
    return TX_TEMPLATES << port->template_shift;
}

/* The mbuf fields that carry timestamps. */
struct shm_timestamps {
    int offset;
    uint64_t rx_flag, tx_flag;
};

/* The messages that a perftest has begun as the client, or its NIC confirmed as the server. */
struct confirmed {
    _Atomic uint64_t messages, last_ns;
};

/* What one lane has seen of the perftests, by their index in common/plan/perftest.h. */
struct perftest_watch {
    alignas(64) struct confirmed confirmed[PLAN_PERFTESTS_MAX];
    _Atomic bool faulted;
    struct error fault; /* set before `faulted` */
};

struct control {
    uint32_t version; /* first, in every version */
    uint32_t size;

    /* Fixed before any stage attaches. */
    _Atomic uint32_t open; /* set last */
    int32_t primary_pid;
    bool virtual_time;
    bool dedicated;            /* each stage has a core to spin on */
    uint64_t origin_ns;        /* monotonic_ns() at this host's time 0 */
    uint32_t host;             /* our index in the testbed */
    struct tester_conf tester; /* with no auto count; the pcap keys follow each load */
    struct limits_conf limits;
    char stream_dir[SHM_PATH_MAX];
    uint32_t core_count, cores[HOST_CORES_MAX];
    uint32_t port_count, nic_count, slot_count;
    struct shm_port ports[HOST_PORTS_MAX];
    struct nic_conf nics[HOST_NICS_MAX];
    struct shm_timestamps timestamps;
    struct rte_ring *events[LANES_MAX];              /* rx to tx: struct lane_event */
    struct model_host model_host;                    /* the model only: set before PHASE_LOAD */
    struct rte_ring *nic_commands, *nic_completions; /* the model only: see model_nic.h */

    /* Writer: the primary. */
    alignas(64) _Atomic uint32_t order; /* a count << 8 | enum phase */
    struct {
        _Atomic uint64_t start_ns, stop_ns; /* of the stimulus; an early stop lowers stop_ns */
        int32_t cpu;                        /* the primary's at PHASE_RUN; see cpu_pin.h */
    } trial;
    _Atomic uint64_t lease_ns; /* on the host's clock: nothing is sent after it */
    struct {
        _Atomic uint64_t from_ns, until_ns;
    } window; /* of virtual time */

    /* Writers: the senders; see allowance.h. Ports, then NICs, then NICs under perftest. */
    alignas(64) _Atomic uint64_t paid_ps[HOST_PORTS_MAX + HOST_NICS_MAX + PLAN_PERFTESTS_MAX];

    struct slot slots[SLOTS_MAX]; /* the primary's is the first */

    struct peer_table peers;
    struct links links;

    /* Writer: each lane's rx. */
    struct perftest_watch perftest_watches[LANES_MAX];

    /* Writer: verbs, during PHASE_LOAD, for its own ends. The primary copies them to the plan. */
    struct plan_binding nic_bindings[SCENARIO_QPS_MAX][2];

    /* Writer: the primary, before PHASE_LOAD; the bindings before PHASE_CONNECT. */
    struct plan plan;
};

/* Without timestamps a frame is timed when rx polls, which may be a nap later. */
static inline uint64_t control_resolution_ns(const struct control *control, uint32_t port)
{
    uint64_t step_ns = control->dedicated ? 2 * NS_PER_US : NS_PER_MS;

    if (control->ports[port].rx_timestamps)
        step_ns = max_u64((uint64_t)control->ports[port].clock.ns_per_tick, 1);
    return max_u64(step_ns, control->ports[port].send_step_ns);
}

/* Add to `counts` what all stages have counted: for a row of struct peer_table; for a device. */
void control_count_row(const struct control *control, uint32_t row, uint64_t counts[COUNTER_COUNT]);
void control_count_device(const struct control *control, uint32_t device,
                          uint64_t counts[COUNTER_COUNT]);
