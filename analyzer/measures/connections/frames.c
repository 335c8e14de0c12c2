/* Hands each frame to all that follows its connection. */
#include "analyzer/base/opaque.h"
#include "analyzer/measures/connections/connections.h"
#include "analyzer/measures/connections/steady.h"

/* A run's own measures read its senders' reactions, so only a capture's are followed here. */
static void see_departure(struct connections *all, struct connection *c,
                          const struct source_trial *trial, const struct record *record,
                          uint64_t before_ns, bool broken)
{
    if ((broken || !c->reaction_idle) && record->flow < REACTIONS_MAX && !trial->plan)
        reaction_see_data(&all->readings, c, trial, before_ns, broken);
}

static void see_payload(struct connections *all, struct connection *c,
                        const struct source_trial *trial, const struct record *record)
{
    bool reverse = record->flags & RECORD_REVERSE, broken = c->pace.broken || !c->pace.host;
    const struct trace_flow *flow = &trial->flows[record->flow];
    uint64_t before_ns = c->pace.time_ns;

    all->pauses.data_frames++;
    if (pace_see(&c->pace, opaque(&all->hosts[reverse][reverse ? flow->receiver : flow->sender]),
                 record, trial->resolution_ns))
        see_departure(all, c, trial, record, before_ns, broken);
}

static void see_frame(struct connections *all, struct connection *c,
                      const struct source_trial *trial, const struct record *record)
{
    bool marked_later = trial->notes->flows[record->flow].marked_later;

    if (pauses_touch(&all->pauses, c))
        pauses_see_frame(&all->pauses, c, trial, record);
    if (connection_see(c, trial, record)) {
        pauses_see_loss(&all->pauses, c, c->nak.position);
        series_add(&all->chart.losses, record->time_ns, 1);
    }
    c->marked_later = record_is_ce(record) ? marked_later : c->marked_later;
    rate_chart_see_frame(&all->chart, record, record_is_data(record));
    if (record_is_data(record)) {
        if (roce_is(record->opcode, ROCE_HAS_PAYLOAD))
            see_payload(all, c, trial, record);
    } else if (record->opcode == ROCE_CNP && !(record->flags & RECORD_ICRC_BAD) && !trial->plan &&
               c->pace.reverse != (record->flags & RECORD_REVERSE)) {
        series_add(&all->chart.cnps, record->time_ns, 1);
        cnp_train_see(c, trial, record->time_ns);
        reaction_see_cnp(&all->readings, c, trial, record->time_ns);
    }
    steady_review(c, record, marked_later);
}

/* What see_frame() does, for a packet that steady_expects(). */
static void see_steady_frame(struct connections *all, struct connection *c,
                             const struct source_trial *trial, const struct record *record)
{
    uint64_t before_ns = c->pace.time_ns;

    steady_see(c, trial, record);
    rate_chart_see_frame(&all->chart, record, true);
    all->pauses.data_frames++;
    see_departure(all, c, trial, record, before_ns, false);
}

__attribute__((flatten)) int connections_records(void *state,
                                                 const struct source_trial *restrict trial,
                                                 const struct record *restrict records,
                                                 size_t count)
{
    struct connections *all = state;

    all->flow_count = trial->flow_count;
    for (const struct record *record = records; record < records + count; record++) {
        if (record->flow != FLOW_NONE) {
            struct connection *c = opaque(&all->rows[record->flow]);

            if (steady_expects(c, record) && !pauses_touch(&all->pauses, c))
                see_steady_frame(all, c, trial, record);
            else
                see_frame(all, c, trial, record);
        } else if (record->kind == RECORD_PAUSE) {
            rate_chart_see_hold(&all->chart, &all->pauses.of[record->port][record->opcode],
                                record->time_ns);
            pauses_see(&all->pauses, trial, record);
        }
    }
    return 0;
}
