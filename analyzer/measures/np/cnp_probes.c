/*
 * What a receiver makes of one or two CE marks after a silence. Whether the second of a pair draws
 * a CNP of its own shows who shares a limiter, and what becomes of a mark inside the gap.
 */
#include "analyzer/measures/np/cnp_interval.h"
#include "analyzer/source/load.h"

#define EVENTS_KEPT 16384U
#define PROBES_MIN 4U
#define LATENCY_MAX_NS 10e3 /* a first CNP that comes later may answer another mark */
#define AGREEMENT 0.9       /* of the probes of one kind, before anything is concluded from them */

/* What the second mark's QP has in common with the first's. */
enum probe_pair {
    SAME_NOTHING,
    SAME_ADDRESS,
    SAME_NUMBER,
    SAME_QP,
    LONE_MARK,
    PAIRINGS
};

static const char *const pairing_names[PAIRINGS] = {
    "then one from another sender and QP number",
    "then one on another QP of the same sender",
    "then one from another sender with the same QP number",
    "then one on the same QP",
    "alone",
};

static const char *const kinships[PAIRINGS] = { "unrelated QPs", "one sender's QPs",
                                                "senders with equal QP numbers", "one QP",
                                                "a lone mark" };

struct mark_probe {
    enum probe_pair pairing;
    uint32_t first_cnps, second_cnps; /* to the first mark's QP; to the second's, if another */
    double lag_ns;                    /* from the probe's first CNP to its last */
};

struct probe_counts {
    uint32_t probes, answered; /* the first mark drew a CNP */
    uint32_t prompt, deferred; /* so did the second */
    uint32_t cnps;
};

struct cnp_probes {
    size_t mark_count, cnp_count, probe_count;
    struct cnp_event marks[EVENTS_KEPT], cnps[EVENTS_KEPT];
    struct mark_probe probes[EVENTS_KEPT];
};

static int probes_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct cnp_probes *p = state;

    (void)trial;
    for (const struct record *r = records; r < records + count; r++) {
        if (r->flow == FLOW_NONE || !record_on_wire(r) || p->mark_count == EVENTS_KEPT ||
            p->cnp_count == EVENTS_KEPT)
            continue;
        if (r->kind == RECORD_RECEIVED && r->opcode == ROCE_CNP)
            p->cnps[p->cnp_count++] = (struct cnp_event){ r->time_ns, record_channel(r) ^ 1 };
        else if (r->kind == RECORD_SENT && record_is_data(r) && record_is_ce(r))
            p->marks[p->mark_count++] = (struct cnp_event){ r->time_ns, record_channel(r) };
    }
    return 0;
}

static enum probe_pair pairing_of(const struct source_trial *trial, const struct cnp_event *pair)
{
    const struct trace_flow *a = &trial->flows[pair[0].channel / 2];
    const struct trace_flow *b = &trial->flows[pair[1].channel / 2];

    if (a == b)
        return SAME_QP;
    if (roce_ip_equal(&a->requester_ip, &b->requester_ip))
        return SAME_ADDRESS;
    return a->requester_qpn == b->requester_qpn ? SAME_NUMBER : SAME_NOTHING;
}

/* Probes are parted by a quarter of the longest silence, and by the time that a CNP takes. */
static uint64_t silence_ns(const struct cnp_probes *p, const struct source_trial *trial)
{
    struct cnp_log events = { trial, p->marks, p->cnps, p->mark_count, p->cnp_count };
    uint64_t longest_ns = 0;

    for (size_t i = 1; i < p->mark_count; i++)
        longest_ns = max_u64(longest_ns, p->marks[i].time_ns - p->marks[i - 1].time_ns);
    return max_u64(longest_ns / 4, (uint64_t)fmin(cnp_first_latency_ns(&events), LATENCY_MAX_NS));
}

static void cut_into_probes(struct cnp_probes *p, const struct source_trial *trial)
{
    uint64_t quiet_ns = silence_ns(p, trial);

    for (size_t first = 0, end, c = 0; first < p->mark_count; first = end) {
        for (end = first + 1; end < p->mark_count; end++)
            if (p->marks[end].time_ns - p->marks[end - 1].time_ns > quiet_ns)
                break;
        uint64_t until_ns = end < p->mark_count ? p->marks[end].time_ns : TIME_NEVER;
        struct mark_probe probe = { .pairing = end - first == 2
                                                   ? pairing_of(trial, &p->marks[first])
                                                   : LONE_MARK };

        for (size_t from = c; c < p->cnp_count && p->cnps[c].time_ns < until_ns; c++) {
            if (p->cnps[c].channel == p->marks[first].channel)
                probe.first_cnps++;
            else if (p->cnps[c].channel == p->marks[end - 1].channel)
                probe.second_cnps++;
            probe.lag_ns = (double)(p->cnps[c].time_ns - p->cnps[from].time_ns);
        }
        if (end - first <= 2)
            p->probes[p->probe_count++] = probe;
    }
}

static bool second_answered(const struct mark_probe *probe)
{
    return probe->pairing == SAME_QP ? probe->first_cnps > 1 : probe->second_cnps > 0;
}

/*
 * A device that defers answers every mark, but late by its interval, which a pair on one QP shows.
 * Returns the lag beyond which a CNP was held back.
 */
static double deferral_ns(const struct cnp_probes *p, const struct source_trial *trial)
{
    struct running lags = { 0 };

    for (size_t i = 0; i < p->probe_count; i++)
        if (p->probes[i].pairing == SAME_QP && second_answered(&p->probes[i]))
            running_add(&lags, p->probes[i].lag_ns);
    if (!lags.count)
        return (double)TIME_NEVER;
    return (double)max_u64((uint64_t)(lags.mean / 2),
                           3 * load_frame_ns(trial->plan) + 2 * trial->resolution_ns) +
           3 * running_deviation(&lags);
}

static void count_probes(const struct cnp_probes *p, double late_ns,
                         struct probe_counts counts[PAIRINGS])
{
    for (const struct mark_probe *probe = p->probes; probe < p->probes + p->probe_count; probe++) {
        struct probe_counts *count = &counts[probe->pairing];

        count->probes++;
        count->cnps += probe->first_cnps + probe->second_cnps;
        count->answered += probe->first_cnps > 0;
        if (probe->first_cnps && second_answered(probe))
            *(probe->lag_ns > late_ns ? &count->deferred : &count->prompt) += 1;
    }
}

enum sharing {
    UNCLEAR,
    SHARED,
    SEPARATE
};

static enum sharing sharing_of(const struct probe_counts *count)
{
    if (count->probes < PROBES_MIN || count->answered < AGREEMENT * count->probes)
        return UNCLEAR;
    if (count->prompt >= AGREEMENT * count->answered)
        return SEPARATE;
    return count->prompt <= (1 - AGREEMENT) * count->answered ? SHARED : UNCLEAR;
}

/* Why pairs on one QP, which must share a limiter, do not show it; NULL if they do. */
static const char *why_no_limiter(const struct probe_counts *same)
{
    if (!same->cnps)
        return "no CNP came";
    if (sharing_of(same) == SEPARATE)
        return "even two marks back to back on one QP each drew a CNP, so no limiter showed";
    if (sharing_of(same) == UNCLEAR)
        return "too few probes were answered alike; leave longer silences between them";
    return NULL;
}

static void report_scope(const struct probe_counts counts[PAIRINGS], struct topic topic,
                         struct result *result)
{
    static const struct {
        const char *scope, *clause;
        enum sharing sharing[SAME_QP];
    } scopes[] = {
        { "qp", "each QP has its own CNP limiter", { SEPARATE, SEPARATE, SEPARATE } },
        { "source_ip",
          "the QPs of one sender share a CNP limiter",
          { SEPARATE, SHARED, SEPARATE } },
        { "source_qpn",
          "senders' QPs of equal number share a CNP limiter",
          { SEPARATE, SEPARATE, SHARED } },
        { "port", "all QPs share one CNP limiter", { SHARED, SHARED, SHARED } },
    };
    enum sharing seen[SAME_QP];
    const char *why = why_no_limiter(&counts[SAME_QP]);

    for (enum probe_pair pairing = SAME_NOTHING; pairing < SAME_QP; pairing++)
        seen[pairing] = sharing_of(&counts[pairing]);
    for (size_t i = 0; !why && i < ARRAY_SIZE(scopes); i++) {
        if (memcmp(seen, scopes[i].sharing, sizeof(seen)) != 0)
            continue;
        result_choice(result, topic, scopes[i].scope);
        result_headline(result, textf("at the receiver NIC %s", scopes[i].clause));
        return;
    }
    result_undetermined(result, topic,
                        why ? why : "the pairs of marks were answered as no known scope would");
    result_headline(result, "it cannot be told who shares a CNP limiter");
}

static void report_mark_in_gap(const struct probe_counts *same, const char *device,
                               struct result *result)
{
    struct topic topic = { "np.mark_in_gap", "", "what becomes of a CE mark that comes too soon",
                           device };
    const char *why = why_no_limiter(same);
    bool deferred = same->deferred >= AGREEMENT * same->answered;

    if (!why && !deferred && same->deferred > (1 - AGREEMENT) * same->answered)
        why = "some such marks drew a late CNP and some none";
    if (why) {
        result_undetermined(result, topic, why);
        result_headline(result, "it cannot be told what becomes of a CE mark inside the gap");
        return;
    }
    result_choice(result, topic, deferred ? "deferred" : "dropped");
    result_headline(result, textf("a CE mark inside the limiter's gap draws %s",
                                  deferred ? "a CNP once the gap ends" : "no CNP"));
}

static void report_lone_marks(const struct probe_counts *alone, const char *device,
                              struct result *result)
{
    struct topic topic = { "np.cnps_per_mark", "", "CNPs for one CE mark after a silence", device };

    result_figure(result, topic, estimate_around((double)alone->cnps / alone->probes, 0));
    if (alone->cnps)
        result_headline(result, textf("%u lone CE marks drew %u CNPs", alone->probes, alone->cnps));
}

static void tabulate(const struct probe_counts counts[PAIRINGS], struct result *result)
{
    json_t *rows =
        result_table(result, "Probes",
                     json_pack("[[ss][ss][ss][ss][ss]]", "A CE mark", "", "Probes", "",
                               "First answered", "", "Second at once", "", "Second later", ""));

    for (enum probe_pair pairing = SAME_NOTHING; pairing < PAIRINGS; pairing++)
        if (counts[pairing].probes)
            json_array_append_new(rows,
                                  json_pack("[siiii]", pairing_names[pairing],
                                            counts[pairing].probes, counts[pairing].answered,
                                            counts[pairing].prompt, counts[pairing].deferred));
}

static void draw(const struct cnp_probes *p, const struct probe_counts counts[PAIRINGS],
                 struct result *result)
{
    json_t *chart = chart_add(result, "CNPs for each probe",
                              "Each probe is one CE mark after a silence, or two back to back. A "
                              "pair that draws one CNP shares a limiter.",
                              (struct axis){ "probe, sorted by kind", "", false },
                              (struct axis){ "CNPs", "", false });
    json_t *apart = chart_curve(chart, "with a limiter for each QP", CHART_FIT);
    const char *seen = NULL;
    double place = 0;

    for (enum probe_pair pairing = SAME_NOTHING; pairing < PAIRINGS; pairing++) {
        if (!counts[pairing].probes)
            continue;

        json_t *points = chart_curve(chart, kinships[pairing], CHART_POINTS);

        chart_point(apart, place + 0.6, pairing < SAME_QP ? 2 : 1);
        for (const struct mark_probe *it = p->probes; it < p->probes + p->probe_count; it++)
            if (it->pairing == pairing)
                chart_point(points, ++place, it->first_cnps + it->second_cnps);
        chart_point(apart, place + 0.4, pairing < SAME_QP ? 2 : 1);
        if (pairing < SAME_QP)
            seen = text_join(seen, pairing == SAME_NUMBER ? ", and " : ", ",
                             textf("in %u of %u pairs on %s", counts[pairing].prompt,
                                   counts[pairing].probes, kinships[pairing]));
    }
    exhibit_chart(result, NP_LIMITER_SCOPE, chart, NOWHERE);
    if (seen)
        exhibit_seen(result, NP_LIMITER_SCOPE,
                     textf("The second mark drew a CNP at once %s.", seen));
}

static int probes_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct cnp_probes *p = state;
    struct probe_counts counts[PAIRINGS] = { 0 };
    struct topic scope = parameter_topic(NP_LIMITER_SCOPE, NULL);

    cut_into_probes(p, trial);
    if (!p->probe_count) {
        result_undetermined(result, scope, "no CE marks came alone or in pairs");
        return 0;
    }
    scope.device = channel_name(trial, p->marks[0].channel);
    count_probes(p, deferral_ns(p, trial), counts);
    if (counts[SAME_NOTHING].probes || counts[SAME_ADDRESS].probes || counts[SAME_NUMBER].probes)
        report_scope(counts, scope, result);
    if (counts[SAME_QP].probes)
        report_mark_in_gap(&counts[SAME_QP], scope.device, result);
    if (counts[LONE_MARK].probes)
        report_lone_marks(&counts[LONE_MARK], scope.device, result);
    tabulate(counts, result);
    draw(p, counts, result);
    return 0;
}

/* Probes are cut by the times at which the marks really left, so a late one spoils nothing. */
const struct measure measure_cnp_probes = {
    .name = "cnp_probes",
    .evidence = EVIDENCE_FRAMES | EVIDENCE_STIMULUS,
    .invariants = INVARIANT_NO_DROPS | INVARIANT_NO_PAUSE | INVARIANT_DEVICE_ANSWERED,
    .per_trial = true,
    .state_bytes = sizeof(struct cnp_probes),
    .records = probes_records,
    .end_trial = probes_end,
};
