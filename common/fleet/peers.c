#include "common/fleet/peers.h"

#include <math.h>

#include "common/util/sort.h"

#define SPREADS 5.0
/* In a normal distribution, from the median or a quartile to halfway further out by rank. */
#define HALFWAY_DEVIATIONS 0.6

struct peers peers_of(double *values, size_t count, struct peer_rule rule)
{
    struct peers peers = { .count = count, .lower_is_worse = rule.lower_is_worse };

    if (!count)
        return peers;
    sort_doubles(values, count);

    size_t rank = (size_t)((double)(count - 1) * (1 - rule.bad_share)); /* from the best */
    double better = values[rule.lower_is_worse ? count - 1 - rank / 2 : rank / 2];

    peers.typical = values[rule.lower_is_worse ? count - 1 - rank : rank];
    peers.spread = fabs(peers.typical - better) / HALFWAY_DEVIATIONS;

    double distance =
        fmax(fmax(rule.margin, SPREADS * peers.spread), fabs(peers.typical * (rule.factor - 1)));

    peers.limit = peers.typical + (rule.lower_is_worse ? -distance : distance);
    return peers;
}
