/* The keys of a scenario's workload. */
#include "common/config/key.h"

const char *const request_verb_names[] = { "write", "send", "read", "write_imm", NULL };
const char *const workload_symptom_names[] = { "none", "slow_path", "late_host", "errors", NULL };

/* clang-format off */
#define NODE(member) FIELD(struct node_conf, member)
static const struct key node_keys[] = {
    { "name", KEY_TEXT, NODE(name), "", .help = "What the original called it." },
    { "address", KEY_TEXT, NODE(address), "",
      .help = "If a NIC of the testbed has this address, that NIC plays it." },
    { "nic", KEY_TEXT, NODE(nic), "",
      .help = "The NIC that is to play it, as NAME or HOST/NAME; empty leaves the choice open." },
    { "took", KEY_TIME, NODE(took_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "In the original, the time from its first post to its last completion." },
    { "completion", KEY_TIME, NODE(completion_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "In the original, its requests' mean time from post to completion." },
    { 0 },
};

#define QP(member) FIELD(struct workload_qp_conf, member)
static const struct key qp_keys[] = {
    { "from", KEY_COUNT, QP(from), .max = WORKLOAD_NODES_MAX - 1,
      .help = "The node that posts, counted from 0." },
    { "to", KEY_COUNT, QP(to), .max = WORKLOAD_NODES_MAX - 1, .help = "The node that responds." },
    { "dscp", KEY_COUNT, QP(dscp), "flows", .max = 63, .word = "flows", .word_value = CONFIG_ANY,
      .help = "The traffic class." },
    { 0 },
};

#define REQUEST(member) FIELD(struct request_conf, member)
static const struct key request_keys[] = {
    { "qp", KEY_COUNT, REQUEST(qp), "0", .max = SCENARIO_QPS_MAX - 1,
      .help = "The QP, counted from 0." },
    { "verb", KEY_CHOICE, REQUEST(verb), "write", .choices = request_verb_names,
      .help = "The operation. The peer receives a send or a write_imm." },
    { "bytes", KEY_SIZE, REQUEST(bytes), .max = WORKLOAD_BYTES_MAX, .help = "Its length." },
    { "count", KEY_COUNT, REQUEST(count), "1", .min = 1, .max = INT32_MAX,
      .help = "It is posted this many times. Each repeat waits for one more of what it waits for." },
    { "gap", KEY_TIME, REQUEST(gap_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "The least time since the QP's previous post, or since the start." },
    { "completed", KEY_COUNT, REQUEST(waits[WAIT_COMPLETED].count), "0", .max = INT32_MAX,
      .help = "It waits until so many requests have completed..." },
    { "on", KEY_COUNT, REQUEST(waits[WAIT_COMPLETED].qp), "0", .max = SCENARIO_QPS_MAX - 1,
      .help = "...on this QP, which starts at its node." },
    { "received", KEY_COUNT, REQUEST(waits[WAIT_RECEIVED].count), "0", .max = INT32_MAX,
      .help = "It waits until so many messages have been received..." },
    { "from", KEY_COUNT, REQUEST(waits[WAIT_RECEIVED].qp), "0", .max = SCENARIO_QPS_MAX - 1,
      .help = "...from this QP, which ends at its node." },
    { "reaction", KEY_TIME, REQUEST(reaction_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "The least time since its waits ended." },
    { 0 },
};

static const struct key_table node_table = KEY_TABLE("node", node_keys,
    "A node is a NIC of the application. A NIC of the testbed plays each.");
static const struct key_table qp_table = KEY_TABLE("QP", qp_keys,
    "A QP carries requests one way between two nodes.");
static const struct key_table request_table = KEY_TABLE("request", request_keys,
    "Each QP posts its requests in the order of this list.");

#define WORKLOAD(member) FIELD(struct workload_conf, member)
const struct key workload_keys[] = {
    { "collective", KEY_CHOICE, WORKLOAD(collective), "none",
      CHOICES("none", "ring_allreduce", "all_to_all"),
      .help = "Makes the QPs and requests; flows.qps join each pair of ranks." },
    { "ranks", KEY_COUNT, WORKLOAD(ranks), "all", .min = 2, .max = WORKLOAD_NODES_MAX, .word = "all",
      .help = "The NICs in a collective; all is every NIC of the testbed, up to 16." },
    { "size", KEY_SIZE, WORKLOAD(size_bytes), "4MiB", .min = 1, .max = KEY_SIZE_MAX_BYTES,
      .help = "Each rank's buffer, which is the size that nccl-tests prints." },
    { "steps", KEY_COUNT, WORKLOAD(steps), "8", .min = 1, .max = 10000,
      .help = "How often the collective runs." },
    { "compute", KEY_TIME, WORKLOAD(compute_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "Each rank's pause between two steps." },
    { "original.duration", KEY_TIME, WORKLOAD(original.duration_ns), "0", .max = KEY_TIME_MAX_NS,
      .help = "How long these requests took when they were recorded." },
    { "original.symptom", KEY_CHOICE, WORKLOAD(original.symptom), "none",
      .choices = workload_symptom_names, .help = "What the recording showed." },
    { "original.node", KEY_COUNT, WORKLOAD(original.node), "0", .max = WORKLOAD_NODES_MAX - 1,
      .help = "Where it showed." },
    { "original.peer", KEY_COUNT, WORKLOAD(original.peer), "none", .max = WORKLOAD_NODES_MAX - 1,
      .word = "none", .word_value = CONFIG_ANY,
      .help = "The other end of a slow path, if either may be at fault." },
    { "original.left_out", KEY_TEXT, WORKLOAD(original.left_out), "",
      .help = "What of the recording these lists lack, for the report." },
    { "nodes", KEY_ENTRIES, LIST(struct workload_conf, nodes, node_count, WORKLOAD_NODES_MAX), "",
      .table = &node_table, .help = "The application's NICs. A collective needs none." },
    { "qps", KEY_ENTRIES, LIST(struct workload_conf, qps, qp_count, SCENARIO_QPS_MAX), "",
      .table = &qp_table, .help = "Its connections." },
    { "requests", KEY_ENTRIES,
      LIST(struct workload_conf, requests, request_count, WORKLOAD_REQUESTS_MAX), "",
      .table = &request_table, .help = "Its work requests." },
    { 0 },
};
/* clang-format on */
