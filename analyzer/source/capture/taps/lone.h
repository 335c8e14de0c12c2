/* Places a frame that only one tap saw, by the frames of the PSNs next to it. */
#pragma once

#include "analyzer/source/capture/taps/partners.h"

/* A stream's requests, or its replies. */
struct stream_class {
    struct tracks before, now;
    uint64_t kept_ns, kept_order; /* of the last PSN's first frame */
    double gap_ns;                /* between the first frames of the last two PSNs */
    bool overlaps;                /* both taps have seen one */
    uint8_t lone_side; /* of the last frame, if it had one sight and no label; else SIDE_UNKNOWN */
};

/* For a sight with no label. */
uint8_t lone_side(const struct host_pair *pair, const struct stream_class *class,
                  const struct sight *sight);

/* Sets the sides of a stream's first sights, from the first frame that both taps saw, if any. */
void lone_lead_sides(const struct host_pair *pair, struct sight *sights, size_t count,
                     const struct track *next);

/* When it passed the other tap too, or would have. */
struct track lone_track(const struct host_pair *pair, const struct tracks *before,
                        const struct sight *sight);
