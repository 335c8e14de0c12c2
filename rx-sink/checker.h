/*
 * Checks a lane's ICRCs, as tester.check_icrc says. A payload is left unread only while the lane is
 * behind, and only if the frame's headers were found sound. Pure.
 */
#pragma once

#include "common/config/testbed.h"
#include "common/trace/record.h"
#include "common/util/random.h"
#include "rx-sink/icrc_pattern.h"

#define CHECKER_PATTERNS 4U
#define CHECKER_UNREAD_MAX 15U    /* payloads in a row */
#define CHECKER_BEHIND_FRAMES 64U /* some drivers hand over no more at once */

struct checker {
    enum icrc_policy policy; /* ICRC_AUTO becomes ICRC_ALL with the first bad one */
    bool behind;
    uint32_t may_skip; /* payloads, before the next that must be read */
    uint32_t unread;   /* payloads; its owner counts and clears it */
    uint32_t unlearnt; /* frames that must fit no pattern before one is replaced */
    uint32_t oldest;   /* of the patterns */
    struct random random;
    struct icrc_pattern patterns[CHECKER_PATTERNS];
};

/* For one trial. In virtual time a lane is never behind. */
void checker_init(struct checker *checker, enum icrc_policy policy, bool virtual_time);

/* The next frames are from a poll that found so many waiting. */
static inline void checker_note_poll(struct checker *checker, uint32_t frames)
{
    checker->behind = frames >= CHECKER_BEHIND_FRAMES;
    if (!checker->behind)
        checker->may_skip = 0;
}

/* The pattern of that layout, or NULL. */
static inline struct icrc_pattern *checker_pattern(struct checker *checker,
                                                   const struct roce_layout *layout)
{
    for (uint32_t i = 0; i < CHECKER_PATTERNS; i++)
        if (!memcmp(&checker->patterns[i].layout, layout, sizeof(*layout)))
            return &checker->patterns[i];
    return NULL;
}

/* Reads the whole frame. `fitted` is a pattern that its headers fit, or NULL. */
uint8_t checker_read(struct checker *checker, const struct icrc_pattern *fitted,
                     const uint8_t *frame, const struct roce_packet *packet);

/* Whether a frame whose headers fit a pattern stays unread. If not, checker_read() comes next. */
static inline bool checker_skip(struct checker *checker)
{
    if (!checker->may_skip)
        return false;
    checker->may_skip--;
    checker->unread++;
    return true;
}

/* Returns RECORD_ICRC_GOOD or RECORD_ICRC_BAD, or 0 if it did not read the whole frame. */
uint8_t checker_take(struct checker *checker, const uint8_t *frame,
                     const struct roce_packet *packet);

/* Whether it counts among the payloads: a CNP's reserved bytes do not. */
static inline bool checker_is_payload(const struct roce_header *header)
{
    return header->payload_bytes && header->opcode != ROCE_CNP;
}
