#include "analyzer/measures/transport/requester.h"

#define VENDOR "Repeat the run, and take its trace to the NIC's vendor."

const struct check_rule requester_rules[REQUESTER_CHECKS] = {
    [REQUESTER_HEEDS] = { "rp.heeds_nak", "a NAK draws a resend before the timeout would",
                          "no sequence NAK was sent", "does not resend when it gets a NAK",
                          "Every loss then costs a whole ACK timeout. " VENDOR },
    [REQUESTER_RESUMES] = { "rp.resumes_at_nak", "the resend starts at the NAKed PSN",
                            "no sequence NAK drew a resend",
                            "resumes at another PSN than the NAKed",
                            "Going back too far can keep a long message from ever completing "
                            "under steady loss. Look for newer firmware." },
    [REQUESTER_REMAINDER] = { "rp.rereads_remainder",
                              "a READ is asked for again from its first missing response to its "
                              "end",
                              "no READ response was lost",
                              "asks for the wrong part of a READ after a loss", VENDOR },
    [REQUESTER_RESENDS_ALL] = { "rp.resends_all", "all that followed a lost packet is sent again",
                                "no more than one packet had to be resent at a time",
                                "skips packets when it resends",
                                "See whether selective repeat is switched on in this NIC but not "
                                "in its peers." },
    [REQUESTER_TAIL] = { "rp.resends_on_timeout", "a timeout resends the first missing packet",
                         "no timeout was seen", "skips a missing packet after a timeout", VENDOR },
    [REQUESTER_LOST_RESEND] = { "rp.recovers_lost_resend", "a lost resend is sent once more",
                                "no resend was lost and sent again",
                                "skips a packet whose resend was lost", VENDOR },
    [REQUESTER_RETRIES] = { "rp.uses_all_retries", "a QP fails only after all its retries",
                            "no QP ran out of retries", "gives up before its retries are used",
                            "See whether the driver or the firmware overrides retry_cnt." },
    [REQUESTER_RNR] = { "rp.waits_out_rnr", "the wait that an RNR NAK asks for is kept",
                        "no RNR NAK drew a resend", "resends sooner than an RNR NAK allows",
                        VENDOR },
};
