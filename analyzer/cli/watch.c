/* anytest watch: analyzes a running pipeline slice by slice. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "analyzer/analysis/analysis.h"
#include "analyzer/cli/commands.h"
#include "analyzer/live/screen.h"
#include "common/config/units.h"

#define INTERVAL_MIN_NS (10 * NS_PER_MS)
#define INTERVAL_MAX_NS (3600 * NS_PER_S)
#define START_PATIENCE_NS (2 * NS_PER_S) /* for a run that has only just been started */
#define START_POLL_US 10000

struct watch_state {
    const char *name, *interval;
    bool json, live;
    struct runtime runtime;
    struct source *source;
    struct screen *screen;
    struct view view;
};

static const struct option_row rows[] = {
    { "name", 0, "NAME", OPTION(struct watch_state, name),
      "the run's --name; not needed while only one is running" },
    { "json", 0, NULL, OPTION(struct watch_state, json),
      "one line of JSON for each interval; the default into a pipe or file" },
    { "interval", 0, "TIME", OPTION(struct watch_state, interval),
      "between updates (default: 500ms)" },
    { "live", 0, NULL, OPTION(struct watch_state, live), NULL },
    { 0 },
};

static const char usage[] =
    "anytest watch [--name NAME] [--json] [--interval TIME]\n\n"
    "Shows a running pipeline of this machine: rate by QP, CNPs, marks, NAKs, delay, ring fill\n"
    "and the health of its stages. It never holds up the run; if it falls behind, it drops\n"
    "records and says so. It ends with the pipeline.";

static volatile sig_atomic_t leaving;

static void on_signal(int number)
{
    (void)number;
    leaving = true;
}

static int find_pipeline(struct watch_state *watch, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + START_PATIENCE_NS;
    int rc;

    while ((rc = runtime_find_running(watch->name, &watch->runtime, err)) == -ENOENT &&
           monotonic_ns() < deadline_ns)
        usleep(START_POLL_US);
    return rc;
}

static bool keep_going(void *context)
{
    const struct watch_state *watch = context;

    if (watch->screen && !screen_take_keys(watch->screen))
        leaving = true;
    return !leaving;
}

static int show(struct watch_state *watch, struct error *err)
{
    if (watch->screen) {
        screen_show(watch->screen, &watch->view);
        return 0;
    }
    if (json_dumpf(view_json(&watch->view), stdout, JSON_COMPACT | JSON_REAL_PRECISION(4)) ||
        putchar('\n') == EOF || fflush(stdout))
        return error_set(err, -EIO, "cannot write to standard output: %s", strerror(errno));
    return 0;
}

static int watch_slices(struct watch_state *watch, struct error *err)
{
    int rc = 0;

    while (!rc && !leaving && !live_source_slice(watch->source)->last) {
        struct result result;

        result_open(&result);
        rc = analysis_run(watch->source, NULL, &result, err);
        if (!rc) {
            view_take_slice(&watch->view, live_source_slice(watch->source), &result);
            view_ask_primary(&watch->view, &watch->runtime, err); /* the view shows a failure */
            rc = show(watch, err);
        }
        arena_release();
    }
    return rc;
}

static int attach_and_watch(struct watch_state *watch, uint64_t interval_ns, struct error *err)
{
    const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    const struct live_conf conf = { interval_ns, keep_going, watch };
    int rc = view_ask_primary(&watch->view, &watch->runtime, err);

    if (rc || (rc = live_source_open(&watch->runtime, &conf, &watch->source, err)))
        return rc;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (!watch->json && isatty(STDOUT_FILENO) && (rc = screen_open(&watch->screen, err)))
        return rc;
    if (watch->screen)
        screen_show(watch->screen, &watch->view);
    return watch_slices(watch, err);
}

int watch_command(int argc, char **argv, struct error *err)
{
    struct watch_state watch = { .interval = "500ms" };
    struct quantity interval;

    if (command_line_asks_help(argc, argv))
        return print_help(usage, rows, NULL);
    if (command_line_parse(&(struct command_line){ "anytest watch", rows, 0 }, argc, argv, &watch,
                           NULL, err))
        return -EINVAL;
    if (units_parse(UNITS_TIME, watch.interval, &interval) || interval.bare ||
        !(interval.value >= INTERVAL_MIN_NS && interval.value <= INTERVAL_MAX_NS))
        return error_set(err, -EINVAL, "--interval is \"%s\"; give a time from 10ms to 1h",
                         watch.interval);
    if (find_pipeline(&watch, err))
        return -EINVAL;
    int rc = attach_and_watch(&watch, (uint64_t)interval.value, err);

    screen_close(watch.screen);
    if (!rc && watch.screen && !leaving)
        printf("Pipeline %s has ended.\n", watch.runtime.name);
    if (watch.source)
        watch.source->ops->close(watch.source);
    return rc ? -ECANCELED : EXIT_CLEAN;
}
