/* What a workload's requests came to: a collective's step time, or a replay beside its original. */
#include <inttypes.h>

#include "analyzer/core/measure.h"
#include "analyzer/measures/application/job.h"
#include "common/plan/collective.h"
#include "common/plan/workload.h"
#include "common/util/array.h"

#define CURVES_MAX 16U
#define BINS_MIN 64U

struct played_flow {
    uint64_t completed, own_ns;
    bool awaits_peer;
};

struct played_step {
    uint32_t flows; /* that have completed it */
    uint64_t end_ns;
};

struct played {
    struct job job; /* its ranks are the nodes */
    struct request_cursor *posts, *completions;
    struct played_flow *flows;
    struct played_step *steps;
    uint32_t step_requests; /* of a flow; 0 without a collective */
    uint64_t first_ns, last_ns;
    struct series curves[CURVES_MAX];
};

static int played_begin(void *state, const struct source_trial *trial)
{
    const struct workload_conf *workload = &trial->scenario->workload;
    const struct plan *plan = trial->plan;
    struct played *played = state;

    if (!plan->workload.request_count || trial->flow_count != plan->flow_count)
        return 0;
    job_open(&played->job);
    g_ptr_array_set_size(played->job.nodes, (int)plan->workload.node_count);
    g_array_set_size(played->job.ranks, plan->workload.node_count);
    for (size_t channel = 0; channel < 2 * (size_t)plan->flow_count; channel++) {
        uint32_t node = channel_end(trial, channel)->number;
        struct job_rank *rank = job_rank(&played->job, node);

        if (rank->name)
            continue;
        *rank = (struct job_rank){ .name = channel_name(trial, channel), .node = node };
        if (trial->testbed->kind == TESTBED_LAB) /* where one NIC plays them all */
            rank->name = textf("%s as node %u", rank->name, node);
        played->job.nodes->pdata[node] = (void *)rank->name;
    }
    played->posts = TRIAL_ARRAY(struct request_cursor, plan->flow_count);
    played->completions = TRIAL_ARRAY(struct request_cursor, plan->flow_count);
    played->flows = TRIAL_ARRAY(struct played_flow, plan->flow_count);
    played->steps = TRIAL_ARRAY(struct played_step, workload->steps);
    played->first_ns = TIME_NEVER;
    if (workload->collective)
        played->step_requests =
            collective_step_requests(workload->collective, plan->workload.node_count);
    workload_rewind(plan, played->posts);
    workload_rewind(plan, played->completions);
    return 0;
}

static void take_completion(struct played *played, const struct record *step,
                            const struct request_conf *request, struct job_pair *pair)
{
    struct played_flow *flow = &played->flows[step->flow];
    struct job *job = &played->job;
    uint64_t posted_ns = excess_u64(step->time_ns, step->aux);

    if (step->syndrome) {
        job_fail(job, job_rank(job, pair->rank)->name, pair->rank, step->syndrome);
        return;
    }
    pair->watched_ns +=
        (double)job_pair_complete(pair, posted_ns, step->time_ns, 1, request->bytes);
    job->qps += !flow->completed++;
    job->requests++;
    job->bytes += request->bytes;
    job->by_verb[request->verb]++;
    played->last_ns = job_rank(job, pair->rank)->last_ns = step->time_ns;
    if (pair->from < CURVES_MAX)
        series_spread(&played->curves[pair->from], posted_ns, step->time_ns, request->bytes);
    if (played->step_requests && flow->completed % played->step_requests == 0) {
        struct played_step *ended = &played->steps[flow->completed / played->step_requests - 1];

        *ended = (struct played_step){ ended->flows + 1, step->time_ns };
    }
}

static void take_post(struct played *played, const struct record *step,
                      const struct request_conf *request, struct job_pair *pair)
{
    struct played_flow *flow = &played->flows[step->flow];
    struct job_rank *rank = job_rank(&played->job, pair->rank);

    job_pair_post(pair, step->time_ns, request->bytes);
    rank->first_ns = rank->requests++ ? rank->first_ns : step->time_ns;
    rank->last_ns = step->time_ns;
    played->first_ns = min_u64(played->first_ns, step->time_ns);
    flow->own_ns += step->psn ? max_u64(request->gap_ns, request->reaction_ns) : 0;
    flow->awaits_peer |= request->waits[WAIT_RECEIVED].count > 0;
}

static int played_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct played *played = state;

    for (const struct record *step = records; played->flows && step < records + count; step++) {
        if (step->kind != RECORD_VERBS || step->opcode == VERBS_RECEIVED || step->flow == FLOW_NONE)
            continue;

        bool is_post = step->opcode == VERBS_POSTED;
        struct request_cursor *cursor =
            &(is_post ? played->posts : played->completions)[step->flow];
        const struct request_conf *request = cursor->request;
        const struct plan_end *ends = trial->plan->flows[step->flow].end;

        if (!request)
            continue;

        bool reads = request->verb == REQUEST_READ;

        (is_post ? take_post : take_completion)(
            played, step, request,
            job_pair(&played->job, ends->number, ends[reads].number, ends[!reads].number));
        workload_advance(trial->plan, cursor);
    }
    return 0;
}

/* A node's own time is the pauses of its requests. It waits for the rest. */
static void settle_ranks(struct played *played, const struct plan *plan)
{
    struct played_flow *nodes = TRIAL_ARRAY(struct played_flow, plan->workload.node_count);

    for (uint32_t i = 0; i < plan->flow_count; i++) {
        struct played_flow *node = &nodes[plan->flows[i].end[SIDE_REQUESTER].number];

        node->own_ns = max_u64(node->own_ns, played->flows[i].own_ns);
        node->awaits_peer |= played->flows[i].awaits_peer;
    }
    for (uint32_t i = 0; i < plan->workload.node_count; i++) {
        struct job_rank *rank = job_rank(&played->job, i);

        rank->thread_ns = (double)(rank->last_ns - rank->first_ns);
        *(nodes[i].awaits_peer ? &rank->peer_ns : &rank->completion_ns) =
            fmax(rank->thread_ns - (double)nodes[i].own_ns, 0);
    }
}

static struct estimate over(double amount, struct estimate time_ns)
{
    return (struct estimate){ round(amount / time_ns.value), floor(amount / time_ns.high),
                              ceil(amount / time_ns.low) };
}

static void report_steps(const struct played *played, const struct source_trial *trial,
                         struct result *result)
{
    const struct workload_conf *workload = &trial->scenario->workload;
    uint32_t ranks = trial->plan->workload.node_count;
    struct topic topic = { "collective.step_time", "ns", "the mean time of a step, less its pause",
                           NULL };
    double bits = 8e9 * (double)workload->size_bytes, from_ns = (double)played->first_ns;
    double least_ns = INFINITY, most_ns = 0;
    struct running times = { 0 };

    for (uint32_t i = 0; i < workload->steps && played->steps[i].flows == trial->plan->flow_count;
         i++) {
        double step_ns = fmax((double)played->steps[i].end_ns - from_ns, 1);

        running_add(&times, step_ns);
        least_ns = fmin(least_ns, step_ns);
        most_ns = fmax(most_ns, step_ns);
        from_ns = (double)(played->steps[i].end_ns + workload->compute_ns);
    }
    if (!times.count) {
        result_undetermined(result, topic, "no step completed");
        return;
    }

    struct estimate step_ns = { round(times.mean),
                                floor(fmax(times.mean - running_margin(&times), least_ns)),
                                ceil(fmin(times.mean + running_margin(&times), most_ns)) };
    struct estimate bus = over(bits * collective_bus_factor(workload->collective, ranks), step_ns);

    result_figure(result, topic, step_ns);
    result_figure(result,
                  (struct topic){ "collective.algorithm_bandwidth", "bit/s",
                                  "the size over the step time", NULL },
                  over(bits, step_ns));
    result_figure(result,
                  (struct topic){ "collective.bus_bandwidth", "bit/s",
                                  "what that asks of each link, as nccl-tests defines it", NULL },
                  bus);
    result_headline(result,
                    textf("a step of %u ranks takes %s, at a bus bandwidth of %s (%.4g GB/s)",
                          ranks, quantity(step_ns.value, "ns"), quantity(bus.value, "bit/s"),
                          bus.value / 8e9));
}

static void tabulate_nodes(const struct played *played, const struct workload_conf *workload,
                           struct result *result)
{
    const struct job *job = &played->job;
    json_t *rows = result_table(result, "The replay beside the original",
                                json_pack("[[ss][ss][ss][ss][ss][ss]]", "node", "", "played by", "",
                                          "took then", "ns", "now", "ns", "mean completion then",
                                          "ns", "now", "ns"));

    for (uint32_t i = 0; i < MIN(workload->node_count, job->ranks->len); i++) {
        const struct node_conf *node = &workload->nodes[i];
        const struct job_rank *rank = job_rank(job, i);
        double took_ns = 0, completions = 0;

        EACH_IN (const struct job_pair, pair, job->pairs) {
            took_ns += pair->rank == i ? pair->took_ns : 0;
            completions += pair->rank == i ? (double)pair->service_ns.count : 0;
        }
        json_array_append_new(
            rows, json_pack("[ss? oooo]", node->name, rank->name,
                            number_json(node->took_ns ? (double)node->took_ns : NAN),
                            number_json(rank->requests ? rank->thread_ns : NAN),
                            number_json(node->completion_ns ? (double)node->completion_ns : NAN),
                            number_json(round(took_ns / completions))));
    }
}

static void report_exact(struct result *result, struct topic topic, double value)
{
    result_figure(result, topic, estimate_around(round(value), 0));
}

/* Returns a clause on whether the symptom came back. */
static const char *compare(const struct played *played, const struct source_trial *trial,
                           const struct job_symptom *symptom, struct result *result)
{
    static const char *const nouns[] = { "", "slow path", "late rank", "failing requests" };
    const struct workload_conf *workload = &trial->scenario->workload;
    double then_ns = (double)workload->original.duration_ns,
           tolerance = 1 + trial->testbed->tolerance;
    double now_ns = (double)(played->last_ns - played->first_ns),
           bits = 8e9 * (double)played->job.bytes;
    uint32_t node = workload->original.node;
    const char *times =
        textf("%s, against %s in the original", quantity(now_ns, "ns"), quantity(then_ns, "ns"));
    struct topic topic = { "replay.symptom_came_back", "", "the original's symptom showed again",
                           NULL };
    uint32_t peer = workload->original.peer;
    bool again = (int)symptom->kind == workload->original.symptom &&
                 (symptom->node == node || symptom->other == node || symptom->node == peer ||
                  symptom->other == peer);

    report_exact(result,
                 (struct topic){ "replay.rate", "bit/s", "the payload over the time", NULL },
                 bits / now_ns);
    report_exact(
        result, (struct topic){ "replay.original_rate", "bit/s", "the same in the original", NULL },
        bits / then_ns);
    if (!again && trial->counts[COUNTER_LIMIT_HOLDS] && now_ns > tolerance * then_ns) {
        result_undetermined(result, topic, "limits.rate held the replay back");
        if (workload->original.symptom)
            result_undecided(result,
                             "limits.rate held the replay back, which can hide the symptom");
        return textf("limits.rate held the replay to %s", times);
    }
    if (!workload->original.symptom)
        return textf(now_ns > tolerance * then_ns ? "the replay was slower: it took %s"
                     : tolerance * now_ns < then_ns
                         ? "the original's slowness did not come back: "
                           "the replay took %s"
                         : "the replay ran as the original did: it took %s",
                     times);
    result_flag(result, topic, again);
    if (again)
        return symptom->kind == WORKLOAD_LATE_HOST
                   ? "the symptom came back, because the replay keeps each rank's pauses"
                   : "the symptom came back";
    return textf("the original's %s at %s did not come back; the replay took %s",
                 nouns[workload->original.symptom],
                 node < workload->node_count ? workload->nodes[node].name : "a node", times);
}

static void draw(struct played *played, struct result *result)
{
    json_t *chart =
        chart_add(result, "Rate of each node",
                  "Payload that left it, spread from each post to its completion; at "
                  "most 16 are drawn.",
                  (struct axis){ "time", "ns", false }, (struct axis){ "rate", "bit/s", false });

    for (guint i = 0; i < MIN(played->job.nodes->len, CURVES_MAX); i++) {
        if (!played->curves[i].total)
            continue;
        series_fit(&played->curves[i], played->last_ns, played->last_ns / BINS_MIN);
        chart_rate(chart, played->job.nodes->pdata[i], &played->curves[i], played->last_ns, 8);
    }
}

/* As a symptom with its figure, which a diagnosis explains and a twin repeats. */
static void report_slowness(const struct played *played, const struct job_symptom *symptom,
                            bool finished, struct result *result)
{
    const struct symptom *slow = &symptoms[SYMPTOM_SLOW];
    struct topic topic = { slow->key, "", "a path holds the workload back, or its requests fail",
                           NULL };
    bool shown = symptom->kind == WORKLOAD_SLOW_PATH || symptom->kind == WORKLOAD_ERRORS;
    double senders = 0;

    for (guint i = 0; i < played->job.ranks->len; i++)
        senders += job_rank(&played->job, i)->requests > 0;
    if (played->job.requests)
        report_exact(
            result,
            (struct topic){ slow->figure, slow->unit, "the payload of a node that posts", NULL },
            8e9 * (double)played->job.bytes / senders /
                (double)max_u64(played->last_ns - played->first_ns, 1));
    if (shown || finished)
        result_flag(result, topic, shown);
    else
        result_undetermined(result, topic, "the workload did not finish");
}

static void report_unfinished(const struct played *played, const struct source_trial *trial,
                              uint64_t planned, struct result *result)
{
    const char *count = textf(
        "%" PRIu64 " of the workload's %" PRIu64 " requests completed in %s", played->job.requests,
        planned, quantity((double)min_u64(trial->stop_ns, trial->plan->duration_ns), "ns"));

    result_undecided(result,
                     textf("only %s; raise duration, and limits.duration if it binds", count));
    if (result->findings) /* which then make the verdict */
        result_warning(result, textf("Only %s.", count));
}

static int played_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct workload_conf *workload = &trial->scenario->workload;
    struct played *played = state;
    uint64_t planned = 0;

    if (!played->flows)
        return 0;
    result->asked = true; /* a workload has no other purpose */
    for (uint32_t i = 0; i < trial->plan->workload.request_count; i++)
        planned += trial->plan->requests[i].count;
    settle_ranks(played, trial->plan);

    /* A rank whose peer was left out keeps its waits as pauses, and would seem late. */
    struct job_symptom symptom = job_find_symptom(
        &played->job, workload->original.symptom == WORKLOAD_LATE_HOST && !trial->searched);
    bool finished = played->job.requests == planned;
    const char *clause = NULL;

    if (workload->original.duration_ns)
        tabulate_nodes(played, workload, result);
    member_set_count(job_report(&played->job, result), "planned", planned);
    draw(played, result);
    if (played->step_requests)
        report_steps(played, trial, result);
    if (workload->original.duration_ns && finished)
        clause = compare(played, trial, &symptom, result);
    report_slowness(played, &symptom, finished, result);
    if (*workload->original.left_out)
        result_warning(result, textf("%s", workload->original.left_out));
    if (symptom.kind && result_finding(result, symptom.finding) && clause && !trial->searched)
        result->preface = textf("%s; ", clause);
    if (!finished)
        report_unfinished(played, trial, planned, result);
    result_headline(result,
                    clause ? clause
                           : textf("%" PRIu64 " requests took %s", planned,
                                   quantity((double)(played->last_ns - played->first_ns), "ns")));
    return 0;
}

static int played_leave(void *state)
{
    job_close(&((struct played *)state)->job);
    return 0;
}

const struct measure measure_workload = {
    .name = "workload",
    .always = true,
    .per_trial = true,
    .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED,
    .state_bytes = sizeof(struct played),
    .begin_trial = played_begin,
    .records = played_records,
    .end_trial = played_end,
    .leave_trial = played_leave,
};
