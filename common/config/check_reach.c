/*
 * Refuses the parts of a scenario that its trial can be known never to reach. Packets are taken to
 * be as short and as quick as they can be.
 */
#include <math.h>

#include "common/config/check.h"
#include "common/roce/frame.h"

static void check_in_time(const struct config *config, const struct settings *entry,
                          const char *key, const char *what, uint64_t at_ns)
{
    if (at_ns >= config->scenario.duration_ns)
        refuse_key(entry, key,
                   "%s at %s, but the trial ends at %s; make it earlier, or lengthen duration",
                   what, UNITS_TEXT(UNITS_TIME, at_ns),
                   UNITS_TEXT(UNITS_TIME, config->scenario.duration_ns));
}

static uint32_t message_packets(const struct config *config, const struct flow_conf *group)
{
    return roce_message_packets(group->message_bytes,
                                config->scenario.mtu_bytes ?: config->testbed.link.mtu_bytes);
}

/* 0 if the ports have yet to tell the link's rate. */
static double packet_ns(const struct config *config, const struct flow_conf *group)
{
    const struct link_conf *link = &config->testbed.link;
    double payload_bytes = (double)group->message_bytes / message_packets(config, group);

    return link->rate_stated ? (payload_bytes + ETHER_OVERHEAD_BYTES) * 8e9 / (double)link->rate_bps
                             : 0;
}

/* A step's count may outlast the trial, but each step must begin. */
static void check_steps(const struct config *config, const struct setting_item *items)
{
    const struct scenario *scenario = &config->scenario;
    double at_ns = 0, busy_ns = 0;

    for (size_t i = 0; i < scenario->step_count; i++) {
        const struct step_conf *step = &scenario->steps[i];
        int group = *step->flows ? scenario_find_group(scenario, step->flows) : 0;

        at_ns += fmax((double)step->gap_ns, busy_ns);
        check_in_time(config, items[i].entry, "gap", "this step starts at the earliest",
                      (uint64_t)fmin(at_ns, 1e18));
        busy_ns = packet_ns(config, &scenario->flows[group]);
        at_ns += (step->count - 1) * fmax((double)step->gap_ns, busy_ns);
    }
}

/* Whether a QP of the group can get to the rule's first packet while the rule applies. */
static bool can_meet(const struct config *config, const struct rule_conf *rule,
                     const struct flow_conf *group)
{
    uint64_t psn = rule->psn == CONFIG_ANY ? 0 : rule->psn;
    uint64_t message = psn / message_packets(config, group);
    /* A NIC finishes the messages that it has been given, even after the end. */
    double sent = fmax((double)psn - (double)group->depth * message_packets(config, group), 0);

    return group->start_ns < rule->until_ns && (!group->messages || message < group->messages) &&
           (double)group->start_ns + sent * packet_ns(config, group) <
               (double)config->scenario.duration_ns;
}

static void check_meets_a_packet(const struct config *config, const struct settings *entry,
                                 const struct rule_conf *rule)
{
    for (size_t i = 0; i < config->scenario.flow_count; i++) {
        const struct flow_conf *group = &config->scenario.flows[i];

        if ((!*rule->flows || !strcmp(rule->flows, group->name)) && can_meet(config, rule, group))
            return;
    }
    if (rule->psn == CONFIG_ANY)
        refuse_key(entry, "until", "this rule ends before its flows start; raise its until");
    else
        refuse_key(entry, "psn",
                   "no QP gets to packet %u while this rule applies; lower psn, or raise duration, "
                   "until or the flows' messages",
                   rule->psn);
}

/* A rule's from and until may pick some of its times, but not none. */
static void check_cnp_times(const struct config *config, const struct settings *entry,
                            const struct rule_conf *rule)
{
    uint64_t last_ns = TIME_NEVER;

    for (size_t i = 0; i < rule->at_count; i++)
        if (rule->at_ns[i] >= rule->from_ns && rule->at_ns[i] < rule->until_ns)
            last_ns = rule->at_ns[i];
    if (last_ns == TIME_NEVER)
        refuse_key(entry, "at", "no time of at lies between this rule's from and until; move one");
    check_in_time(config, entry, "at", "this rule sends a CNP", last_ns);
}

void check_reach(const struct settings *settings, const struct config *config)
{
    const struct scenario *scenario = &config->scenario;

    for (size_t i = 0; i < scenario->flow_count; i++)
        check_in_time(config, entry_at(settings, "flows", i), "start", "this group starts",
                      scenario->flows[i].start_ns);
    for (size_t i = 0; i < scenario->phase_count; i++) {
        const struct settings *entry = entry_at(settings, "phases", i);

        /* Phases only shape the load, so a duration from --set may end before a file's last. */
        if (origin_of(settings, "duration").line || !origin_of(entry, "at").line)
            check_in_time(config, entry, "at", "this phase starts", scenario->phases[i].at_ns);
    }
    check_steps(config, settings_find(settings, "sequence")->items);
    for (size_t i = 0; i < scenario->rule_count; i++) {
        const struct settings *entry = entry_at(settings, "rules", i);
        const struct rule_conf *rule = &scenario->rules[i];

        check_in_time(config, entry, "from", "this rule starts", rule->from_ns);
        if (rule->at_count)
            check_cnp_times(config, entry, rule);
        else if (!rule->period_ns)
            check_meets_a_packet(config, entry, rule);
    }
}
