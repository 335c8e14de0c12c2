/* Times in which a connection got nothing through. */
#include "analyzer/measures/connections/judge.h"

#define UNANSWERED_NS (100 * NS_PER_MS)
#define UNSEEN_OUTAGE_NS (100 * NS_PER_MS) /* longer than the usual ACK timeout */
#define VAIN_ASKS_MIN 16U
#define VAIN_NS (2 * NS_PER_MS)
#define VAIN_ROUND_TRIPS 20U
#define SILENCES_MAX 4U
#define BULK_BPS 1e9

struct outage {
    uint64_t from_ns, length_ns;
    const char *sign;
};

static bool stalled_together(const struct connection *a, const struct connection *b)
{
    return a != b && !b->restarted && b->longest.rungs &&
           a->longest.from_ns < b->longest.until_ns && b->longest.from_ns < a->longest.until_ns &&
           a->counts.losses + b->counts.losses <= a->counts.timeouts + b->counts.timeouts;
}

/* One lost packet at the end of a burst stops a connection for a timeout too. */
static struct outage outage_of(const struct connection *c, const struct connection *stalled)
{
    const struct ladder *ladder = &c->longest;
    struct outage outage = { ladder->from_ns, ladder_ns(ladder), NULL };

    if (ladder_ns(ladder) < OUTAGE_NS || c->paused_ns * 2 >= ladder_ns(ladder) || c->hold_unknown)
        outage.length_ns = 0;
    else if (ladder->rungs > 1 && c->counts.losses < c->counts.timeouts + LOSSES_MIN)
        outage.sign = textf("it resent %u times before an answer came", ladder->rungs);
    else if (ladder->unanswered >= UNANSWERED_MANY && !c->counts.naks)
        outage.sign = textf("%u requests in a row drew no answer", ladder->unanswered);
    else if (!ladder->unanswered && ladder_ns(ladder) >= UNSEEN_OUTAGE_NS)
        outage.sign = "then it went back to what it had sent";
    else if (stalled && stalled_together(c, stalled))
        outage.sign = "other connections stopped with it";
    /* Marks can slow a sender to less than a packet in that time, and pauses stop it. */
    if (!outage.sign && c->silence.sure && c->silence.count <= SILENCES_MAX &&
        !connection_met_pause(c) && !connection_cnps(c) &&
        stretch_bps(c->pace.messages) >= BULK_BPS)
        return (struct outage){ c->silence.from_ns, c->silence.until_ns - c->silence.from_ns,
                                "it stopped in the middle of a message" };
    return outage;
}

/* Its requests stayed unanswered for long, while the capture still showed replies to others. */
static bool is_left_waiting(const struct connection *c, uint64_t last_reply_ns)
{
    return c->reliable && c->responder->answers && !c->notes->guessed && c->due.cue != CUE_RNR &&
           c->open_asks >= UNANSWERED_MANY && last_reply_ns >= c->timer_ns + UNANSWERED_NS;
}

/* It went on asking for far longer than an answer had ever taken, until the capture ended. */
static bool asks_in_vain(const struct connection *c)
{
    return !connection_obstacle(c) && c->round_trip_ns.count && !connection_met_pause(c) &&
           c->due.cue != CUE_RNR && c->open_asks >= VAIN_ASKS_MIN &&
           c->request_ns >=
               c->timer_ns + max_u64(VAIN_NS, VAIN_ROUND_TRIPS * c->most_round_trip_ns);
}

static bool stood_still(const struct connection *c)
{
    return c->stalled_ns >= OUTAGE_NS ||
           (c->stalled_ns && (double)c->stalled_ns >= HARM_SHARE * connection_life_ns(c));
}

static void report_outage(struct judgement *judgement, struct connection *c, struct outage outage)
{
    const char *length = quantity((double)outage.length_ns, "ns");
    const char *start = quantity((double)outage.from_ns, "ns");
    double share = (double)outage.length_ns / connection_life_ns(c);
    struct finding finding =
        path_finding(judgement, PATH_OUTAGE, c,
                     textf("From %s, nothing got through for %s, from %s into the capture: %s. The "
                           "path may have been back up to one timeout sooner.",
                           connection_name(c), length, start, outage.sign));

    finding.summary = textf("passed nothing for %s, from %s into the capture", length, start);
    judge_finding(judgement, finding, share);
    connection_note_harm(c, share, "outage");
    c->stall_explained = true;
    c->loss_explained |= c->counts.losses < c->counts.timeouts + LOSSES_MIN;
}

void judge_outages(struct judgement *judgement)
{
    const struct connection *first = FIND(c, judgement->list, ladder_ns(&c->longest) >= OUTAGE_NS);

    EACH (c, judgement->list) {
        struct outage outage = outage_of(
            c, c != first ? first : FIND(other, c->next, ladder_ns(&other->longest) >= OUTAGE_NS));

        if (outage.sign && !connection_obstacle(c) && !c->stall_explained && !judgement->injected)
            report_outage(judgement, c, outage);
        connection_note_harm(c, (double)c->stalled_ns / connection_life_ns(c), "timeouts");
        connection_note_harm(c, (double)c->counts.rnr_wait_ns / connection_life_ns(c), "RNR waits");
    }
}

void judge_standstills(struct judgement *judgement)
{
    const struct connection *worst = NULL, *waiting;
    uint64_t last_reply_ns = 0;

    EACH (c, judgement->list) {
        last_reply_ns = max_u64(last_reply_ns, c->reply_ns);
        if (stood_still(c) && !c->stall_explained && !c->restarted &&
            (!worst || c->stalled_ns > worst->stalled_ns))
            worst = c;
    }
    if (worst)
        result_harm(
            judgement->result,
            textf("traffic stood still: the connection from %s waited %s in all for timeouts",
                  connection_name(worst), quantity((double)worst->stalled_ns, "ns")));
    if ((waiting =
             FIND(c, judgement->list, !c->stall_explained && is_left_waiting(c, last_reply_ns))))
        result_harm(judgement->result,
                    textf("there was an outage: requests from %s stayed unanswered for %s",
                          connection_name(waiting),
                          quantity((double)(last_reply_ns - waiting->timer_ns), "ns")));
    else if ((waiting = FIND(c, judgement->list, !c->stall_explained && asks_in_vain(c))))
        result_harm(judgement->result,
                    textf("answers stopped, on the path or in the capture: the last %" PRIu64
                          " requests from %s drew none in %s",
                          waiting->open_asks, connection_name(waiting),
                          quantity((double)(waiting->request_ns - waiting->timer_ns), "ns")));
}
