/* What the report says about a capture itself, as opposed to the traffic in it. */
#include <inttypes.h>

#include "analyzer/source/capture/capture.h"
#include "common/util/arena.h"

#define warn(capture, ...)                                                                         \
    json_array_append_new((capture)->source.warnings, json_sprintf(__VA_ARGS__))

static uint64_t roce_frames(const struct capture *capture)
{
    return capture->counts.by_class[FRAME_ROCE] + capture->counts.by_class[FRAME_ROCE_PARTIAL];
}

static void state_facts(struct capture *capture)
{
    const struct capture_counts *counts = &capture->counts;
    const struct {
        const char *name;
        uint64_t value;
    } facts[] = {
        { "frames", capture->stamps.count },
        { "roce_frames", roce_frames(capture) },
        { "pause_frames", counts->by_class[FRAME_PAUSE] },
        { "other_frames", counts->by_class[FRAME_OTHER] },
        { "malformed_frames", counts->by_class[FRAME_MALFORMED] },
        { "too_short_frames", counts->by_class[FRAME_TOO_SHORT] },
        { "partial_header_frames", counts->by_class[FRAME_ROCE_PARTIAL] },
        { "tunnelled_frames", counts->tunnelled },
        { "copied_frames", counts->copies },
        { "icrc_not_captured", counts->icrc_unchecked },
        { "flows", capture->flows.count },
        { "paired_connections", capture->pairing.connections },
        { "uncertain_pairs", capture->pairing.tied },
        { "unpaired_replies", capture->flows.lone_replies },
        { "frames_over_flow_limit", counts->over_limit },
        { "resolution_ns", capture->trial.resolution_ns },
        { "duration_ns", capture->stamps.latest_ns },
    };
    json_t *about = capture->source.about;

    json_object_set_new(about, "link_type", json_string(capture->input.link_name));
    json_object_set_new(about, "read_to_end", json_boolean(capture->status == INPUT_END));
    for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
        json_object_set_new(about, facts[i].name, json_integer((json_int_t)facts[i].value));
}

static void warn_of_file(struct capture *capture)
{
    const struct capture_counts *counts = &capture->counts;
    uint64_t frames = capture->stamps.count;

    if (capture->status == INPUT_CUT_OFF)
        warn(capture,
             "The capture is cut off after frame %" PRIu64 ", and was analyzed up to there.",
             frames);
    if (capture->status == INPUT_UNREADABLE)
        warn(capture,
             "The capture is unreadable after frame %" PRIu64 " (%s), and was analyzed up to "
             "there; " UNREADABLE_REMEDY ".",
             frames, capture->input.fault);
    if (!frames)
        warn(capture, "The capture holds no frames; check its interface and its filter.");
    else if (!roce_frames(capture) && !counts->by_class[FRAME_TOO_SHORT] &&
             !counts->by_class[FRAME_MALFORMED])
        warn(capture,
             "No frame of the %" PRIu64 " captured is RoCE (UDP port 4791 or EtherType 0x8915). "
             "RDMA bypasses the kernel's interface: capture on the RDMA device or a mirror port.",
             frames);
    if (counts->delayed)
        warn(capture,
             "Frames stamped earlier than the one before: %" PRIu64 ". They were moved later, by "
             "up to %" PRIu64 " ns; `reordercap` sorts a capture by time.",
             counts->delayed, counts->longest_delay_ns);
}

#define RAISE_SNAP "capture with a snap length of 256 bytes or more"

static void warn_of_count(struct capture *capture, const char *what, uint64_t count, const char *so)
{
    if (count)
        warn(capture, "%s: %" PRIu64 ". %s.", what, count, so);
}

static void warn_of_counts(struct capture *capture)
{
    const struct capture_counts *counts = &capture->counts;

    warn_of_count(capture, "Malformed RoCE frames", counts->by_class[FRAME_MALFORMED],
                  "Their lengths do not add up, so they were left out");
    warn_of_count(capture, "RoCE frames cut too short to read", counts->by_class[FRAME_TOO_SHORT],
                  "They were left out; " RAISE_SNAP);
    warn_of_count(capture, "RoCE frames cut inside their headers",
                  counts->by_class[FRAME_ROCE_PARTIAL],
                  "Their message sizes are unknown; " RAISE_SNAP);
    warn_of_count(
        capture, "Frames that the capture itself duplicated", counts->copies,
        "They were counted once. A mirror of both ingress and egress does this, and so does "
        "`tcpdump -i any`");
    warn_of_count(capture, "Times that the capture's clock went back", capture->stamps.clock_steps,
                  "Each step was taken out, so intervals across it are wrong");
    warn_of_count(
        capture, "Connections paired by order alone", capture->pairing.tied,
        "Their PSNs and ports do not tell them apart, so replies may count for the wrong QP");
    warn_of_count(capture, "Responses and CNPs that match no captured request",
                  capture->flows.lone_replies, "The capture may lack one direction");
    warn_of_count(capture, textf("Frames beyond the limit of %u flows", CAPTURE_FLOWS_MAX),
                  counts->over_limit, "They count in the totals alone; filter the capture by host");
}

/* Why some of the capture was not judged, or NULL. A file that ends in its last frame is whole. */
static const char *why_unread(const struct capture *capture)
{
    const struct capture_counts *counts = &capture->counts;
    const struct {
        uint64_t count;
        const char *why;
    } rows[] = {
        { counts->empty, "are empty, as where a file was zeroed; copy it again" },
        { counts->over_limit, "lie beyond the limit on flows; filter the capture by host" },
        { counts->by_class[FRAME_TOO_SHORT], "are cut too short to read; " RAISE_SNAP },
        { counts->by_class[FRAME_MALFORMED], "are malformed: their lengths do not add up" },
        { counts->over_pauser_limit,
          "are pauses beyond the limit on their senders; filter the capture by MAC address" },
    };

    if (capture->status == INPUT_UNREADABLE)
        return textf("it is unreadable after frame %" PRIu64 " (%s)", capture->stamps.count,
                     capture->input.fault);
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (rows[i].count)
            return textf("%" PRIu64 " of its %" PRIu64 " frames %s", rows[i].count,
                         capture->stamps.count, rows[i].why);
    return NULL;
}

void capture_describe(struct capture *capture)
{
    const char *why = why_unread(capture);

    json_array_clear(capture->source.warnings);
    state_facts(capture);
    warn_of_file(capture);
    warn_of_counts(capture);
    capture->trial.unread = why ? textf("the capture was judged only in part: %s", why) : NULL;
}
