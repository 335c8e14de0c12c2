/* What loss cost the connections of a capture. It names no device, but allows no clean verdict. */
#include "analyzer/measures/connections/connection.h"

#define HARM_SHARE 0.01 /* of the packets, or of a connection's time */
#define OUTAGE_NS (10 * NS_PER_MS)
/* One or two losses say nothing of a rate, unless their repair is costly by itself. */
#define LOSSES_MIN 3U
#define RESENDS_MANY 64U

struct waste {
    uint64_t packets, resent, losses;
};

/* Beyond the loss, a capture shows no repeat of the lost packet itself, but only its NAK. */
static struct waste waste_of(const struct connection *c)
{
    return (struct waste){
        .packets = connection_data_packets(c),
        .resent = max_u64(c->counts.resends, c->conduct.naks),
        .losses = c->counts.rewinds,
    };
}

static bool is_costly(struct waste waste)
{
    return (waste.losses >= LOSSES_MIN || waste.resent >= RESENDS_MANY) &&
           (double)waste.resent >= HARM_SHARE * (double)waste.packets;
}

static void report_waste(struct waste waste, const char *whose, struct result *result)
{
    result_harm(result,
                textf("goodput was lost: %" PRIu64 " of the %" PRIu64 " packets %s were sent again",
                      waste.resent, waste.packets, whose));
}

static void judge_waste(const struct connection *list, struct result *result)
{
    const struct connection *worst = NULL;
    struct waste all = { 0 };

    EACH (c, list) {
        struct waste own = waste_of(c);

        all.packets += own.packets;
        all.resent += own.resent;
        all.losses += own.losses;
        if (is_costly(own) && (!worst || own.resent > waste_of(worst).resent))
            worst = c;
    }
    if (worst)
        report_waste(waste_of(worst), textf("from %s", connection_name(worst)), result);
    else if (is_costly(all))
        report_waste(all, "of all connections", result);
}

static bool stood_still(const struct connection *c)
{
    return c->stalled_ns >= OUTAGE_NS ||
           (c->stalled_ns &&
            (double)c->stalled_ns >= HARM_SHARE * (double)(c->last_ns - c->first_ns));
}

void connections_judge_harm(const struct connection *list, struct result *result)
{
    const struct connection *worst = NULL;

    EACH (c, list)
        if (stood_still(c) && (!worst || c->stalled_ns > worst->stalled_ns))
            worst = c;
    if (worst)
        result_harm(
            result,
            textf("there was an outage: the connection from %s waited %s in all for timeouts",
                  connection_name(worst), quantity((double)worst->stalled_ns, "ns")));
    judge_waste(list, result);
}
