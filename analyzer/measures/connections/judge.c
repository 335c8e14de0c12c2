/* Sets the connections beside each other, and applies the rules. */
#include "analyzer/measures/connections/connections.h"

/* Of a connection's bytes, that another sender must send its receiver. */
#define INCAST_SHARE 0.05

static uint64_t troubles(const struct connection *c)
{
    return c->counts.naks + c->counts.timeouts + c->counts.rnr_naks + c->counts.icrc_bad;
}

static int most_harmed_first(const void *first, const void *second)
{
    const struct connection *a = *(struct connection *const *)first,
                            *b = *(struct connection *const *)second;

    if (a->harm != b->harm)
        return a->harm > b->harm ? -1 : 1;
    if (troubles(a) != troubles(b))
        return troubles(a) > troubles(b) ? -1 : 1;
    if (a->counts.data_bytes != b->counts.data_bytes)
        return a->counts.data_bytes > b->counts.data_bytes ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static struct connection *link_in_order(struct connections *all, size_t count)
{
    g_autofree struct connection **order = g_new0(struct connection *, count + 1);

    for (size_t i = 0; i < count; i++)
        order[i] = &all->rows[i];
    qsort(order, count, sizeof(struct connection *), most_harmed_first);
    for (size_t i = 0; i < count; i++)
        order[i]->next = order[i + 1];
    return order[0];
}

static void note_sender(const struct connection *busiest[2], const struct connection *c)
{
    bool rival = busiest[0] && busiest[0]->pace.host != c->pace.host;

    if (!busiest[0] || c->pace.bytes > busiest[0]->pace.bytes) {
        busiest[1] = rival ? busiest[0] : busiest[1];
        busiest[0] = c;
    } else if (rival && (!busiest[1] || c->pace.bytes > busiest[1]->pace.bytes)) {
        busiest[1] = c;
    }
}

/* Of the end that takes its data. READ responses go to the requester. */
static struct end_totals *sink_of(const struct connection *c)
{
    return c->pace.reverse ? c->requester : c->responder;
}

static bool shares_receiver(const struct connection *c)
{
    const struct connection **busiest = sink_of(c)->busiest;
    const struct connection *rival = busiest[busiest[0]->pace.host == c->pace.host];

    return rival && (double)rival->pace.bytes >= INCAST_SHARE * (double)c->pace.bytes &&
           rival->first_ns < c->last_data_ns && c->first_ns < rival->last_data_ns;
}

static void add_to_ends(const struct connection *c)
{
    struct end_totals *requester = c->requester, *responder = c->responder;

    requester->naks += c->conduct.naks;
    requester->breaches += c->conduct.skipped + c->conduct.rewound + c->conduct.ignored;
    requester->rewinds += c->conduct.rewound;
    requester->timeouts += c->counts.timeouts;
    responder->naks += c->conduct.naks;
    responder->breaches += c->conduct.repeated_naks;
    responder->losses += excess_u64(c->counts.losses, c->ladder.rungs);
    responder->reply_ns = max_u64(responder->reply_ns, c->reply_ns);
    responder->answers |= connection_has_replies(c);
    responder->answers_large |= c->used.started && c->acknowledged >= c->first_large;
    responder->sends_cnp |= c->counts.frames[PACKET_CNP] > 0;
    responder->echoes_marks |= c->notes->echoes_marks;
    note_sender(sink_of(c)->busiest, c);
}

/* A scenario numbers its senders and receivers, and need not begin at 0. */
static size_t count_ends(const struct source_trial *trial)
{
    size_t count = 0;

    for (size_t i = 0; i < trial->flow_count; i++)
        count = max_u64(count, max_u64(trial->flows[i].sender, trial->flows[i].receiver) + 1);
    return count;
}

void connections_settle(struct connections *all, const struct source_trial *trial)
{
    struct connection *end = all->rows + trial->flow_count;
    struct end_totals *requesters = TRIAL_ARRAY(struct end_totals, count_ends(trial));
    struct end_totals *responders = TRIAL_ARRAY(struct end_totals, count_ends(trial));
    bool any_cnp = false;

    for (struct connection *c = all->rows; c < end; c++) {
        c->index = (size_t)(c - all->rows);
        c->flow = &trial->flows[c->index];
        c->notes = &trial->notes->flows[c->index];
        c->requester = &requesters[c->flow->sender];
        c->responder = &responders[c->flow->receiver];
        connection_end(c, trial);
        reaction_end(&all->readings, c, trial);
        add_to_ends(c);
        any_cnp |= c->responder->sends_cnp;
        all->pauses.peak_bps = fmax(all->pauses.peak_bps, pace_top_bps(&c->pace));
    }
    for (struct connection *c = all->rows; c < end; c++) {
        c->receiver_lacks_cnps = any_cnp && !c->responder->sends_cnp && !c->responder->echoes_marks;
        c->shares_receiver = shares_receiver(c);
    }
}

const struct connection *connections_judge(struct connections *all, bool injected,
                                           struct result *result)
{
    struct judgement judgement = { .result = result,
                                   .trial = result->trial,
                                   .list = link_in_order(all, result->trial->flow_count),
                                   .pauses = &all->pauses,
                                   .injected = injected };

    /* A run's own measures judge its NICs: they know the stimulus and the QPs' settings. */
    if (!result->trial->plan)
        judge_ignored_cnps(&judgement);
    judge_pauses(&judgement);
    if (!result->trial->plan)
        judge_ends(&judgement);
    judge_headroom(&judgement);
    judge_outages(&judgement);
    judge_losses(&judgement);
    judge_standstills(&judgement);
    /* A scenario sets its flows' speeds. */
    if (!result->trial->plan || result->asked)
        judge_speeds(&judgement);
    judgement_write(&judgement);
    return link_in_order(all, result->trial->flow_count);
}
