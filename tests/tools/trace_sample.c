/* Writes a small trace.h5, with one stream "a-tx0" of 300 numbered records, where it is run. */
#include <stdio.h>
#include <sys/stat.h>

#include "common/trace/meta.h"
#include "common/trace/stream_file.h"
#include "tests/tools/numbered_record.h"

int main(void)
{
    struct record records[300];
    struct trace_flow flow = { .requester_qpn = 17 };
    struct trace_trial trials[] = {
        { json_pack("{s:s}", "label", "a longer label, 4µs"), NULL, 0 },
        { json_pack("{s:s}", "label", "short"), &flow, 1 },
    };
    struct trace_meta meta = { json_pack("{s:[s]}", "streams", "a-tx0"), trials, 2 };
    struct error err;
    int status;

    roce_ip_parse("198.18.0.1", &flow.requester_ip);
    roce_ip_parse("2001:db8::2", &flow.responder_ip);
    for (size_t row = 0; row < ARRAY_SIZE(records); row++)
        records[row] = numbered_record(row);
    mkdir("streams", 0777);
    status = stream_write_file("streams/a-tx0.h5", records, ARRAY_SIZE(records), &err);
    if (status == 0)
        status = trace_meta_write("trace.h5", &meta, &err);
    if (status < 0)
        fprintf(stderr, "%s\n", err.text);
    json_decref(meta.run);
    json_decref(trials[0].info);
    json_decref(trials[1].info);
    return status < 0 ? EXIT_NO_VERDICT : EXIT_CLEAN;
}
