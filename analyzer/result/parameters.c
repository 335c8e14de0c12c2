#include "analyzer/result/parameters.h"

#include <stdio.h>
#include <string.h>

#include "analyzer/result/entry.h"
#include "common/util/base.h"

#define THEN                                                                                       \
    " If it is as intended, correct the testbed's declared value; if it reads as declared, take "  \
    "this run to the vendor."
#define NIC(setting)                                                                               \
    "Read " setting                                                                                \
    " back from the NIC (the ConnectX name; see mlxconfig or its sysfs ecn folder)." THEN
#define SWITCH(setting)                                                                            \
    "Read " setting " back from the switch, for this class and egress port." THEN
#define FIRMWARE                                                                                   \
    "No setting is known to govern this. Compare firmware versions with `anytest compare`, and "   \
    "take this run to the vendor."

static const struct parameter {
    const char *key;
    const char *before, *after; /* the value goes between them */
    const char *next;
} parameters[] = {
    { "np.cnp_interval", "waits ", " between CNPs", NIC("min_time_between_cnps") },
    { "np.limiter_scope", "keeps one CNP limiter per ", "", NIC("ROCE_CC_CNP_MODERATION") },
    { "np.cnp_capacity", "sends no more CNPs than ", "",
      "Under incast some senders will hear of congestion too late. Enable PFC or spread the QPs "
      "over more NICs meanwhile, and take this run to the vendor." },
    { "np.cnp_on_nak", "sends a CNP with each NAK: ", "", NIC("roce_slow_restart_en") },
    { "np.nak_latency", "takes ", " longer for a NAK than for an ACK", FIRMWARE },
    { "rp.first_cut", "keeps ", " of its rate after one CNP", NIC("rpg_gd and rpg_min_dec_fac") },
    { "rp.decrease_period", "waits ", " between rate cuts", NIC("rate_reduce_monitor_period") },
    { "rp.alpha_half_life", "forgets congestion with a half-life of ", "",
      NIC("dce_tcp_g and dce_tcp_rtt") },
    { "rp.increase_period", "waits ", " between recovery steps", NIC("rpg_time_reset") },
    { "rp.byte_reset", "sends ", " between recovery steps", NIC("rpg_byte_reset") },
    { "rp.ai_rate", "raises its rate by ", " in each additive step", NIC("rpg_ai_rate") },
    { "rp.hai_rate", "raises its rate by ", " in each hyper step", NIC("rpg_hai_rate") },
    { "rp.min_rate", "slows to a floor of ", "", NIC("rpg_min_rate") },
    { "rp.limiter_scope", "keeps one rate limiter per ", "", NIC("ROCE_CC_SHAPER_COALESCE") },
    { "rp.nak_reaction", "takes ", " to resend after a NAK", FIRMWARE },
    { "rp.ack_timeout", "resends after ", " of silence", NIC("roce_adp_retrans_en") },
    { "rp.ets_latency", "delays a light class by ", " while another is busy",
      "Give the latency-sensitive class strict priority on this NIC (mlnx_qos) and measure again. "
      "If the delay stays, take this run to the vendor." },
    { "cp.rate", "forwards at ", "", SWITCH("the port's speed and any shaper") },
    { "cp.buffer", "drops packets from a queue depth of ", "", SWITCH("the buffer profile") },
    { "cp.kmin", "starts marking at a queue depth of ", "", SWITCH("the ECN minimum threshold") },
    { "cp.kmax", "marks every packet from a queue depth of ", "",
      SWITCH("the ECN maximum threshold") },
    { "cp.pmax", "marks with a probability of up to ", "", SWITCH("the ECN marking probability") },
    { "cp.mark_point", "marks packets on ", "", SWITCH("the ECN marking mode") },
    { "cp.scheduler", "schedules its senders by ", "",
      "With a queue per ingress group, senders that share a group share its bandwidth. Ask the "
      "vendor for a per-flow or per-port scheduling mode, or spread the senders evenly over the "
      "groups." },
};

/* Choices that do not read well as a word between others. */
static const struct {
    const char *key, *value, *clause;
} wordings[] = {
    { "np.limiter_scope", "qp", "limits CNPs for each QP apart" },
    { "np.limiter_scope", "source_ip", "makes all QPs of a sender share one CNP limiter" },
    { "np.limiter_scope", "port", "makes all QPs share one CNP limiter" },
    { "np.limiter_scope", "source_qpn",
      "makes senders with equal QP numbers share one CNP limiter" },
    { "np.cnp_on_nak", "yes", "sends a CNP with each NAK" },
    { "np.cnp_on_nak", "no", "sends no CNP with a NAK" },
    { "rp.limiter_scope", "qp", "slows each QP apart" },
    { "rp.limiter_scope", "dest_ip", "slows all QPs to one address together" },
    { "cp.scheduler", "fifo", "serves all senders from one queue" },
    { "cp.scheduler", "voq", "shares bandwidth by ingress group (VOQ) and not by sender" },
};

static const struct parameter *find(const char *key)
{
    static const struct parameter unknown = { "", "shows ", "", FIRMWARE };

    for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
        if (!strcmp(key, parameters[i].key))
            return &parameters[i];
    return &unknown;
}

struct phrase parameter_clause(const char *key, const json_t *entry)
{
    const struct parameter *parameter = find(key);
    struct phrase value = entry_phrase(entry), clause;

    snprintf(clause.text, sizeof(clause.text), "%s%.60s%s", parameter->before, value.text,
             parameter->after);
    for (size_t i = 0; i < ARRAY_SIZE(wordings); i++)
        if (!strcmp(key, wordings[i].key) && !strcmp(value.text, wordings[i].value))
            snprintf(clause.text, sizeof(clause.text), "%s", wordings[i].clause);
    return clause;
}

const char *parameter_next_step(const char *key)
{
    return find(key)->next;
}

json_t *parameter_harmless(const char *key, uint64_t link_bps)
{
    if (!strcmp(key, "cp.rate"))
        return number_json((double)link_bps);
    if (!strcmp(key, "np.cnp_capacity") || !strcmp(key, "rp.ets_latency"))
        return json_integer(0);
    return strcmp(key, "cp.scheduler") ? NULL : json_string("fifo");
}
