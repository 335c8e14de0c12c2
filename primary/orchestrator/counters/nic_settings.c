/* A NIC's settings, from the ways in which sysfs, ethtool and node_exporter spell them. */
#include <stdlib.h>

#include "common/util/base.h"
#include "common/util/list.h"
#include "primary/orchestrator/counters/census.h"

#define ENABLE "enable/"
#define GBPS_OF_BYTES 8e-9

static const struct spelling {
    const char *name;
    enum nic_setting setting;
    double scale; /* of a number; 0 for a text */
} spellings[] = {
    /* The first name of each is what findings call it. */
    { "firmware", SET_FIRMWARE, 0 },
    { "fw_ver", SET_FIRMWARE, 0 },
    { "firmware-version", SET_FIRMWARE, 0 },
    { "firmware_version", SET_FIRMWARE, 0 },
    { "board", SET_BOARD, 0 },
    { "board_id", SET_BOARD, 0 },
    { "hardware", SET_MODEL, 0 },
    { "hca_type", SET_MODEL, 0 },
    { "driver", SET_DRIVER, 0 },
    { "driver_version", SET_DRIVER_VERSION, 0 },
    { "version", SET_DRIVER_VERSION, 0 },
    { "address", SET_MAC, 0 },
    { "roce_address", SET_ADDRESS, 0 },
    { "bus-info", SET_PCI, 0 },
    { "bus_info", SET_PCI, 0 },
    { "netdev", SET_NETDEV, 0 },
    { "master", SET_BOND, 0 },
    { "bonding/slaves", SET_BOND, 0 },
    { "bonding/mode", SET_BOND_MODE, 0 },
    { "bonded_rdma", SET_BONDED_RDMA, 0 },
    { "link state", SET_STATE, 0 },
    { "state", SET_STATE, 0 },
    { "operstate", SET_STATE, 0 },
    { "Link detected", SET_STATE, 0 },
    { "MII Status", SET_STATE, 0 },
    { "node_infiniband_state_id", SET_STATE, 0 },
    { "speed in Gb/s", SET_SPEED, 1 },
    { "speed", SET_SPEED, 1e-3 },
    { "Speed", SET_SPEED, 1e-3 },
    { "rate", SET_SPEED, 1 },
    { "node_network_speed_bytes", SET_SPEED, GBPS_OF_BYTES },
    { "node_infiniband_rate_bytes_per_second", SET_SPEED, GBPS_OF_BYTES },
    { "MTU", SET_MTU, 1 },
    { "mtu", SET_MTU, 1 },
    { "node_network_mtu_bytes", SET_MTU, 1 },
    { "PCIe lanes", SET_LANES, 1 },
    { "current_link_width", SET_LANES, 1 },
    { "max_link_width", SET_MAX_LANES, 1 },
    { "PCIe speed in GT/s", SET_TRANSFERS, 1 },
    { "current_link_speed", SET_TRANSFERS, 1 },
    { "max_link_speed", SET_MAX_TRANSFERS, 1 },
    { "trust", SET_TRUST, 0 },
    { "Priority trust state", SET_TRUST, 0 },
    { "traffic_class", SET_TRAFFIC_CLASS, 0 },
    { "PFC priorities", SET_PFC, 0 },
    { "np_priorities", SET_NP_PRIORITIES, 0 },
    { "rp_priorities", SET_RP_PRIORITIES, 0 },
};

static const char *const dcqcn_names[DCQCN_SETTINGS] = {
    "min_time_between_cnps",
    "cnp_dscp",
    "cnp_802p_prio",
    "cnp_prio_mode",
    "clamp_tgt_rate",
    "clamp_tgt_rate_after_time_inc",
    "rpg_time_reset",
    "rpg_byte_reset",
    "rpg_threshold",
    "rpg_ai_rate",
    "rpg_hai_rate",
    "rpg_max_rate",
    "rpg_min_rate",
    "rpg_min_dec_fac",
    "rpg_gd",
    "dce_tcp_g",
    "dce_tcp_rtt",
    "initial_alpha_value",
    "rate_reduce_monitor_period",
    "rate_to_set_on_first_cnp",
};

static const struct spelling *spelling_of(const char *name)
{
    static struct spelling dcqcn[DCQCN_SETTINGS];
    static GHashTable *names;

    if (!names) {
        names = g_hash_table_new(g_str_hash, g_str_equal);
        for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
            g_hash_table_insert(names, (void *)spellings[i].name, (void *)&spellings[i]);
        for (unsigned i = 0; i < DCQCN_SETTINGS; i++) {
            dcqcn[i] = (struct spelling){ dcqcn_names[i], SET_DCQCN + i, 0 };
            g_hash_table_insert(names, (void *)dcqcn_names[i], &dcqcn[i]);
        }
    }
    return g_hash_table_lookup(names, name);
}

/* The vendor's driver has a file for each priority, such as roce_rp/enable/3. */
static bool is_switch(const char *name)
{
    return (g_str_has_prefix(name, "roce_np/" ENABLE) ||
            g_str_has_prefix(name, "roce_rp/" ENABLE)) &&
           strlen(name) == strlen("roce_np/" ENABLE "0") &&
           strchr("01234567", name[strlen(name) - 1]);
}

bool setting_is_known(const char *name)
{
    return spelling_of(name) || (*name == 'r' && is_switch(name));
}

const char *setting_noun(enum nic_setting setting)
{
    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        if (spellings[i].setting == setting)
            return spellings[i].name;
    return dcqcn_names[setting - SET_DCQCN];
}

double nic_number(const struct nic *nic, enum nic_setting setting)
{
    return nic->settings[setting] ? g_ascii_strtod(nic->settings[setting], NULL) : 0;
}

unsigned nic_priorities(const struct nic *nic, enum nic_setting setting)
{
    unsigned bits = 0;

    for (const char *at = nic->settings[setting]; at && *at; at++)
        bits |= *at >= '0' && *at <= '7' ? 1U << (*at - '0') : 0;
    return bits;
}

static void take_switch(struct nic *nic, const char *name, bool on)
{
    enum nic_setting setting = strstr(name, "_np") ? SET_NP_PRIORITIES : SET_RP_PRIORITIES;
    unsigned bit = 1U << (name[strlen(name) - 1] - '0');
    unsigned bits = on ? nic_priorities(nic, setting) | bit : nic_priorities(nic, setting) & ~bit;
    g_autoptr(GString) list = g_string_new(NULL);

    for (; bits; bits &= bits - 1)
        g_string_append_printf(list, "%s%d", list->len ? "," : "", __builtin_ctz(bits));
    nic->settings[setting] = g_intern_string(list->len ? list->str : "none");
}

/* ethtool gives the board with the version: "22.39.1002 (MT_0000000359)". */
static const char *take_board(struct nic *nic, const char *firmware)
{
    const char *bracket = strstr(firmware, " (");

    if (!bracket)
        return firmware;
    nic->settings[SET_BOARD] =
        g_intern_string(textf("%.*s", (int)strcspn(bracket + 2, ")"), bracket + 2));
    return textf("%.*s", (int)(bracket - firmware), firmware);
}

static const char *state_of(const char *value)
{
    static const char *const up[] = { "up", "yes", "4", "4: ACTIVE", "ACTIVE", NULL };
    static const char *const down[] = { "down", "no", "1", "1: DOWN", "DOWN", NULL };

    return g_strv_contains(up, value) ? "up" : g_strv_contains(down, value) ? "down" : "";
}

bool setting_take(struct nic *nic, const char *name, const char *value)
{
    const struct spelling *row = spelling_of(name);
    char number[G_ASCII_DTOSTR_BUF_SIZE];

    if (!row && is_switch(name))
        take_switch(nic, name, !text_is(value, "0"));
    if (!row)
        return is_switch(name);

    double scaled = row->scale * g_ascii_strtod(value, NULL);

    /* A link that is down has the speed -1 or "Unknown". */
    if (row->scale > 0)
        value =
            scaled > 0 && scaled < 1e6 ? g_ascii_formatd(number, sizeof(number), "%g", scaled) : "";
    else if (row->setting == SET_FIRMWARE)
        value = take_board(nic, value);
    else if (row->setting == SET_STATE)
        value = state_of(value);
    if (*value && !text_is(value, "N/A"))
        nic->settings[row->setting] = g_intern_string(value);
    return true;
}
