/* One round: its probes are opened, connected and sent side by side, and their flows are judged. */
#include "common/util/array.h"
#include "primary/orchestrator/scan/scan.h"
#include "primary/orchestrator/system/progress.h"

#define SETUP_NS (40 * NS_PER_S) /* the kernel may wait 2 s for each neighbour of a host's NICs */
#define FLOW_EXTRA_NS (700 * NS_PER_MS) /* a flow's small writes, counters and traceroute */
#define ECT_0 2
/* A few bad NICs spoil most flows of a small fleet, and no fault makes a flow better. */
#define BAD_SHARE 0.75
#define LOSS_FACTOR 5
#define RTT_FACTOR 3
#define RTT_MARGIN_NS 10e3

struct qp_ends {
    uint64_t rkey, address;
    uint32_t qpns[];
};

static bool takes_part(const struct scan *scan, const struct probe *probe)
{
    return !scan_absence(scan, probe->ends[PROBE_OUT]) &&
           !scan_absence(scan, probe->ends[PROBE_IN]);
}

/* Of this round's probes, and of all earlier ones if a NIC has dropped out. */
static void note_whole(struct scan *scan)
{
    size_t absent = 0;

    EACH_IN (struct scan_nic, nic, scan->nics)
        absent += scan_absence(scan, nic) != NULL;
    for (size_t i = absent == scan->absent ? scan->round_start : 0; i < scan->probes->len; i++) {
        struct probe *probe = scan->probes->pdata[i];

        probe->whole = probe->answered == probe->count && (!absent || takes_part(scan, probe));
    }
    scan->absent = absent;
}

struct probe *scan_add_probe(struct scan *scan, enum probe_kind kind, struct scan_nic *from,
                             struct scan_nic *to, size_t ports)
{
    struct probe *probe = g_malloc0(sizeof(*probe) + ports * sizeof(*probe->flows));
    uint64_t first =
        PROBE_FIRST_PORT + random_next(&scan->random) % (UINT16_MAX - PROBE_FIRST_PORT - ports);

    *probe = (struct probe){ { from, to },
                             kind,
                             scan->rounds + 1,
                             .traced = kind == KIND_RETRY || kind == KIND_TRACE,
                             .count = ports };
    for (size_t i = 0; i < ports; i++)
        probe->flows[i].port = (uint16_t)(first + i);
    from->probes[PROBE_OUT] = to->probes[PROBE_IN] = probe;
    g_ptr_array_add(scan->probes, probe);
    return probe;
}

static uint32_t mtu_of(const struct scan *scan, const struct probe *probe)
{
    return MIN(MIN(probe->ends[0]->mtu_bytes, probe->ends[1]->mtu_bytes),
               scan->testbed->link.mtu_bytes);
}

double scan_expected_bps(const struct scan *scan, const struct probe *probe)
{
    uint64_t limit_bps = scan->testbed->limits.rate_bps;

    return (double)min_u64(min_u64(probe->ends[0]->expected_bps, probe->ends[1]->expected_bps),
                           limit_bps ? limit_bps : UINT64_MAX);
}

static void take_flow(const struct scan *scan, struct probe *probe, const struct probe_line *line)
{
    if (!probe || line->flow.index != probe->answered || probe->answered == probe->count)
        return;
    struct probe_flow *flow = &probe->flows[probe->answered++];
    double bits = 8 * (double)line->flow.packets * (mtu_of(scan, probe) + PROBE_WIRE_BYTES);

    flow->packets = (uint32_t)line->flow.packets;
    flow->resends = (uint32_t)min_u64(line->flow.resends, PROBE_UNCOUNTED);
    flow->rtt_ns = (float)line->flow.rtt_ns;
    flow->elapsed_ns = (float)line->flow.elapsed_ns;
    flow->share = (float)(1e9 * bits / (double)max_u64(line->flow.elapsed_ns, 1) /
                          scan_expected_bps(scan, probe));
    flow->hop = line->text ? g_intern_string(textf("%s", line->text)) : NULL;
}

static void take_ends(struct probe *probe, const struct probe_line *line)
{
    if (!probe || line->ends.count != probe->count || probe->offers[line->ends.side])
        return;
    struct qp_ends *ends = g_malloc(sizeof(*ends) + probe->count * sizeof(*ends->qpns));

    *ends = (struct qp_ends){ line->ends.rkey, line->ends.address };
    for (size_t i = 0; i < probe->count; i++)
        ends->qpns[i] = (uint32_t)line->ends.qpns[i];
    probe->offers[line->ends.side] = ends;
}

/* On most hosts a NIC's slot is its place among the host's, so the search starts there. */
static struct scan_nic *nic_in_slot(const struct scan *scan, size_t host, uint64_t slot)
{
    size_t first = scan->first_nic[host], count = scan->first_nic[host + 1] - first;

    for (size_t i = 0; i < count; i++) {
        struct scan_nic *nic = scan->nics->pdata[first + (slot + i) % count];

        if (nic->slot == slot)
            return nic;
    }
    return NULL;
}

void scan_take_answer(void *context, size_t host, const char *text)
{
    struct scan *scan = context;
    struct probe_line line;

    if (!probe_parse(text, &line))
        return;
    if (line.verb == PROBE_NIC)
        scan_take_nic(scan, host, &line);
    struct scan_nic *nic = nic_in_slot(scan, host, line.nic);

    if (!nic)
        return;
    if (line.verb == PROBE_FLOW)
        take_flow(scan, nic->probes[PROBE_OUT], &line);
    else if (line.verb == PROBE_ENDS)
        take_ends(nic->probes[line.ends.side], &line);
    else if (line.verb == PROBE_FAILED)
        nic->skipped = textf("%s", line.text ? line.text : "it failed");
}

static void order_connection(const struct scan *scan, const struct probe *probe,
                             enum probe_side side, struct probe_line *line)
{
    static char address[ROCE_IP_TEXT_MAX];
    const struct link_conf *link = &scan->testbed->link;
    const struct qp_ends *peer = probe->offers[!side];

    line->text = roce_ip_format(&probe->ends[!side]->address, address);
    line->connect.rkey = peer->rkey;
    line->connect.address = peer->address;
    line->connect.mtu_bytes = mtu_of(scan, probe);
    line->connect.tos = link->dscp << 2 | ECT_0;
    line->connect.priority = link->priority == CONFIG_ANY ? link->dscp / 8 : link->priority;
    for (size_t i = 0; i < probe->count; i++) {
        line->connect.flows[i].qpn = peer->qpns[i];
        line->connect.flows[i].port = probe->flows[i].port;
    }
}

/* Returns how long the probe may take over it. */
static uint64_t order(struct scan *scan, const struct probe *probe, enum probe_verb verb)
{
    bool load = probe->kind == KIND_LOAD;
    struct probe_line line;

    if (!takes_part(scan, probe) ||
        (verb != PROBE_OPEN && (!probe->offers[0] || !probe->offers[1])))
        return 0;
    for (enum probe_side side = 0; side < (verb == PROBE_SEND ? PROBE_IN : PROBE_SIDES); side++) {
        line.verb = verb;
        line.text = NULL;
        line.open = (__typeof__(line.open)){ probe->ends[side]->slot, side, probe->count };
        if (verb == PROBE_CONNECT)
            order_connection(scan, probe, side, &line);
        if (verb == PROBE_SEND)
            line.send =
                (__typeof__(line.send)){ line.nic,
                                         load ? UINT32_MAX / 2 : scan->testbed->scan.packets,
                                         scan->duration_ns,
                                         scan->testbed->limits.rate_bps,
                                         load,
                                         probe->traced };
        probe_format(&line, fanout_order(scan->fanout, probe->ends[side]->host));
    }
    return verb == PROBE_SEND ? probe->count * (3 * scan->duration_ns + FLOW_EXTRA_NS) : SETUP_NS;
}

static double loss_of(const struct probe_flow *flow)
{
    return flow->resends ? (double)flow->resends / ((double)flow->packets + flow->resends) : 0;
}

static void learn_norm(const struct scan *scan, struct norm *norm, size_t first)
{
    enum {
        SHARES,
        LOSSES,
        RTTS,
        PACKETS,
        FIGURES
    };
    const struct peer_rule rules[FIGURES] = {
        [SHARES] = { true, BAD_SHARE, scan->testbed->scan.slow, 0 },
        [LOSSES] = { false, BAD_SHARE, LOSS_FACTOR, SCAN_LOSS_FLOOR },
        [RTTS] = { false, BAD_SHARE, RTT_FACTOR, RTT_MARGIN_NS },
        [PACKETS] = { true, BAD_SHARE, 0, 0 },
    };
    struct peers peers[FIGURES];

    for (size_t figure = 0; figure < FIGURES; figure++) {
        g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(double));

        for (size_t i = first; i < scan->probes->len; i++) {
            const struct probe *probe = scan->probes->pdata[i];

            for (const struct probe_flow *flow = probe->flows;
                 flow < probe->flows + probe->answered; flow++) {
                double value =
                    (double[]){ flow->share, loss_of(flow), flow->rtt_ns, flow->packets }[figure];

                if (flow->packets && !probe->of_suspect && !probe->set_aside &&
                    (figure != LOSSES || flow->resends != PROBE_UNCOUNTED))
                    g_array_append_val(values, value);
            }
        }
        peers[figure] = peers_of((double *)values->data, values->len, rules[figure]);
    }
    *norm = (struct norm){ peers[SHARES], peers[LOSSES], peers[RTTS], peers[PACKETS].typical };
}

/* A flow's time includes one round trip, so a short one on a longer path only seems slow. */
static bool is_slow(const struct norm *norm, const struct probe_flow *flow)
{
    double own_ns = flow->elapsed_ns - MAX(flow->rtt_ns - norm->rtt.typical, 0);

    return own_ns > 0 && peers_is_outlier(&norm->share, flow->share * flow->elapsed_ns / own_ns);
}

static void judge(const struct norm *norm, struct probe_flow *flow)
{
    bool lossy = flow->resends != PROBE_UNCOUNTED && flow->resends >= SCAN_RESENDS_MIN &&
                 peers_is_outlier(&norm->loss, loss_of(flow));

    flow->defects =
        (uint8_t)(!flow->packets ? 1 << DEFECT_DEAD
                                 : lossy << DEFECT_LOSS | is_slow(norm, flow) << DEFECT_SLOW |
                                       peers_is_outlier(&norm->rtt, flow->rtt_ns) << DEFECT_LATE);
}

/* The last step also shows that each receiver was still there. */
static int run_steps(struct scan *scan, struct error *err)
{
    static const enum probe_verb steps[] = { PROBE_OPEN, PROBE_CONNECT, PROBE_SEND };

    for (size_t step = 0; step < ARRAY_SIZE(steps); step++) {
        uint64_t work_ns = 0;

        for (size_t i = scan->round_start; i < scan->probes->len; i++)
            work_ns = max_u64(work_ns, order(scan, scan->probes->pdata[i], steps[step]));

        int rc = fanout_sync(scan->fanout, work_ns, err);

        if (rc)
            return rc;
    }
    fanout_order_all(scan->fanout, "close");
    return fanout_sync(scan->fanout, SETUP_NS, err);
}

int scan_run_round(struct scan *scan, struct norm *norm, const size_t *learn, struct error *err)
{
    static const char *const purposes[] = {
        "NICs", "NICs", "uplinks", "uplinks", "uplinks under load", "uplinks"
    };

    if (scan->round_start == scan->probes->len)
        return 0;
    progress_show(-1, "round %u: %s, %zu pairs", ++scan->rounds,
                  purposes[((struct probe *)scan->probes->pdata[scan->round_start])->kind],
                  scan->probes->len - scan->round_start);

    int rc = run_steps(scan, err);

    note_whole(scan);
    if (learn && !rc)
        learn_norm(scan, norm, *learn);
    for (size_t i = learn ? *learn : scan->round_start; norm && !rc && i < scan->probes->len; i++) {
        struct probe *probe = scan->probes->pdata[i];

        for (size_t n = 0; n < probe->answered; n++)
            judge(norm, &probe->flows[n]);
    }
    for (; scan->round_start < scan->probes->len; scan->round_start++) {
        struct probe *probe = scan->probes->pdata[scan->round_start];

        for (enum probe_side side = 0; side < PROBE_SIDES; side++) {
            probe->ends[side]->probes[side] = NULL;
            g_clear_pointer(&probe->offers[side], g_free);
        }
        probe->answered = rc ? 0 : probe->answered;
        probe->whole &= !rc;
        scan->flows += probe->answered;
    }
    return rc;
}
