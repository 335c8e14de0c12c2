/* What one connection can prove about its ends and its path. docs/captures.md gives each rule. */
#include <inttypes.h>

#include "analyzer/measures/connections/listing.h"
#include "analyzer/source/channel.h"

#define FINDINGS_PER_RULE_MAX 8U
#define REPEATS_MIN 3U /* where a second loss could have caused one instance */
#define ARRIVED_MARKS_MIN 8
#define STUCK_RUNGS_MIN 3U
#define ETHERNET_WIRE_BYTES_MAX 1542U /* at the usual MTU of 1500, with a VLAN tag */
#define LONG_RNR_WAIT_NS (100 * NS_PER_MS)
#define RNR_WAIT_MIN_NS (10 * NS_PER_MS)
#define RNR_NAKS_MANY 8U
#define RNR_SHARE_MIN 0.1

#define GO_BACK_NEXT                                                                               \
    "Confirm it with the go-back-N scenarios of `anytest list`, which choose what is lost, and "   \
    "take the result to the NIC's vendor."

/* Each returns the evidence, to follow the connection's name, or NULL. */
typedef json_t *fault_test(const struct listed *listed, const struct listing *listing);

static bool is_usual(uint32_t breaches, const struct listed *listed)
{
    return breaches && breaches * 2 >= listed->connection->conduct.naks && !listed_obstacle(listed);
}

static json_t *breach_evidence(const struct listed *listed, uint32_t breaches, const char *what)
{
    const struct conduct *conduct = &listed->connection->conduct;

    return text_json("after %u of %u NAKs %s; the last named PSN %u", breaches, conduct->naks, what,
                     conduct->psn);
}

static json_t *skips(const struct listed *listed, const struct listing *listing)
{
    const struct connection *c = listed->connection;
    /* Where packets vanish before the capture point, the first of a resend may have too. */
    bool sure = !c->counts.gaps ||
                (c->conduct.same_skips >= REPEATS_MIN && c->conduct.same_skips == c->conduct.naks);

    (void)listing;
    if (!sure || !is_usual(c->conduct.skipped, listed))
        return NULL;
    return breach_evidence(listed, c->conduct.skipped,
                           "the resend began beyond the packet asked for, which stayed owed");
}

static json_t *rewinds(const struct listed *listed, const struct listing *listing)
{
    uint32_t count = listed->connection->conduct.rewound;

    (void)listing;
    if (!is_usual(count, listed))
        return NULL;
    return breach_evidence(listed, count, "the resend began with packets already acknowledged");
}

static json_t *ignores(const struct listed *listed, const struct listing *listing)
{
    const struct connection *c = listed->connection;
    /* One NAK may be lost beyond the capture point, and resends may be before it. */
    uint32_t needed = c->counts.gaps ? REPEATS_MIN : 2;

    (void)listing;
    if (c->conduct.ignored < needed || !is_usual(c->conduct.ignored, listed) ||
        (c->counts.gaps && c->conduct.ignored < c->conduct.naks))
        return NULL;
    return breach_evidence(listed, c->conduct.ignored,
                           "it carried on, or resent only after a timeout");
}

static json_t *repeats_naks(const struct listed *listed, const struct listing *listing)
{
    uint32_t count = listed->connection->conduct.repeated_naks;

    (void)listing;
    if (!is_usual(count, listed))
        return NULL;
    return breach_evidence(listed, count, "three or more followed before any resend");
}

static json_t *omits_naks(const struct listed *listed, const struct listing *listing)
{
    const struct connection *c = listed->connection;

    (void)listing;
    if (c->conduct.silent_gaps < REPEATS_MIN || c->counts.naks || c->reads ||
        listed_obstacle(listed))
        return NULL;
    return text_json("%u gaps were followed by later packets, yet drew no NAK and ended in a "
                     "timeout",
                     c->conduct.silent_gaps);
}

static json_t *stalls(const struct listed *listed, const struct listing *listing)
{
    const struct connection *c = listed->connection;
    uint64_t wait_ns = roce_rnr_wait_ns(c->rnr_code), total_ns = c->counts.rnr_wait_ns;
    bool costly = (total_ns >= RNR_WAIT_MIN_NS || c->counts.rnr_naks >= RNR_NAKS_MANY) &&
                  (double)total_ns >= RNR_SHARE_MIN * (double)(c->last_ns - c->first_ns);

    (void)listing;
    if (!c->counts.rnr_naks || (wait_ns < LONG_RNR_WAIT_NS && !costly))
        return NULL;
    return text_json("RNR NAKs (%" PRIu64
                     ") asked for waits of %s in all; timer code %u means %s%s",
                     c->counts.rnr_naks, quantity((double)total_ns, "ns"), c->rnr_code,
                     quantity((double)wait_ns, "ns"),
                     c->rnr_code ? "" : ", the longest wait and not the shortest");
}

static json_t *refuses(const struct listed *listed, const struct listing *listing)
{
    static const char *const names[] = { "", "invalid request", "remote access error",
                                         "remote operational error" };
    unsigned code = listed->connection->fatal_syndrome - (unsigned)ROCE_SYNDROME_NAK_SEQUENCE;

    (void)listing;
    if (code >= ARRAY_SIZE(names))
        return NULL;
    return text_json("a NAK said \"%s\", which puts the QP into error", names[code]);
}

static bool is_stuck(const struct connection *c)
{
    return c->ladder.rungs >= STUCK_RUNGS_MIN;
}

/* Resends with no reply may follow RNR NAKs, unless the capture would have shown those. */
static bool replies_would_show(const struct listed *listed, const struct listing *listing)
{
    return !listed->notes->guessed && (connection_has_replies(listed->connection) ||
                                       listing->hosts[listed->flow->receiver].answers);
}

static json_t *stuck_evidence(const struct connection *c, const char *detail)
{
    return text_json("PSN %u was resent %u times (after %s) and never answered%s", c->ladder.psn,
                     c->ladder.rungs, ladder_phrase(&c->ladder).text, detail);
}

static json_t *expires(const struct listed *listed, const struct listing *listing)
{
    const struct connection *c = listed->connection;

    (void)listing;
    if (!is_stuck(c) || connection_has_replies(c) || listed->notes->hop_limit > 1)
        return NULL;
    return stuck_evidence(c, "; no router forwards a packet with its hop limit");
}

static bool is_too_large(const struct connection *c)
{
    return c->ladder.wire_bytes > ETHERNET_WIRE_BYTES_MAX && c->answered_packet_bytes &&
           c->answered_packet_bytes < c->ladder.wire_bytes / 2 + ROCE_HEADERS_MAX;
}

static json_t *too_large(const struct listed *listed, const struct listing *listing)
{
    const struct connection *c = listed->connection;
    char detail[128];

    if (!is_stuck(c) || !is_too_large(c) || !replies_would_show(listed, listing))
        return NULL;
    snprintf(detail, sizeof(detail), "; its frame has %u bytes, and the largest answered had %u",
             c->ladder.wire_bytes - ETHER_OVERHEAD_BYTES,
             c->answered_packet_bytes - ETHER_OVERHEAD_BYTES);
    return stuck_evidence(c, detail);
}

static json_t *unanswered(const struct listed *listed, const struct listing *listing)
{
    const struct connection *c = listed->connection;

    if (!is_stuck(c) || is_too_large(c) || !replies_would_show(listed, listing) ||
        (!connection_has_replies(c) && listed->notes->hop_limit <= 1))
        return NULL;
    return stuck_evidence(c, "");
}

static json_t *backs_off(const struct listed *listed, const struct listing *listing)
{
    const struct ladder *ladder = &listed->connection->tallest;

    if (!ladder_backs_off(ladder) || !replies_would_show(listed, listing))
        return NULL;
    return text_json("PSN %u was resent after %s, where a QP's timeout gives equal waits",
                     ladder->psn, ladder_phrase(ladder).text);
}

/* Where no receiver at all sends CNPs, the cnp measure says so. */
static json_t *stays_silent(const struct listed *listed, const struct listing *listing)
{
    const struct connection *c = listed->connection;
    int64_t arrived = (int64_t)(c->counts.ce - c->counts.resends - c->counts.duplicates) -
                      (c->top - c->acknowledged);

    if (!listing->any_cnp || listing->hosts[listed->flow->receiver].sends_cnp || c->reads ||
        listed_obstacle(listed) || arrived < ARRIVED_MARKS_MIN)
        return NULL;
    return text_json("it acknowledged at least %" PRId64 " marked packets and sent no CNP, while "
                     "other receivers' CNPs were captured",
                     arrived);
}

static json_t *corrupts(const struct listed *listed, const struct listing *listing)
{
    const struct connection_counts *counts = &listed->connection->counts;

    (void)listing;
    /* Damage by the capture itself leads to no resend. */
    if (!counts->icrc_bad || counts->icrc_bad >= counts->icrc_good || !counts->damaged_resends)
        return NULL;
    return text_json("%" PRIu64 " of %" PRIu64 " frames had a wrong ICRC, and %" PRIu64
                     " of those had to be sent again",
                     counts->icrc_bad, counts->icrc_bad + counts->icrc_good,
                     counts->damaged_resends);
}

static const struct {
    fault_test *test;
    const char *key, *summary, *next; /* the key starts with the role */
} rules[] = {
    { stalls, "np.rnr_stall", "stalls its sender with RNR NAKs",
      "The receiving application has no receive posted when SENDs arrive: post more, and sooner. "
      "Set the QP's min_rnr_timer to a short wait, such as code 12 (0.64 ms)." },
    { refuses, "np.fatal_nak", "refuses a request",
      "Check the application's keys, addresses, lengths and access rights, and that both ends "
      "use one MTU. The fabric is not at fault." },
    { skips, "rp.go_back_n", "breaks go-back-N: it skips the packet that a NAK asks for",
      GO_BACK_NEXT },
    { rewinds, "rp.go_back_n", "breaks go-back-N: it goes back further than a NAK asks",
      GO_BACK_NEXT },
    { ignores, "rp.go_back_n", "breaks go-back-N: it does not resend on a NAK",
      "Capture at the sender, to see that the NAKs reach it. " GO_BACK_NEXT },
    { repeats_naks, "np.go_back_n", "breaks go-back-N: it sends many NAKs for one gap",
      GO_BACK_NEXT },
    { omits_naks, "np.go_back_n", "breaks go-back-N: it sends no NAK for a gap",
      "Capture at the receiver, to see that the later packets reach it. " GO_BACK_NEXT },
    { expires, "path.hop_limit", "gets requests with a hop limit of 1, and returns no reply",
      "Set hop_limit in the QP's address vector to 64 or more." },
    { too_large, "path.mtu", "passes small packets but not large ones",
      "Compare the QP's path MTU with the MTU of every port on the way." },
    { unanswered, "path.unanswered", "leaves repeated resends unanswered",
      "Check that the responder's QP still exists, and the routes and filters both ways. A "
      "capture at the responder shows which direction fails." },
    { backs_off, "rp.resend_ladder", "resends at doubling waits, whatever the QP's timeout",
      "The NIC runs adaptive retransmission (roce_adp_retrans_en on ConnectX), so its first "
      "resends can come much sooner than the application set. Turn it off to keep that timeout." },
    { stays_silent, "np.sends_cnp", "sends no CNP in answer to CE marks",
      "Compare this receiver's ECN settings for the priority with those of one that answers." },
    { corrupts, "path.icrc", "damages frames",
      "Check the error counters of the links and switches before the capture point, and anything "
      "that rewrites addresses or ports." },
};

static struct phrase device_of(const struct listed *listed, const struct listing *listing,
                               const char *role)
{
    struct phrase responder = channel_device(listing->trial, listed->index * 2), path;

    if (strcmp(role, "rp") == 0)
        return channel_device(listing->trial, listed->index * 2 + 1);
    snprintf(path.text, sizeof(path.text), "to %.100s", responder.text);
    return strcmp(role, "np") == 0 ? responder : path;
}

static size_t apply_rule(size_t rule, const struct listing *listing, struct result *result)
{
    size_t before = LENGTH(result->findings), found = 0;
    char role[8];

    snprintf(role, sizeof(role), "%.*s", (int)strcspn(rules[rule].key, "."), rules[rule].key);
    for (const struct listed *listed = listing->items; listed < listing->items + listing->count;
         listed++) {
        json_t *evidence = rules[rule].test(listed, listing);

        found += evidence != NULL;
        if (evidence && LENGTH(result->findings) < before + FINDINGS_PER_RULE_MAX)
            result_finding(result, (struct finding){
                                       .role = role_of(role, ROLE_PATH),
                                       .device = device_of(listed, listing, role).text,
                                       .key = rules[rule].key,
                                       .summary = textf("%s", rules[rule].summary),
                                       .evidence = textf("From %s, %s.", listed_name(listed).text,
                                                         json_string_value(evidence)),
                                       .remedy = rules[rule].next,
                                   });
        json_decref(evidence);
    }
    if (found > LENGTH(result->findings) - before)
        result_warning(result, textf("Connections that show %s: %zu. Each device is named "
                                     "once, and at most %u are.",
                                     rules[rule].key, found, FINDINGS_PER_RULE_MAX));
    return found;
}

static bool is_suspect(const struct connection *c)
{
    return c->conduct.skipped || c->conduct.rewound || c->conduct.ignored || is_stuck(c);
}

/* Not a finding: it does no harm until the class without a mark meets congestion. */
static void warn_of_classes(const struct listing *listing, struct result *result)
{
    for (size_t i = 0; i < listing->count; i++) {
        const uint64_t *dscps = listing->items[i].connection->dscps;
        uint64_t out = dscps[PACKET_REQUEST],
                 back = dscps[PACKET_ACK] | dscps[PACKET_READ_RESPONSE];

        if (listed_obstacle(&listing->items[i]) || out & back)
            continue;
        result_warning(result, textf("DSCP differs by direction: from %s, requests carry %d and "
                                     "responses %d. Unless that is meant, one direction is "
                                     "outside the lossless class; set it on both ends' QPs.",
                                     listed_name(&listing->items[i]).text, __builtin_ctzll(out),
                                     __builtin_ctzll(back)));
        return;
    }
}

void listing_find_faults(const struct listing *listing, struct result *result)
{
    size_t found = 0;

    warn_of_classes(listing, result);
    for (size_t rule = 0; rule < ARRAY_SIZE(rules); rule++)
        found += apply_rule(rule, listing, result);
    for (size_t i = 0; !found && i < listing->count; i++) {
        if (!is_suspect(listing->items[i].connection))
            continue;
        result_warning(result, textf("From %s, a loss was not repaired as go-back-N asks. A "
                                     "further loss, or frames that the capture lacks, would "
                                     "look the same, so no device is blamed; capture both "
                                     "directions at the sender to tell.",
                                     listed_name(&listing->items[i]).text));
        return;
    }
}
