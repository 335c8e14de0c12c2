/* Follows one sender's QP from CNP to CNP. */
#include "analyzer/measures/connections/reaction.h"

#define HISTORY 128U /* departures kept from before the first CNP */
/* Departures are kept ever more sparsely after a CNP, so that steps are timed to this share. */
#define THINNING 300.0
#define LEVEL_ERROR 0.002
#define CUT_TOLERANCES 2.5
#define STAIRS_WATCH_NS 70e3 /* after a CNP */
#define STAIRS_MIN 4U
#define STAIRS_READ_MAX 8U
#define CNPS_PER_CUT_MIN 1.4 /* with fewer, the CNPs set the pace of the cuts */
#define BLOCK_CNPS 3U
#define BLOCK_PACKETS 3U
#define BLOCK_TICKS 50U
#define HELD_ERROR 0.02
#define HELD_LONG_BLOCKS 16U
#define HELD_LONG_NS 200e3 /* between two cuts, any rate holds */
#define HELD_LONG_ERROR 0.003
#define HELD_LONG_GAP_NS 50e3 /* with more between CNPs, steps up may balance the cuts */
#define ROUND_TRIP_SWING 1.25
#define BUSY_SHARE 0.8
#define CROWD_PACKETS 16U   /* of a NIC, in which its link is seen to be full */
#define CROWD_OWN_SHARE 0.9 /* a QP that sends more of them has the link to itself */

/* Cuts in a row, each of which shows as a longer gap between packets. */
struct stairs {
    double gap_ns;
    double first_ns, last_ns; /* the first cut, and the latest */
    uint32_t cuts, cnps, cnps_by_last, read;
};

/* Blocks of CNPs in a row that left the rate as it was. */
struct held_rate {
    struct sent_packet from, first; /* of this block, and of the first */
    uint64_t from_gaps, host_bytes;
    double rate_bps, least_round_trip_ns, most_round_trip_ns;
    uint32_t cnps, blocks;
    bool read;
};

/* The counts at the start of a stretch of a NIC's packets. */
struct crowd {
    struct sent_packet from;
    uint64_t host_bytes, host_packets;
};

struct reaction {
    struct episode episode;
    double next_ns; /* no departure is kept before this */
    bool notified, open;
    struct stairs stairs;
    struct held_rate held;
    struct crowd crowd;
    struct sent_packet departures[DEPARTURES_MAX];
};

static struct sent_packet latest_departure(const struct connection *c)
{
    return (struct sent_packet){ (double)c->pace.time_ns, 8 * (double)c->pace.bytes };
}

static void end_stairs(struct readings *readings, struct connection *c, double resolution_ns)
{
    struct stairs *stairs = &c->reaction->stairs;
    double periods = stairs->cuts - 1.0;

    /* Jitter may move one CNP into the count. */
    if (stairs->cuts > STAIRS_MIN && stairs->cnps_by_last >= CNPS_PER_CUT_MIN * periods + 1 &&
        stairs->read++ < STAIRS_READ_MAX)
        readings_add(readings, (struct reading){
                                   RP_DECREASE_PERIOD,
                                   estimate_around((stairs->last_ns - stairs->first_ns) / periods,
                                                   (stairs->gap_ns + resolution_ns) / periods),
                                   c, stairs->last_ns, .sure = true });
    stairs->cuts = 0;
}

/* The decrease period shows where gaps are exact, and short enough for each cut to have its own. */
static void climb_stairs(struct readings *readings, struct connection *c, double before_ns,
                         double gap_ns, double resolution_ns)
{
    struct stairs *stairs = &c->reaction->stairs;
    double tolerance_ns = LEVEL_ERROR * gap_ns + resolution_ns, step_ns = gap_ns - stairs->gap_ns;
    double since_ns = before_ns - stairs->last_ns;

    if (fabs(step_ns) <= tolerance_ns)
        return;
    if (step_ns < CUT_TOLERANCES * tolerance_ns || since_ns < 1.5 * stairs->gap_ns ||
        (stairs->cuts > 1 &&
         fabs(since_ns - (stairs->last_ns - stairs->first_ns) / (stairs->cuts - 1)) > 1.2 * gap_ns))
        end_stairs(readings, c, resolution_ns);
    if (step_ns >= CUT_TOLERANCES * tolerance_ns) {
        if (!stairs->cuts++) {
            stairs->first_ns = before_ns;
            stairs->cnps = 0;
        }
        stairs->last_ns = before_ns;
        stairs->cnps_by_last = stairs->cnps;
    }
    stairs->gap_ns = gap_ns;
}

static void end_episode(struct readings *readings, struct connection *c,
                        const struct source_trial *trial)
{
    struct reaction *reaction = c->reaction;

    if (reaction->open && reaction->notified)
        episode_read(readings, c, trial, &reaction->episode);
    reaction->open = false;
}

static void keep(struct reaction *reaction, struct sent_packet departure)
{
    struct episode *episode = &reaction->episode;

    if (!reaction->notified && episode->count == 2 * HISTORY) {
        memcpy(reaction->departures, reaction->departures + HISTORY, HISTORY * sizeof(departure));
        episode->count = HISTORY;
    }
    if (episode->count < DEPARTURES_MAX)
        reaction->departures[episode->count++] = departure;
    if (reaction->notified)
        reaction->next_ns =
            departure.time_ns + (departure.time_ns - episode->cnp_ns) * (1 / THINNING);
}

/* QPs that fill their link between them each go faster as another is cut, with no step of their
 * own. */
static void watch_crowd(struct connection *c, struct sent_packet departure, double resolution_ns)
{
    struct episode *episode = &c->reaction->episode;
    struct crowd *crowd = &c->reaction->crowd;
    const struct host_pace *host = c->pace.host;
    double span_ns = departure.time_ns - crowd->from.time_ns;
    double bits = 8 * (double)(host->bytes - crowd->host_bytes);

    if (crowd->from.time_ns > episode->cnp_ns) {
        if (host->packets - crowd->host_packets < CROWD_PACKETS || span_ns < 8 * resolution_ns)
            return;
        if (departure.bits - crowd->from.bits < CROWD_OWN_SHARE * bits &&
            1e9 * bits / span_ns > BUSY_SHARE * pace_top_bps(&c->pace))
            episode->crowded_ns = crowd->from.time_ns;
    }
    *crowd = (struct crowd){ departure, host->bytes, host->packets };
}

void reaction_see_data(struct readings *readings, struct connection *c,
                       const struct source_trial *trial, uint64_t before_ns, bool broken)
{
    struct sent_packet departure = latest_departure(c);
    struct reaction *reaction = c->reaction;

    if (!reaction) {
        reaction = c->reaction = g_malloc(sizeof(*reaction));
        memset(reaction, 0, offsetof(struct reaction, departures));
        reaction->episode.departures = reaction->departures;
    }
    /* A pause or a loss slows a sender too. */
    if (broken) {
        end_episode(readings, c, trial);
        reaction->episode.count = 0;
        reaction->open = !reaction->notified;
        reaction->stairs.cuts = reaction->held.blocks = reaction->held.cnps = 0;
        reaction->held.from = departure;
    } else if (reaction->notified &&
               departure.time_ns < reaction->episode.cnp_ns + STAIRS_WATCH_NS) {
        climb_stairs(readings, c, (double)before_ns, departure.time_ns - (double)before_ns,
                     (double)trial->resolution_ns);
    } else {
        c->reaction_idle = !reaction->open;
    }
    if (reaction->open && departure.time_ns >= reaction->next_ns) {
        keep(reaction, departure);
        if (reaction->notified && !reaction->episode.crowded_ns)
            watch_crowd(c, departure, (double)trial->resolution_ns);
    }
}

/* A window keeps a rate only while the round trip stays as it is. A floor keeps it regardless. */
static void read_long_hold(struct readings *readings, struct connection *c, double rate_bps)
{
    struct held_rate *held = &c->reaction->held;
    double mean_bps = departures_bps(held->first, held->from);

    held->least_round_trip_ns = fmin(held->least_round_trip_ns, (double)c->latest_round_trip_ns);
    held->most_round_trip_ns = fmax(held->most_round_trip_ns, (double)c->latest_round_trip_ns);
    if (held->read || held->blocks < HELD_LONG_BLOCKS ||
        held->from.time_ns - held->first.time_ns < HELD_LONG_NS ||
        fabs(rate_bps / mean_bps - 1) > HELD_LONG_ERROR ||
        held->most_round_trip_ns <= ROUND_TRIP_SWING * held->least_round_trip_ns)
        return;
    held->read = true;
    readings_add(readings,
                 (struct reading){ RP_MIN_RATE, estimate_around(mean_bps, HELD_ERROR * mean_bps), c,
                                   held->from.time_ns, .sure = true });
}

static void follow_hold(struct readings *readings, struct connection *c,
                        const struct source_trial *trial)
{
    struct reaction *reaction = c->reaction;
    struct held_rate *held = &reaction->held;
    struct sent_packet latest = latest_departure(c);
    double span_ns = latest.time_ns - held->from.time_ns, rate_bps;

    if (++held->cnps < BLOCK_CNPS || c->pace.flowing.gaps - held->from_gaps < BLOCK_PACKETS ||
        span_ns < BLOCK_TICKS * (double)trial->resolution_ns)
        return;
    rate_bps = departures_bps(held->from, latest);
    /* QPs that fill their link between them keep their shares of it. */
    if (8e9 * (double)(c->pace.host_bytes - held->host_bytes) / span_ns >
        BUSY_SHARE * pace_top_bps(&c->pace))
        held->blocks = 0;
    held->host_bytes = c->pace.host_bytes;
    /* Beyond a queue that marks, the rate is the queue's. */
    if (!held->blocks || fabs(rate_bps / held->rate_bps - 1) > HELD_ERROR ||
        connection_marks_before(c)) {
        held->blocks = 0;
        held->first = held->from;
        held->rate_bps = rate_bps;
        held->least_round_trip_ns = INFINITY;
        held->most_round_trip_ns = 0;
    }
    held->blocks++;
    held->from = latest;
    held->from_gaps = c->pace.flowing.gaps;
    if (span_ns < HELD_LONG_GAP_NS * held->cnps)
        read_long_hold(readings, c, rate_bps);
    held->cnps = 0;
}

void reaction_see_cnp(struct readings *readings, struct connection *c,
                      const struct source_trial *trial, uint64_t time_ns)
{
    struct reaction *reaction = c->reaction;
    struct episode *episode;

    readings->any_cnp = true;
    if (!reaction)
        return;
    episode = &reaction->episode;
    end_episode(readings, c, trial);
    follow_hold(readings, c, trial);
    reaction->stairs.cnps++;
    episode->first = !reaction->notified;
    episode->cnp_ns = (double)time_ns;
    episode->crowded_ns = 0;
    episode->held_bps = reaction->held.blocks > 1 ? reaction->held.rate_bps : 0;
    reaction->notified = true;
    c->reaction_idle = false;
    reaction->open = readings->departures_read <= DEPARTURES_READ_MAX;
    reaction->next_ns = 0;
    if (!episode->first) {
        reaction->departures[0] = latest_departure(c);
        episode->count = 1;
    }
}

void reaction_end(struct readings *readings, struct connection *c, const struct source_trial *trial)
{
    if (!c->reaction)
        return;
    end_episode(readings, c, trial);
    end_stairs(readings, c, (double)trial->resolution_ns);
}
