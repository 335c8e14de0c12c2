/*
 * Two controllers that keep a window for each QP, and change it once a round trip. `window` follows
 * DCTCP (Alizadeh et al., 2010), with a CNP in place of the echo of a mark. `rtt` follows Swift
 * (Kumar et al., 2020), and ignores CNPs.
 *
 * Both papers add a packet each round, which would take a second to fill a path of 800 Gb/s. These
 * add the square root of the window, as HighSpeed TCP roughly does.
 */
#include <math.h>

#include "primary/model/controllers/controller.h"

#define FIRST_WINDOW_S 10e-6 /* at line rate, until a round trip has been timed */
#define KEPT_MIN 0.5         /* of the window, by one cut */
#define DCTCP_GAIN (1.0 / 16)
#define DCTCP_PATHS_MAX 2.0 /* the window's limit, in what the path holds */
#define SWIFT_BETA 0.8
/* A gentler cut would leave the delay at the highest of the flows' targets, and starve the rest. */
#define SWIFT_KEPT_MAX 0.875
#define SWIFT_SCALING 0.25
#define SWIFT_WINDOW_MIN (1.0 / 64)

struct window {
    struct controller base;
    double packet_bits;     /* of the largest packet so far */
    double least_s, trip_s; /* the least round trip, and the latest; 0 before the first */
    uint64_t cut_ps;        /* the latest cut, or 0 */
    uint64_t round_ps;      /* the start of this round */
    /* DCTCP's: */
    double alpha;
    uint64_t acked, marked; /* packets in this round */
    bool notified;          /* since the last ACK */
};

static void init(struct controller *controller)
{
    ((struct window *)controller)->alpha = 1;
}

static double packets_in(const struct window *window, double time_s)
{
    return fmax(window->base.line_bps * time_s / window->packet_bits, 2);
}

static void on_send(struct controller *controller, uint32_t wire_bytes)
{
    struct window *window = (struct window *)controller;

    window->packet_bits = fmax(window->packet_bits, 8.0 * wire_bytes);
    if (window->trip_s == 0)
        controller->window_packets = packets_in(window, FIRST_WINDOW_S);
}

/* A window of less than a packet is kept by pacing. */
static void resize(struct window *window, double packets)
{
    window->base.window_packets = packets;
    window->base.rate_bps =
        packets < 1 ? fmin(packets * window->packet_bits / window->trip_s, window->base.line_bps)
                    : window->base.line_bps;
}

static double grown(double packets)
{
    return packets + fmin(sqrt(packets), packets);
}

/* What comes within a round trip of a cut tells of the window before it. */
static bool is_fresh_from_cut(const struct window *window, uint64_t now_ps)
{
    return (double)(now_ps - window->cut_ps) < 1e12 * window->trip_s;
}

static void cut(struct window *window, uint64_t now_ps, double kept, double least_packets)
{
    if (window->trip_s == 0 || is_fresh_from_cut(window, now_ps))
        return;
    window->cut_ps = now_ps;
    resize(window, fmax(window->base.window_packets * fmax(kept, KEPT_MIN), least_packets));
}

/* Returns whether it is the first. */
static bool note_round_trip(struct window *window, uint64_t round_trip_ps)
{
    bool first = window->trip_s == 0;

    window->trip_s = (double)round_trip_ps / 1e12;
    window->least_s = first ? window->trip_s : fmin(window->least_s, window->trip_s);
    return first;
}

static bool ends_round(struct window *window, uint64_t now_ps)
{
    if ((double)(now_ps - window->round_ps) < 1e12 * window->trip_s)
        return false;
    window->round_ps = now_ps;
    return true;
}

static void on_loss(struct controller *controller, uint64_t now_ps)
{
    cut((struct window *)controller, now_ps, KEPT_MIN, fmin(controller->window_packets, 1));
}

static void dctcp_on_cnp(struct controller *controller, uint64_t now_ps)
{
    struct window *window = (struct window *)controller;

    window->notified = true;
    cut(window, now_ps, 1 - window->alpha / 2, 1);
}

static void dctcp_on_ack(struct controller *controller, uint64_t now_ps, uint64_t packets)
{
    struct window *window = (struct window *)controller;

    (void)now_ps;
    window->acked += packets;
    window->marked += window->notified ? packets : 0;
    window->notified = false;
}

static void dctcp_on_round_trip(struct controller *controller, uint64_t now_ps,
                                uint64_t round_trip_ps)
{
    struct window *window = (struct window *)controller;
    bool first = note_round_trip(window, round_trip_ps);
    double most = packets_in(window, DCTCP_PATHS_MAX * window->trip_s);

    if (!ends_round(window, now_ps) && !first)
        return;
    window->alpha += DCTCP_GAIN * ((double)window->marked / (double)window->acked - window->alpha);
    if (!window->marked)
        resize(window,
               first ? most / DCTCP_PATHS_MAX : fmin(grown(controller->window_packets), most));
    window->acked = window->marked = 0;
}

static void swift_on_round_trip(struct controller *controller, uint64_t now_ps,
                                uint64_t round_trip_ps)
{
    struct window *window = (struct window *)controller;
    bool first = note_round_trip(window, round_trip_ps);
    double allowed_s = (double)controller->params->target_rtt_ns / 1e9;
    double most = packets_in(window, window->least_s + allowed_s);
    /* Flow scaling, for fairness: a QP that has less of the link allows up to twice the delay. */
    double scaling = SWIFT_SCALING * (sqrt(most / controller->window_packets) - 1);
    double target_s = window->least_s + allowed_s * (1 + fmin(fmax(scaling, 0), 1));

    if (first)
        resize(window, most);
    else if (window->trip_s >= target_s)
        cut(window, now_ps, fmin(1 - SWIFT_BETA * (1 - target_s / window->trip_s), SWIFT_KEPT_MAX),
            SWIFT_WINDOW_MIN);
    else if (!is_fresh_from_cut(window, now_ps) && ends_round(window, now_ps))
        resize(window, fmin(grown(controller->window_packets), most));
}

const struct controller_ops controller_window = {
    .state_bytes = sizeof(struct window),
    .init = init,
    .on_send = on_send,
    .on_cnp = dctcp_on_cnp,
    .on_ack = dctcp_on_ack,
    .on_round_trip = dctcp_on_round_trip,
    .on_loss = on_loss,
};

const struct controller_ops controller_rtt = {
    .state_bytes = sizeof(struct window),
    .on_send = on_send,
    .on_round_trip = swift_on_round_trip,
    .on_loss = on_loss,
};
