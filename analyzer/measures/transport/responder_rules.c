#include "analyzer/measures/transport/responder.h"

#define VENDOR "Repeat the run, and take its trace to the NIC's vendor."
#define SELECTIVE                                                                                  \
    "See whether selective repeat or out-of-order placement is switched on in the NIC. If not, "   \
    "take the trace to its vendor."

const struct check_rule responder_rules[RESPONDER_CHECKS] = {
    [RESPONDER_ACKS] = { "np.answers_requests",
                         "every AckReq and READ is answered, alone or with a later one",
                         "no request that asks for an answer was accepted",
                         "leaves valid requests unanswered, or refuses them",
                         "Run gate/quiet to rule out loss on the way back. " VENDOR },
    [RESPONDER_NAKS] = { "np.naks_gap", "a gap in PSNs draws a NAK", "no gap in PSNs was seen",
                         "sends no NAK for a gap in PSNs",
                         "Run gate/quiet to rule out loss on the way back. " VENDOR },
    [RESPONDER_NAK_PSN] = { "np.nak_names_gap", "a NAK names the first missing PSN",
                            "no sequence NAK came", "names the wrong PSN in its NAKs", VENDOR },
    [RESPONDER_ONE_NAK] = { "np.naks_once", "a gap draws one NAK and then silence",
                            "no further packet followed the one that revealed a gap",
                            "sends more than one NAK for one gap",
                            "Each further NAK makes the sender go back again. " VENDOR },
    [RESPONDER_IN_ORDER] = { "np.acks_in_order", "nothing beyond a lost packet is acknowledged",
                             "no packet was dropped",
                             "acknowledges packets beyond one that it lacks", SELECTIVE },
    [RESPONDER_REORDER] = { "np.naks_reordering", "a packet that overtakes another is refused",
                            "no packet was reordered", "accepts packets out of order", SELECTIVE },
    [RESPONDER_BAD_ICRC] = { "np.drops_bad_icrc", "a packet with a bad ICRC counts as lost",
                             "no packet was corrupted", "accepts packets with a bad ICRC",
                             "Corrupt data can reach memory. See whether ICRC checking is "
                             "switched off in the NIC." },
    [RESPONDER_DUPLICATE] = { "np.acks_duplicates", "a duplicate is acknowledged again",
                              "no duplicate WRITE or SEND drew an ACK of its own",
                              "does not acknowledge duplicates",
                              "One lost ACK can then end a connection. " VENDOR },
    [RESPONDER_REPLAY] = { "np.replays_reads", "a duplicate READ is served again",
                           "no READ was asked for twice", "does not serve a READ again",
                           "One lost response can then end a connection. " VENDOR },
    [RESPONDER_WRAP] = { "np.wraps_psn", "PSN 0 follows PSN 16777215", "no QP's PSNs wrapped",
                         "stops where PSNs wrap", VENDOR },
    [RESPONDER_RNR] = { "np.rnr_code_as_set", "an RNR NAK carries the QP's timer code",
                        "no RNR NAK came", "asks for another RNR wait than its QP was given",
                        "Code 0 means 655 ms. See whether the driver overrides min_rnr_timer." },
};
