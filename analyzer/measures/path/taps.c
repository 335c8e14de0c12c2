/* How the clocks of two taps differ, and on which side of each a packet was lost or delayed. */
#include <glib.h>
#include <inttypes.h>

#include "analyzer/core/measure.h"
#include "analyzer/source/tap_report.h"
#include "common/util/sort.h"

#define PAIRS_MAX 64U
#define REPLIES_LOST_MIN 3U
#define REPLIES_LOST_SHARE 0.01

static const char *host_of(const struct tap_report *pair, unsigned side)
{
    char text[ROCE_IP_TEXT_MAX];

    return textf("%s", roce_ip_format(&pair->hosts[side], text));
}

static const char *tap_of(const struct tap_report *pair, unsigned side)
{
    return textf("the tap nearer %s%s", host_of(pair, side),
                 pair->files[side] ? textf(" (file %u)", pair->files[side]) : "");
}

static const char *clock_sentence(const struct tap_report *pair, unsigned from, double offset_ns)
{
    double error_ns = (pair->offset_high_ns - pair->offset_low_ns) / 2;
    double drift = from ? -pair->drift : pair->drift;

    if (pair->one_clock)
        return NULL;
    return textf(
        "The clock of %s is %s %s that of %s%s%s.", tap_of(pair, !from),
        quantity(fabs(offset_ns), "ns"), offset_ns < 0 ? "behind" : "ahead of", tap_of(pair, from),
        pair->clock_wanders ? ", but it wanders or was set, so delays cannot be read"
        : isnan(error_ns)   ? ", counting the least delay as none, since only one way shows"
                            : textf(", give or take %s", quantity(error_ns, "ns")),
        drift != 0 ? textf(", and it %s %.3g ppm", drift > 0 ? "gains" : "loses", fabs(drift) * 1e6)
                   : "");
}

/* Reordering draws NAKs too, so then a NAK does not show a loss beyond the second tap. */
static bool knows_beyond(const struct way_counts *counts)
{
    return !counts->reordered || !counts->lost_beyond;
}

static const char *loss_sentence(const struct tap_report *pair, unsigned from)
{
    const struct way_counts *n = &pair->ways[from].counts;
    uint64_t between = n->lost_between + n->replies_lost;

    if (!n->lost_before && !between && !n->lost_beyond && !n->reordered)
        return NULL;
    return textf(
        "Of the packets from %s to %s, %" PRIu64 " got lost between the taps, %" PRIu64
        " before the first, and %s after the second%s%s.",
        host_of(pair, from), host_of(pair, !from), between, n->lost_before,
        textf("%s%" PRIu64, knows_beyond(n) ? "" : "at most ", n->lost_beyond),
        n->reordered ? textf("; %" PRIu64 " overtook another between them", n->reordered) : "",
        n->lost_between && n->missed_by_second
            ? textf("; the second tap also missed %" PRIu64 " that arrived, so some may be no loss",
                    n->missed_by_second)
            : "");
}

static const char *delay_text(double ns)
{
    return quantity(fmax(round(ns), 0), "ns");
}

static const char *delay_sentence(const struct tap_report *pair, unsigned from)
{
    const struct tap_way *way = &pair->ways[from];

    if (isnan(way->between.mean_ns))
        return NULL;
    return textf("Packets from %s took %s between the taps on average, and at most %s%s.",
                 host_of(pair, from), delay_text(way->between.mean_ns),
                 delay_text(way->between.most_ns),
                 isnan(way->beyond.mean_ns) ? ""
                                            : textf("; the round trip after the second tap was %s",
                                                    delay_text(way->beyond.mean_ns)));
}

static json_t *delay_json(const struct delay_range *range)
{
    if (isnan(range->mean_ns))
        return json_null();
    return json_pack("{so so so}", "least", number_json(fmax(round(range->least_ns), 0)), "mean",
                     number_json(fmax(round(range->mean_ns), 0)), "most",
                     number_json(fmax(round(range->most_ns), 0)));
}

static json_t *way_json(const struct tap_report *pair, unsigned from)
{
    const struct tap_way *way = &pair->ways[from];
    const struct way_counts *n = &way->counts;
    const struct {
        const char *name;
        uint64_t count;
    } counts[] = {
        { "passed_both", n->passed },
        { "lost_before", n->lost_before },
        { "lost_between", n->lost_between + n->replies_lost },
        { "lost_after", n->lost_beyond },
        { "reordered_between", n->reordered },
        { "marked_before", n->marked_before },
        { "marked_between", n->marked_between },
        { "missed_by_first", n->missed_by_first },
        { "missed_by_second", n->missed_by_second },
        { "outside_shared_time", n->unshared },
    };
    json_t *row = json_pack("{ss ss so so}", "from", host_of(pair, from), "to",
                            host_of(pair, !from), "delay_between_ns", delay_json(&way->between),
                            "round_trip_after_ns", delay_json(&way->beyond));

    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        json_object_set_new(row, counts[i].name, json_integer((json_int_t)counts[i].count));
    if (!knows_beyond(n))
        json_object_set_new(row, "lost_after", json_null());
    return row;
}

/* The host that made more requests comes first. */
static json_t *pair_json(const struct tap_report *pair)
{
    unsigned from = pair->ways[1].counts.requests > pair->ways[0].counts.requests;
    double sign = from ? -1 : 1, offset_ns = sign * pair->offset_ns;
    double ends_ns[] = { sign * pair->offset_low_ns, sign * pair->offset_high_ns };
    const char *losses = text_join(loss_sentence(pair, from), " ", loss_sentence(pair, !from));
    const char *summary = text_join(losses ? losses
                                           : textf("No packet from %s to %s shows as lost.",
                                                   host_of(pair, from), host_of(pair, !from)),
                                    " ", delay_sentence(pair, from));

    return json_pack("{s[ss] so s{so so so} so s[oo] ss}", "hosts", host_of(pair, from),
                     host_of(pair, !from), "files",
                     pair->files[0] ? json_pack("[ii]", pair->files[from], pair->files[!from])
                                    : json_null(),
                     "clock_offset_ns", "value", number_json(offset_ns), "low",
                     number_json(floor(ends_ns[from])), "high", number_json(ceil(ends_ns[!from])),
                     "drift_ppm", number_json(pair->drift != 0 ? sign * pair->drift * 1e6 : NAN),
                     "ways", way_json(pair, from), way_json(pair, !from), "summary",
                     text_join(summary, " ", clock_sentence(pair, from, offset_ns)));
}

static uint64_t losses_of(const struct tap_report *pair)
{
    uint64_t sum = 0;

    for (const struct tap_way *way = pair->ways; way < pair->ways + 2; way++)
        sum += way->counts.lost_before + way->counts.lost_between + way->counts.lost_beyond +
               way->counts.replies_lost + way->counts.reordered;
    return sum;
}

static int worst_first(const void *first, const void *second)
{
    const struct tap_report *a = first, *b = second;
    uint64_t passed_a = a->ways[0].counts.passed + a->ways[1].counts.passed;
    uint64_t passed_b = b->ways[0].counts.passed + b->ways[1].counts.passed;

    if (losses_of(a) != losses_of(b))
        return COMPARE(losses_of(b), losses_of(a));
    return COMPARE(passed_b, passed_a);
}

/* A finding of loss or reordering gets to say where. */
static void locate_findings(const struct tap_report *worst, struct result *result)
{
    const char *where = text_join(loss_sentence(worst, 0), " ", loss_sentence(worst, 1));

    EACH (finding, result->findings)
        if (text_is(finding->key, parameter_key(PATH_LOSS)) ||
            text_is(finding->key, parameter_key(PATH_REORDERING)) ||
            text_is(finding->key, parameter_key(PATH_OUTAGE)))
            finding->evidence = text_join(finding->evidence, " ", where);
}

/* Whether the NIC's own frames say it, whichever tap saw them and whenever. */
static bool is_self_evident(const struct finding *finding)
{
    return text_is(finding->key, parameter_key(NP_BACKPRESSURE)) ||
           text_is(finding->key, parameter_key(NP_FATAL_NAK));
}

/* Takes back what was said of one role's NICs: of that host's, or for NULL of all. */
static void withdraw(struct result *result, enum role role, const char *host, const char *why)
{
    for (struct finding **at = &result->findings; *at;)
        if ((*at)->role == role && !is_self_evident(*at) && (!host || text_is((*at)->device, host)))
            *at = (*at)->next;
        else
            at = &(*at)->next;
    EACH (m, *result_measurements(result))
        if (*measurement_text(m) && g_str_has_prefix(m->key, textf("%s.", role_name(role))) &&
            (!host || !m->device || text_is(m->device, host))) {
            m->value.kind = VALUE_NONE;
            result->headline = "the path shows no fault"; /* it may have given the figure */
            m->low = m->high = NAN;
            m->reason = why;
        }
}

static void withdraw_all(struct result *result)
{
    static const char why[] = "the merged taps cannot all be told apart; give their two files";
    size_t findings = LENGTH(result->findings);

    for (enum role role = 0; role < DEVICE_ROLES; role++)
        withdraw(result, role, NULL, why);
    if (LENGTH(result->findings) < findings)
        result_undecided(result, why);
}

/* The measures saw only the replies that arrived, so they would blame their sender for the rest. */
static void judge_lost_replies(const struct tap_report *pair, unsigned from, struct result *result)
{
    const struct way_counts *counts = &pair->ways[from].counts;

    if (counts->replies_lost < REPLIES_LOST_MIN ||
        (double)counts->replies_lost < REPLIES_LOST_SHARE * (double)counts->passed)
        return;
    withdraw(result, ROLE_NP, host_of(pair, from), "some of its replies were lost on the way");
    result_harm(result, textf("%" PRIu64 " replies from %s, %" PRIu64 " of them CNPs, passed the "
                              "first tap and never reached the second",
                              counts->replies_lost, host_of(pair, from), counts->cnps_lost));
}

/*
 * A mark is timed at the first tap, before the queue that set its spacing at the receiver. So the
 * gaps between CNPs bound the receiver's limiter, but do not measure it.
 */
static void loosen_limiter(struct result *result)
{
    static const enum parameter_id ids[] = { NP_CNP_INTERVAL, NP_LIMITER_SCOPE };

    for (size_t i = 0; i < ARRAY_SIZE(ids); i++) {
        const struct measurement *m =
            measurement_find(*result_measurements(result), parameter_key(ids[i]));

        if (m && m->value.kind) /* the headline gave it */
            result->headline = "the receiver NIC sends CNPs";
        if (m && *measurement_text(m))
            result_bound(
                result, parameter_topic(ids[i], m->device), NAN, i ? NAN : m->high,
                "marks were timed at the sender's tap; analyze the receiver's capture alone");
    }
}

static int taps_end(void *state, const struct source_trial *trial, struct result *result)
{
    g_autoptr(GSList) pairs = NULL;
    size_t count = 0;
    bool marked = false;

    (void)state;
    if (trial->notes->taps_in_doubt || trial->notes->taps_blurred)
        withdraw_all(result);
    if (!trial->notes->taps)
        return 0;
    json_t *rows = json_array();

    EACH (pair, trial->notes->taps)
        pairs = g_slist_prepend(pairs, pair);
    pairs = g_slist_sort(g_slist_reverse(pairs), worst_first);
    EACH (link, pairs)
        if (count++ < PAIRS_MAX)
            json_array_append_new(rows, pair_json(link->data));
    result_section(result, "taps", rows);
    locate_findings(pairs->data, result);
    EACH (pair, trial->notes->taps)
        for (unsigned from = 0; from < 2; from++) {
            judge_lost_replies(pair, from, result);
            marked |= pair->ways[from].counts.marked_between > 0;
        }
    if (marked)
        loosen_limiter(result);
    return 0;
}

const struct measure measure_taps = {
    .name = "taps",
    .evidence = EVIDENCE_CAPTURE,
    .state_bytes = 1,
    .end_trial = taps_end,
};
