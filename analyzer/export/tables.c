/* A bundle's tables of the tester's counters, and of the snapshots of ports and NICs. */
#include "analyzer/export/export.h"
#include "common/util/csv.h"
#include "common/util/member.h"

struct place {
    size_t trial;
    const char *host, *name, *interface;
};

static void put_value(const json_t *value, FILE *out)
{
    fputc(',', out);
    if (json_is_integer(value))
        fprintf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_string(value))
        csv_text(out, json_string_value(value));
}

static void put_group(struct place place, const char *group, const json_t *before,
                      const json_t *after, FILE *out)
{
    const char *name;
    json_t *value;

    json_object_foreach (json_object_get(before, group), name, value) {
        const char *cells[] = { place.host, place.name, place.interface, group, name };

        fprintf(out, "%zu", place.trial);
        for (size_t i = 0; i < ARRAY_SIZE(cells); i++) {
            fputc(',', out);
            csv_text(out, cells[i]);
        }
        put_value(value, out);
        put_value(json_object_get(json_object_get(after, group), name), out);
        fputc('\n', out);
    }
}

static void put_snapshot(struct place place, const json_t *snapshot, FILE *out)
{
    const json_t *before = json_object_get(snapshot, "before");
    const json_t *after = json_object_get(snapshot, "after"), *then;
    size_t i;

    put_group(place, "versions", before, after, out);
    put_group(place, "hw_counters", before, after, out);
    put_group(place, "port_counters", before, after, out);
    json_array_foreach (json_object_get(before, "interfaces"), i, then) {
        const json_t *now = json_array_get(json_object_get(after, "interfaces"), i);

        place.interface = member_text(then, "device");
        put_group(place, "settings", then, now, out);
        put_group(place, "pause_counters", then, now, out);
    }
}

int export_nics(const void *run, FILE *out, struct error *err)
{
    const struct trace_meta *meta = &((const struct exported *)run)->meta;
    json_t *host, *snapshot;
    size_t h, s;

    (void)err;
    fputs("trial,host,device,interface,group,name,before,after\n", out);
    for (size_t trial = 0; trial < meta->trial_count; trial++)
        json_array_foreach (json_object_get(meta->trials[trial].info, "hosts"), h, host)
            json_array_foreach (json_object_get(host, "snapshots"), s, snapshot)
                put_snapshot((struct place){ trial, member_text(host, "name"),
                                             member_text(snapshot, "name"), "" },
                             snapshot, out);
    return 0;
}

static void put_host_counters(size_t trial, const json_t *host, FILE *out)
{
    json_t *stage, *count;
    const char *name;
    size_t i;

    json_array_foreach (json_object_get(host, "stages"), i, stage)
        json_object_foreach (json_object_get(stage, "counters"), name, count) {
            const char *cells[] = { member_text(host, "name"), member_text(stage, "name"), name };

            fprintf(out, "%zu,", trial);
            for (size_t c = 0; c < ARRAY_SIZE(cells); c++) {
                csv_text(out, cells[c]);
                fputc(',', out);
            }
            fprintf(out, "%" JSON_INTEGER_FORMAT "\n", json_integer_value(count));
        }
}

int export_counters(const void *run, FILE *out, struct error *err)
{
    const struct trace_meta *meta = &((const struct exported *)run)->meta;
    json_t *host;
    size_t i;

    (void)err;
    fputs("trial,host,stage,counter,count\n", out);
    for (size_t trial = 0; trial < meta->trial_count; trial++)
        json_array_foreach (json_object_get(meta->trials[trial].info, "hosts"), i, host)
            put_host_counters(trial, host, out);
    return 0;
}
