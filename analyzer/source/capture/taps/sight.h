/*
 * A sight is one frame as one tap saw it. Sights are sorted so that all of one PSN lie together.
 * survey.c then finds the pairs of hosts whose frames two taps saw, match.c joins the two sights of
 * each frame, and clock.c fits the taps' clocks. Times of different clocks may be anything apart,
 * so their differences are kept modulo 2^64.
 */
#pragma once

#include <math.h>

#include "analyzer/source/capture/taps/place.h"
#include "analyzer/source/channel.h"
#include "analyzer/source/tap_report.h"
#include "analyzer/spool/sorter.h"
#include "common/roce/psn.h"
#include "common/trace/record.h"
#include "common/util/base.h"

#define PAIR_NONE UINT32_MAX
#define POSITION_CNP (1U << 31) /* after all PSNs */
#define SIDE_UNKNOWN 2
#define LAG_BINS 32U

/* What became of a frame between the taps. */
enum sight_fate {
    FATE_UNKNOWN, /* its hosts have one tap */
    FATE_PASSED,
    FATE_VANISHED, /* only the first tap saw it */
    FATE_SLIPPED,  /* the same, but it arrived */
    FATE_APPEARED, /* only the second tap saw it */
    FATE_LEFT_OUT,
};

struct sight {
    struct record record; /* its time is by its tap's clock; its flow is its direction's number */
    uint64_t order;       /* in the input */
    uint32_t pair;        /* of hosts; PAIR_NONE for a pause */
    uint32_t stream;      /* one QP's requests, and the replies to them */
    uint32_t position;    /* its PSN, counted so that it does not wrap */
    uint32_t place;
    uint16_t ip_id;
    uint16_t addresses; /* numbers its two MACs */
    uint8_t hop_limit;
    uint8_t height;   /* falls along the path */
    uint8_t from : 1; /* which of the pair sent it */
    uint8_t reply : 1;
    uint8_t side : 2; /* the tap nearer to that one of the pair saw it, or SIDE_UNKNOWN */
    uint8_t first_of_psn : 1;
    uint8_t unmoved : 1; /* its time is still that of the other tap than the one that counts */
    uint8_t guessed : 1; /* its side is, having no label and no partner */
    uint8_t sure : 1;    /* it had only one possible partner */
    uint8_t fate;
};

static inline double since(uint64_t later, uint64_t earlier)
{
    return (double)(int64_t)(later - earlier);
}

static inline uint64_t time_moved(uint64_t time_ns, double by_ns)
{
    return time_ns + (uint64_t)(int64_t)fmax(fmin(round(by_ns), 9e18), -9e18);
}

/* What to add to a clock's times, to get another's. */
struct clock_line {
    uint64_t origin_ns, offset_ns;
    double slope;
};

static inline uint64_t clock_convert(const struct clock_line *line, uint64_t time_ns)
{
    return time_moved(time_ns + line->offset_ns, line->slope * since(time_ns, line->origin_ns));
}

static inline struct clock_line clock_inverse(struct clock_line line)
{
    return (struct clock_line){ line.origin_ns + line.offset_ns, -line.offset_ns, -line.slope };
}

/* A lag is the time at the second tap less that at the first, each by its own clock. */
struct lag_sample {
    uint64_t time_ns, lag_ns; /* the time is by the clock of side 0 */
};

/* The extremes of one way's lags over time, in bins that widen as needed. Starts zeroed. */
struct lag_bins {
    uint64_t count;
    struct lag_sample first, low[LAG_BINS], high[LAG_BINS];
    uint64_t from_ns, until_ns;
    double time_sum_ns, lag_sum_ns; /* from `first` */
    uint32_t used;                  /* a bit for each bin */
    unsigned shift;
};

/* How often the frames of one class come twice. */
struct doubling {
    uint64_t frames, twice, more, labelled, surely_labelled;
    uint64_t once_between; /* frames seen once, between two that were seen twice */
    bool outlasts_lag;
};

struct pair_way {
    /* From the survey. The sizes of lags are those of requests with their replies. */
    uint64_t first_size_ns, least_size_ns, most_size_ns;
    uint8_t top_height; /* 0 unless the taps see different ones */
    /* While matching: */
    bool has_lag, backwards; /* the second tap stamps the earlier time */
    uint64_t lag_ns;         /* the latest */
    struct lag_sample earliest;
    uint64_t from_ns[2], until_ns[2]; /* by each side's clock: frames that both taps saw */
    uint64_t lone_replies;            /* that passed only the first tap */
    uint64_t turns;                   /* round trips beyond the second tap */
    double least_turn_ns, most_turn_ns, turn_sum_ns;
    struct way_counts counts;
};

struct host_pair {
    struct roce_ip hosts[2];
    struct doubling requests, replies;
    uint64_t answers, even_answers; /* ACKs and NAKs; those seen an even number of times */
    uint64_t placed_cnps, unplaced_cnps;
    bool any_odd;                /* some frame was seen an odd number of times */
    uint64_t manifold;           /* replies that came, like their requests, three times or more */
    uint64_t nested, earlier[2]; /* votes on which side's clock stamps first */
    bool doubled;
    bool labelled; /* files, interfaces or hop limits tell the taps apart */
    struct pair_way ways[2];
    struct lag_bins *bins; /* two, once it is known to be doubled */
    struct tap_report *report;
    struct clock_line clocks[2];      /* from each side's to the common one */
    uint64_t from_ns[2], until_ns[2]; /* by each side's clock: both taps saw frames */
    uint32_t places[2];               /* a place of each side, plus one */
};

enum tap_weight {
    TAP_UNKNOWN,
    TAP_GUESS,
    TAP_SEEN,
    TAP_SENT, /* a host's address may show at both taps, but its pauses only at its own */
};

/* Which tap of which pair. */
struct tap_id {
    uint32_t pair;
    uint8_t side;
    uint8_t weight; /* enum tap_weight */
};

struct taps {
    struct sorter sights, kept;
    GArray *pairs;      /* of struct host_pair */
    GHashTable *votes;  /* by pair and place, on which side it lies */
    GHashTable *places; /* the struct tap_id of each */
    struct tap_id *by_addresses;
    uint32_t *answered; /* by stream: the position after the last that an ACK names */
    double resolution_ns;
    bool several_places;
    GHashTable *copying; /* the places that show frames twice */
    bool one_clock;      /* the tester's own frames */
    uint64_t matched, doubtful, copies;
    /* The sights of one PSN: */
    GArray *group, *candidates;
    const struct sight *ahead;
};

static inline struct host_pair *taps_pair(const struct taps *taps, uint32_t pair)
{
    return &g_array_index(taps->pairs, struct host_pair, pair);
}

/* survey.c */

int sights_by_psn(const void *first, const void *second);

/* Reads the next PSN's sights into taps->group, and returns how many. Set `ahead` to begin. */
size_t taps_next_group(struct taps *taps);

/* How many of `count` sights, from the first on, show frames that look the same. */
size_t sights_alike(const struct sight *sights, size_t count);

/* Returns whether any pair is doubled. */
bool taps_survey(struct taps *taps);

/* The side that its file, interface or hop limit puts it on, or SIDE_UNKNOWN. */
uint8_t taps_side_of(const struct taps *taps, const struct sight *sight);

/* Whether both sights of a request come before both of its reply, as with clocks that agree. */
static inline bool sights_nest(const struct sight request[2], const struct sight reply[2])
{
    return request[1].record.time_ns <= reply[0].record.time_ns;
}

/* match.c moves one sight of each frame to taps->kept, with its side and its fate. */
void taps_match(struct taps *taps);

/* clock.c */

void lag_bins_add(struct lag_bins *bins, struct lag_sample sample);

/* The least lag near that time of side 0. Needs a sample. */
uint64_t lag_bins_floor(const struct lag_bins *bins, uint64_t time_ns);

/* Fills in the clock and the delays between. Returns the line from side 1's clock to side 0's. */
struct clock_line clock_fit(const struct taps *taps, const struct host_pair *pair,
                            struct tap_report *report);
