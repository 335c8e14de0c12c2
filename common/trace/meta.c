#include "common/trace/meta.h"

#include <errno.h>
#include <stdlib.h>

#include "common/trace/hdf.h"
#include "common/trace/stream_file.h"
#include "common/util/publish.h"

#define CHUNK_BYTES (256U * 1024)

/* A row of the table /flows. */
struct flow_row {
    uint32_t trial;
    char requester_ip[ROCE_IP_TEXT_MAX], responder_ip[ROCE_IP_TEXT_MAX]; /* empty: none */
    uint32_t requester_qpn, responder_qpn, first_psn;
    uint16_t group, sender, receiver, src_port;
};

static hid_t flow_row_type(void)
{
    static const struct hdf_column columns[] = {
        { HDF_COLUMN(flow_row, trial) },         { HDF_COLUMN(flow_row, requester_ip) },
        { HDF_COLUMN(flow_row, responder_ip) },  { HDF_COLUMN(flow_row, requester_qpn) },
        { HDF_COLUMN(flow_row, responder_qpn) }, { HDF_COLUMN(flow_row, first_psn) },
        { HDF_COLUMN(flow_row, group) },         { HDF_COLUMN(flow_row, sender) },
        { HDF_COLUMN(flow_row, receiver) },      { HDF_COLUMN(flow_row, src_port) },
    };

    return hdf_row_type(columns, ARRAY_SIZE(columns), sizeof(struct flow_row));
}

/* The members that a flow and its row have in common. */
#define FLOW_NUMBERS(from)                                                                         \
    .requester_qpn = (from)->requester_qpn, .responder_qpn = (from)->responder_qpn,                \
    .first_psn = (from)->first_psn, .group = (from)->group, .sender = (from)->sender,              \
    .receiver = (from)->receiver, .src_port = (from)->src_port

/* Compression removes the padding of text, and its checksum exposes damage. */
static bool put_table(hid_t file, const char *name, hid_t type, const void *rows, hsize_t count)
{
    hsize_t chunk = min_u64(count, 1 + CHUNK_BYTES / max_u64(H5Tget_size(type), 1));
    HDF_SCOPED space = H5Screate_simple(1, &count, NULL);
    HDF_SCOPED layout = H5Pcreate(H5P_DATASET_CREATE);

    if (count > 0 && (H5Pset_chunk(layout, 1, &chunk) < 0 || H5Pset_deflate(layout, 1) < 0))
        return false;
    HDF_SCOPED table = H5Dcreate2(file, name, type, space, H5P_DEFAULT, layout, H5P_DEFAULT);

    return table >= 0 &&
           (count == 0 || H5Dwrite(table, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows) >= 0);
}

/* Text has a fixed size: the library can loop for ever in a damaged heap of variable strings. */
static bool put_run(hid_t file, const json_t *run)
{
    g_autofree char *text = json_dumps(run, JSON_COMPACT);
    HDF_SCOPED type = text ? hdf_text_type(strlen(text) + 1) : H5I_INVALID_HID;
    HDF_SCOPED space = H5Screate(H5S_SCALAR);
    HDF_SCOPED dataset =
        H5Dcreate2(file, "run", type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);

    return H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text) >= 0;
}

static bool put_trials(hid_t file, const struct trace_meta *meta)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(free);
    size_t size = 1;

    for (size_t i = 0; i < meta->trial_count; i++) {
        g_ptr_array_add(texts, json_dumps(meta->trials[i].info, JSON_COMPACT));
        if (!texts->pdata[i])
            return false;
        size = max_u64(size, strlen(texts->pdata[i]) + 1);
    }
    HDF_SCOPED type = hdf_text_type(size);
    char *rows = g_malloc0_n(meta->trial_count, size);

    for (size_t i = 0; i < meta->trial_count; i++)
        memcpy(rows + i * size, texts->pdata[i], strlen(texts->pdata[i]));
    bool good = put_table(file, "trials", type, rows, meta->trial_count);

    g_free(rows);
    return good;
}

static bool put_flows(hid_t file, const struct trace_meta *meta)
{
    HDF_SCOPED type = flow_row_type();
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct flow_row));

    for (uint32_t trial = 0; trial < meta->trial_count; trial++)
        for (size_t i = 0; i < meta->trials[trial].flow_count; i++) {
            const struct trace_flow *flow = &meta->trials[trial].flows[i];
            struct flow_row row = { .trial = trial, FLOW_NUMBERS(flow) };

            if (roce_ip_is_set(&flow->requester_ip))
                roce_ip_format(&flow->requester_ip, row.requester_ip);
            if (roce_ip_is_set(&flow->responder_ip))
                roce_ip_format(&flow->responder_ip, row.responder_ip);
            g_array_append_val(rows, row);
        }
    return put_table(file, "flows", type, rows->data, rows->len);
}

bool trace_meta_put(hid_t file, const struct trace_meta *meta)
{
    return hdf_put_format(file) && put_run(file, meta->run) && put_trials(file, meta) &&
           put_flows(file, meta);
}

static int put_links(hid_t file, const json_t *names, struct error *err)
{
    HDF_SCOPED group = H5Gcreate2(file, "streams", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        g_autofree char *target = g_strconcat("streams/", name, ".h5", NULL);

        if (!name || strchr(name, '/') ||
            H5Lcreate_external(target, "/" STREAM_DATASET, group, name, H5P_DEFAULT, H5P_DEFAULT) <
                0)
            return error_set(err, -EINVAL, "stream %zu needs a file name of its own, not \"%s\"", i,
                             name ? name : "");
    }
    return 0;
}

int trace_meta_write(const char *path, const struct trace_meta *meta, struct error *err)
{
    struct hdf_image image = { .limit = SIZE_MAX };
    HDF_SCOPED access = hdf_access_list();

    /* The oldest layout in which every index has a checksum. */
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    hid_t file = hdf_image_create(&image, access);
    bool good = trace_meta_put(file, meta);
    int rc = good ? put_links(file, json_object_get(meta->run, "streams"), err) : 0;

    if (H5Fclose(file) < 0 || !good)
        rc = error_set(err, -EINVAL, "the run or a trial is missing, or memory ran out");
    if (rc)
        error_prefix(err, "cannot write %s", path);
    else
        rc = publish_file(path, &(struct iovec){ image.bytes, image.size }, 1, err);
    free(image.bytes);
    return rc;
}

/* All rows of a dataset, to be freed, or NULL. A damaged file may claim more than memory holds. */
static void *get_rows(hid_t dataset, hid_t type, size_t *count)
{
    int64_t claimed = hdf_rows(dataset);
    void *rows = claimed < 0 ? NULL : g_try_malloc0_n((size_t)claimed + 1, H5Tget_size(type));

    *count = (size_t)claimed;
    if (rows && H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows) >= 0)
        return rows;
    g_free(rows);
    return NULL;
}

/* The JSON objects of a dataset of text, as an array; NULL if it holds anything else. */
static json_t *get_objects(hid_t file, const char *name)
{
    HDF_SCOPED dataset = H5Dopen2(file, name, H5P_DEFAULT);
    HDF_SCOPED type = H5Dget_type(dataset);
    bool variable = H5Tis_variable_str(type) > 0; /* as in a trace that h5py has edited */
    size_t size = H5Tget_size(type), count;
    g_autofree void *rows =
        H5Tget_class(type) == H5T_STRING ? get_rows(dataset, type, &count) : NULL;
    json_auto_t *objects = json_array();

    for (size_t i = 0; rows && i < count; i++) {
        char *text = variable ? ((char **)rows)[i] : (char *)rows + i * size;
        size_t length = !text ? 0 : variable ? strlen(text) : strnlen(text, size);
        json_auto_t *object = json_loadb(text, length, JSON_ALLOW_NUL, NULL);

        if (json_is_object(object))
            json_array_append(objects, object);
        if (variable)
            H5free_memory(text);
    }
    return rows && json_array_size(objects) == count ? json_incref(objects) : NULL;
}

static bool parse_address(const char text[ROCE_IP_TEXT_MAX], struct roce_ip *ip)
{
    return text[0] == '\0' ||
           (memchr(text, '\0', ROCE_IP_TEXT_MAX) && roce_ip_parse(text, ip) == 0);
}

/* Each trial's rows lie together, in the order of the trials. */
static bool get_flows(hid_t file, struct trace_meta *meta)
{
    HDF_SCOPED table = H5Dopen2(file, "flows", H5P_DEFAULT);
    HDF_SCOPED type = flow_row_type();
    size_t count, next = 0;
    g_autofree struct flow_row *rows =
        hdf_has_columns(table, type) ? get_rows(table, type, &count) : NULL;

    for (size_t index = 0; rows && index < meta->trial_count; index++) {
        struct trace_trial *trial = &meta->trials[index];

        while (next + trial->flow_count < count && rows[next + trial->flow_count].trial == index)
            trial->flow_count++;
        trial->flows = g_new0(struct trace_flow, trial->flow_count + 1);
        for (size_t i = 0; i < trial->flow_count; i++, next++) {
            trial->flows[i] = (struct trace_flow){ FLOW_NUMBERS(&rows[next]) };
            if (!parse_address(rows[next].requester_ip, &trial->flows[i].requester_ip) ||
                !parse_address(rows[next].responder_ip, &trial->flows[i].responder_ip))
                return false;
        }
    }
    return rows && next == count;
}

static int get_all(hid_t file, const char *path, struct trace_meta *meta, struct error *err)
{
    if (H5Lexists(file, "run", H5P_DEFAULT) == 0)
        return error_set(err, -EINVAL,
                         "%s is not an Anytest trace: it has no /run; give the run folder, or its "
                         "trace.h5",
                         path);
    json_auto_t *run = get_objects(file, "run"), *trials = get_objects(file, "trials");

    meta->run = json_incref(json_array_get(run, 0));
    if (!meta->run || !trials)
        return hdf_damaged(path, meta->run ? "/trials" : "/run", err);
    meta->trial_count = json_array_size(trials);
    meta->trials = g_new0(struct trace_trial, meta->trial_count + 1);
    for (size_t i = 0; i < meta->trial_count; i++)
        meta->trials[i].info = json_incref(json_array_get(trials, i));
    return get_flows(file, meta) ? 0 : hdf_damaged(path, "/flows", err);
}

int trace_meta_read(const char *path, struct trace_meta *meta, struct error *err)
{
    HDF_SCOPED file = H5I_INVALID_HID;
    int rc = hdf_open(path, "trace", &file, err);

    *meta = (struct trace_meta){ 0 };
    if (rc || (rc = get_all(file, path, meta, err)))
        trace_meta_free(meta);
    return rc;
}

uint64_t trace_started_ns(const json_t *run)
{
    const char *text = json_string_value(json_object_get(run, "started"));
    struct tm utc = { 0 };

    return text && strptime(text, "%Y-%m-%dT%H:%M:%SZ", &utc) ? (uint64_t)timegm(&utc) * NS_PER_S
                                                              : 0;
}

void trace_meta_free(struct trace_meta *meta)
{
    for (size_t i = 0; i < meta->trial_count; i++) {
        json_decref(meta->trials[i].info);
        free(meta->trials[i].flows);
    }
    free(meta->trials);
    json_decref(meta->run);
    *meta = (struct trace_meta){ 0 };
}
