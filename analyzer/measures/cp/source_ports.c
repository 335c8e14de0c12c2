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
static void judge(const struct source_trial *trial, const struct queue_use *flows, uint32_t busiest,
                  struct result *result)
{
    unsigned shared = 0, apart = 0;
    uint64_t overtaken = 0;

    for (size_t i = 0; i < trial->flow_count; i++) {
        overtaken += flows[i].overtaken;
        if (i == busiest || trial->flows[i].sender != trial->flows[busiest].sender)
            continue;
        shared += flows[i].queue == QUEUE_SHARED;
        apart += flows[i].queue == QUEUE_APART;
    }
    if (!shared && !apart) {
        result_undetermined(result, several, EGRESS_NO_QUEUE);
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

static int source_ports_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct egress egress = egress_trace(state, result);
    uint32_t busiest;
    g_autofree struct queue_use *flows = shared_queue_find(state, &egress, &busiest);

    judge(trial, flows, busiest, result);
    tabulate(trial, flows, busiest, result);
    return 0;
}

const struct measure measure_source_ports = TRANSITS_MEASURE("source_ports", source_ports_end);
