/*
 * How long PFC held each priority. A pause is counted in bit times, and a capture does not say how
 * fast its link was, so the time is kept for each rate that the link may have had.
 */
#include <inttypes.h>

#include "analyzer/core/finding.h"
#include "analyzer/core/measure.h"
#include "common/roce/pause.h"

/* A pause for mere congestion is shorter: it ends as soon as a buffer has drained. */
#define STORM_NS (5 * NS_PER_MS)
#define STORM_FRAMES_MIN 8U
#define STORMS_MAX 8U
#define SUSTAINED_SHARE 0.05
#define USUAL_GBPS 100
#define SLOWEST_STORM_GBPS 10
#define RATE_ERROR 0.02
#define RATE_PACKETS_MIN 100U

static const double ethernet_gbps[] = { 1, 10, 25, 40, 50, 100, 200, 400, 800 };
#define RATES ARRAY_SIZE(ethernet_gbps)

/* A time in which the pause never lapsed. */
struct pause_spell {
    double from_ns, until_ns;
    uint64_t frames;
    uint64_t data_before, data_frames;
};

/* How long a priority was paused, if the link had one certain rate. */
struct held_time {
    double earlier_ns;
    struct pause_spell current, longest;
};

struct priority_pauses {
    uint64_t frames, resumes, first_ns;
    struct held_time at[RATES];
};

struct flow_rate {
    uint64_t first_ns, last_ns, bytes, packets;
};

struct pauses {
    struct channel_table rates;
    uint64_t data_frames;
    struct priority_pauses of[PAUSERS_MAX][PAUSE_PRIORITIES];
};

static double gbps_of(const struct source_trial *trial, size_t rate)
{
    return trial->notes->link_rate_bps ? (double)trial->notes->link_rate_bps / 1e9
                                       : ethernet_gbps[rate];
}

static double length_ns(const struct pause_spell *spell)
{
    return spell->until_ns - spell->from_ns;
}

/* A frame replaces what was left of the one before it. */
static void renew(struct held_time *hold, double now_ns, double pause_ns, uint64_t data_frames)
{
    struct pause_spell *current = &hold->current;

    if (!current->frames || now_ns > current->until_ns) {
        hold->earlier_ns += length_ns(current);
        *current = (struct pause_spell){ .from_ns = now_ns, .data_before = data_frames };
    }
    current->frames++;
    current->data_frames = data_frames - current->data_before;
    current->until_ns = now_ns;
    if (length_ns(current) > length_ns(&hold->longest))
        hold->longest = *current;
    current->until_ns += pause_ns;
    if (pause_ns == 0)
        current->frames = 0;
}

static void see_pause(struct pauses *pauses, const struct source_trial *trial,
                      const struct record *record)
{
    struct priority_pauses *priority = &pauses->of[record->port][record->opcode];

    if (!priority->frames)
        priority->first_ns = record->time_ns;
    *(record->aux ? &priority->frames : &priority->resumes) += 1;
    for (size_t rate = 0; rate < RATES; rate++)
        renew(&priority->at[rate], (double)record->time_ns,
              (double)record->aux * PAUSE_QUANTUM_BITS / gbps_of(trial, rate), pauses->data_frames);
}

static int pauses_records(void *state, const struct source_trial *trial,
                          const struct record *records, size_t count)
{
    struct pauses *pauses = state;

    channel_table_fit(&pauses->rates, trial, sizeof(struct flow_rate));
    for (const struct record *record = records; record < records + count; record++) {
        if (record->kind == RECORD_PAUSE) {
            see_pause(pauses, trial, record);
        } else if (record->flow != FLOW_NONE && record_is_data(record)) {
            struct flow_rate *rate =
                (struct flow_rate *)pauses->rates.rows + record_channel(record);

            if (rate->packets++)
                rate->bytes += record->wire_bytes;
            else
                rate->first_ns = record->time_ns;
            rate->last_ns = record->time_ns;
            pauses->data_frames++;
        }
    }
    return 0;
}

/* The slowest Ethernet that could have carried the fastest flow. */
static size_t slowest_rate(const struct pauses *pauses, const struct source_trial *trial)
{
    const struct flow_rate *rates = pauses->rates.rows;
    size_t slowest = 0;

    for (const struct flow_rate *flow = rates; rates && flow < rates + pauses->rates.count;
         flow++) {
        double span_ns = (double)(flow->last_ns - flow->first_ns + trial->resolution_ns);

        while (flow->packets >= RATE_PACKETS_MIN && slowest + 1 < RATES &&
               (double)flow->bytes * 8 / span_ns > ethernet_gbps[slowest] * (1 + RATE_ERROR))
            slowest++;
    }
    return slowest;
}

/* What a pause would have lasted beyond the capture's end is not counted. */
static double paused_ns(const struct held_time *hold, const struct source_trial *trial)
{
    return round(hold->earlier_ns + fmin(hold->current.until_ns, (double)trial->stop_ns) -
                 hold->current.from_ns);
}

static bool is_storm(const struct pause_spell *spell)
{
    return length_ns(spell) >= (double)STORM_NS && spell->frames >= STORM_FRAMES_MIN;
}

/* One priority of one sender of pauses. */
struct paused_class {
    const struct priority_pauses *priority;
    char sender[ROCE_MAC_TEXT_MAX];
    int number;
    size_t slowest; /* the least rate that the link may have had, as an index */
};

static void report_storm(const struct paused_class *class, size_t rate, struct result *result)
{
    const struct pause_spell *spell = &class->priority->at[rate].longest;
    struct finding finding =
        check_finding(PATH_PAUSE_STORM, class->sender,
                      textf("%" PRIu64 " pause frames in a row kept it stopped for %s with "
                            "no resume, on a link of %s%s.",
                            spell->frames, quantity(length_ns(spell), "ns"),
                            result->trial->notes->link_rate_bps ? "" : "up to ",
                            quantity(gbps_of(result->trial, rate) * 1e9, "bit/s")));

    finding.summary = textf("holds priority %d in a pause storm", class->number);
    result_finding(result, finding);
}

static void judge(const struct paused_class *class, struct result *result)
{
    size_t rate = RATES - 1;

    while (rate > class->slowest && !is_storm(&class->priority->at[rate].longest))
        rate--;

    const struct pause_spell *spell = &class->priority->at[rate].longest;
    bool traffic_stopped = spell->data_frames < spell->frames / 2;

    if (!is_storm(spell) || ethernet_gbps[rate] < SLOWEST_STORM_GBPS)
        return;
    if (ethernet_gbps[rate] < USUAL_GBPS && !traffic_stopped)
        result_warning(result, textf("Whether %s held priority %d in a pause storm depends on "
                                     "the link's rate; give --link-rate.",
                                     class->sender, class->number));
    else if (LENGTH(result->findings) < STORMS_MAX)
        report_storm(class, rate, result);
}

/*
 * How long it was paused, if that is a real share of the capture or of a long spell in it; else 0.
 * A link whose rate is not given is taken to have the usual one, unless its traffic was faster.
 */
static double sustained_ns(const struct paused_class *class, const struct source_trial *trial)
{
    size_t rate = class->slowest;

    while (ethernet_gbps[rate] < USUAL_GBPS)
        rate++;

    const struct held_time *hold = &class->priority->at[rate];
    double held_ns = paused_ns(hold, trial);
    double spell_ns = hold->current.until_ns - (double)class->priority->first_ns;

    if (held_ns < (double)STORM_NS || spell_ns > (double)trial->stop_ns)
        spell_ns = (double)trial->stop_ns;
    return held_ns >= SUSTAINED_SHARE * spell_ns ? held_ns : 0;
}

static json_t *row_json(const struct paused_class *class, const struct source_trial *trial)
{
    const struct priority_pauses *priority = class->priority;
    double least_ns = paused_ns(&priority->at[RATES - 1], trial);
    double most_ns = paused_ns(&priority->at[class->slowest], trial);

    return json_pack("{ss si sI sI s{so so so}}", "sender", class->sender, "priority",
                     class->number, "pauses", (json_int_t)priority->frames, "resumes",
                     (json_int_t)priority->resumes, "paused_ns", "value",
                     number_json(least_ns == most_ns ? most_ns : NAN), "low", number_json(least_ns),
                     "high", number_json(most_ns));
}

static int pauses_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct pauses *pauses = state;
    struct paused_class class = { .slowest = slowest_rate(pauses, trial) };
    struct paused_class worst = { 0 };
    json_t *rows = json_array();

    for (size_t i = 0; i < trial->notes->pauser_count * PAUSE_PRIORITIES; i++) {
        class.number = (int)(i % PAUSE_PRIORITIES);
        class.priority = &pauses->of[i / PAUSE_PRIORITIES][class.number];
        if (!class.priority->frames)
            continue;
        roce_mac_format(&trial->notes->pausers[i / PAUSE_PRIORITIES], class.sender);
        json_array_append_new(rows, row_json(&class, trial));
        judge(&class, result);
        if (sustained_ns(&class, trial) > (worst.priority ? sustained_ns(&worst, trial) : 0))
            worst = class;
    }
    if (worst.priority)
        result_harm(
            result,
            textf("pauses were sustained: %s held priority %d for about %s of the capture's %s",
                  worst.sender, worst.number, quantity(sustained_ns(&worst, trial), "ns"),
                  quantity((double)trial->stop_ns, "ns")));
    if (json_array_size(rows) && !trial->notes->link_rate_bps)
        result_warning(result, textf("Pause times are bounds, for links of %g Gb/s (the least "
                                     "that the traffic allows) to %g Gb/s; give --link-rate "
                                     "for the exact time.",
                                     ethernet_gbps[class.slowest], ethernet_gbps[RATES - 1]));
    result_section(result, "pauses", rows);
    return 0;
}

static void pauses_close(void *state)
{
    channel_table_clear(&((struct pauses *)state)->rates);
}

const struct measure measure_pauses = {
    .name = "pauses",
    .evidence = EVIDENCE_CAPTURE,
    .state_bytes = sizeof(struct pauses),
    .records = pauses_records,
    .end_trial = pauses_end,
    .close = pauses_close,
};
