/*
 * Serves READ requests in the order in which they came, at the link's rate. A NAK keeps its place
 * among them: ahead of earlier responses, it would tell the requester that those were lost.
 */

#include "tx-engine/emit.h"
#include "tx-engine/sources.h"

#define JOBS_MAX 65536U

struct read_job {
    uint64_t seq, since_ps;
    uint32_t flow, msn;
    uint32_t bytes; /* still to send */
    uint8_t nak;    /* the syndrome, if this is no READ to serve */
    bool injected, begun, cancelled;
};

struct reads {
    struct tx_source source;
    uint32_t head, tail;
    struct read_job jobs[JOBS_MAX];
};

static void note_due(struct reads *reads)
{
    while (reads->head != reads->tail && reads->jobs[reads->head % JOBS_MAX].cancelled)
        reads->head++;
    reads->source.due_ps =
        reads->head == reads->tail ? TIME_NEVER : reads->jobs[reads->head % JOBS_MAX].since_ps;
}

static void serve_response(struct engine *engine, struct tx_source *source,
                           struct send_time departure)
{
    struct reads *reads = (struct reads *)source;
    struct read_job *job = &reads->jobs[reads->head % JOBS_MAX];
    uint32_t bytes = (uint32_t)min_u64(job->bytes, engine->plan->mtu_bytes);
    const struct flow_conf *conf = &engine_group(engine, job->flow)->conf;

    departure.late_ps = 0; /* a response has no plan to be late for */
    if (job->nak) {
        emit_ack(engine, job->flow, job->seq, job->nak, job->msn, job->injected, departure);
        reads->head++;
        note_due(reads);
        return;
    }
    emit_packet(engine,
                (struct rc_packet){
                    .seq = job->seq++,
                    .flow = job->flow,
                    .bytes = bytes,
                    .msn = job->msn,
                    .opcode = roce_data_opcode(ROCE_VERB_READ, !job->begun, bytes == job->bytes),
                    .tos = roce_tos(conf->dscp, (uint32_t)conf->ecn),
                },
                departure);
    job->begun = true;
    job->bytes -= bytes;
    job->since_ps = departure.at_ps;
    reads->head += !job->bytes;
    note_due(reads);
}

void reads_accept(struct engine *engine, const struct lane_event *event)
{
    struct reads *reads = engine->reads[event->port];

    if (!reads || engine_group(engine, event->flow)->conf.verb != ROCE_VERB_READ ||
        reads->tail - reads->head == JOBS_MAX) {
        slot_count(engine->stage->slot, COUNTER_TX_REPLY_DROPS, 1);
        return;
    }
    /* The requester has gone back, and will ask again for all that follows. */
    for (uint32_t i = reads->head; event->replay && i != reads->tail; i++) {
        struct read_job *job = &reads->jobs[i % JOBS_MAX];

        job->cancelled |= job->flow == event->flow && job->seq >= event->seq;
    }
    reads->jobs[reads->tail++ % JOBS_MAX] = (struct read_job){ .seq = event->seq,
                                                               .since_ps = ns_to_ps(event->time_ns),
                                                               .flow = event->flow,
                                                               .msn = event->msn,
                                                               .bytes = event->bytes,
                                                               .nak = event->syndrome,
                                                               .injected = event->injected };
    note_due(reads);
}

void reads_open(struct engine *engine)
{
    for (uint32_t f = 0; f < engine->plan->flow_count; f++) {
        if (engine_group(engine, f)->conf.verb != ROCE_VERB_READ ||
            !engine_owns(engine, f, SIDE_RESPONDER))
            continue;

        struct tx_wire *wire = engine_wire(engine, f, SIDE_RESPONDER);
        struct reads **reads = &engine->reads[wire->index];

        if (!*reads)
            *reads =
                engine_add_source(engine, sizeof(**reads),
                                  &(struct tx_source){ .wire = wire, .serve = serve_response });
    }
}
