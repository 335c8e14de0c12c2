/* A kernel interface, through libpcap. Its timestamps are microseconds of the calendar. */
#include <errno.h>
#include <glib.h>

#include "primary/ports/port.h"

#define ARGUMENTS_MAX 64 /* what net_pcap passes on to secondaries */
#define CLOCK_TRIES 8

/* Every lane's queue sees every frame that comes in; rx keeps those for its own addresses. */
static int create(struct port *port, struct error *err)
{
    const char *interface = port_target_of(port->conf->device);
    uint32_t lanes = port->control->tester.lanes;
    g_autoptr(GString) arguments = g_string_new(NULL);

    port->shared->rx_timestamps = true;
    port->shared->clock.ns_per_tick = NS_PER_US;
    for (uint32_t lane = 0; lane < lanes; lane++)
        g_string_append_printf(arguments, "%srx_iface_in=%s,tx_iface=%s", lane ? "," : "",
                               interface, interface);
    if (arguments->len >= ARGUMENTS_MAX)
        return error_set(err, -EINVAL, "a pcap port cannot carry %u lanes; lower tester.lanes",
                         lanes);
    return port_create_virtual(port, "net_pcap", arguments->str, err);
}

/* Ties the calendar to the host's clock anew, by the tightest of a few readings. */
static int align_clock(struct port *port, struct error *err)
{
    struct port_clock *clock = &port->shared->clock;
    uint64_t tightest_ns = TIME_NEVER;

    (void)err;
    for (int i = 0; i < CLOCK_TRIES; i++) {
        uint64_t before_ns = control_now_ns(port->control);
        uint64_t calendar_ns = system_time_ns(CLOCK_REALTIME);
        uint64_t spread_ns = control_now_ns(port->control) - before_ns;

        if (spread_ns >= tightest_ns)
            continue;
        tightest_ns = spread_ns;
        clock->base_ticks = calendar_ns / NS_PER_US;
        clock->base_ns = before_ns + spread_ns / 2 - calendar_ns % NS_PER_US;
    }
    return 0;
}

const struct port_ops port_ops_pcap = { .create = create,
                                        .started = align_clock,
                                        .load = align_clock };
