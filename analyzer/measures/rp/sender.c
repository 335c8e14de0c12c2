#include "analyzer/measures/rp/sender.h"

#include <math.h>

static struct topic heeds_topic(const char *device)
{
    return (struct topic){ "rp.heeds_cnp", "", "CNPs slow the sender down", device };
}

static void fit_nothing(struct result *result, const char *device, const char *reason)
{
    static const struct topic topics[] = {
        { "rp.first_cut", "", NULL, NULL },         { "rp.decrease_period", "ns", NULL, NULL },
        { "rp.alpha_half_life", "ns", NULL, NULL }, { "rp.increase_period", "ns", NULL, NULL },
        { "rp.byte_reset", "bytes", NULL, NULL },   { "rp.ai_rate", "bit/s", NULL, NULL },
        { "rp.hai_rate", "bit/s", NULL, NULL },     { "rp.min_rate", "bit/s", NULL, NULL },
        { "rp.limiter_scope", "", NULL, NULL },
    };

    for (size_t i = 0; i < ARRAY_SIZE(topics); i++)
        result_undetermined(result, (struct topic){ topics[i].key, topics[i].unit, NULL, device },
                            textf("%s", reason));
}

void sender_report_untested(struct result *result, const char *device, json_t *reason)
{
    result_undetermined(result, heeds_topic(device), taken_text(reason));
    result_headline(result, "it cannot be told whether the sender slows down on CNPs");
}

void sender_report_deaf(struct result *result, const char *device, json_t *evidence)
{
    result_rests_on(result, INVARIANTS_MEAN_RATE);
    result_flag(result, heeds_topic(device), false);
    fit_nothing(result, device, "the sender does not slow down on CNPs");
    result_finding(
        result,
        (struct finding){
            .role = ROLE_RP,
            .device = device,
            .key = "rp.heeds_cnp",
            .summary = "does not slow down on CNPs",
            .evidence = taken_text(evidence),
            .remedy =
                "Check that congestion control is enabled on the sender for this priority, "
                "that its least rate is below the load, and that nothing on the path drops "
                "the CNPs' class (DSCP 48 by default). Soft-RoCE has no congestion control, so "
                "it always behaves this way.",
        });
}

void sender_report_alien(struct result *result, const char *device, json_t *summary,
                         json_t *evidence)
{
    result_flag(result, (struct topic){ "rp.dcqcn", "", "the sender behaves like DCQCN", device },
                false);
    fit_nothing(result, device, "the sender does not behave like DCQCN");
    result_finding(result,
                   (struct finding){
                       .role = ROLE_RP,
                       .device = device,
                       .key = "rp.dcqcn",
                       .summary = taken_text(summary),
                       .evidence = taken_text(evidence),
                       .remedy = "Check which congestion control the NIC runs; on ConnectX, see "
                                 "USER_PROGRAMMABLE_CC and ROCE_CC_LEGACY_DCQCN in mlxconfig. If "
                                 "another controller is intended, DCQCN's settings do not apply.",
                   });
}

bool sender_ignores_cnps(const struct timelines *timelines, struct result *result)
{
    const struct timeline *deaf = NULL;
    struct response response, unmoved;

    TIMELINES_FOREACH (timeline, timelines) {
        if (!sender_response(timeline, timelines, &response))
            continue;
        if (response_is_slower(&response)) {
            result_rests_on(result, result->rests_on | INVARIANTS_SLOWDOWN);
            result_flag(result, heeds_topic(timeline_device(timeline, result->trial).text), true);
            return false;
        }
        deaf = timeline;
        unmoved = response;
    }
    if (deaf)
        sender_report_deaf(
            result, timeline_device(deaf, result->trial).text,
            text_json("A QP sent %s before its first CNP, and still %s while the later half of %zu "
                      "CNPs went to it.",
                      quantity(unmoved.before_bps, "bit/s"), quantity(unmoved.during_bps, "bit/s"),
                      unmoved.cnp_count));
    return deaf != NULL;
}

bool sender_report_figure(struct result *result, struct topic topic, struct estimate estimate,
                          double widest, const char *remedy)
{
    if (*topic.unit)
        estimate =
            (struct estimate){ round(estimate.value), floor(estimate.low), ceil(estimate.high) };
    if (estimate.high - estimate.low <= widest) {
        result_figure(result, topic, estimate);
        return true;
    }
    result_bound(result, topic, fmax(estimate.low, 0), estimate.high,
                 textf("it shows only roughly; %s", remedy));
    return false;
}
