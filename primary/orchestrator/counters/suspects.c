#include "common/util/sort.h"
#include "primary/orchestrator/counters/judge.h"

#define BIT(rule) (1U << RULE_##rule)
#define SIGNS_OF_LOSS (BIT(SEQUENCE) | BIT(TIMEOUTS) | BIT(UNMARKED_CNPS))

/* clang-format off */
const struct rule rules[RULES] = {
    [RULE_PCIE] = { "PCIe", "host.pcie", .in_many = "have too slow a PCIe link",
        .needs = "PCIe link speed or width",
        .explains = BIT(PAUSING) | BIT(DISCARDS),
        "Compare LnkSta with LnkCap in `lspci -vv`. Reseat the card, or move it to a full slot." },
    [RULE_FLAPS] = { "flaps", NULL, PATH_OUTAGE, "flap", "count of link-downs",
        BIT(LINK_ERRORS) | SIGNS_OF_LOSS,
        "Look for the times in `dmesg` and the switch's log. Unless somebody worked on that link, "
        "clean or swap its cable and optics." },
    [RULE_LINK_ERRORS] = { "errors", NULL, PATH_LOSS, "count CRC or symbol errors",
        "count of CRC or symbol errors", BIT(ICRC) | SIGNS_OF_LOSS,
        "Read the link's FEC and light levels (`mlxlink`, `ethtool -m`), then clean or swap its "
        "cable and optics. A cut-through switch also passes on what an earlier link damaged." },
    [RULE_ICRC] = { "ICRC", NULL, PATH_ICRC, "receive packets with a bad ICRC",
        "count of bad ICRCs", SIGNS_OF_LOSS,
        "Look for a switch that damages or rewrites packets on their way to it." },
    [RULE_CLASS] = { "class", "path.lossless_class",
        .in_many = "carry RoCE outside the lossless class", .needs = "traffic by priority",
        .explains = BIT(DISCARDS) | SIGNS_OF_LOSS,
        "Check the application's traffic class (NCCL_IB_TC, UCX_IB_TRAFFIC_CLASS), that the NIC and "
        "the switch trust DSCP, and that both have PFC on for the priority that it maps to." },
    [RULE_PAUSING] = { "pausing", NULL, NP_BACKPRESSURE, "pause their switches",
        "count of pauses sent", BIT(DISCARDS),
        "Its host may take data too slowly: check PCIe, the IOMMU, relaxed ordering and the NUMA "
        "node of its memory." },
    [RULE_PAUSED] = { "paused", NULL, PATH_PAUSED, "are paused by their switches",
        "count of pauses received", 0,
        "It may be only a victim. Follow the pauses to the congested port or slow receiver, and "
        "check that ECN marks there before PFC acts." },
    [RULE_DISCARDS] = { "discards", NULL, PATH_LOSS, "discard packets at their own ports",
        "count of discards", SIGNS_OF_LOSS,
        "Check that PFC is on for RoCE's priority at both ends of its link, and the NIC's buffer "
        "and cable length in `mlnx_qos`." },
    [RULE_SEQUENCE] = { "sequence", NULL, PATH_LOSS, "count sequence errors",
        "count of sequence errors", SIGNS_OF_LOSS,
        "Packets are lost or reordered somewhere between it and the NICs that it talks to. "
        "`anytest scan` tells a NIC from a leaf or an uplink." },
    [RULE_TIMEOUTS] = { "timeouts", NULL, PATH_LOSS, "count ACK timeouts",
        "count of ACK timeouts", BIT(UNMARKED_CNPS),
        "Its packets or their ACKs are lost or held up, or the far end is gone. `anytest scan` "
        "tells a NIC from a leaf or an uplink." },
    [RULE_UNMARKED_CNPS] = { "CNPs", NULL, NP_CNP_ON_NAK, "send CNPs with no ECN marks",
        "counts of both CNPs and ECN marks", 0,
        "Take these CNPs for loss, and not for congestion control at work. Check that the switch "
        "marks RoCE's class before it drops." },
    [RULE_DCQCN] = { "congestion", NULL, RP_HEEDS_CNP, "have DCQCN off or ignore CNPs",
        "DCQCN switch or count of ignored CNPs", 0,
        "Write 1 to ecn/roce_rp/enable/PRIORITY and ecn/roce_np/enable/PRIORITY in the interface's "
        "sysfs folder. If it is off on purpose, say so with declared.rp.controller." },
    [RULE_BOND] = { "bond", "path.bond_balance", .in_many = "are lopsided bonds",
        .needs = "bond with its members' traffic",
        .remedy = "Check that every member is up, that both ends hash on UDP ports (layer3+4), "
                  "and that the application has several QPs with different source ports." },
    [RULE_FIRMWARE] = { "firmware", "host.firmware", .in_many = "have firmware unlike the others'",
        .needs = "firmware versions of like NICs",
        .remedy = "Level them, unless that is the test: congestion control differs between versions." },
    [RULE_SETTINGS] = { "settings", "host.settings", .in_many = "have settings unlike the others'",
        .needs = "settings of like NICs",
        .remedy = "Set it as its peers are set, unless it is meant to differ." },
};
/* clang-format on */

static int worst_first(const void *a, const void *b)
{
    const struct nic_suspect *one = a, *other = b;

    if (one->common != other->common)
        return one->common ? 1 : -1;
    if (one->rule != other->rule)
        return one->rule < other->rule ? -1 : 1;
    if (one->weight != other->weight)
        return one->weight > other->weight ? -1 : 1;
    return COMPARE(one->nic->index, other->nic->index);
}

static int by_nic(const void *a, const void *b)
{
    const struct nic_suspect *one = a, *other = b;

    if (one->nic != other->nic)
        return COMPARE(one->nic->index, other->nic->index);
    return one->rule != other->rule ? (int)one->rule - (int)other->rule : worst_first(a, b);
}

static void mark_common(struct suspects *suspects)
{
    size_t counts[RULES] = { 0 };

    EACH_SUSPECT (suspect, suspects)
        counts[suspect->rule] += !suspect->stands_out;
    EACH_SUSPECT (suspect, suspects)
        suspect->common = !suspect->stands_out && counts[suspect->rule] >= PEERS_MIN &&
                          2 * counts[suspect->rule] > suspects->judged[suspect->rule];
}

static bool explains(const struct nic_suspect *cause, const struct nic_suspect *effect)
{
    return cause->nic == effect->nic && (!cause->common || effect->common) &&
           (rules[cause->rule].explains & 1U << effect->rule ||
            text_is(rule_key(cause->rule), rule_key(effect->rule)));
}

/* An interface and an RDMA device of one host that say the very same are one NIC. */
static bool repeats(const struct nic_suspect *one, const struct nic_suspect *other)
{
    return one->rule == other->rule && text_is(one->summary, other->summary) &&
           (one->nic->rdma ? !other->nic->rdma && one->nic->rdma == one->nic->name
                           : other->nic->rdma == other->nic->name);
}

/* One fault is one finding. */
static void fold(struct suspects *suspects)
{
    struct nic_suspect *all = (struct nic_suspect *)suspects->list->data;
    guint kept = 0, of_host = 0;

    g_array_sort(suspects->list, by_nic);
    for (guint i = 0; i < suspects->list->len; i++) {
        struct nic_suspect next = all[i], *cause;
        const struct nic_suspect *before =
            kept && all[kept - 1].nic == next.nic ? &all[kept - 1] : NULL;

        if (kept && all[kept - 1].nic->host != next.nic->host)
            of_host = kept;
        next.by_rdma = before ? before->by_rdma : next.by_rdma;
        for (cause = all + of_host; cause < all + kept; cause++)
            if (explains(cause, &next) ||
                (repeats(cause, &next) && !strstr(cause->evidence, " too.")))
                break;
        if (cause < all + kept && !cause->context)
            cause->context = next.context;
        if (cause == all + kept)
            all[kept++] = next;
        else if (cause->nic != next.nic)
            cause->evidence = textf("%s %s shows it too.", cause->evidence, next.nic->name);
        else
            cause->evidence =
                textf("%s It also %s: %s", cause->evidence, next.summary, next.evidence);
    }
    g_array_set_size(suspects->list, kept);
}

void suspects_find(struct suspects *suspects, const struct census *census,
                   const struct declared *declared)
{
    struct value controller =
        declared ? parameter_declared(&parameters[RP_CONTROLLER], declared) : (struct value){ 0 };

    *suspects = (struct suspects){ .nics = census->list,
                                   .list = g_array_new(FALSE, FALSE, sizeof(struct nic_suspect)) };
    EACH_NIC (nic, census->list)
        nic->judged = nic->unsettled = nic->suspected = 0;
    judge_pcie(suspects);
    judge_counts(suspects);
    judge_classes(suspects);
    judge_congestion_control(suspects, !controller.kind || text_is(controller.choice, "dcqcn"));
    judge_bonds(suspects);
    judge_settings(suspects);
    mark_common(suspects);
    fold(suspects);
    EACH_SUSPECT (suspect, suspects) {
        if (!suspect->device)
            suspect->device = nic_text(suspect->nic, suspect->by_rdma);
        if (suspect->context)
            suspect->evidence = textf("%s%s", suspect->evidence, suspect->context);
    }
    g_array_sort(suspects->list, worst_first);
}

void suspects_close(struct suspects *suspects)
{
    g_clear_pointer(&suspects->list, g_array_unref);
}
