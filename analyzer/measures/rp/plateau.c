/*
 * Fits straight lines to time against bits sent. It splits the departures in two for as long as
 * that improves the fit by more than chance would, then moves the boundaries and removes needless
 * ones.
 */
#include "analyzer/measures/rp/plateau.h"

#include "analyzer/measures/rp/line_sums.h"

#define PACKETS_MIN 5U
/* A boundary must lower the residue by this many variances. Chance alone gives about 20. */
#define BOUNDARY_COST 80.0
#define ROUNDING_SHARE 0.01 /* of that cost: more than rounding moves a residue */
#define SPANS_MAX 65U       /* halves put aside in a search: one for each bit of an index */
#define MILESTONES_MAX 4096U
#define STRIDE_MIN 8U
#define LONG_STRIDES 64U
#define POLISHES 3
#define JITTER_LAG 4U
#define JITTER_SAMPLES 256U
#define JITTER_BLOCK_MAX 64U
#define JITTER_BLOCKS_MIN 12U
#define JITTER_REACH 16.0 /* deviations, within which timestamps may share their errors */
#define ERROR_SHARE_MAX 0.01
#define CHANGE_SHARE_MIN 0.005

struct segments {
    const struct timeline *timeline;
    struct sent_packet origin;
    struct sums *milestones; /* before every `stride`-th departure; the rest are added up anew */
    size_t stride;
    size_t edges[PLATEAUS_MAX + 1];
    size_t count;
    double boundary_cost;
};

static void set_milestones(struct segments *segments, size_t end)
{
    size_t stride = segments->stride = max_u64(end / MILESTONES_MAX + 1, STRIDE_MIN);
    struct sums *milestones = segments->milestones = g_new0(struct sums, end / stride + 1);

    for (size_t i = 0; i < end / stride; i++)
        milestones[i + 1] = sums_plus(milestones[i], segments->timeline, i * stride,
                                      (i + 1) * stride, segments->origin);
}

static struct sums sums_before(const struct segments *segments, size_t index)
{
    return sums_plus(segments->milestones[index / segments->stride], segments->timeline,
                     index - index % segments->stride, index, segments->origin);
}

static double residue(const struct segments *segments, size_t first, size_t end)
{
    struct sums from = sums_before(segments, first), to = sums_before(segments, end);

    return line_between(&from, &to, end - first).residue;
}

/* A boundary, and the residues on its two sides. */
struct tried_edge {
    size_t at;
    double before, after;
    struct sums sums;
};

/* In the stretch from `first` to `end`. `below` saves adding, if it is nearer than a milestone. */
static struct tried_edge try_edge(const struct segments *segments, const struct tried_edge *first,
                                  const struct tried_edge *end, const struct tried_edge *below,
                                  size_t at)
{
    struct sums sums =
        at - below->at < at % segments->stride
            ? sums_plus(below->sums, segments->timeline, below->at, at, segments->origin)
            : sums_before(segments, at);

    return (struct tried_edge){ at, line_between(&first->sums, &sums, at - first->at).residue,
                                line_between(&sums, &end->sums, end->at - at).residue, sums };
}

/* The boundaries between two that were tried. */
struct edge_span {
    struct tried_edge low, high;
};

/* A residue only grows with its stretch, so no boundary in the span leaves less than this. */
static double span_floor(const struct edge_span *span)
{
    return span->low.before + span->high.after;
}

/* Returns what the best boundary saves, and its place, unless that is less than `needed`. */
static double best_boundary(const struct segments *segments, size_t first, size_t end,
                            double needed, size_t *at)
{
    struct sums from = sums_before(segments, first), to = sums_before(segments, end);
    double whole = line_between(&from, &to, end - first).residue, least = INFINITY;
    double rounding = ROUNDING_SHARE * segments->boundary_cost;
    const struct edge_span all = { { first, 0, whole, from }, { end, whole, 0, to } };
    struct edge_span spans[SPANS_MAX];
    size_t count = 0;

    spans[count++] = all;
    while (count) {
        struct edge_span span = spans[--count];
        size_t i = (span.low.at + span.high.at) / 2;

        /* At a milestone, no departure need be read. */
        if (span.high.at - span.low.at > 2 * segments->stride)
            i -= i % segments->stride;
        if (i == span.low.at || span_floor(&span) > min_double(least, whole - needed) + rounding)
            continue;
        struct tried_edge edge = try_edge(segments, &all.low, &all.high, &span.low, i);
        struct edge_span lower = { span.low, edge }, upper = { edge, span.high };
        bool lower_first = span_floor(&lower) <= span_floor(&upper);
        double parts = edge.before + edge.after;

        if (parts < least || (parts == least && i < *at)) {
            least = parts;
            *at = i;
        }
        spans[count++] = lower_first ? upper : lower;
        spans[count++] = lower_first ? lower : upper;
    }
    return whole - least;
}

static bool boundary_pays(const struct segments *segments, size_t first, size_t end, size_t *at)
{
    return best_boundary(segments, first, end, segments->boundary_cost, at) >
           segments->boundary_cost;
}

static void split(struct segments *segments)
{
    size_t *edges = segments->edges;

    for (size_t i = 0, at = 0; i < segments->count && segments->count < PLATEAUS_MAX;) {
        if (!boundary_pays(segments, edges[i], edges[i + 1], &at)) {
            i++;
            continue;
        }
        memmove(&edges[i + 2], &edges[i + 1], (segments->count++ - i) * sizeof(*edges));
        edges[i + 1] = at;
    }
}

static void remove_edge(struct segments *segments, size_t i)
{
    memmove(&segments->edges[i], &segments->edges[i + 1], (segments->count-- - i) * sizeof(size_t));
}

/* An early split tends to land beside a change of rate, and a later one on its other side. */
static bool one_edge_will_do(struct segments *segments, size_t i)
{
    size_t *edges = segments->edges, at = 0;
    double saved = residue(segments, edges[i - 1], edges[i + 2]);

    for (size_t k = i - 1; k <= i + 1; k++)
        saved -= residue(segments, edges[k], edges[k + 1]);
    if (saved - best_boundary(segments, edges[i - 1], edges[i + 2], saved - segments->boundary_cost,
                              &at) >
        segments->boundary_cost)
        return false;
    edges[i + 1] = at;
    return true;
}

/* Returns whether it changed anything. */
static bool polish(struct segments *segments)
{
    size_t *edges = segments->edges;
    bool changed = false;

    for (size_t i = 1; i < segments->count;) {
        size_t was = edges[i];

        if (!boundary_pays(segments, edges[i - 1], edges[i + 1], &edges[i]) ||
            (i + 1 < segments->count && one_edge_will_do(segments, i))) {
            remove_edge(segments, i);
            changed = true;
        } else {
            changed |= edges[i++] != was;
        }
    }
    return changed;
}

static struct sent_packet mean_departure(const struct timeline *timeline, size_t first,
                                         size_t count)
{
    struct sent_packet sum = { 0 };

    for (size_t i = first; i < first + count; i++) {
        struct sent_packet departure = timeline_departure(timeline, i);

        sum = (struct sent_packet){ sum.time_ns + departure.time_ns, sum.bits + departure.bits };
    }
    return (struct sent_packet){ sum.time_ns / (double)count, sum.bits / (double)count };
}

/*
 * From how far the mean of a block of packets lies off the line through two neighbours, which few
 * changes of rate touch. It is scaled to one packet. Blocks that take longer than `longest_ns` are
 * left out.
 */
static double jitter_ns(const struct timeline *timeline, size_t end, size_t block,
                        double longest_ns)
{
    /* The median of |normal| is 0.6745 deviations, and the neighbours add half a variance. */
    const double median_deviations = 0.6745 * sqrt(1.5);
    size_t lag = max_u64(JITTER_LAG, block), count = 0;
    double offsets_ns[JITTER_SAMPLES];

    for (size_t i = lag; i + lag + block <= end;
         i += max_u64(end / JITTER_SAMPLES + 1, block / 2)) {
        struct sent_packet before = mean_departure(timeline, i - lag, block);
        struct sent_packet middle = mean_departure(timeline, i, block);
        struct sent_packet after = mean_departure(timeline, i + lag, block);
        double share = (middle.bits - before.bits) / (after.bits - before.bits);

        if (after.time_ns - before.time_ns <= 2 * longest_ns)
            offsets_ns[count++] =
                fabs(middle.time_ns - before.time_ns - share * (after.time_ns - before.time_ns));
    }
    return count >= (block > 1 ? JITTER_BLOCKS_MIN : 1)
               ? select_median(offsets_ns, count) * sqrt((double)block) / median_deviations
               : 0;
}

/* A late packet holds up those behind it, so averaging them gains less than their number. */
static double shared_jitter_ns(const struct timeline *timeline, size_t end, double packet_ns)
{
    double most_ns = jitter_ns(timeline, end, 1, INFINITY), reach_ns = JITTER_REACH * most_ns;

    for (size_t block = 4; block <= JITTER_BLOCK_MAX && (double)block * packet_ns < reach_ns;
         block *= 4)
        most_ns = fmax(most_ns, jitter_ns(timeline, end, block, reach_ns));
    return most_ns;
}

/* `from` and `to` are the sums about `origin` before its first departure and before its end. */
static struct plateau plateau_between(const struct timeline *timeline, size_t first, size_t end,
                                      struct sums from, struct sums to, struct sent_packet origin,
                                      double least_jitter_ns)
{
    struct line_fit line = line_between(&from, &to, end - first);
    double scatter_ns = fmax(sqrt(line.residue / (double)(end - first - 2)), least_jitter_ns);
    double rate_bps = 1e9 / line.ns_per_bit;

    return (struct plateau){
        .first = first,
        .end = end,
        .from_ns = timeline_packet_ns(timeline, first),
        .until_ns = timeline_packet_ns(timeline, end - 1),
        .centre = { origin.time_ns + (double)((to.y - from.y) / (end - first)),
                    origin.bits + (double)((to.x - from.x) / (end - first)) },
        .rate_bps = rate_bps,
        .error_bps = rate_bps * scatter_ns / sqrt(line.spread) / line.ns_per_bit,
    };
}

struct plateau plateau_over(const struct timeline *timeline, size_t first, size_t end,
                            double least_jitter_ns)
{
    struct sent_packet origin = timeline_departure(timeline, first);
    struct sums none = { 0 }, sums = sums_plus(none, timeline, first, end, origin);

    return plateau_between(timeline, first, end, none, sums, origin, least_jitter_ns);
}

/* A short one is added up anew, since it would vanish in the rounding of the milestones' sums. */
static struct plateau segment_plateau(const struct segments *segments, size_t first, size_t end,
                                      double jitter_ns)
{
    if (end - first < LONG_STRIDES * segments->stride)
        return plateau_over(segments->timeline, first, end, jitter_ns);
    return plateau_between(segments->timeline, first, end, sums_before(segments, first),
                           sums_before(segments, end), segments->origin, jitter_ns);
}

static void keep_exact(const struct segments *segments, struct plateaus *plateaus)
{
    for (const size_t *edge = segments->edges; edge < segments->edges + segments->count; edge++) {
        struct plateau plateau;

        if (edge[1] - edge[0] < PACKETS_MIN)
            continue;
        plateau = segment_plateau(segments, edge[0], edge[1], plateaus->jitter_ns);
        if (plateau.error_bps < ERROR_SHARE_MAX * plateau.rate_bps)
            plateaus->items[plateaus->count++] = plateau;
    }
}

void plateaus_find(const struct timeline *timeline, size_t end, const struct source_trial *trial,
                   struct plateaus *plateaus)
{
    struct segments segments = { .timeline = timeline,
                                 .origin = timeline_departure(timeline, 0),
                                 .edges = { 0, end },
                                 .count = 1 };
    double packet_ns;

    plateaus->count = 0;
    plateaus->jitter_ns = 0;
    if (end < PACKETS_MIN)
        return;
    /* No NIC paces to a small part of a packet time, however exact the clock. */
    packet_ns =
        trial->plan
            ? timeline_packet_bits(timeline) * 1e9 / (double)trial->plan->link_bps
            : (timeline_packet_ns(timeline, end - 1) - timeline_first_ns(timeline)) / (double)end;
    plateaus->jitter_ns = fmax(shared_jitter_ns(timeline, end, packet_ns),
                               fmax(packet_ns / 8, (double)trial->resolution_ns / 2));
    segments.boundary_cost = BOUNDARY_COST * plateaus->jitter_ns * plateaus->jitter_ns;
    set_milestones(&segments, end);
    split(&segments);
    for (int i = 0; i < POLISHES && polish(&segments); i++)
        continue;
    keep_exact(&segments, plateaus);
    g_free(segments.milestones);
}

bool plateau_is_below(const struct plateau *lower, const struct plateau *higher)
{
    return higher->rate_bps - lower->rate_bps >
           fmax(6 * hypot(lower->error_bps, higher->error_bps), CHANGE_SHARE_MIN * lower->rate_bps);
}

const struct plateau *plateau_at(const struct plateaus *plateaus, double time_ns)
{
    for (size_t i = 0; i < plateaus->count && plateaus->items[i].from_ns <= time_ns; i++)
        if (plateaus->items[i].until_ns >= time_ns)
            return &plateaus->items[i];
    return NULL;
}

const struct plateau *plateau_after_first_cut(const struct timeline *timeline,
                                              const struct plateaus *plateaus)
{
    double cnp_ns = timeline_cnp_ns(timeline, 0) - 2 * plateaus->jitter_ns;
    const struct plateau *after = plateaus->items, *end = after + plateaus->count;

    while (after < end && after->from_ns < cnp_ns)
        after++;
    return after > plateaus->items && after < end && plateau_is_below(after, after - 1) ? after
                                                                                        : NULL;
}

void plateaus_draw(const struct plateaus *plateaus, json_t *chart, double zero_ns)
{
    json_t *points = chart_curve(chart, "plateaus", CHART_FIT);

    for (size_t i = 0; i < plateaus->count; i++) {
        const struct plateau *plateau = &plateaus->items[i];

        chart_point(points, round(plateau->from_ns - zero_ns), round(plateau->rate_bps));
        chart_point(points, round(plateau->until_ns - zero_ns), round(plateau->rate_bps));
    }
}
