#include <inttypes.h>
#include <string.h>

#include "common/config/check.h"
#include "common/config/expect.h"
#include "common/config/nearest.h"

int scenario_find_group(const struct scenario *scenario, const char *name)
{
    for (size_t i = 0; i < scenario->flow_count; i++)
        if (strcmp(scenario->flows[i].name, name) == 0)
            return (int)i;
    return -1;
}

static uint32_t group_qps(const struct flow_conf *group)
{
    return group->senders * group->qps;
}

static void derive_group_defaults(const struct draft *draft, struct scenario *scenario)
{
    for (size_t i = 0; i < scenario->flow_count; i++) {
        struct flow_conf *group = &scenario->flows[i];

        if (!group->name[0])
            snprintf(group->name, sizeof(group->name), "%zu", i);
        if (!draft_states(draft_entry(draft, "flows", i), "open_loop"))
            group->open_loop = scenario->role == ROLE_CP && !group->spread;
        if (!group->workers && (group->batch > 1 || group->signal_every > 1))
            group->workers = 1;
    }
}

static int groups_are_sound(const struct draft *draft, const struct scenario *scenario,
                            struct error *err)
{
    for (size_t i = 0; i < scenario->flow_count; i++) {
        const struct draft *entry = draft_entry(draft, "flows", i);
        const struct flow_conf *group = &scenario->flows[i];

        if (scenario_find_group(scenario, group->name) != (int)i)
            return draft_error(entry, "name", err, "two groups of flows are named %s; rename one",
                               group->name);
        if (group->stop_ns <= group->start_ns)
            return draft_error(entry, check_blame(entry, "stop", "start"), err,
                               "group %s would never send; put its stop after its start",
                               group->name);
    }
    return 0;
}

static int depth_holds_batches(const struct draft *draft, const struct scenario *scenario,
                               struct error *err)
{
    for (size_t i = 0; i < scenario->flow_count; i++) {
        const struct draft *entry = draft_entry(draft, "flows", i);
        const struct flow_conf *group = &scenario->flows[i];
        const char *key = group->batch > group->depth ? "batch" : "signal_every";

        if (max_u64(group->batch, group->signal_every) > group->depth)
            return draft_error(entry, check_blame(entry, key, "depth"), err,
                               "group %s has a %s above its depth of %u, so that many requests "
                               "are never outstanding; lower %s, or raise depth",
                               group->name, key, group->depth, key);
    }
    return 0;
}

static int qps_are_within_limit(const struct draft *draft, const struct scenario *scenario,
                                struct error *err)
{
    uint64_t total = 0;

    for (size_t i = 0; i < scenario->flow_count; i++) {
        const struct draft *entry = draft_entry(draft, "flows", i);

        total += group_qps(&scenario->flows[i]);
        if (total > SCENARIO_QPS_MAX)
            return draft_error(entry, check_blame(entry, "qps", "senders"), err,
                               "this makes %" PRIu64 " QPs in all, over the limit of %d; lower "
                               "qps or senders",
                               total, SCENARIO_QPS_MAX);
    }
    return 0;
}

static int some_group_starts(const struct draft *draft, const struct scenario *scenario,
                             struct error *err)
{
    for (size_t i = 0; i < scenario->flow_count; i++)
        if (scenario->flows[i].start_ns < scenario->duration_ns)
            return 0;
    return draft_error(draft, "duration", err,
                       "duration ends before any flow starts; lengthen it, or lower a start");
}

static int group_exists(const struct draft *entry, const struct scenario *scenario,
                        const char *name, struct error *err)
{
    struct nearest nearest = { .wanted = name };
    char advice[CONFIG_TEXT_MAX];

    if (!*name || scenario_find_group(scenario, name) >= 0)
        return 0;
    for (size_t i = 0; i < scenario->flow_count; i++)
        nearest_offer(&nearest, scenario->flows[i].name);
    return draft_error(entry, "flows", err, "no group of flows is named %s; %s", name,
                       nearest_advice(&nearest, "use a name that flows gives", advice));
}

/* With no name, the QP must be in at least one group. */
static int flow_exists(const struct draft *entry, const struct scenario *scenario, const char *name,
                       uint32_t flow, struct error *err)
{
    uint64_t most = 0;
    int rc = group_exists(entry, scenario, name, err);

    if (rc || flow == CONFIG_ANY)
        return rc;
    for (size_t i = 0; i < scenario->flow_count; i++)
        if (!*name || strcmp(scenario->flows[i].name, name) == 0)
            most = max_u64(most, group_qps(&scenario->flows[i]));
    if (flow < most)
        return 0;
    return draft_error(entry, "flow", err,
                       "flow is %u, but the group's QPs count from 0 to %" PRIu64
                       "; lower it, or raise the group's qps",
                       flow, most - 1);
}

static int phases_are_sound(const struct draft *draft, const struct scenario *scenario,
                            struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < scenario->phase_count; i++) {
        const struct draft *entry = draft_entry(draft, "phases", i);

        if (i && scenario->phases[i].at_ns < scenario->phases[i - 1].at_ns)
            return draft_error(entry, "at", err,
                               "this phase starts before the one above; put them in order of time");
        rc = group_exists(entry, scenario, scenario->phases[i].flows, err);
    }
    return rc;
}

static int steps_are_sound(const struct draft *draft, const struct scenario *scenario,
                           struct error *err)
{
    const struct draft_value *steps = draft_find(draft, "sequence");
    int rc = 0;

    for (size_t i = 0; !rc && i < scenario->step_count; i++) {
        const struct step_conf *step = &scenario->steps[i];

        rc = flow_exists(steps->items[i].entry, scenario,
                         step->flows[0] ? step->flows : scenario->flows[0].name, step->flow, err);
    }
    return rc;
}

static int rule_suits_action(const struct draft *entry, const struct rule_conf *rule,
                             struct error *err)
{
    const char *timing = rule->period_ns ? "period" : "at";

    if (rule->action == ACTION_DELAY && !rule->delay_ns)
        return draft_error(entry, check_blame(entry, "action", "delay"), err,
                           "the delay action needs a delay; add one, such as delay = \"10us\";");
    if (rule->action != ACTION_CNP && (rule->period_ns || rule->at_count))
        return draft_error(entry, timing, err,
                           "only a cnp rule takes %s; select packets with from, until or every",
                           timing);
    if (rule->period_ns && rule->at_count)
        return draft_error(entry, "at", err, "a rule takes period or at, not both; make two rules");
    return 0;
}

static int rule_can_match(const struct draft *entry, const struct rule_conf *rule,
                          struct error *err)
{
    if (rule->until_ns <= rule->from_ns)
        return draft_error(entry, check_blame(entry, "until", "from"), err,
                           "this rule would never apply; put its until after its from");
    if (rule->psns != 1 && rule->psn == CONFIG_ANY)
        return draft_error(entry, "psns", err, "psns counts from psn; add psn");
    for (size_t i = 1; i < rule->at_count; i++)
        if (rule->at_ns[i] < rule->at_ns[i - 1])
            return draft_error(entry, "at", err,
                               "time %zu of at is before the one before it; put them in order",
                               i + 1);
    return 0;
}

static int rules_are_sound(const struct draft *draft, const struct scenario *scenario,
                           struct error *err)
{
    size_t times = 0;
    int rc;

    for (size_t i = 0; i < scenario->rule_count; i++) {
        const struct draft *entry = draft_entry(draft, "rules", i);
        const struct rule_conf *rule = &scenario->rules[i];

        if ((rc = flow_exists(entry, scenario, rule->flows, rule->flow, err)) ||
            (rc = rule_suits_action(entry, rule, err)) || (rc = rule_can_match(entry, rule, err)))
            return rc;
        times += rule->at_count;
        if (times > SCENARIO_TIMES_MAX)
            return draft_error(entry, "at", err, "the rules list over %d times; use a period",
                               SCENARIO_TIMES_MAX);
    }
    return 0;
}

static int measure_is_known(const char *measure, const char *const *known, struct origin origin,
                            struct error *err)
{
    struct nearest nearest = { .wanted = measure };
    char advice[CONFIG_TEXT_MAX];
    struct error all = { "choose from" };

    for (; *known; known++) {
        if (strcmp(*known, measure) == 0)
            return 0;
        nearest_offer(&nearest, *known);
        error_format(&all, "%s %s%s", all.text, *known, known[1] ? "," : "");
    }
    return origin_error(origin, err, "unknown measure %s; %s", measure,
                        nearest_advice(&nearest, all.text, advice));
}

int check_scenario(const struct draft *draft, struct scenario *scenario,
                   const char *const *known_measures, struct error *err)
{
    static int (*const rules[])(const struct draft *, const struct scenario *, struct error *) = {
        groups_are_sound, qps_are_within_limit, some_group_starts,   phases_are_sound,
        steps_are_sound,  rules_are_sound,      depth_holds_batches,
    };
    int rc = 0;

    derive_group_defaults(draft, scenario);
    for (size_t i = 0; !rc && i < ARRAY_SIZE(rules); i++)
        rc = rules[i](draft, scenario, err);
    for (size_t i = 0; !rc && known_measures && i < scenario->measure_count; i++)
        rc = measure_is_known(scenario->measures[i], known_measures,
                              draft_origin(draft, "measures"), err);
    return rc ? rc : expect_check(draft, scenario->expect, scenario->expect_count, err);
}
