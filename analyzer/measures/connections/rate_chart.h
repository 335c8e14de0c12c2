/* The rate of the most harmed connections over time, with the pauses, losses and marks of all. */
#pragma once

#include "analyzer/base/opaque.h"
#include "analyzer/measures/connections/pauses.h"

#define FLOWS_WITH_SERIES 1024U
#define HOLDERS_WITH_SERIES 8U

/* Starts zeroed. */
struct rate_chart {
    bool drawn; /* else it takes no frames */
    struct series bytes[FLOWS_WITH_SERIES];
    struct series losses, marks, cnps;
    struct series paused_ns[HOLDERS_WITH_SERIES][ETHERNET_RATES];
};

/* Takes any frame. Marks come at random, so a branch on them would cost more than adding zeros. */
static inline void rate_chart_see_frame(struct rate_chart *chart, const struct record *record,
                                        bool is_data)
{
    if (!chart->drawn)
        return;
    series_add(&chart->marks, record->time_ns, record_is_ce(record));
    if (is_data && record->flow < FLOWS_WITH_SERIES)
        series_add(opaque(&chart->bytes[record->flow]), record->time_ns, record->wire_bytes);
}

/* Takes the time for which a class was held since its latest pause frame, before the next one. */
void rate_chart_see_hold(struct rate_chart *chart, const struct paused_class *class,
                         uint64_t until_ns);

void rate_chart_draw(struct rate_chart *chart, const struct pauses *pauses,
                     const struct connection *list, struct result *result);
