/* The stage: an engine for each trial prepares batches, and the sender sends them. */
#include "tx-engine/tx.h"

#include <glib.h>

#include <rte_ring_elem.h>

#include "common/shm/allowance.h"
#include "common/shm/lane_event.h"
#include "tx-engine/engine.h"
#include "tx-engine/send.h"

struct tx {
    struct engine *engine; /* NULL between trials */
    struct sender *sender;
    uint64_t frames;  /* prepared so far */
    uint64_t busy_ps; /* in virtual time: until when they keep the lane's core */
};

static void book_batch(struct control *control, const struct batch *batch, uint64_t now_ns)
{
    uint64_t bytes[HOST_PORTS_MAX] = { 0 };

    for (uint32_t i = 0; i < batch->frame_count; i++)
        bytes[batch->ports[i]] += ether_wire_bytes(batch->frames[i]->pkt_len);
    for (uint32_t port = 0; port < control->port_count; port++)
        if (bytes[port])
            allowance_spend(control, port, bytes[port], now_ns);
}

/* The burst that is allowed has a frame for each sender, since all may begin at once. */
static bool is_held_back(struct stage *stage, struct window window)
{
    const struct control *control = stage->control;
    const struct plan *plan = &control->plan;
    uint64_t frames = BATCH_MAX;

    for (uint32_t i = 0; i < plan->group_count; i++)
        frames += plan->groups[i].conf.senders;
    return allowance_is_spent(stage, 0, control->port_count,
                              frames * (plan->mtu_bytes + ROCE_HEADERS_MAX), window);
}

/* A port releases frames only when it is given more, so an idle tx must not wait for one. */
static void pass_held_templates(struct engine *engine)
{
    for (uint32_t i = 0; i < engine->wire_count; i++)
        templates_pass_held(&engine->wires[i].templates);
}

/* Returns 1 if it submitted a batch, or has to wait for room for one. */
static int prepare_batch(struct stage *stage, uint64_t now_ns, uint64_t until_ns)
{
    struct tx *tx = stage->self;
    struct batch *batch = sender_reserve(tx->sender);
    bool limited = stage->control->limits.rate_bps;

    if (!batch) {
        sender_settle(tx->sender);
        stage->wake_ns = now_ns;
        return 1;
    }
    if (limited && is_held_back(stage, (struct window){ now_ns, until_ns }))
        return 0;
    stage->wake_ns = engine_prepare(tx->engine, batch, now_ns, until_ns);
    if (batch_is_empty(batch)) {
        if (sender_is_idle(tx->sender))
            pass_held_templates(tx->engine);
        return 0;
    }
    tx->frames += batch->frame_count;
    if (limited)
        book_batch(stage->control, batch, now_ns);
    sender_submit(tx->sender);
    return 1;
}

/* The lane works as far ahead, and at most as fast, as `model.tester.` says. */
static void run_window(struct stage *stage, struct window window)
{
    const struct tester_flaws *flaws = &stage->control->model_host.tester;
    uint64_t frame_ps = flaws->max_pps ? NS_PER_S * PS_PER_NS / flaws->max_pps : 0;
    uint64_t until_ns = window.until_ns + flaws->lead_ns;
    struct tx *tx = stage->self;
    bool more = true;

    tx->engine->virtual_lead_ns = flaws->lead_ns;
    tx->busy_ps = max_u64(frame_ps ? tx->busy_ps : 0, ns_to_ps(window.now_ns));
    stage->wake_ns = until_ns; /* if it is busy throughout */
    while (more && (!frame_ps || ps_to_ns(tx->busy_ps) < window.until_ns)) {
        uint64_t frames = tx->frames;

        stage->wake_ns = TIME_NEVER;
        more = prepare_batch(stage, ps_to_ns(tx->busy_ps), until_ns) && stage->wake_ns < until_ns;
        tx->busy_ps += (tx->frames - frames) * frame_ps;
    }
    sender_settle(tx->sender);
    if (stage->wake_ns != TIME_NEVER)
        stage->wake_ns = max_u64(excess_u64(stage->wake_ns, flaws->lead_ns), ps_to_ns(tx->busy_ps));
}

static int tx_poll(struct stage *stage, struct window window, struct error *err)
{
    const struct control *control = stage->control;
    struct tx *tx = stage->self;

    (void)err;
    if (!tx->engine || !stage_may_send(stage, window.now_ns))
        return 0;
    if (!control->virtual_time)
        return prepare_batch(stage, window.now_ns, window.until_ns + control->tester.lead_ns);
    run_window(stage, window);
    return 0;
}

/* What is on the ring belongs to the last trial: rx has added nothing since it drained. */
static void forget_events(struct stage *stage)
{
    struct lane_event event;

    while (!rte_ring_sc_dequeue_elem(stage->control->events[stage->lane], &event, sizeof(event)))
        continue;
}

static int tx_enter(struct stage *stage, enum phase phase, struct error *err)
{
    struct tx *tx = stage->self;

    (void)err;
    if (phase == PHASE_LOAD || phase == PHASE_DRAIN) {
        sender_settle(tx->sender);
        engine_close(tx->engine);
        tx->engine = NULL;
    }
    if (phase == PHASE_LOAD) {
        forget_events(stage);
        tx->engine = engine_open(stage);
    }
    if (phase == PHASE_CONNECT && tx->engine)
        engine_connect(tx->engine);
    if (phase == PHASE_RUN && tx->engine)
        engine_start(tx->engine);
    return 0;
}

static int tx_attach(struct stage *stage, struct error *err)
{
    struct tx *tx = stage->self = g_new0(struct tx, 1);

    (void)err;
    tx->sender = sender_open(stage);
    return 0;
}

static void tx_detach(struct stage *stage)
{
    struct tx *tx = stage->self;

    sender_close(tx->sender);
    engine_close(tx->engine);
    g_free(tx);
}

const struct stage_ops tx_stage = {
    .name = "tx",
    .kind = STAGE_TX,
    .attach = tx_attach,
    .enter = tx_enter,
    .poll = tx_poll,
    .detach = tx_detach,
};
