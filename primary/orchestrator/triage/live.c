/* Counters from the hosts themselves: each answers every "sync" of a fanout with a snapshot. */
#include <errno.h>

#include "common/protocol/probe.h"
#include "common/util/array.h"
#include "primary/orchestrator/inspect/snapshot.h"
#include "primary/orchestrator/remote/fanout.h"
#include "primary/orchestrator/system/process.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"
#include "primary/orchestrator/triage/triage.h"

#define TIME "time "
#define SNAPSHOT_NS (10 * NS_PER_S) /* ethtool can take long on a busy host */

static void answer(const char *node)
{
    g_autoptr(GArray) ports = device_list_roce_ports();

    EACH_OF (const struct device, port, ports) {
        g_auto(GStrv) lines = snapshot_lines(port);

        printf("@ %s " TIME "%" G_GINT64_FORMAT "\n", node, g_get_real_time());
        for (char **line = lines; *line; line++)
            printf("@ %s %s\n", node, *line);
    }
}

void live_serve(const char *node)
{
    struct probe_line order;

    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("@ %s " FANOUT_READY "\n", node);
    while (probe_next_order(node, &order)) {
        answer(node);
        printf("@ %s " FANOUT_DONE "\n", node);
    }
}

struct listener {
    struct triage *triage;
    uint32_t reading;
    double *times_s; /* by host; 0 until it has shown a NIC */
};

static void take(void *context, size_t host, const char *text)
{
    struct listener *listener = context;

    if (g_str_has_prefix(text, TIME))
        listener->times_s[host] = g_ascii_strtod(text + strlen(TIME), NULL) / 1e6;
    else
        census_take_line(
            &listener->triage->census, listener->triage->testbed->hosts[host].name, text,
            &(struct sample_origin){ listener->times_s[host], .reading = listener->reading });
}

static int read_twice(struct fanout *fanout, struct listener *listener, uint64_t interval_ns,
                      struct error *err)
{
    int rc = fanout_sync(fanout, SNAPSHOT_NS, err);

    for (uint64_t start_ns = awake_ns(), gone_ns = 0;
         !rc && listener->triage->census.list->len && gone_ns < interval_ns;
         gone_ns = awake_ns() - start_ns) {
        if (signals_count())
            return error_set(err, -EINTR, "interrupted");
        progress_show((double)gone_ns / (double)interval_ns, "letting the counters run");
        sleep_ns(min_u64(interval_ns - gone_ns, NS_PER_S / 10));
    }
    listener->reading++;
    return rc ? rc : fanout_sync(fanout, SNAPSHOT_NS, err);
}

int live_read(struct triage *triage, const struct config *config, uint64_t interval_ns,
              const char *folder, struct error *err)
{
    const struct testbed *testbed = triage->testbed = &config->testbed;
    g_autofree double *times_s = g_new0(double, testbed->host_count);
    struct listener listener = { triage, 0, times_s };
    struct fanout *fanout;
    int rc = fanout_open(
        &fanout, &(struct fanout_job){ config, "--counters", folder, NULL, take, &listener }, err);

    if (!rc)
        rc = read_twice(fanout, &listener, interval_ns, err);
    for (size_t i = 0; !rc && i < testbed->host_count; i++)
        if (fanout_problem(fanout, i) || !(times_s[i] > 0))
            survey_leave_out(&triage->survey, testbed->hosts[i].name, NULL,
                             fanout_problem(fanout, i) ? fanout_problem(fanout, i)
                                                       : "it has no RoCE NIC");
    fanout_close(fanout);
    progress_clear();
    triage->survey.testbed = testbed->name;
    census_join(&triage->census);
    gaps_drop_lone_readings(triage, true);
    return rc;
}
