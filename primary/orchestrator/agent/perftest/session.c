#include "primary/orchestrator/agent/perftest/session.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "common/config/units.h"
#include "common/util/member.h"
#include "common/util/text.h"

#define LAST_WORDS_NS (2 * NS_PER_S)
#define STARVED_TIMEOUT_NS (2 * NS_PER_S)
#define START_MARGIN_NS (5 * NS_PER_MS) /* the hosts' clocks differ, and nothing may come early */
#define CLOCK_DRIFT_MAX 0.001

static bool is_client(const struct perftest_session *session)
{
    return session->exchange.perftest->side == SIDE_REQUESTER;
}

static int keep_waiting(void *context, struct error *err)
{
    const struct perftest_session *session = context;
    const struct perftest_context *shared = session->shared;
    int rc = shared->keep_waiting(shared->waiter, err);

    if (rc || !shared->guest || (rc = guest_listen(shared->guest, 0, err)))
        return rc;
    const struct guest_job *job = &shared->guest->jobs[session->index];

    return job->running ? 0 : error_set(err, -ECHILD, "it exited with status %d", job->status);
}

static int blame(struct perftest_session *session, int rc, struct error *err)
{
    struct guest *guest = session->shared->guest;
    struct error ignored;

    if (!rc || rc == -ESHUTDOWN || rc == -EINTR)
        return rc;
    tcp_close(&session->exchange.tcp);
    error_prefix(err, "perftest for flows \"%s\"", session->exchange.conf->name);
    error_format(err, "%s\nThe command for it is: %s", err->text, session->command);
    if (guest && !guest_finish(guest, session->index, LAST_WORDS_NS, &ignored))
        guest_quote(guest, session->index, err);
    return rc;
}

int session_begin(struct perftest_session *session, struct perftest_context *shared, uint32_t index,
                  struct error *err)
{
    const struct testbed *testbed = &shared->config->testbed;
    const struct perftest *perftest = &shared->list.all[index];
    const struct nic_conf *nic = &testbed->hosts[perftest->host].nics[perftest->device];

    *session = (struct perftest_session){
        .shared = shared,
        .index = index,
        .load = perftest_load(shared->plan, testbed, perftest),
        .exchange = { .plan = shared->plan,
                      .perftest = perftest,
                      .conf = &shared->plan->groups[perftest->group].conf,
                      .timeout_ns = testbed->perftest.timeout_ns },
    };
    session->exchange.tcp = (struct tcp_link){
        .listen_fd = -1,
        .fd = -1,
        .ours = testbed->perftest.address,
        .peer = *nic_control_address(nic),
        .port = (uint16_t)(testbed->perftest.port + index),
        .keep_waiting = keep_waiting,
        .context = session,
    };
    perftest_command(shared->plan, testbed, &shared->list, index, session->command);
    return is_client(session) ? tcp_listen(&session->exchange.tcp, err) : 0;
}

void session_end(struct perftest_session *session)
{
    struct error ignored;

    tcp_close(&session->exchange.tcp);
    if (session->shared->guest)
        guest_finish(session->shared->guest, session->index, 0, &ignored);
}

int session_launch(struct perftest_session *session, struct error *err)
{
    const struct perftest_context *shared = session->shared;

    if (!shared->guest)
        return 0;
    return guest_run(shared->guest, shared->plan->trial, session->index, session->command, err);
}

static void explain_absence(const struct perftest_session *session, struct error *err)
{
    const struct tcp_link *tcp = &session->exchange.tcp;
    char ours[ROCE_IP_TEXT_MAX], peer[ROCE_IP_TEXT_MAX];

    roce_ip_format(&tcp->ours, ours);
    roce_ip_format(&tcp->peer, peer);
    if (is_client(session))
        error_format(err, "it did not connect from %s to %s, port %u,", peer, ours, tcp->port);
    else
        error_format(err, "it could not be reached at %s, port %u (%s),", peer, tcp->port,
                     err->text);
    error_format(err, "%s within the %s of perftest.wait; start it without -R or -z", err->text,
                 UNITS_TEXT(UNITS_TIME, session->shared->config->testbed.perftest.wait_ns));
}

int session_connect(struct perftest_session *session, uint64_t deadline_ns, struct error *err)
{
    struct tcp_link *tcp = &session->exchange.tcp;
    int rc = (is_client(session) ? tcp_accept : tcp_connect)(tcp, deadline_ns, err);
    char refused[ROCE_IP_TEXT_MAX];
    struct error refusals;

    if (rc == -ETIMEDOUT)
        explain_absence(session, err);
    if (!tcp->refused_count)
        return blame(session, rc, err);
    error_format(&refusals,
                 "port %u turned away %u connection%s, the last from %s, which is not the NIC's "
                 "control_address",
                 tcp->port, tcp->refused_count, plural(tcp->refused_count),
                 roce_ip_format(&tcp->refused, refused));
    if (rc)
        error_format(err, "%s; %s", err->text, refusals.text);
    else
        json_array_append_new(session->shared->notices, json_string(refusals.text));
    return blame(session, rc, err);
}

int session_greet(struct perftest_session *session, struct error *err)
{
    int rc = exchange_open(&session->exchange, err);

    session->held = !rc && is_client(session);
    return blame(session, rc, err);
}

uint64_t session_release_ns(const struct perftest_session *session, uint64_t start_ns)
{
    uint64_t due_ns = start_ns + max_u64(session->exchange.conf->start_ns, START_MARGIN_NS);

    if (!session->held)
        return TIME_NEVER;
    return due_ns - (session->load.per_second ? min_u64(due_ns, PERFTEST_CALIBRATION_NS) : 0);
}

int session_release(struct perftest_session *session, struct error *err)
{
    session->held = false;
    session->released_ns = monotonic_ns();
    return blame(session, exchange_release(&session->exchange, err), err);
}

bool session_is_over(struct perftest_session *session, uint64_t start_ns)
{
    uint64_t end_ns = max_u64(session->shared->plan->duration_ns,
                              session->exchange.conf->start_ns + session->load.seconds * NS_PER_S);

    if (!is_client(session))
        return true;
    if (!session->finished_ns && tcp_is_ready(&session->exchange.tcp))
        session->finished_ns = monotonic_ns();
    return session->finished_ns ||
           monotonic_ns() >= start_ns + end_ns + session->exchange.timeout_ns;
}

static json_t *give_account(const struct perftest_session *session,
                            const struct bandwidth_report *report)
{
    const struct perftest_context *shared = session->shared;
    const struct perftest *perftest = session->exchange.perftest;
    json_t *account = json_pack(
        "{ss ss ss ss sb so}", "flows", session->exchange.conf->name, "role",
        is_client(session) ? "client" : "server", "command_line", session->command, "version",
        session->exchange.version, "finished", report != NULL, "departures",
        json_clean_string(perftest_departures(shared->plan, shared->config, perftest).text));

    if (!report || session->exchange.conf->verb == ROCE_VERB_SEND)
        return account;
    member_set_count(account, "messages", min_u64(report->messages, INT64_MAX));
    json_object_set_new(account, "payload_bps",
                        json_real(round(report->average_mib_s * (double)MIB * 8)));
    return account;
}

/* A sender that was told to stop early would look like one that slowed down. */
static int check_load(const struct perftest_session *session, uint64_t messages, struct error *err)
{
    struct perftest_load load = session->load;
    uint64_t due = load.iterations * session->exchange.perftest->qps;
    double seconds = (double)(session->finished_ns - session->released_ns) / 1e9;

    if (messages < due)
        return error_set(err, -EPROTO,
                         "it ended after %" PRIu64 " of the scenario's %" PRIu64
                         " messages; give it -n %" PRIu64,
                         messages, due, load.iterations);
    if (session->finished_ns && seconds < (double)load.seconds * (1 - CLOCK_DRIFT_MAX))
        return error_set(err, -EPROTO, "it ended after %.1f s; give it -D %" PRIu64, seconds,
                         load.seconds);
    return 0;
}

int session_part(struct perftest_session *session, const struct perftest_progress *progress,
                 json_t *accounts, struct error *err)
{
    uint64_t messages = progress->messages[session->index],
             last_ns = progress->last_ns[session->index];
    uint64_t span_ns = excess_u64(last_ns, session->exchange.conf->start_ns);
    struct exchange *exchange = &session->exchange;
    struct guest *guest = session->shared->guest;
    bool may_starve = perftest_may_starve(session->shared->plan, session->exchange.perftest);
    double per_second = span_ns ? (double)messages * 1e9 / (double)span_ns : 0;
    uint32_t bytes = session->exchange.conf->message_bytes;
    struct bandwidth_report report = { bytes, messages, 0, per_second * bytes / (double)MIB,
                                       per_second / 1e6 };
    int rc;

    if (may_starve && session->load.seconds)
        exchange->timeout_ns = min_u64(exchange->timeout_ns, STARVED_TIMEOUT_NS);
    if (is_client(session) && !tcp_is_ready(&exchange->tcp))
        rc = error_set(
            err, -ETIMEDOUT,
            "it was not done when the trial and perftest.timeout were over; check its -n or -D");
    else
        rc = exchange_close(exchange, session->load.seconds * NS_PER_S, &report, err);
    if (rc && !(may_starve && (rc == -ETIMEDOUT || rc == -ECONNRESET || rc == -ECHILD)))
        return blame(session, rc, err);
    if (!rc && is_client(session) && (rc = check_load(session, messages, err)))
        return blame(session, rc, err);
    tcp_close(&exchange->tcp);
    json_array_append_new(accounts, give_account(session, rc ? NULL : &report));
    return guest ? guest_finish(guest, session->index, rc ? 0 : exchange->timeout_ns, err) : 0;
}
