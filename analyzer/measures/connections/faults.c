/* What a connection proves about its ends and its path; see docs/reference/captures.md. */
#include "analyzer/measures/connections/judge.h"

#define ARRIVED_MARKS_MIN 8
#define STUCK_RUNGS_MIN 3U
#define LONG_RNR_WAIT_NS (100 * NS_PER_MS)
#define RNR_WAIT_MIN_NS (10 * NS_PER_MS)
#define RNR_NAKS_MANY 8U
#define RNR_SHARE_MIN 0.1
#define RNR_RUN_MIN 7U /* the most retries that a QP can be given, short of endless ones */
#define BACK_OFF_MIN 1.6
#define BACK_OFF_MAX 2.5
#define BACK_OFFS_MIN 2U

/* Each rule's test returns the evidence, to follow the connection's name, or NULL. */

/* A path that reorders, or a capture that copies, makes correct ends look like any breach. */
static bool is_orderly(const struct connection *c)
{
    return !connection_obstacle(c) && !c->counts.reordered && !c->counts.overtaken &&
           !c->counts.duplicates && !c->conduct.jumbles;
}

/* Whether so few packets vanish before the capture point that a resend would have shown. */
static bool resends_would_show(const struct connection *c)
{
    return c->counts.gaps <= c->conduct.naks && !c->refills;
}

/* On all its connections together: among many losses, chance gives one a bad record. */
static bool errs(const struct end_totals *end)
{
    return end->breaches * 2 >= end->naks;
}

/* NULL unless the breach followed at least half of the NAKs. */
static const char *breach_evidence(const struct connection *c, uint32_t breaches, const char *what)
{
    /* A capture that misses frames may have missed the NAK or the resend that was right. */
    if (breaches < (c->counts.missed_by_capture ? REPEATS_MIN : 1) ||
        breaches * 2 < c->conduct.naks || !is_orderly(c))
        return NULL;

    return textf("after %u of %u NAKs %s; the last named PSN %u", breaches, c->conduct.naks, what,
                 c->conduct.psn);
}

static const char *skips(const struct connection *c)
{
    /* Where packets vanish before the capture point, the first of a resend may have too. */
    bool sure = !c->counts.gaps ||
                (c->conduct.same_skips >= REPEATS_MIN && c->conduct.same_skips == c->conduct.naks &&
                 c->counts.gaps == c->conduct.naks && !c->refills);

    if (!sure || !errs(c->requester))
        return NULL;
    return breach_evidence(c, c->conduct.skipped,
                           "the resend began beyond the packet asked for, which stayed owed");
}

static const char *rewinds(const struct connection *c)
{
    const struct end_totals *requester = c->requester;
    bool habit =
        requester->rewinds * 2 >= requester->naks && requester->rewinds > requester->timeouts;

    /* A timeout that crosses a NAK goes back further, and rightly. */
    if (!habit || (c->conduct.rewound < REPEATS_MIN &&
                   (requester->timeouts || !c->young || c->shares_receiver)))
        return NULL;
    return breach_evidence(c, c->conduct.rewound,
                           "the resend began with packets already acknowledged");
}

static const char *ignores(const struct connection *c)
{
    /* One NAK may be lost beyond the capture point, and resends may be before it. */
    uint32_t needed = c->counts.gaps ? REPEATS_MIN : 2;

    if (c->conduct.ignored < needed || !errs(c->requester) || !resends_would_show(c) ||
        (c->counts.gaps && c->conduct.ignored < c->conduct.naks))
        return NULL;
    return breach_evidence(c, c->conduct.ignored, "it carried on, or resent only after a timeout");
}

static const char *repeats_naks(const struct connection *c)
{
    /* A responder that asks for selective repeats may answer every packet beyond a gap. */
    if (!errs(c->responder) || c->counts.resends < 2 * (uint64_t)c->conduct.naks ||
        !resends_would_show(c))
        return NULL;
    return breach_evidence(c, c->conduct.repeated_naks, "three or more followed before any resend");
}

static const char *omits_naks(const struct connection *c)
{
    if (c->conduct.silent_gaps < REPEATS_MIN || c->counts.naks || c->reads || !is_orderly(c))
        return NULL;
    return textf("%u gaps were followed by later packets, yet drew no NAK and ended in a "
                 "timeout",
                 c->conduct.silent_gaps);
}

static const char *stalls(const struct connection *c)
{
    const struct rnr_run *run = &c->longest_rnr_run;
    uint64_t wait_ns = roce_rnr_wait_ns(c->rnr_code), total_ns = c->counts.rnr_wait_ns;
    bool costly = (total_ns >= RNR_WAIT_MIN_NS || c->counts.rnr_naks >= RNR_NAKS_MANY) &&
                  (double)total_ns >= RNR_SHARE_MIN * connection_life_ns(c);
    bool lasting = run->count >= RNR_RUN_MIN &&
                   (double)(run->until_ns - run->from_ns + wait_ns) >= connection_life_ns(c) / 2;

    if (!c->counts.rnr_naks || (wait_ns < LONG_RNR_WAIT_NS && !costly && !lasting))
        return NULL;
    return textf("RNR NAKs (%" PRIu64 ") asked for waits of %s in all%s; timer code %u means %s%s",
                 c->counts.rnr_naks, quantity((double)total_ns, "ns"),
                 run->count > 1 ? textf(", %u in a row for PSN %u", run->count, run->psn) : "",
                 c->rnr_code, quantity((double)wait_ns, "ns"),
                 c->rnr_code ? "" : ", the longest wait and not the shortest");
}

static const char *refuses(const struct connection *c)
{
    static const char *const names[] = { "", "invalid request", "remote access error",
                                         "remote operational error" };
    unsigned code = c->fatal_syndrome - (unsigned)ROCE_SYNDROME_NAK_SEQUENCE;

    if (!c->fatal_syndrome)
        return NULL;
    if (code >= ARRAY_SIZE(names))
        return textf("a NAK had code %u, which puts the QP into error", code);
    return textf("a NAK said \"%s\", which puts the QP into error", names[code]);
}

static bool is_stuck(const struct connection *c)
{
    return c->ladder.rungs >= STUCK_RUNGS_MIN;
}

/* Resends with no reply may follow RNR NAKs, unless the capture would have shown those. */
static bool replies_would_show(const struct connection *c)
{
    return !c->notes->guessed && !c->restarted && c->responder->answers;
}

/* "2 ms, 4 ms, 8 ms" */
static const char *ladder_text(const struct ladder *ladder)
{
    const char *list = NULL;

    for (size_t i = 0; i < min_u64(ladder->rungs, LADDER_RUNGS); i++)
        list = text_join(list, ", ", quantity((double)ladder->waits_ns[i], "ns"));
    return list;
}

static const char *stuck_evidence(const struct connection *c, const char *detail)
{
    return textf("PSN %u was resent %u times (after %s) and never answered%s", c->ladder.psn,
                 c->ladder.rungs, ladder_text(&c->ladder), detail);
}

static const char *expires(const struct connection *c)
{
    if (!is_stuck(c) || connection_has_replies(c) || c->notes->hop_limit > 1)
        return NULL;
    return stuck_evidence(c, "; no router forwards a packet with its hop limit");
}

static bool is_surely_stuck(const struct connection *c)
{
    return is_stuck(c) && replies_would_show(c);
}

/* Whether no frame beyond the usual Ethernet MTU was answered, and one is still owed. */
static bool owes_first_large(const struct connection *c)
{
    return c->used.started && c->first_large != INT64_MAX && c->acknowledged < c->first_large;
}

/* Whether its responder still answered, on any connection, after this one first timed out. */
static bool responder_went_on(const struct connection *c)
{
    return c->responder->reply_ns > c->ladder.from_ns + c->ladder.waits_ns[0];
}

/* A link that dies stops small packets too, so some must have passed after the large ones left. */
static bool small_still_pass(const struct connection *c)
{
    if (c->nak.open && c->nak.position == c->first_large && !c->nak.absent)
        return true;
    return !c->responder->answers_large && responder_went_on(c);
}

static const char *too_large(const struct connection *c)
{
    if (!is_surely_stuck(c) || !owes_first_large(c) || !small_still_pass(c))
        return NULL;
    return stuck_evidence(c, textf("; frames of %u bytes never passed, while small ones still did",
                                   c->largest_packet_bytes - ETHER_OVERHEAD_BYTES));
}

/* Every resend jumps from the end of one message over PSNs that no packet ever had. */
static const char *skips_psns(const struct connection *c)
{
    /* A path may drop only large packets, so some must have come this far. */
    if (!is_stuck(c) || !c->nak.open || !c->nak.absent || !c->conduct.skips_message ||
        !c->full_packet_bytes[0] || c->counts.gaps != 1 || c->reads || !is_orderly(c) ||
        c->ladder.psn == ((uint32_t)c->nak.position & PSN_MASK))
        return NULL;
    return textf("the responder asked for PSN %u, but the first sending and %u more all went on "
                 "at PSN %u",
                 (uint32_t)c->nak.position & PSN_MASK, c->ladder.rungs + 1, c->ladder.psn);
}

static const char *unanswered(const struct connection *c)
{
    /* Where a queue overflows, it may drop one packet time after time. */
    bool amid_losses = c->responder->losses >= LOSSES_MIN && responder_went_on(c);

    if (!is_surely_stuck(c) || too_large(c) || skips_psns(c) || c->stall_explained || amid_losses ||
        (!connection_has_replies(c) && c->notes->hop_limit <= 1))
        return NULL;
    return stuck_evidence(c, owes_first_large(c) && connection_has_replies(c)
                                 ? ". Only small frames were ever answered, so either the path "
                                   "died then, or an MTU on it is too small"
                                 : "");
}

static bool ladder_backs_off(const struct ladder *ladder)
{
    unsigned rises = 0;

    /* The first wait may have begun before the capture did, or at a reply that it lacks. */
    for (size_t i = 2; i < min_u64(ladder->rungs, LADDER_RUNGS); i++) {
        double ratio = (double)ladder->waits_ns[i] / (double)ladder->waits_ns[i - 1];

        if (ratio < 1 / BACK_OFF_MIN || ratio > BACK_OFF_MAX)
            return false;
        rises += ratio > BACK_OFF_MIN;
    }
    return rises >= BACK_OFFS_MIN;
}

static const char *backs_off(const struct connection *c)
{
    const struct ladder *ladder = &c->tallest;

    /* Resends that were lost before the capture point, or held by a pause or by CNPs, lengthen the
     * waits. */
    if (!ladder_backs_off(ladder) || !replies_would_show(c) || !ladder->unanswered ||
        connection_met_pause(c) || connection_cnps(c))
        return NULL;
    return textf("PSN %u was resent after %s, where a QP's timeout gives equal waits", ladder->psn,
                 ladder_text(ladder));
}

/* Where no receiver at all sends CNPs, the cnp measure says so. */
static const char *stays_silent(const struct connection *c)
{
    int64_t arrived = (int64_t)(c->counts.marked_data - c->counts.resends - c->counts.duplicates) -
                      (c->top - c->acknowledged);

    if (!c->receiver_lacks_cnps || c->reads || connection_obstacle(c) ||
        arrived < ARRIVED_MARKS_MIN)
        return NULL;
    return textf("it acknowledged at least %" PRId64 " marked packets and sent no CNP, while "
                 "other receivers' CNPs were captured",
                 arrived);
}

static const char *corrupts(const struct connection *c)
{
    const struct connection_counts *counts = &c->counts;

    /* Damage by the capture itself leads to no resend. */
    if (!counts->icrc_bad || counts->icrc_bad >= counts->icrc_good || !counts->damaged_resends)
        return NULL;
    return textf("%" PRIu64 " of %" PRIu64 " frames had a wrong ICRC, and %" PRIu64
                 " of those had to be sent again",
                 counts->icrc_bad, counts->icrc_bad + counts->icrc_good, counts->damaged_resends);
}

static const struct capture_rule {
    const char *(*test)(const struct connection *c);
    enum parameter_id check;
    const char *how;     /* follows the check's wording; or NULL */
    const char *first;   /* what to do before the check's remedy; or NULL */
    const char *remedy;  /* in place of the check's; or NULL */
    const char *summary; /* likewise */
} rules[] = {
    { stalls, .check = NP_RNR_STALL },
    { refuses, .check = NP_FATAL_NAK },
    { skips, RP_GO_BACK_N, .how = "it skips the packet that a NAK asks for" },
    { rewinds, RP_GO_BACK_N, .how = "it goes back further than a NAK asks" },
    { ignores, RP_GO_BACK_N, "it does not resend on a NAK",
      .first = "Capture at the sender, to see that the NAKs reach it." },
    { repeats_naks, NP_GO_BACK_N, .how = "it sends many NAKs for one gap" },
    { omits_naks, NP_GO_BACK_N, "it sends no NAK for a gap",
      .first = "Capture at the receiver, to see that the later packets reach it." },
    { expires, .check = PATH_HOP_LIMIT },
    { too_large, .check = PATH_MTU },
    { mtus_differ, PATH_MTU, .summary = "joins two QPs whose MTUs differ",
      .remedy = "Give both QPs the same path MTU: the smaller of the two ports' active_mtu." },
    { reuses_psns, .check = RP_PSN_MISUSE },
    { skips_psns, .check = RP_PSN_MISUSE },
    { unanswered, .check = PATH_UNANSWERED },
    { backs_off, .check = RP_RESEND_LADDER },
    { stays_silent, NP_SENDS_CNP,
      .remedy =
          "Compare this receiver's ECN settings for the priority with those of one that answers." },
    { corrupts, .check = PATH_ICRC },
};

static struct finding finding_of(const struct capture_rule *rule, const struct connection *c,
                                 const char *evidence, const struct source_trial *trial)
{
    enum role role = parameters[rule->check].role;
    const char *end = channel_name(trial, c->index * 2 + (role == ROLE_RP));
    struct finding finding =
        check_finding(rule->check, role == ROLE_PATH ? textf("to %s", end) : end,
                      textf("From %s, %s.", connection_name(c), evidence));

    finding.summary = text_join(rule->summary ? rule->summary : finding.summary, ": ", rule->how);
    finding.remedy = rule->remedy ? rule->remedy : text_join(rule->first, " ", finding.remedy);
    return finding;
}

/* Returns how many connections break it. */
static size_t apply_rule(const struct capture_rule *rule, struct judgement *judgement)
{
    size_t found = 0;

    EACH (c, judgement->list) {
        const char *evidence = rule->test(c);

        if (!evidence)
            continue;
        if (rule->check == NP_SENDS_CNP && judgement->trial->notes->outer_marks) {
            /* The tunnel's end may not pass them on. */
            result_harm(judgement->result, "marks on a tunnel's header drew no CNP");
            continue;
        }
        found++;
        c->stall_explained |= rule->check != RP_RESEND_LADDER && rule->check != NP_SENDS_CNP;
        c->loss_explained |= is_stuck(c) || rule->check == PATH_ICRC || rule->check == PATH_MTU ||
                             rule->check == RP_PSN_MISUSE;
        judge_finding(judgement, finding_of(rule, c, evidence, judgement->trial),
                      rule->check == RP_RESEND_LADDER ? 0 : WEIGHT_CAUSE);
    }
    return found;
}

static bool is_suspect(const struct connection *c)
{
    return (c->conduct.skipped || c->conduct.rewound || c->conduct.ignored || is_stuck(c)) &&
           !c->counts.overtaken && resends_would_show(c);
}

static uint64_t response_dscps(const struct connection *c)
{
    return c->dscps[PACKET_ACK] | c->dscps[PACKET_READ_RESPONSE];
}

void judge_ends(struct judgement *judgement)
{
    const struct connection *list = judgement->list;
    struct result *result = judgement->result;
    const struct connection *suspect = FIND(c, list, is_suspect(c));
    const struct connection *mixed =
        FIND(c, list, !connection_obstacle(c) && !(c->dscps[PACKET_REQUEST] & response_dscps(c)));
    size_t found = 0;

    /* Not a finding: it does no harm until the lossy class meets congestion. */
    if (mixed)
        result_warning(result,
                       textf("DSCP differs by direction: from %s, requests carry %d and "
                             "responses %d. Unless that is meant, one direction is "
                             "outside the lossless class; set it on both ends' QPs.",
                             connection_name(mixed), __builtin_ctzll(mixed->dscps[PACKET_REQUEST]),
                             __builtin_ctzll(response_dscps(mixed))));
    for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
        found += apply_rule(&rules[i], judgement);
    if (suspect && !found)
        result_warning(result, textf("From %s, a loss was not repaired as go-back-N asks. A "
                                     "further loss, or frames that the capture lacks, would "
                                     "look the same, so no device is blamed; capture both "
                                     "directions at the sender to tell.",
                                     connection_name(suspect)));
}
