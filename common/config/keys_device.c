/* The keys that describe a device: its parameters, and the model's and the lab's own settings. */
#include <assert.h>
#include <string.h>

#include "common/config/key.h"

#define DELAY_RANGE .max = (3600 * NS_PER_S)
#define PERIOD_RANGE .min = 1, .max = (3600 * NS_PER_S)
#define RATE_RANGE .min = KEY_RATE_MIN_BPS, .max = KEY_RATE_MAX_BPS

/* clang-format off */
#define PARAM(member) FIELD(struct device_params, member)
const struct key device_keys[] = {
    { "np.cnp_interval", KEY_TIME, PARAM(np.cnp_interval_ns), "4us", DELAY_RANGE,
      .help = "least gap between the CNPs of one limiter" },
    { "np.limiter_scope", KEY_CHOICE, PARAM(np.limiter_scope), "qp",
      CHOICES("qp", "source_ip", "port", "source_qpn"), .help = "who shares a CNP limiter" },
    { "np.cnp_capacity", KEY_FREQUENCY, PARAM(np.cnp_capacity), "unlimited", .min = 1,
      .max = NS_PER_S, .word = "unlimited", .help = "most CNPs a second, over all limiters" },
    { "np.cnp_on_nak", KEY_FLAG, PARAM(np.cnp_on_nak), "false",
      .help = "whether a CNP accompanies each NAK" },
    { "np.nak_latency", KEY_TIME, PARAM(np.nak_latency_ns), "2us", DELAY_RANGE,
      .help = "extra delay of a NAK over an ACK" },
    { "rp.first_cut", KEY_RATIO, PARAM(rp.first_cut), "0.5",
      .help = "rate after one isolated CNP, over the rate before" },
    { "rp.decrease_period", KEY_TIME, PARAM(rp.decrease_period_ns), "4us", DELAY_RANGE,
      .help = "least gap between rate cuts" },
    { "rp.alpha_half_life", KEY_TIME, PARAM(rp.alpha_half_life_ns), "142us", PERIOD_RANGE,
      .help = "time without a CNP in which the depth of a cut halves" },
    { "rp.increase_period", KEY_TIME, PARAM(rp.increase_period_ns), "300us", PERIOD_RANGE,
      .help = "time between recovery steps" },
    { "rp.byte_reset", KEY_SIZE, PARAM(rp.byte_reset_bytes), "2MB", .min = 1,
      .max = KEY_SIZE_MAX_BYTES, .help = "bytes sent between recovery steps" },
    { "rp.ai_rate", KEY_RATE, PARAM(rp.ai_rate_bps), "5Mbps", RATE_RANGE, .word = "none",
      .help = "additive increase of one step" },
    { "rp.hai_rate", KEY_RATE, PARAM(rp.hai_rate_bps), "50Mbps", RATE_RANGE, .word = "none",
      .help = "hyper increase of one step" },
    { "rp.min_rate", KEY_RATE, PARAM(rp.min_rate_bps), "100Mbps", RATE_RANGE,
      .help = "lowest rate under sustained CNPs" },
    { "rp.limiter_scope", KEY_CHOICE, PARAM(rp.limiter_scope), "qp", CHOICES("qp", "dest_ip"),
      .help = "who slows down together" },
    { "rp.nak_reaction", KEY_TIME, PARAM(rp.nak_reaction_ns), "3us", DELAY_RANGE,
      .help = "time from a NAK to the first resend" },
    { "rp.ack_timeout", KEY_TIME, PARAM(rp.ack_timeout_ns), "qp", PERIOD_RANGE, .word = "qp",
      .help = "silence before the first resend" },
    { "rp.ets_latency", KEY_TIME, PARAM(rp.ets_latency_ns), "0", DELAY_RANGE,
      .help = "mean delay that load in one class adds to a light one" },
    { "cp.rate", KEY_RATE, PARAM(cp.rate_bps), "100Gbps", RATE_RANGE,
      .help = "the switch's egress rate" },
    { "cp.buffer", KEY_SIZE, PARAM(cp.buffer_bytes), "4MB", .min = 1, .max = KEY_SIZE_MAX_BYTES,
      .help = "queue depth at the first drop" },
    { "cp.kmin", KEY_SIZE, PARAM(cp.kmin_bytes), "150KB", .max = KEY_SIZE_MAX_BYTES,
      .help = "queue depth at which marking starts" },
    { "cp.kmax", KEY_SIZE, PARAM(cp.kmax_bytes), "1500KB", .max = KEY_SIZE_MAX_BYTES,
      .help = "queue depth above which every packet is marked" },
    { "cp.pmax", KEY_RATIO, PARAM(cp.pmax), "0.2", .help = "share of packets marked at kmax" },
    { "cp.mark_point", KEY_CHOICE, PARAM(cp.mark_point), "dequeue", CHOICES("enqueue", "dequeue"),
      .help = "when a packet is marked" },
    { "cp.scheduler", KEY_CHOICE, PARAM(cp.scheduler), "fifo", CHOICES("fifo", "voq"),
      .help = "one queue, or equal shares for ingress groups that each mark on their own depth" },
    { 0 },
};
static_assert(ARRAY_SIZE(device_keys) - 1 <= 64, "declared.stated has a bit for each row");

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
      .help = "The parameter, such as np.cnp_interval; empty means no fault." },
    { "value", KEY_TEXT, FAULT(value), "", .help = "Its value while the condition holds." },
    { "when", KEY_TEXT, FAULT(when), "",
      .help = "Such as `qps >= 48`, over open qps, senders or mtu; empty means always." },
    { "device", KEY_TEXT, FAULT(device), "",
      .help = "The name of the NIC that has it; empty means every device." },
    { 0 },
};

#define LAB(member) FIELD(struct lab_conf, member)
const struct key lab_keys[] = {
    { "rate", KEY_RATE, LAB(rate_bps), "5Mbps", RATE_RANGE, .help = "The egress rate." },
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

const struct key *device_find_key(const char *name)
{
    for (const struct key *key = device_keys; key->name; key++)
        if (strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

const char *device_key(size_t index)
{
    return index < ARRAY_SIZE(device_keys) ? device_keys[index].name : NULL;
}

const char *device_key_help(const char *key)
{
    const struct key *row = device_find_key(key);

    return row ? row->help : NULL;
}

bool declared_value(const struct declared *declared, const char *key, struct device_value *value)
{
    static const char *const units[] = {
        [KEY_COUNT] = "",     [KEY_TIME] = "ns",       [KEY_RATE] = "bit/s",
        [KEY_SIZE] = "bytes", [KEY_FREQUENCY] = "1/s",
    };
    const struct key *row = device_find_key(key);
    const void *field;

    if (!row || !(declared->stated >> (row - device_keys) & 1))
        return false;
    field = (const char *)&declared->params + row->offset;
    *value = (struct device_value){ .kind = DEVICE_NUMBER, .unit = "" };
    if (row->type == KEY_CHOICE) {
        value->kind = DEVICE_CHOICE;
        value->choice = row->choices[key_number(row, field)];
    } else if (row->type == KEY_FLAG) {
        value->kind = DEVICE_FLAG;
        value->number = *(const bool *)field;
    } else if (row->type == KEY_RATIO) {
        value->number = *(const double *)field;
    } else {
        value->number = (double)key_number(row, field);
        value->unit = units[row->type];
    }
    return true;
}
