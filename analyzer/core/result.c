#include "analyzer/core/result.h"

#include "analyzer/source/channel.h"
#include "common/config/nics.h"

void result_open(struct result *result)
{
    *result = (struct result){ .sections = arena_json(json_pack("{s{}}", "packets")),
                               .observed = arena_json(json_object()),
                               .tables = arena_json(json_array()),
                               .charts = arena_json(json_array()) };
}

/* A NIC sees only its own QPs. */
static struct trial_size size_of(const struct plan *plan)
{
    struct trial_size size = { .mtu_bytes = plan->mtu_bytes };
    bool seen[SCENARIO_SENDERS_MAX] = { false };
    uint32_t subject = plan->groups[0].conf.first_sender;

    for (const struct plan_group *g = plan->groups; g < plan->groups + plan->group_count; g++) {
        uint32_t receivers = plan->role == ROLE_NP ? g->conf.receivers : 1;

        for (uint32_t s = g->conf.first_sender; s < g->conf.first_sender + g->conf.senders; s++) {
            if (plan->role != ROLE_RP || s == subject)
                size.qps += (g->conf.qps + receivers - 1) / receivers;
            size.senders += !seen[s % SCENARIO_SENDERS_MAX];
            seen[s % SCENARIO_SENDERS_MAX] = true;
        }
    }
    return size;
}

static const char *device_under_test(const struct source_trial *trial)
{
    const struct plan_end *ends = trial->plan->flows[0].end;
    const struct plan_end *end =
        &ends[ends[SIDE_REQUESTER].emulated ? SIDE_RESPONDER : SIDE_REQUESTER];

    /* A port that discards its frames has no NIC behind it. */
    if (trial->plan->role == ROLE_E2E || end->host == PLAN_NO_HOST)
        return NULL;
    return end->emulated ? SWITCH_DEVICE : channel_name(trial, end == &ends[SIDE_REQUESTER]);
}

/* What cannot hold beside the rest of the testbed is no ground for a finding. */
static void take_declared(struct result *result, struct declared declared)
{
    const struct trial_result *own = result->current;
    bool other = parameter_declared(&parameters[RP_CONTROLLER], &declared).kind &&
                 declared.params.rp.controller != CONTROLLER_DCQCN;

    EACH_PARAMETER (row)
        if (other && row->role == ROLE_RP && row->of_cnps)
            declared.stated &= ~(UINT64_C(1) << (row - parameters));
    if (declared.params.cp.rate_bps > own->link_bps) {
        declared.params.cp.rate_bps = own->link_bps;
        if (own == FIND(item, result->trials, item->role == ROLE_CP) &&
            parameter_declared(&parameters[CP_RATE], &declared).kind)
            result_warning(result, textf("declared.%s is more than a link carries, so link.rate "
                                         "stands in for it",
                                         parameter_key(CP_RATE)));
    }
    result->declared = declared;
}

static void describe_plan(struct result *result, const struct source_trial *trial)
{
    const struct testbed *testbed = trial->testbed;
    struct trial_result *own = result->current;

    own->planned = true;
    own->role = (enum role)trial->scenario->role;
    own->tolerance = testbed->tolerance;
    own->link_bps = testbed->link.rate_bps;
    if (trial->plan) {
        own->device = device_under_test(trial);
        own->size = size_of(trial->plan);
    }
    take_declared(result, testbed->declared);
    if (result->devices[ROLE_CP])
        return;
    text_list_add(&result->devices[ROLE_CP], SWITCH_DEVICE);
    for (enum role role = ROLE_NP; role <= ROLE_RP; role++)
        for (uint32_t i = 0; i < nics_count(testbed, role); i++)
            text_list_add(&result->devices[role], textf("%s", nics_name_of(testbed, role, i).text));
}

void result_enter_trial(struct result *result, const struct source_trial *trial, unsigned broken)
{
    result->trial = trial;
    result->current =
        APPEND(result->trials, (struct trial_result){
                                   .index = trial->index,
                                   .label = textf("%s", trial->label ? trial->label : ""),
                                   .role = ROLE_E2E,
                                   .tags = trial->tags,
                                   .broken = broken,
                                   .observed = arena_json(json_object()),
                                   .counters = arena_json(json_deep_copy(trial->counters)),
                               });
    if (trial->scenario)
        describe_plan(result, trial);
}

void result_leave_trial(struct result *result)
{
    result->trial = NULL;
    result->current = NULL;
}

bool result_rests_on(struct result *result, unsigned invariants)
{
    /* Once the tester has fallen silent, whatever the device does or omits means nothing. */
    result->rests_on =
        invariants ? invariants | INVARIANT_LEASE_HELD | INVARIANT_RECORDS_INTACT : 0;
    return !(result->rests_on & result->broken);
}

/* The invariants that withhold what is being written. */
static unsigned withholding(struct result *result)
{
    unsigned broken = result->rests_on & result->broken;

    if (result->asked)
        result->unanswered |= broken;
    return broken;
}

static const char *device_name(const char *key, const char *device)
{
    if ((!device || !*device) && role_of(key, ROLE_PATH) == ROLE_CP)
        return SWITCH_DEVICE;
    return device ? textf("%s", device) : NULL;
}

const struct measurement *result_latest_known(const struct result *result, const char *key)
{
    const struct measurement *latest = NULL, *own;

    EACH (trial, result->trials)
        if ((own = measurement_known(trial->measurements, key)))
            latest = own;
    return latest;
}

struct measurement *result_store(struct measurement **list, struct measurement measurement)
{
    for (struct measurement **at = list; *at; at = &(*at)->next) {
        if (!strcmp((*at)->key, measurement.key)) {
            *at = (*at)->next;
            break;
        }
    }
    return APPEND(*list, measurement);
}

static struct measurement *put(struct result *result, struct topic topic, struct value value,
                               struct estimate ends, const char *reason)
{
    const struct parameter *parameter = parameter_find(topic.key);
    unsigned broken = withholding(result);
    struct measurement m = {
        .key = textf("%s", topic.key),
        .unit = topic.unit,
        .help = topic.help  ? textf("%s", topic.help)
                : parameter ? parameter->key.help
                            : NULL,
        .device = device_name(topic.key, topic.device),
        .value = broken ? (struct value){ 0 } : value,
        .low = isfinite(ends.low) && !broken ? ends.low : -INFINITY,
        .high = isfinite(ends.high) && !broken ? ends.high : INFINITY,
        .reason =
            broken ? textf("withheld, because %s did not hold", invariant_name(broken)) : reason,
        .withheld_by = broken,
    };

    if (parameter)
        m.declared = parameter_declared(parameter, &result->declared);
    return result_store(result_measurements(result), m);
}

static const struct estimate unbounded = { NAN, NAN, NAN };

struct measurement *result_figure(struct result *result, struct topic topic,
                                  struct estimate estimate)
{
    return put(result, topic, value_of(estimate.value), estimate, NULL);
}

struct measurement *result_choice(struct result *result, struct topic topic, const char *choice)
{
    return put(result, topic, (struct value){ VALUE_CHOICE, 0, textf("%s", choice) }, unbounded,
               NULL);
}

struct measurement *result_flag(struct result *result, struct topic topic, bool flag)
{
    return put(result, topic, (struct value){ VALUE_FLAG, flag, NULL }, unbounded, NULL);
}

struct measurement *result_bound(struct result *result, struct topic topic, double low, double high,
                                 const char *reason)
{
    /* Whatever the reason given, a spoilt stimulus may be why the question stays open. */
    if (result->asked)
        result->unanswered |= result->needs & result->broken;
    return put(result, topic, (struct value){ 0 }, (struct estimate){ NAN, low, high }, reason);
}

struct measurement *result_undetermined(struct result *result, struct topic topic,
                                        const char *reason)
{
    return result_bound(result, topic, NAN, NAN, reason);
}

struct measurement *result_inapplicable(struct result *result, struct topic topic,
                                        const char *reason)
{
    struct measurement *m = put(result, topic, (struct value){ 0 }, unbounded, reason);

    m->inapplicable = !m->withheld_by;
    return m;
}

void result_observed(struct result *result, const char *key, json_t *fact)
{
    if (result->current)
        json_object_set(result->current->observed, key, fact);
    json_object_set_new(result->observed, key, fact);
}

void result_section(struct result *result, const char *key, json_t *section)
{
    json_object_set_new(result->sections, key, section);
}

void result_trial_shows(struct trial_result *trial, const char *key, const char *device)
{
    struct suspicion *known = FIND(item, trial->shows, !strcmp(item->key, key));

    if (!known)
        known = APPEND(trial->shows, (struct suspicion){ .key = key });
    known->device = device ? device : "";
}

struct finding *result_find_finding(struct finding *list, const char *key, const char *device)
{
    return FIND(item, list, text_is(item->key, key) && text_is(item->device, device));
}

struct finding *result_finding(struct result *result, struct finding finding)
{
    if (withholding(result))
        return NULL;
    finding.key = textf("%s", finding.key);
    finding.device = device_name(finding.key, finding.device ? finding.device : "");
    finding.remedy = textf("%s", finding.remedy);
    if (result->current) {
        finding.trial = result->current;
        result_trial_shows(result->current, finding.key, finding.device);
    }
    if (result_find_finding(result->findings, finding.key, finding.device))
        return NULL;
    return APPEND(result->findings, finding);
}

void result_invariant(struct result *result, struct invariant_row row, bool replace)
{
    struct invariant_row *known = FIND(item, result->invariants, item->invariant == row.invariant);

    if (!known) {
        APPEND(result->invariants, row);
    } else if (replace || (known->held && !row.held)) {
        known->held = row.held;
        known->detail = row.detail;
    }
}

void result_headline(struct result *result, const char *clause)
{
    if (!result->headline && !(result->rests_on & result->broken))
        result->headline = clause;
}

void result_undecided(struct result *result, const char *why)
{
    result->undecided = result->undecided ? result->undecided : why;
}

void result_harm(struct result *result, const char *seen)
{
    result->harm = result->harm ? result->harm : seen;
}

void result_warning(struct result *result, const char *sentence)
{
    /* Measures that read the same packets meet the same limits. */
    if (!FIND(item, result->warnings, !item->next && text_is(item->text, sentence)))
        text_list_add(&result->warnings, sentence);
}

json_t *result_table(struct result *result, const char *title, json_t *columns)
{
    json_t *rows = json_array();

    return json_array_append_new(
               result->tables,
               json_pack("{ss so so so*}", "title", title, "columns", columns, "rows", rows,
                         "trial", result->trial ? json_integer(result->trial->index) : NULL))
               ? NULL
               : rows;
}

struct value result_trial_fact(const struct trial_result *trial, const char *key)
{
    const json_t *fact = strncmp(key, "packets.", 8) != 0
                             ? json_object_get(trial->observed, key)
                             : json_object_get(trial->packets, key + 8);

    return value_from_json(
        json_is_number(fact) || json_is_string(fact) || json_is_boolean(fact) ? fact : NULL);
}
