/*
 * A scan: NICs first, then each leaf's uplinks one flow at a time, then under load. It knows the
 * fleet only from what the hosts answer, and so sees no `model.` key.
 */
#pragma once

#include <stdio.h>

#include "common/fleet/peers.h"
#include "common/fleet/survey.h"
#include "common/protocol/probe.h"
#include "common/util/random.h"
#include "primary/orchestrator/remote/fanout.h"

#define SCAN_FLOWS_FILE "flows.csv"
#define SCAN_CAPACITY_KEY "path.capacity"
#define SCAN_FEW_PORTS 4 /* of a probe that is no sweep */
#define SCAN_NIC_ROUNDS 16
#define SCAN_NIC_ROUNDS_UNPLACED 36 /* where NICs have no known leaf, and take turns */
#define SCAN_SWEEPS 5
#define SCAN_TRIES 3 /* of a source port that is bad each time */
#define SCAN_DOUBT_ROUNDS 2
#define SCAN_LOAD_ROUNDS 4 /* and one of traces */
#define SCAN_RESENDS_MIN 5 /* fewer are not told from chance */
#define SCAN_LOSS_FLOOR 1e-4

/* From the worst. */
enum defect {
    DEFECT_DEAD,
    DEFECT_LOSS,
    DEFECT_SLOW,
    DEFECT_LATE,
    DEFECTS
};

struct probe_flow {
    const char *hop; /* the spine, if it was traced; interned */
    float share;     /* of the rate that its ends allow */
    float rtt_ns, elapsed_ns;
    uint32_t packets, resends; /* the latter may be PROBE_UNCOUNTED */
    uint16_t port;
    uint8_t defects; /* a bit for each */
};

/* What some bad flows had in common. */
struct tally {
    size_t flows, bad[DEFECTS];
    size_t only_small; /* dead, though small writes passed */
    double packets, resends, share, rtt_ns;
};

struct rail {
    const char *name;
    GPtrArray *nics, *leaves;
    size_t unplaced, room; /* NICs with no known leaf; and how many more may send in this round */
    uint64_t speed_bps;    /* its typical NIC's */
    bool crosses;          /* its NICs lie under several leaves, which other rails may sweep */
};

struct leaf {
    const char *name;
    GPtrArray *nics;
    struct rail *rail; /* on which it is swept */
    enum survey_mark mark;
    bool accused; /* as a whole, so that its NICs cannot be judged */
    bool swept;
    unsigned used[PROBE_SIDES]; /* a stage's note of the probes that leave it, and enter it */
};

/* How a NIC has done as a sender, or as a receiver. */
struct standing {
    unsigned probes, good;
    unsigned bad;                   /* probes */
    unsigned against;               /* those of them whose other end has done better elsewhere */
    int near_lead;                  /* of its bad probes within its leaf over its good ones there */
    const struct scan_nic *partner; /* the latest */
    const struct probe *witness;    /* the latest that counted against it */
};

struct scan_nic {
    size_t host;
    uint32_t slot;                   /* its number on that host */
    const char *name, *device, *pci; /* the first is as findings give it, after the host's */
    uint32_t port, mtu_bytes;
    struct roce_ip address;
    uint64_t speed_bps, expected_bps; /* its port's, and that of the NICs that it is like */
    struct rail *rail;
    struct leaf *leaf;     /* or NULL */
    const char *neighbour; /* by LLDP, or NULL */
    const char *skipped;   /* why it takes no part, or NULL */
    bool busy;             /* with other RDMA traffic, when it was found */
    enum survey_mark mark;
    bool unproven;         /* it seems guilty, but an innocent explanation stands */
    bool named;            /* an accusation covers it */
    GPtrArray *bad_probes; /* during nics_blame(): those of a side that is in doubt */
    struct standing standing[PROBE_SIDES];
    struct probe *probes[PROBE_SIDES]; /* in the round that is going on */
};

enum probe_kind {
    KIND_NEAR, /* within a leaf */
    KIND_FAR,  /* between NICs that may lie under different leaves */
    KIND_SWEEP,
    KIND_RETRY,
    KIND_LOAD,
    KIND_TRACE, /* to count a leaf's uplinks */
};

struct probe {
    struct scan_nic *ends[PROBE_SIDES];
    enum probe_kind kind;
    unsigned round;
    bool of_suspect; /* and so no sample of the fleet */
    bool set_aside;  /* it tests an alibi, or was planned on a false topology */
    bool traced;
    bool whole;                          /* each flow was answered, and both ends still take part */
    struct qp_ends *offers[PROBE_SIDES]; /* during its round */
    size_t count, answered;
    struct probe_flow flows[];
};

/* What the typical flow of one kind does. */
struct norm {
    struct peers share, loss, rtt;
    double packets;
};

struct accusation {
    struct accusation *next;
    const char *noun, *device;
    const char *extent; /* goes after the symptom: " as a sender"; or "" */
    const char *evidence, *remedy;
    struct tally tally;
    const struct norm *norm;
    bool of_capacity;
    /* Through which a diagnosis can reach it; the second may be NULL. */
    struct scan_nic *examples[2];
};

struct scan {
    const struct testbed *testbed;
    const struct fleet_conf *simulated; /* see struct scan_request */
    struct fanout *fanout;

    struct random random;
    uint64_t duration_ns; /* for which a flow sends */
    GPtrArray **reports;  /* each host's NICs, by slot, while they are being found */
    GPtrArray *nics;      /* in the hosts' order */
    size_t *first_nic;    /* of each host, and one more for the end */
    const char **skipped; /* for each host, a reason of the scan's own */
    GPtrArray *rails, *leaves, *probes;
    size_t round_start; /* the first of `probes` in this round */
    unsigned rounds;
    size_t flows, absent;       /* the latter are NICs */
    struct norm within, across; /* a leaf; the former also serves where leaves are unknown */
    double loaded_share; /* of its NICs' rate, what the typical leaf carries under load; or 0 */
    struct accusation *accusations;
    struct survey survey; /* the stages leave its harm, keys and warnings */
};

/* inventory.c. `places` has each node's leaf by Slurm, or is NULL. */
int scan_find_nics(struct scan *scan, GHashTable *places, struct error *err);
void scan_take_nic(struct scan *scan, size_t host, const struct probe_line *line);

/* Why the NIC or its host takes no part, or NULL. */
const char *scan_absence(const struct scan *scan, const struct scan_nic *nic);

/* round.c */
void scan_take_answer(void *scan, size_t host, const char *text);

/* For the coming round, with consecutive source ports. Each end must be free on that side. */
struct probe *scan_add_probe(struct scan *scan, enum probe_kind kind, struct scan_nic *from,
                             struct scan_nic *to, size_t ports);

/*
 * Runs the probes that were added, and marks their bad flows. With `learn`, the norm is first
 * taken anew from the probes from `*learn` on, and all of those are marked anew. It fails only with
 * -EINTR.
 */
int scan_run_round(struct scan *scan, struct norm *norm, const size_t *learn, struct error *err);

/* On the wire: what its ports and the limits allow. */
double scan_expected_bps(const struct scan *scan, const struct probe *probe);

static inline bool probe_counts(const struct probe *probe)
{
    return probe->whole && !probe->set_aside;
}

/* The stages. Each leaves its accusations and marks even if it is interrupted. */
int scan_nics(struct scan *scan, struct error *err);
int scan_uplinks(struct scan *scan, struct error *err);
int scan_load(struct scan *scan, struct error *err);

/* capacity.c: what the best transfer of a rail under load says of all its uplinks. */
struct rail_load {
    struct scan_nic *ends[PROBE_SIDES]; /* of one of its probes */
    double nics, carried;               /* the latter in the typical rate of one NIC */
    bool even;                          /* its flows had one rate, as they do under spraying */
    const struct probe *traces;
};

int scan_judge_capacity(struct scan *scan, struct rail_load *loads, size_t count,
                        struct error *err);

/* flows_csv.c */
void scan_write_flows(const struct scan *scan, FILE *out);

/* wording.c */
void tally_add(struct tally *tally, const struct probe_flow *flow);
enum defect tally_defect(const struct tally *tally);
const char *defect_key(enum defect defect);

/* "loses about 1% of its packets" */
const char *tally_summary(const struct tally *tally, const struct norm *norm);

/* "resent 600 times in 60000 packets, where the typical flow..." */
const char *tally_figures(const struct tally *tally, const struct norm *norm);

/* The first counts, as for a result. */
void scan_note_harm(struct scan *scan, const char *clause);
void scan_note_key(struct scan *scan, const char *key, enum survey_state state, const char *reason);

/* conclude.c: whether good flows scatter so widely that a slow one would not stand out. */
bool scan_rates_scatter(const struct scan *scan, const struct norm *norm);

/* conclude.c: writes the survey, and a draft testbed if there are suspects. */
int scan_conclude(struct scan *scan, const char *folder, struct error *err);

/* scan.c: all of it. After -EINTR, what was learnt has been written too. */
struct scan_request {
    struct fanout_job launch; /* only the fanout reads its config */
    const struct testbed *testbed;
    GHashTable *places;
    const char *folder;
    const struct fleet_conf *simulated; /* or NULL; only the draft of the suspects reads it */
};

int scan_run(const struct scan_request *request, struct error *err);

/* A flow sends for so long, and may take as long again to complete. */
static inline uint64_t scan_duration_ns(const struct testbed *testbed)
{
    uint64_t limit_ns = testbed->limits.duration_ns;

    return limit_ns ? min_u64(testbed->scan.duration_ns, limit_ns / 2) : testbed->scan.duration_ns;
}

static inline const char *scan_host_name(const struct scan *scan, const struct scan_nic *nic)
{
    return scan->testbed->hosts[nic->host].name;
}

static inline const char *scan_nic_name(const struct scan *scan, const struct scan_nic *nic)
{
    return textf("%s %s", scan_host_name(scan, nic), nic->name);
}
