/* Results by UDP source port: which ports hash onto the path that one heavy QP congests. */
#include "analyzer/measures/cp/egress.h"

#define ROWS_MAX 256U

static const struct topic several = { "paths.several", "",
                                      "whether the source port chooses among paths", NULL };

static void tabulate(const struct source_trial *trial, const struct queue_use *flows,
                     uint32_t busiest, struct result *result)
{
    static const char *const queues[] = { "unknown", "shared", "apart" };
    json_t *rows =
        result_table(result, "By UDP source port",
                     json_pack("[[ss][ss][ss][ss][ss][ss][ss][ss]]", "source port", "", "sender",
                               "", "packets", "", "lost", "", "marked", "", "reordered", "",
                               "mean delay under load", "ns", "the heavy QP's queue", ""));
    json_t *chart = chart_add(result, "Delay by source port",
                              "Each light QP's mean delay while the heavy QP's queue stood.",
                              (struct axis){ "QP, in the table's order", "", false },
                              (struct axis){ "delay", "ns", false });
    json_t *points = chart_curve(chart, "mean delay", CHART_POINTS);

    for (size_t i = 0; i < trial->flow_count && json_array_size(rows) < ROWS_MAX; i++) {
        const struct queue_use *flow = &flows[i];
        double delay_ns = flow->compared ? round(flow->own_ns / (double)flow->compared) : NAN;

        if (!flow->sent)
            continue;
        json_array_append_new(
            rows, json_pack("[oiIIIIos]", text_json("%u", trial->flows[i].src_port),
                            trial->flows[i].sender, (json_int_t)flow->sent, (json_int_t)flow->lost,
                            (json_int_t)flow->marked, (json_int_t)flow->overtaken,
                            number_json(delay_ns), queues[flow->queue]));
        if (i != busiest && flow->compared)
            chart_point(points, (double)json_array_size(rows), delay_ns);
    }
}

/* Only QPs of the heavy one's own sender count: another's may have a queue of their own. */
static void judge(const struct source_trial *trial, const struct egress *egress,
                  struct result *result)
{
    const struct queue_use *flows = egress->flows;
    uint32_t busiest = egress->busiest;
    unsigned shared = 0, apart = 0;
    uint64_t overtaken = 0;

    for (size_t i = 0; i < trial->flow_count; i++) {
        overtaken += flows[i].overtaken;
        if (i == busiest || flows[i].unrelated ||
            trial->flows[i].sender != trial->flows[busiest].sender)
            continue;
        shared += flows[i].queue == QUEUE_SHARED;
        apart += flows[i].queue == QUEUE_APART;
    }
    if (!shared && !apart) {
        result_undetermined(result, several, egress_why_no_queue(egress));
        result_headline(result, "no queue formed, so paths were not told apart");
        return;
    }
    result_flag(result, several, apart > 0);
    result_figure(result,
                  (struct topic){ "paths.share_on_one", "",
                                  "share of the source ports that take the heavy QP's path", NULL },
                  estimate_share(shared, shared + apart));
    result_headline(result, textf("%u of %u source ports share the congested path, and %s "
                                  "packets were reordered",
                                  shared, shared + apart, quantity((double)overtaken, "")));
}

void egress_observe_paths(const struct egress *egress, struct result *result)
{
    const struct source_trial *trial = result->trial;
    json_t *senders = json_array(), *elsewhere = json_array();
    json_int_t ports[SCENARIO_SENDERS_MAX] = { 0 }; /* one that shares the queue; -1: none does */
    size_t count = 0;

    for (size_t i = 0; i < trial->flow_count; i++) {
        const struct trace_flow *flow = &trial->flows[i];
        json_int_t *port = &ports[sender_of(trial, i)];
        enum queue_sharing queue = egress->flows[i].queue;

        count = max_u64(count, sender_of(trial, i) + 1U);
        if (queue != QUEUE_UNKNOWN && *port <= 0)
            *port = queue == QUEUE_SHARED ? flow->src_port : -1;
        if (queue == QUEUE_APART && flow->sender == trial->flows[egress->busiest].sender &&
            json_array_size(elsewhere) < ROWS_MAX)
            json_array_append_new(elsewhere, json_integer(flow->src_port));
    }
    for (size_t i = 0; i < count; i++)
        json_array_append_new(senders, json_integer(ports[i]));
    result_observed(result, "paths",
                    json_pack("{so so}", "sharing_ports", senders, "other_ports", elsewhere));
}

static int source_ports_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct egress egress = egress_trace(state, result);

    judge(trial, &egress, result);
    tabulate(trial, egress.flows, egress.busiest, result);
    egress_observe_paths(&egress, result);
    return 0;
}

const struct measure measure_source_ports = TRANSITS_MEASURE("source_ports", source_ports_end);
