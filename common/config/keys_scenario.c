/* The keys of a scenario. */
#include "common/config/expect.h"
#include "common/roce/psn.h"

#define ANY .word = "any", .word_value = CONFIG_ANY
#define ECN_CHOICES CHOICES("not-ect", "ect1", "ect0", "ce")

/* clang-format off */
#define FLOW(member) FIELD(struct flow_conf, member)
static const struct key flow_keys[] = {
    { "name", KEY_TEXT, FLOW(name), .derived = "its index",
      .help = "What phases, steps, rules and --set call the group." },
    { "senders", KEY_COUNT, FLOW(senders), "1", .min = 1, .max = SCENARIO_SENDERS_MAX,
      .help = "Senders in the group." },
    { "first_sender", KEY_COUNT, FLOW(first_sender), "0", .max = SCENARIO_SENDERS_MAX - 1,
      .help = "The first of them: an emulated address in np, a port in cp, a NIC in rp and e2e." },
    { "receivers", KEY_COUNT, FLOW(receivers), "1", .min = 1, .max = SCENARIO_SENDERS_MAX,
      .help = "Each sender's QPs take turns among this many receivers." },
    { "first_receiver", KEY_COUNT, FLOW(first_receiver), "0", .max = SCENARIO_SENDERS_MAX - 1,
      .help = "The first of the receivers." },
    { "qps", KEY_COUNT, FLOW(qps), "1", .min = 1, .max = SCENARIO_QPS_MAX,
      .help = "RC connections of each sender." },
    { "reverse", KEY_FLAG, FLOW(reverse), "false",
      .help = "Swaps requester and responder, for instance to probe a sender NIC." },
    { "same_qpns", KEY_FLAG, FLOW(same_qpns), "false",
      .help = "Every emulated sender uses the same QP numbers." },
    { "crowd", KEY_FLAG, FLOW(crowd), "false",
      .help = "These flows only set the scale of the trial; measures ignore them." },
    { "open_loop", KEY_FLAG, FLOW(open_loop), .derived = "true in cp unless spread, else false",
      .help = "An emulated requester never waits or resends. Workers take requests at rate "
              "whether or not earlier ones have completed." },
    { "port", KEY_COUNT, FLOW(port), "0", .max = TESTBED_HOSTS_MAX * HOST_PORTS_MAX - 1,
      .help = "The port that the flows are pinned to, from 0 among those with the role: the "
              "tester's in np and rp, the receiver's in cp." },
    { "spread", KEY_FLAG, FLOW(spread), "false",
      .help = "Each message of an emulated sender takes the best of its host's ports, and moves "
              "if that path goes down." },
    { "ports", KEY_COUNT, FLOW(ports), "all", .min = 1, .max = HOST_PORTS_MAX, .word = "all",
      .help = "A spread flow uses so many of those ports, from the first." },
    { "verb", KEY_CHOICE, FLOW(verb), "write", CHOICES("write", "send", "read"),
      .help = "The operation." },
    { "message", KEY_SIZE, FLOW(message_bytes), "64KiB", .max = 1 << 30,
      .help = "The length of a message." },
    { "messages", KEY_COUNT, FLOW(messages), "unlimited", .min = 1, .max = UINT64_C(1000000000000),
      .word = "unlimited", .help = "Messages of each QP." },
    { "rate", KEY_LOAD, FLOW(rate), "100%",
      .help = "Offered by all the group's senders together. A NIC at 100% runs closed loop." },
    { "jitter", KEY_RATIO, FLOW(jitter), "0",
      .help = "Each gap of an emulated sender or a worker varies by up to this share of itself." },
    { "start", KEY_TIME, FLOW(start_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "When the group starts to send." },
    { "stop", KEY_TIME, FLOW(stop_ns), "never", .max = KEY_TIME_MAX_NS, KEY_OR_NEVER,
      .help = "When it stops, if before the end." },
    { "dscp", KEY_COUNT, FLOW(dscp), "26", .derived = "link.dscp", .max = 63, CHOICES("other", "cnp"),
      .help = "The traffic class. Left out, it is the testbed's link.dscp. cnp is the scenario's cnp_dscp. "
              "other is the first of 10, 34, 18, 42 and 2 whose priority neither the link's data nor its CNPs have." },
    { "ecn", KEY_CHOICE, FLOW(ecn), "ect0", ECN_CHOICES, .help = "The ECN field of its packets." },
    { "src_port", KEY_COUNT, FLOW(src_port), "any", .min = 49152, .max = 65535, .word = "any",
      .help = "The UDP source port; any draws one from the seed for each QP." },
    { "src_port_step", KEY_COUNT, FLOW(src_port_step), "0", .max = 16383,
      .help = "Added to src_port for each further QP of the group." },
    { "first_psn", KEY_COUNT, FLOW(first_psn), "any", .max = PSN_MASK, ANY,
      .help = "Each QP's first PSN; any draws it from the seed." },
    { "depth", KEY_COUNT, FLOW(depth), "16", .min = 1, .max = SCENARIO_DEPTH_MAX,
      .help = "Messages that a NIC keeps posted; READs, or a spread flow's messages on one path, "
              "outstanding." },
    { "workers", KEY_COUNT, FLOW(workers), "none", .min = 1, .max = 64, .word = "none",
      .help = "Pairs of a business thread and a submit thread on each sender NIC, whose requests "
              "are timed layer by layer. batch or signal_every above 1 implies one." },
    { "batch", KEY_COUNT, FLOW(batch), "1", .min = 1, .max = SCENARIO_BATCH_MAX,
      .help = "The most work requests that a worker posts in one call." },
    { "signal_every", KEY_COUNT, FLOW(signal_every), "1", .min = 1, .max = SCENARIO_DEPTH_MAX,
      .help = "Workers ask for a completion on every nth work request of a QP." },
    { "window", KEY_COUNT, FLOW(window), "16384", .min = 1, .max = 1 << 22,
      .help = "Packets that an emulated requester leaves unacknowledged." },
    { "ack_every", KEY_COUNT, FLOW(ack_every), "64", .min = 1, .max = 1 << 22,
      .help = "An emulated requester sets AckReq this often, and on a message's last packet." },
    { "ack_coalesce", KEY_COUNT, FLOW(ack_coalesce), "1", .min = 1, .max = 65536,
      .help = "An emulated responder answers every nth AckReq at once." },
    { "ack_delay", KEY_TIME, FLOW(ack_delay_ns), "10us", .max = KEY_TIME_MAX_NS,
      .help = "It answers the others after this long." },
    { "ack_timeout", KEY_COUNT, FLOW(ack_timeout), "14", .max = 31,
      .help = "The QP's timeout code: n is 4.096us times 2 to the n, and 0 is no timeout." },
    { "retries", KEY_COUNT, FLOW(retries), "7", .max = 7, .help = "The QP's retry count." },
    { "rnr_timer", KEY_COUNT, FLOW(rnr_timer), "12", .max = 31,
      .help = "The responder's RNR timer code." },
    { "receives", KEY_COUNT, FLOW(receives), "any", .max = INT32_MAX, ANY,
      .help = "SENDs that a QP accepts before it answers RNR; any keeps receives posted." },
    { 0 },
};

#define PHASE(member) FIELD(struct phase_conf, member)
static const struct key phase_keys[] = {
    { "at", KEY_TIME, PHASE(at_ns), .max = KEY_TIME_MAX_NS, .help = "When the phase starts." },
    { "flows", KEY_TEXT, PHASE(flows), "", .help = "The group that changes; empty means all but crowds." },
    { "rate", KEY_LOAD, PHASE(rate), "unchanged", .word = "unchanged",
      .help = "The new load; 0 is silence." },
    { "ecn", KEY_CHOICE, PHASE(ecn), "unchanged", ECN_CHOICES, .word = "unchanged",
      .word_value = UINT32_MAX, .help = "The new ECN field." },
    { 0 },
};

#define STEP(member) FIELD(struct step_conf, member)
static const struct key step_keys[] = {
    { "flows", KEY_TEXT, STEP(flows), "", .help = "The group that sends; empty means the first." },
    { "flow", KEY_COUNT, STEP(flow), "0", .max = SCENARIO_QPS_MAX - 1,
      .help = "The QP, counted from 0 through that group, sender by sender." },
    { "ecn", KEY_CHOICE, STEP(ecn), "group", ECN_CHOICES, .word = "group",
      .word_value = UINT32_MAX, .help = "The packet's ECN field." },
    { "gap", KEY_TIME, STEP(gap_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "Time since the previous departure; at least back to back." },
    { "count", KEY_COUNT, STEP(count), "1", .min = 1, .max = INT32_MAX,
      .help = "The step is taken this many times." },
    { 0 },
};

#define RULE(member) FIELD(struct rule_conf, member)
static const struct key rule_keys[] = {
    { "action", KEY_CHOICE, RULE(action),
      CHOICES("mark", "drop", "delay", "reorder", "duplicate", "corrupt", "cnp", "nak", "rnr",
              "withhold_ack"),
      .help = "What happens to a selected packet. The last four are an emulated responder's." },
    { "on", KEY_CHOICE, RULE(target), "data", CHOICES("data", "read_request"),
      .help = "The packets to select from; data includes READ responses." },
    { "flows", KEY_TEXT, RULE(flows), "", .help = "The group; empty means all but crowds." },
    { "flow", KEY_COUNT, RULE(flow), "any", .max = SCENARIO_QPS_MAX - 1, ANY,
      .help = "The QP, counted from 0 through each chosen group." },
    { "psn", KEY_COUNT, RULE(psn), "any", .max = INT32_MAX, ANY,
      .help = "The packet, counted from 0 at the QP's first PSN." },
    { "psns", KEY_COUNT, RULE(psns), "1", .min = 1, .max = INT32_MAX,
      .help = "This many PSNs from psn on." },
    { "round", KEY_COUNT, RULE(round), "any", .min = 1, .max = 8, ANY,
      .help = "Which transmission of a PSN; 1 is the first." },
    { "from", KEY_TIME, RULE(from_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "When the rule starts to apply." },
    { "until", KEY_TIME, RULE(until_ns), "never", .max = KEY_TIME_MAX_NS, KEY_OR_NEVER,
      .help = "When it stops." },
    { "every", KEY_COUNT, RULE(every), "1", .min = 1, .max = INT32_MAX,
      .help = "Every nth packet of a QP that the keys above select, or time of a clocked cnp." },
    { "probability", KEY_RATIO, RULE(probability), "1",
      .help = "The chance that a selected packet is acted on." },
    { "limit", KEY_COUNT, RULE(limit), "unlimited", .min = 1, .max = INT32_MAX,
      .word = "unlimited", .help = "At most this many times for each QP." },
    { "delay", KEY_TIME, RULE(delay_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "How long the delay action, which requires it, holds a packet." },
    { "distance", KEY_COUNT, RULE(distance), "1", .min = 1, .max = 65536,
      .help = "Packets that overtake a reordered one." },
    { "period", KEY_TIME, RULE(period_ns), "none", .min = 1, .max = KEY_TIME_MAX_NS, .word = "none",
      .help = "Makes a cnp rule run by the clock, at this period." },
    { "at", KEY_TIME, LIST(struct rule_conf, at_ns, at_count, SCENARIO_TIMES_MAX), "",
      .max = KEY_TIME_MAX_NS, .help = "Makes a cnp rule run by the clock, at these rising times." },
    { "since", KEY_CHOICE, RULE(since), "start", CHOICES("start", "first_packet"),
      .help = "What such a rule's times count from: the trial's start, or the arrival of its flows' "
              "first packet, which needs no agreement between the hosts' clocks." },
    { 0 },
};

static const struct key_table flow_table = KEY_TABLE("group of flows", flow_keys,
    "A group is senders times qps RC connections that behave alike. The sender is the "
    "requester: emulated in np and cp, a NIC in rp and e2e. The responder is a NIC in "
    "np and e2e, and emulated in rp and cp.");

static const struct key_table phase_table = KEY_TABLE("phase", phase_keys,
    "From a phase on, the flows offer another load.");

static const struct key_table step_table = KEY_TABLE("step", step_keys,
    "Each step is one packet from an emulated sender. Flows that a sequence names "
    "ignore rate and phases.");

static const struct key_table rule_table = KEY_TABLE("rule", rule_keys,
    "A rule is a selector, all of which must hold, and an action.");

#define SCENARIO(member) FIELD(struct scenario, member)
static const struct key scenario_keys[] = {
    { "name", KEY_TEXT, SCENARIO(name), .derived = "the file's",
      .help = "What results call the scenario." },
    { "question", KEY_TEXT, SCENARIO(question), "", .help = "What it answers." },
    { "role", KEY_CHOICE, SCENARIO(role), CHOICES("np", "rp", "cp", "e2e"),
      .help = "What is under test: a receiver NIC, a sender NIC, a switch, or all together." },
    { "duration", KEY_TIME, SCENARIO(duration_ns), .min = NS_PER_US, .max = KEY_TIME_MAX_NS,
      .help = "How long a trial sends. All other times count from its start." },
    { "elastic", KEY_FLAG, SCENARIO(elastic), "false",
      .help = "Stretches every time that the file states, by one factor, until duration reaches "
              "the testbed's tester.min_duration or a longer duration from --set." },
    { "fills_buffer", KEY_FLAG, SCENARIO(fills_buffer), "false",
      .help = "Says that the load may fill a switch's buffer, which limits.fill_buffer must allow." },
    { "seed", KEY_COUNT, SCENARIO(seed), "1", .max = UINT64_MAX, .help = "Fixes all randomness." },
    { "mtu", KEY_SIZE, SCENARIO(mtu_bytes), "1024", .min = 256, .max = 4096, .power_of_two = true,
      .word = "max", CHOICES("auto"),
      .help = "Payload bytes in a full packet; max is the testbed's link.mtu. auto is 1024 up to 200 Gb/s, "
              "and doubles with the link as far as link.mtu, so that one lane can fill it." },
    { "cnp_dscp", KEY_COUNT, SCENARIO(cnp_dscp), "48", .max = 63,
      .help = "The class of the CNPs that the tester sends. Left out, it is link.cnp_dscp." },
    { "repeat", KEY_COUNT, SCENARIO(repeat), "1", .min = 1, .max = INT32_MAX, .word = "unlimited",
      .help = "Passes through the sequence." },
    { "record", KEY_CHOICE, SCENARIO(record), "packets", CHOICES("packets", "summary"),
      .help = "A record for each packet, or data packets folded into bins, for long runs." },
    { "bin", KEY_TIME, SCENARIO(bin_ns), "1ms", .min = NS_PER_US, .max = 3600 * NS_PER_S,
      .help = "The width of a bin when record is summary." },
    { "rerun", KEY_FLAG, SCENARIO(rerun), "false",
      .help = "Draws the random numbers of the trial before, as --check-recording does." },
    { "alone", KEY_FLAG, SCENARIO(alone), "false",
      .help = "Draws the random numbers of a run's first trial, as a diagnosis's end-to-end loads do." },
    { "measures", KEY_NAME, LIST(struct scenario, measures, measure_count, 256), "",
      .help = "What the analyzer is to measure." },
    { "flows", KEY_ENTRIES, LIST(struct scenario, flows, flow_count, SCENARIO_GROUPS_MAX),
      .table = &flow_table, .help = "The connections." },
    { "phases", KEY_ENTRIES, LIST(struct scenario, phases, phase_count, SCENARIO_PHASES_MAX), "",
      .table = &phase_table, .help = "Changes of load, in order of time." },
    { "sequence", KEY_ENTRIES, LIST(struct scenario, steps, step_count, SCENARIO_STEPS_MAX), "",
      .table = &step_table, .help = "Explicit packets, in place of a steady load." },
    { "rules", KEY_ENTRIES, LIST(struct scenario, rules, rule_count, SCENARIO_RULES_MAX), "",
      .table = &rule_table, .help = "Marks, losses and replies to inject." },
    { 0 },
};

/* Resolved text ends with these, so that a finding's scenario can be given others. */
static const struct key expect_keys[] = {
    { "expect", KEY_ENTRIES, LIST(struct scenario, expect, expect_count, SCENARIO_EXPECT_MAX), "",
      .table = &expect_table, .help = "What the results must show." },
    { 0 },
};

const struct key_table scenario_table = { "scenario", (const struct key_section[]){
    { "", offsetof(struct config, scenario), scenario_keys,
      .help = "A scenario says what to do. It names no host or address." },
    { "workload.", offsetof(struct config, scenario.workload), workload_keys, SECTION_WORKLOAD,
      "An application's traffic, request by request, in place of the flows' steady load. It ends "
      "once all have completed, and gets a longer duration where the testbed needs that." },
    { "", offsetof(struct config, scenario), expect_keys, .help = "What the scenario expects." },
    { 0 } } };
/* clang-format on */
