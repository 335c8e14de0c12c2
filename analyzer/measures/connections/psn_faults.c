/* Requesters that count PSNs otherwise than their responders. */
#include "analyzer/measures/connections/judge.h"

/* The MTU by which the requester counted the PSNs of its odd READ, or 0. */
static uint32_t counted_mtu_bytes(const struct connection *c)
{
    const struct read_span *span = &c->odd_span;
    uint32_t psns = roce_message_packets(span->bytes, packet_mtu_bytes(c->full_packet_bytes[1]));

    /* A requester that took all the responses has their MTU, and is merely one PSN short. */
    if (span->answered && span->psns + 1 == psns)
        return 0;
    /* Requests that were lost, or that the capture missed, leave too many PSNs as well. */
    if (span->psns > psns && (c->odd_spans < c->spans || (c->spans < REPEATS_MIN && !c->nak.open)))
        return 0;
    for (uint32_t mtu = ROCE_MTU_MAX; mtu >= MTU_MIN_BYTES; mtu /= 2)
        if (roce_message_packets(span->bytes, mtu) == span->psns)
            return mtu;
    return 0;
}

const char *mtus_differ(const struct connection *c)
{
    uint32_t responder = packet_mtu_bytes(c->full_packet_bytes[1]);
    uint32_t requester = packet_mtu_bytes(c->full_packet_bytes[0]);

    if (!requester && c->odd_spans)
        requester = counted_mtu_bytes(c);
    if (!requester || !responder || requester == responder || connection_obstacle(c))
        return NULL;
    return textf("the requester counts PSNs by an MTU of %u, and the responder answers READs in "
                 "packets of %u",
                 requester, responder);
}

const char *reuses_psns(const struct connection *c)
{
    const struct read_span *span = &c->odd_span;
    uint32_t mtu = packet_mtu_bytes(c->full_packet_bytes[1]);

    if (c->notes->guessed)
        return NULL;
    if (c->reuses)
        return textf("PSN %u went out with one verb, and then with another", c->reused_psn);
    if (!c->odd_spans || span->psns >= roce_message_packets(span->bytes, mtu) || mtus_differ(c))
        return NULL;
    return textf("a READ of %u bytes took %u PSNs, yet the next request, PSN %u, came only %u "
                 "after it; the responder takes that for a duplicate, and does not carry it out",
                 span->bytes, roce_message_packets(span->bytes, mtu), span->psn, span->psns);
}
