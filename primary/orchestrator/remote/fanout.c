/* Starts a fanout's hosts, and gives this build to those that lack it. */
#include "primary/orchestrator/remote/fanout_streams.h"

#include <errno.h>
#include <sys/epoll.h>

#include "common/protocol/probe.h"
#include "common/util/array.h"
#include "common/util/list.h"
#include "common/util/paths.h"
#include "common/util/text.h"
#include "primary/orchestrator/remote/deploy.h"
#include "primary/orchestrator/remote/remote_command.h"
#include "primary/orchestrator/remote/slurm.h"
#include "primary/orchestrator/system/files.h"
#include "primary/orchestrator/system/progress.h"
#include "primary/orchestrator/system/signals.h"

#define ATTEMPTS 3
#define STRAGGLER_SILENCES 6 /* how long a step's last task may start after its first */
#define MODEL_START_NS (600 * NS_PER_S)

static const struct testbed *testbed_of(const struct fanout *fanout)
{
    return &fanout->job.config->testbed;
}

static bool is_due(const struct fanout_member *member)
{
    return !member->stream && !member->problem;
}

static int add_command(const struct fanout *fanout, const struct host_conf *first,
                       const GPtrArray *hosts, GPtrArray *argv, struct error *err)
{
    const struct testbed *testbed = testbed_of(fanout);
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    bool model = testbed->kind == TESTBED_MODEL;
    char program[PATH_MAX];

    EACH_IN (struct fanout_member, member, hosts)
        g_ptr_array_add(nodes, (void *)member->node);
    if (!model && host_is_away(first))
        return remote_command_host(&testbed->launch, first, nodes, fanout->job.option, argv, err);
    if (paths_program(model ? FLEET_PROGRAM : "anytest", program, err))
        return -ENOENT;
    argv_add_words(argv, program);
    if (!model)
        argv_add_words(argv, "host", fanout->job.option, "here");
    return 0;
}

/* Starts that host, and the later ones that can share its stream. */
static struct fanout_stream *start_stream(struct fanout *fanout, size_t first, struct error *err)
{
    const struct testbed *testbed = testbed_of(fanout);
    const struct host_conf *host = &testbed->hosts[first];
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    g_autoptr(GPtrArray) argv = g_ptr_array_new_with_free_func(g_free);
    bool model = testbed->kind == TESTBED_MODEL;
    size_t most = model ? SIZE_MAX : host->launcher == LAUNCHER_SLURM ? FANOUT_STEP_HOSTS : 1;

    for (size_t i = first; i < testbed->host_count && hosts->len < most; i++)
        if (is_due(&fanout->members[i]) && (model || testbed->hosts[i].launcher == host->launcher))
            g_ptr_array_add(hosts, &fanout->members[i]);
    if (add_command(fanout, host, hosts, argv, err))
        return NULL;
    struct fanout_stream *stream =
        stream_start(fanout, g_steal_pointer(&hosts), argv_end(argv), err);

    if (!stream)
        return NULL;
    stream->deadline_ns =
        awake_ns() + (model ? MODEL_START_NS : remote_timeout_ns(&testbed->launch, host));
    if (model) {
        g_autofree char *text = config_text(fanout->job.config, CONFIG_TESTBED);

        g_string_append_len(stream->out, text, (gssize)strlen(text) + 1);
        stream_flush(fanout, stream);
    }
    return stream;
}

/* Whether each of its hosts is ready, or has been given up. */
static bool has_started(struct fanout *fanout, struct fanout_stream *stream)
{
    uint64_t straggler_ns = STRAGGLER_SILENCES * testbed_of(fanout)->launch.silence_ns;
    size_t awaited = 0;

    EACH_IN (struct fanout_member, member, stream->hosts) {
        awaited += member->awaited;
        if (member->ready)
            stream->deadline_ns = min_u64(stream->deadline_ns, awake_ns() + straggler_ns);
    }
    if (!awaited || awake_ns() < stream->deadline_ns)
        return !awaited;
    EACH_IN (struct fanout_member, member, stream->hosts)
        if (member->awaited)
            member_give_up(
                fanout, member,
                text_join("it did not answer in time (launch.timeout)", ": ", stream->last_words));
    stream_hang_up(stream); /* srun takes no input until all its nodes have answered */
    return true;
}

static int start_due(struct fanout *fanout, struct error *err)
{
    const struct testbed *testbed = testbed_of(fanout);
    g_autoptr(GPtrArray) starting = g_ptr_array_new();

    for (size_t next = 0; next < testbed->host_count || starting->len;) {
        for (; next < testbed->host_count && starting->len < testbed->launch.fanout; next++) {
            if (!is_due(&fanout->members[next]))
                continue;
            struct fanout_stream *stream = start_stream(fanout, next, err);

            if (!stream)
                return -ENOEXEC;
            g_ptr_array_add(starting, stream);
        }
        if (signals_count())
            return error_set(err, -EINTR, "interrupted");
        progress_show((double)next / (double)testbed->host_count, "starting the hosts");
        if (starting->len)
            streams_serve(fanout);
        for (guint i = starting->len; i--;)
            if (has_started(fanout, starting->pdata[i]))
                g_ptr_array_remove_index_fast(starting, i);
    }
    return 0;
}

/* The hosts of a step that failed for some others' sake are due again. */
static void restart_bystanders(struct fanout_stream *stream)
{
    bool lacks_programs = false, names_culprit = false;

    EACH_IN (const struct fanout_member, member, stream->hosts) {
        lacks_programs |= member->stream == stream && member->status == REMOTE_NO_PROGRAMS;
        names_culprit |= member->stream == stream && member->not_taken;
    }
    if (lacks_programs || names_culprit)
        stream_hang_up(stream);
    EACH_IN (struct fanout_member, member, stream->hosts) {
        if (stream->fd < 0 && member->stream == stream && !member->status && !member->not_taken &&
            (names_culprit || !member->problem))
            *member = (struct fanout_member){ .node = member->node };
    }
}

static int copy_programs(struct fanout *fanout, struct error *err)
{
    const struct testbed *testbed = testbed_of(fanout);
    struct error problems[TESTBED_HOSTS_MAX];
    struct host_conf hosts[TESTBED_HOSTS_MAX];
    struct fanout_member *members[TESTBED_HOSTS_MAX];
    struct testbed few = *testbed;

    few.hosts = hosts;
    for (size_t next = 0; next < testbed->host_count;) {
        for (few.host_count = 0; next < testbed->host_count &&
                                 few.host_count < MIN(testbed->launch.fanout, TESTBED_HOSTS_MAX);
             next++) {
            if (fanout->members[next].status != REMOTE_NO_PROGRAMS)
                continue;
            members[few.host_count] = &fanout->members[next];
            problems[few.host_count].text[0] = '\0';
            hosts[few.host_count++] = testbed->hosts[next];
        }
        int rc = few.host_count ? deploy(&few, problems, err) : 0;

        if (rc)
            return rc;
        for (size_t i = 0; i < few.host_count; i++) {
            *members[i] = (struct fanout_member){ .node = members[i]->node };
            if (*problems[i].text)
                member_give_up(fanout, members[i], g_strdelimit(problems[i].text, "\n", ' '));
        }
    }
    return 0;
}

static void list_members(struct fanout *fanout)
{
    const struct testbed *testbed = testbed_of(fanout);
    const char **reasons = g_new0(const char *, testbed->host_count);
    g_autoptr(GHashTable) nodes = g_hash_table_new(g_str_hash, g_str_equal);
    bool model = testbed->kind == TESTBED_MODEL, slurm = false;

    for (size_t i = 0; i < testbed->host_count; i++) {
        const struct host_conf *host = &testbed->hosts[i];

        fanout->members[i].node = model ? host->name : host_login(host);
        slurm |= !model && host->launcher == LAUNCHER_SLURM;
        if (fanout->job.absent && fanout->job.absent[i])
            reasons[i] = fanout->job.absent[i];
        else if (!model && !host_is_away(host) && host->launcher != LAUNCHER_LOCAL)
            reasons[i] = "its launcher is not ssh, slurm or local";
        else if (!g_hash_table_add(nodes, (void *)fanout->members[i].node))
            reasons[i] = "an earlier host has the same login";
    }
    if (slurm)
        slurm_find_unavailable(testbed, reasons);
    for (size_t i = 0; i < testbed->host_count; i++)
        fanout->members[i].problem = reasons[i];
    g_free((void *)reasons);
}

static int check_model(const struct fanout *fanout, struct error *err)
{
    const struct fanout_stream *stream = fanout->streams->len ? fanout->streams->pdata[0] : NULL;

    return stream && stream->fd < 0
               ? error_set(err, -EINVAL, "%s", stream->last_words ?: FLEET_PROGRAM " ended")
               : 0;
}

int fanout_open(struct fanout **made, const struct fanout_job *job, struct error *err)
{
    struct fanout *fanout = *made = g_new(struct fanout, 1);
    size_t count = job->config->testbed.host_count;
    int rc;

    *fanout = (struct fanout){ *job,
                               g_new0(struct fanout_member, count),
                               g_ptr_array_new(),
                               .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                               .log_fd = log_open(job->folder, "hosts", "launch", err),
                               .nowhere = g_string_new(NULL) };
    allow_all_descriptors(); /* each ssh takes one */
    list_members(fanout);
    for (int attempt = 1; !(rc = start_due(fanout, err)); attempt++) {
        if (job->config->testbed.kind == TESTBED_MODEL)
            return check_model(fanout, err);
        if (attempt == ATTEMPTS)
            break;
        EACH_IN (struct fanout_stream, stream, fanout->streams)
            restart_bystanders(stream);
        streams_reap(fanout);
        if ((rc = copy_programs(fanout, err)))
            break;
    }
    for (size_t i = 0; i < count; i++)
        if (!fanout->members[i].stream || fanout->members[i].stream->fd < 0)
            member_give_up(fanout, &fanout->members[i], "its srun step did not start");
    return rc;
}

void fanout_close(struct fanout *fanout)
{
    EACH_IN (struct fanout_stream, stream, fanout->streams)
        stream_hang_up(stream);
    streams_reap(fanout);
    EACH_IN (struct fanout_stream, stream, fanout->streams) {
        g_string_free(stream->in, TRUE);
        g_string_free(stream->out, TRUE);
        g_ptr_array_unref(stream->hosts);
        g_clear_pointer(&stream->nodes, g_hash_table_unref);
        g_free(stream->last_words);
        g_free(stream);
    }
    g_ptr_array_unref(fanout->streams);
    g_string_free(fanout->nowhere, TRUE);
    close_fd(&fanout->epoll_fd);
    close_fd(&fanout->log_fd);
    g_free(fanout->members);
    g_free(fanout);
}
