#include "primary/orchestrator/scan/scan.h"

#include <errno.h>

#include "common/util/array.h"
#include "common/util/text.h"
#include "primary/orchestrator/system/files.h"

static void free_scan(struct scan *scan)
{
    EACH_IN (struct rail, rail, scan->rails) {
        g_ptr_array_unref(rail->nics);
        g_ptr_array_unref(rail->leaves);
    }
    EACH_IN (struct leaf, leaf, scan->leaves)
        g_ptr_array_unref(leaf->nics);
    g_ptr_array_unref(scan->rails);
    g_ptr_array_unref(scan->leaves);
    g_ptr_array_unref(scan->nics);
    g_ptr_array_unref(scan->probes);
    g_free(scan->first_nic);
    g_free((void *)scan->skipped);
}

static int probe_fleet(struct scan *scan, const struct scan_request *request, struct error *err)
{
    struct fanout_job launch = request->launch;

    launch.on_answer = scan_take_answer;
    launch.context = scan;

    int rc = fanout_open(&scan->fanout, &launch, err);

    if (rc || (rc = scan_find_nics(scan, request->places, err)))
        return rc == -EINTR ? error_set(err, -ECANCELED, "interrupted before any traffic was sent")
                            : rc;
    if ((rc = scan_nics(scan, err)) || (rc = scan_uplinks(scan, err)) ||
        (rc = scan_load(scan, err)))
        scan->survey.undecided = "the scan was interrupted";

    int saved = scan_conclude(scan, request->folder, err);

    return saved ? saved : rc;
}

int scan_run(const struct scan_request *request, struct error *err)
{
    const struct testbed *testbed = request->testbed;
    const char *path = arena_path(request->folder, SCAN_FLOWS_FILE);
    FILE *csv = fopen(path, "wxe");

    if (!csv)
        return cannot_write(path, err);
    struct scan scan = {
        .testbed = testbed,
        .simulated = request->simulated,
        .random = random_stream(0, testbed->host_count),
        .duration_ns = scan_duration_ns(testbed),
        .nics = g_ptr_array_new_with_free_func(g_free),
        .first_nic = g_new0(size_t, testbed->host_count + 1),
        .skipped = g_new0(const char *, testbed->host_count),
        .rails = g_ptr_array_new(),
        .leaves = g_ptr_array_new(),
        .probes = g_ptr_array_new_with_free_func(g_free),
        .survey = { "scan", testbed->name, utc_now_text(),
                    .simulated = testbed->kind == TESTBED_MODEL },
    };

    int rc = probe_fleet(&scan, request, err);

    scan_write_flows(&scan, csv);
    fanout_close(scan.fanout);
    free_scan(&scan);
    if ((ferror(csv) | fclose(csv)) && !rc)
        return cannot_write(path, err);
    return rc;
}
