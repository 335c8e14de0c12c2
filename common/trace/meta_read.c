#include <errno.h>
#include <stdlib.h>

#include "common/trace/flow_row.h"
#include "common/trace/meta.h"

static json_t *parse_object(const char *text, size_t size)
{
    json_t *value = text ? json_loadb(text, strnlen(text, size), JSON_ALLOW_NUL, NULL) : NULL;

    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

/* Parses each row into an array. Variable strings are what h5py makes of a trace that it edits. */
static json_t *parse_rows(char *rows, size_t count, size_t size, bool variable)
{
    json_t *objects = json_array();
    bool good = true;

    for (size_t i = 0; i < count; i++) {
        char *text = variable ? ((char **)rows)[i] : rows + i * size;
        size_t room = variable && text ? strlen(text) : size;

        if (json_array_append_new(objects, parse_object(text, room)) < 0)
            good = false;
        if (variable)
            H5free_memory(text);
    }
    if (good)
        return objects;
    json_decref(objects);
    return NULL;
}

/* The JSON objects of a dataset of text, as an array; NULL if it is anything else. */
static json_t *get_objects(hid_t file, const char *name)
{
    HDF_SCOPED dataset = H5Dopen2(file, name, H5P_DEFAULT);
    HDF_SCOPED type = H5Dget_type(dataset);
    int64_t count = hdf_rows(dataset);
    size_t size = H5Tget_size(type);
    json_t *objects = NULL;
    char *rows;

    if (count < 0 || size == 0 || H5Tget_class(type) != H5T_STRING)
        return NULL;
    rows = calloc((size_t)count + 1, size);
    if (rows && H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows) >= 0)
        objects = parse_rows(rows, (size_t)count, size, H5Tis_variable_str(type) > 0);
    free(rows);
    return objects;
}

static bool get_run(hid_t file, struct trace_meta *meta)
{
    json_t *objects = get_objects(file, "run");

    meta->run = json_incref(json_array_get(objects, 0));
    json_decref(objects);
    return meta->run != NULL;
}

static bool get_trials(hid_t file, struct trace_meta *meta)
{
    json_t *objects = get_objects(file, "trials");

    if (!objects)
        return false;
    meta->trials = calloc(json_array_size(objects) + 1, sizeof(*meta->trials));
    meta->trial_count = meta->trials ? json_array_size(objects) : 0;
    for (size_t i = 0; i < meta->trial_count; i++)
        meta->trials[i].info = json_incref(json_array_get(objects, i));
    json_decref(objects);
    return meta->trials != NULL;
}

static bool parse_address(const char text[ROCE_IP_TEXT_MAX], struct roce_ip *ip)
{
    return text[0] == '\0' ||
           (memchr(text, '\0', ROCE_IP_TEXT_MAX) && roce_ip_parse(text, ip) == 0);
}

static bool flow_from_row(const struct flow_row *row, struct trace_flow *flow)
{
    *flow = (struct trace_flow){
        .requester_qpn = row->requester_qpn,
        .responder_qpn = row->responder_qpn,
        .first_psn = row->first_psn,
        .group = row->group,
        .sender = row->sender,
        .receiver = row->receiver,
        .src_port = row->src_port,
    };
    return parse_address(row->requester_ip, &flow->requester_ip) &&
           parse_address(row->responder_ip, &flow->responder_ip);
}

/* Each trial's rows lie together, in the order of the trials. */
static bool deal_flows(const struct flow_row *rows, size_t count, struct trace_meta *meta)
{
    size_t first = 0;

    for (size_t index = 0; index < meta->trial_count; index++) {
        struct trace_trial *trial = &meta->trials[index];

        while (first + trial->flow_count < count && rows[first + trial->flow_count].trial == index)
            trial->flow_count++;
        trial->flows = calloc(trial->flow_count + 1, sizeof(*trial->flows));
        if (!trial->flows)
            return false;
        for (size_t i = 0; i < trial->flow_count; i++)
            if (!flow_from_row(&rows[first++], &trial->flows[i]))
                return false;
    }
    return first == count;
}

static bool get_flows(hid_t file, struct trace_meta *meta)
{
    HDF_SCOPED table = H5Dopen2(file, "flows", H5P_DEFAULT);
    HDF_SCOPED type = flow_row_type();
    int64_t count = hdf_rows(table);
    struct flow_row *rows;
    bool good;

    if (count < 0 || !hdf_has_columns(table, type))
        return false;
    rows = calloc((size_t)count + 1, sizeof(*rows));
    good = rows && H5Dread(table, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows) >= 0 &&
           deal_flows(rows, (size_t)count, meta);
    free(rows);
    return good;
}

static int get_all(hid_t file, const char *path, struct trace_meta *meta, struct error *err)
{
    if (H5Lexists(file, "run", H5P_DEFAULT) == 0)
        return error_set(err, -EINVAL,
                         "%s is not an Anytest trace: it has no /run; give the run folder, or its "
                         "trace.h5",
                         path);
    if (!get_run(file, meta))
        return hdf_damaged(path, "/run", err);
    if (!get_trials(file, meta))
        return hdf_damaged(path, "/trials", err);
    if (!get_flows(file, meta))
        return hdf_damaged(path, "/flows", err);
    return 0;
}

int trace_meta_read(const char *path, struct trace_meta *meta, struct error *err)
{
    HDF_SCOPED file = H5I_INVALID_HID;
    int status = hdf_open(path, "trace", &file, err);

    *meta = (struct trace_meta){ 0 };
    if (status == 0)
        status = get_all(file, path, meta, err);
    if (status < 0)
        trace_meta_free(meta);
    return status;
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
