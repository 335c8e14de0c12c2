/*
 * Senders that hold their rate under CNPs. A steady rate alone proves nothing: a sender may be at
 * its floor, or run a controller that settles on its share. It must fill its link, above what the
 * mildest DCQCN would allow, although the congestion is new or ends in pauses or loss.
 */
#include "analyzer/measures/connections/judge.h"
#include "analyzer/measures/rp/cnp_response.h"

#define TRAIN_CNPS_MIN 32U
#define INTERRUPTED_CNPS_MIN 128U
#define WINDOW_GAPS 32U
#define WINDOW_TICKS 32U
#define WINDOWS_MIN 4U
#define STEADY_SHARE 0.85
#define FULL_SHARE 0.9
#define OVERFLOW_SHARE 0.25 /* of its packets are resends */
#define UNMARKED_NS (500 * NS_PER_US)
#define FLOOR_MAX_BPS 2e9
#define TESTED_FLOOR_BPS 1e9
/* Beyond a queue, a capture shows the queue's rate. Only a long and exact one is the sender's. */
#define MARKED_NS (10 * NS_PER_MS)
#define MARKED_STEADY_SHARE 0.98

static void restart_evidence(struct connection *c, uint64_t time_ns)
{
    struct cnp_train *train = &c->train;

    train->from_ns = time_ns;
    train->cnps = train->windows = 0;
    train->interrupted = false;
    train->marks_before = connection_marks_before(c);
    train->least_bps = INFINITY;
    train->most_bps = 0;
}

static double link_bps(const struct connection *c, const struct source_trial *trial)
{
    if (trial->notes->link_rate_bps)
        return (double)trial->notes->link_rate_bps;
    return ethernet_bps[ethernet_carrying(pace_top_bps(&c->pace))];
}

static void start_train(struct connection *c, const struct source_trial *trial, uint64_t time_ns)
{
    struct cnp_train *train = &c->train;
    bool was_paused =
        c->holds && 2 * (c->pace.flowing.time_ns - train->window.time_ns) < time_ns - train->cnp_ns;

    if (!train->notified && c->pace.flowing.gaps >= WINDOW_GAPS &&
        (c->young || (double)c->pace.flowing.time_ns >= MILD_INCREASE_NS))
        train->free_bps = stretch_bps(c->pace.flowing);
    train->mildest = mild_dcqcn_start(link_bps(c, trial), 8.0 * c->largest_packet_bytes,
                                      (double)time_ns, !train->notified && c->young);
    train->notified = true;
    train->window = c->pace.flowing;
    train->limit_bps = train->mildest.limit_bps;
    /* A pause stops the CNPs too. The evidence goes on after it, and then takes more of them. */
    if (train->windows && was_paused)
        train->interrupted = true;
    else
        restart_evidence(c, time_ns);
}

/* The link turns out faster where the first CNPs came before any rate was known. */
static void follow_link(struct connection *c, const struct source_trial *trial)
{
    struct cnp_train *train = &c->train;
    double factor = link_bps(c, trial) / train->mildest.link_bps;

    train->mildest.link_bps *= factor;
    train->mildest.limit_bps *= factor;
    train->mildest.recovery_ns =
        mild_recovery_ns(8.0 * c->largest_packet_bytes, train->mildest.link_bps);
    train->limit_bps *= factor;
}

static void close_window(struct connection *c, double rate_bps, uint64_t time_ns)
{
    struct cnp_train *train = &c->train;
    bool outruns = rate_bps > MILD_EXCESS_FACTOR * train->limit_bps;

    train->window = c->pace.flowing;
    train->limit_bps = train->mildest.limit_bps;
    train->least_bps = fmin(train->least_bps, rate_bps);
    train->most_bps = fmax(train->most_bps, rate_bps);
    train->windows++;
    train->until_ns = time_ns;
    train->marked = connection_marks_before(c) > train->marks_before;
    if ((!outruns && !train->marked) || train->least_bps < STEADY_SHARE * train->most_bps)
        restart_evidence(c, time_ns);
    else
        train->proved =
            train->cnps >= (train->interrupted ? INTERRUPTED_CNPS_MIN : TRAIN_CNPS_MIN) &&
            train->windows >= WINDOWS_MIN &&
            time_ns - train->from_ns >= (train->marked ? MARKED_NS : UNMARKED_NS);
}

void cnp_train_see(struct connection *c, const struct source_trial *trial, uint64_t time_ns)
{
    struct cnp_train *train = &c->train;
    struct stretch window = stretch_since(c->pace.flowing, train->window);

    if (train->proved)
        return;
    if (!train->notified || (double)(time_ns - train->cnp_ns) >= train->mildest.recovery_ns) {
        start_train(c, trial, time_ns);
    } else {
        mild_dcqcn_take(&train->mildest, (double)time_ns);
        train->cnps++;
        if (window.gaps >= WINDOW_GAPS && window.time_ns >= WINDOW_TICKS * trial->resolution_ns) {
            follow_link(c, trial);
            close_window(c, stretch_bps(window), time_ns);
        }
    }
    train->cnp_ns = time_ns;
}

/* Of a connection whose train is `proved`. */
static bool ignores_cnps(const struct connection *c, const struct source_trial *trial)
{
    const struct cnp_train *train = &c->train;
    double top_bps = pace_top_bps(&c->pace), unslowed_bps = c->pace.host->unslowed_bps;
    bool was_free = train->free_bps > 0;
    /* A share of a faster link may be an Ethernet's speed too, and meet a bad link or spraying. */
    bool overflows = c->counts.losses > c->counts.overtaken &&
                     (was_free || (double)c->counts.resends >=
                                      OVERFLOW_SHARE * (double)connection_data_packets(c));
    bool worsens = c->holds || overflows;

    if (c->notes->guessed)
        return false;
    /* The tester's own CNPs come with no queue that another controller could go by. */
    if (trial->notes->from_tester && !train->marked && was_free &&
        train->least_bps >= FULL_SHARE * train->free_bps && train->least_bps > TESTED_FLOOR_BPS)
        return true;
    if (unslowed_bps < FULL_SHARE * top_bps ||
        (train->least_bps < FLOOR_MAX_BPS && train->least_bps < FULL_SHARE * top_bps))
        return false;
    /* The tester marks its own packets, and holds its rate on purpose. */
    if (train->marked)
        return !trial->notes->from_tester && !c->shares_receiver && !connection_met_pause(c) &&
               train->least_bps >= FLOOR_MAX_BPS &&
               fmin(train->least_bps, train->free_bps) >=
                   MARKED_STEADY_SHARE * fmax(train->most_bps, train->free_bps);
    /* A short peak may read a little high, where the held rate does not. */
    if (is_ethernet_rate(top_bps, LINE_RATE_ERROR) ||
        is_ethernet_rate(unslowed_bps, LINE_RATE_ERROR))
        return top_bps >= FLOOR_MAX_BPS ? was_free || worsens : was_free;
    return was_free && worsens;
}

void judge_ignored_cnps(struct judgement *judgement)
{
    EACH (c, judgement->list)
        if (c->train.proved)
            c->pace.host->unslowed_bps += (c->train.least_bps + c->train.most_bps) / 2;
    EACH (c, judgement->list) {
        const struct cnp_train *train = &c->train;

        if (!train->proved || !ignores_cnps(c, judgement->trial) ||
            judgement->found[RP_HEEDS_CNP]++ >= FINDINGS_PER_KEY_MAX)
            continue;
        sender_report_ignored_cnps(
            judgement->result, data_source(judgement, c),
            textf("A QP kept sending %s%s while %" PRIu64 " CNPs went to it within %s, and its NIC "
                  "was never seen to send faster.",
                  quantity(train->least_bps, "bit/s"), c->holds ? " between pauses" : "",
                  train->cnps, quantity((double)(train->until_ns - train->from_ns), "ns")));
    }
}
