#include "common/config/parameters.h"

#include <assert.h>
#include <string.h>

#define DELAY_RANGE .max = (3600 * NS_PER_S)
#define PERIOD_RANGE .min = 1, .max = (3600 * NS_PER_S)
#define RATE_RANGE .min = KEY_RATE_MIN_BPS, .max = KEY_RATE_MAX_BPS
#define PARAM(member) FIELD(struct device_params, member)
#define WORDINGS(...) .choice_wordings = ((const char *const[]){ __VA_ARGS__ })

enum {
    COLLAPSE = 1 << SYMPTOM_COLLAPSE,
    UNFAIRNESS = 1 << SYMPTOM_UNFAIRNESS,
    LATENCY = 1 << SYMPTOM_LATENCY,
};

/* clang-format off */
const struct parameter parameters[PARAMETER_ROWS] = {
    [NP_CNP_INTERVAL] = {
        { "np.cnp_interval", KEY_TIME, PARAM(np.cnp_interval_ns), "4us", DELAY_RANGE,
          .help = "least gap between the CNPs of one limiter" },
        ROLE_NP, COLLAPSE | UNFAIRNESS | LATENCY, .of_cnps = true, "waits ", " between CNPs",
        .nic_file = "min_time_between_cnps", 1e3 },
    [NP_LIMITER_SCOPE] = {
        { "np.limiter_scope", KEY_CHOICE, PARAM(np.limiter_scope), "qp",
          CHOICES("qp", "source_ip", "port", "source_qpn"), .help = "who shares a CNP limiter" },
        ROLE_NP, COLLAPSE | UNFAIRNESS, .of_cnps = true,
        WORDINGS("limits CNPs for each QP apart", "makes all QPs of a sender share one CNP limiter",
                 "makes all QPs share one CNP limiter",
                 "makes senders with equal QP numbers share one CNP limiter"),
        .setting = "ROCE_CC_CNP_MODERATION" },
    [NP_CNP_CAPACITY] = {
        { "np.cnp_capacity", KEY_FREQUENCY, PARAM(np.cnp_capacity), "unlimited", .min = 1,
          .max = NS_PER_S, .word = "unlimited", .help = "most CNPs a second, over all limiters" },
        ROLE_NP, COLLAPSE | UNFAIRNESS, HARMLESS_DEFAULT, .of_cnps = true, "sends no more CNPs than ",
        .remedy = "Under incast some senders will hear of congestion too late. Enable PFC or spread "
                  "the QPs over more NICs meanwhile, and take this run to the vendor." },
    [NP_CNP_ON_NAK] = {
        { "np.cnp_on_nak", KEY_FLAG, PARAM(np.cnp_on_nak), "false",
          .help = "whether a CNP accompanies each NAK" },
        ROLE_NP, COLLAPSE, WORDINGS("sends no CNP with a NAK", "sends a CNP with each NAK"),
        .setting = "roce_slow_restart_en" },
    [NP_NAK_LATENCY] = {
        { "np.nak_latency", KEY_TIME, PARAM(np.nak_latency_ns), "2us", DELAY_RANGE,
          .help = "extra delay of a NAK over an ACK" },
        ROLE_NP, COLLAPSE | LATENCY, .wording = "takes ", " longer for a NAK than for an ACK" },
    [RP_FIRST_CUT] = {
        { "rp.first_cut", KEY_RATIO, PARAM(rp.first_cut), "0.5",
          .help = "rate after one isolated CNP, over the rate before" },
        ROLE_RP, COLLAPSE | UNFAIRNESS, .of_cnps = true, "keeps ", " of its rate after one CNP",
        .setting = "rpg_gd and rpg_min_dec_fac" },
    [RP_DECREASE_PERIOD] = {
        { "rp.decrease_period", KEY_TIME, PARAM(rp.decrease_period_ns), "4us", DELAY_RANGE,
          .help = "least gap between rate cuts" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "waits ", " between rate cuts",
        .nic_file = "rate_reduce_monitor_period", 1e3 },
    [RP_ALPHA_HALF_LIFE] = {
        { "rp.alpha_half_life", KEY_TIME, PARAM(rp.alpha_half_life_ns), "142us", PERIOD_RANGE,
          .help = "time without a CNP in which the depth of a cut halves" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "forgets congestion with a half-life of ",
        .setting = "dce_tcp_g and dce_tcp_rtt" },
    [RP_INCREASE_PERIOD] = {
        { "rp.increase_period", KEY_TIME, PARAM(rp.increase_period_ns), "300us", PERIOD_RANGE,
          .help = "time between recovery steps" },
        ROLE_RP, COLLAPSE | UNFAIRNESS, .of_cnps = true, "waits ", " between recovery steps",
        .nic_file = "rpg_time_reset", 1e3 },
    [RP_BYTE_RESET] = {
        { "rp.byte_reset", KEY_SIZE, PARAM(rp.byte_reset_bytes), "2MB", .min = 1,
          .max = KEY_SIZE_MAX_BYTES, .help = "bytes sent between recovery steps" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "sends ", " between recovery steps",
        .nic_file = "rpg_byte_reset", 64 },
    [RP_AI_RATE] = {
        { "rp.ai_rate", KEY_RATE, PARAM(rp.ai_rate_bps), "5Mbps", RATE_RANGE, .word = "none",
          .help = "additive increase of one step" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "raises its rate by ", " in each additive step",
        .nic_file = "rpg_ai_rate", 1e6 },
    [RP_HAI_RATE] = {
        { "rp.hai_rate", KEY_RATE, PARAM(rp.hai_rate_bps), "50Mbps", RATE_RANGE, .word = "none",
          .help = "hyper increase of one step" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "raises its rate by ", " in each hyper step",
        .nic_file = "rpg_hai_rate", 1e6 },
    [RP_MIN_RATE] = {
        { "rp.min_rate", KEY_RATE, PARAM(rp.min_rate_bps), "100Mbps", RATE_RANGE,
          .help = "lowest rate under sustained CNPs" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "slows to a floor of ", .nic_file = "rpg_min_rate", 1e6 },
    [RP_LIMITER_SCOPE] = {
        { "rp.limiter_scope", KEY_CHOICE, PARAM(rp.limiter_scope), "qp", CHOICES("qp", "dest_ip"),
          .help = "who slows down together" },
        ROLE_RP, UNFAIRNESS, .of_cnps = true,
        WORDINGS("slows each QP apart", "slows all QPs to one address together"),
        .setting = "ROCE_CC_SHAPER_COALESCE" },
    [RP_NAK_REACTION] = {
        { "rp.nak_reaction", KEY_TIME, PARAM(rp.nak_reaction_ns), "3us", DELAY_RANGE,
          .help = "time from a NAK to the first resend" },
        ROLE_RP, COLLAPSE | LATENCY, .wording = "takes ", " to resend after a NAK" },
    [RP_ACK_TIMEOUT] = {
        { "rp.ack_timeout", KEY_TIME, PARAM(rp.ack_timeout_ns), "qp", PERIOD_RANGE, .word = "qp",
          .help = "silence before the first resend" },
        ROLE_RP, COLLAPSE | LATENCY, .wording = "resends after ", " of silence",
        .setting = "roce_adp_retrans_en" },
    [RP_ETS_LATENCY] = {
        { "rp.ets_latency", KEY_TIME, PARAM(rp.ets_latency_ns), "0", DELAY_RANGE,
          .help = "mean delay that load in one class adds to a light one" },
        ROLE_RP, LATENCY, HARMLESS_DEFAULT, .wording = "delays a light class by ", " while another is busy",
        .remedy = "Give the latency-sensitive class strict priority on this NIC (mlnx_qos) and "
                  "measure again. If the delay stays, take this run to the vendor." },
    [CP_RATE] = {
        { "cp.rate", KEY_RATE, PARAM(cp.rate_bps), "100Gbps", RATE_RANGE,
          .help = "the switch's egress rate" },
        ROLE_CP, COLLAPSE | LATENCY, HARMLESS_LINK_RATE, .wording = "forwards at ",
        .setting = "the port's speed and any shaper" },
    [CP_BUFFER] = {
        { "cp.buffer", KEY_SIZE, PARAM(cp.buffer_bytes), "4MB", .min = 1, .max = KEY_SIZE_MAX_BYTES,
          .help = "queue depth at the first drop" },
        ROLE_CP, COLLAPSE, .wording = "drops packets from a queue depth of ",
        .setting = "the buffer profile" },
    [CP_KMIN] = {
        { "cp.kmin", KEY_SIZE, PARAM(cp.kmin_bytes), "150KB", .max = KEY_SIZE_MAX_BYTES,
          .help = "queue depth at which marking starts" },
        ROLE_CP, COLLAPSE | LATENCY, .wording = "starts marking at a queue depth of ",
        .setting = "the ECN minimum threshold" },
    [CP_KMAX] = {
        { "cp.kmax", KEY_SIZE, PARAM(cp.kmax_bytes), "1500KB", .max = KEY_SIZE_MAX_BYTES,
          .help = "queue depth above which every packet is marked" },
        ROLE_CP, COLLAPSE | LATENCY, .wording = "marks every packet from a queue depth of ",
        .setting = "the ECN maximum threshold" },
    [CP_PMAX] = {
        { "cp.pmax", KEY_RATIO, PARAM(cp.pmax), "0.2", .help = "share of packets marked at kmax" },
        ROLE_CP, COLLAPSE | LATENCY, .wording = "marks with a probability of up to ",
        .setting = "the ECN marking probability" },
    [CP_MARK_POINT] = {
        { "cp.mark_point", KEY_CHOICE, PARAM(cp.mark_point), "dequeue", CHOICES("enqueue", "dequeue"),
          .help = "when a packet is marked" },
        ROLE_CP, LATENCY, .wording = "marks packets on ", .setting = "the ECN marking mode" },
    [CP_SCHEDULER] = {
        { "cp.scheduler", KEY_CHOICE, PARAM(cp.scheduler), "fifo", CHOICES("fifo", "voq"),
          .help = "one queue, or equal shares for ingress groups that each mark on their own depth" },
        ROLE_CP, UNFAIRNESS, HARMLESS_DEFAULT,
        WORDINGS("serves all senders from one queue",
                 "shares bandwidth by ingress group (VOQ) and not by sender"),
        .remedy = "With a queue per ingress group, senders that share a group share its bandwidth. "
                  "Ask the vendor for a per-flow or per-port scheduling mode, or spread the senders "
                  "evenly over the groups." },

    [NP_SENDS_CNP] = { { .name = "np.sends_cnp" }, .role = ROLE_NP },
    [NP_NAKS_GAP] = { { .name = "np.naks_gap" }, .role = ROLE_NP, COLLAPSE },
    [NP_ACKS_DUPLICATES] = { { .name = "np.acks_duplicates" }, .role = ROLE_NP },
    [NP_DROPS_BAD_ICRC] = { { .name = "np.drops_bad_icrc" }, .role = ROLE_NP },
    [NP_RNR_CODE_AS_SET] = { { .name = "np.rnr_code_as_set" }, .role = ROLE_NP },
    [RP_HEEDS_CNP] = { { .name = "rp.heeds_cnp" }, .role = ROLE_RP },
    [RP_DCQCN] = { { .name = "rp.dcqcn" }, .role = ROLE_RP },
    [RP_RESUMES_AT_NAK] = { { .name = "rp.resumes_at_nak" }, .role = ROLE_RP, COLLAPSE },
};
/* clang-format on */
static_assert(PARAMETER_COUNT <= 64, "declared.stated has a bit for each parameter");

const struct symptom symptoms[SYMPTOM_COUNT] = {
    [SYMPTOM_COLLAPSE] = { "collapse", "symptom.collapse", NP_CNP_CAPACITY },
    [SYMPTOM_UNFAIRNESS] = { "unfairness", "symptom.unfairness", CP_SCHEDULER },
    [SYMPTOM_LATENCY] = { "latency", "symptom.latency", RP_ETS_LATENCY },
};

/* The loader wants the keys alone, side by side and up to an empty one. */
struct key device_keys[PARAMETER_COUNT + 1];

static __attribute__((constructor)) void list_device_keys(void)
{
    for (size_t i = 0; i < PARAMETER_COUNT; i++)
        device_keys[i] = parameters[i].key;
}

const struct symptom *symptom_named(const char *name)
{
    for (const struct symptom *symptom = symptoms; symptom < symptoms + SYMPTOM_COUNT; symptom++)
        if (!strcmp(name, symptom->name))
            return symptom;
    return NULL;
}

const struct parameter *parameter_find(const char *key)
{
    EACH_PARAMETER (row)
        if (!strcmp(row->key.name, key))
            return row;
    return NULL;
}

const char *parameter_unit(const struct parameter *row)
{
    static const char *const units[] = { [KEY_COUNT] = "",
                                         [KEY_TIME] = "ns",
                                         [KEY_RATE] = "bit/s",
                                         [KEY_SIZE] = "bytes",
                                         [KEY_FREQUENCY] = "1/s" };

    return row->key.type < ARRAY_SIZE(units) ? units[row->key.type] : "";
}

bool value_equals(struct value a, struct value b)
{
    return a.kind == b.kind &&
           (a.kind == VALUE_CHOICE ? !strcmp(a.choice, b.choice) : a.number == b.number);
}

static struct value value_in(const struct key *key, const struct device_params *params)
{
    const void *field = (const char *)params + key->offset;

    if (key->type == KEY_CHOICE)
        return (struct value){ VALUE_CHOICE, 0, key->choices[key_number(key, field)] };
    if (key->type == KEY_FLAG)
        return (struct value){ VALUE_FLAG, *(const bool *)field, NULL };
    return value_of(key->type == KEY_RATIO ? *(const double *)field
                                           : (double)key_number(key, field));
}

struct value parameter_declared(const struct parameter *row, const struct declared *declared)
{
    return declared->stated >> (row - parameters) & 1 ? value_in(&row->key, &declared->params)
                                                      : (struct value){ 0 };
}

struct value parameter_harmless(const struct parameter *row, uint64_t link_bps)
{
    struct device_params defaults = { 0 };
    struct error ignored;

    if (row->harmless != HARMLESS_DEFAULT)
        return row->harmless == HARMLESS_ANY ? (struct value){ 0 } : value_of((double)link_bps);
    key_parse(&row->key, row->key.fallback, (char *)&defaults + row->key.offset, &ignored);
    return value_in(&row->key, &defaults);
}
