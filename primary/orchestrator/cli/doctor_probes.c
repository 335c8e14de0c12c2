#include "primary/orchestrator/cli/doctor_probes.h"

#include <errno.h>
#include <stdlib.h>

#include "common/config/pci.h"
#include "common/config/units.h"
#include "common/util/member.h"
#include "primary/orchestrator/cli/conduct.h"
#include "primary/orchestrator/doctor/passage.h"
#include "primary/orchestrator/run/analysis.h"
#include "primary/orchestrator/search/search.h"

#define SCENARIO "gate/reach"
#define DURATION_NS (200 * NS_PER_MS) /* a busy host may be late by much of this */

struct prober {
    struct experiment experiment;
    struct checkup *checkup;
    bool running; /* the hosts are up */
};

int doctor_probes_load(const struct options *options, struct config *config, struct error *err)
{
    int rc = conduct_load(options, SCENARIO, NULL, NULL, config, err);

    if (rc)
        return rc;
    const struct testbed *testbed = &config->testbed;
    struct rate *rate = &config->scenario.flows[0].rate;
    uint64_t *duration_ns = &config->scenario.duration_ns;

    if (testbed->limits.rate_bps &&
        rate_bps(*rate, testbed->link.rate_bps) > testbed->limits.rate_bps)
        *rate = (struct rate){ RATE_BPS, (double)testbed->limits.rate_bps };
    if (testbed->tester.filler != FILLER_NONE) { /* fillers would keep the link full */
        config->testbed.tester.filler = FILLER_NONE;
        config->testbed.tester.pacer = PACER_CLOCK;
    }
    *duration_ns = min_u64(max_u64(*duration_ns, DURATION_NS), search_longest_ns(testbed));
    return 0;
}

static struct path *list_paths(const struct testbed *testbed, size_t *count)
{
    struct path *paths = calloc(paths_list(testbed, NULL) + 1, sizeof(*paths));

    *count = paths ? paths_list(testbed, paths) : 0;
    return paths;
}

int doctor_probes_describe(const struct config *config, struct error *err)
{
    const struct flow_conf *flow = &config->scenario.flows[0];
    char name[PATH_NAME_MAX], rate[UNITS_TEXT_MAX];
    size_t count;
    struct path *paths = list_paths(&config->testbed, &count);

    if (!paths)
        return error_set(err, -ENOMEM, "out of memory");
    printf("Dry run of the doctor on the testbed %s. No host was asked, and nothing was sent.\n\n"
           "Each path would carry %ju writes of %ju bytes with DSCP %u, at up to %s:\n",
           config->testbed.name, (uintmax_t)flow->messages, (uintmax_t)flow->message_bytes,
           flow->dscp == CONFIG_ANY ? config->testbed.link.dscp : flow->dscp,
           units_format(UNITS_RATE, rate_bps(flow->rate, config->testbed.link.rate_bps), rate));
    for (size_t i = 0; i < count; i++)
        printf("  %-4s %s\n", role_name(paths[i].role), path_name(&paths[i], name));
    free(paths);
    return 0;
}

/* Of the latest trial, over all hosts and stages. */
static uint64_t counted(const struct experiment *experiment, const char *counter)
{
    const struct trace_meta *meta = &experiment->journal.meta;
    json_t *host, *stage;
    uint64_t sum = 0;
    size_t h, s;

    json_array_foreach (json_object_get(meta->trials[meta->trial_count - 1].info, "hosts"), h, host)
        json_array_foreach (json_object_get(host, "stages"), s, stage)
            sum += member_count(json_object_get(stage, "counters"), counter);
    return sum;
}

static int read_passage(const struct experiment *experiment, const struct path *path, bool emulated,
                        struct passage *passage, struct error *err)
{
    char key[32];
    json_t *result = NULL;
    int rc = analysis_result(experiment, experiment_trial_count(experiment) - 1, &result, err);

    if (rc)
        return rc;
    snprintf(key, sizeof(key), "gate.%s.both_ways", role_name(path->role));
    bool heard = counted(experiment, "rx_frames") > 0;

    *passage = (struct passage){
        .both_ways = member_flag(search_measured(result, key), "value"),
        .sent = counted(experiment, path->sender.port ? "tx_frames" : "verbs_posts") > 0,
        .arrived = path->receiver.port ? heard : counted(experiment, "memory_good_bytes") > 0,
        .would_know = path->receiver.port || (path->sender.port && !emulated),
        .sender_heard = path->role == ROLE_NP && heard,
    };
    json_decref(result);
    return 0;
}

static int probe(struct prober *prober, const struct config *config, const struct path *path,
                 struct error *err)
{
    struct experiment *experiment = &prober->experiment;
    struct passage passage;

    if (conduct_check(config, false, err)) {
        checkup_add(prober->checkup, OUTCOME_FAIL, "RoCE", "cannot be probed");
        checkup_remedy(prober->checkup, "%s", err->text);
        return 0;
    }
    int rc = experiment_trial(experiment, config, prober->checkup->subject, err);

    prober->running = !rc;
    if (!rc)
        rc = read_passage(experiment, path, config->testbed.kind == TESTBED_MODEL, &passage, err);
    if (rc == -EINTR || rc == -ECANCELED) /* limits.pause binds the doctor too */
        return rc;
    if (!rc) {
        passage_judge(prober->checkup, &config->testbed, path, passage);
        return 0;
    }
    checkup_add(prober->checkup, OUTCOME_FAIL, "RoCE", "the probe failed: %s", err->text);
    checkup_remedy(prober->checkup,
                   "A NIC connects only once ARP or its route finds the other end: check the "
                   "addresses, routes and link.vlan. -o DIR keeps the logs.");
    return 0;
}

/* -EHOSTDOWN: the hosts do not start, and a row says why. */
static int start(struct prober *prober, const struct config *config, struct error *err)
{
    int rc = prober->running ? 0 : experiment_start(&prober->experiment, config, err);

    prober->running = !rc;
    if (!rc || rc == -EINTR)
        return rc;
    checkup_add(prober->checkup, OUTCOME_FAIL, "start", "%s", err->text);
    checkup_remedy(prober->checkup, "Mend that and any failure above; -o DIR keeps the logs.");
    return -EHOSTDOWN;
}

static bool last_passed(const struct checkup *checkup)
{
    return member_is(json_array_get(checkup->rows, json_array_size(checkup->rows) - 1), "outcome",
                     "ok");
}

/* The configuration's own port at that end, if it is a PCI port. */
static struct port_conf *pci_port_of(struct config *config, const struct path_end *end)
{
    if (!end->port || !port_is_pci(end->port))
        return NULL;
    return &config->testbed.hosts[end->host - config->testbed.hosts]
                .ports[end->port - end->host->ports];
}

/* A port takes its MAC when it is opened, so the hosts start anew. Adds no row. */
static int probe_quietly(struct prober *prober, const struct config *config,
                         const struct path *path, bool *passed, struct error *err)
{
    struct checkup *kept = prober->checkup, aside = { json_array(), .subject = kept->subject };

    prober->checkup = &aside;
    prober->running = false;
    int rc = start(prober, config, err);

    if (!rc)
        rc = probe(prober, config, path, err);
    *passed = !rc && last_passed(&aside);
    prober->running = false;
    prober->checkup = kept;
    json_decref(aside.rows);
    return rc == -EHOSTDOWN ? 0 : rc;
}

/*
 * A NIC may keep RoCE that comes to its own MAC, and a switch may refuse any other. So after a
 * failure each PCI port tries the other kind, and then both do.
 */
static int try_other_macs(struct prober *prober, struct config *config, const struct path *path,
                          struct error *err)
{
    struct checkup *checkup = prober->checkup;
    struct port_conf *ports[] = { pci_port_of(config, &path->sender),
                                  pci_port_of(config, &path->receiver) };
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
                                    : port_spare_mac(ports[i], &config->testbed.link);
        }
        rc = probe_quietly(prober, config, path, &passed, err);
        if (passed) {
            json_array_remove(checkup->rows, json_array_size(checkup->rows) - 1);
            passage_advise_macs(checkup, path, configured);
        }
        for (unsigned i = 0; i < 2; i++)
            if (ports[i])
                ports[i]->mac = configured[i];
    }
    if (!rc && !passed && possible)
        checkup_remedy(checkup, "It fails under the NIC's MAC and under another alike.");
    return rc;
}

static int probe_all(struct prober *prober, struct config *config, struct error *err)
{
    char name[PATH_NAME_MAX];
    size_t count;
    struct path *paths = list_paths(&config->testbed, &count);
    int rc = paths ? 0 : error_set(err, -ENOMEM, "out of memory");

    for (size_t i = 0; !rc && i < count; i++) {
        path_take(&paths[i], config);
        if ((rc = start(prober, config, err)))
            break;
        prober->checkup->subject = path_name(&paths[i], name);
        rc = probe(prober, config, &paths[i], err);
        if (!rc && !last_passed(prober->checkup) && !conduct_check(config, false, err))
            rc = try_other_macs(prober, config, &paths[i], err);
        prober->checkup->subject = "";
    }
    free(paths);
    return rc;
}

/* Ports that cannot be opened must not keep the NICs from being tried. */
static int probe_subsets(struct prober *prober, struct subset *usable, struct error *err)
{
    struct subset *nics = subset_of_nics(&usable->config);
    int rc =
        nics ? probe_all(prober, &usable->config, err) : error_set(err, -ENOMEM, "out of memory");

    if (rc == -EHOSTDOWN && testbed_tester(&usable->config.testbed))
        rc = probe_all(prober, &nics->config, err);
    free(nics);
    return rc == -EHOSTDOWN ? 0 : rc;
}

static int probe_into(const char *folder, const struct config *config, struct subset *usable,
                      struct checkup *checkup, struct error *err)
{
    struct experiment_spec spec = { .command = "doctor", .title = "doctor", .folder = folder };
    struct prober prober = { .checkup = checkup };

    if (experiment_open(&prober.experiment, &spec, config, err))
        return -EEXIST;
    int rc = experiment_stop(&prober.experiment, probe_subsets(&prober, usable, err), err);

    experiment_close(&prober.experiment);
    return rc;
}

int doctor_probes_run(const struct config *config, const struct subset_choice *usable,
                      const char *folder, struct checkup *checkup, struct error *err)
{
    struct subset *subset = subset_of(config, usable);
    struct scratch scratch = { 0 };
    int rc = subset ? 0 : error_set(err, -ENOMEM, "out of memory");
    size_t all = paths_list(&config->testbed, NULL);
    size_t left = subset ? paths_list(&subset->config.testbed, NULL) : 0;

    if (!all)
        checkup_add(checkup, OUTCOME_NOTE, "RoCE",
                    "no two devices have roles that face each other");
    else if (left < all)
        checkup_add(checkup, OUTCOME_NOTE, "RoCE",
                    "%zu of %zu paths are not probed, since an end cannot be used", all - left,
                    all);
    if (left && !folder)
        rc = scratch_create(&scratch, err);
    if (left && !rc)
        rc = probe_into(folder ? folder : scratch.path, config, subset, checkup, err);
    scratch_remove(&scratch);
    free(subset);
    return rc;
}
