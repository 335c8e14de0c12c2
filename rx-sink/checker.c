#include "rx-sink/checker.h"

#define FRAMES_PER_LESSON 1024 /* so that payloads which never repeat cost little but their CRC */

void checker_init(struct checker *checker, enum icrc_policy policy, bool virtual_time)
{
    *checker =
        (struct checker){ .policy = policy == ICRC_AUTO && virtual_time ? ICRC_ALL : policy };
}

static void learn(struct checker *checker, const uint8_t *frame, const struct roce_packet *packet)
{
    struct icrc_pattern *oldest = &checker->patterns[checker->oldest];
    struct icrc_pattern *pattern = checker_pattern(checker, &packet->layout);

    if (!checker_is_payload(&packet->header) || !icrc_pattern_suits(&packet->layout))
        return;
    if (pattern || oldest->layout.icrc) {
        if (++checker->unlearnt < FRAMES_PER_LESSON)
            return;
        checker->unlearnt = 0;
    }
    if (!pattern)
        checker->oldest = (checker->oldest + 1) % CHECKER_PATTERNS;
    icrc_pattern_learn(pattern ? pattern : oldest, frame, &packet->layout);
}

uint8_t checker_read(struct checker *checker, const struct icrc_pattern *fitted,
                     const uint8_t *frame, const struct roce_packet *packet)
{
    if (!fitted || !icrc_pattern_fits_payload(fitted, frame)) {
        if (!icrc_check(frame, packet)) {
            checker->policy = ICRC_ALL;
            checker->may_skip = 0;
            return RECORD_ICRC_BAD;
        }
        learn(checker, frame, packet);
    }
    /* The distance varies, or QPs that take turns could miss every read. */
    if (fitted && checker->behind && checker->policy == ICRC_AUTO)
        checker->may_skip = CHECKER_UNREAD_MAX - (uint32_t)(random_next(&checker->random) & 1);
    return RECORD_ICRC_GOOD;
}

uint8_t checker_take(struct checker *checker, const uint8_t *frame,
                     const struct roce_packet *packet)
{
    bool payload = checker_is_payload(&packet->header);

    if (checker->policy == ICRC_NONE) {
        checker->unread += payload;
        return 0;
    }

    const struct icrc_pattern *pattern = payload ? checker_pattern(checker, &packet->layout) : NULL;
    bool fits = pattern && icrc_pattern_residue(pattern, frame) == pattern->residue;

    if (fits && checker_skip(checker))
        return 0;
    return checker_read(checker, fits ? pattern : NULL, frame, packet);
}
