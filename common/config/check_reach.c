/* Refuses the parts of a scenario that its trial can be known never to reach. */
#include <math.h>
#include <string.h>

#include "common/config/check.h"
#include "common/config/units.h"
#include "common/roce/frame.h"

/* What each check needs. Packets are taken to be as short and as quick as they can be. */
struct reach {
    const struct draft *draft;
    const struct scenario *scenario;
    double link_bps; /* infinite if the ports have yet to tell */
    uint32_t mtu_bytes;
};

static int starts_in_time(const struct reach *reach, const struct draft *entry, const char *key,
                          const char *what, uint64_t at_ns, struct error *err)
{
    char at[UNITS_TEXT_MAX], end[UNITS_TEXT_MAX];

    if (at_ns < reach->scenario->duration_ns)
        return 0;
    return draft_error(entry, key, err,
                       "%s at %s, but the trial ends at %s; make it earlier, or lengthen duration",
                       what, units_format(UNITS_TIME, at_ns, at),
                       units_format(UNITS_TIME, reach->scenario->duration_ns, end));
}

static uint32_t message_packets(const struct reach *reach, const struct flow_conf *group)
{
    return roce_message_packets(group->message_bytes, reach->mtu_bytes);
}

static double packet_ns(const struct reach *reach, const struct flow_conf *group)
{
    double payload_bytes = (double)group->message_bytes / message_packets(reach, group);

    return (payload_bytes + ETHER_OVERHEAD_BYTES) * 8e9 / reach->link_bps;
}

static int groups_start(const struct reach *reach, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < reach->scenario->flow_count; i++)
        rc = starts_in_time(reach, draft_entry(reach->draft, "flows", i), "start",
                            "this group starts", reach->scenario->flows[i].start_ns, err);
    return rc;
}

/* Phases only shape the load, so a duration from --set may end the trial before a file's last. */
static int phases_start(const struct reach *reach, struct error *err)
{
    bool is_set = !draft_origin(reach->draft, "duration").line;
    int rc = 0;

    for (size_t i = 0; !rc && i < reach->scenario->phase_count; i++) {
        const struct draft *entry = draft_entry(reach->draft, "phases", i);

        if (!is_set || !draft_origin(entry, "at").line)
            rc = starts_in_time(reach, entry, "at", "this phase starts",
                                reach->scenario->phases[i].at_ns, err);
    }
    return rc;
}

/* A step's count may outlast the trial, but each step must begin. */
static int steps_start(const struct reach *reach, struct error *err)
{
    const struct scenario *scenario = reach->scenario;
    const struct draft_value *steps = draft_find(reach->draft, "sequence");
    double at_ns = 0, busy_ns = 0;
    int rc = 0;

    for (size_t i = 0; !rc && i < scenario->step_count; i++) {
        const struct step_conf *step = &scenario->steps[i];
        int group = *step->flows ? scenario_find_group(scenario, step->flows) : 0;

        at_ns += fmax((double)step->gap_ns, busy_ns);
        rc = starts_in_time(reach, steps->items[i].entry, "gap", "this step starts at the earliest",
                            (uint64_t)fmin(at_ns, 1e18), err);
        busy_ns = packet_ns(reach, &scenario->flows[group]);
        at_ns += (step->count - 1) * fmax((double)step->gap_ns, busy_ns);
    }
    return rc;
}

/* Whether a QP of the group can get to the rule's first packet while the rule applies. */
static bool can_meet(const struct reach *reach, const struct rule_conf *rule,
                     const struct flow_conf *group)
{
    uint64_t psn = rule->psn == CONFIG_ANY ? 0 : rule->psn;
    uint64_t message = psn / message_packets(reach, group);
    /* A NIC finishes the messages that it has been given, even after the end. */
    double sent = fmax((double)psn - (double)group->depth * message_packets(reach, group), 0);

    return group->start_ns < rule->until_ns && (!group->messages || message < group->messages) &&
           (double)group->start_ns + sent * packet_ns(reach, group) <
               (double)reach->scenario->duration_ns;
}

static int rule_meets_a_packet(const struct reach *reach, const struct draft *entry,
                               const struct rule_conf *rule, struct error *err)
{
    for (size_t i = 0; i < reach->scenario->flow_count; i++) {
        const struct flow_conf *group = &reach->scenario->flows[i];

        if ((!*rule->flows || !strcmp(rule->flows, group->name)) && can_meet(reach, rule, group))
            return 0;
    }
    if (rule->psn == CONFIG_ANY)
        return draft_error(entry, "until", err,
                           "this rule ends before its flows start; raise its until");
    return draft_error(entry, "psn", err,
                       "no QP gets to packet %u while this rule applies; lower psn, or raise "
                       "duration, until or the flows' messages",
                       rule->psn);
}

/* A rule's from and until may pick some of its times, but not none. */
static int cnps_leave(const struct reach *reach, const struct draft *entry,
                      const struct rule_conf *rule, struct error *err)
{
    uint64_t last_ns = TIME_NEVER;

    for (size_t i = 0; i < rule->at_count; i++)
        if (rule->at_ns[i] >= rule->from_ns && rule->at_ns[i] < rule->until_ns)
            last_ns = rule->at_ns[i];
    if (last_ns == TIME_NEVER)
        return draft_error(entry, "at", err,
                           "no time of at lies between this rule's from and until; move one");
    return starts_in_time(reach, entry, "at", "this rule sends a CNP", last_ns, err);
}

static int rules_act(const struct reach *reach, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < reach->scenario->rule_count; i++) {
        const struct draft *entry = draft_entry(reach->draft, "rules", i);
        const struct rule_conf *rule = &reach->scenario->rules[i];

        rc = starts_in_time(reach, entry, "from", "this rule starts", rule->from_ns, err);
        if (!rc && rule->at_count)
            rc = cnps_leave(reach, entry, rule, err);
        else if (!rc && !rule->period_ns)
            rc = rule_meets_a_packet(reach, entry, rule, err);
    }
    return rc;
}

int check_reach(const struct draft *draft, const struct config *config, struct error *err)
{
    const struct scenario *scenario = &config->scenario;
    const struct link_conf *link = &config->testbed.link;
    const struct reach reach = { draft, scenario,
                                 link->rate_stated ? (double)link->rate_bps : INFINITY,
                                 scenario->mtu_bytes ? scenario->mtu_bytes : link->mtu_bytes };
    int rc = groups_start(&reach, err);

    if (rc || (rc = phases_start(&reach, err)) || (rc = steps_start(&reach, err)))
        return rc;
    return rules_act(&reach, err);
}
