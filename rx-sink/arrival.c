#include "rx-sink/arrival.h"

#include <rte_mbuf.h>
#include <rte_mbuf_dyn.h>

static uint64_t ticks_of(const struct shm_timestamps *stamps, const struct rte_mbuf *frame)
{
    return *RTE_MBUF_DYNFIELD(frame, (size_t)stamps->offset, const uint64_t *);
}

static void read_mbufs(struct arrivals *arrivals, const struct control *control,
                       const struct shm_port *port, struct rte_mbuf *const *mbufs, size_t count,
                       uint64_t polled_ns)
{
    const struct shm_timestamps stamps = control->timestamps;
    const uint64_t base_ticks = port->clock.base_ticks;
    const int64_t base_ns = (int64_t)port->clock.base_ns;
    const uint64_t flag = port->rx_timestamps ? stamps.rx_flag : 0;
    const double ns_per_tick = port->clock.ns_per_tick;
    const bool scaled = ns_per_tick != 1, checks = control->tester.check_icrc != ICRC_NONE;
    size_t segments = 0;

    for (size_t i = 0; i < count; i++) {
        const struct rte_mbuf *mbuf = mbufs[i];
        const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);

        __builtin_prefetch(frame);
        if (checks) /* the ICRC, and any stamp */
            __builtin_prefetch(frame + mbuf->data_len - 1);
        segments += mbuf->nb_segs;
        arrivals->frames[i] = frame;
        arrivals->bytes[i] = mbuf->data_len;
        if (!(mbuf->ol_flags & flag)) {
            arrivals->times_ns[i] = polled_ns;
            continue;
        }
        int64_t since = (int64_t)(ticks_of(&stamps, mbuf) - base_ticks);

        if (scaled)
            since = (int64_t)((double)since * ns_per_tick);
        arrivals->times_ns[i] =
            unlikely(since < -base_ns) ? 0 : (uint64_t)base_ns + (uint64_t)since;
    }
    arrivals->chained = segments != count;
}

static void note_sample(struct arrival_clock *arrival, const struct shm_timestamps *stamps,
                        const struct rte_mbuf *frame, uint64_t polled_ns)
{
    struct clock_samples *samples = &arrival->port->samples;
    uint32_t count = atomic_load_explicit(&samples->count, memory_order_relaxed);

    if (polled_ns < arrival->sampled_ns + CLOCK_SAMPLE_GAP_NS ||
        !(frame->ol_flags & stamps->rx_flag))
        return;
    arrival->sampled_ns = polled_ns;
    samples->kept[count % CLOCK_SAMPLES_KEPT] =
        (struct clock_sample){ ticks_of(stamps, frame), polled_ns };
    atomic_store_explicit(&samples->count, count + 1, memory_order_release);
}

void arrivals_read(struct arrivals *arrivals, struct arrival_clock *arrival,
                   const struct stage *stage, struct rte_mbuf *const *mbufs, uint32_t count)
{
    const struct control *control = stage->control;
    uint64_t polled_ns = control_now_ns(control), latest_ns = arrival->latest_ns;
    uint64_t *times_ns = arrivals->times_ns;

    read_mbufs(arrivals, control, arrival->port, mbufs, count, polled_ns);
    if (!arrival->port->has_descriptors)
        return;
    if (!stage->lane) /* the burst's last frame has waited least */
        note_sample(arrival, &control->timestamps, mbufs[count - 1], polled_ns);
    /* The primary moves a NIC's clock to follow its drift. Times must not fall when it does. */
    for (uint32_t i = 0; i < count; i++)
        times_ns[i] = latest_ns = max_u64(latest_ns, min_u64(times_ns[i], polled_ns));
    arrival->latest_ns = latest_ns;
}
