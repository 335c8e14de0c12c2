#include "analyzer/measures/connections/counts.h"

#define RNR_CODE_MASK 0x1fU

void connection_count_damage(struct connection *c, const struct record *record)
{
    if (c->damaged && record->psn == c->damaged_psn) {
        c->counts.damaged_resends++;
        c->damaged = false;
    }
    if (record->flags & RECORD_ICRC_BAD && !c->damaged) {
        c->damaged_psn = record->psn;
        c->damaged = true;
    }
}

static void count_rnr_run(struct connection *c, const struct record *reply)
{
    struct rnr_run *run = &c->rnr_run;

    if (!run->count || run->psn != reply->psn)
        *run = (struct rnr_run){ .from_ns = reply->time_ns, .psn = reply->psn };
    run->until_ns = reply->time_ns;
    if (++run->count > c->longest_rnr_run.count)
        c->longest_rnr_run = *run;
}

void connection_count_refusal(struct connection *c, const struct record *reply)
{
    uint8_t syndrome = reply->syndrome, code = syndrome & RNR_CODE_MASK;

    if (roce_syndrome_is_nak(syndrome)) {
        c->counts.naks++;
        if (syndrome != ROCE_SYNDROME_NAK_SEQUENCE)
            c->fatal_syndrome = syndrome;
    } else if (roce_syndrome_is_rnr(syndrome)) {
        if (!c->counts.rnr_naks++ || roce_rnr_wait_ns(code) > roce_rnr_wait_ns(c->rnr_code))
            c->rnr_code = code;
        /* Until the requester tries again, further RNR NAKs ask for the same wait. */
        if (c->due.cue != CUE_RNR) {
            c->counts.rnr_wait_ns += roce_rnr_wait_ns(code);
            count_rnr_run(c, reply);
        }
    }
}

uint32_t packet_mtu_bytes(uint16_t full_packet_bytes)
{
    /* Headers are shorter than the least MTU. */
    return full_packet_bytes < MTU_MIN_BYTES
               ? 0
               : (uint32_t)min_u64(1U << (31 - __builtin_clz(full_packet_bytes)), ROCE_MTU_MAX);
}
