#include "analyzer/measures/connections/pace.h"

#include "common/roce/psn.h"

#define RATE_ERROR 0.03
#define HOST_WINDOW_PACKETS 64U
#define WINDOW_GAPS 16U
#define WINDOW_TICKS 64U
#define STEP_PSNS_MAX 64
#define SLUMP_SHARE 0.25
#define SILENCE_MIN_NS (10 * NS_PER_MS)

const double ethernet_bps[ETHERNET_RATES] = { 1e9,   10e9,  25e9,  40e9, 50e9,
                                              100e9, 200e9, 400e9, 800e9 };

size_t ethernet_carrying(double rate_bps)
{
    size_t rate = 0;

    while (rate + 1 < ETHERNET_RATES && rate_bps > ethernet_bps[rate] * (1 + RATE_ERROR))
        rate++;
    return rate;
}

static void close_host_window(struct host_pace *host, uint64_t time_ns, uint64_t resolution_ns)
{
    struct stretch window = { 0, time_ns - host->window_ns, host->bytes - host->window_bytes };

    if (host->window_bytes && window.time_ns < WINDOW_TICKS * resolution_ns)
        return;
    if (host->window_bytes)
        host->peak_bps = fmax(host->peak_bps, stretch_bps(window));
    host->window_ns = time_ns;
    host->window_bytes = host->bytes;
}

__attribute__((noinline)) static void close_window(struct pace *pace, uint64_t time_ns,
                                                   uint64_t resolution_ns)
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

static void add_gap(struct stretch *stretch, uint64_t time_ns, uint64_t bytes)
{
    stretch->gaps++;
    stretch->time_ns += time_ns;
    stretch->bytes += bytes;
}

static void take_gap(struct pace *pace, const struct record *record, uint64_t bytes,
                     uint64_t resolution_ns)
{
    uint64_t gap_ns = record->time_ns - pace->time_ns;

    add_gap(&pace->flowing, gap_ns, bytes);
    if (!pace->inside || roce_is(record->opcode, ROCE_IS_FIRST))
        return;
    /* One long silence is an event. Two in a row are a rate. */
    pace->silences = gap_ns < SILENCE_MIN_NS ? 0 : pace->silences + 1;
    if (pace->silences == 1)
        return;
    add_gap(&pace->messages, gap_ns, bytes);
    pace->shared_bytes += pace->host->bytes - pace->host_bytes + bytes - record->wire_bytes;
    if (pace->messages.gaps - pace->window.gaps >= WINDOW_GAPS)
        close_window(pace, record->time_ns, resolution_ns);
}

bool pace_see(struct pace *pace, struct host_pace *host, const struct record *record,
              uint64_t resolution_ns)
{
    int32_t step = psn_diff(record->psn, pace->psn);

    host->bytes += record->wire_bytes;
    if (++host->packets % HOST_WINDOW_PACKETS == 1)
        close_host_window(host, record->time_ns, resolution_ns);
    if (host != pace->host) {
        if ((pace->other_bytes += record->wire_bytes) <= 2 * pace->bytes)
            return false;
        *pace = (struct pace){ .host = host,
                               .reverse = record->flags & RECORD_REVERSE,
                               .broken = true,
                               .window_ns = record->time_ns };
        step = 1;
    }
    if (step <= 0)
        return false;
    if (step > STEP_PSNS_MAX) {
        pace->broken = true;
        step = 1;
    }
    if (!pace->broken)
        take_gap(pace, record, (uint64_t)step * record->wire_bytes, resolution_ns);
    pace->bytes += (uint64_t)step * record->wire_bytes;
    pace->psn = record->psn;
    pace->time_ns = record->time_ns;
    pace->host_bytes = host->bytes;
    pace->inside = !roce_is(record->opcode, ROCE_IS_LAST);
    pace->broken = false;
    return true;
}
