#include "analyzer/cli/watch.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <unistd.h>

#include "analyzer/analysis/analysis.h"
#include "analyzer/live/screen.h"
#include "analyzer/live/view.h"
#include "analyzer/report/report.h"
#include "common/config/units.h"
#include "common/util/monitor.h"

#define INTERVAL_NS (500 * NS_PER_MS)
#define INTERVAL_MIN_NS (10 * NS_PER_MS)
#define INTERVAL_MAX_NS (3600 * NS_PER_S)
#define START_PATIENCE_NS (2 * NS_PER_S) /* for a run that was started in the same breath */
#define START_POLL_US 10000

struct watch {
    const char *name;
    bool json, help;
    uint64_t interval_ns;
    struct runtime runtime;
    struct source *source;
    struct screen *screen;
    json_t *stats;
    uint64_t stats_ns; /* when they were read */
};

static volatile sig_atomic_t leaving;

static void on_signal(int number)
{
    (void)number;
    leaving = true;
}

static void print_help(void)
{
    fputs(
        "Usage: anytest watch [--name NAME] [--json] [--interval TIME]\n\n"
        "Shows a running pipeline of this machine: rate by QP, CNPs, marks, NAKs, delay, ring "
        "fill\n"
        "and the health of its stages. It never holds up the run; if it falls behind, it drops\n"
        "records and says so. It ends with the pipeline.\n\n"
        "  --name NAME       the run's --name; not needed while only one is running\n"
        "  --json            one line of JSON for each interval; the default into a pipe or file\n"
        "  --interval TIME   between updates (default: 500ms)\n",
        stdout);
}

static int parse_interval(const char *text, uint64_t *interval_ns, struct error *err)
{
    struct quantity time;

    if (units_parse(UNITS_TIME, text, &time) || time.bare ||
        !(time.value >= INTERVAL_MIN_NS && time.value <= INTERVAL_MAX_NS))
        return error_set(err, -EINVAL, "--interval is \"%s\"; give a time from 10ms to 1h", text);
    *interval_ns = (uint64_t)time.value;
    return 0;
}

static int parse(int argc, char **argv, struct watch *watch, struct error *err)
{
    static const struct option known[] = {
        { "name", required_argument, NULL, 'n' }, { "interval", required_argument, NULL, 'i' },
        { "json", no_argument, NULL, 'j' },       { "live", no_argument, NULL, 'l' },
        { "help", no_argument, NULL, 'h' },       { 0 },
    };

    for (int letter; (letter = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (letter == ':' || letter == '?')
            return error_set(err, -EINVAL, "%s %s; see `anytest watch --help`", argv[optind - 1],
                             letter == ':' ? "needs a value" : "is not an option");
        if (letter == 'i' && parse_interval(optarg, &watch->interval_ns, err))
            return -EINVAL;
        if (letter == 'n')
            watch->name = optarg;
        watch->json |= letter == 'j';
        watch->help |= letter == 'h';
    }
    if (optind < argc)
        return error_set(err, -EINVAL, "unexpected argument \"%s\"; see `anytest watch --help`",
                         argv[optind]);
    return 0;
}

static int find_pipeline(struct watch *watch, struct error *err)
{
    uint64_t deadline_ns = monotonic_ns() + START_PATIENCE_NS;
    int rc;

    while ((rc = runtime_find_running(watch->name, &watch->runtime, err)) == -ENOENT &&
           monotonic_ns() < deadline_ns)
        usleep(START_POLL_US);
    return rc;
}

static int read_stats(struct watch *watch, struct error *err)
{
    json_t *stats;
    int rc = monitor_ask(&watch->runtime, json_pack("{ss}", "op", "stats"), &stats, err);

    if (rc)
        return rc;
    json_decref(watch->stats);
    watch->stats = stats;
    watch->stats_ns = monotonic_ns();
    return 0;
}

static bool keep_going(void *context)
{
    const struct watch *watch = context;

    if (watch->screen && !screen_take_keys(watch->screen))
        leaving = true;
    return !leaving;
}

static int show(struct watch *watch, json_t *view, struct error *err)
{
    if (watch->screen) {
        screen_show(watch->screen, view);
        return 0;
    }
    if (json_dumpf(view, stdout, JSON_COMPACT | JSON_REAL_PRECISION(4)) || putchar('\n') == EOF ||
        fflush(stdout))
        return error_set(err, -EIO, "cannot write to standard output: %s", strerror(errno));
    return 0;
}

/* Without a fresh answer the stages' health is unknown, and is left out. */
static int show_slice(struct watch *watch, const struct result *result, struct error *err)
{
    json_t *earlier = json_incref(watch->stats);
    uint64_t earlier_ns = watch->stats_ns;
    int unanswered = read_stats(watch, err);
    json_t *view = view_make(live_source_slice(watch->source), report_as_json(result), watch->stats,
                             earlier, max_u64(watch->stats_ns - earlier_ns, 1));

    if (unanswered) {
        json_object_set_new(view, "phase",
                            json_string(unanswered == -ENOENT ? "ended" : "unknown"));
        json_object_set_new(view, "stages",
                            json_pack("[{ss ss}]", "name", "primary", "state",
                                      unanswered == -ENOENT ? "ended" : "hung"));
    }
    int rc = show(watch, view, err);

    json_decref(view);
    json_decref(earlier);
    return rc;
}

static int watch_slices(struct watch *watch, struct error *err)
{
    int rc = 0;

    while (!rc && !leaving && !live_source_slice(watch->source)->last) {
        struct result result;

        result_open(&result);
        rc = analysis_run(watch->source, &result, err);
        if (!rc)
            rc = show_slice(watch, &result, err);
        arena_release();
    }
    return rc;
}

static int attach_and_watch(struct watch *watch, struct error *err)
{
    const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };
    const struct live_conf conf = { watch->interval_ns, keep_going, watch };
    int rc = read_stats(watch, err);

    if (rc || (rc = live_source_open(&watch->runtime, &conf, &watch->source, err)))
        return rc;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (!watch->json && isatty(STDOUT_FILENO) && (rc = screen_open(&watch->screen, err)))
        return rc;
    if (watch->screen) {
        json_t *view = view_make(&(struct slice){ 0 }, NULL, watch->stats, watch->stats, 1);

        screen_show(watch->screen, view);
        json_decref(view);
    }
    return watch_slices(watch, err);
}

int watch_main(int argc, char **argv, struct error *err)
{
    struct watch watch = { .interval_ns = INTERVAL_NS };

    if (parse(argc, argv, &watch, err) || (!watch.help && find_pipeline(&watch, err)))
        return EXIT_USAGE;
    int rc = watch.help ? 0 : attach_and_watch(&watch, err);

    if (watch.help)
        print_help();
    screen_close(watch.screen);
    if (!rc && watch.screen && !leaving)
        printf("Pipeline %s has ended.\n", watch.runtime.name);
    if (watch.source)
        watch.source->ops->close(watch.source);
    json_decref(watch.stats);
    return rc ? EXIT_NO_VERDICT : EXIT_CLEAN;
}
