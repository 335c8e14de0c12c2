/* What the report says about a capture itself, as opposed to the traffic in it. */
#include <inttypes.h>

#include "analyzer/base/text.h"
#include "analyzer/source/capture/capture.h"
#include "common/util/arena.h"
#include "common/util/list.h"

#define warn(capture, ...)                                                                         \
    json_array_append_new((capture)->source.warnings, json_sprintf(__VA_ARGS__))

static uint64_t roce_frames(const struct capture *capture)
{
    return capture->counts.by_class[FRAME_ROCE] + capture->counts.by_class[FRAME_ROCE_PARTIAL];
}

static uint64_t all_frames(const struct capture *capture)
{
    uint64_t frames = 0;

    EACH (file, *capture->input.files)
        frames += file->reader.frames + file->reader.foreign_frames;
    return frames;
}

/* A result holds no path, so one of several files goes by its last name. */
static const char *name_of(const struct capture *capture, const struct capture_file *file,
                           const char *if_alone)
{
    const char *slash = strrchr(file->path, '/');

    return capture->input.count == 1 ? if_alone : textf("%s", slash ? slash + 1 : file->path);
}

static void state_files(struct capture *capture)
{
    const char *links = NULL;
    bool whole = true;

    EACH (file, *capture->input.files) {
        const char *names = file->reader.link_names;

        if (names && !(links && strstr(links, names)))
            links = text_join(links, ", ", names);
        whole &= file->reader.status == READER_END;
    }
    json_object_set_new(capture->source.about, "link_type", json_string(links ? links : "none"));
    json_object_set_new(capture->source.about, "read_to_end", json_boolean(whole));
}

static void state_facts(struct capture *capture)
{
    const struct capture_counts *counts = &capture->counts;
    const struct {
        const char *name;
        uint64_t value;
    } facts[] = {
        { "files", capture->input.count },
        { "frames", all_frames(capture) },
        { "roce_frames", roce_frames(capture) },
        { "pause_frames", counts->by_class[FRAME_PAUSE] },
        { "other_frames", counts->by_class[FRAME_OTHER] },
        { "malformed_frames", counts->by_class[FRAME_MALFORMED] },
        { "too_short_frames", counts->by_class[FRAME_TOO_SHORT] },
        { "partial_header_frames", counts->by_class[FRAME_ROCE_PARTIAL] },
        { "tunnelled_frames", counts->tunnelled },
        { "copied_frames", counts->copies + counts->tap_copies },
        { "outer_marks", capture->notes.outer_marks },
        { "icrc_not_captured", counts->icrc_unchecked },
        { "flows", capture->flows.count },
        { "paired_connections", capture->pairing.connections },
        { "uncertain_pairs", capture->pairing.tied },
        { "unpaired_replies", capture->flows.lone_replies },
        { "frames_over_flow_limit", counts->over_limit },
        { "resolution_ns", capture->trial.resolution_ns },
        { "duration_ns", capture->stamps.latest_ns },
    };

    state_files(capture);
    for (size_t i = 0; i < ARRAY_SIZE(facts); i++)
        member_set_count(capture->source.about, facts[i].name, facts[i].value);
}

static void warn_of_file(struct capture *capture, const struct capture_file *file)
{
    const struct reader *reader = &file->reader;
    const char *name = name_of(capture, file, "The capture");
    uint64_t frames = reader->frames + reader->foreign_frames;

    if (reader->status == READER_CUT_OFF)
        warn(capture, "%s is cut off after frame %" PRIu64 ", and was analyzed up to there.", name,
             frames);
    else if (reader->status == READER_UNREADABLE)
        warn(capture,
             "%s is unreadable after frame %" PRIu64 " (%s), and was analyzed up to there; copy "
             "the file again.",
             name, frames, reader->fault);
    else if (!frames && capture->input.count > 1)
        warn(capture, "%s holds no frames.", name);
    if (reader->foreign_frames)
        warn(capture, "%s has frames of %s, which cannot be read: %" PRIu64 ".", name,
             capture_foreign_link(reader), reader->foreign_frames);
}

static void warn_of_frames(struct capture *capture)
{
    const struct capture_counts *counts = &capture->counts;
    uint64_t frames = all_frames(capture);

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

#define TAPS_IN_DOUBT                                                                              \
    "seems to merge two taps, and it is unclear which of them saw many of its frames; give "       \
    "the two files as they were captured"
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

    EACH (file, *capture->input.files) {
        const struct reader *reader = &file->reader;

        if (reader->status == READER_UNREADABLE)
            return textf("%s is unreadable after frame %" PRIu64 " (%s)",
                         name_of(capture, file, "it"), reader->frames + reader->foreign_frames,
                         reader->fault);
        if (reader->foreign_frames)
            return textf("%s has %" PRIu64 " frames of %s, which cannot be read",
                         name_of(capture, file, "it"), reader->foreign_frames,
                         capture_foreign_link(reader));
    }
    if (capture->notes.taps_in_doubt)
        return "it " TAPS_IN_DOUBT;
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        if (rows[i].count)
            return textf("%" PRIu64 " of its %" PRIu64 " frames %s", rows[i].count,
                         all_frames(capture), rows[i].why);
    return NULL;
}

void capture_describe(struct capture *capture)
{
    const char *why = why_unread(capture);

    json_array_clear(capture->source.warnings);
    state_facts(capture);
    EACH (file, *capture->input.files)
        warn_of_file(capture, file);
    warn_of_frames(capture);
    warn_of_counts(capture);
    if (capture->notes.taps_in_doubt)
        warn(capture, "The capture " TAPS_IN_DOUBT ". Its counts may be off.");
    capture->trial.unread = why ? textf("the capture was judged only in part: %s", why) : NULL;
}
