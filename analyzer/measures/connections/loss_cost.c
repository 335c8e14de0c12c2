/* What loss cost the connections of a capture. It names no device, but allows no clean verdict. */
#include "analyzer/measures/connections/connection.h"

#define HARM_SHARE 0.01 /* of the packets, or of a connection's time */
#define OUTAGE_NS (10 * NS_PER_MS)
/* One or two losses say nothing of a rate, unless their repair is costly by itself. */
#define LOSSES_MIN 3U
#define RESENDS_MANY 64U
#define UNANSWERED_NS (100 * NS_PER_MS)
#define UNANSWERED_MIN 3U /* the capture may have missed the reply to a last request or two */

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

/* Where a capture holds only a connection's replies, its NAKs still show loss. */
static bool naks_often(const struct connection *c)
{
    return !c->used.started && c->counts.naks >= LOSSES_MIN &&
           (double)c->counts.naks >= HARM_SHARE * (double)c->counts.frames[PACKET_ACK];
}

/* Its requests stayed unanswered for long, while the capture still showed replies to others. */
static bool is_left_waiting(const struct connection *c, uint64_t last_reply_ns)
{
    return c->reliable && c->receiver_answers && !c->notes->guessed && c->due.cue != CUE_RNR &&
           c->open_asks >= UNANSWERED_MIN && last_reply_ns >= c->timer_ns + UNANSWERED_NS;
}

static bool stood_still(const struct connection *c)
{
    return c->stalled_ns >= OUTAGE_NS ||
           (c->stalled_ns &&
            (double)c->stalled_ns >= HARM_SHARE * (double)(c->last_ns - c->first_ns));
}

void connections_judge_harm(const struct connection *list, struct result *result)
{
    const struct connection *worst = NULL, *waiting, *naking = FIND(c, list, naks_often(c));
    uint64_t last_reply_ns = 0;

    EACH (c, list) {
        last_reply_ns = max_u64(last_reply_ns, c->reply_ns);
        if (stood_still(c) && (!worst || c->stalled_ns > worst->stalled_ns))
            worst = c;
    }
    if (worst)
        result_harm(
            result,
            textf("there was an outage: the connection from %s waited %s in all for timeouts",
                  connection_name(worst), quantity((double)worst->stalled_ns, "ns")));
    if ((waiting = FIND(c, list, is_left_waiting(c, last_reply_ns))))
        result_harm(result, textf("there was an outage: requests from %s stayed unanswered for %s",
                                  connection_name(waiting),
                                  quantity((double)(last_reply_ns - waiting->timer_ns), "ns")));
    judge_waste(list, result);
    if (naking)
        result_harm(
            result,
            textf("goodput was lost: requests from %s, which the capture lacks, drew %" PRIu64
                  " NAKs",
                  connection_name(naking), naking->counts.naks));
}
