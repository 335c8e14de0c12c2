/* Every counter that a stage keeps, declared once. They only rise; trials report differences. */
#pragma once

#define COUNTER_TABLE(X)                                                                           \
    X(TX_FRAMES, "tx_frames", "RoCE frames handed to a port")                                      \
    X(TX_BYTES, "tx_bytes", "their wire bytes")                                                    \
    X(TX_CALLS, "tx_calls", "send calls")                                                          \
    X(TX_FILLERS, "tx_fillers", "filler frames")                                                   \
    X(TX_REFUSED, "tx_refused", "frames that the port never took")                                 \
    X(TX_RULE_DROPS, "tx_rule_drops", "frames that a rule dropped")                                \
    X(TX_STEPS, "tx_steps", "steps of a sequence that sent a packet in its first pass")            \
    X(TX_REPLY_DROPS, "tx_reply_drops", "replies and held frames that found their queue full")     \
    X(TX_TIMEOUTS, "tx_timeouts", "ACK timeouts of emulated requesters")                           \
    X(TX_QP_FAILURES, "tx_qp_failures", "emulated requesters that gave up")                        \
    X(TX_LINK_DROPS, "tx_link_drops", "frames that a port refused for want of a link")             \
    X(LINK_DOWNS, "link_downs", "times that a port's link went down")                              \
    X(PEER_DOWNS, "peer_downs", "times that a spread flow's peer address stopped answering")       \
    X(SPREAD_SENT, "spread_sent", "messages that spread flows began")                              \
    X(SPREAD_DELIVERED, "spread_delivered", "those that were acknowledged")                        \
    X(SPREAD_MOVED, "spread_moved", "times that one was taken off a path that went down")          \
    X(SPREAD_REPEATED, "spread_repeated", "moved ones that their old path also sent")              \
    X(SPREAD_WAITS, "spread_waits", "times that no path had room for the next message")            \
    X(NEIGHBOUR_ANSWERS, "neighbour_answers", "ARP and neighbour solicitations answered")          \
    X(RX_FRAMES, "rx_frames", "RoCE frames received")                                              \
    X(RX_BYTES, "rx_bytes", "their wire bytes")                                                    \
    X(RX_FOREIGN, "rx_foreign", "frames of other protocols or for other addresses")                \
    X(RX_FILLERS, "rx_fillers", "filler frames that the fabric should have dropped")               \
    X(RX_MALFORMED, "rx_malformed", "RoCE frames whose lengths do not add up")                     \
    X(RX_UNKNOWN_QP, "rx_unknown_qp", "RoCE frames for no QP of this trial")                       \
    X(RX_ICRC_BAD, "rx_icrc_bad", "frames with a wrong ICRC")                                      \
    X(RX_PAYLOADS, "rx_payloads", "frames received that carry data")                               \
    X(RX_PAYLOADS_UNREAD, "rx_payloads_unread",                                                    \
      "those whose data was not checked against the ICRC")                                         \
    X(RX_RULE_DROPS, "rx_rule_drops", "frames that a rule dropped")                                \
    X(RX_EVENT_DROPS, "rx_event_drops", "events for tx that found their ring full")                \
    X(RX_PAUSES, "rx_pauses", "pause frames")                                                      \
    X(RX_PAUSED_NS, "rx_paused_ns", "the time for which they held any port")                       \
    X(PORT_RX_DROPS, "port_rx_drops", "frames that a port lost for want of room")                  \
    X(VERBS_POSTS, "verbs_posts", "work requests posted")                                          \
    X(VERBS_COMPLETIONS, "verbs_completions", "work requests completed")                           \
    X(VERBS_ERRORS, "verbs_errors", "work requests that failed")                                   \
    X(WORKLOAD_ENDS, "workload_ends", "times that a host's share of a workload had completed")     \
    X(MEMORY_GOOD_BYTES, "memory_good_bytes", "bytes of ours found in the NIC's memory")           \
    X(MEMORY_BAD_BYTES, "memory_bad_bytes", "bytes found there that we did not send")              \
    X(RECORDS, "records", "records put on the ring, or by the logger in files")                    \
    X(RECORD_DROPS, "record_drops", "records that found the ring full")                            \
    X(LOGGER_RING_WRITES, "logger_uring_writes", "writes through io_uring")                        \
    X(LOGGER_PLAIN_WRITES, "logger_pwrites", "writes of records through pwrite")                   \
    X(LIMIT_HOLDS, "limit_holds", "times that a sender held back to keep to limits.rate")          \
    X(LEASE_LAPSES, "lease_lapses", "times that sending stopped for want of a supervisor")

enum counter {
#define X(id, name, help) COUNTER_##id,
    COUNTER_TABLE(X)
#undef X
    COUNTER_COUNT
};

extern const char *const counter_names[COUNTER_COUNT];
