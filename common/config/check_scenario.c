#include <inttypes.h>

#include "common/config/check.h"
#include "common/config/expect.h"
#include "common/config/suggestion.h"

int scenario_find_group(const struct scenario *scenario, const char *name)
{
    for (size_t i = 0; i < scenario->flow_count; i++)
        if (strcmp(scenario->flows[i].name, name) == 0)
            return (int)i;
    return -1;
}

static void derive_group(const struct settings *entry, const struct config *config,
                         struct flow_conf *group)
{
    if (!group->name[0])
        snprintf(group->name, sizeof(group->name), "%td", group - config->scenario.flows);
    if (config->testbed.host_count && !is_stated(entry, "dscp"))
        group->dscp = config->testbed.link.dscp;
    if (group->dscp == DSCP_OTHER)
        group->dscp = link_other_dscp(&config->testbed.link);
    else if (group->dscp == DSCP_CNP)
        group->dscp = config->scenario.cnp_dscp;
    if (!is_stated(entry, "open_loop"))
        group->open_loop = config->scenario.role == ROLE_CP && !group->spread;
    if (!group->workers && (group->batch > 1 || group->signal_every > 1))
        group->workers = 1;
}

static void check_groups(const struct settings *settings, struct config *config)
{
    const struct scenario *scenario = &config->scenario;
    uint64_t qps = 0, first_start_ns = TIME_NEVER;

    for (size_t i = 0; i < scenario->flow_count; i++) {
        const struct settings *entry = entry_at(settings, "flows", i);
        struct flow_conf *group = &scenario->flows[i];
        const char *larger = group->batch > group->depth ? "batch" : "signal_every";

        derive_group(entry, config, group);
        qps += (uint64_t)group->senders * group->qps;
        first_start_ns = min_u64(first_start_ns, group->start_ns);
        if (scenario_find_group(scenario, group->name) != (int)i)
            refuse_key(entry, "name", "two groups of flows are named %s; rename one", group->name);
        if (group->stop_ns <= group->start_ns)
            refuse_key(entry, key_to_blame(entry, "stop", "start"),
                       "group %s would never send; put its stop after its start", group->name);
        if (qps > SCENARIO_QPS_MAX)
            refuse_key(entry, key_to_blame(entry, "qps", "senders"),
                       "this makes %" PRIu64
                       " QPs in all, over the limit of %d; lower qps or senders",
                       qps, SCENARIO_QPS_MAX);
        if (max_u64(group->batch, group->signal_every) > group->depth)
            refuse_key(entry, key_to_blame(entry, larger, "depth"),
                       "group %s has a %s above its depth of %u, so that many requests are never "
                       "outstanding; lower %s, or raise depth",
                       group->name, larger, group->depth, larger);
    }
    if (first_start_ns >= scenario->duration_ns)
        refuse_key(settings, "duration",
                   "duration ends before any flow starts; lengthen it, or lower a start");
}

/* That the group exists, and has that QP. With no name, at least one group must have the QP. */
static void check_reference(const struct settings *entry, const struct scenario *scenario,
                            const char *name, uint32_t flow)
{
    uint64_t most = 0;

    for (size_t i = 0; i < scenario->flow_count; i++)
        if (!*name || strcmp(scenario->flows[i].name, name) == 0)
            most = max_u64(most, (uint64_t)scenario->flows[i].senders * scenario->flows[i].qps);
    if (!most) {
        struct suggestion nearest = { .wanted = name };

        for (size_t i = 0; i < scenario->flow_count; i++)
            suggestion_offer(&nearest, scenario->flows[i].name);
        refuse_key(entry, "flows", "no group of flows is named %s; %s", name,
                   SUGGESTION_OR(&nearest, "use a name that flows gives"));
    } else if (flow != CONFIG_ANY && flow >= most) {
        refuse_key(entry, "flow",
                   "flow is %u, but the group's QPs count from 0 to %" PRIu64
                   "; lower it, or raise the group's qps",
                   flow, most - 1);
    }
}

static void check_rule(const struct settings *entry, const struct rule_conf *rule)
{
    const char *timing = rule->period_ns ? "period" : "at";

    if (rule->action == ACTION_DELAY && !rule->delay_ns)
        refuse_key(entry, key_to_blame(entry, "action", "delay"),
                   "the delay action needs a delay; add one, such as delay = \"10us\";");
    if (rule->action != ACTION_CNP && (rule->period_ns || rule->at_count))
        refuse_key(entry, timing,
                   "only a cnp rule takes %s; select packets with from, until or every", timing);
    if (rule->since != SINCE_START && !rule->period_ns && !rule->at_count)
        refuse_key(entry, "since",
                   "only a cnp rule that runs by the clock takes since; add period or at");
    if (rule->period_ns && rule->at_count)
        refuse_key(entry, "at", "a rule takes period or at, not both; make two rules");
    if (rule->until_ns <= rule->from_ns)
        refuse_key(entry, key_to_blame(entry, "until", "from"),
                   "this rule would never apply; put its until after its from");
    if (rule->psns != 1 && rule->psn == CONFIG_ANY)
        refuse_key(entry, "psns", "psns counts from psn; add psn");
    for (size_t i = 1; i < rule->at_count; i++)
        if (rule->at_ns[i] < rule->at_ns[i - 1])
            refuse_key(entry, "at", "time %zu of at is before the one before it; put them in order",
                       i + 1);
}

static void check_measure(const struct settings *settings, const char *measure,
                          const char *const *known)
{
    if (g_strv_contains(known, measure))
        return;
    struct suggestion nearest = { .wanted = measure };
    g_autofree char *all = g_strjoinv(", ", (char **)known);
    g_autofree char *choice = g_strconcat("choose from ", all, NULL);

    for (; *known; known++)
        suggestion_offer(&nearest, *known);
    refuse_key(settings, "measures", "unknown measure %s; %s", measure,
               SUGGESTION_OR(&nearest, choice));
}

/* A full link then has at most 24 million packets a second. */
static uint32_t auto_mtu_bytes(const struct link_conf *link)
{
    uint32_t bytes = 1024;

    for (uint64_t bps = UINT64_C(200000000000); bps < link->rate_bps && bytes < link->mtu_bytes;
         bps *= 2)
        bytes *= 2;
    return bytes;
}

void check_scenario(const struct settings *settings, struct config *config,
                    const char *const *known_measures)
{
    struct scenario *scenario = &config->scenario;
    const struct setting_item *steps = settings_find(settings, "sequence")->items;
    size_t times = 0;

    /* A scenario that names no class runs in the fabric's own. */
    if (config->testbed.host_count && !is_stated(settings, "cnp_dscp"))
        scenario->cnp_dscp = config->testbed.link.cnp_dscp;
    if (scenario->mtu_bytes == SCENARIO_MTU_AUTO)
        scenario->mtu_bytes = auto_mtu_bytes(&config->testbed.link);
    check_groups(settings, config);
    check_workload(settings, scenario);
    for (size_t i = 0; i < scenario->phase_count; i++) {
        const struct settings *entry = entry_at(settings, "phases", i);

        if (i && scenario->phases[i].at_ns < scenario->phases[i - 1].at_ns)
            refuse_key(entry, "at",
                       "this phase starts before the one above; put them in order of time");
        check_reference(entry, scenario, scenario->phases[i].flows, CONFIG_ANY);
    }
    for (size_t i = 0; i < scenario->step_count; i++) {
        const struct step_conf *step = &scenario->steps[i];

        check_reference(steps[i].entry, scenario,
                        *step->flows ? step->flows : scenario->flows->name, step->flow);
    }
    for (size_t i = 0; i < scenario->rule_count; i++) {
        const struct settings *entry = entry_at(settings, "rules", i);
        const struct rule_conf *rule = &scenario->rules[i];

        check_reference(entry, scenario, rule->flows, rule->flow);
        check_rule(entry, rule);
        times += rule->at_count;
        if (times > SCENARIO_TIMES_MAX)
            refuse_key(entry, "at", "the rules list over %d times; use a period",
                       SCENARIO_TIMES_MAX);
    }
    for (size_t i = 0; known_measures && i < scenario->measure_count; i++)
        check_measure(settings, scenario->measures[i], known_measures);
    expect_check(settings, scenario->expect, scenario->expect_count);
}
