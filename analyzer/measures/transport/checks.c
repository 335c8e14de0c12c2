#include "analyzer/measures/transport/checks.h"

#include <inttypes.h>

#include "analyzer/core/parameter_output.h"

#define DOUBTS_MIN 3U
#define HELD_MIN 4U /* events, among which a lone breach is more likely the path's */

static const char *const verb_names[CHECK_VERBS] = { "WRITE", "SEND", "READ" };

static const char *device_of(const struct result *result, enum role role, uint32_t flow)
{
    return flow == FLOW_NONE ? NULL
                             : channel_name(result->trial, 2 * (size_t)flow + (role == ROLE_RP));
}

static uint64_t breach_count(const struct check *check)
{
    bool habitual = check->doubts >= DOUBTS_MIN && check->doubts > check_held_count(check);

    return check->breaches + (habitual ? check->doubts : 0);
}

/* The other rules are broken by what a device says, and no path can put words in its mouth. */
static bool path_can_mimic(enum parameter_id id)
{
    return id != NP_ACKS_IN_ORDER && id != NP_NAKS_REORDERING && id != NP_DROPS_BAD_ICRC &&
           id != NP_RNR_CODE_AS_SET && id != RP_WAITS_OUT_RNR;
}

static void excuse(struct check *check)
{
    check->first_doubt = check->doubts ? check->first_doubt : check->first_breach;
    check->doubts += check->breaches > 0 && !check->doubts;
    check->breaches = 0;
}

void checks_excuse(struct check *checks, bool doubts_too)
{
    for (enum parameter_id id = NP_ANSWERS_REQUESTS; id <= RP_WAITS_OUT_RNR; id++) {
        if (!path_can_mimic(id))
            continue;
        excuse(&checks[id]);
        checks[id].doubts = doubts_too ? checks[id].doubts > 0 : checks[id].doubts;
    }
}

static void report_breach(enum parameter_id id, const struct check *check, struct result *result)
{
    const struct check_event *event = check->breaches ? &check->first_breach : &check->first_doubt;
    const char *evidence =
        textf("The rule that %s was broken in %" PRIu64 " of %" PRIu64 " events. The first came "
              "at %s on flow %u (%s) and concerned PSN %u; the device was at PSN %u.",
              parameters[id].key.help, breach_count(check),
              breach_count(check) + check_held_count(check), quantity((double)event->time_ns, "ns"),
              event->flow, verb_names[event->verb], event->due_psn, event->psn);

    result_finding(
        result, check_finding(id, device_of(result, parameters[id].role, event->flow), evidence));
}

static void report_check(enum parameter_id id, const struct check *check, uint32_t flow,
                         json_t *rows, struct result *result)
{
    struct topic topic = parameter_topic(id, device_of(result, parameters[id].role, flow));
    json_int_t breaches = (json_int_t)breach_count(check), held[CHECK_VERBS];
    json_int_t events = breaches + (json_int_t)check_held_count(check);

    if (check->waived) {
        result_inapplicable(result, topic, check->waived);
        return;
    }
    if (!events) {
        result_undetermined(result, topic,
                            check->unclear ? check->unclear
                            : check->doubts
                                ? "its few events could come from loss on the path or from a stall"
                                : parameters[id].untested);
        return;
    }
    for (size_t verb = 0; verb < CHECK_VERBS; verb++)
        held[verb] = (json_int_t)check->held[verb];
    struct measurement *kept = result_flag(result, topic, !breaches);

    if (!kept->withheld_by)
        kept->details =
            arena_json(json_pack("{sI sI s{sI sI sI}}", "events", events, "breaches", breaches,
                                 "held", "write", held[0], "send", held[1], "read", held[2]));
    json_array_append_new(rows,
                          json_pack("[sIIII]", topic.key, held[0], held[1], held[2], breaches));
    if (breaches)
        report_breach(id, check, result);
}

void checks_report(const struct check *checks, enum side side, uint32_t flow, struct result *result)
{
    const char *name = side == SIDE_REQUESTER ? "requester" : "responder";
    enum role role = side == SIDE_REQUESTER ? ROLE_RP : ROLE_NP;
    json_t *rows =
        result_table(result, textf("Go-back-N at the %s", name),
                     json_pack("[[ss][ss][ss][ss][ss]]", "check", "", "held for WRITE", "",
                               "held for SEND", "", "held for READ", "", "breaches", ""));
    uint64_t events = 0;
    size_t tested = 0;

    for (enum parameter_id id = NP_ANSWERS_REQUESTS; id <= RP_WAITS_OUT_RNR; id++) {
        if (parameters[id].role != role)
            continue;

        struct check check = checks[id];

        if (path_can_mimic(id) && check.breaches == 1 && check_held_count(&check) >= HELD_MIN) {
            excuse(&check);
            result_warning(result,
                           textf("One event seemed to break %s, as one frame lost on the path "
                                 "would; it held in all the others.",
                                 parameter_key(id)));
        }
        report_check(id, &check, flow, rows, result);
        events += check_held_count(&checks[id]);
        tested += check_held_count(&checks[id]) > 0;
    }
    if (tested)
        result_headline(result, textf("the %s kept %zu rule%s of go-back-N over %" PRIu64 " events",
                                      name, tested, plural(tested), events));
    else
        result_headline(result, "nothing put go-back-N to the test");
}

uint64_t checks_end_ns(const struct source_trial *trial)
{
    return trial->complete ? time_add(trial->stop_ns, trial->plan->linger_ns) : 0;
}
