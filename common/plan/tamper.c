#include "common/plan/tamper.h"

#include <stdlib.h>

#include "common/util/aligned.h"
#include "common/util/random.h"

#define ROUNDS_MAX 8
#define HELD_MAX 262144U /* a power of two */
#define FETCH_AHEAD 16U
#define RANDOM_RULES UINT64_C(0x100000000)

struct rule_tally {
    uint64_t taken;
    uint32_t selected; /* since it last came to `every` */
    bool selects;      /* the latest packet that it was asked about */
};

/* New packets in order that no rule can act on, so that the rules need not be asked. */
struct quiet {
    uint64_t from_seq, end_seq; /* the tallies count those before the first */
    uint64_t until_ns;
};

struct flow_state {
    struct quiet quiet;
    uint64_t passed[ROUNDS_MAX]; /* PSNs below passed[n] have gone by more than n times */
    struct random random;
    struct rc_packet overtaken;
    uint32_t overtakers; /* still to pass it; 0 when none is kept */
};

struct group_rules {
    const struct plan_rule *rules[SCENARIO_RULES_MAX];
    uint32_t count;
    struct rule_tally *tallies; /* by flow, then rule */
};

struct held {
    uint64_t due_ns;
    struct rc_packet packet;
};

struct tamper {
    const struct plan *plan;
    struct group_rules groups[SCENARIO_GROUPS_MAX];
    struct flow_state (*flows)[2]; /* by flow, then target: a READ's two directions differ */
    struct held *held;             /* a ring, in order of time */
    uint32_t head, tail;
    bool *reached; /* by rule */
};

/* A packet meets the emulated switch once: in tx if we send it, otherwise in rx. */
static bool applies(const struct plan *plan, const struct plan_rule *rule, uint32_t g, bool sending)
{
    const struct plan_group *group = &plan->groups[g];
    bool response = group->conf.verb == ROCE_VERB_READ && rule->target == TARGET_DATA;

    if (plan_rule_is_timed(rule) || !plan_selects_group(plan, rule->group, g))
        return false;
    if (rule->action >= ACTION_CNP)
        return !sending && plan_group_emulates(plan, group, SIDE_RESPONDER);
    return sending == plan_group_emulates(plan, group, response ? SIDE_RESPONDER : SIDE_REQUESTER);
}

/* Returns whether any rule applies. */
static bool gather(struct tamper *tamper, bool sending)
{
    const struct plan *plan = tamper->plan;
    bool any = false;

    for (uint32_t g = 0; g < plan->group_count; g++) {
        struct group_rules *group = &tamper->groups[g];

        for (uint32_t r = 0; r < plan->rule_count; r++)
            if (applies(plan, &plan->rules[r], g, sending))
                group->rules[group->count++] = &plan->rules[r];
        group->tallies =
            g_new0(struct rule_tally, (size_t)group->count * plan->groups[g].flow_count);
        any |= group->count > 0;
    }
    return any;
}

bool tamper_holds_packets(const struct plan *plan)
{
    for (const struct plan_rule *rule = plan->rules; rule < plan->rules + plan->rule_count; rule++)
        if (rule->action == ACTION_DELAY || rule->action == ACTION_DUPLICATE ||
            rule->action == ACTION_REORDER)
            return true;
    return false;
}

static void make_state(struct tamper *tamper, bool sending)
{
    const struct plan *plan = tamper->plan;

    tamper->flows = g_malloc0_n(plan->flow_count, sizeof(*tamper->flows));
    tamper->held = aligned_new(CACHE_LINE_BYTES, HELD_MAX * sizeof(*tamper->held));
    /* Touched now, so that no page fault adds to a packet's delay. */
    if (tamper_holds_packets(plan))
        memset(tamper->held, 0, HELD_MAX * sizeof(*tamper->held));
    for (uint32_t f = 0; f < plan->flow_count; f++)
        for (uint32_t target = 0; target < 2; target++)
            tamper->flows[f][target].random = random_stream(
                plan->seed, RANDOM_RULES * (sending ? 1 : 2) + 2 * (uint64_t)f + target);
}

struct tamper *tamper_open(const struct plan *plan, bool sending, bool reached[SCENARIO_RULES_MAX])
{
    struct tamper *tamper = g_new0(struct tamper, 1);

    tamper->plan = plan;
    tamper->reached = memset(reached, 0, SCENARIO_RULES_MAX * sizeof(*reached));
    if (gather(tamper, sending)) {
        make_state(tamper, sending);
        return tamper;
    }
    tamper_close(tamper);
    return NULL;
}

void tamper_close(struct tamper *tamper)
{
    if (!tamper)
        return;
    for (size_t g = 0; g < ARRAY_SIZE(tamper->groups); g++)
        g_free(tamper->groups[g].tallies);
    g_free(tamper->flows);
    free(tamper->held);
    g_free(tamper);
}

/* Go-back-N resends without holes, so one high-water mark for each round is exact. */
static uint32_t count_round(struct flow_state *flow, uint64_t seq, uint32_t psns)
{
    uint32_t round = 0;

    while (round < ROUNDS_MAX && seq < flow->passed[round])
        round++;
    if (round < ROUNDS_MAX)
        flow->passed[round] = seq + psns;
    return round + 1;
}

static int target_of(const struct rc_packet *packet)
{
    return packet->opcode == ROCE_READ_REQUEST ? TARGET_READ_REQUEST : TARGET_DATA;
}

static bool selects(const struct plan_rule *rule, const struct rc_packet *packet, uint32_t nth,
                    uint32_t round, uint64_t time_ns)
{
    return time_ns >= rule->from_ns && time_ns < rule->until_ns &&
           (rule->flow == CONFIG_ANY || rule->flow == nth) &&
           (rule->psn == CONFIG_ANY || packet->seq - rule->psn < rule->psns) &&
           (rule->round == CONFIG_ANY || rule->round == round);
}

static bool fires(struct tamper *tamper, const struct plan_rule *rule, struct rule_tally *tally,
                  struct random *random)
{
    if (++tally->selected < rule->every)
        return false;
    tally->selected = 0;
    if (rule->limit && tally->taken >= rule->limit)
        return false;
    tamper->reached[rule - tamper->plan->rules] = true;
    if (rule->probability < 1 && random_unit(random) >= rule->probability)
        return false;
    tally->taken++;
    return true;
}

static inline bool hold(struct tamper *tamper, const struct rc_packet *packet, uint64_t due_ns)
{
    uint32_t at = tamper->tail;

    if (at - tamper->head == HELD_MAX)
        return false;
    for (; at != tamper->head && tamper->held[(at - 1) % HELD_MAX].due_ns > due_ns; at--)
        tamper->held[at % HELD_MAX] = tamper->held[(at - 1) % HELD_MAX];
    tamper->held[at % HELD_MAX] = (struct held){ due_ns, *packet };
    tamper->tail++;
    __builtin_prefetch(&tamper->held[(tamper->tail + FETCH_AHEAD) % HELD_MAX], 1);
    return true;
}

static enum tamper_fate act(struct tamper *tamper, struct flow_state *flow,
                            struct rc_packet *packet, uint64_t time_ns, uint64_t delay_ns,
                            uint32_t distance)
{
    bool room = true;

    if (rc_packet_has(packet, ACTION_MARK))
        packet->tos |= ROCE_CE;
    if (rc_packet_has(packet, ACTION_DROP))
        return FATE_DROPPED;
    if (distance && !flow->overtakers) {
        flow->overtaken = *packet;
        flow->overtakers = distance;
        return FATE_HELD;
    }
    if (delay_ns)
        room = hold(tamper, packet, time_ns + delay_ns);
    if (rc_packet_has(packet, ACTION_DUPLICATE))
        room &= hold(tamper, packet, time_ns + delay_ns);
    if (flow->overtakers && !--flow->overtakers)
        room &= hold(tamper, &flow->overtaken, time_ns + delay_ns);
    if (!room)
        return FATE_NO_ROOM;
    return delay_ns ? FATE_HELD : FATE_PASSED;
}

/*
 * After a new packet: the rules will select its successors as they did this one, until one's time
 * or PSNs begin or end. They are quiet until then, or until a rule's count comes round.
 */
static void find_quiet(struct flow_state *flow, const struct group_rules *group,
                       const struct rule_tally *tallies, uint64_t time_ns)
{
    uint64_t seq = flow->passed[0], count = UINT32_MAX, until_ns = TIME_NEVER;

    for (uint32_t r = 0; r < group->count && count; r++) {
        const struct plan_rule *rule = group->rules[r];

        if (time_ns < rule->until_ns)
            until_ns = min_u64(until_ns, time_ns < rule->from_ns ? rule->from_ns : rule->until_ns);
        if (rule->psn != CONFIG_ANY && seq <= (uint64_t)rule->psn + rule->psns)
            count = min_u64(count, excess_u64(rule->psn, seq));
        if (tallies[r].selects)
            count = min_u64(count, rule->every - tallies[r].selected - 1);
    }
    flow->quiet = (struct quiet){ seq, seq + count, until_ns };
}

static __attribute__((noinline)) enum tamper_fate ask_rules(struct tamper *tamper,
                                                            struct flow_state *flow,
                                                            struct rc_packet *packet,
                                                            uint64_t time_ns)
{
    uint32_t g = tamper->plan->flows[packet->flow].group, mtu_bytes = tamper->plan->mtu_bytes;
    const struct group_rules *group = &tamper->groups[g];

    if (!group->count)
        return FATE_PASSED;

    uint32_t nth = packet->flow - tamper->plan->groups[g].first_flow;
    struct rule_tally *tallies = &group->tallies[(size_t)nth * group->count];
    uint32_t skipped = flow->quiet.end_seq ? (uint32_t)(flow->passed[0] - flow->quiet.from_seq) : 0;
    uint32_t psns = packet->bytes > mtu_bytes ? roce_message_packets(packet->bytes, mtu_bytes) : 1;
    uint32_t round = count_round(flow, packet->seq, psns), distance = 0;
    uint64_t delay_ns = 0;
    bool soon = false; /* a rule may act on the next packet */

    for (uint32_t r = 0; r < group->count; r++) {
        const struct plan_rule *rule = group->rules[r];
        struct rule_tally *tally = &tallies[r];

        if (rule->target != target_of(packet))
            continue;
        tally->selected += tally->selects ? skipped : 0;
        tally->selects = selects(rule, packet, nth, round, time_ns);
        soon |= tally->selects && rule->every == 1;
        if (!tally->selects || !fires(tamper, rule, tally, &flow->random))
            continue;
        packet->actions |= (uint16_t)(1U << rule->action);
        if (rule->action == ACTION_DELAY)
            delay_ns += rule->delay_ns;
        if (rule->action == ACTION_REORDER)
            distance = rule->distance;
    }
    enum tamper_fate fate = act(tamper, flow, packet, time_ns, delay_ns, distance);

    flow->quiet.end_seq = 0;
    if (!soon && round == 1 && !flow->overtakers && target_of(packet) == TARGET_DATA)
        find_quiet(flow, group, tallies, time_ns);
    return fate;
}

enum tamper_fate tamper_apply(struct tamper *tamper, struct rc_packet *packet, uint64_t time_ns)
{
    struct flow_state *flow = &tamper->flows[packet->flow][target_of(packet)];

    if (packet->seq != flow->passed[0] || packet->seq >= flow->quiet.end_seq ||
        time_ns >= flow->quiet.until_ns || packet->bytes > tamper->plan->mtu_bytes)
        return ask_rules(tamper, flow, packet, time_ns);
    flow->passed[0]++;
    return FATE_PASSED;
}

const struct rc_packet *tamper_peek(const struct tamper *tamper, uint64_t *due_ns)
{
    *due_ns = TIME_NEVER;
    if (!tamper || tamper->head == tamper->tail)
        return NULL;
    *due_ns = tamper->held[tamper->head % HELD_MAX].due_ns;
    return &tamper->held[tamper->head % HELD_MAX].packet;
}

void tamper_pop(struct tamper *tamper)
{
    tamper->head++;
}
