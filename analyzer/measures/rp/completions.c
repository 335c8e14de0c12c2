/* How long a NIC's messages take from post to completion, and what load in another class adds. */
#include "analyzer/core/judged.h"
#include "analyzer/measures/rp/cnp_response.h"
#include "analyzer/source/load.h"
#include "analyzer/stats/durations.h"
#include "common/roce/psn.h"

#define MESSAGES_MIN 30U
#define BOUND_MESSAGES_MIN 5U
#define FULL_LOAD_SHARE 0.85 /* of the link */
/* From the mean jitter of one way, and of both, to its greatest; in deviations of both. */
#define JITTER_REACH 1.5
#define JITTER_REACH_BOTH 2.5
#define WIDEST 0.049
#define LIGHT_MESSAGES_KEPT 4096U
#define NOT_FILLED "the other class did not fill the link; raise its rate or depth, or the mtu"

/* Hosts' clocks differ, so its completion may be read before the tester's answer to it. */
struct light_message {
    uint32_t number;
    bool answered;
    uint64_t arrived_ns, held_ns; /* at the tester, which took that long to answer */
    uint64_t took_ns;
    struct running *counts_in; /* from its completion until it has been counted */
};

struct completions {
    struct durations groups[SCENARIO_GROUPS_MAX];
    /* The light class, before and while another class loads its NIC. */
    const struct plan_group *light, *heavy;
    struct durations idle, loaded;
    struct running idle_net, loaded_net; /* without the tester's time to answer */
    struct light_message recent[LIGHT_MESSAGES_KEPT];
    uint64_t load_end_ns; /* the other class's latest completion */
};

/* The light class has one packet under way at a time, so it never waits for itself. */
static bool is_loaded_by(const struct plan_group *light, const struct plan_group *heavy,
                         const struct plan *plan)
{
    return !light->conf.crowd && !heavy->conf.crowd && light->conf.depth == 1 &&
           light->conf.qps == 1 && light->message_packets == 1 &&
           !plan_group_emulates(plan, light, SIDE_REQUESTER) &&
           !plan_group_emulates(plan, heavy, SIDE_REQUESTER) &&
           light->conf.first_sender == heavy->conf.first_sender &&
           light->conf.dscp / 8 != heavy->conf.dscp / 8 &&
           light->conf.start_ns < heavy->conf.start_ns;
}

static int completions_begin(void *state, const struct source_trial *trial)
{
    struct completions *completions = state;
    const struct plan *plan = trial->plan;
    const struct plan_group *end = plan->groups + plan->group_count;

    for (const struct plan_group *light = plan->groups; light < end; light++)
        for (const struct plan_group *heavy = plan->groups; heavy < end; heavy++)
            if (!completions->light && is_loaded_by(light, heavy, plan)) {
                completions->light = light;
                completions->heavy = heavy;
            }
    return 0;
}

static struct light_message *light_message(struct completions *completions, uint32_t number)
{
    struct light_message *message = &completions->recent[number % LIGHT_MESSAGES_KEPT];

    if (message->number != (number & PSN_MASK))
        *message = (struct light_message){ .number = number & PSN_MASK };
    return message;
}

static void count_if_answered(struct light_message *message)
{
    if (!message->answered || !message->counts_in)
        return;
    running_add(message->counts_in, (double)message->took_ns - (double)message->held_ns);
    message->counts_in = NULL;
}

/* The tester answers later under load, and that is no delay of the sender's. */
static void take_light_frame(struct completions *completions, const struct plan *plan,
                             const struct record *frame)
{
    struct light_message *message =
        light_message(completions, frame->psn - plan->flows[frame->flow].first_psn);

    if (frame->kind == RECORD_RECEIVED && !message->arrived_ns)
        message->arrived_ns = frame->time_ns;
    if (frame->kind != RECORD_SENT || message->answered)
        return;
    message->answered = true;
    message->held_ns = message->arrived_ns ? excess_u64(frame->time_ns, message->arrived_ns) : 0;
    count_if_answered(message);
}

static void take_light_completion(struct completions *completions, const struct plan *plan,
                                  const struct record *step, bool loaded)
{
    struct light_message *message = light_message(completions, step->psn);

    durations_add(loaded ? &completions->loaded : &completions->idle, step->aux);
    message->took_ns = step->aux;
    message->counts_in = loaded ? &completions->loaded_net : &completions->idle_net;
    message->answered |= !plan_group_emulates(plan, completions->light, SIDE_RESPONDER);
    count_if_answered(message);
}

static int completions_records(void *state, const struct source_trial *trial,
                               const struct record *records, size_t count)
{
    struct completions *completions = state;

    for (const struct record *record = records; record < records + count; record++) {
        const struct flow_conf *load;
        uint64_t posted_ns;
        uint16_t group;

        if (completions->light && record->flow == completions->light->first_flow &&
            record_on_wire(record) && record->opcode != ROCE_CNP)
            take_light_frame(completions, trial->plan, record);
        if (record->kind != RECORD_VERBS || record->opcode != VERBS_COMPLETED || record->syndrome ||
            !judged_record(trial, record))
            continue;
        group = trial->plan->flows[record->flow].group;
        durations_add(&completions->groups[group], record->aux);
        if (&trial->plan->groups[group] == completions->heavy)
            completions->load_end_ns = record->time_ns;
        if (&trial->plan->groups[group] != completions->light)
            continue;
        load = &completions->heavy->conf;
        posted_ns = excess_u64(record->time_ns, record->aux);
        /* A load that has used up its messages is over, however long the trial goes on. */
        if (load->messages &&
            completions->groups[completions->heavy - trial->plan->groups].running.count /
                    completions->heavy->flow_count >=
                load->messages)
            continue;
        if (record->time_ns < load->start_ns)
            take_light_completion(completions, trial->plan, record, false);
        else if (posted_ns > load->start_ns && posted_ns < min_u64(load->stop_ns, trial->stop_ns))
            take_light_completion(completions, trial->plan, record, true);
    }
    return 0;
}

static void tabulate(const struct completions *completions, const struct plan *plan,
                     struct result *result)
{
    json_t *rows = result_table(result, "Completion times",
                                json_pack("[[ss][ss][ss][ss][ss]]", "flows", "", "messages", "",
                                          "mean", "ns", "median", "ns", "p99", "ns"));

    for (uint32_t i = 0; i < plan->group_count; i++) {
        const struct durations *times = &completions->groups[i];

        if (times->running.count)
            json_array_append_new(
                rows,
                json_pack("[o I o o o]", text_json("%s", plan->groups[i].conf.name),
                          (json_int_t)times->running.count, number_json(round(times->running.mean)),
                          number_json(round(histogram_percentile(&times->histogram, 0.5).value)),
                          number_json(round(histogram_percentile(&times->histogram, 0.99).value))));
    }
}

static void draw(const struct completions *completions, const struct plan *plan,
                 struct result *result)
{
    json_t *chart =
        chart_add(result, "Completion times", "From a message's post to its completion.",
                  (struct axis){ "time", "ns", true }, (struct axis){ "messages", "", false });

    if (completions->idle.running.count && completions->loaded.running.count) {
        chart_histogram(chart, "light class, alone", &completions->idle.histogram);
        chart_histogram(chart, "light class, under load", &completions->loaded.histogram);
        exhibit_chart(result, RP_ETS_LATENCY, chart, ON_X(completions->idle.running.mean, 1));
        exhibit_seen(result, RP_ETS_LATENCY,
                     textf("On average they took %s alone, and %s under load.",
                           quantity(completions->idle.running.mean, "ns"),
                           quantity(completions->loaded.running.mean, "ns")));
        return;
    }
    for (uint32_t i = 0; i < plan->group_count; i++)
        if (completions->groups[i].running.count)
            chart_histogram(chart, plan->groups[i].conf.name, &completions->groups[i].histogram);
}

static double load_message_ns(const struct completions *completions, const struct plan *plan)
{
    return (double)plan_message_wire_bytes(plan, completions->heavy) * 8e9 / (double)plan->link_bps;
}

/* By what it completed: its depth or the tester may hold it below its rate. */
static bool load_filled_link(const struct completions *completions, const struct plan *plan)
{
    const struct plan_group *heavy = completions->heavy;
    double messages = (double)completions->groups[heavy - plan->groups].running.count;
    double span_ns = (double)excess_u64(completions->load_end_ns, heavy->conf.start_ns);

    return messages * load_message_ns(completions, plan) > FULL_LOAD_SHARE * span_ns;
}

/*
 * For the frame on the wire, on average. A closed loop may keep step with the frames and never
 * wait, but not once its round trip jitters by half a frame.
 */
static double least_wait_ns(const struct completions *completions, const struct plan *plan)
{
    double half_frame_ns =
        load_message_ns(completions, plan) / completions->heavy->message_packets / 2;

    return running_deviation(&completions->idle.running) >= half_frame_ns &&
                   load_filled_link(completions, plan)
               ? FULL_LOAD_SHARE * half_frame_ns
               : 0;
}

/*
 * The most that the path adds under load. A switch that stores and forwards takes a frame's time.
 * And a packet is as late as the latest of those before it, as is an answer among close answers.
 */
static double path_bias_ns(const struct completions *completions, const struct plan *plan,
                           double frame_ns)
{
    double jitter_ns = running_deviation(&completions->idle_net);
    bool answers_close = load_message_ns(completions, plan) < JITTER_REACH_BOTH * jitter_ns;

    return frame_ns + (answers_close ? JITTER_REACH_BOTH : JITTER_REACH) * jitter_ns;
}

static void report_added_delay(const struct completions *completions,
                               const struct source_trial *trial, struct result *result)
{
    const struct running *idle = &completions->idle_net, *loaded = &completions->loaded_net;
    struct topic topic = parameter_topic(
        RP_ETS_LATENCY, channel_name(trial, (size_t)completions->light->first_flow * 2 + 1));
    double frame_ns = load_frame_bytes(trial->plan) * 8e9 / (double)trial->plan->link_bps;
    double bias_ns = path_bias_ns(completions, trial->plan, frame_ns);
    /* Any scheduler lets the frame on the wire finish, which takes between nothing and a frame. */
    double wait_ns = least_wait_ns(completions, trial->plan),
           unknown_ns = frame_ns - wait_ns + bias_ns;
    double added_ns = loaded->mean - idle->mean - wait_ns - unknown_ns / 2;
    double margin_ns = hypot(running_margin(idle), running_margin(loaded)) + unknown_ns / 2;
    /* One that may be none is 0, or its peers would be held to what is only noise. */
    struct estimate delay_ns = { added_ns > margin_ns ? added_ns : 0, fmax(added_ns - margin_ns, 0),
                                 fmax(added_ns + margin_ns, margin_ns - bias_ns / 2) };

    result_observed(result, "ets",
                    json_pack("{so so so sI}", "bias_ns", number_json(round(bias_ns)), "loaded_ns",
                              number_json(round(completions->loaded.running.mean)), "deviation_ns",
                              number_json(round(running_deviation(loaded))), "messages",
                              (json_int_t)loaded->count));
    if (idle->count < MESSAGES_MIN || loaded->count < MESSAGES_MIN) {
        bool bounded = !trial->searched &&
                       min_u64(idle->count, loaded->count) >= BOUND_MESSAGES_MIN &&
                       delay_ns.low > 0;

        result_bound(result, topic, bounded ? floor(delay_ns.low) : NAN, NAN,
                     "too few light messages completed; run for longer");
        return;
    }
    if (!load_filled_link(completions, trial->plan)) {
        result_bound(result, topic, delay_ns.low > 0 ? floor(delay_ns.low) : NAN, NAN,
                     delay_ns.low > 0 ? NOT_FILLED : "no delay showed, but " NOT_FILLED);
        return;
    }
    if (result_figure_or_bound(result, topic, delay_ns,
                               fmax(sender_widest(result, WIDEST) * delay_ns.value,
                                    delay_ns.low > 0 ? 3 * frame_ns : 2 * (frame_ns + bias_ns)),
                               "run for longer"))
        result_headline(result, delay_ns.low > 0
                                    ? textf("load in another class delays a light one by %s",
                                            quantity(delay_ns.value, "ns"))
                                    : "load in another class does not delay a light one");
    else
        result_headline(result, textf("load in another class delays a light one by %s to %s",
                                      quantity(delay_ns.low, "ns"), quantity(delay_ns.high, "ns")));
}

static int completions_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct completions *completions = state;

    tabulate(completions, trial->plan, result);
    draw(completions, trial->plan, result);
    if (completions->light)
        report_added_delay(completions, trial, result);
    return 0;
}

const struct measure measure_completions = {
    .name = "completions",
    .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,
    .invariants = INVARIANTS_SLOWDOWN,
    .per_trial = true,
    .state_bytes = sizeof(struct completions),
    .begin_trial = completions_begin,
    .records = completions_records,
    .end_trial = completions_end,
};
