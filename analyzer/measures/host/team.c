#include "analyzer/measures/host/team.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/plan/message.h"

enum seen {
    SEEN_CALL = 1 << 0,
    SEEN_RETURN = 1 << 1,
    SEEN_COMPLETION = 1 << 2,
    SEEN_ALL = SEEN_CALL | SEEN_RETURN | SEEN_COMPLETION
};

static void describe(struct team *team, const struct source_trial *trial,
                     const struct plan_group *group, uint32_t sender)
{
    const struct plan *plan = trial->plan;
    const struct flow_conf *conf = &group->conf;

    team->group = group;
    team->conf = conf;
    if (conf->senders > 1)
        snprintf(team->name.text, sizeof(team->name.text), "%.100s-%u", conf->name, sender);
    else
        snprintf(team->name.text, sizeof(team->name.text), "%.100s", conf->name);
    team->device = channel_device(trial, 2 * (size_t)(group->first_flow + sender * conf->qps) + 1);
    team->stop_ns = min_u64(conf->stop_ns, min_u64(trial->stop_ns, plan->duration_ns));
    team->start_ns = min_u64(conf->start_ns, team->stop_ns);
    team->message_bits = 8 * (double)plan_message_wire_bytes(plan, group);
    team->link_rate = (double)plan->link_bps / team->message_bits;
    team->offered_rate = (double)group->rate_bps / conf->senders / team->message_bits;
    if (!conf->open_loop)
        team->offered_rate = fmin(team->offered_rate, team->link_rate);
}

static int add_team(struct teams *teams, const struct plan_group *group, uint32_t sender)
{
    const struct plan_group *probe = &teams->trial->plan->groups[group->probe];
    struct team_flow *flows = &teams->flows[group->first_flow + sender * group->conf.qps];
    struct team *team = &teams->list[teams->count++];

    describe(team, teams->trial, group, sender);
    for (uint32_t qp = 0; group->probe && qp < probe->conf.qps; qp++)
        teams->flows[probe->first_flow + sender * probe->conf.qps + qp].team = team;
    for (uint32_t qp = 0; qp < group->conf.qps; qp++) {
        flows[qp].team = team;
        if (!(flows[qp].pending = calloc(2 * (size_t)group->conf.depth, sizeof(struct pending))))
            return -ENOMEM;
    }
    return 0;
}

int teams_open(struct teams *teams, const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    int rc = 0;

    *teams = (struct teams){ .trial = trial };
    if (!plan->worker_count || trial->flow_count != plan->flow_count)
        return 0;
    teams->list = calloc(plan->worker_count, sizeof(*teams->list));
    teams->flows = calloc(plan->flow_count, sizeof(*teams->flows));
    if (!teams->list || !teams->flows)
        return -ENOMEM;
    teams->flow_count = plan->flow_count;
    for (const struct plan_group *g = plan->groups; g < plan->groups + plan->group_count; g++)
        for (uint32_t s = 0; !rc && g->conf.workers && !g->conf.crowd && s < g->conf.senders; s++)
            rc = add_team(teams, g, s);
    return rc;
}

void teams_close(struct teams *teams)
{
    for (size_t i = 0; i < teams->flow_count; i++)
        free(teams->flows[i].pending);
    free(teams->flows);
    free(teams->list);
    *teams = (struct teams){ 0 };
}

/* Times that run backwards break an invariant, so they need only do no harm here. */
static uint64_t since(uint64_t later_ns, uint64_t earlier_ns)
{
    return later_ns - min_u64(later_ns, earlier_ns);
}

static void count_request(struct team *team, const struct pending *request)
{
    uint64_t post_ns = since(request->returned_ns, request->called_ns);
    uint64_t completion_ns = since(request->completed_ns, request->returned_ns);
    uint64_t slice = since(request->completed_ns, team->start_ns) /
                     max_u64((team->stop_ns - team->start_ns) / TEAM_SLICES, 1);

    layer_add(&team->layers[LAYER_QUEUE], since(request->waited_ns, post_ns));
    layer_add(&team->layers[LAYER_POST], post_ns);
    layer_add(&team->layers[LAYER_COMPLETION], completion_ns);
    layer_add(&team->layers[LAYER_TOTAL], request->waited_ns + completion_ns);
    if (request->flags & SUBMIT_SIGNALLED)
        layer_add(&team->signalled, completion_ns);
    if (slice < TEAM_SLICES)
        team->slices[slice]++;
    team->held += (request->flags & SUBMIT_HELD) != 0;
    team->last_completion_ns = max_u64(team->last_completion_ns, request->completed_ns);
}

static void take_return(struct team *team, struct pending *request, const struct record *record)
{
    uint64_t batch = min_u64(max_u64(record->wire_bytes, 1), SCENARIO_BATCH_MAX);

    request->seen |= SEEN_RETURN;
    request->returned_ns = record->time_ns;
    request->waited_ns = record->aux;
    request->flags = record->opcode;
    team->posted++;
    team->in_calls_of[batch]++;
    if (request->seen & SEEN_CALL)
        team->posting_ns += (double)since(record->time_ns, request->called_ns) / (double)batch;
}

static void take_step(struct team_flow *flow, const struct record *record)
{
    struct pending *request = team_pending(flow, record->psn);

    if (request->message != record->psn)
        request->seen = 0;
    request->message = record->psn;
    if (record->kind == RECORD_SUBMIT) {
        take_return(flow->team, request, record);
    } else if (record->opcode == VERBS_POSTED) {
        request->seen |= SEEN_CALL;
        request->called_ns = record->time_ns;
    } else if (record->syndrome) {
        flow->team->failed++;
    } else {
        request->seen |= SEEN_COMPLETION;
        request->completed_ns = record->time_ns;
    }
    if (request->seen != SEEN_ALL)
        return;
    count_request(flow->team, request);
    request->seen = 0;
}

void teams_take(struct teams *teams, const struct record *record)
{
    struct team_flow *flow = record->flow < teams->flow_count ? &teams->flows[record->flow] : NULL;

    if (!flow || !flow->team)
        return;
    if (record->kind == RECORD_SENT || record->kind == RECORD_RECEIVED)
        wire_take(teams->trial, flow, record);
    else if (flow->pending && (record->kind == RECORD_SUBMIT ||
                               (record->kind == RECORD_VERBS && record->opcode != VERBS_RECEIVED)))
        take_step(flow, record);
}

void teams_settle(struct teams *teams)
{
    for (struct team *team = teams->list; team < teams->list + teams->count; team++) {
        for (uint64_t size = 1; size <= SCENARIO_BATCH_MAX; size++)
            for (uint64_t calls = team->in_calls_of[size] / size; calls; calls--)
                layer_add(&team->layers[LAYER_BATCH], size);
        wire_settle(teams, team);
    }
}

/* From its start to its stop, or to its last completion if that is later. */
static double team_span_ns(const struct team *team)
{
    bool ran_out = team->conf->messages && team->posted >= team->conf->messages * team->conf->qps;
    uint64_t end_ns = max_u64(team->last_completion_ns, ran_out ? 0 : team->stop_ns);

    return (double)max_u64(since(end_ns, team->start_ns), 1);
}

struct estimate team_rate(const struct team *team)
{
    double completed = (double)team_completed(team), rate = completed * 1e9 / team_span_ns(team);
    double slice_ns = (double)max_u64(team->stop_ns - team->start_ns, 1) / TEAM_SLICES;
    struct running slices = { 0 };

    for (size_t i = 0; i < TEAM_SLICES && (double)(i + 1) * slice_ns <= team_span_ns(team); i++)
        running_add(&slices, (double)team->slices[i] * 1e9 / slice_ns);

    double margin = fmax(running_margin(&slices), rate / fmax(completed, 1));

    return (struct estimate){ rate, fmax(rate - margin, 0),
                              fmin(rate + margin, fmax(team->link_rate, rate)) };
}

double team_offered(const struct team *team)
{
    double offered = team->offered_rate * (double)(team->stop_ns - team->start_ns) / 1e9;

    return team->conf->messages ? fmin(offered, (double)(team->conf->messages * team->conf->qps))
                                : offered;
}

double team_busy(const struct team *team)
{
    return team->posting_ns / team->conf->workers / team_span_ns(team);
}
