/* The primary's options, start-up and shut-down. */
#include "primary/primary.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/config/footprint.h"
#include "common/shm/eal.h"
#include "common/util/hugepages.h"
#include "primary/links/watch.h"
#include "primary/memory.h"
#include "primary/monitor/monitor.h"
#include "primary/nic/real_ports.h"
#include "primary/numa.h"
#include "primary/orders.h"
#include "primary/ports.h"
#include "primary/server.h"
#include "primary/tenancy.h"

struct options {
    const char *name, *host, *streams, *suffix;
    struct config_request request;
};

static void usage(FILE *out)
{
    fprintf(
        out,
        "usage: %s --name NAME [--testbed T] [--set KEY=VALUE]... [--host HOST] "
        "[--streams DIR]\n       [--suffix TEXT]\n"
        "Opens one host's ports and rings, and prints \"ready\" once stages may join.\n"
        "The defaults are the model, its first host, and ./streams. The suffix ends each stream's\n"
        "name.\n",
        program_invocation_short_name);
}

/* Returns -1 to go on, or an exit status. `sets` has room for every argument. */
static int parse(int argc, char **argv, const char **sets, struct options *options)
{
    static const struct option known[] = {
        { "name", required_argument, NULL, 'n' },
        { "testbed", required_argument, NULL, 't' },
        { "set", required_argument, NULL, 's' },
        { "host", required_argument, NULL, 'H' },
        { "suffix", required_argument, NULL, 'x' },
        { "streams", required_argument, NULL, 'o' },
        { "help", no_argument, NULL, 'h' },
        { "version", no_argument, NULL, 'v' },
        { 0 },
    };
    int option;

    *options = (struct options){ .streams = "streams",
                                 .suffix = "",
                                 .request = { .testbed.file = "model", .sets = sets } };
    while ((option = getopt_long(argc, argv, "h", known, NULL)) != -1 && option != '?') {
        switch (option) {
        case 'n':
            options->name = optarg;
            break;
        case 't':
            options->request.testbed.file = optarg;
            break;
        case 's':
            sets[options->request.set_count++] = optarg;
            break;
        case 'H':
            options->host = optarg;
            break;
        case 'x':
            options->suffix = optarg;
            break;
        case 'o':
            options->streams = optarg;
            break;
        case 'v':
            printf("%s %s\n", program_invocation_short_name, ANYTEST_VERSION);
            return EXIT_CLEAN;
        default:
            usage(stdout);
            return EXIT_CLEAN;
        }
    }
    if (option == -1 && options->name && optind == argc)
        return -1;
    usage(stderr);
    return EXIT_USAGE;
}

static int configure(struct primary *primary, const struct options *options, struct error *err)
{
    const struct testbed *testbed = &primary->config.testbed;
    int rc = runtime_locate(options->name, &primary->runtime, err);

    if (!rc)
        rc = config_load(&options->request, &primary->config, err);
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
    uint64_t bytes = 2 * footprint_bytes(&primary->config.testbed, primary->host);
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

    if (hugepages_find(footprint_bytes(testbed, primary->host), folder, err))
        return -ENOMEM;
    syscall(SYS_getcpu, NULL, &node, NULL); /* getcpu() needs glibc 2.29 */
    numa_memory_option(testbed, primary->host, hugepages_page_bytes(folder), node, memory);
    return eal_start(&primary->runtime, eal_lcore(STAGE_PRIMARY, 0), options, err);
}

/* All memory is taken at once, so that no stage ever has to follow a change of the map. */
static int start_dpdk(struct primary *primary, bool solo, struct error *err)
{
    if (real_ports_allow(primary, err))
        return -EIO;
    return solo ? start_in_plain_memory(primary, err) : start_in_hugepages(primary, err);
}

static int find_stream_dir(const char *dir, char path[PATH_MAX], struct error *err)
{
    if ((mkdir(dir, 0777) && errno != EEXIST) || !realpath(dir, path))
        return error_set(err, -EIO, "cannot use %s for the streams: %s", dir, strerror(errno));
    return 0;
}

static int build(struct primary *primary, const struct options *options, struct error *err)
{
    primary->stream_suffix = options->suffix;
    int rc = memory_open(primary, err);

    if (!rc)
        rc = find_stream_dir(options->streams, primary->control->stream_dir, err);
    if (!rc) /* before it starts any thread */
        rc = eal_pin(primary->control, -1, err);
    if (!rc)
        rc = ports_open(primary, err);
    if (!rc && primary->control->virtual_time)
        primary->model = model_open(primary->control, &primary->wiring);
    if (!rc)
        rc = link_watch_open(primary, err);
    if (!rc)
        rc = monitor_open(primary, err);
    return rc;
}

static int operate(struct primary *primary, const struct primary_lodgers *lodgers,
                   struct error *err)
{
    struct server server;
    int rc = server_open(&server, primary, err);

    primary->control->open = !rc;
    if (!rc && lodgers)
        rc = lodgers->start(&primary->runtime, primary->control, err);
    if (!rc) {
        tenancy_tend(primary);
        puts("ready");
        fflush(stdout);
        rc = server_run(&server, err);
    }
    orders_quit(primary);
    if (lodgers)
        lodgers->join();
    server_close(&server);
    return rc;
}

static int run(struct primary *primary, const struct options *options,
               const struct primary_lodgers *lodgers, struct error *err)
{
    if (configure(primary, options, err))
        return EXIT_USAGE;

    int lock = runtime_claim(&primary->runtime, err);

    if (lock < 0)
        return lock == -EBUSY ? EXIT_USAGE : EXIT_NO_VERDICT;

    int rc = start_dpdk(primary, lodgers, err);
    int status = rc == -ENOMEM && !lodgers ? EXIT_NO_HUGEPAGES : EXIT_NO_VERDICT;
    bool built = !rc && !build(primary, options, err);

    if (built && !operate(primary, lodgers, err))
        status = EXIT_CLEAN;
    monitor_close(primary);
    link_watch_close(primary);
    model_close(primary->model);
    ports_close(primary, built);
    close(lock);
    runtime_remove(&primary->runtime);
    return status;
}

int primary_main(int argc, char **argv, const struct primary_lodgers *lodgers)
{
    static struct primary primary;
    const char **sets = calloc((size_t)argc, sizeof(*sets));
    struct options options;
    struct error err;
    int status = sets ? parse(argc, argv, sets, &options) : EXIT_NO_VERDICT;

    if (status < 0) {
        stage_catch_signals();
        status = run(&primary, &options, lodgers, &err);
        if (status)
            fprintf(stderr, "%s: %s\n", program_invocation_short_name, err.text);
        config_free(&primary.config);
    }
    free(sets);
    return status;
}
