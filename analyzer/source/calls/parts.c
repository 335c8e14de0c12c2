/* Finds the parts of an application's trace, and reads what each says of itself. */
#include <errno.h>
#include <inttypes.h>

#include "analyzer/source/calls/calls.h"
#include "common/trace/meta.h"
#include "common/util/array.h"
#include "common/util/list.h"
#include "common/util/member.h"

#define DEPTH_MAX 3 /* a gathered folder may keep each host's folder, and the trace's within it */

static int by_text(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* Adds each trace.h5 at or below the path. */
static void find_files(const char *path, unsigned depth, GPtrArray *files)
{
    char *file = g_build_filename(path, "trace.h5", NULL);
    g_autofree char *streams = g_build_filename(path, "streams", NULL);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

    if (g_file_test(file, G_FILE_TEST_EXISTS) ||
        (depth && g_file_test(streams, G_FILE_TEST_IS_DIR))) {
        g_ptr_array_add(files, file);
        return;
    }
    g_free(file);
    if (!folder && !depth && g_str_has_suffix(path, ".h5"))
        g_ptr_array_add(files, g_strdup(path));
    for (const char *name; folder && depth < DEPTH_MAX && (name = g_dir_read_name(folder));) {
        g_autofree char *below = g_build_filename(path, name, NULL);

        find_files(below, depth + 1, files);
    }
}

/* A part whose trace.h5 cannot be read is still known by its streams. */
static bool is_part(const char *file)
{
    g_autofree char *folder = g_path_get_dirname(file);
    g_autofree char *stream = g_build_filename(folder, "streams", "thread0.h5", NULL);
    g_autofree char *config = g_build_filename(folder, "config", NULL);
    struct trace_meta meta;

    if (g_file_test(config, G_FILE_TEST_EXISTS) || !g_str_has_suffix(file, "trace.h5"))
        return false; /* a run's, which may be large */
    if (g_file_test(stream, G_FILE_TEST_EXISTS))
        return true;

    bool is = !trace_meta_read(file, &meta, &(struct error){ "" }) &&
              member_is(meta.run, "command", CALL_COMMAND);

    trace_meta_free(&meta);
    return is;
}

bool calls_lie_in(const char *path)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);

    find_files(path, 0, files);
    EACH_IN (const char, file, files)
        if (is_part(file))
            return true;
    return false;
}

static void free_part(void *item)
{
    struct call_part *part = item;

    g_ptr_array_unref(part->qps);
    g_free(part->threads);
    g_free(part);
}

static struct call_part *describe_part(const char *file, const json_t *run)
{
    const json_t *streams = json_object_get(run, "streams");
    struct call_part *part = g_new(struct call_part, 1);
    const char *rank = member_text(run, "rank");

    *part = (struct call_part){
        .file = arena_copy(file, strlen(file) + 1),
        .host = member_copy(run, "host"),
        .program = member_copy(run, "name"),
        .job = member_copy(run, "job"),
        .session = member_copy(run, "session"),
        .started = member_copy(run, "started"),
        .untraced = member_copy(run, "untraced"),
        .pid = member_count(run, "pid"),
        .started_ns = member_count(run, "started_ns"),
        .ended_ns = member_count(run, "ended_ns"),
        .dropped = member_count(run, "dropped"),
        .thread_count = json_array_size(streams),
        .threads = g_new0(struct call_thread, json_array_size(streams) + 1),
        .qps = g_ptr_array_new_with_free_func(g_free),
        .first_gap_ns = TIME_NEVER,
    };
    part->name = *rank ? textf("%s rank %s", part->host, rank)
                       : textf("%s pid %" PRIu64, part->host, part->pid);
    for (size_t i = 0; i < part->thread_count; i++) {
        const json_t *checksum = json_array_get(json_object_get(run, "checksums"), i);

        part->threads[i].stream = textf("%s", json_string_value(json_array_get(streams, i)) ?: "");
        part->threads[i].checksum = checksum ? json_integer_value(checksum) : -1;
    }
    return part;
}

/* A part that was gathered twice counts once. */
static int add_part(struct call_trace *trace, GHashTable *seen, const char *file, struct error *err)
{
    struct trace_meta meta;
    int rc = trace_meta_read(file, &meta, err);

    if (rc)
        return rc;

    struct call_part *part = describe_part(file, meta.run);

    trace_meta_free(&meta);
    if (!g_hash_table_add(seen, g_strdup_printf("%s %" PRIu64 " %" PRIu64, part->session, part->pid,
                                                part->started_ns))) {
        free_part(part);
        return 0;
    }
    g_ptr_array_add(trace->parts, part);
    return calls_read(part, NULL, NULL, err);
}

static int add_path(struct call_trace *trace, GHashTable *seen, const char *path, struct error *err)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    bool any = false;

    find_files(path, 0, files);
    g_ptr_array_sort(files, by_text);
    EACH_IN (const char, file, files) {
        if (!is_part(file))
            continue;

        int rc = add_part(trace, seen, file, err);

        if (rc)
            return rc;
        any = true;
    }
    if (!any)
        return error_set(err, -ENOENT, "%s %s; give the folder that `anytest trace` wrote", path,
                         g_file_test(path, G_FILE_TEST_EXISTS) ? "holds no application's trace"
                                                               : "does not exist");
    return 0;
}

int calls_open(const char *const *paths, struct call_trace *trace, struct error *err)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const char *untraced = NULL;
    int rc = 0;

    trace->qps = NULL;
    trace->parts = g_ptr_array_new_with_free_func(free_part);
    trace->nodes = g_array_new(false, false, sizeof(struct call_node));
    for (; !rc && *paths; paths++)
        rc = add_path(trace, seen, *paths, err);
    for (guint i = trace->parts->len; !rc && i--;) {
        const struct call_part *part = trace->parts->pdata[i];

        if (!*part->untraced)
            continue;
        untraced = part->untraced;
        g_ptr_array_remove_index(trace->parts, i);
    }
    if (!rc && !trace->parts->len)
        return error_set(err, -EINVAL, "the trace is empty: %s", untraced ? untraced : "");
    return rc ? rc : calls_link(trace, err);
}

/* A QP whose queues were given out before it was connected is met again when it is. */
static bool posts_later(const struct call_qp *early)
{
    return FIND(qp, early->next,
                qp->part == early->part && qp->row.port == early->row.port &&
                    qp->row.flow == early->row.flow && qp->requests);
}

const struct call_part *calls_bypassing(const struct call_trace *trace)
{
    const struct call_qp *direct =
        FIND(qp, trace->qps, qp->direct && !qp->requests && !posts_later(qp));

    EACH_IN (const struct call_part, part, trace->parts)
        if (part->devx)
            return part;
    return direct ? direct->part : NULL;
}

void calls_close(struct call_trace *trace)
{
    g_clear_pointer(&trace->parts, g_ptr_array_unref);
    g_clear_pointer(&trace->nodes, g_array_unref);
}
