/* The primary's options, start-up and shut-down. */
#include "primary/primary.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/config/command_line.h"
#include "common/config/pipeline_memory.h"
#include "common/shm/cpu_pin.h"
#include "common/shm/eal.h"
#include "common/util/hugepages.h"
#include "primary/monitor/monitor.h"
#include "primary/monitor/telemetry.h"
#include "primary/numa.h"
#include "primary/server.h"
#include "primary/stages/memory.h"

struct primary_options {
    const char *name, *testbed, *host, *streams, *suffix;
    struct option_list sets;
    bool version;
};

static int usage(FILE *out, int status)
{
    fprintf(
        out,
        "usage: %s --name NAME [--testbed T] [--set KEY=VALUE]... [--host HOST] "
        "[--streams DIR]\n       [--suffix TEXT]\n"
        "Opens one host's ports and rings, and prints \"ready\" once stages may join.\n"
        "The defaults are the model, its first host, and ./streams. The suffix ends each stream's\n"
        "name.\n",
        program_invocation_short_name);
    return status;
}

static int configure(struct primary *primary, const struct primary_options *options,
                     struct error *err)
{
    const struct testbed *testbed = &primary->config.testbed;
    struct config_request request = { .testbed.file = options->testbed,
                                      .sets = options->sets.values,
                                      .set_count = options->sets.count };
    int rc = runtime_locate(options->name, &primary->runtime, err);

    if (!rc)
        rc = config_load(&request, &primary->config, err);
    if (rc)
        return rc;
    for (size_t h = 0; h < testbed->host_count && !primary->host; h++)
        if (!options->host || !strcmp(options->host, testbed->hosts[h].name))
            primary->host = &testbed->hosts[h];
    if (!primary->host)
        return error_set(err, -ENOENT, "testbed %s has no host named %s", testbed->name,
                         options->host);
    return 0;
}

static int start_in_plain_memory(const struct primary *primary, struct error *err)
{
    /* A pool gives each mbuf whole small pages, which nearly doubles it. */
    uint64_t bytes = 2 * pipeline_memory_bytes(&primary->config.testbed, primary->host);
    char megabytes[24];
    const char *options[] = { "-m", megabytes, "--iova-mode=va", "--no-huge", NULL };

    snprintf(megabytes, sizeof(megabytes), "%u", (unsigned)(bytes >> 20));
    if (runtime_lock(&primary->runtime, "solo") < 0)
        return error_set(err, -EIO, "cannot write to %s", primary->runtime.dir);
    return eal_start(&primary->runtime, eal_lcore(STAGE_PRIMARY, 0), options, err);
}

static int start_in_hugepages(const struct primary *primary, struct error *err)
{
    const struct testbed *testbed = &primary->config.testbed;
    char memory[NUMA_OPTION_MAX], folder[PATH_MAX];
    const char *options[] = {
        memory,
        "--iova-mode=va",
        "--single-file-segments",
        "--huge-dir",
        folder,
#ifdef __SANITIZE_ADDRESS__
        "--base-virtaddr=0x200000000000", /* the default lies in the sanitizer's shadow */
#endif
        NULL
    };
    unsigned node = 0;

    if (hugepages_find(pipeline_memory_bytes(testbed, primary->host), folder, err))
        return -ENOMEM;
    syscall(SYS_getcpu, NULL, &node, NULL); /* getcpu() needs glibc 2.29 */
    numa_memory_option(testbed, primary->host, hugepages_page_bytes(folder), node, memory);
    return eal_start(&primary->runtime, eal_lcore(STAGE_PRIMARY, 0), options, err);
}

/* All memory is taken at once, so that no stage ever has to follow a change of the map. */
static int start_dpdk(struct primary *primary, bool solo, struct error *err)
{
    if (ports_prepare(&primary->ports, &primary->runtime, &primary->config.testbed, primary->host,
                      err))
        return -EIO;
    return solo ? start_in_plain_memory(primary, err) : start_in_hugepages(primary, err);
}

static int find_stream_dir(const char *dir, char path[PATH_MAX], struct error *err)
{
    if ((mkdir(dir, 0777) && errno != EEXIST) || !realpath(dir, path))
        return error_set(err, -EIO, "cannot use %s for the streams: %s", dir, strerror(errno));
    return 0;
}

/* Each part gets what it needs of the primary, and none gets the whole. */
static void connect_parts(struct primary *primary)
{
    struct control *control = primary->control;

    primary->stage = (struct stage){ .control = control,
                                     .runtime = &primary->runtime,
                                     .slot = &control->slots[0],
                                     .recorder.stage = &primary->stage };
    primary->timeline.control = control;
    primary->model = control->virtual_time ? model_open(control) : NULL;
    primary->stages = (struct stages){ .control = control,
                                       .runtime = &primary->runtime,
                                       .own = &primary->stage,
                                       .timeline = &primary->timeline,
                                       .model = primary->model };
}

static int build(struct primary *primary, const struct primary_options *options, struct error *err)
{
    int rc = memory_open(&primary->config.testbed, primary->host, options->suffix,
                         &primary->control, err);

    if (rc)
        return rc;
    connect_parts(primary);
    rc = find_stream_dir(options->streams, primary->control->stream_dir, err);
    if (!rc) /* before it starts any thread */
        rc = cpu_pin(primary->control, -1, err);
    if (!rc)
        rc = ports_open(&primary->ports, &primary->stage, err);
    if (!rc)
        rc = link_watch_open(&primary->timeline, primary->host, &primary->link_watch, err);
    if (rc)
        return rc;
    telemetry_register();
    return monitor_open(primary->control, primary->host, &primary->runtime, &primary->monitor, err);
}

static int operate(struct primary *primary, const struct solo_threads *solo, struct error *err)
{
    struct server server;
    int rc = server_open(&server, primary, err);

    primary->control->open = !rc;
    if (!rc && solo)
        solo->start(&primary->stages);
    if (!rc) {
        stages_check_health(&primary->stages);
        puts("ready");
        fflush(stdout);
        rc = server_run(&server, err);
    }
    orders_quit(&primary->stages);
    if (solo)
        solo->join();
    server_close(&server);
    return rc;
}

static int run(struct primary *primary, const struct primary_options *options,
               const struct solo_threads *solo, struct error *err)
{
    if (configure(primary, options, err))
        return EXIT_USAGE;

    int lock = runtime_claim(&primary->runtime, err);

    if (lock < 0)
        return lock == -EBUSY ? EXIT_USAGE : EXIT_NO_VERDICT;

    int rc = start_dpdk(primary, solo, err);
    int status = rc == -ENOMEM && !solo ? EXIT_NO_HUGEPAGES : EXIT_NO_VERDICT;
    bool built = !rc && !build(primary, options, err);

    if (built && !operate(primary, solo, err))
        status = EXIT_CLEAN;
    monitor_close(primary->monitor);
    link_watch_close(primary->link_watch);
    model_close(primary->model);
    ports_close(&primary->ports, primary->control != NULL, built);
    close(lock);
    runtime_remove(&primary->runtime);
    return status;
}

int primary_main(int argc, char **argv, const struct solo_threads *solo)
{
    static const struct option_row rows[] = {
        { "name", 0, "NAME", OPTION(struct primary_options, name), NULL },
        { "testbed", 0, "T", OPTION(struct primary_options, testbed), NULL },
        { "set", 0, "KEY=VALUE", OPTION(struct primary_options, sets), NULL },
        { "host", 0, "HOST", OPTION(struct primary_options, host), NULL },
        { "streams", 0, "DIR", OPTION(struct primary_options, streams), NULL },
        { "suffix", 0, "TEXT", OPTION(struct primary_options, suffix), NULL },
        { "version", 0, NULL, OPTION(struct primary_options, version), NULL },
        { 0 },
    };
    static struct primary primary;
    const struct command_line line = { program_invocation_short_name, rows, 0 };
    struct primary_options options = { .testbed = "model", .streams = "streams", .suffix = "" };
    struct error err;

    if (command_line_asks_help(argc, argv))
        return usage(stdout, EXIT_CLEAN);
    if (command_line_parse(&line, argc, argv, &options, NULL, &err)) {
        fprintf(stderr, "%s: %s\n", line.command, err.text);
        return usage(stderr, EXIT_USAGE);
    }
    if (options.version) {
        printf("%s %s\n", line.command, ANYTEST_VERSION);
        return EXIT_CLEAN;
    }
    if (!options.name)
        return usage(stderr, EXIT_USAGE);
    stage_catch_signals();

    int status = run(&primary, &options, solo, &err);

    if (status)
        fprintf(stderr, "%s: %s\n", line.command, err.text);
    config_free(&primary.config);
    return status;
}
