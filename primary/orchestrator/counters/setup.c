/* The rules for a NIC's set-up: its slot, congestion control, firmware and settings. */
#include <math.h>

#include "common/util/counts.h"
#include "common/util/text.h"
#include "primary/orchestrator/counters/judge.h"

#define CNPS_MIN 100

double nic_pcie_bps(const struct nic *nic)
{
    double transfers = nic_number(nic, SET_TRANSFERS);

    return 1e9 * transfers * nic_number(nic, SET_LANES) * (transfers < 8 ? 0.8 : 128.0 / 130);
}

static const char *pcie_text(const struct nic *nic, enum nic_setting lanes, enum nic_setting speed)
{
    double transfers = nic_number(nic, speed);
    const char *width = nic->settings[lanes] ? textf("x%s", nic->settings[lanes]) : "";

    if (!nic->settings[speed])
        return width;
    return text_join(width, " ",
                     textf("Gen%.0f (%g GT/s)",
                           transfers < 8 ? ceil(transfers / 2.5) : log2(transfers), transfers));
}

static bool is_under(const struct nic *nic, enum nic_setting now, enum nic_setting most)
{
    return nic->settings[now] && nic_number(nic, now) < nic_number(nic, most);
}

void judge_pcie(struct suspects *suspects)
{
    EACH_NIC (nic, suspects->nics) {
        double gbps = nic_pcie_bps(nic) / 1e9, port_gbps = nic_number(nic, SET_SPEED);
        const char *best = pcie_text(nic, SET_MAX_LANES, SET_MAX_TRANSFERS);
        bool degraded = is_under(nic, SET_LANES, SET_MAX_LANES) ||
                        is_under(nic, SET_TRANSFERS, SET_MAX_TRANSFERS);
        bool comparable = gbps > 0 && port_gbps > 0;

        if (!nic->settings[SET_LANES] && !nic->settings[SET_TRANSFERS])
            continue;
        note_judged(suspects, nic, RULE_PCIE);
        if (comparable ? gbps >= port_gbps : !degraded)
            continue;
        /* As each half of a card that sits in two slots does. */
        if (*best && !degraded && 2 * gbps >= port_gbps) {
            note_remark(
                suspects, "PCIe is slower than the port even at its best",
                textf(" on %s: %.0f Gb/s against %g.", nic_text(nic, true), gbps, port_gbps));
            continue;
        }
        note_suspect(
            suspects,
            (struct nic_suspect){
                nic, RULE_PCIE,
                textf("has PCIe at only %s", pcie_text(nic, SET_LANES, SET_TRANSFERS)),
                text_join(comparable
                              ? textf("That carries %.0f Gb/s, and its port runs at %g Gb/s.", gbps,
                                      port_gbps)
                              : "",
                          " ", *best ? textf("The card can do %s.", best) : ""),
                -gbps, .by_rdma = true });
    }
}

static void judge_unmarked_cnps(struct suspects *suspects, struct nic *nic)
{
    struct amount cnps = amount_of(nic, KIND(COUNT_CNPS_SENT), RECEIVED);
    struct amount marks = amount_like(nic, KIND(COUNT_MARKS), RECEIVED, cnps.grown);

    if (!cnps.largest || !marks.largest)
        return;
    note_judged(suspects, nic, RULE_UNMARKED_CNPS);
    /* A total of 32 bits may have wrapped, so only one that never moved can be trusted. */
    if (cnps.sum < CNPS_MIN || 2 * marks.sum > cnps.sum ||
        (marks.sum > 0 && !cnps.grown && cnps.sum > INT32_MAX))
        return;
    /* Marks that fell while the CNPs went on have wrapped, by an amount that is unknown. */
    if (marks.largest->resets > cnps.largest->resets)
        return;
    note_suspect(suspects,
                 (struct nic_suspect){
                     nic, RULE_UNMARKED_CNPS,
                     textf("sent %.0f CNPs with %s ECN marks", cnps.sum,
                           marks.sum > 0 ? textf("only %.0f", marks.sum) : "no"),
                     textf("%s %s ConnectX's slow restart sends such CNPs when packets are lost.",
                           amount_evidence(nic, KIND(COUNT_CNPS_SENT), RECEIVED),
                           amount_evidence(nic, KIND(COUNT_MARKS), RECEIVED)),
                     cnps.sum, .by_rdma = true });
}

static void judge_dcqcn(struct suspects *suspects, struct nic *nic)
{
    struct amount ignored = amount_of(nic, KIND(COUNT_CNPS_IGNORED), RECEIVED);
    struct amount handled = amount_like(nic, KIND(COUNT_CNPS_HANDLED), RECEIVED, ignored.grown);
    bool rp_off = text_is(nic->settings[SET_RP_PRIORITIES], "none");
    bool np_off = text_is(nic->settings[SET_NP_PRIORITIES], "none");

    if (ignored.largest || nic->settings[SET_RP_PRIORITIES] || nic->settings[SET_NP_PRIORITIES])
        note_judged(suspects, nic, RULE_DCQCN);
    if (rp_off || np_off)
        note_suspect(suspects,
                     (struct nic_suspect){ nic, RULE_DCQCN, "has DCQCN off on every priority",
                                           textf("Nothing is enabled under %s.",
                                                 !np_off   ? "ecn/roce_rp"
                                                 : !rp_off ? "ecn/roce_np"
                                                           : "ecn/roce_rp or ecn/roce_np"),
                                           .weight = INFINITY });
    else if (ignored.sum >= CNPS_MIN && ignored.sum > handled.sum)
        note_suspect(suspects, (struct nic_suspect){
                                   nic, RULE_DCQCN,
                                   textf("ignored %.0f CNPs, as if DCQCN were off", ignored.sum),
                                   amount_evidence(nic, KIND(COUNT_CNPS_IGNORED), RECEIVED),
                                   ignored.sum, .by_rdma = true });
}

void judge_congestion_control(struct suspects *suspects, bool dcqcn_expected)
{
    EACH_NIC (nic, suspects->nics) {
        judge_unmarked_cnps(suspects, nic);
        if (dcqcn_expected)
            judge_dcqcn(suspects, nic);
    }
}

/* Whether another rule has said so already. */
static bool is_told(const struct nic *nic, enum nic_setting setting)
{
    if (setting == SET_LANES || setting == SET_TRANSFERS)
        return is_suspected(nic, RULE_PCIE);
    return is_suspected(nic, RULE_DCQCN) && text_is(nic->settings[setting], "none") &&
           setting != SET_PFC;
}

static void judge_group_setting(struct suspects *suspects, const struct peer_group *group,
                                const void *context)
{
    enum nic_setting setting = *(const enum nic_setting *)context;
    enum rule_id rule = setting == SET_FIRMWARE ? RULE_FIRMWARE : RULE_SETTINGS;
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    const char *usual = NULL, *noun = setting_noun(setting);

    for (size_t i = 0; i < group->peer_count; i++) {
        const char *value = group->peers[i].nic->settings[setting];

        counts_add(counts, value);
        usual = counts_get(counts, value) > counts_get(counts, usual) ? value : usual;
    }
    for (size_t i = 0; group->peer_count > 1 && i < group->judged_count; i++) {
        struct nic *nic = group->judged[i].nic;
        const char *value = nic->settings[setting];

        note_judged(suspects, nic, rule);
        /* A host may have ports that nobody uses, so only one that others use is missed. */
        if (value == usual || is_told(nic, setting) ||
            (setting == SET_STATE && (!group->is_rail || text_is(value, "up"))))
            continue;
        if (2 * counts_get(counts, usual) <= group->peer_count ||
            3 * counts_get(counts, value) > group->peer_count)
            note_remark(
                suspects, textf("Like NICs differ in %s, ", noun),
                textf("too evenly to call one odd: %zu with %s, and %zu with %s, such as %s.",
                      counts_get(counts, usual), usual, counts_get(counts, value), value,
                      nic_text(nic, true)));
        else
            note_suspect(suspects,
                         (struct nic_suspect){
                             nic, rule,
                             textf("has %s %s, unlike its peers' %s", noun, value, usual),
                             textf("%zu of %zu like NICs have %s %s.", counts_get(counts, usual),
                                   group->peer_count, noun, usual),
                             -(double)setting, setting == SET_FIRMWARE, .stands_out = true });
    }
}

void judge_settings(struct suspects *suspects)
{
    for (enum nic_setting setting = SET_FIRMWARE; setting < NIC_SETTINGS; setting++) {
        g_autoptr(GArray) members = g_array_new(FALSE, FALSE, sizeof(struct peer));
        bool boards_known = true;

        EACH_NIC (nic, suspects->nics) {
            const char *const *own = nic->settings;
            const char *model = own[SET_BOARD] ? own[SET_BOARD] : own[SET_MODEL];
            /* An RDMA device and its interface may number one firmware in two ways. */
            struct peer member = { nic, .sort = 2 * (uintptr_t)(model ? model : own[SET_DRIVER]) +
                                                (nic->rdma == nic->name) };

            if (!own[setting] || (setting == SET_SPEED && text_is(own[SET_STATE], "down")))
                continue;
            boards_known &= model != NULL;
            g_array_append_val(members, member);
        }
        judge_among_peers(suspects, members, setting != SET_FIRMWARE || !boards_known,
                          judge_group_setting, &setting);
    }
}
