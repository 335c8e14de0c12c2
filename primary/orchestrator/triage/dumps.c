/* Files and trees of saved counters: which there are, their order, and which belong together. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "primary/orchestrator/counters/judge.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/triage/dump.h"
#include "primary/orchestrator/triage/metrics.h"
#include "primary/orchestrator/triage/triage.h"

#define FILE_BYTES_MAX (UINT64_C(1) << 30)
#define CHUNK_BYTES 65536
#define DEPTH_MAX 24
#define NO_COUNTER                                                                                 \
    "holds no counter that Anytest knows; save `ethtool -S INTERFACE`, `rdma statistic show` or "  \
    "`grep -r . /sys/class/infiniband/*/ports/*/hw_counters`"

struct file {
    const char *path;
    struct path_names names;
    uint32_t folder;
    const char *problem; /* why it gave nothing */
};

struct reader {
    struct triage *triage;
    GArray *files;
    GString *text;
    uint32_t folders, reading;
    uint32_t second_reading; /* the first of the second path; 0 if there is none */
    bool of_files;           /* no path so far is a tree */
    bool maybes_are_hosts;
    const char *clash; /* the first, as a message; or NULL */
};

static void add_file(struct reader *reader, const char *path, size_t inside, uint32_t folder,
                     const char *problem)
{
    struct file file = { g_intern_string(path), path_names(path, inside), folder, problem };

    if (reader->maybes_are_hosts && file.names.maybe_host)
        file.names = path_names_of_host(path, inside, file.names.maybe_host);
    g_array_append_val(reader->files, file);
}

/* Links to folders are followed only at the top, since those of sysfs lead round in circles. */
static void add_tree(struct reader *reader, const char *folder, size_t depth)
{
    g_autoptr(GDir) dir = g_dir_open(folder, 0, NULL);
    uint32_t number = ++reader->folders;

    if (!dir || depth > DEPTH_MAX)
        add_file(reader, folder, depth - 1, number,
                 textf("cannot be read: %s", dir ? "it lies too deep" : strerror(errno)));
    for (const char *name; dir && depth <= DEPTH_MAX && (name = g_dir_read_name(dir));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        struct stat status;

        if (*name == '.' || text_is(name, "__MACOSX"))
            continue;
        if (stat(path, &status) || S_ISREG(status.st_mode))
            add_file(reader, path, depth, number, NULL);
        else if (S_ISDIR(status.st_mode) &&
                 (depth == 1 || !g_file_test(path, G_FILE_TEST_IS_SYMLINK)) &&
                 access(arena_path(path, SURVEY_FILE), F_OK))
            add_tree(reader, path, depth + 1);
    }
}

static int by_time(const void *a, const void *b)
{
    const struct file *one = a, *other = b;

    return one->names.when == other->names.when ? strcmp(one->path, other->path)
                                                : strverscmp(one->names.when, other->names.when);
}

/* Returns NULL, or what is wrong with the file: "is empty". It may be a pipe. */
static const char *load(const char *path, GString *text)
{
    __attribute__((cleanup(close_fd))) int fd =
        text_is(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    static char chunk[CHUNK_BYTES];
    ssize_t got = -1;

    for (g_string_truncate(text, 0); fd >= 0 && (got = read(fd, chunk, sizeof(chunk))) > 0;) {
        if (memchr(chunk, '\0', (size_t)got))
            return "is not UTF-8 text; unpack an archive, give a capture to `anytest analyze`, or "
                   "convert UTF-16 with `iconv -f UTF-16 -t UTF-8`";
        if (text->len > FILE_BYTES_MAX)
            return "is over the limit of 1 GiB; split it by host";
        g_string_append_len(text, chunk, got);
    }
    return got ? textf("cannot be read: %s", strerror(errno)) : text->len ? NULL : "is empty";
}

static int read_file(struct reader *reader, guint index, struct error *err)
{
    struct file *file = &g_array_index(reader->files, struct file, index);
    struct dump dump = { &reader->triage->census,
                         file->path,
                         file->names,
                         { file->names.time_s, reader->reading, index, file->folder, 0,
                           file->names.device && name_is_device(file->names.device) },
                         .pairs_up = reader->of_files && reader->second_reading };

    if (file->problem || (file->problem = load(file->path, reader->text)))
        return 0;
    dump_read(&dump, reader->text->str);
    if (dump.ambiguous)
        return error_set(err, -EINVAL, "%s: %s", file->path, dump.problem);
    if (dump.clashed && !reader->clash)
        reader->clash = textf("%s: %s", file->path, dump.problem);
    if (!dump.taken && !dump.clashed) {
        file->problem = dump.problem ? textf("cannot be read: %s", dump.problem) : NO_COUNTER;
    } else if (dump.problem && !reader->triage->survey.undecided) {
        reader->triage->survey.undecided =
            textf("%s was read only in part: %s", file->path, dump.problem);
        text_list_add(&reader->triage->survey.warnings,
                      textf("%s.", reader->triage->survey.undecided));
    }
    return 0;
}

static int read_path(struct reader *reader, const char *path, struct error *err)
{
    g_autofree char *whole = g_canonicalize_filename(path, NULL);
    const char *given = text_is(path, ".") || g_str_has_prefix(path, "..") ? whole : path;
    guint first = reader->files->len, read = 0;
    bool is_tree = g_file_test(path, G_FILE_TEST_IS_DIR);
    int rc = 0;

    reader->of_files &= !is_tree;
    if (is_tree)
        add_tree(reader, given, 1);
    else
        add_file(reader, given, 0, ++reader->folders, NULL);
    if (first == reader->files->len)
        return error_set(err, -EINVAL, "%s holds no file", path);
    struct file *files = (struct file *)reader->files->data;

    qsort(files + first, reader->files->len - first, sizeof(*files), by_time);
    for (guint i = first; !rc && i < reader->files->len; i++) {
        reader->reading += i == first || files[i].names.when != files[i - 1].names.when;
        rc = read_file(reader, i, err);
        read += !files[i].problem;
    }
    if (rc || read)
        return rc;
    return error_set(err, -EINVAL, "%s%s %s",
                     is_tree ? textf("no file in %s is of use: ", path) : "", files[first].path,
                     files[first].problem);
}

/* A file that gave nothing counts against a clean result if it stands for a NIC or a host. */
static void note_unread(struct reader *reader)
{
    struct triage *triage = reader->triage;
    g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);
    const struct file *other = NULL;
    size_t others = 0;

    EACH_NIC (nic, triage->census.list)
        g_hash_table_add(hosts, (void *)nic->host);
    EACH_OF (const struct file, file, reader->files) {
        const char *host = file->names.host ? file->names.host : "", *device = file->names.device;
        bool is_device = device && name_is_device(device) && !sysfs_is_known(file->path) &&
                         !strstr(device, "bond") && !census_find(&triage->census, host, device);

        if (!file->problem)
            continue;
        if (is_device || (strpbrk(host, G_CSET_DIGITS) && g_hash_table_add(hosts, (void *)host)))
            survey_leave_out(
                &triage->survey, host, is_device ? device : NULL,
                textf("its file %.*s", (int)strcspn(file->problem, ";"), file->problem));
        else if (!others++)
            other = file;
    }
    if (other)
        text_list_add(&triage->survey.warnings,
                      textf("%s%s was passed over: it %.*s.", other->path,
                            others > 1 ? textf(", like %zu more,", others - 1) : "",
                            (int)strcspn(other->problem, ";"), other->problem));
}

/* Between two readings of a NIC, counters rise or begin again. Between two NICs, many sink. */
static bool counts_are_of_others(const struct census *census)
{
    const size_t *changes = census->changes;

    return changes[CHANGE_SANK] > 1 && 4 * changes[CHANGE_SANK] > changes[CHANGE_ROSE] &&
           3 * changes[CHANGE_SANK] >= changes[CHANGE_RESET];
}

/*
 * Folders such as t1 or data were read as no hosts'. Returns 1 if the folders beside them, or the
 * counters, say that they are.
 */
static int weigh_maybe_hosts(const struct reader *reader, struct error *err)
{
    const struct census *census = &reader->triage->census;
    g_autoptr(GHashTable) hosts = g_hash_table_new(g_str_hash, g_str_equal);
    const struct file *maybe_host = NULL, *later = NULL;
    bool beside_hosts = false, traffic_grew = false;

    EACH_NIC (nic, census->list) {
        g_hash_table_add(hosts, (void *)nic->host);
        traffic_grew |= packets_of(nic, true) > 0;
    }
    EACH_OF (const struct file, file, reader->files) {
        if (file->problem ||
            !g_hash_table_contains(hosts, file->names.host ? file->names.host : ""))
            continue;
        beside_hosts |= !file->names.maybe_host && file->names.host_in_tree;
        if (file->names.maybe_host && !maybe_host)
            maybe_host = file;
        else if (file->names.maybe_host && file->names.when != maybe_host->names.when &&
                 strpbrk(file->names.when, G_CSET_a_2_z G_CSET_A_2_Z))
            later = file;
    }
    if (!maybe_host || maybe_host->names.host_in_tree)
        return maybe_host && later && counts_are_of_others(census);
    if (beside_hosts || reader->clash || (later && census_falls(census)))
        return 1;
    if (later && !traffic_grew &&
        !(maybe_host->names.host && strpbrk(maybe_host->names.host, G_CSET_DIGITS)))
        return error_set(err, -EINVAL,
                         "%s and %s may be of two hosts, or two readings of one; name each folder "
                         "after its host, as in gpu017, or give before and after as two paths",
                         maybe_host->path, later->path);
    return 0;
}

/*
 * Where two files give a NIC different values for one reading, neither is judged. If most NICs
 * are given twice, the tree holds several readings in no known order, and is refused.
 */
static int drop_clashes(const struct reader *reader, struct error *err)
{
    ssize_t lead = 0;

    if (!reader->clash)
        return 0;
    EACH_NIC (nic, reader->triage->census.list) {
        lead += nic->repeated ? 1 : -(nic->tracks->len > 0);
        EACH_TRACK (track, nic)
            if (nic->clashed)
                track_clear(track);
    }
    return lead < 0 ? 0 : error_set(err, -EINVAL, "%s", reader->clash);
}

static int pair_readings(struct reader *reader, const char *before, const char *after,
                         struct error *err)
{
    struct triage *triage = reader->triage;
    const struct nic *only[2] = { NULL, NULL };
    guint kept = 0, paired = 0;

    EACH_NIC (nic, triage->census.list) {
        bool late = nic->first_reading >= reader->second_reading;

        if (!nic->tracks->len || (!late && nic->last_reading >= reader->second_reading)) {
            paired += nic->tracks->len > 0;
            nic->index = kept;
            triage->census.list->pdata[kept++] = nic;
            continue;
        }
        only[late] = only[late] ? only[late] : nic;
        survey_leave_out(&triage->survey, nic->host, nic->name,
                         late ? "it is not in the first reading"
                              : "it is not in the second reading");
    }
    g_ptr_array_set_size(triage->census.list, (int)kept);
    if (only[0] && only[1] && !paired)
        return error_set(err, -EINVAL,
                         "these are readings of different %s: %s has %s, and %s has %s. Two paths "
                         "are before and after, and name a NIC where their text does not; to "
                         "compare NICs, give one folder that holds them all",
                         only[0]->host == only[1]->host ? "devices" : "hosts", before,
                         nic_text(only[0], false), after, nic_text(only[1], false));
    if (counts_are_of_others(&triage->census))
        return error_set(err, -EINVAL,
                         "many counters in %s are a little lower than in %s, so it seems to be the "
                         "earlier reading, or another host's; give before, and then after",
                         after, before);
    return 0;
}

static int read_paths(struct reader *reader, const char *before, const char *after,
                      struct error *err)
{
    int rc = read_path(reader, before, err);

    reader->second_reading = after ? reader->reading + 1 : 0;
    return rc || !after ? rc : read_path(reader, after, err);
}

int dumps_read(struct triage *triage, const char *before, const char *after, struct error *err)
{
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(struct file));
    g_autoptr(GString) text = g_string_new(NULL);
    struct reader reader = { triage, files, text, .of_files = true };
    int rc =
        text_is(before, after)
            ? error_set(err, -EINVAL, "%s is given twice; two paths are before and after", after)
            : read_paths(&reader, before, after, err);

    if (!rc && (rc = weigh_maybe_hosts(&reader, err)) > 0) {
        census_close(&triage->census);
        census_open(&triage->census);
        triage->survey.undecided = NULL;
        triage->survey.warnings = NULL;
        reader =
            (struct reader){ triage, g_array_set_size(files, 0), text, .maybes_are_hosts = true };
        rc = read_paths(&reader, before, after, err);
    }
    if (rc || (rc = drop_clashes(&reader, err)))
        return rc;
    triage->survey.testbed = after ? textf("%s and %s", before, after) : textf("%s", before);
    metrics_name_hosts(&triage->census);
    note_unread(&reader);
    census_join(&triage->census);
    if (!triage->census.list->len)
        return error_set(err, -EINVAL, "%s " NO_COUNTER, before);
    if (after && (rc = pair_readings(&reader, before, after, err)))
        return rc;
    dumps_note_gaps(triage);
    return 0;
}
