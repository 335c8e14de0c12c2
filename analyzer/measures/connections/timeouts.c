/* How long requesters wait before they resend. */
#include <math.h>

#include "analyzer/measures/connections/listing.h"
#include "analyzer/measures/rp/sender.h"
#include "analyzer/source/channel.h"

#define BACK_OFF_MIN 1.6
#define BACK_OFFS_MIN 2U
#define WIDEST 0.25

bool ladder_backs_off(const struct ladder *ladder)
{
    unsigned rises = 0;

    /* The first wait may have begun before the capture did, or at a reply that it lacks. */
    for (size_t i = 2; i < min_u64(ladder->rungs, LADDER_RUNGS); i++) {
        double ratio = (double)ladder->waits_ns[i] / (double)ladder->waits_ns[i - 1];

        if (ratio < 1 / BACK_OFF_MIN)
            return false;
        rises += ratio > BACK_OFF_MIN;
    }
    return rises >= BACK_OFFS_MIN;
}

struct phrase ladder_phrase(const struct ladder *ladder)
{
    struct phrase list = { "" };

    for (size_t i = 0; i < min_u64(ladder->rungs, LADDER_RUNGS); i++) {
        size_t used = strlen(list.text);

        snprintf(list.text + used, sizeof(list.text) - used, "%s%.16s", i ? ", " : "",
                 quantity((double)ladder->waits_ns[i], "ns"));
    }
    return list;
}

struct waits {
    const struct listed *sample;
    double least_ns, most_ns, sum_ns, count;
    double slack_ns; /* by how much the timer may have started earlier or later than it seems */
};

static void add_waits(struct waits *waits, const struct listed *listed)
{
    const struct connection *c = listed->connection;

    waits->least_ns = fmin(waits->least_ns, (double)c->least_wait_ns);
    waits->most_ns = fmax(waits->most_ns, (double)c->most_wait_ns);
    waits->sum_ns += c->wait_ns.mean * (double)c->wait_ns.count;
    waits->count += (double)c->wait_ns.count;
    waits->slack_ns = fmax(waits->slack_ns, (double)c->wait_slack_ns);
    waits->sample = listed;
}

void listing_report_timeouts(const struct listing *listing, struct result *result)
{
    struct topic topic = { "rp.ack_timeout", "ns", NULL, NULL };
    struct waits waits = { .least_ns = INFINITY };
    const char *obstacle = NULL;

    for (const struct listed *listed = listing->items; listed < listing->items + listing->count;
         listed++) {
        if (!listed->connection->counts.timeouts)
            continue;
        obstacle = listed_obstacle(listed);
        if (!obstacle)
            add_waits(&waits, listed);
    }
    if (!waits.sample) {
        if (obstacle)
            result_undetermined(result, topic, textf("connections resent, but %s", obstacle));
        return;
    }
    struct phrase device = channel_device(listing->trial, waits.sample->index * 2 + 1);
    struct estimate wait_ns = { waits.sum_ns / waits.count, waits.least_ns, waits.most_ns };

    topic.device = device.text;
    wait_ns.low -= waits.slack_ns + (double)listing->trial->resolution_ns;
    wait_ns.high += waits.slack_ns + (double)listing->trial->resolution_ns;
    sender_report_figure(result, topic, wait_ns, WIDEST * wait_ns.value,
                         "the waits before resends differ, or the timestamps are coarse");
}
