#include "primary/orchestrator/cli/workload.h"

#include <errno.h>
#include <glib.h>

#include "common/plan/workload.h"
#include "common/util/text.h"
#include "primary/orchestrator/cli/run_command.h"
#include "primary/orchestrator/run/analysis.h"

#define SAMPLE_ENTRIES 1024U
#define SAMPLE_BYTES (UINT64_C(1) << 30)
#define ALL_BYTES UINT64_C(1000000000000000)

const char *const *workload_paths(const char *first, const char *const *rest)
{
    g_autoptr(GArray) paths = g_array_new(true, false, sizeof(first));

    g_array_append_vals(paths, &first, first != NULL);
    g_array_append_vals(paths, rest, g_strv_length((char **)rest));
    return arena_copy(paths->data, (paths->len + 1) * sizeof(first));
}

/* A compressed capture may well have no NUL among its first bytes. */
static bool is_text(const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (g_ascii_iscntrl(bytes[i]) && !g_ascii_isspace(bytes[i]))
            return false;
    return true;
}

/* A scenario goes by a shipped name, or is text. A trace is a folder, and a capture is binary. */
static bool is_scenario(const char *path)
{
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
    char start[512];
    size_t count = file ? fread(start, 1, sizeof(start), file) : 0;
    struct config config FREED_ON_RETURN = { 0 };

    if (file)
        fclose(file);
    if (file || g_str_has_suffix(path, ".cfg") || text_is(path, "-"))
        return g_str_has_suffix(path, ".cfg") || is_text(start, count);
    return !g_file_test(path, G_FILE_TEST_EXISTS) &&
           !config_load(&(struct config_request){ .scenario.file = path }, &config,
                        &(struct error){ "" });
}

int workload_choose(const char *const *paths, enum workload_extent extent, struct options *options,
                    struct error *err)
{
    struct config config FREED_ON_RETURN = { 0 };
    char *text;

    options->operands[0] = *paths;
    options->operands[1] = NULL;
    if (!paths[1] && is_scenario(*paths))
        return 0;
    if (run_load(options, NULL, NULL, &config, err))
        return -EINVAL;

    uint32_t nics = workload_room(&config.testbed);
    uint64_t bytes = config.testbed.kind == TESTBED_MODEL ? WORKLOAD_MODEL_BYTES : ALL_BYTES;
    bool sample = extent == WORKLOAD_SAMPLE;

    if (nics < 2)
        return error_set(
            err, -EINVAL,
            "testbed %s has too few NICs: a replay needs 2 that Anytest drives, and it "
            "has %u; add NICs",
            config.testbed.name, nics);
    if (analysis_draft(paths, nics, sample ? SAMPLE_ENTRIES : WORKLOAD_REQUESTS_MAX,
                       sample && bytes != ALL_BYTES ? SAMPLE_BYTES : bytes, &text, err))
        return -EINVAL;
    options->scenario_text = text_take(text);
    return 0;
}

/* Each node gets its NIC's address, since the new roles could change the choice. */
static void take_roles(const struct plan *plan, struct workload_conf *workload,
                       struct testbed *testbed)
{
    for (uint32_t i = 0; i < plan->workload.request_count; i++)
        for (int side = 0; side < 2; side++) {
            const struct plan_end *end = &plan->flows[plan->requests[i].qp].end[side];
            struct host_conf *host = &testbed->hosts[end->host];
            bool sends = (side == SIDE_REQUESTER) != (plan->requests[i].verb == REQUEST_READ);

            host->nics[end->device].roles |= sends ? NIC_SENDER : NIC_RECEIVER;
            if (end->number < workload->node_count)
                roce_ip_format(&end->ip, workload->nodes[end->number].address);
        }
}

int workload_load(const struct options *options, struct config *config, struct testbed *testbed,
                  struct error *err)
{
    struct options own = *options;

    if (workload_choose(workload_paths(options->workload, options->all_operands), WORKLOAD_SAMPLE,
                        &own, err) ||
        run_load(&own, own.operands[0], NULL, config, err))
        return -EINVAL;
    if (!workload_is_set(&config->scenario.workload))
        return error_set(
            err, -EINVAL,
            "scenario %s has no workload; give an application's trace, a capture, or a "
            "scenario such as e2e/ring-allreduce",
            config->scenario.name);

    g_autofree struct plan *plan = g_new(struct plan, 1);

    if (plan_compile(&config->scenario, testbed, 0, plan, err))
        return -EINVAL;
    take_roles(plan, &config->scenario.workload, testbed);
    return options->dry_run ? run_check(config, true, err) : 0;
}

json_t *workload_identity(const struct config *config)
{
    if (!config->scenario.flows)
        return NULL;

    g_autofree char *text = config_text(config, CONFIG_SCENARIO);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

    return arena_json(json_pack("{ss}", "--workload", digest));
}
