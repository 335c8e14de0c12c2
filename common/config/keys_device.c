/* The model's and the lab's own settings. A device's parameters are in parameters.c. */
#include "common/config/key.h"

/* clang-format off */
static const struct key_table exception_table = KEY_TABLE("exception", fault_keys,
    "A value that only one NIC has, or that holds only under a condition. A --set of its `model.` "
    "key overrides it.");

#define MODEL(member) FIELD(struct model_conf, member)
const struct key model_keys[] = {
    { "noise", KEY_TIME, MODEL(noise_ns), "0", .max = NS_PER_S, .help = "Timing jitter." },
    { "link_delay", KEY_TIME, MODEL(link_delay_ns), "1us", .min = 100, .max = NS_PER_S,
      .help = "The delay of a link, one way." },
    { "alike_nics", KEY_COUNT, MODEL(alike_nics), "16", .max = 16,
      .help = "So many NICs, from the first, number their QPs alike; each other one differs." },
    { "path_mtu", KEY_SIZE, MODEL(path_mtu_bytes), "unlimited", .min = 1, .max = 4096, .word = "unlimited",
      .help = "The path drops packets with more payload than this." },
    { "silent", KEY_FLAG, MODEL(silent), "false",
      .help = "The device takes frames and never sends one." },
    { "congestion_control", KEY_FLAG, MODEL(congestion_control), "true",
      .help = "False gives NICs that neither send nor heed CNPs." },
    { "dcqcn", KEY_CHOICE, MODEL(dcqcn), "connectx", CHOICES("connectx", "sigcomm15", "ns3"),
      .help = "The variant of DCQCN that the NICs run." },
    { "exceptions", KEY_ENTRIES, LIST(struct model_conf, exceptions, exception_count, 512), "",
      .table = &exception_table, .help = "Where the devices differ from the keys above." },
    { "switch.weights", KEY_COUNT, ARRAY(struct model_conf, weights), "1, 1, 1, 1, 1, 1, 1, 1",
      .min = 1, .max = 1000000, .help = "Each class's share, by DSCP / 8. Class 6 is strict." },
    { "switch.group_ports", KEY_COUNT, MODEL(group_ports), "2", .min = 1, .max = HOST_PORTS_MAX,
      .help = "Ingress ports that share one virtual output queue." },
    { "switch.paths", KEY_COUNT, MODEL(paths), "1", .min = 1, .max = MODEL_PATHS_MAX,
      .help = "Hashed paths of unequal delay, which divide cp.rate equally." },
    { "switch.spray", KEY_FLAG, MODEL(spray), "false",
      .help = "A path is chosen for each packet, in place of each flow." },
    { "switch.loss", KEY_RATIO, MODEL(loss), "0",
      .help = "The share of frames that a bad link on the way to the receiver loses." },
    { "switch.shared_buffer", KEY_FLAG, MODEL(shared_buffer), "false",
      .help = "All queues share one buffer, under a dynamic threshold." },
    { "switch.pfc", KEY_FLAG, MODEL(pfc), "false",
      .help = "The switch pauses senders in place of dropping." },
    { "tester.clock_offset", KEY_TIME, MODEL(tester.clock_offset_ns), "0", .max = NS_PER_S,
      .help = "How far the clock of the NICs' hosts is from the tester's." },
    { "tester.lead", KEY_TIME, MODEL(tester.lead_ns), "0", .max = NS_PER_MS,
      .help = "The tester commits timed frames this early, and its replies wait behind them." },
    { "tester.max_pps", KEY_FREQUENCY, MODEL(tester.max_pps), "unlimited", .min = 1000,
      .max = NS_PER_S, .word = "unlimited",
      .help = "The most packets a second that one lane sends, or receives." },
    { "tester.tick", KEY_TIME, MODEL(tester.tick_ns), "0", .max = NS_PER_MS,
      .help = "The tester's NIC rounds departures up to this tick, which its records do not show." },
    { "tester.pause_frames", KEY_FLAG, MODEL(tester.pause_frames), "true",
      .help = "False gives a tester that neither sees nor sends pause frames, and only counts them." },
    { "tap.nics", KEY_NAME, LIST(struct model_conf, tap.nics, tap.nic_count, HOST_NICS_MAX), "",
      .help = "The NICs whose links are captured, each to NAME.pcap." },
    { "tap.folder", KEY_TEXT, MODEL(tap.folder), "", .help = "Where those files go." },
    { "tap.snap", KEY_SIZE, MODEL(tap.snap_bytes), "whole", .min = 14, .max = 65535, .word = "whole",
      .help = "How much of each frame they keep." },
    { "outage.ports", KEY_NAME,
      LIST(struct model_conf, outage.ports, outage.port_count, HOST_PORTS_MAX), "",
      .help = "The tester's ports whose link goes down in each trial." },
    { "outage.from", KEY_TIME, MODEL(outage.from_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "When it does." },
    { "outage.until", KEY_TIME, MODEL(outage.until_ns), "never", .max = KEY_TIME_MAX_NS,
      KEY_OR_NEVER, .help = "When it comes back." },
    { "outage.silent", KEY_FLAG, MODEL(outage.silent), "false",
      .help = "The links stay up, and pass nothing." },
    { "host.post", KEY_TIME, MODEL(host.post_ns), "150ns", .min = 1, .max = NS_PER_S,
      .help = "What a worker's post call takes, however many work requests it carries." },
    { "host.post_each", KEY_TIME, MODEL(host.post_each_ns), "20ns", .max = NS_PER_S,
      .help = "What each work request adds to that." },
    { "host.lock", KEY_TIME, MODEL(host.lock_ns), "0", .max = NS_PER_S,
      .help = "How long each post call also holds a lock that all workers share." },
    { "host.completion", KEY_TIME, MODEL(host.completion_ns), "1us", .max = NS_PER_S,
      .help = "The time from a NIC's completion until a worker can poll it." },
    { "host.reap", KEY_TIME, MODEL(host.reap_ns), "100ns", .max = NS_PER_S,
      .help = "What polling each signalled completion takes." },
    { "host.tail", KEY_TIME, MODEL(host.tail_ns), "0", .max = NS_PER_S,
      .help = "A few completions come this much later, and hold up the worker's next ones." },
    { "host.tail_share", KEY_RATIO, MODEL(host.tail_share), "0.01",
      .help = "The share of completions that do." },
    { 0 },
};

#define FAULT(member) FIELD(struct fault_conf, member)
const struct key fault_keys[] = {
    { "key", KEY_TEXT, FAULT(key), "",
      .help = "The parameter, such as " EXAMPLE_PARAMETER "; empty means no fault." },
    { "value", KEY_TEXT, FAULT(value), "", .help = "Its value while the condition holds." },
    { "when", KEY_TEXT, FAULT(when), "",
      .help = "Such as `qps >= 48`, over open qps, senders or mtu; empty means always." },
    { "device", KEY_TEXT, FAULT(device), "",
      .help = "The name of the NIC that has it; empty means every device." },
    { 0 },
};

#define BROKEN(member) FIELD(struct fleet_fault, member)
static const struct key fleet_fault_keys[] = {
    { "at", KEY_TEXT, BROKEN(at),
      .help = "A NIC such as `gpu117 nic3`, a host, a switch such as `leaf12`, or a link such as "
              "`leaf12 spine3`." },
    { "rate", KEY_RATIO, BROKEN(rate), "1", .help = "The share of its speed that is left." },
    { "loss", KEY_RATIO, BROKEN(loss), "0", .help = "The share of packets that it loses." },
    { "delay", KEY_TIME, BROKEN(delay_ns), "0", .max = NS_PER_S, .help = "What it adds each way." },
    { 0 },
};

static const struct key_table fleet_fault_table = KEY_TABLE("fault", fleet_fault_keys,
    "A fault of the fleet. It acts in both directions.");

#define FLEET(member) FIELD(struct fleet_conf, member)
const struct key fleet_keys[] = {
    { "faults", KEY_ENTRIES, LIST(struct fleet_conf, faults, fault_count, 1024), "",
      .table = &fleet_fault_table, .help = "What is broken." },
    { "fleet.leaf_hosts", KEY_COUNT, FLEET(leaf_hosts), "32", .min = 1, .max = 1024,
      .help = "Hosts that share a leaf on each rail. The first of them have leaf1 on the first "
              "rail, leaf2 on the second, and so on." },
    { "fleet.spines", KEY_COUNT, FLEET(spines), "16", .min = 1, .max = 256,
      .help = "Each leaf has one link to each spine." },
    { "fleet.uplink_rate", KEY_RATE, FLEET(uplink_bps), "link", KEY_RATE_RANGE, .word = "link",
      .help = "The rate of those links." },
    { "fleet.shuffled", KEY_FLAG, FLEET(shuffled), "false",
      .help = "Hosts are cabled in no relation to their names." },
    { "fleet.lldp", KEY_FLAG, FLEET(lldp), "true", .help = "The hosts know their leaves." },
    { "fleet.traceroute", KEY_FLAG, FLEET(traceroute), "true",
      .help = "The spines answer traceroute, four times in five." },
    { "fleet.scatter", KEY_RATIO, FLEET(scatter), "0.02",
      .help = "How far healthy NICs differ in rate, and how far one NIC's flows do." },
    { "fleet.hiccups", KEY_RATIO, FLEET(hiccups), "0.01",
      .help = "The share of flows that a busy host or other traffic slows, delays or costs packets." },
    { "fleet.loss", KEY_RATIO, FLEET(loss), "0.000001", .help = "What a healthy path loses." },
    { "fleet.down", KEY_TEXT, FLEET(down), "", .help = "A list of hosts that cannot be reached." },
    { "fleet.busy", KEY_TEXT, FLEET(busy), "", .help = "A list of hosts whose NICs carry a job." },
    { "fleet.seed", KEY_COUNT, FLEET(seed), "1", .max = UINT64_MAX,
      .help = "Seeds the switches' hashes and all noise." },
    { 0 },
};

#define LAB(member) FIELD(struct lab_conf, member)
const struct key lab_keys[] = {
    { "rate", KEY_RATE, LAB(rate_bps), "5Mbps", KEY_RATE_RANGE, .help = "The egress rate." },
    { "buffer", KEY_SIZE, LAB(buffer_bytes), "400KB", .min = 1, .max = 1 << 30,
      .help = "The queue's limit." },
    { "red_min", KEY_SIZE, LAB(red_min_bytes), "30KB", .min = 1, .max = 1 << 30,
      .help = "RED's lower threshold." },
    { "red_max", KEY_SIZE, LAB(red_max_bytes), "150KB", .min = 1, .max = 1 << 30,
      .help = "RED's upper threshold." },
    { "red_probability", KEY_RATIO, LAB(red_probability), "0.2",
      .help = "RED's probability p. Linux marks 2p/(1+p) of packets at red_max." },
    { "quanta", KEY_COUNT, ARRAY(struct lab_conf, quanta), "3000, 1000", .min = 1, .max = 1000000,
      .help = "ETS quanta in bytes: for DSCP 24 to 31, then for all others." },
    { 0 },
};
/* clang-format on */
