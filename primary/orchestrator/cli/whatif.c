/* anytest whatif: a run or a sweep on the twin of a stored diagnosis or fingerprint. */
#include <errno.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/config/nics.h"
#include "common/util/publish.h"
#include "primary/orchestrator/cli/run_command.h"
#include "primary/orchestrator/cli/workload.h"
#include "primary/orchestrator/twin/fitting.h"
#include "primary/orchestrator/twin/twin.h"

#define INCAST_SENDERS 8U

/*
 * For a run that saved none, such as a fingerprint. If the folder may not be written, `path`
 * becomes that of a file which lasts as long as this process.
 */
static int make_twin(const char *folder, const char **path, struct error *err)
{
    g_autofree char *absolute = g_canonicalize_filename(folder, NULL);
    g_autofree char *name = g_filename_display_basename(absolute);
    struct config config FREED_ON_RETURN = { 0 };
    const struct search_result *result;
    struct twin_trial *trials = NULL;
    const char *text;

    if (stored_search_read(folder, &result, &config, err))
        return -EINVAL;
    EACH (trial, result->trials)
        APPEND(trials, (struct twin_trial){ .result = trial });

    g_autofree struct subset *part = twin_fit_testbed(&config, NULL, 0);
    struct twin *twin = twin_from_trials(&part->config.testbed, name, trials, NULL);
    const char *lacking = twin_unmeasured_roles(twin);

    if (!FIND(setting, twin->settings, setting->measured->value.kind))
        return error_set(err, -EINVAL, "the run in %s measured no parameter, so it has no twin",
                         folder);
    if (lacking)
        twin->name = textf("%s (with the model's defaults for %s)", name, lacking);
    if (!(text = twin_text(twin, NULL, 0, err))) {
        error_prefix(err, "the run in %s can have no twin", folder);
        return -EINVAL;
    }
    if (!access(folder, W_OK))
        return publish_text(*path, text, err);

    int fd = memfd_create(TWIN_TESTBED_FILE, MFD_CLOEXEC);

    if (fd < 0 || dprintf(fd, "%s", text) < 0)
        return error_set(err, -EIO, "cannot keep the twin in memory: %s", strerror(errno));
    *path = textf("/proc/self/fd/%d", fd);
    return 0;
}

/* A remedy's key, such as rp.first_cut, means the twin's device. */
static struct option_list qualify(const struct option_list *given, struct text_list *first)
{
    g_autoptr(GPtrArray) all = g_ptr_array_new();

    EACH (set, first)
        g_ptr_array_add(all, (char *)set->text);
    for (size_t i = 0; i < given->count; i++) {
        const char *text = given->values[i];
        bool of_device =
            role_of(text, ROLE_E2E) < DEVICE_ROLES || g_str_has_prefix(text, "switch.");

        g_ptr_array_add(all, (char *)(of_device ? textf("model.%s", text) : text));
    }
    return (struct option_list){ arena_copy(all->pdata, all->len * sizeof(char *)), all->len };
}

/* An incast of as many senders as the twin has. */
static int size_incast(const char *testbed, struct text_list **sets, struct error *err)
{
    struct config config FREED_ON_RETURN = { 0 };
    int rc = config_load(&(struct config_request){ .testbed.file = testbed }, &config, err);
    uint64_t nics = rc ? 0 : config.testbed.hosts->nic_count;
    uint64_t senders = min_u64(nics_count(&config.testbed, ROLE_RP), INCAST_SENDERS);

    senders = max_u64(min_u64(senders, max_u64(nics, 1) - 1), 1);
    text_list_add(sets, textf("flows.senders=%u", (unsigned)senders));
    text_list_add(sets, textf("flows.rate=%u00%%", (unsigned)senders));
    return rc;
}

static int whatif(const struct options *options, struct error *err)
{
    const char *folder = options->operands[0], *load;
    struct options own = *options;
    struct text_list *sets = NULL;

    if (!folder)
        return error_set(err, EXIT_USAGE,
                         "whatif needs the folder of a diagnosis or a fingerprint");
    own.testbed = arena_path(folder, TWIN_TESTBED_FILE);
    if (access(own.testbed, F_OK) && make_twin(folder, &own.testbed, err))
        return EXIT_USAGE;
    load = arena_path(folder, TWIN_LOAD_FILE);
    own.operands[0] = load;
    own.operands[1] = NULL;

    const char *const *paths = workload_paths(options->workload, options->all_operands + 1);

    if (!*paths && access(load, F_OK)) {
        own.operands[0] = "e2e/incast";
        if (size_incast(own.testbed, &sets, err))
            return EXIT_USAGE;
    }
    own.sets = qualify(&options->sets, sets);
    own.varies = qualify(&options->varies, NULL);
    if (*paths && workload_choose(paths, WORKLOAD_WHOLE, &own, err))
        return EXIT_USAGE;
    return (own.varies.count ? &command_sweep : &command_run)->run(&own, err);
}

static const struct option_row rows[] = {
    { "set", 0, "KEY=VALUE", OPTIONS(sets),
      "change a device's parameter, as in rp.first_cut=0.5, or any other key; repeatable" },
    ROW_VARY,
    ROW_WORKLOAD,
    ROW_FOLDER,
    ROW_DRY_RUN,
    { 0 },
};

const struct command command_whatif = {
    "whatif",
    "RUN [SCENARIO]",
    "predict what other settings or another load would do",
    "Runs the twin of a stored diagnosis or fingerprint: a model with the values that it "
    "measured.\n"
    "Nothing is sent on any network. Without SCENARIO the load is the one that showed the "
    "symptom,\n"
    "or else an incast. The twin is the testbed RUN/" TWIN_TESTBED_FILE ".\n",
    rows,
    .operands_max = SIZE_MAX,
    .loads_scenarios = true,
    .run = whatif
};
