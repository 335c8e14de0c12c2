/* What the sweeps of one rail show, for uplink_blame.c to judge. */
#pragma once

#include "primary/orchestrator/scan/uplinks.h"

#define SWEEPS_MIN 3

/* What some sweeps show that is still unexplained. */
struct evidence {
    GPtrArray *sweeps; /* all that were looked at */

    size_t failing, raised; /* with ports that failed every try; with more bad ports than peers */
    /* These leave out the worst sweep, which a host that was busy for a while may explain: */
    size_t ports; /* of those two kinds of sweep */
    size_t bad_twice, confirmed;
    bool two_partners;
};

struct blame {
    struct scan *scan;
    const struct rail *rail;
    struct peers first_tries; /* the share of a sweep's ports that were bad at first */
    size_t beyond_chance;     /* so many confirmed ports in one sweep are more than noise leaves */
    bool all_fail;            /* nearly every sweep has failing ports, and no spine explains that */
};

/* Its unexplained ports that were bad so many times in a row. */
size_t sweep_count_bad(const struct sweep *sweep, unsigned tries);

/* Of the leaf's sweeps, or with no leaf of any. */
struct evidence evidence_weigh(const struct blame *blame, GPtrArray *sweeps,
                               const struct leaf *leaf);

/* If each flow failed by a chance p, p * p of the ports would fail twice, and p of those again. */
bool evidence_is_tied_to_ports(const struct evidence *evidence);

/* Whether it failed every try, is unexplained, and takes that spine; NULL is any. */
bool port_takes(const struct bad_port *port, const char *hop);

/*
 * The spines that a large share of the traced ports take; for a leaf, with several partners. A flow
 * that failed on its way back went out by a good spine, and a dead spine answers no trace. So where
 * that may be, a spine must stand out among many.
 */
struct text_list *evidence_common_hops(const struct evidence *evidence, const struct leaf *leaf);

const struct leaf *sweep_partner(const struct sweep *sweep, const struct leaf *leaf);

/* Its ports, explained or not, that failed every try by that spine; NULL: by an unknown one. */
size_t sweep_count_taking(const struct sweep *sweep, const char *hop);

/* Whether more of the leaf's sweeps have no bad port by that spine than the hash would spare. */
bool sweeps_clear_link(GPtrArray *sweeps, const struct leaf *leaf, const char *hop, bool surely);

/* All that those spines, or with none any spine, may have caused. */
void sweeps_explain(GPtrArray *sweeps, struct text_list *hops);

/* Nearly every pair of leaves must show it: all but those that the hash would spare by chance. */
bool evidence_is_everywhere(const struct evidence *evidence, const char *hop);

/* By the share of ports that were bad once and not again. */
size_t sweeps_beyond_chance(GPtrArray *sweeps);

/* Of the share of each sweep's ports that were bad at first, and are unexplained. */
struct peers sweeps_first_tries(GPtrArray *sweeps);
