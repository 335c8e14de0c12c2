#include "common/config/parameters.h"

#include <assert.h>

#define DELAY_RANGE .max = (3600 * NS_PER_S)
#define PERIOD_RANGE .min = 1, .max = (3600 * NS_PER_S)
#define PARAM(member) FIELD(struct device_params, member)
#define WORDINGS(...) .choice_wordings = ((const char *const[]){ __VA_ARGS__ })

#define CHECK(key, whose, rule, breach) { key, .help = (rule) }, whose, .wording = (breach)

#define SWEPT_THE_QUEUE                                                                            \
    "swept one egress queue's depth with ECN-capable packets, and noted which were marked"
#define MEASURED_THE_CLIMB "lowered a QP's target rate with trains of CNPs, and measured its climb"

#define ASK_VENDOR "Repeat the run, and take its trace to the NIC's vendor."
#define RULE_OUT_LOSS "Run gate/quiet to rule out loss on the way back. " ASK_VENDOR
#define LOOK_FOR_SELECTIVE_REPEAT                                                                  \
    "See whether selective repeat or out-of-order placement is switched on in the NIC. If not, "   \
    "take the trace to its vendor."
#define CONFIRM_BY_RUN                                                                             \
    "Confirm it with the go-back-N scenarios of `anytest list`, which choose what is lost, and "   \
    "take the result to the NIC's vendor."

enum {
    COLLAPSE = 1 << SYMPTOM_COLLAPSE,
    UNFAIRNESS = 1 << SYMPTOM_UNFAIRNESS,
    LATENCY = 1 << SYMPTOM_LATENCY,
    PAUSE = 1 << SYMPTOM_PAUSE,
    SLOW = 1 << SYMPTOM_SLOW,
};

/* clang-format off */
const struct parameter parameters[PARAMETER_ROWS] = {
    [NP_CNP_INTERVAL] = {
        { "np.cnp_interval", KEY_TIME, PARAM(np.cnp_interval_ns), "4us", DELAY_RANGE,
          .help = "least gap between the CNPs of one limiter" },
        ROLE_NP, COLLAPSE | UNFAIRNESS | LATENCY | PAUSE, .of_cnps = true, "waits ", " between CNPs",
        .nic_file = "min_time_between_cnps", 1e3,
        .method = "sent the NIC a steady stream of packets marked CE, and timed the CNPs that "
                  "came back",
        .word_wording = "answers every CE mark with a CNP" },
    [NP_LIMITER_SCOPE] = {
        { "np.limiter_scope", KEY_CHOICE, PARAM(np.limiter_scope), "qp",
          CHOICES("qp", "source_ip", "port", "source_qpn"), .help = "who shares a CNP limiter" },
        ROLE_NP, COLLAPSE | UNFAIRNESS | PAUSE, .of_cnps = true,
        WORDINGS("limits CNPs for each QP apart", "makes all QPs of a sender share one CNP limiter",
                 "makes all QPs share one CNP limiter",
                 "makes senders with equal QP numbers share one CNP limiter"),
        .setting = "ROCE_CC_CNP_MODERATION",
        .method = "sent the NIC two CE marks back to back after each silence, on different QPs "
                  "and from different senders" },
    [NP_CNP_CAPACITY] = {
        { "np.cnp_capacity", KEY_FREQUENCY, PARAM(np.cnp_capacity), "unlimited", .min = 1,
          .max = NS_PER_S, .word = "unlimited", .help = "most CNPs a second, over all limiters" },
        ROLE_NP, COLLAPSE | UNFAIRNESS | PAUSE, HARMLESS_DEFAULT, .of_cnps = true,
        "sends no more CNPs than ",
        .remedy = "Under incast some senders will hear of congestion too late. Enable PFC or spread "
                  "the QPs over more NICs meanwhile, and take this run to the vendor.",
        .method = "marked every packet CE, first on one QP and then on more, and counted the "
                  "CNPs",
        .word_wording = "sends as many CNPs as its QPs' limiters allow" },
    [NP_CNP_ON_NAK] = {
        { "np.cnp_on_nak", KEY_FLAG, PARAM(np.cnp_on_nak), "false",
          .help = "whether a CNP accompanies each NAK" },
        ROLE_NP, COLLAPSE, WORDINGS("sends no CNP with a NAK", "sends a CNP with each NAK"),
        .setting = "roce_slow_restart_en",
        .method = "left gaps in a QP's PSNs, and marked no packet" },
    [NP_NAK_LATENCY] = {
        { "np.nak_latency", KEY_TIME, PARAM(np.nak_latency_ns), "2us", DELAY_RANGE,
          .help = "extra delay of a NAK over an ACK" },
        ROLE_NP, COLLAPSE | LATENCY, .wording = "takes ", " longer for a NAK than for an ACK",
        .method = "sent single packets, in order and beyond a gap, and timed the ACKs and the "
                  "NAKs",
        .word_wording = "sends a NAK as fast as an ACK" },
    [NP_DRAIN_RATE] = {
        { "np.drain_rate", KEY_RATE, PARAM(np.drain_rate_bps), "unlimited", KEY_RATE_RANGE,
          .word = "unlimited", .help = "the most that the receiver's host takes" },
        ROLE_NP, COLLAPSE | LATENCY | PAUSE | SLOW, HARMLESS_LINK_RATE,
        .wording = "takes data no faster than ",
        .remedy = "The host does not keep up with its link. Check the NIC's PCIe speed and width "
                  "(lspci -vv), ACS and IOMMU settings, and that the memory or GPU that receives is "
                  "close to the NIC.",
        .method = "sent the NIC a burst of WRITEs, and timed its ACKs",
        .word_wording = "takes data as fast as its link brings it" },
    [NP_REORDER_WINDOW] = {
        { "np.reorder_window", KEY_COUNT, PARAM(np.reorder_window), "0", .max = 65536,
          .help = "packets placed out of order without a NAK" },
        ROLE_NP, COLLAPSE | SLOW, .wording = "places up to ", " packets out of order",
        .setting = "out-of-order placement (adaptive routing)",
        .method = "held one packet back, and sent packets ever farther beyond it",
        .word_wording = "NAKs the first packet that comes early" },
    [RP_CONTROLLER] = {
        { "rp.controller", KEY_CHOICE, PARAM(rp.controller), "dcqcn",
          CHOICES("dcqcn", "rtt", "window", "none", "other"),
          .help = "the congestion controller; the model has no `other`" },
        ROLE_RP, COLLAPSE | UNFAIRNESS | LATENCY | PAUSE,
        WORDINGS("runs DCQCN", "slows down on delay", "keeps a window that marks cut",
                 "slows down on neither marks nor delay", "runs a controller of an unknown kind"),
        .setting = "USER_PROGRAMMABLE_CC, ROCE_CC_LEGACY_DCQCN and roce_rp/enable",
        .method = "delayed the ACKs of one QP, sent CNPs to others, and timed their packets" },
    [RP_TARGET_RTT] = {
        { "rp.target_rtt", KEY_TIME, PARAM(rp.target_rtt_ns), "20us", PERIOD_RANGE,
          .help = "delay above the least round trip at which an `rtt` controller slows" },
        ROLE_RP, COLLAPSE | LATENCY | PAUSE | SLOW, .wording = "slows down from an added delay of ",
        .setting = "the controller's target delay (register PPCC)",
        .method = "delayed one QP's ACKs step by step, and sent no CNP" },
    [RP_FIRST_CUT] = {
        { "rp.first_cut", KEY_RATIO, PARAM(rp.first_cut), "0.5",
          .help = "rate after one isolated CNP, over the rate before" },
        ROLE_RP, COLLAPSE | UNFAIRNESS | PAUSE, .of_cnps = true, "keeps ", " of its rate after one CNP",
        .setting = "rpg_gd and rpg_min_dec_fac",
        .method = "sent one CNP to a QP that filled the link, and timed its packets" },
    [RP_DECREASE_PERIOD] = {
        { "rp.decrease_period", KEY_TIME, PARAM(rp.decrease_period_ns), "4us", DELAY_RANGE,
          .help = "least gap between rate cuts" },
        ROLE_RP, COLLAPSE | PAUSE, .of_cnps = true, "waits ", " between rate cuts",
        .nic_file = "rate_reduce_monitor_period", 1e3,
        .method = "sent dense trains of CNPs of different lengths, and counted the cuts from "
                  "the rate that each left",
        .word_wording = "cuts its rate on every CNP" },
    [RP_ALPHA_HALF_LIFE] = {
        { "rp.alpha_half_life", KEY_TIME, PARAM(rp.alpha_half_life_ns), "142us", PERIOD_RANGE,
          .help = "time without a CNP in which the depth of a cut halves" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "forgets congestion with a half-life of ",
        .setting = "dce_tcp_g and dce_tcp_rtt",
        .method = "sent each QP a second CNP after a different wait, and measured the second "
                  "cut" },
    [RP_INCREASE_PERIOD] = {
        { "rp.increase_period", KEY_TIME, PARAM(rp.increase_period_ns), "300us", PERIOD_RANGE,
          .help = "time between recovery steps" },
        ROLE_RP, COLLAPSE | UNFAIRNESS, .of_cnps = true, "waits ", " between recovery steps",
        .nic_file = "rpg_time_reset", 1e3,
        .method = "cut a QP's rate deeply with CNPs, and timed its steps back up" },
    [RP_BYTE_RESET] = {
        { "rp.byte_reset", KEY_SIZE, PARAM(rp.byte_reset_bytes), "2MB", .min = 1,
          .max = KEY_SIZE_MAX_BYTES, .word = "off", .help = "bytes sent between recovery steps" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "sends ", " between recovery steps",
        .nic_file = "rpg_byte_reset", 64,
        .method = "cut a QP's rate with one CNP, and counted the bytes between its steps back "
                  "up",
        .word_wording = "recovers by its timer alone" },
    [RP_AI_RATE] = {
        { "rp.ai_rate", KEY_RATE, PARAM(rp.ai_rate_bps), "5Mbps", KEY_RATE_RANGE, .word = "none",
          .help = "additive increase of one step" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "raises its rate by ", " in each additive step",
        .nic_file = "rpg_ai_rate", 1e6,
        .method = MEASURED_THE_CLIMB,
        .word_wording = "has no additive increase" },
    [RP_HAI_RATE] = {
        { "rp.hai_rate", KEY_RATE, PARAM(rp.hai_rate_bps), "50Mbps", KEY_RATE_RANGE, .word = "none",
          .help = "hyper increase of one step" },
        ROLE_RP, COLLAPSE, .of_cnps = true, "raises its rate by ", " in each hyper step",
        .nic_file = "rpg_hai_rate", 1e6,
        .method = MEASURED_THE_CLIMB,
        .word_wording = "has no hyper increase" },
    [RP_MIN_RATE] = {
        { "rp.min_rate", KEY_RATE, PARAM(rp.min_rate_bps), "100Mbps", KEY_RATE_RANGE,
          .help = "lowest rate under sustained CNPs" },
        ROLE_RP, COLLAPSE | PAUSE, .of_cnps = true, "slows to a floor of ",
        .nic_file = "rpg_min_rate", 1e6,
        .method = "sent a QP CNPs without a break, until its rate settled" },
    [RP_CLAMP_TARGET] = {
        { "rp.clamp_target", KEY_FLAG, PARAM(rp.clamp_target), "false",
          .help = "whether each cut also lowers DCQCN's target rate" },
        ROLE_RP, COLLAPSE, .of_cnps = true,
        WORDINGS("keeps its target rate through a train of cuts",
                 "lowers its target rate with each cut"),
        .setting = "clamp_tgt_rate",
        .method = "sent a QP a train of CNPs, and measured how far its first step took it back "
                  "up" },
    [RP_LIMITER_SCOPE] = {
        { "rp.limiter_scope", KEY_CHOICE, PARAM(rp.limiter_scope), "qp", CHOICES("qp", "dest_ip"),
          .help = "who slows down together" },
        ROLE_RP, UNFAIRNESS, .of_cnps = true,
        WORDINGS("slows each QP apart", "slows all QPs to one address together"),
        .setting = "ROCE_CC_SHAPER_COALESCE",
        .method = "sent CNPs to one QP, and none to the NIC's other QPs" },
    [RP_NAK_REACTION] = {
        { "rp.nak_reaction", KEY_TIME, PARAM(rp.nak_reaction_ns), "3us", DELAY_RANGE,
          .help = "time from a NAK to the first resend" },
        ROLE_RP, COLLAPSE | LATENCY, .wording = "takes ", " to resend after a NAK",
        .method = "NAKed single packets, and timed each resend against the NIC's own ACKs",
        .word_wording = "resends as fast as it acknowledges" },
    [RP_ACK_TIMEOUT] = {
        { "rp.ack_timeout", KEY_TIME, PARAM(rp.ack_timeout_ns), "qp", PERIOD_RANGE, .word = "qp",
          .help = "silence before the first resend" },
        ROLE_RP, COLLAPSE | LATENCY, .wording = "resends after ", " of silence",
        .setting = "roce_adp_retrans_en",
        .method = "left the last packet of each QP unanswered, and timed the resends",
        .word_wording = "waits for as long as its QP is set to" },
    [RP_RECOVERY] = {
        { "rp.recovery", KEY_CHOICE, PARAM(rp.recovery), "go_back_n",
          CHOICES("go_back_n", "selective"), .help = "what is sent again after a loss" },
        ROLE_RP, COLLAPSE | SLOW,
        WORDINGS("resends all that followed a lost packet", "resends only the lost packet"),
        .setting = "RDMA_SELECTIVE_REPEAT_EN",
        .method = "dropped single packets in mid-stream, and NAKed them" },
    [RP_ETS_LATENCY] = {
        { "rp.ets_latency", KEY_TIME, PARAM(rp.ets_latency_ns), "0", DELAY_RANGE,
          .help = "mean delay that load in one class adds to a light one" },
        ROLE_RP, LATENCY, HARMLESS_DEFAULT, .wording = "delays a light class by ", " while another is busy",
        .remedy = "Give the latency-sensitive class strict priority on this NIC (mlnx_qos) and "
                  "measure again. If the delay stays, take this run to the vendor.",
        .method = "timed small messages in one class, first alone and then while the same NIC "
                  "filled the link in another",
        .word_wording = "holds a light class up for no more than a packet" },
    [RP_HEEDS_PAUSE] = {
        { "rp.heeds_pause", KEY_FLAG, PARAM(rp.heeds_pause), "true",
          .help = "whether the sender stops when its class is paused" },
        ROLE_RP, COLLAPSE | UNFAIRNESS | PAUSE, HARMLESS_DEFAULT,
        WORDINGS("goes on sending in a paused class", "stops when its class is paused"),
        .remedy = "Enable PFC on this NIC for the class's priority (mlnx_qos, or dcb pfc), and check "
                  "that the NIC and the switch map the DSCP to the same priority.",
        .method = "let two NICs send to one receiver until the switch paused them" },
    [CP_RATE] = {
        { "cp.rate", KEY_RATE, PARAM(cp.rate_bps), "100Gbps", KEY_RATE_RANGE,
          .help = "the switch's egress rate" },
        ROLE_CP, COLLAPSE | LATENCY | PAUSE | SLOW, HARMLESS_LINK_RATE, .wording = "forwards at ",
        .setting = "the port's speed and any shaper",
        .method = "overloaded one egress, and timed the packets that left it" },
    [CP_BUFFER] = {
        { "cp.buffer", KEY_SIZE, PARAM(cp.buffer_bytes), "4MB", .min = 1, .max = KEY_SIZE_MAX_BYTES,
          .help = "queue depth at the first drop" },
        ROLE_CP, COLLAPSE, .wording = "drops packets from a queue depth of ",
        .setting = "the buffer profile",
        .method = "filled one egress queue, and read its depth from each packet's delay" },
    [CP_KMIN] = {
        { "cp.kmin", KEY_SIZE, PARAM(cp.kmin_bytes), "150KB", .max = KEY_SIZE_MAX_BYTES,
          .help = "queue depth at which marking starts" },
        ROLE_CP, COLLAPSE | LATENCY | PAUSE, .wording = "starts marking at a queue depth of ",
        .setting = "the ECN minimum threshold",
        .method = SWEPT_THE_QUEUE,
        .word_wording = "marks from the first packet that queues" },
    [CP_KMAX] = {
        { "cp.kmax", KEY_SIZE, PARAM(cp.kmax_bytes), "1500KB", .max = KEY_SIZE_MAX_BYTES,
          .help = "queue depth above which every packet is marked" },
        ROLE_CP, COLLAPSE | LATENCY | PAUSE, .wording = "marks every packet from a queue depth of ",
        .setting = "the ECN maximum threshold",
        .method = SWEPT_THE_QUEUE },
    [CP_PMAX] = {
        { "cp.pmax", KEY_RATIO, PARAM(cp.pmax), "0.2", .help = "share of packets marked at kmax" },
        ROLE_CP, COLLAPSE | LATENCY | PAUSE, .wording = "marks with a probability of up to ",
        .setting = "the ECN marking probability",
        .method = SWEPT_THE_QUEUE },
    [CP_MARK_POINT] = {
        { "cp.mark_point", KEY_CHOICE, PARAM(cp.mark_point), "dequeue", CHOICES("enqueue", "dequeue"),
          .help = "when a packet is marked" },
        ROLE_CP, LATENCY, .wording = "marks packets on ", .setting = "the ECN marking mode",
        .method = "filled and drained a queue, so that packets found one depth and left another "
                  "behind" },
    [CP_SCHEDULER] = {
        { "cp.scheduler", KEY_CHOICE, PARAM(cp.scheduler), "fifo", CHOICES("fifo", "voq"),
          .help = "one queue, or equal shares for ingress groups that each mark on their own depth" },
        ROLE_CP, UNFAIRNESS, HARMLESS_DEFAULT,
        WORDINGS("serves all senders from one queue",
                 "shares bandwidth by ingress group (VOQ) and not by sender"),
        .remedy = "With a queue per ingress group, senders that share a group share its bandwidth. "
                  "Ask the vendor for a per-flow or per-port scheduling mode, or spread the senders "
                  "evenly over the groups.",
        .method = "overloaded one egress from one port, sent lightly from the others, and timed "
                  "every packet" },
    [CP_XOFF] = {
        { "cp.xoff", KEY_SIZE, PARAM(cp.xoff_bytes), "auto", .min = 1, .max = KEY_SIZE_MAX_BYTES,
          .word = "auto", .help = "bytes queued from one ingress at which the switch pauses it" },
        ROLE_CP, UNFAIRNESS | LATENCY | PAUSE, .wording = "pauses a sender that has queued ",
        .setting = "the lossless class's XOFF threshold",
        .method = "queued a known depth from each of its ports, and read the ports' pause "
                  "counters" },
    [CP_HEADROOM] = {
        { "cp.headroom", KEY_SIZE, PARAM(cp.headroom_bytes), "enough", .max = KEY_SIZE_MAX_BYTES,
          .word = "enough", .word_value = HEADROOM_ENOUGH_BYTES,
          .help = "bytes that the switch still takes after XOFF, before it drops" },
        ROLE_CP, COLLAPSE, HARMLESS_DEFAULT, .wording = "drops in a lossless class, ", " after XOFF",
        .remedy = "Raise the port's headroom for this class above the link's rate times its round "
                  "trip, plus two packets. Most switches derive it from the cable length and MTU "
                  "that they are given, so check those.",
        .method = "ran one of its ports into a pause at full speed",
        .word_wording = "has room for all that a paused sender has on the way" },

    /* CHECK(key, role, the rule, what a device does that breaks the rule) */
    [NP_SENDS_CNP] = {
        CHECK("np.sends_cnp", ROLE_NP, "CE marks draw CNPs", "sends no CNP in answer to CE marks"),
        .remedy = "Check that ECN is enabled on the receiver for this priority, and that nothing "
                  "on the path clears the ECN bits or drops the CNPs' class (DSCP 48 by "
                  "default). Soft-RoCE has no congestion control, so it always behaves this way." },
    [RP_HEEDS_CNP] = {
        CHECK("rp.heeds_cnp", ROLE_RP, "CNPs slow the sender down", "does not slow down on CNPs"),
        .remedy = "Check that congestion control is enabled on the sender for this priority, "
                  "that its least rate is below the load, and that nothing on the path drops the "
                  "CNPs' class (DSCP 48 by default). Soft-RoCE has no congestion control, so it "
                  "always behaves this way." },
    [RP_DCQCN] = {
        CHECK("rp.dcqcn", ROLE_RP, "the sender behaves like DCQCN",
              "slows down on CNPs, but not like DCQCN"),
        .remedy = "Check which congestion control the NIC runs; on ConnectX, see "
                  "USER_PROGRAMMABLE_CC and ROCE_CC_LEGACY_DCQCN in mlxconfig. If another "
                  "controller is intended, DCQCN's settings do not apply." },
    [RP_USES_IDLE_BANDWIDTH] = {
        CHECK("rp.uses_idle_bandwidth", ROLE_RP, "a class takes what others leave idle",
              "holds a class back although the link is idle"),
        .remedy = "Check the class's rate limit and ETS weight (mlnx_qos, or dcb ets and dcb "
                  "maxrate). Repeat with --set flows.qps=4, in case one QP cannot fill the link." },
    [RP_ISOLATES_LOSS] = {
        CHECK("rp.isolates_loss", ROLE_RP, "a QP is not held up by its neighbours' losses",
              "holds up a QP that loses nothing while its neighbours do"),
        .remedy = "Its QPs share a slow path for recovery. Vary the neighbours' number and verb "
                  "to find where it begins, and look for newer firmware." },
    [CP_MARKING] = {
        CHECK("cp.marking", ROLE_CP, "the switch marks before it drops",
              "drops without marking first"),
        .remedy = "Check that ECN is on for this class, with thresholds below its buffer." },
    [CP_ECN_FIELD] = {
        CHECK("cp.ecn_field", ROLE_CP, "the switch only turns ECT into CE",
              "changes the ECN field"),
        .remedy = "Look for a QoS policy or a tunnel that rewrites the whole ToS byte." },

    [NP_ANSWERS_REQUESTS] = {
        CHECK("np.answers_requests", ROLE_NP,
              "every AckReq and READ is answered, alone or with a later one",
              "leaves valid requests unanswered, or refuses them"),
        .remedy = RULE_OUT_LOSS, .untested = "no request that asks for an answer was accepted" },
    [NP_NAKS_GAP] = {
        CHECK("np.naks_gap", ROLE_NP, "a gap in PSNs draws a NAK",
              "sends no NAK for a gap in PSNs"),
        .remedy = RULE_OUT_LOSS, .untested = "no gap in PSNs was seen", .causes = COLLAPSE },
    [NP_NAK_NAMES_GAP] = {
        CHECK("np.nak_names_gap", ROLE_NP, "a NAK names the first missing PSN",
              "names the wrong PSN in its NAKs"),
        .remedy = ASK_VENDOR, .untested = "no sequence NAK came" },
    [NP_NAKS_ONCE] = {
        CHECK("np.naks_once", ROLE_NP, "a gap draws one NAK and then silence",
              "sends more than one NAK for one gap"),
        .remedy = "Each further NAK makes the sender go back again. " ASK_VENDOR,
        .untested = "no further packet followed the one that revealed a gap" },
    [NP_ACKS_IN_ORDER] = {
        CHECK("np.acks_in_order", ROLE_NP, "nothing beyond a lost packet is acknowledged",
              "acknowledges packets beyond one that it lacks"),
        .remedy = LOOK_FOR_SELECTIVE_REPEAT, .untested = "no packet was dropped" },
    [NP_NAKS_REORDERING] = {
        CHECK("np.naks_reordering", ROLE_NP, "a packet that overtakes another is refused",
              "accepts packets out of order"),
        .remedy = LOOK_FOR_SELECTIVE_REPEAT, .untested = "no packet was reordered" },
    [NP_DROPS_BAD_ICRC] = {
        CHECK("np.drops_bad_icrc", ROLE_NP, "a packet with a bad ICRC counts as lost",
              "accepts packets with a bad ICRC"),
        .remedy = "Corrupt data can reach memory. See whether ICRC checking is switched off in "
                  "the NIC.",
        .untested = "no packet was corrupted" },
    [NP_ACKS_DUPLICATES] = {
        CHECK("np.acks_duplicates", ROLE_NP, "a duplicate is acknowledged again",
              "does not acknowledge duplicates"),
        .remedy = "One lost ACK can then end a connection. " ASK_VENDOR,
        .untested = "no duplicate WRITE or SEND drew an ACK of its own" },
    [NP_REPLAYS_READS] = {
        CHECK("np.replays_reads", ROLE_NP, "a duplicate READ is served again",
              "does not serve a READ again"),
        .remedy = "One lost response can then end a connection. " ASK_VENDOR,
        .untested = "no READ was asked for twice" },
    [NP_WRAPS_PSN] = {
        CHECK("np.wraps_psn", ROLE_NP, "PSN 0 follows PSN 16777215", "stops where PSNs wrap"),
        .remedy = ASK_VENDOR, .untested = "no QP's PSNs wrapped" },
    [NP_RNR_CODE_AS_SET] = {
        CHECK("np.rnr_code_as_set", ROLE_NP, "an RNR NAK carries the QP's timer code",
              "asks for another RNR wait than its QP was given"),
        .remedy = "Code 0 means 655 ms. See whether the driver overrides min_rnr_timer.",
        .untested = "no RNR NAK came" },

    [RP_HEEDS_NAK] = {
        CHECK("rp.heeds_nak", ROLE_RP, "a NAK draws a resend before the timeout would",
              "does not resend when it gets a NAK"),
        .remedy = "Every loss then costs a whole ACK timeout. " ASK_VENDOR,
        .untested = "no sequence NAK was sent" },
    [RP_RESUMES_AT_NAK] = {
        CHECK("rp.resumes_at_nak", ROLE_RP, "the resend starts at the NAKed PSN",
              "resumes at another PSN than the NAKed"),
        .remedy = "Going back too far can keep a long message from ever completing under steady "
                  "loss. Look for newer firmware.",
        .untested = "no sequence NAK drew a resend", .causes = COLLAPSE },
    [RP_REREADS_REMAINDER] = {
        CHECK("rp.rereads_remainder", ROLE_RP,
              "a READ is asked for again from its first missing response to its end",
              "asks for the wrong part of a READ after a loss"),
        .remedy = ASK_VENDOR, .untested = "no READ response was lost" },
    [RP_RESENDS_ALL] = {
        CHECK("rp.resends_all", ROLE_RP, "all that followed a lost packet is sent again",
              "skips packets when it resends"),
        .remedy = "See whether selective repeat is switched on in this NIC but not in its peers.",
        .untested = "no more than one packet had to be resent at a time" },
    [RP_RESENDS_ON_TIMEOUT] = {
        CHECK("rp.resends_on_timeout", ROLE_RP, "a timeout resends the first missing packet",
              "skips a missing packet after a timeout"),
        .remedy = ASK_VENDOR, .untested = "no timeout was seen" },
    [RP_RECOVERS_LOST_RESEND] = {
        CHECK("rp.recovers_lost_resend", ROLE_RP, "a lost resend is sent once more",
              "skips a packet whose resend was lost"),
        .remedy = ASK_VENDOR, .untested = "no resend was lost and sent again" },
    [RP_USES_ALL_RETRIES] = {
        CHECK("rp.uses_all_retries", ROLE_RP, "a QP fails only after all its retries",
              "gives up before its retries are used"),
        .remedy = "See whether the driver or the firmware overrides retry_cnt.",
        .untested = "no QP ran out of retries" },
    [RP_WAITS_OUT_RNR] = {
        CHECK("rp.waits_out_rnr", ROLE_RP, "the wait that an RNR NAK asks for is kept",
              "resends sooner than an RNR NAK allows"),
        .remedy = ASK_VENDOR, .untested = "no RNR NAK drew a resend" },

    [NP_RNR_STALL] = {
        CHECK("np.rnr_stall", ROLE_NP, "RNR waits are short", "stalls its sender with RNR NAKs"),
        .remedy = "The receiving application has no receive posted when SENDs arrive: post more, "
                  "and sooner. Set the QP's min_rnr_timer to a short wait, such as code 12 (0.64 "
                  "ms)." },
    [NP_FATAL_NAK] = {
        CHECK("np.fatal_nak", ROLE_NP, "no NAK puts a QP into error", "refuses a request"),
        .remedy = "Check the application's keys, addresses, lengths and access rights, and that "
                  "both ends use one MTU. The fabric is not at fault." },
    [NP_GO_BACK_N] = {
        CHECK("np.go_back_n", ROLE_NP, "a gap draws one NAK", "breaks go-back-N"),
        .remedy = CONFIRM_BY_RUN },
    [RP_GO_BACK_N] = {
        CHECK("rp.go_back_n", ROLE_RP, "a NAK draws a resend from its PSN", "breaks go-back-N"),
        .remedy = CONFIRM_BY_RUN },
    [RP_RESEND_LADDER] = {
        CHECK("rp.resend_ladder", ROLE_RP, "timeouts in a row are equally long",
              "resends at doubling waits, whatever the QP's timeout"),
        .remedy = "The NIC runs adaptive retransmission (roce_adp_retrans_en on ConnectX), so "
                  "its first resends can come much sooner than the application set. Turn it off "
                  "to keep that timeout." },
    [PATH_HOP_LIMIT] = {
        CHECK("path.hop_limit", ROLE_PATH, "requests can pass a router",
              "gets requests with a hop limit of 1, and returns no reply"),
        .remedy = "Set hop_limit in the QP's address vector to 64 or more." },
    [PATH_MTU] = {
        CHECK("path.mtu", ROLE_PATH, "full packets pass",
              "passes small packets but not large ones"),
        .remedy = "Compare the QP's path MTU with the MTU of every port on the way." },
    [PATH_UNANSWERED] = {
        CHECK("path.unanswered", ROLE_PATH, "resends are answered",
              "leaves repeated resends unanswered"),
        .remedy = "Check that the responder's QP still exists, and the routes and filters both "
                  "ways. A capture at the responder shows which direction fails." },
    [PATH_ICRC] = {
        CHECK("path.icrc", ROLE_PATH, "frames arrive intact", "damages frames"),
        .remedy = "Check the error counters of the links and switches before the capture point, "
                  "and anything that rewrites addresses or ports." },
    [PATH_PAUSE_STORM] = {
        CHECK("path.pause_storm", ROLE_PATH, "a paused priority is soon resumed",
              "holds a priority in a pause storm"),
        .remedy = "Find the port with this MAC address. If it is a NIC's, its host has stopped "
                  "taking packets; if a switch's, follow the pauses downstream. A PFC watchdog "
                  "on the switch limits the damage." },
    [NP_BACKPRESSURE] = {
        CHECK("np.backpressure", ROLE_NP, "a receiver seldom pauses its link",
              "holds its own traffic back with pauses"),
        .remedy = "The host does not keep up with its link. Check the NIC's PCIe speed and width, "
                  "and that the memory or GPU that receives is close to the NIC.",
        .causes = PAUSE | SLOW },
    [PATH_PAUSED] = {
        CHECK("path.paused", ROLE_PATH, "marks slow a sender before pauses hold it",
              "holds a sender with pauses, and no mark slows it"),
        .remedy = "Follow the pauses downstream to the congested port or slow receiver. Check that "
                  "ECN is on there, with thresholds below XOFF.",
        .causes = PAUSE | SLOW },
    [PATH_GLOBAL_PAUSE] = {
        CHECK("path.global_pause", ROLE_PATH, "a pause stops one class",
              "stops every class with 802.3x pauses"),
        .remedy = "Turn global pause off at both ends of the link (ethtool -A), and use PFC.",
        .causes = PAUSE | LATENCY },
    [PATH_DEADLOCK] = {
        CHECK("path.deadlock", ROLE_PATH, "the ends of a link do not hold each other",
              "has a link whose ends hold each other with pauses"),
        .remedy = "Look for a routing loop or a cyclic buffer dependency, and enable the switch's "
                  "PFC watchdog.",
        .causes = PAUSE | COLLAPSE },
    [PATH_LOSS] = {
        CHECK("path.loss", ROLE_PATH, "the network loses no packet", "loses packets"),
        .remedy = "Read the FCS, FEC and discard counters of each port on the way.",
        .causes = COLLAPSE | SLOW },
    [PATH_OUTAGE] = {
        CHECK("path.outage", ROLE_PATH, "packets keep passing", "passes nothing for a time"),
        .remedy = "Look in the hosts' and switches' logs for a link flap or a route change then." },
    [PATH_REORDERING] = {
        CHECK("path.reordering", ROLE_PATH, "reordering costs no resend",
              "reorders packets, which causes NAKs and resends"),
        .remedy = "Turn packet spraying off for this class, or turn out-of-order placement on in "
                  "the NICs.",
        .causes = COLLAPSE | SLOW },
    [PATH_SLOW_FLOW] = {
        CHECK("path.slow_flow", ROLE_PATH, "like connections run alike",
              "carries a connection much slower than its like"),
        .remedy = "Look for a link that it shares with others through ECMP, or that runs below its "
                  "speed. Another UDP source port takes another path.",
        .causes = UNFAIRNESS | SLOW },
    [RP_PSN_MISUSE] = {
        CHECK("rp.psn_misuse", ROLE_RP, "each new packet takes the next PSN",
              "reuses or skips PSNs"),
        .remedy = "Take the capture to the vendor of the NIC or its driver." },
};
/* clang-format on */
static_assert(PARAMETER_COUNT <= 64, "declared.stated has a bit for each parameter");
