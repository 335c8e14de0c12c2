#include "analyzer/measures/transport/checks.h"

#include <inttypes.h>

#include "analyzer/source/channel.h"

#define DOUBTS_MIN 3U

static const char *const verb_names[CHECK_VERBS] = { "WRITE", "SEND", "READ" };

struct report {
    struct result *result;
    enum side side;
    json_t *rows;
};

static struct phrase device_of(const struct report *report, uint32_t flow)
{
    return channel_device(report->result->trial,
                          2 * (size_t)flow + (report->side == SIDE_REQUESTER));
}

static uint64_t held_count(const struct check *check)
{
    return check->held[ROCE_VERB_WRITE] + check->held[ROCE_VERB_SEND] + check->held[ROCE_VERB_READ];
}

static uint64_t breach_count(const struct check *check)
{
    bool habitual = check->doubts >= DOUBTS_MIN && check->doubts > held_count(check);

    return check->breaches + (habitual ? check->doubts : 0);
}

static void report_breach(const struct report *report, const struct check_rule *rule,
                          const struct check *check)
{
    const struct check_event *event = check->breaches ? &check->first_breach : &check->first_doubt;

    result_finding(
        report->result,
        (struct finding){
            .role = role_of(report->side == SIDE_REQUESTER ? "rp" : "np", ROLE_PATH),
            .device = device_of(report, event->flow).text,
            .key = rule->key,
            .summary = textf("%s", rule->summary),
            .evidence = textf(
                "The rule that %s was broken in %" PRIu64 " of %" PRIu64 " events. The first came "
                "at %s on flow %u (%s) and concerned PSN %u; the device was at PSN %u.",
                rule->help, breach_count(check), breach_count(check) + held_count(check),
                quantity((double)event->time_ns, "ns"), event->flow, verb_names[event->verb],
                event->due_psn, event->psn),
            .remedy = rule->next,
        });
}

static void report_check(const struct report *report, const struct check_rule *rule,
                         const struct check *check, const char *device)
{
    struct result *result = report->result;
    struct topic topic = { rule->key, "", rule->help, device };
    json_int_t breaches = (json_int_t)breach_count(check), held[CHECK_VERBS];
    json_int_t events = breaches + (json_int_t)held_count(check);

    if (!events) {
        result_undetermined(result, topic,
                            textf("%s", check->doubts ? "its few events could come from loss "
                                                        "on the path or from a stall"
                                                      : rule->absent));
        return;
    }
    for (size_t verb = 0; verb < CHECK_VERBS; verb++)
        held[verb] = (json_int_t)check->held[verb];
    struct measurement *kept = result_flag(result, topic, !breaches);

    if (!kept->withheld_by)
        kept->details =
            arena_json(json_pack("{sI sI s{sI sI sI}}", "events", events, "breaches", breaches,
                                 "held", "write", held[0], "send", held[1], "read", held[2]));
    json_array_append_new(report->rows,
                          json_pack("[sIIII]", rule->key, held[0], held[1], held[2], breaches));
    if (breaches)
        report_breach(report, rule, check);
}

void checks_report(const struct check_rule *rules, const struct check *checks, size_t count,
                   enum side side, uint32_t flow, struct result *result)
{
    bool requester = side == SIDE_REQUESTER;
    struct report report = {
        result, side,
        result_table(result,
                     requester ? "Go-back-N at the requester" : "Go-back-N at the responder",
                     json_pack("[[ss][ss][ss][ss][ss]]", "check", "", "held for WRITE", "",
                               "held for SEND", "", "held for READ", "", "breaches", ""))
    };
    uint64_t events = 0;
    size_t tested = 0;

    for (size_t i = 0; i < count; i++) {
        report_check(&report, &rules[i], &checks[i],
                     flow == FLOW_NONE ? NULL : device_of(&report, flow).text);
        events += held_count(&checks[i]);
        tested += held_count(&checks[i]) > 0;
    }
    if (tested)
        result_headline(result, textf("the %s kept %zu rule%s of go-back-N over %" PRIu64 " events",
                                      requester ? "requester" : "responder", tested,
                                      tested == 1 ? "" : "s", events));
    else
        result_headline(result, "nothing put go-back-N to the test");
}

uint64_t checks_end_ns(const struct source_trial *trial)
{
    return trial->complete ? time_add(trial->stop_ns, trial->plan->linger_ns) : 0;
}
