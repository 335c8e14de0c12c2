#include "analyzer/measures/host/worker_group.h"

enum seen {
    SEEN_CALL = 1 << 0,
    SEEN_RETURN = 1 << 1,
    SEEN_COMPLETION = 1 << 2,
    SEEN_ALL = SEEN_CALL | SEEN_RETURN | SEEN_COMPLETION
};

static struct worker_group *new_group(const struct source_trial *trial, uint32_t index,
                                      uint32_t sender)
{
    const struct plan *plan = trial->plan;
    const struct plan_group *flows = &plan->groups[index];
    const struct flow_conf *conf = &flows->conf;
    struct worker_group *group = TRIAL_ARRAY(struct worker_group, 1);

    group->conf = *conf;
    group->rate_bps = flows->rate_bps;
    group->flows_index = index;
    group->message_packets = flows->message_packets;
    group->name = conf->senders > 1 ? textf("%s-%u", conf->name, sender) : textf("%s", conf->name);
    group->device = channel_name(trial, 2 * (size_t)(flows->first_flow + sender * conf->qps) + 1);
    group->stop_ns = min_u64(conf->stop_ns, min_u64(trial->stop_ns, plan->duration_ns));
    group->start_ns = min_u64(conf->start_ns, group->stop_ns);
    group->message_bits = 8 * (double)plan_message_wire_bytes(plan, flows);
    group->link_rate = (double)plan->link_bps / group->message_bits;
    group->offered_rate = (double)flows->rate_bps / conf->senders / group->message_bits;
    if (!conf->open_loop)
        group->offered_rate = fmin(group->offered_rate, group->link_rate);
    return group;
}

/* Gives the group one sender's QPs, and the probes of their path. */
static void assign_flows(struct worker_groups *groups, struct worker_group *group, uint32_t sender)
{
    const struct plan_group *own = &groups->trial->plan->groups[group->flows_index];
    const struct plan_group *probe = &groups->trial->plan->groups[own->probe];

    for (uint32_t qp = 0; own->probe && qp < probe->conf.qps; qp++)
        groups->flows[probe->first_flow + sender * probe->conf.qps + qp].group = group;
    for (uint32_t qp = 0; qp < own->conf.qps; qp++)
        groups->flows[own->first_flow + sender * own->conf.qps + qp] =
            (struct worker_flow){ .group = group,
                                  .pending = TRIAL_ARRAY(struct pending_message,
                                                         2 * (size_t)own->conf.depth) };
}

void worker_groups_open(struct worker_groups *groups, const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    struct worker_group **end = &groups->list;

    *groups = (struct worker_groups){ .trial = trial };
    if (!plan->worker_count || trial->flow_count != plan->flow_count)
        return;
    groups->flows = TRIAL_ARRAY(struct worker_flow, plan->flow_count);
    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct flow_conf *conf = &plan->groups[i].conf;

        for (uint32_t sender = 0; conf->workers && !conf->crowd && sender < conf->senders;
             sender++) {
            *end = new_group(trial, i, sender);
            assign_flows(groups, *end, sender);
            end = &(*end)->next;
        }
    }
}

static void count_request(struct worker_group *group, const struct pending_message *request)
{
    uint64_t post_ns = excess_u64(request->returned_ns, request->called_ns);
    uint64_t completion_ns = excess_u64(request->completed_ns, request->returned_ns);
    uint64_t slice = excess_u64(request->completed_ns, group->start_ns) /
                     max_u64((group->stop_ns - group->start_ns) / RATE_SLICES, 1);

    layer_add(&group->layers[LAYER_QUEUE], excess_u64(request->waited_ns, post_ns));
    layer_add(&group->layers[LAYER_POST], post_ns);
    layer_add(&group->layers[LAYER_COMPLETION], completion_ns);
    layer_add(&group->layers[LAYER_TOTAL], request->waited_ns + completion_ns);
    if (request->flags & SUBMIT_SIGNALLED)
        layer_add(&group->signalled, completion_ns);
    if (slice < RATE_SLICES)
        group->slices[slice]++;
    group->completed++;
    group->held += (request->flags & SUBMIT_HELD) != 0;
    group->last_completion_ns = max_u64(group->last_completion_ns, request->completed_ns);
}

static void take_return(struct worker_group *group, struct pending_message *request,
                        const struct record *record)
{
    uint64_t batch = min_u64(max_u64(record->wire_bytes, 1), SCENARIO_BATCH_MAX);

    request->seen |= SEEN_RETURN;
    request->returned_ns = record->time_ns;
    request->waited_ns = record->aux;
    request->flags = record->opcode;
    group->posted++;
    group->in_calls_of[batch]++;
    if (request->seen & SEEN_CALL)
        group->posting_ns +=
            (double)excess_u64(record->time_ns, request->called_ns) / (double)batch;
}

static void take_step(struct worker_flow *flow, const struct record *record)
{
    struct pending_message *request = pending_message(flow, record->psn);

    if (request->message != record->psn)
        request->seen = 0;
    request->message = record->psn;
    if (record->kind == RECORD_SUBMIT) {
        take_return(flow->group, request, record);
    } else if (record->opcode == VERBS_POSTED) {
        request->seen |= SEEN_CALL;
        request->called_ns = record->time_ns;
    } else if (record->syndrome) {
        flow->group->failed++;
    } else {
        request->seen |= SEEN_COMPLETION;
        request->completed_ns = record->time_ns;
    }
    if (request->seen != SEEN_ALL)
        return;
    count_request(flow->group, request);
    request->seen = 0;
}

void worker_groups_take(struct worker_groups *groups, const struct record *records, size_t count)
{
    for (const struct record *record = records; groups->list && record < records + count;
         record++) {
        struct worker_flow *flow = record->flow == FLOW_NONE ? NULL : &groups->flows[record->flow];

        if (!flow || !flow->group)
            continue;
        if (record->kind == RECORD_SENT || record->kind == RECORD_RECEIVED)
            wire_take(groups->trial, flow, record);
        else if (flow->pending &&
                 (record->kind == RECORD_SUBMIT ||
                  (record->kind == RECORD_VERBS && record->opcode != VERBS_RECEIVED)))
            take_step(flow, record);
    }
}

static struct estimate completion_rate(const struct worker_group *group, double span_ns)
{
    double completed = (double)group->completed, rate = completed * 1e9 / span_ns;
    double slice_ns = (double)max_u64(group->stop_ns - group->start_ns, 1) / RATE_SLICES;
    struct running slices = { 0 };

    for (size_t i = 0; i < RATE_SLICES && (double)(i + 1) * slice_ns <= span_ns; i++)
        running_add(&slices, (double)group->slices[i] * 1e9 / slice_ns);

    double margin = fmax(running_margin(&slices), rate / fmax(completed, 1));

    return (struct estimate){ rate, fmax(rate - margin, 0),
                              fmin(rate + margin, fmax(group->link_rate, rate)) };
}

void worker_groups_settle(struct worker_groups *groups)
{
    EACH (group, groups->list) {
        uint64_t limit = group->conf.messages * group->conf.qps;
        bool ran_out = limit && group->posted >= limit;
        /* It ran until its stop, or until its last completion if that is later. */
        uint64_t end_ns = max_u64(group->last_completion_ns, ran_out ? 0 : group->stop_ns);
        double span_ns = (double)max_u64(excess_u64(end_ns, group->start_ns), 1);
        double offered = group->offered_rate * (double)(group->stop_ns - group->start_ns) / 1e9;

        group->rate = completion_rate(group, span_ns);
        group->offered = limit ? fmin(offered, (double)limit) : offered;
        group->busy_share = group->posting_ns / group->conf.workers / span_ns;
        for (uint64_t size = 1; size <= SCENARIO_BATCH_MAX; size++)
            for (uint64_t calls = group->in_calls_of[size] / size; calls; calls--)
                layer_add(&group->layers[LAYER_BATCH], size);
        wire_settle(groups, group);
    }
}

bool differ_only_in(const struct worker_group *a, const struct worker_group *b, unsigned varied)
{
    const struct flow_conf *x = &a->conf, *y = &b->conf;
    bool same_loop = x->open_loop == y->open_loop && x->depth == y->depth;
    bool same_batching = x->batch == y->batch && x->signal_every == y->signal_every;

    return a != b && text_is(a->device, b->device) && x->verb == y->verb &&
           x->message_bytes == y->message_bytes && x->dscp == y->dscp &&
           a->rate_bps == b->rate_bps && x->senders == y->senders &&
           (varied & VARY_WORKERS || (x->workers == y->workers && x->qps == y->qps)) &&
           (varied & VARY_BATCHING || same_batching) && (varied & VARY_LOOP || same_loop);
}
