/* Each QP's rate over time as CSV, from a run, a capture or an application's trace. */
#include <errno.h>
#include <inttypes.h>

#include "analyzer/core/judged.h"
#include "analyzer/export/export.h"
#include "analyzer/export/rate_table.h"
#include "analyzer/source/calls/calls.h"
#include "analyzer/source/channel.h"
#include "common/plan/workload.h"
#include "common/trace/bin.h"
#include "common/util/array.h"

/* Where a channel's data is counted: as near to its arrival as the trial shows it. */
enum counted {
    COUNTED_RECEIVED,
    COUNTED_SENT,
    COUNTED_COMPLETED,
    COUNTED_CAPTURED
};

static const char *const counted_names[] = { "received", "sent", "completed", "captured" };

struct trial_rates {
    const struct source_trial *trial;
    struct rate_table table;         /* its series are the channels */
    struct request_cursor *requests; /* by flow, in a workload: the next to complete */
    bool lacks_records;
};

static enum counted counted_on(const struct source_trial *trial, size_t channel)
{
    if (!trial->plan)
        return COUNTED_CAPTURED;
    if (channel_end(trial, channel)->emulated)
        return COUNTED_RECEIVED;
    return channel_end(trial, channel ^ 1)->emulated ? COUNTED_SENT : COUNTED_COMPLETED;
}

static void take_completion(struct trial_rates *rates, const struct record *step)
{
    const struct plan *plan = rates->trial->plan;
    struct request_cursor *cursor = rates->requests ? &rates->requests[step->flow] : NULL;
    uint64_t bytes = judged_conf(rates->trial, step->flow)->message_bytes;
    bool reads = judged_conf(rates->trial, step->flow)->verb == ROCE_VERB_READ;

    if (cursor && cursor->request) {
        bytes = cursor->request->bytes;
        reads = cursor->request->verb == REQUEST_READ;
        workload_advance(plan, cursor);
    }
    size_t channel = 2 * (size_t)step->flow + reads;

    if (!step->syndrome && counted_on(rates->trial, channel) == COUNTED_COMPLETED)
        rate_table_add(&rates->table, channel, step->time_ns, bytes);
}

static void take_record(struct trial_rates *rates, const struct record *record)
{
    rates->lacks_records |= record->kind == RECORD_GAP;
    if (record->flow == FLOW_NONE)
        return;
    if (record->kind == RECORD_VERBS && record->opcode == VERBS_COMPLETED)
        take_completion(rates, record);
    else if (record_holds_frames(record) && record_is_data(record) &&
             roce_is(record->opcode, ROCE_HAS_PAYLOAD) &&
             record_was_sent(record) ==
                 (counted_on(rates->trial, record_channel(record)) == COUNTED_SENT))
        rate_table_add(&rates->table, record_channel(record), record->time_ns,
                       record_bytes(record));
}

/* A run's QP that moved nothing has rows too, in the direction that its data was to take. */
static bool is_shown(const struct trial_rates *rates, size_t channel)
{
    const struct plan *plan = rates->trial->plan;

    return rate_table_has_bytes(&rates->table, channel) ||
           (plan && !rate_table_has_bytes(&rates->table, channel ^ 1) &&
            channel % 2 ==
                (judged_conf(rates->trial, (uint32_t)(channel / 2))->verb == ROCE_VERB_READ));
}

static void name_channels(struct trial_rates *rates, struct aliases *aliases)
{
    const struct source_trial *trial = rates->trial;
    const char *label = aliases_text(aliases, trial->label);
    size_t group_count = trial->scenario ? trial->scenario->flow_count : 0;
    const char *groups[group_count + 1];

    for (size_t i = 0; i < group_count; i++)
        groups[i] = aliases_text(aliases, trial->scenario->flows[i].name);
    for (size_t channel = 0; channel < 2 * trial->flow_count; channel++) {
        const struct trace_flow *flow = &trial->flows[channel / 2];
        struct rate_series series = {
            .trial = trial->index,
            .flow = (uint32_t)(channel / 2),
            .label = label,
            .group = flow->group < group_count ? groups[flow->group] : "",
            .counted = counted_names[counted_on(trial, channel)],
            .ips = { flow->requester_ip, flow->responder_ip },
            .qpns = { flow->requester_qpn, flow->responder_qpn },
            .reverse = channel % 2,
        };

        for (size_t i = 0; aliases && i < ARRAY_SIZE(series.ips); i++)
            aliases_ip(aliases, &series.ips[i]);
        if (is_shown(rates, channel))
            rate_table_name(&rates->table, channel, &series);
    }
}

/* Summary mode has already folded the packets of each of its own bins. */
static uint64_t grain_ns(const struct rates_request *request, const struct plan *plan)
{
    if (plan && plan->bin_ns)
        return plan->bin_ns;
    return request->bin_ns ? 1 : NS_PER_US;
}

static int read_trial(struct trial_rates *rates, struct source *source, struct error *err)
{
    const struct source_trial *trial = rates->trial;
    const struct record *batch;
    ssize_t count;

    if (trial->plan && trial->plan->workload.request_count) {
        rates->requests = g_new0(struct request_cursor, trial->plan->flow_count);
        workload_rewind(trial->plan, rates->requests);
    }
    while ((count = source->ops->read(source, &batch, err)) > 0)
        for (ssize_t i = 0; i < count; i++)
            take_record(rates, &batch[i]);
    /* A workload's duration is only a limit, which it usually ends well before. */
    if (trial->stop_ns && trial->stop_ns != TIME_NEVER && !rates->requests)
        rate_table_reach(&rates->table, trial->stop_ns - 1);
    return count < 0 ? (int)count : export_refuse_damage(trial, err);
}

static int put_trial(const struct rates_request *request, struct source *source,
                     const struct source_trial *trial, FILE *out, struct error *err)
{
    struct trial_rates rates = { .trial = trial };

    rate_table_open(&rates.table, grain_ns(request, trial->plan), request->bin_ns);
    int rc = read_trial(&rates, source, err);

    if (!rc) {
        name_channels(&rates, request->run ? request->run->aliases : NULL);
        rc = rate_table_write(&rates.table, out, err);
    }
    if (!rc && rates.lacks_records)
        fprintf(stderr, "anytest: Trial %" PRIu32 " lacks records, so its rates are too low.\n",
                trial->index);
    rate_table_close(&rates.table);
    g_free(rates.requests);
    return rc;
}

static int put_source(const struct rates_request *request, FILE *out, struct error *err)
{
    const struct source_trial *trial;
    struct source *source;
    int rc = request->run
                 ? trace_source_open(request->run->location.file, 0, UINT32_MAX, &source, err)
                 : capture_source_open(request->paths, g_strv_length((char **)request->paths), 0,
                                       &source, err);

    if (rc)
        return rc;
    fputs(RATE_TABLE_HEADER, out);
    while (!rc && !ferror(out) && (rc = source->ops->next_trial(source, &trial, err)) > 0)
        if ((rc = put_trial(request, source, trial, out, err)) == -EAGAIN && !request->run)
            rc = capture_source_again(&source, err);
    export_print_warnings(source);
    source->ops->close(source);
    return rc;
}

struct part_rates {
    struct rate_table table;
    uint64_t origin_ns;
};

static void take_call(void *context, struct call_event *event)
{
    struct part_rates *rates = context;
    uint64_t time_ns = excess_u64(event->row->time_ns, rates->origin_ns);

    if (event->kind != EVENT_COMPLETED)
        return;
    rate_table_add(&rates->table, 2 * (size_t)event->qp->index + (event->verb == REQUEST_READ),
                   time_ns, event->bytes);
}

static void name_qps(struct rate_table *table, const struct call_part *part, uint32_t first_flow)
{
    for (size_t channel = 0; channel < 2 * (size_t)part->qps->len; channel++) {
        const struct call_qp *qp = part->qps->pdata[channel / 2];

        if (rate_table_has_bytes(table, channel))
            rate_table_name(table, channel,
                            &(struct rate_series){ .flow = first_flow + qp->index,
                                                   .label = part->program,
                                                   .group = part->name,
                                                   .counted = counted_names[COUNTED_COMPLETED],
                                                   .ips = { qp->text.own, qp->text.peer },
                                                   .qpns = { qp->row.flow, qp->row.psn },
                                                   .reverse = channel % 2 });
    }
}

/* All parts share one scale of time, from the job's first request. */
static int put_parts(const struct rates_request *request, const struct call_trace *trace, FILE *out,
                     struct error *err)
{
    uint64_t origin_ns = TIME_NEVER, last_ns = 0;
    uint32_t flows = 0;

    EACH_IN (const struct call_part, part, trace->parts) {
        origin_ns = min_u64(origin_ns, calls_first_post_ns(part));
        last_ns = max_u64(last_ns, part->last_ns);
    }
    fputs(RATE_TABLE_HEADER, out);
    EACH_IN (struct call_part, part, trace->parts) {
        struct part_rates rates = { .origin_ns = origin_ns };

        rate_table_open(&rates.table, grain_ns(request, NULL), request->bin_ns);
        int rc = calls_read(part, take_call, &rates, err);

        if (!rc) {
            rate_table_reach(&rates.table, excess_u64(last_ns, origin_ns));
            name_qps(&rates.table, part, flows);
            rc = rate_table_write(&rates.table, out, err);
        }
        if (part->dropped)
            fprintf(stderr, "anytest: The trace of %s lacks records, so its rates are too low.\n",
                    part->name);
        rate_table_close(&rates.table);
        if (rc)
            return rc;
        flows += part->qps->len;
    }
    return 0;
}

int export_rates(const struct rates_request *request, FILE *out, struct error *err)
{
    struct call_trace trace;

    if (!calls_lie_in(*request->paths))
        return put_source(request, out, err);
    int rc = calls_open(request->paths, &trace, err);

    if (!rc)
        rc = put_parts(request, &trace, out, err);
    calls_close(&trace);
    return rc;
}
