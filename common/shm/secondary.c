/* A stage as a process of its own: options, then attaching to the primary. */
#include <errno.h>
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#include <rte_memzone.h>
#include <rte_version.h>

#include "common/config/command_line.h"
#include "common/shm/eal.h"
#include "common/shm/stage.h"

#define ATTACH_CPU_S 30 /* attaching takes 0.1 s, and a few in an emulated guest */

struct stage_options {
    const char *name, *lane;
    bool version;
};

static int usage(const struct stage_ops *ops, FILE *out, int status)
{
    fprintf(out,
            "usage: anytest-%s --name NAME [--lane N]\n"
            "Joins the pipeline of the anytest-primary that was started with that name.\n",
            ops->name);
    return status;
}

static int fail(const struct stage_ops *ops, const struct error *err, int status)
{
    fprintf(stderr, "anytest-%s: %s\n", ops->name, err->text);
    return status;
}

static int find_control(const struct runtime *runtime, struct control **control, struct error *err)
{
    const struct rte_memzone *zone = rte_memzone_lookup(SHM_NAME);

    if (!zone)
        return error_set(err, -ENOENT, "the primary of %s is not ready yet", runtime->name);
    *control = zone->addr;
    if ((*control)->version != SHM_VERSION || (*control)->size != sizeof(**control))
        return error_set(err, -EPROTO,
                         "this build speaks shared-memory version %d (%zu bytes) and the primary "
                         "of %s version %u (%u bytes); use programs of one build",
                         SHM_VERSION, sizeof(**control), runtime->name, (*control)->version,
                         (*control)->size);
    if (!(*control)->open)
        return error_set(err, -ENOENT, "the primary of %s is not ready yet", runtime->name);
    return 0;
}

static void give_up_attaching(int number)
{
    static const char text[] = "attaching does not end: a stage that died while it attached has "
                               "left one of DPDK's locks held; restart the primary\n";

    (void)number;
    (void)!write(STDERR_FILENO, text, sizeof(text) - 1);
    _exit(EXIT_NO_VERDICT);
}

/* DPDK spins on its locks, so only a signal can end that wait. 0 s: no limit. */
static void limit_attaching(time_t cpu_s)
{
    signal(SIGVTALRM, give_up_attaching);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_sec = cpu_s }, NULL);
}

static int join(const struct stage_ops *ops, const struct runtime *runtime, uint32_t lane,
                struct error *err)
{
    static const char *const secondary[] = { "--proc-type=secondary", "--no-telemetry", NULL };
    struct control *control = NULL;
    char name[SLOT_NAME_MAX];

    if (!runtime_is_locked(runtime, "primary"))
        return error_set(err, -ENOENT, "no pipeline named %s is running; start its primary first",
                         runtime->name);
    stage_name(ops->kind, lane, name);
    if (runtime_is_locked(runtime, "solo"))
        return error_set(err, -EBUSY, "%s runs under anytest-solo, which no process can join",
                         runtime->name);
    /* Held until the process ends: the primary watches it. */
    if (runtime_lock(runtime, name) < 0)
        return error_set(err, -EBUSY, "%s is already running in pipeline %s; stop that copy first",
                         name, runtime->name);
    limit_attaching(ATTACH_CPU_S);
    int rc = eal_start(runtime, eal_lcore(ops->kind, lane), secondary, err);

    if (!rc)
        rc = find_control(runtime, &control, err);
    limit_attaching(0);
    return rc ? rc : stage_run(ops, runtime, control, lane, err);
}

int stage_main(const struct stage_ops *ops, int argc, char **argv)
{
    static const struct option_row rows[] = {
        { "name", 0, "NAME", OPTION(struct stage_options, name), NULL },
        { "lane", 0, "N", OPTION(struct stage_options, lane), NULL },
        { "version", 0, NULL, OPTION(struct stage_options, version), NULL },
        { 0 },
    };
    const struct command_line line = { program_invocation_short_name, rows, 0 };
    struct stage_options options = { .lane = "0" };
    struct runtime runtime;
    struct error err;
    guint64 lane;

    if (command_line_asks_help(argc, argv))
        return usage(ops, stdout, EXIT_CLEAN);
    if (command_line_parse(&line, argc, argv, &options, NULL, &err))
        return usage(ops, stderr, fail(ops, &err, EXIT_USAGE));
    if (options.version) {
        printf("anytest-%s %s\n%s\n", ops->name, ANYTEST_VERSION, rte_version());
        return EXIT_CLEAN;
    }
    if (!options.name ||
        !g_ascii_string_to_unsigned(options.lane, 10, 0, LANES_MAX - 1, &lane, NULL))
        return usage(ops, stderr, EXIT_USAGE);
    stage_catch_signals();
    if (runtime_locate(options.name, &runtime, &err))
        return fail(ops, &err, EXIT_USAGE);
    /* No rte_eal_cleanup(): in a secondary it would close the ports under the other stages. */
    return join(ops, &runtime, (uint32_t)lane, &err) ? fail(ops, &err, EXIT_NO_VERDICT)
                                                     : EXIT_CLEAN;
}
