#include "analyzer/source/capture/input.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/util/arena.h"
#include "common/util/base.h"

static bool is_standard_input(const struct capture_file *file)
{
    return strcmp(file->path, "-") == 0;
}

/* Reads up to the first frame, also for a second time. */
static void begin(struct capture_file *file)
{
    int fd = -1;

    reader_clear(&file->reader);
    file->waits = false;
    if (file->unpacker.buffer) {
        unpack_rewind(&file->unpacker);
    } else if ((fd = is_standard_input(file) ? dup(STDIN_FILENO)
                                             : open(file->path, O_RDONLY | O_CLOEXEC)) >= 0) {
        unpack_open(&file->unpacker, fd);
    } else {
        file->reader = (struct reader){ .status = READER_UNREADABLE, .fault = strerror(errno) };
        return;
    }
    if (!reader_next(&file->reader, &file->unpacker, &file->stamped))
        file->stamped.epoch_ns = TIME_NEVER;
}

static void rest(struct capture_file *file)
{
    if (file->reopens)
        unpack_close(&file->unpacker);
    file->waits = file->reopens && file->reader.status == READER_FRAME;
}

const char *capture_foreign_link(const struct reader *reader)
{
    return reader->foreign_type == LINK_TYPE_INFINIBAND
               ? "native InfiniBand"
               : textf("link type %u", reader->foreign_type);
}

/* Of a file with no frame. The last one of a rotated set may be empty, or cut off at its start. */
static int refuse(const struct capture_file *file, bool alone, struct error *err)
{
    const struct reader *reader = &file->reader;
    bool has_header = reader->interfaces && reader->interfaces->len;

    if (reader->status == READER_NO_CAPTURE)
        return error_set(
            err, -EINVAL,
            "not a readable pcap, pcapng or ERF capture; take it out of any tar or zip "
            "archive, or convert another format with `editcap -F pcapng`. Saved counters go to "
            "`anytest triage`");
    if (reader->status == READER_UNREADABLE)
        return error_set(err, -EINVAL, "no frame can be read: %s", reader->fault);
    if (reader->foreign_frames && reader->foreign_type == LINK_TYPE_INFINIBAND)
        return error_set(err, -EINVAL,
                         "it holds native InfiniBand, and Anytest judges only RoCE, which runs "
                         "over Ethernet; for an InfiniBand fabric, use `ibdiagnet` or Wireshark");
    if (reader->foreign_frames)
        return error_set(err, -EINVAL,
                         "unsupported %s; capture as Ethernet, Linux cooked or raw IP",
                         capture_foreign_link(reader));
    if (has_header || !alone)
        return 0;
    return error_set(err, -EINVAL, "it is %s; check that the capture ran and was copied whole",
                     reader->status == READER_CUT_OFF ? "truncated before its first frame"
                                                      : "empty");
}

static int open_file(struct capture_file *file, bool alone, GHashTable *named, struct error *err)
{
    struct stat status;

    if (is_standard_input(file) ? fstat(STDIN_FILENO, &status) : stat(file->path, &status))
        return error_set(err, -EIO, "cannot open it: %s", strerror(errno));
    if (is_standard_input(file) && isatty(STDIN_FILENO))
        return error_set(err, -EINVAL, "it is a terminal; pipe a capture in, or name a file");
    if (!g_hash_table_add(
            named, g_strdup_printf("%ju %ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino)))
        return error_set(err, -EINVAL, "it is given twice; name each file once");
    file->reopens = !alone && S_ISREG(status.st_mode) && !is_standard_input(file);
    begin(file);
    rest(file);
    return file->reader.frames ? 0 : refuse(file, alone, err);
}

/* Equal times go by name, so that the order of the paths never matters. */
static int by_first_frame(const void *first, const void *second)
{
    const struct capture_file *a = *(struct capture_file *const *)first,
                              *b = *(struct capture_file *const *)second;

    if (a->stamped.epoch_ns != b->stamped.epoch_ns)
        return a->stamped.epoch_ns < b->stamped.epoch_ns ? -1 : 1;
    return strverscmp(a->path, b->path);
}

int capture_input_open(struct capture_input *input, const char *const *paths, size_t count,
                       struct error *err)
{
    g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    input->files = g_new0(struct capture_file *, count);
    input->open = g_ptr_array_new();
    for (uint32_t i = 0; i < count; i++) {
        struct capture_file *file = input->files[input->count++] = g_new0(struct capture_file, 1);

        *file = (struct capture_file){ .path = paths[i], .number = i };
        int rc = open_file(file, count == 1, named, err);

        if (rc) {
            error_prefix(err, "%s", is_standard_input(file) ? "standard input" : file->path);
            return rc;
        }
        input->from_tester |= file->reader.from_tester;
    }
    qsort(input->files, count, sizeof(struct capture_file *), by_first_frame);
    for (size_t i = 1; i < count; i++)
        input->files[i - 1]->next = input->files[i];
    return 0;
}

void capture_input_close(struct capture_input *input)
{
    for (size_t i = 0; i < input->count; i++) {
        reader_clear(&input->files[i]->reader);
        unpack_close(&input->files[i]->unpacker);
        g_free(input->files[i]);
    }
    g_free(input->files);
    if (input->open)
        g_ptr_array_unref(input->open);
}

bool capture_input_rewind(struct capture_input *input)
{
    for (size_t i = 0; i < input->count; i++)
        if (!unpack_can_rewind(&input->files[i]->unpacker))
            return false;
    for (size_t i = 0; i < input->begun; i++) {
        begin(input->files[i]);
        rest(input->files[i]);
    }
    g_ptr_array_set_size(input->open, 0);
    input->begun = 0;
    input->current = NULL;
    return true;
}

/* The open file with the earliest frame, or NULL. Sets the horizon by the other open files. */
static struct capture_file *earliest(struct capture_input *input)
{
    struct capture_file *best = NULL;

    input->horizon_ns = TIME_NEVER;
    for (guint i = 0; i < input->open->len; i++) {
        struct capture_file *file = input->open->pdata[i], *later = file;

        if (!best || file->stamped.epoch_ns < best->stamped.epoch_ns) {
            later = best;
            best = file;
        }
        if (later)
            input->horizon_ns = min_u64(input->horizon_ns, later->stamped.epoch_ns);
    }
    return best;
}

static struct capture_file *switch_file(struct capture_input *input)
{
    struct capture_file *file = input->current;

    if (file && file->reader.status != READER_FRAME) {
        g_ptr_array_remove(input->open, file);
        rest(file);
    }
    for (file = earliest(input); input->begun < input->count; file = earliest(input)) {
        struct capture_file *coming = input->files[input->begun];

        if (file && coming->stamped.epoch_ns >= file->stamped.epoch_ns) {
            input->horizon_ns = min_u64(input->horizon_ns, coming->stamped.epoch_ns);
            break;
        }
        input->begun++;
        if (coming->waits)
            begin(coming);
        if (coming->reader.status == READER_FRAME)
            g_ptr_array_add(input->open, coming);
    }
    return input->current = file;
}

size_t capture_input_next(struct capture_input *input, const struct capture_file **from,
                          struct stamped_frame *frames, size_t most)
{
    struct capture_file *file = input->current;

    if (!file || !reader_next(&file->reader, &file->unpacker, &file->stamped) ||
        file->stamped.epoch_ns >= input->horizon_ns)
        file = switch_file(input);
    if (!file)
        return 0;
    *from = file;
    frames[0] = file->stamped;
    return 1 + reader_next_usual(&file->reader, &file->unpacker, input->horizon_ns, frames + 1,
                                 most - 1);
}
