#include "analyzer/measures/connections/pace_see.h"

#define WINDOW_TICKS 64U
#define SLUMP_SHARE 0.25

const double ethernet_bps[ETHERNET_RATES] = { 1e9,   10e9,  25e9,  40e9, 50e9,
                                              100e9, 200e9, 400e9, 800e9 };

size_t ethernet_carrying(double rate_bps)
{
    size_t rate = 0;

    while (rate + 1 < ETHERNET_RATES && rate_bps > ethernet_bps[rate] * (1 + LINE_RATE_ERROR))
        rate++;
    return rate;
}

void pace_close_host_window(struct host_pace *host, uint64_t time_ns, uint64_t resolution_ns)
{
    struct stretch window = { 0, time_ns - host->window_ns, host->bytes - host->window_bytes };

    if (host->window_bytes && window.time_ns < WINDOW_TICKS * resolution_ns)
        return;
    if (host->window_bytes)
        host->peak_bps = fmax(host->peak_bps, stretch_bps(window));
    host->window_ns = time_ns;
    host->window_bytes = host->bytes;
}

void pace_close_window(struct pace *pace, uint64_t time_ns, uint64_t resolution_ns)
{
    struct stretch now = { pace->messages.gaps, pace->messages.time_ns, pace->shared_bytes };
    struct stretch window = stretch_since(now, pace->window);
    struct slump *slump = &pace->slump;
    double rate_bps = stretch_bps(window);

    if (window.time_ns < WINDOW_TICKS * resolution_ns)
        return;
    /* Software stamps frames in batches, so one fast window is no rate. */
    pace->peak_bps = fmax(pace->peak_bps, fmin(rate_bps, pace->window_bps));
    if (rate_bps > SLUMP_SHARE * pace->peak_bps) {
        slump->windows = 0;
    } else if (!slump->windows) {
        /* The fall lies in this window, so the rate counts from the next. */
        *slump = (struct slump){ pace->window_ns, 1, .before_bps = pace->peak_bps };
    } else {
        slump->windows++;
        slump->stretch.time_ns += window.time_ns;
        slump->stretch.bytes += window.bytes;
        if (slump->stretch.time_ns > pace->longest_slump.stretch.time_ns)
            pace->longest_slump = *slump;
    }
    pace->window = now;
    pace->window_ns = time_ns;
    pace->window_bps = rate_bps;
}
