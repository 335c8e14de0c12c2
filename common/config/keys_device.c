/* The model's and the lab's own settings. A device's parameters are in parameters.c. */
#include "common/config/key.h"

/* clang-format off */
#define MODEL(member) FIELD(struct model_conf, member)
const struct key model_keys[] = {
    { "noise", KEY_TIME, MODEL(noise_ns), "0", .max = NS_PER_S, .help = "Timing jitter." },
    { "link_delay", KEY_TIME, MODEL(link_delay_ns), "1us", .min = 100, .max = NS_PER_S,
      .help = "The delay of a link, one way." },
    { "alike_nics", KEY_COUNT, MODEL(alike_nics), "16", .max = 16,
      .help = "So many NICs, from the first, number their QPs alike; each other one differs." },
    { "silent", KEY_FLAG, MODEL(silent), "false",
      .help = "The device takes frames and never sends one." },
    { "congestion_control", KEY_FLAG, MODEL(congestion_control), "true",
      .help = "False gives NICs that neither send nor heed CNPs." },
    { "switch.weights", KEY_COUNT, ARRAY(struct model_conf, weights), "1, 1, 1, 1, 1, 1, 1, 1",
      .min = 1, .max = 1000000, .help = "Each class's share, by DSCP / 8. Class 6 is strict." },
    { "switch.group_ports", KEY_COUNT, MODEL(group_ports), "2", .min = 1, .max = HOST_PORTS_MAX,
      .help = "Ingress ports that share one virtual output queue." },
    { "switch.paths", KEY_COUNT, MODEL(paths), "1", .min = 1, .max = 2,
      .help = "Hashed paths, which divide cp.rate equally." },
    { "switch.pfc", KEY_FLAG, MODEL(pfc), "false",
      .help = "The switch pauses senders in place of dropping." },
    { "outage.ports", KEY_NAME,
      LIST(struct model_conf, outage.ports, outage.port_count, HOST_PORTS_MAX), "",
      .help = "The tester's ports whose link goes down in each trial." },
    { "outage.from", KEY_TIME, MODEL(outage.from_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "When it does." },
    { "outage.until", KEY_TIME, MODEL(outage.until_ns), "never", .max = KEY_TIME_MAX_NS,
      .word = "never", .word_value = TIME_NEVER, .help = "When it comes back." },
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

#define LAB(member) FIELD(struct lab_conf, member)
const struct key lab_keys[] = {
    { "rate", KEY_RATE, LAB(rate_bps), "5Mbps", .min = KEY_RATE_MIN_BPS, .max = KEY_RATE_MAX_BPS,
      .help = "The egress rate." },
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
