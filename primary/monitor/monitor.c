#include "primary/monitor/monitor.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/protocol/message.h"
#include "common/trace/live_ring.h"
#include "primary/monitor/stats.h"

#define CLIENT_PATIENCE_MS 500

struct monitor {
    int listener, live_fd;
    pthread_t thread;
    bool threaded;
    /* Under the lock: */
    struct stats stats;
    char *scenario, *testbed;
    json_t *first_rows; /* NULL while the plan may change */
};

/* Telemetry's callbacks take no argument, and their threads outlive the monitor. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct monitor *current;

void monitor_expect_trial(struct monitor *monitor, const struct config *config)
{
    pthread_mutex_lock(&lock);
    json_decref(monitor->first_rows);
    free(monitor->scenario);
    free(monitor->testbed);
    monitor->first_rows = NULL;
    monitor->stats.has_trial = false;
    monitor->scenario = config_text(config, CONFIG_SCENARIO);
    monitor->testbed = config_text(config, CONFIG_TESTBED_PUBLIC);
    pthread_mutex_unlock(&lock);
}

/* Each stream's rows: as `counted` has them, or with NULL as they are now. */
static json_t *list_rows(const struct control *control, uint64_t counted[][COUNTER_COUNT])
{
    json_t *rows = json_array();

    for (uint32_t i = 0; i < control->slot_count; i++) {
        const struct slot *slot = &control->slots[i];

        if (slot->records)
            json_array_append_new(
                rows, json_integer((json_int_t)(counted ? counted[i][COUNTER_RECORDS]
                                                        : slot->counters[COUNTER_RECORDS])));
    }
    return rows;
}

void monitor_show_trial(struct monitor *monitor, uint64_t counted_at_load[][COUNTER_COUNT])
{
    pthread_mutex_lock(&lock);
    json_decref(monitor->first_rows);
    monitor->first_rows = list_rows(monitor->stats.control, counted_at_load);
    stats_begin_trial(&monitor->stats);
    pthread_mutex_unlock(&lock);
}

static json_t *describe_trial(const struct monitor *monitor)
{
    const struct control *control = monitor->stats.control;
    uint64_t now_ns = min_u64(control_now_ns(control), control->trial.stop_ns);
    json_t *qpns;

    if (!monitor->first_rows)
        return json_object();
    qpns = json_array();
    for (uint32_t i = 0; i < 2 * control->plan.flow_count; i++)
        json_array_append_new(qpns,
                              json_integer(control->plan.flows[i / 2].end[i % 2].binding.qpn));
    return json_pack("{sI sI sI ss ss so so so}", "trial", (json_int_t)control->plan.trial,
                     "start_ns", (json_int_t)control->trial.start_ns, "elapsed_ns",
                     (json_int_t)excess_u64(now_ns, control->trial.start_ns), "scenario",
                     monitor->scenario, "testbed", monitor->testbed, "first_rows",
                     json_deep_copy(monitor->first_rows), "rows", list_rows(control, NULL), "qpns",
                     qpns);
}

json_t *monitor_read_stats(void)
{
    pthread_mutex_lock(&lock);
    json_t *answer = current ? stats_read(&current->stats, "", false) : NULL;

    pthread_mutex_unlock(&lock);
    return answer;
}

static int give_up_at(void *deadline_ns, struct error *err)
{
    return monotonic_ns() < *(uint64_t *)deadline_ns
               ? 0
               : error_set(err, -ETIMEDOUT, "it does not read");
}

/* A client that stalls is left behind. */
static void serve_client(struct monitor *monitor, int fd)
{
    uint64_t deadline_ns;
    struct jsonl client = { fd, fd, .keep_waiting = give_up_at, .context = &deadline_ns };
    REQUEST_SCOPED struct request request = { 0 };
    struct error ignored;

    request_receive(&client, CLIENT_PATIENCE_MS, &request, &ignored);
    if (request.op == OP_STATS || request.op == OP_TRIAL) {
        pthread_mutex_lock(&lock);
        json_t *answer = request.op == OP_STATS
                             ? stats_read(&monitor->stats, request.filter, request.zero)
                             : describe_trial(monitor);

        pthread_mutex_unlock(&lock);
        deadline_ns = monotonic_ns() + CLIENT_PATIENCE_MS * NS_PER_MS;
        jsonl_send(&client, answer, &ignored);
    }
    jsonl_close(&client);
}

static void *serve(void *argument)
{
    struct monitor *monitor = argument;
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (;;) {
        int fd = accept4(monitor->listener, NULL, NULL, SOCK_CLOEXEC);

        if (fd < 0 && errno != ECONNABORTED && errno != EINTR)
            return NULL; /* monitor_close() has shut the listener down */
        if (fd >= 0) {
            serve_client(monitor, fd);
            close(fd);
        }
    }
}

static int listen_on_socket(struct monitor *monitor, struct error *err)
{
    monitor->listener = runtime_listen(monitor->stats.runtime, "monitor", 0, err);
    if (monitor->listener < 0)
        return monitor->listener;
    int rc = pthread_create(&monitor->thread, NULL, serve, monitor);

    if (rc)
        return error_set(err, -rc, "cannot start the monitor's thread: %s", strerror(rc));
    pthread_setname_np(monitor->thread, "monitor");
    monitor->threaded = true;
    return 0;
}

int monitor_open(const struct control *control, const struct host_conf *host,
                 const struct runtime *runtime, struct monitor **made, struct error *err)
{
    struct monitor *monitor = *made = g_new0(struct monitor, 1);

    monitor->stats.control = control;
    monitor->stats.host = host;
    monitor->stats.runtime = runtime;
    /* Every slot but the logger's has a stream. A run that cannot be watched is still a run. */
    monitor->live_fd = live_ring_create(runtime, control->slot_count - 1, err);
    if (monitor->live_fd < 0)
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, err->text);
    pthread_mutex_lock(&lock);
    current = monitor;
    pthread_mutex_unlock(&lock);
    return listen_on_socket(monitor, err);
}

void monitor_close(struct monitor *monitor)
{
    if (!monitor)
        return;
    if (monitor->threaded) {
        shutdown(monitor->listener, SHUT_RDWR);
        pthread_join(monitor->thread, NULL);
    }
    pthread_mutex_lock(&lock);
    current = NULL;
    pthread_mutex_unlock(&lock);
    if (monitor->listener >= 0)
        close(monitor->listener);
    if (monitor->live_fd >= 0)
        close(monitor->live_fd);

    json_decref(monitor->first_rows);
    free(monitor->scenario);
    free(monitor->testbed);
    g_free(monitor);
}
