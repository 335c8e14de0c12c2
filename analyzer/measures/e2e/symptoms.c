#include "analyzer/measures/e2e/symptoms.h"

#include "analyzer/core/measure.h"
#include "analyzer/source/flow_control.h"

#define COLLAPSE_SHARE 0.7 /* headers alone take up to a quarter at a small MTU */
#define FAIR_INDEX 0.95    /* Jain's; 25/25/50 gives 0.89 */
#define INFLATION 2
#define PAUSED_SHARE 0.1
#define MESSAGES_MIN 8  /* of each QP; goodput counts only whole ones, in the second half */
#define HEADER_BYTES 82 /* of a packet on the wire */
#define SLOW_SHARE 0.75 /* of the rate on the wire */

static int report(struct result *result, enum symptom_id id, const char *help, bool known,
                  bool present)
{
    struct topic topic = { symptoms[id].key, "", help, NULL };

    if (!known)
        result_undetermined(result, topic, "the figures that would show it were not measured");
    /* The headline speaks of the first trial, and a symptom goes before its figures. */
    else if (result_flag(result, topic, present)->value.number != 0 &&
             result->current == result->trials)
        result->headline =
            text_join(textf("%s appeared", symptoms[id].noun), ": ", result->headline);
    return 0;
}

static double payload_share(double packet_bytes)
{
    return packet_bytes / (packet_bytes + HEADER_BYTES);
}

bool trial_falls_short(const struct trial_result *trial, enum symptom_id symptom,
                       double possible_bps)
{
    const struct measurement *goodput = measurement_known(trial->measurements, "e2e.goodput");
    const struct measurement *failed = measurement_known(trial->measurements, "e2e.failed_qps");
    double mtu_bytes = trial->size.mtu_bytes;
    double share = symptom == SYMPTOM_SLOW ? SLOW_SHARE * payload_share(mtu_bytes) : COLLAPSE_SHARE;

    /* As an incast starts, a healthy fabric too may cost one QP its retries. It is a finding. */
    return (goodput && goodput->value.number < share * possible_bps) ||
           (failed && failed->value.number > (symptom == SYMPTOM_COLLAPSE ? 1 : 0));
}

static int report_shortfall(const struct source_trial *trial, enum symptom_id id, const char *help,
                            struct result *result)
{
    const struct plan *plan = trial->plan;
    double offered_bps = 0, link_bytes = (double)plan->link_bps * (double)plan->duration_ns / 8e9;
    bool runs_dry = false, too_few = false;

    /* Senders that are held to a light load, as by limits.rate, cannot fill the link. */
    for (uint32_t g = 0; g < plan->group_count; g++) {
        const struct flow_conf *conf = &plan->groups[g].conf;
        double bytes = plan_requested_bytes(plan, g, plan->duration_ns);
        double share = payload_share(fmin(conf->message_bytes, plan->mtu_bytes));

        /* Of short messages, less is payload than the shares above allow for. */
        offered_bps +=
            bytes * 8e9 / (double)plan->duration_ns * share / payload_share(plan->mtu_bytes);
        runs_dry |= conf->messages && !conf->crowd &&
                    (double)conf->messages * conf->message_bytes * plan->groups[g].flow_count <
                        bytes * share;
        too_few |= !conf->crowd && bytes > 0 &&
                   fmin(bytes, link_bytes * conf->receivers) * share <
                       MESSAGES_MIN * (double)conf->message_bytes * plan->groups[g].flow_count;
    }

    bool falls_short = trial_falls_short(result->current, id,
                                         fmin((double)trial->testbed->link.rate_bps, offered_bps));

    /* Against 0, only failed QPs fall short. A search sets its own cap, and watches that. */
    if (falls_short && (too_few || (runs_dry && !trial->searched)) &&
        !trial_falls_short(result->current, id, 0)) {
        result_undetermined(
            result, (struct topic){ symptoms[id].key, "", help, NULL },
            too_few ? "the load is too light, or too short, for its QPs to complete enough messages"
                    : "the senders may have run out of messages; raise flows.messages");
        return 0;
    }
    return report(result, id, help, measurement_known(result->current->measurements, "e2e.goodput"),
                  falls_short);
}

static int collapse_end(void *state, const struct source_trial *trial, struct result *result)
{
    (void)state;
    return report_shortfall(trial, SYMPTOM_COLLAPSE,
                            "under incast, several QPs fail or the link stays far from full",
                            result);
}

static int slow_end(void *state, const struct source_trial *trial, struct result *result)
{
    (void)state;
    return report_shortfall(trial, SYMPTOM_SLOW,
                            "one sender alone gets far less than the link's rate", result);
}

static struct pause_total longer(struct pause_total a, struct pause_total b)
{
    return a.ns > b.ns ? a : b;
}

/* Healthy DCQCN evens out single QPs only slowly, unless PFC holds them level. */
static bool may_be_unsettled(const struct source_trial *trial)
{
    const struct plan *plan = trial->plan;
    uint64_t paused_ns = 0;

    for (uint32_t g = 0; g < plan->group_count; g++)
        if (plan->groups[g].conf.qps > 1)
            return false;
    for (uint32_t f = 0; f < plan->flow_count; f++)
        paused_ns = max_u64(
            paused_ns, flow_control_at(trial, &plan->flows[f].end[SIDE_REQUESTER]).received.ns);
    return (double)paused_ns <= PAUSED_SHARE * (double)plan->duration_ns;
}

static int unfairness_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct measurement *index =
        measurement_known(result->current->measurements, "e2e.jain_senders");
    const char *help = "equal senders get unequal shares";
    bool unequal = index && index->high < FAIR_INDEX;

    (void)state;
    if (unequal && trial->searched && may_be_unsettled(trial)) {
        result_undetermined(result,
                            (struct topic){ symptoms[SYMPTOM_UNFAIRNESS].key, "", help, NULL },
                            "no pause held the single QPs level, and healthy ones differ too");
        return 0;
    }
    return report(result, SYMPTOM_UNFAIRNESS, help, index, unequal);
}

static int inflation_end(void *state, const struct source_trial *trial, struct result *result)
{
    struct measurement *figures = result->current->measurements;
    const struct measurement *before = measurement_known(figures, "victim.p50_before");
    const struct measurement *after = measurement_known(figures, "victim.p50_after");

    (void)state;
    (void)trial;
    return report(result, SYMPTOM_LATENCY,
                  "load in another class at least doubles a small message's time", before && after,
                  before && after && after->low > INFLATION * before->high);
}

/* Counters cover the whole trial, so the pauses of an incast's first moments count too. */
static int pausing_end(void *state, const struct source_trial *trial, struct result *result)
{
    const struct symptom *symptom = &symptoms[SYMPTOM_PAUSE];
    const struct plan *plan = trial->plan;
    struct topic topic = { symptom->figure, "", "the most that one NIC's link was paused", NULL };
    double time_ns = (double)min_u64(trial->stop_ns, plan->duration_ns);
    struct pause_total most = { 0 };
    bool counted = time_ns > PAUSED_SHARE * (double)plan->duration_ns;
    json_t *chart = chart_add(
        result, "Share of the time paused", "By the counters of each sender, and of its receiver.",
        (struct axis){ "sender", "", false }, (struct axis){ "share", "", false });
    json_t *curves[] = { chart_curve(chart, "the sender's link", CHART_POINTS),
                         chart_curve(chart, "its receiver's link", CHART_POINTS) };

    (void)state;
    for (uint32_t g = 0; g < plan->group_count; g++)
        for (uint32_t n = 0; n < plan->groups[g].flow_count; n += plan->groups[g].conf.qps)
            for (size_t side = 0; side < 2; side++) {
                struct flow_control nic =
                    flow_control_at(trial, &plan->flows[plan->groups[g].first_flow + n].end[side]);

                counted &= nic.counted;
                if (nic.counted)
                    chart_point(curves[side], trial->flows[plan->groups[g].first_flow + n].sender,
                                fmin((double)longer(nic.received, nic.sent).ns / time_ns, 1));
                most = longer(most, longer(nic.received, nic.sent));
            }
    double share = fmin((double)most.ns / time_ns, 1);
    bool known = counted && !(most.at_most && share > PAUSED_SHARE);

    if (known)
        result_figure(result, topic, (struct estimate){ share, most.at_most ? 0 : share, share });
    return report(result, SYMPTOM_PAUSE, "under incast, PFC holds a link for a tenth of the time",
                  known, share > PAUSED_SHARE);
}

#define SYMPTOM_MEASURE(word)                                                                      \
    {                                                                                              \
        .name = #word, .evidence = EVIDENCE_VERBS | EVIDENCE_STIMULUS,                             \
        .invariants = INVARIANT_NO_DROPS | INVARIANT_DEVICE_ANSWERED, .state_bytes = 1,            \
        .end_trial = word##_end                                                                    \
    }

const struct measure measure_collapse = SYMPTOM_MEASURE(collapse);
const struct measure measure_unfairness = SYMPTOM_MEASURE(unfairness);
const struct measure measure_pausing = SYMPTOM_MEASURE(pausing);
const struct measure measure_slow = SYMPTOM_MEASURE(slow);
const struct measure measure_inflation = SYMPTOM_MEASURE(inflation);
