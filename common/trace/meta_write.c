#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/trace/flow_row.h"
#include "common/trace/meta_put.h"
#include "common/trace/stream_file.h"
#include "common/util/publish.h"

#define CHUNK_BYTES (256U * 1024)
#define JSON_STYLE JSON_COMPACT

/* Compression removes the padding of text, and its checksum exposes damage. */
static bool put_table(hid_t file, const char *name, hid_t type, const void *rows, hsize_t count)
{
    hsize_t chunk = min_u64(count, 1 + CHUNK_BYTES / max_u64(H5Tget_size(type), 1));
    HDF_SCOPED space = H5Screate_simple(1, &count, NULL);
    HDF_SCOPED layout = H5Pcreate(H5P_DATASET_CREATE);
    HDF_SCOPED table = H5I_INVALID_HID;

    if (count > 0 && (H5Pset_chunk(layout, 1, &chunk) < 0 || H5Pset_deflate(layout, 1) < 0))
        return false;
    table = H5Dcreate2(file, name, type, space, H5P_DEFAULT, layout, H5P_DEFAULT);
    return table >= 0 &&
           (count == 0 || H5Dwrite(table, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows) >= 0);
}

/* Text has a fixed size: the library can loop for ever in a damaged heap of variable strings. */
static bool put_run(hid_t file, const json_t *run)
{
    char *text = json_dumps(run, JSON_STYLE);
    HDF_SCOPED type = text ? hdf_text_type(strlen(text) + 1) : H5I_INVALID_HID;
    HDF_SCOPED space = H5Screate(H5S_SCALAR);
    HDF_SCOPED dataset =
        H5Dcreate2(file, "run", type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    bool good = H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text) >= 0;

    free(text);
    return good;
}

static size_t trial_text_size(const struct trace_meta *meta)
{
    size_t longest = 0;

    for (size_t i = 0; i < meta->trial_count; i++)
        longest = max_u64(longest, json_dumpb(meta->trials[i].info, NULL, 0, JSON_STYLE));
    return longest + 1;
}

static bool put_trials(hid_t file, const struct trace_meta *meta)
{
    size_t size = trial_text_size(meta);
    HDF_SCOPED type = hdf_text_type(size);
    char *texts = calloc(meta->trial_count + 1, size);
    bool good = texts != NULL;

    for (size_t i = 0; good && i < meta->trial_count; i++)
        good = json_dumpb(meta->trials[i].info, texts + i * size, size, JSON_STYLE) > 0;
    good = good && put_table(file, "trials", type, texts, meta->trial_count);
    free(texts);
    return good;
}

static struct flow_row row_from_flow(const struct trace_flow *flow, size_t trial)
{
    struct flow_row row = {
        .trial = (uint32_t)trial,
        .requester_qpn = flow->requester_qpn,
        .responder_qpn = flow->responder_qpn,
        .first_psn = flow->first_psn,
        .group = flow->group,
        .sender = flow->sender,
        .receiver = flow->receiver,
        .src_port = flow->src_port,
    };

    if (roce_ip_is_set(&flow->requester_ip))
        roce_ip_format(&flow->requester_ip, row.requester_ip);
    if (roce_ip_is_set(&flow->responder_ip))
        roce_ip_format(&flow->responder_ip, row.responder_ip);
    return row;
}

static bool put_flows(hid_t file, const struct trace_meta *meta)
{
    HDF_SCOPED type = flow_row_type();
    size_t count = 0, filled = 0;
    struct flow_row *rows;
    bool good;

    for (size_t trial = 0; trial < meta->trial_count; trial++)
        count += meta->trials[trial].flow_count;
    rows = calloc(count + 1, sizeof(*rows));
    if (!rows)
        return false;
    for (size_t trial = 0; trial < meta->trial_count; trial++)
        for (size_t i = 0; i < meta->trials[trial].flow_count; i++)
            rows[filled++] = row_from_flow(&meta->trials[trial].flows[i], trial);
    good = put_table(file, "flows", type, rows, count);
    free(rows);
    return good;
}

bool trace_meta_put(hid_t file, const struct trace_meta *meta)
{
    return hdf_put_number(file, "format", H5T_STD_U8LE, TRACE_FORMAT) >= 0 &&
           put_run(file, meta->run) && put_trials(file, meta) && put_flows(file, meta);
}

static int put_links(hid_t file, const json_t *names, struct error *err)
{
    HDF_SCOPED group = H5Gcreate2(file, "streams", H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);

    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        char target[sizeof("streams/") + NAME_MAX];

        if (!name || strchr(name, '/') ||
            snprintf(target, sizeof(target), "streams/%s.h5", name) >= (int)sizeof(target) ||
            H5Lcreate_external(target, "/" STREAM_DATASET, group, name, H5P_DEFAULT, H5P_DEFAULT) <
                0)
            return error_set(err, -EINVAL, "stream %zu needs a file name of its own, not \"%s\"", i,
                             name ? name : "");
    }
    return 0;
}

static int render(const struct trace_meta *meta, struct hdf_image *image, struct error *err)
{
    HDF_SCOPED access = hdf_access_list();
    hid_t file;
    bool good;
    int status;

    /* The oldest layout in which every index has a checksum. */
    H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110);
    file = hdf_image_create(image, access);
    good = trace_meta_put(file, meta);
    status = good ? put_links(file, json_object_get(meta->run, "streams"), err) : 0;
    if (H5Fclose(file) < 0 || !good)
        return error_set(err, -EINVAL, "the run or a trial is missing, or memory ran out");
    return status;
}

int trace_meta_write(const char *path, const struct trace_meta *meta, struct error *err)
{
    struct hdf_image image = { .limit = SIZE_MAX };
    int status = render(meta, &image, err);

    if (status < 0)
        error_prefix(err, "cannot write %s", path);
    else
        status = publish_file(path, &(struct iovec){ image.bytes, image.size }, 1, err);
    free(image.bytes);
    return status;
}
