#include "common/machine/counter_names.h"

#include <glib.h>
#include <string.h>

#include "common/util/base.h"

#define RDMA COUNTER_OF_RDMA
#define ANY COUNTER_OF_ANY_NIC
#define SENT COUNTER_SENT
#define IB "node_infiniband_"

/* "*" stands for a direction, and "#" for a priority. */
static const struct spelling {
    const char *pattern;
    enum counter_kind kind;
    unsigned traits;
    const char *metric; /* node_exporter's name, where ethtool_metric() does not give it */
    uint32_t ceiling;
} spellings[] = {
    /* mlx5_core */
    { "*_prio#_pause", COUNT_PAUSES, .traits = COUNTER_ONLY_IF_PFC },
    { "*_prio#_pause_duration", COUNT_PAUSE_US, .traits = COUNTER_ONLY_IF_PFC },
    { "*_global_pause", .kind = COUNT_PAUSES },
    { "*_global_pause_duration", .kind = COUNT_PAUSE_US },
    { "*_pause_ctrl_phy", .kind = COUNT_ANY_PAUSES },
    { "*_prio#_packets", .kind = COUNT_CLASS_PACKETS },
    { "*_prio#_bytes", .kind = COUNT_CLASS_BYTES },
    { "*_packets_phy", .kind = COUNT_PACKETS },
    { "*_bytes_phy", .kind = COUNT_BYTES },
    { "*_vport_rdma_unicast_packets", .kind = COUNT_ROCE_PACKETS },
    { "rx_crc_errors_phy", .kind = COUNT_CRC_ERRORS },
    { "rx_symbol_err_phy", .kind = COUNT_SYMBOL_ERRORS },
    { "rx_pcs_symbol_err_phy", .kind = COUNT_SYMBOL_ERRORS },
    { "link_down_events_phy", .kind = COUNT_LINK_DOWNS },
    { "rx_discards_phy", .kind = COUNT_DISCARDS },
    { "rx_prio#_discards", .kind = COUNT_DISCARDS },
    { "rx_prio#_buf_discard", .kind = COUNT_DISCARDS },
    /* mlx5_ib, and bnxt_re where it has taken over these names */
    { "out_of_sequence", COUNT_OUT_OF_SEQUENCE, RDMA,
      .metric = IB "out_of_sequence_packets_received_total" },
    { "packet_seq_err", COUNT_NAKS, RDMA, .metric = IB "packet_sequence_errors_total" },
    { "implied_nak_seq_err", COUNT_IMPLIED_NAKS, RDMA,
      .metric = IB "implied_nak_seq_errors_total" },
    { "local_ack_timeout_err", COUNT_TIMEOUTS, RDMA,
      .metric = IB "local_ack_timeout_errors_total" },
    { "roce_adp_retrans", COUNT_EARLY_RESENDS, RDMA, .metric = IB "roce_adp_retransmits_total" },
    { "rx_icrc_encapsulated", COUNT_BAD_ICRCS, RDMA,
      .metric = IB "rx_icrc_encapsulated_errors_total" },
    { "np_cnp_sent", COUNT_CNPS_SENT, RDMA, .metric = IB "np_cnp_packets_sent_total" },
    { "np_ecn_marked_roce_packets", COUNT_MARKS, RDMA,
      .metric = IB "np_ecn_marked_roce_packets_received_total" },
    { "rp_cnp_handled", COUNT_CNPS_HANDLED, RDMA, .metric = IB "rp_cnp_packets_handled_total" },
    { "rp_cnp_ignored", COUNT_CNPS_IGNORED, RDMA,
      .metric = IB "rp_cnp_ignored_packets_received_total" },
    { "rx_write_requests", COUNT_REQUESTS, RDMA, .metric = IB "rx_write_requests_total" },
    { "rx_read_requests", COUNT_REQUESTS, RDMA, .metric = IB "rx_read_requests_total" },
    /* bnxt_en */
    { "*_pfc_ena_frames_pri#", .kind = COUNT_PAUSES },
    { "pfc_pri#_*_duration_us", .kind = COUNT_PAUSE_US },
    { "*_pause_frames", .kind = COUNT_PAUSES },
    { "*_pfc_frames", .kind = COUNT_ANY_PAUSES },
    { "*_packets_pri#", .kind = COUNT_CLASS_PACKETS },
    { "*_bytes_pri#", .kind = COUNT_CLASS_BYTES },
    { "*_total_frames", .kind = COUNT_PACKETS },
    { "rx_fcs_err_frames", .kind = COUNT_CRC_ERRORS },
    { "rx_pcs_symbol_err", .kind = COUNT_SYMBOL_ERRORS },
    { "rx_fec_uncorrectable_blocks", .kind = COUNT_SYMBOL_ERRORS },
    { "link_down_events", .kind = COUNT_LINK_DOWNS },
    { "rx_stat_discard", .kind = COUNT_DISCARDS },
    /* bnxt_re */
    { "*_pkts", COUNT_ROCE_PACKETS, .traits = RDMA },
    { "rx_roce_discards", COUNT_DISCARDS, .traits = RDMA },
    { "oos_drop_count", COUNT_OUT_OF_SEQUENCE, .traits = RDMA },
    { "seq_err_naks_rcvd", COUNT_NAKS, .traits = RDMA },
    { "missing_resp", COUNT_IMPLIED_NAKS, .traits = RDMA },
    { "to_retransmits", COUNT_TIMEOUTS, .traits = RDMA },
    { "tx_cnp_pkts", COUNT_CNPS_SENT, .traits = RDMA },
    { "np_cnp_pkts", COUNT_CNPS_SENT, .traits = RDMA },
    { "rx_ecn_marked_pkts", COUNT_MARKS, .traits = RDMA },
    { "rx_cnp_pkts", COUNT_CNPS_HANDLED, .traits = RDMA },
    { "rx_write_req", COUNT_REQUESTS, .traits = RDMA },
    /* ice */
    { "*_priority_#_xoff.nic", .kind = COUNT_PAUSES },
    { "link_xoff_*.nic", .kind = COUNT_PAUSES },
    { "*_unicast.nic", .kind = COUNT_PACKETS },
    { "*_bytes.nic", .kind = COUNT_BYTES },
    { "rx_crc_errors.nic", .kind = COUNT_CRC_ERRORS },
    { "illegal_bytes.nic", .kind = COUNT_SYMBOL_ERRORS },
    { "mac_local_faults.nic", .kind = COUNT_LINK_DOWNS },
    { "rx_dropped.nic", .kind = COUNT_DISCARDS },
    /* irdma */
    { "ip4InPkts", COUNT_ROCE_PACKETS, .traits = RDMA },
    { "ip6InPkts", COUNT_ROCE_PACKETS, .traits = RDMA },
    { "ip4OutPkts", COUNT_ROCE_PACKETS, .traits = RDMA | SENT },
    { "ip6OutPkts", COUNT_ROCE_PACKETS, .traits = RDMA | SENT },
    { "ip4InDiscards", COUNT_DISCARDS, .traits = RDMA },
    { "ip6InDiscards", COUNT_DISCARDS, .traits = RDMA },
    { "Rcvd Out of order packets", COUNT_OUT_OF_SEQUENCE, .traits = RDMA },
    { "Nak Sequence Error", COUNT_NAKS, .traits = RDMA },
    { "Nak Sequence Error Implied", COUNT_IMPLIED_NAKS, .traits = RDMA },
    { "RetransSegs", COUNT_NAKS, .traits = RDMA }, /* resends, whatever their cause */
    { "tcpRetransSegs", COUNT_NAKS, .traits = RDMA },
    { "RTO", COUNT_TIMEOUTS, .traits = RDMA },
    { "CRC errors", COUNT_BAD_ICRCS, .traits = RDMA },
    { "cnpSent", COUNT_CNPS_SENT, .traits = RDMA },
    { "RxECNMrkd", COUNT_MARKS, .traits = RDMA },
    { "cnpHandled", COUNT_CNPS_HANDLED, .traits = RDMA },
    { "cnpIgnored", COUNT_CNPS_IGNORED, .traits = RDMA },
    { "InRdmaWrites", COUNT_REQUESTS, .traits = RDMA },
    { "iwInRdmaWrites", COUNT_REQUESTS, .traits = RDMA },
    /* Soft-RoCE */
    { "rcvd_pkts", COUNT_ROCE_PACKETS, .traits = RDMA },
    { "sent_pkts", COUNT_ROCE_PACKETS, .traits = RDMA | SENT },
    { "out_of_seq_request", COUNT_OUT_OF_SEQUENCE, .traits = RDMA },
    { "rcvd_seq_err", COUNT_NAKS, .traits = RDMA },
    /* Any RDMA port's `counters` */
    { "port_rcv_packets", COUNT_ROCE_PACKETS, RDMA, .metric = IB "port_packets_received_total" },
    { "port_xmit_packets", COUNT_ROCE_PACKETS, RDMA | SENT,
      .metric = IB "port_packets_transmitted_total" },
    { "port_rcv_errors", COUNT_CRC_ERRORS, RDMA, IB "port_errors_received_total", UINT16_MAX },
    { "symbol_error", COUNT_SYMBOL_ERRORS, RDMA, IB "symbol_error_total", UINT16_MAX },
    { "link_downed", COUNT_LINK_DOWNS, RDMA, IB "link_downed_total", UINT8_MAX },
    /* Any interface */
    { "*_packets", COUNT_PACKETS, ANY, .metric = "node_ethtool_*_packets_total" },
    { "*_bytes", COUNT_BYTES, ANY, .metric = "node_ethtool_*_bytes_total" },
    { "rx_crc_errors", COUNT_CRC_ERRORS, .traits = ANY },
    { "FrameCheckSequenceErrors", COUNT_CRC_ERRORS, .traits = ANY },
    { "carrier_down_count", COUNT_LINK_DOWNS, ANY,
      .metric = "node_network_carrier_down_changes_total" },
    { "carrier_changes", COUNT_LINK_DOWNS, ANY | COUNTER_TWICE,
      .metric = "node_network_carrier_changes_total" },
    { "Link Failure Count", COUNT_LINK_DOWNS, .traits = ANY },
};

/* As node_exporter's ethtool collector names a row: "rx_dropped.nic" is "received_dropped_nic". */
static char *ethtool_metric(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    g_auto(GStrv) words = g_strsplit_set(lower, "_. ", 0);
    GString *metric = g_string_new("node_ethtool");

    for (char **word = words; *word; word++)
        g_string_append_printf(metric, "_%s",
                               !strcmp(*word, "rx")   ? "received"
                               : !strcmp(*word, "tx") ? "transmitted"
                                                      : *word);
    return g_string_free(metric, FALSE);
}

static char *spelt(const char *pattern, const char *direction, unsigned priority)
{
    GString *name = g_string_new(pattern);

    g_string_replace(name, "*", direction, 0);
    return g_strdelimit(g_string_free(name, FALSE), "#", (char)('0' + priority));
}

static void add(GHashTable *names, const struct spelling *row, bool sent, unsigned priority)
{
    static struct counter counters[COUNTERS_MAX];
    static unsigned count;
    char *name = spelt(row->pattern, sent ? "tx" : "rx", priority);

    g_assert(count < COUNTERS_MAX);
    counters[count] = (struct counter){ name,     row->kind, row->traits | (sent ? SENT : 0),
                                        priority, count,     row->ceiling };
    g_hash_table_insert(names, name, &counters[count]);
    if (row->metric || !(row->traits & RDMA))
        g_hash_table_insert(names,
                            row->metric ? spelt(row->metric, sent ? "transmitted" : "received", 0)
                                        : ethtool_metric(name),
                            &counters[count]);
    count++;
}

static void *index_names(void *unused)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);

    (void)unused;
    for (const struct spelling *row = spellings; row < spellings + ARRAY_SIZE(spellings); row++) {
        bool by_priority = strchr(row->pattern, '#');

        for (unsigned sent = 0; sent < (strchr(row->pattern, '*') ? 2U : 1U); sent++)
            for (unsigned i = 0; i < (by_priority ? PAUSE_PRIORITIES : 1U); i++)
                add(names, row, sent, by_priority ? i : WHOLE_LINK);
    }
    return names;
}

const struct counter *counter_named(const char *name)
{
    static GOnce once = G_ONCE_INIT;

    return g_hash_table_lookup(g_once(&once, index_names, NULL), name);
}
