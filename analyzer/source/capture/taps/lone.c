#include "analyzer/source/capture/taps/lone.h"

#define MUCH_NEARER 4
#define OVERTAKING_LAGS 16

/* Near a capture's ends, only one tap may have been running. */
static uint8_t side_by_span(const struct host_pair *pair, const struct sight *sight)
{
    double off_ns[2];

    for (unsigned side = 0; side < 2; side++)
        off_ns[side] = fmax(0, fmax(since(pair->from_ns[side], sight->record.time_ns),
                                    since(sight->record.time_ns, pair->until_ns[side])));
    return off_ns[0] == off_ns[1] ? sight->from ^ sight->reply : off_ns[1] < off_ns[0];
}

static uint64_t time_at(const struct track *track, const struct sight *sight, unsigned side)
{
    return side == sight->from ? track->first_ns : track->second_ns;
}

static struct track track_of(const struct sight *sight, uint64_t lag_ns)
{
    uint64_t time_ns = sight->record.time_ns;

    return sight->side == sight->from ? (struct track){ time_ns, time_ns + lag_ns }
                                      : (struct track){ time_ns - lag_ns, time_ns };
}

/* It is taken for lost on the way, or to be as the one before, unless the other side fits far
 * better. */
uint8_t lone_side(const struct host_pair *pair, const struct stream_class *class,
                  const struct sight *sight)
{
    double off_ns[2] = { INFINITY, INFINITY };
    uint8_t side = class->lone_side == SIDE_UNKNOWN ? sight->from : class->lone_side;

    if (sight->position == POSITION_CNP)
        return side_by_span(pair, sight);
    for (size_t i = 0; i < 2 * class->before.count; i++) {
        uint64_t last_ns = time_at(&class->before.rows[i / 2], sight, i % 2);

        off_ns[i % 2] =
            fmin(off_ns[i % 2], fabs(since(sight->record.time_ns, last_ns) - class->gap_ns));
    }
    return MUCH_NEARER * off_ns[!side] < off_ns[side] ? !side : side;
}

void lone_lead_sides(const struct host_pair *pair, struct sight *sights, size_t count,
                     const struct track *next)
{
    struct track track = next ? *next : (struct track){ 0 };
    uint64_t lag_ns = track.second_ns - track.first_ns;
    unsigned side = SIDE_UNKNOWN;

    for (struct sight *sight = sights + count; sight-- > sights;) {
        uint64_t time_ns = sight->record.time_ns;
        double early_ns[] = { since(time_at(&track, sight, 0), time_ns),
                              since(time_at(&track, sight, 1), time_ns) };

        unsigned nearer = fabs(early_ns[1]) < fabs(early_ns[0]);
        bool clearly = MUCH_NEARER * fabs(early_ns[nearer]) < fabs(early_ns[!nearer]);
        /* It came before the next one, or else by so little that another path explains it. */
        bool too_late = early_ns[nearer] < 0 && early_ns[!nearer] >= 0 &&
                        -early_ns[nearer] * OVERTAKING_LAGS > early_ns[!nearer];

        if (!next)
            side = side == SIDE_UNKNOWN ? side_by_span(pair, sight) : side;
        else if (side == SIDE_UNKNOWN)
            side = too_late ? !nearer : nearer;
        else if (clearly && !too_late)
            side = nearer;
        sight->side = side & 1U;
        track = track_of(sight, lag_ns);
    }
}

struct track lone_track(const struct host_pair *pair, const struct tracks *before,
                        const struct sight *sight)
{
    uint64_t lag_ns = pair->ways[sight->from].lag_ns;
    struct track guess = track_of(sight, lag_ns);
    const struct track *track = tracks_nearest(before, guess.second_ns);

    if (track)
        lag_ns = track->second_ns - track->first_ns;
    else if (sight->position == POSITION_CNP && pair->bins[sight->from].count)
        lag_ns = lag_bins_floor(&pair->bins[sight->from], time_at(&guess, sight, 0));
    return track_of(sight, lag_ns);
}
