/* A PCI port's times: what stamps its frames, and what paces them. */
#include <errno.h>
#include <glib.h>

#include "common/machine/verbs_device.h"
#include "primary/ports/pci/pci_port.h"

#define READ_GAP_NS (15 * NS_PER_MS)
#define CLOCK_SAMPLES_PER_TURN 16U
/* Half of what clocks_aligned allows by default. */
#define ERROR_SHARE 40 /* of the duration */
#define ERROR_MAX_NS (50 * NS_PER_US)
#define CLOCK_PACER_STEP_NS 250 /* a reading of the clock, a batch and a doorbell */
#define READ_TRIES 8

static bool read_ticks(const struct pci_port *port, uint64_t *ticks)
{
    struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

    if (port->clock_source == CLOCK_BY_DPDK)
        return !rte_eth_read_clock(port->base.shared->id, ticks);
    if (!port->verbs || ibv_query_rt_values_ex(port->verbs, &values) ||
        !(values.comp_mask & IBV_VALUES_MASK_RAW_CLOCK))
        return false;
    *ticks = (uint64_t)values.raw_clock.tv_sec * NS_PER_S + (uint64_t)values.raw_clock.tv_nsec;
    return true;
}

/* Takes the first source that answers. */
static void choose_clock_source(struct pci_port *port)
{
    const char *rdma = port->base.kernel.rdma.text;
    uint64_t ticks;

    port->clock_source = CLOCK_BY_DPDK;
    if (read_ticks(port, &ticks))
        return;
    port->clock_source = CLOCK_BY_VERBS;
    port->verbs = *rdma ? verbs_device_open(rdma, &(struct error){ 0 }) : NULL;
    if (!read_ticks(port, &ticks))
        timing_stop_reading(port);
}

void timing_stop_reading(struct pci_port *port)
{
    g_clear_pointer(&port->verbs, ibv_close_device);
    port->clock_source = CLOCK_BY_SAMPLES;
}

/* The tightest of a few tries; false if none was answered. */
static bool read_clock(const struct pci_port *port, struct clock_reading *reading)
{
    const struct control *control = port->base.control;
    uint64_t tightest_ns = TIME_NEVER;

    for (int i = 0; i < READ_TRIES; i++) {
        struct clock_reading taken = { .before_ns = control_now_ns(control) };

        if (!read_ticks(port, &taken.ticks))
            continue;
        taken.after_ns = control_now_ns(control);
        if (taken.after_ns - taken.before_ns >= tightest_ns)
            continue;
        tightest_ns = taken.after_ns - taken.before_ns;
        *reading = taken;
    }
    return tightest_ns != TIME_NEVER;
}

void timing_open(struct pci_port *port)
{
    port->alignment.poll_delay_ns = 2 * NS_PER_US;
    choose_clock_source(port);
    if (!port->stamps)
        port_note(&port->base, "it has no RX timestamps, so frames are timed when they are polled");
    else if (port->clock_source == CLOCK_BY_SAMPLES)
        port_note(&port->base, "its clock cannot be read, so frames are timed when they are polled "
                               "until enough have come to align it by");
    timing_tend(port);
}

static void take_samples(struct pci_port *port)
{
    const struct clock_samples *samples = &port->base.shared->samples;
    uint32_t count = samples->count; /* acquires them */
    uint32_t fresh = (uint32_t)min_u64(count - port->samples_taken, CLOCK_SAMPLES_PER_TURN);

    for (uint32_t n = count - fresh; n != count; n++) {
        struct clock_sample sample = samples->kept[n % CLOCK_SAMPLES_KEPT];

        if (samples->count - n < CLOCK_SAMPLES_KEPT) /* or rx has written over it */
            alignment_add_sample(&port->alignment, sample);
    }
    port->samples_taken = count;
}

void timing_tend(struct pci_port *port)
{
    uint64_t now_ns = control_now_ns(port->base.control);
    struct clock_reading reading;

    if (port->read_ns && now_ns < port->read_ns + READ_GAP_NS)
        return;
    port->read_ns = now_ns;
    if (read_clock(port, &reading)) {
        /* With tx_pp, DPDK gives the time of the scheduler's last tick. */
        if (port->clock_source == CLOCK_BY_DPDK)
            reading.before_ns -= min_u64(port->tick_ns, reading.before_ns);
        alignment_add_reading(&port->alignment, reading);
    }
    take_samples(port);
    alignment_follow(&port->alignment, now_ns);
}

/* Why fillers would not do, or NULL. */
static const char *against_fillers(const struct pci_port *port, const struct plan *plan)
{
    const struct testbed *testbed = port->base.testbed;

    if (testbed->tester.filler == FILLER_NONE)
        return "tester.filler names no kind of filler frame";
    if (testbed->tester.lanes > 1)
        return "fillers need tester.lanes=1";
    if (port->speed_bps != testbed->link.rate_bps)
        return "fillers need link.rate to be the port's speed";
    if (testbed->limits.rate_bps && testbed->limits.rate_bps < testbed->link.rate_bps)
        return "fillers need limits.rate to allow the line rate";
    if (port->bond.count && !port->bond.pinned)
        return "fillers need the bond's queue to be pinned to a member";
    if (plan && plan->role == ROLE_CP && testbed->tester.filler == FILLER_PEER)
        return "fillers to the peer would load the queue under test";
    return NULL;
}

static int choose_pacer(struct pci_port *port, const struct plan *plan, bool clock_is_read,
                        struct error *err)
{
    enum pacer wanted = (enum pacer)port->base.testbed->tester.pacer;
    const char *no_fillers = against_fillers(port, plan);
    bool can_schedule = port->schedules && clock_is_read;
    /* Verbs reads the free-running counter, and a NIC in real-time mode schedules by another. */
    bool in_doubt = port->clock_source == CLOCK_BY_VERBS && !port->alignment.confirmed;

    if (wanted == PACER_TIMESTAMP && !can_schedule)
        return error_set(err, -ENOTSUP, "it cannot send by timestamp: %s; or set tester.pacer=auto",
                         port->schedules ? "its clock cannot be read"
                                         : "that takes a ConnectX-7, or a ConnectX-6 Dx with "
                                           "tx_pp=500 after its address");
    if (wanted == PACER_FILLER && no_fillers)
        return error_set(err, -ENOTSUP, "%s; or set tester.pacer=auto", no_fillers);
    if (can_schedule && in_doubt && !plan)
        port_note(&port->base,
                  "it sends by timestamp only once a trial's frames have shown that the "
                  "clock that verbs reads is the right one");
    if (wanted == PACER_TIMESTAMP && in_doubt)
        wanted = PACER_CLOCK;
    else if (wanted == PACER_AUTO && can_schedule && !in_doubt)
        wanted = PACER_TIMESTAMP;
    else if (wanted == PACER_AUTO)
        wanted = no_fillers ? PACER_CLOCK : PACER_FILLER;
    if (!plan && wanted == PACER_CLOCK && port->base.testbed->tester.pacer == PACER_AUTO &&
        port->base.testbed->tester.filler != FILLER_NONE)
        port_note(&port->base, "it is paced by the clock, since %s", no_fillers);
    port->base.shared->pacer = wanted;
    port->base.shared->send_step_ns = wanted == PACER_TIMESTAMP ? port->tick_ns
                                      : wanted == PACER_CLOCK   ? CLOCK_PACER_STEP_NS
                                                                : 0;
    return 0;
}

int timing_begin(struct pci_port *port, const struct plan *plan, struct error *err)
{
    struct alignment *alignment = &port->alignment;
    uint64_t now_ns = control_now_ns(port->base.control), most_ns = TIME_NEVER;

    /* Samples come only with traffic, so their fit may be too stale to beat the poll's time. */
    if (plan && port->clock_source == CLOCK_BY_SAMPLES)
        most_ns = port->base.control->tester.max_clock_error_ns
                      ? port->base.control->tester.max_clock_error_ns / 2
                      : min_u64(plan->duration_ns / ERROR_SHARE, ERROR_MAX_NS);

    bool aligned = alignment_begin(alignment, &port->base.shared->clock, now_ns, most_ns);

    port->base.shared->rx_timestamps = port->stamps && aligned;
    return choose_pacer(port, plan, aligned && alignment->reading_count, err);
}

uint64_t timing_end(struct pci_port *port)
{
    take_samples(port);
    alignment_follow(&port->alignment, control_now_ns(port->base.control));

    uint64_t error_ns = alignment_end(&port->alignment);

    if (port->alignment.refuted)
        timing_stop_reading(port);
    return port->base.shared->rx_timestamps || port->base.shared->pacer == PACER_TIMESTAMP
               ? error_ns
               : 0;
}

const char *timing_source(const struct pci_port *port)
{
    static const char *const names[] = { "dpdk", "verbs", "sightings" };

    return port->base.shared->rx_timestamps ? names[port->clock_source] : "none";
}
