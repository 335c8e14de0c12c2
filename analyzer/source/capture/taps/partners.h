/* Joins the two sights of each frame, among sights that look the same. */
#pragma once

#include "analyzer/source/capture/taps/sight.h"

#define PARTNER_NONE UINT32_MAX
#define TRACKS_MAX 32U

/* When a frame passed each tap, or would have. */
struct track {
    uint64_t first_ns, second_ns;
};

/* The frames of one PSN, for what they foretell of the next one's. */
struct tracks {
    struct track rows[TRACKS_MAX];
    size_t count;
};

struct candidate {
    uint32_t first, second; /* by tap */
    uint32_t turn;
    double error_ns;
};

/* The track whose time at the second tap is nearest to this one, or NULL. */
const struct track *tracks_nearest(const struct tracks *tracks, uint64_t second_ns);

/*
 * Sets partners[i] to the other sight of the same frame or to PARTNER_NONE, and the side of each
 * that has one. `arrived`: one of them was acknowledged while both taps were capturing.
 */
void partners_find(struct taps *taps, struct sight *sights, size_t count,
                   const struct tracks *before, bool arrived, uint32_t *partners);
