#include "primary/orchestrator/doctor/probes.h"

#include <errno.h>
#include <glib.h>

#include "common/config/pci.h"
#include "common/config/units.h"
#include "primary/orchestrator/doctor/answers.h"
#include "primary/orchestrator/run/analysis.h"

#define DURATION_NS (200 * NS_PER_MS) /* a busy host may be late by much of this */

struct prober {
    struct experiment experiment;
    struct config *config;
    bool running; /* the hosts are up */
};

void probes_prepare(struct config *config)
{
    struct testbed *testbed = &config->testbed;
    struct rate *rate = &config->scenario.flows[0].rate;
    uint64_t *duration_ns = &config->scenario.duration_ns;

    if (testbed->limits.rate_bps &&
        rate_bps(*rate, testbed->link.rate_bps) > testbed->limits.rate_bps)
        *rate = (struct rate){ RATE_BPS, (double)testbed->limits.rate_bps };
    if (testbed->tester.filler != FILLER_NONE) { /* fillers would keep the link full */
        testbed->tester.filler = FILLER_NONE;
        testbed->tester.pacer = PACER_CLOCK;
    }
    *duration_ns = max_u64(*duration_ns, DURATION_NS);
    if (testbed->limits.duration_ns)
        *duration_ns = min_u64(*duration_ns, testbed->limits.duration_ns);
}

void probes_describe(const struct config *config)
{
    const struct flow_conf *flow = &config->scenario.flows[0];

    printf("Dry run of the doctor on the testbed %s. No host was asked, and nothing was sent.\n\n"
           "Each path would carry %ju writes of %ju bytes with DSCP %u, at up to %s:\n",
           config->testbed.name, (uintmax_t)flow->messages, (uintmax_t)flow->message_bytes,
           flow->dscp, UNITS_TEXT(UNITS_RATE, rate_bps(flow->rate, config->testbed.link.rate_bps)));
    EACH (path, paths_list(&config->testbed))
        printf("  %-4s %s\n", role_name(path->role), path->name);
}

/* -EHOSTDOWN: the hosts do not start, and a row says why. */
static int start(struct prober *prober, struct check_list *checks, struct error *err)
{
    int rc = prober->running ? 0 : experiment_start(&prober->experiment, prober->config, err);

    prober->running = !rc;
    if (!rc || rc == -EINTR)
        return rc;
    check_add(checks, CHECK_FAIL, "start", "%s", err->text);
    check_remedy(checks, "Mend that and any failure above; -o DIR keeps the logs.");
    return -EHOSTDOWN;
}

/* Adds one row, unless it returns an error. */
static int probe(struct prober *prober, const struct path *path, struct check_list *checks,
                 struct error *err)
{
    struct experiment *experiment = &prober->experiment;
    const struct testbed *testbed = &prober->config->testbed;
    int rc = experiment_trial(experiment, prober->config, path->name, err);
    size_t last = experiment_trial_count(experiment) - 1;
    json_t *result = NULL;

    prober->running = !rc;
    if (!rc)
        rc = analysis_result(experiment, last, &result, err);
    if (rc == -EINTR || rc == -ECANCELED) /* limits.pause binds the doctor too */
        return rc;
    if (!rc) {
        probe_judge(checks, testbed, path,
                    answer_probe(experiment->journal.meta.trials[last].info, result, path,
                                 testbed->kind == TESTBED_MODEL));
        json_decref(result);
        return 0;
    }
    check_add(checks, CHECK_FAIL, "RoCE", "the probe failed: %s", err->text);
    check_remedy(checks, "A NIC connects only once ARP or its route finds the other end: check the "
                         "addresses, routes and link.vlan. -o DIR keeps the logs.");
    return 0;
}

static struct port_conf *pci_port_of(const struct path_end *end)
{
    return end->port && port_is_pci(end->port) ? end->port : NULL;
}

/* A port takes its MAC when it is opened, so the hosts start anew. */
static int probe_anew(struct prober *prober, const struct path *path, bool *passed,
                      struct error *err)
{
    struct check_list unused = { 0 };

    prober->running = false;
    int rc = start(prober, &unused, err);

    if (!rc)
        rc = probe(prober, path, &unused, err);
    *passed = unused.last && unused.last->outcome == CHECK_OK;
    prober->running = false;
    return rc == -EHOSTDOWN ? 0 : rc;
}

/*
 * A NIC may keep RoCE that comes to its own MAC, and a switch may refuse any other. So after a
 * failure each PCI port tries the other kind, and then both do.
 */
static int try_other_macs(struct prober *prober, const struct path *path, struct check_list *checks,
                          struct error *err)
{
    struct port_conf *ports[] = { pci_port_of(&path->sender), pci_port_of(&path->receiver) };
    unsigned possible = (ports[0] ? 1U : 0) | (ports[1] ? 2U : 0);
    struct roce_mac configured[2] = { 0 };
    bool passed = false;
    int rc = 0;

    for (unsigned changed = 1; !rc && !passed && changed <= possible; changed++) {
        if (changed & ~possible)
            continue;
        for (unsigned i = 0; i < 2; i++) {
            if (!ports[i])
                continue;
            configured[i] = ports[i]->mac;
            if (changed >> i & 1)
                ports[i]->mac = roce_mac_is_set(&configured[i])
                                    ? (struct roce_mac){ 0 }
                                    : port_spare_mac(ports[i], &prober->config->testbed.link);
        }
        rc = probe_anew(prober, path, &passed, err);
        if (passed) {
            checks->rows = NULL; /* the advice replaces the failure */
            probe_advise_macs(checks, path, configured);
        }
        for (unsigned i = 0; i < 2; i++)
            if (ports[i])
                ports[i]->mac = configured[i];
    }
    if (!rc && !passed && possible)
        check_remedy(checks, "It fails under the NIC's MAC and under another alike.");
    return rc;
}

static int check_path(struct prober *prober, const struct path *path, struct check_list *checks,
                      struct error *err)
{
    g_autofree struct plan *plan = g_new(struct plan, 1);
    struct check_list own = { .subject = path->name };
    int rc = 0;

    if (plan_compile(&prober->config->scenario, &prober->config->testbed, 0, plan, err)) {
        check_add(&own, CHECK_FAIL, "RoCE", "cannot be probed");
        check_remedy(&own, "%s", err->text);
    } else if (!(rc = probe(prober, path, &own, err)) && own.rows &&
               own.rows->outcome != CHECK_OK) {
        rc = try_other_macs(prober, path, &own, err);
    }
    if (own.rows)
        checks->last = APPEND(checks->rows, *own.rows);
    return rc;
}

static int check_paths(struct prober *prober, struct config *config, struct check_list *checks,
                       struct error *err)
{
    int rc = 0;

    prober->config = config;
    for (const struct path *path = paths_list(&config->testbed); !rc && path; path = path->next) {
        path_take(path, config);
        if (!(rc = start(prober, checks, err)))
            rc = check_path(prober, path, checks, err);
    }
    return rc;
}

static int probe_into(const char *folder, const struct config *whole, struct config *usable,
                      struct check_list *checks, struct error *err)
{
    struct experiment_spec spec = { .command = "doctor", .title = "doctor", .folder = folder };
    g_autofree struct subset *nics = subset_of_nics(usable);
    struct prober prober = { 0 };

    if (experiment_open(&prober.experiment, &spec, whole, err))
        return -EEXIST;
    int rc = check_paths(&prober, usable, checks, err);

    /* Ports that cannot be opened must not keep the NICs from being tried. */
    if (rc == -EHOSTDOWN && testbed_tester(&usable->testbed))
        rc = check_paths(&prober, &nics->config, checks, err);
    rc = experiment_stop(&prober.experiment, rc == -EHOSTDOWN ? 0 : rc, err);
    experiment_close(&prober.experiment);
    return rc;
}

int probes_run(const struct config *config, const struct subset_choice *usable, const char *folder,
               struct check_list *checks, struct error *err)
{
    g_autofree struct subset *subset = subset_of(config, usable);
    size_t all = LENGTH(paths_list(&config->testbed));
    size_t left = LENGTH(paths_list(&subset->config.testbed));
    struct scratch scratch = { 0 };
    int rc = 0;

    if (!all)
        check_add(checks, CHECK_NOTE, "RoCE", "no two devices have roles that face each other");
    else if (left < all)
        check_add(checks, CHECK_NOTE, "RoCE",
                  "%zu of %zu paths are not probed, since an end cannot be used", all - left, all);
    if (left && !folder)
        rc = scratch_create(&scratch, err);
    if (left && !rc)
        rc = probe_into(folder ? folder : scratch.path, config, &subset->config, checks, err);
    scratch_remove(&scratch);
    return rc;
}
