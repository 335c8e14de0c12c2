#include "analyzer/source/capture/capture.h"

#include <errno.h>

#include "analyzer/base/huge_pages.h"
#include "analyzer/source/channel.h"

#define BATCH_RECORDS 2048U

/* How many frames surely fit, if each is a pause for all priorities. */
static size_t room_in_frames(const struct capture *capture)
{
    return (HELD_RECORDS - (capture->held - capture->released)) / PAUSE_PRIORITIES;
}

static uint64_t resolution_ns(const struct capture *capture)
{
    uint64_t step_ns = capture->resolution_ns ? capture->resolution_ns
                                              : timestamps_resolution_ns(&capture->stamps);

    for (size_t i = 0; i < capture->input.count; i++)
        step_ns = max_u64(step_ns, capture->input.files[i]->reader.unit_ns);
    return step_ns;
}

static bool repeats_many_acks(const struct copies *copies)
{
    return copies->repeats && copies->repeats * 8 >= copies->replies;
}

/* Returns -EAGAIN if the input may hold two taps, and has been rewound. */
static int look_for_two_taps(struct capture *capture, struct error *err)
{
    const struct copies *copies = &capture->copies;
    bool likely =
        copies->late >= 2 && copies->late * 2 > copies->repeats && repeats_many_acks(copies);
    bool sure = false;

    /* A tap whose clock is far ahead begins again after the other's end, as a new QP would. */
    likely |= capture->several_places && capture->pairing.psns_jumped;
    capture->next_look = 2 * capture->stamps.count;
    for (uint32_t i = 0; i < capture->pairing.direction_count; i++)
        for (size_t reply = 0; reply < 2; reply++) {
            likely |= repeats_are_many(&capture->repeats[i][reply]);
            sure |= repeats_are_sure(&capture->repeats[i][reply]);
        }
    if (likely && capture_input_rewind(&capture->input))
        return -EAGAIN;
    if (sure && !copies->found)
        return error_set(err, -EINVAL,
                         "the capture holds two taps, which takes a second reading, and that shows "
                         "too late in a pipe; save it to a file, and give that");
    return 0;
}

static int fill_from_input(struct capture *capture, struct error *err)
{
    if (capture->ended)
        return 0;
    while (!capture->ended && room_in_frames(capture))
        capture_take_frames(capture, room_in_frames(capture));
    return capture->ended || capture->stamps.count >= capture->next_look
               ? look_for_two_taps(capture, err)
               : 0;
}

static int fill_from_taps(struct capture *capture, struct error *err)
{
    while (!capture->ended && room_in_frames(capture)) {
        struct record *record = record_at(capture, capture->held);
        int rc = two_taps_next(capture->taps, record, err);

        capture->ended = rc <= 0;
        if (capture->ended)
            return rc;
        record->time_ns = timestamps_add(&capture->stamps, record->time_ns);
        capture_hold(capture);
    }
    return 0;
}

static int fill(struct capture *capture, struct error *err)
{
    int rc = capture->taps ? fill_from_taps(capture, err) : fill_from_input(capture, err);

    capture->trial.resolution_ns = resolution_ns(capture);
    if (capture->ended)
        capture->trial.stop_ns = capture->stamps.latest_ns;
    return rc;
}

/* Whether the record is the capture's own copy. A mark that only the copy carried is kept. */
__attribute__((noinline)) static bool
is_copy(struct capture *capture, const struct direction *direction, struct record *record)
{
    const struct direction *peer = direction->peer ? direction->peer : direction->guessed_by;
    enum frame_sight sight = record->port;

    record->port = 0;
    if (!copies_explain(&capture->copies, &direction->copies, peer ? &peer->copies : NULL))
        return false;
    if (sight == SIGHT_MARKED_LATER)
        record->tos |= ROCE_CE;
    capture->counts.copies += sight == SIGHT_SECOND;
    return sight == SIGHT_SECOND;
}

/* Returns whether the record is to be passed on. */
static bool release(struct capture *capture, struct record *record)
{
    struct direction *direction;

    if (record->flow == FLOW_NONE)
        return true;
    direction = opaque(&capture->pairing.directions[record->flow]);
    if (!record->port && flow_table_assign_usual(direction, record))
        return true;
    if (!direction->peer && !roce_is(record->opcode, ROCE_IS_REQUEST))
        pairing_settle(&capture->pairing, direction);
    if (record->port && is_copy(capture, direction, record))
        return false;
    if (!flow_table_assign(&capture->flows, direction, record))
        capture->counts.over_limit++;
    return true;
}

/* Returns how many are to be passed on, which it moves to the front. */
__attribute__((flatten, noinline)) static size_t release_all(struct capture *capture,
                                                             struct record *records, size_t count)
{
    size_t dropped = 0;

    for (struct record *record = records; record < records + count; record++) {
        if (!release(capture, record))
            dropped++;
        else if (dropped)
            *(record - dropped) = *record;
    }
    return count - dropped;
}

static ssize_t capture_read(struct source *source, const struct record **batch, struct error *err)
{
    struct capture *capture = (struct capture *)source;
    struct record *records;
    size_t count, kept;

    /* What was read before any damage is analyzed; capture_describe() tells of the rest. */
    do {
        int rc = fill(capture, err);

        if (rc)
            return rc;
        /* Only the last batch is short, so none wraps around the ring. */
        records = record_at(capture, capture->released);
        count = min_u64(capture->held - capture->released, BATCH_RECORDS);
        kept = release_all(capture, records, count);
        capture->released += count;
    } while (count && !kept);
    capture->trial.flow_count = capture->flows.count;
    if (!count) {
        capture->notes.has_copies = capture->copies.found || repeats_many_acks(&capture->copies);
        flow_table_note_echoes(&capture->flows, &capture->pairing);
        capture_describe(capture);
    }
    *batch = records;
    return (ssize_t)kept;
}

static int capture_next_trial(struct source *source, const struct source_trial **trial,
                              struct error *err)
{
    struct capture *capture = (struct capture *)source;

    (void)err;
    if (capture->trial_given)
        return 0;
    capture->trial_given = true;
    *trial = &capture->trial;
    return 1;
}

static void free_state(struct capture *capture)
{
    two_taps_free(capture->taps);
    pairing_free(&capture->pairing);
    flow_table_free(&capture->flows);
    json_decref(capture->source.about);
    json_decref(capture->source.warnings);
    huge_pages_free(capture, sizeof(*capture));
}

static void capture_close(struct source *source)
{
    capture_input_close(&((struct capture *)source)->input);
    free_state((struct capture *)source);
}

/* Takes the input. */
static struct capture *capture_new(const struct capture_input *input, uint64_t link_rate_bps)
{
    static const struct source_ops ops = { capture_next_trial, capture_read,
                                           .close = capture_close };
    struct capture *capture = huge_pages_alloc(sizeof(*capture), offsetof(struct capture, pairing));

    capture->source = (struct source){
        .ops = &ops, .kind = "capture", .about = json_object(), .warnings = json_array()
    };
    capture->input = *input;
    capture->first_place = place_of(input->files[0]->number, input->files[0]->stamped.interface);
    capture->several_places = input->count > 1;
    pairing_init(&capture->pairing);
    flow_table_init(&capture->flows);
    capture->notes = (struct capture_notes){ .link_rate_bps = link_rate_bps,
                                             .flows = capture->flows.notes,
                                             .from_tester = input->from_tester };
    capture->trial = (struct source_trial){ .label = "capture",
                                            .complete = true,
                                            .evidence = EVIDENCE_FRAMES | EVIDENCE_CAPTURE,
                                            .notes = &capture->notes,
                                            .flows = capture->flows.flows,
                                            .stop_ns = TIME_NEVER };
    return capture;
}

int capture_source_again(struct source **source, struct error *err)
{
    struct capture *first = (struct capture *)*source;
    struct capture *capture = capture_new(&first->input, first->notes.link_rate_bps);

    free_state(first);
    *source = &capture->source;
    capture->taps = two_taps_new();
    capture_take_frames(capture, SIZE_MAX);
    capture->resolution_ns = resolution_ns(capture);
    capture->stamps = (struct timestamps){ 0 };
    capture->ended = false;
    int rc = two_taps_resolve(capture->taps, &capture->pairing, capture->resolution_ns,
                              &capture->notes, &capture->counts.tap_copies, err);

    return rc ? rc : fill(capture, err);
}

int capture_source_open(const char *const *paths, size_t count, uint64_t link_rate_bps,
                        struct source **source, struct error *err)
{
    struct capture_input input = { 0 };
    int rc = capture_input_open(&input, paths, count, err);

    if (rc) {
        capture_input_close(&input);
        return rc;
    }
    *source = &capture_new(&input, link_rate_bps)->source;
    if ((rc = fill((struct capture *)*source, err)) == -EAGAIN)
        rc = capture_source_again(source, err);
    if (rc)
        capture_close(*source);
    return rc;
}
