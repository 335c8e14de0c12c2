/* --dry-run of a fingerprint or a diagnosis: a plan to show to change control. */
#include "common/config/nics.h"
#include "common/util/text.h"
#include "primary/orchestrator/cli/search_runner.h"
#include "primary/orchestrator/remote/start_host.h"

#define LABEL "%-19s "

enum need {
    NEEDS_LINK_RATE = 1 << 0,
    NEEDS_QUEUE = 1 << 1, /* the senders together outrun the link */
    NEEDS_FULL_BUFFER = 1 << 2,
    NEEDS_THREE_PORTS = 1 << 3,
    NEEDS_TWO_ADDRESSES = 1 << 4,
    NEEDS_ACK_TIMEOUT = 1 << 5, /* a trial that outlasts it */
    NEEDS_PAIR = 1 << 6,
    NEEDS_INCAST = 1 << 7,
    NEEDS_LONG_PAUSE = 1 << 8,
    NEEDS_XOFF = 1 << 9,       /* a queue as deep as that */
    NEEDS_HALF_RATE = 1 << 10, /* two senders outrun the link */
};

#define KEYS(...) ((const enum parameter_id[]){ __VA_ARGS__, PARAMETER_ROWS })

/* What the searches do, and what they cannot do without. */
static const struct planned_test {
    const char *what;
    unsigned needs;
    const enum parameter_id *keys;
    enum symptom_id symptom; /* if it has no keys */
} tests[] = {
    /* clang-format off */
    { "marks, to time the CNPs", 0, KEYS(NP_CNP_INTERVAL), 0 },
    { "marks from several senders", NEEDS_TWO_ADDRESSES, KEYS(NP_LIMITER_SCOPE), 0 },
    { "a full load, marked and unmarked", NEEDS_LINK_RATE, KEYS(NP_CNP_CAPACITY, NP_DRAIN_RATE), 0 },
    { "lost and reordered packets", 0, KEYS(NP_CNP_ON_NAK, NP_NAK_LATENCY, NP_REORDER_WINDOW), 0 },
    { "late ACKs, and then CNPs", NEEDS_LINK_RATE, KEYS(RP_CONTROLLER, RP_TARGET_RTT), 0 },
    { "sustained CNPs", 0, KEYS(RP_MIN_RATE), 0 },
    { "CNPs for one QP of several", NEEDS_TWO_ADDRESSES, KEYS(RP_LIMITER_SCOPE), 0 },
    { "timed CNPs at full rate", NEEDS_LINK_RATE,
      KEYS(RP_FIRST_CUT, RP_DECREASE_PERIOD, RP_ALPHA_HALF_LIFE, RP_INCREASE_PERIOD, RP_BYTE_RESET,
           RP_AI_RATE, RP_HAI_RATE, RP_CLAMP_TARGET), 0 },
    { "a light class under full load", NEEDS_LINK_RATE, KEYS(RP_ETS_LATENCY), 0 },
    { "NAKs", 0, KEYS(RP_NAK_REACTION, RP_RECOVERY), 0 },
    { "withheld ACKs", NEEDS_ACK_TIMEOUT, KEYS(RP_ACK_TIMEOUT), 0 },
    { "an incast that draws pauses", NEEDS_INCAST | NEEDS_HALF_RATE | NEEDS_XOFF,
      KEYS(RP_HEEDS_PAUSE), 0 },
    { "ever deeper queues", NEEDS_QUEUE,
      KEYS(CP_RATE, CP_KMIN, CP_KMAX, CP_PMAX, CP_MARK_POINT), 0 },
    { "queues that draw a pause", NEEDS_QUEUE | NEEDS_XOFF, KEYS(CP_XOFF, CP_HEADROOM), 0 },
    { "light senders beside a heavy one", NEEDS_QUEUE | NEEDS_THREE_PORTS, KEYS(CP_SCHEDULER), 0 },
    { "a queue that overflows", NEEDS_QUEUE | NEEDS_FULL_BUFFER, KEYS(CP_BUFFER), 0 },
    { "an incast", NEEDS_PAIR, NULL, SYMPTOM_COLLAPSE },
    { "an incast that may be paused", NEEDS_PAIR | NEEDS_LONG_PAUSE, NULL, SYMPTOM_PAUSE },
    { "equal senders", NEEDS_INCAST, NULL, SYMPTOM_UNFAIRNESS },
    { "small messages beside a load", NEEDS_PAIR, NULL, SYMPTOM_LATENCY },
    { "one sender alone", NEEDS_PAIR, NULL, SYMPTOM_SLOW },
    /* clang-format on */
};

/* The most senders that can send to one receiver NIC. */
static uint32_t most_senders(const struct testbed *testbed)
{
    uint32_t senders = nics_count(testbed, ROLE_RP), most = 0;

    FOR_EACH_NIC (host, nic, testbed)
        if (nic->roles & NIC_RECEIVER)
            most = (uint32_t)max_u64(most, senders - ((nic->roles & NIC_SENDER) != 0));
    return most;
}

/* Why the testbed cannot give a test what it needs; NULL if it can. */
static const char *obstacle(const struct testbed *testbed, enum role role, unsigned needs)
{
    const struct limits_conf *limits = &testbed->limits;
    uint64_t rate_bps = limits->rate_bps ?: testbed->link.rate_bps;
    uint32_t ports = search_senders(testbed, ROLE_CP);

    if (needs & NEEDS_LINK_RATE && rate_bps < testbed->link.rate_bps)
        return "limits.rate is under link.rate";
    if (needs & NEEDS_HALF_RATE && 2 * rate_bps <= testbed->link.rate_bps)
        return "limits.rate is at most half of link.rate";
    if (needs & NEEDS_QUEUE && ports * rate_bps <= testbed->link.rate_bps)
        return "within limits.rate, the cp_sender ports together cannot outrun the link; it runs "
               "only if the egress is slower";
    if (needs & NEEDS_THREE_PORTS && ports < 3)
        return "it takes three cp_sender ports";
    if (needs & NEEDS_FULL_BUFFER && !limits->fill_buffer)
        return "limits.fill_buffer is false";
    if (needs & NEEDS_TWO_ADDRESSES &&
        search_addresses(testbed, role == ROLE_NP ? PORT_NP : PORT_RP) < 2)
        return "it takes a port with two addresses";
    if (needs & NEEDS_ACK_TIMEOUT && search_longest_ns(testbed) < SEARCH_ACK_TIMEOUT_TRIAL_NS)
        return "limits.duration is too short";
    if (needs & (NEEDS_PAIR | NEEDS_INCAST) && most_senders(testbed) < (needs & NEEDS_PAIR ? 1 : 2))
        return needs & NEEDS_PAIR ? "it takes a sender NIC and another NIC to receive"
                                  : "it takes two sender NICs and another NIC to receive";
    if (needs & NEEDS_LONG_PAUSE && limits->pause_ns && limits->pause_ns < SEARCH_PAUSE_TRIAL_NS)
        return "limits.pause is too short";
    if (needs & NEEDS_XOFF && !limits->fill_buffer)
        return "limits.fill_buffer is false; it runs only if the switch pauses before it marks "
               "every packet";
    return NULL;
}

/* What the test measures of what is asked for, as a list; NULL if nothing. */
static const char *keys_of(const struct planned_test *test, const struct diagnosis *diagnosis)
{
    const struct symptom *only = diagnosis->symptom, *own = &symptoms[test->symptom];
    const char *text = NULL;

    if (!test->keys)
        return diagnosis->end_to_end && (!only || only == own) ? own->key : NULL;
    /* A whole diagnosis measures the rest for its twin. */
    for (const enum parameter_id *id = test->keys; *id != PARAMETER_ROWS; id++)
        if (!only || diagnosis->hosts || parameter_causes(&parameters[*id], only))
            text = text_join(text, ", ", parameter_key(*id));
    return text;
}

static void print_tests(const struct search_runner *runner, const struct diagnosis *diagnosis,
                        bool ruled_out)
{
    const char *heading = ruled_out ? "\nRuled out\n" : "\nTests that will run\n";

    for (enum role role = 0; role < DEVICE_ROLES; role++) {
        uint32_t devices = diagnosis->devices[role].end - diagnosis->devices[role].first;

        if (ruled_out ? !runner->lacking[role] : !runner->roles[role])
            continue;
        if (ruled_out)
            printf("%s  %-4s every test\n         %s\n", heading, role_name(role),
                   runner->lacking[role]);
        else
            printf("%s  %-4s gates under a light load, and then the tests below, on %u %s%s\n",
                   heading, role_name(role), devices, role_rows[role].noun, plural(devices));
        heading = "";
    }
    for (const struct planned_test *test = tests; test < tests + ARRAY_SIZE(tests); test++) {
        enum role role = test->keys ? parameters[*test->keys].role : ROLE_E2E;
        const char *keys = keys_of(test, diagnosis);
        const char *why = obstacle(&runner->config->testbed, role, test->needs);

        if (!keys || (test->keys ? !runner->roles[role] : runner->options->workload != NULL) ||
            ruled_out != (why != NULL))
            continue;
        printf("%s  %-4s %s: %s\n", heading, role_name(role), test->what, keys);
        if (why)
            printf("         %s\n", why);
        heading = "";
    }
    if (!ruled_out && runner->options->workload)
        puts("  e2e  the workload, whose own dry run is above");
    if (!ruled_out && diagnosis->hosts && runner->roles[ROLE_RP])
        puts("  host posting and completing on one NIC of each sender host, if nothing else is "
             "found");
}

static void print_host(const struct testbed *testbed, const struct host_conf *host)
{
    char text[ROCE_IP_TEXT_MAX];

    printf(LABEL "%s (launcher %s)\n", "Host", host->name, launcher_of(host)->name);
    for (const struct port_conf *p = host->ports; p < host->ports + host->port_count; p++)
        printf(p->addresses > 1 ? LABEL "port %s (%s): %s and the next %u\n"
                                : LABEL "port %s (%s): %s\n",
               "", p->name, p->device, roce_ip_format(port_address(p, &testbed->link), text),
               p->addresses - 1);
    for (const struct nic_conf *nic = host->nics; nic < host->nics + host->nic_count; nic++)
        printf(LABEL "NIC %s (%s): %s\n", "", nic->name, nic->device,
               roce_ip_format(nic_address(nic, &testbed->link), text));
}

static void print_bounds(const struct search_runner *runner)
{
    const struct testbed *testbed = &runner->config->testbed;
    const struct link_conf *link = &testbed->link;
    uint64_t rate_bps = min_u64(testbed->limits.rate_bps ?: UINT64_MAX, link->rate_bps);
    uint64_t senders = max_u64(max_u64(search_senders(testbed, ROLE_CP), most_senders(testbed)), 1);

    printf("\n" LABEL "DSCP %u for data, %u for CNPs, and %u as another class\n", "Classes",
           link->dscp, link->cnp_dscp, link_other_dscp(link));
    printf(LABEL "%s from any one port or NIC, on a link of %s; %s toward one switch port\n",
           "Peak rate", UNITS_TEXT(UNITS_RATE, rate_bps), UNITS_TEXT(UNITS_RATE, link->rate_bps),
           UNITS_TEXT(UNITS_RATE, senders * rate_bps));
    if (dry_run_may_send_fillers(testbed))
        printf(LABEL "and filler frames, which may keep each port at the link's rate\n", "");
    if (testbed->limits.pause_ns)
        printf(
            LABEL "%s in each trial; one that passes it is stopped, and the search ends after %u "
                  "such\n",
            "Pause budget", UNITS_TEXT(UNITS_TIME, testbed->limits.pause_ns), PAUSE_ALLOWANCE + 1);
    else
        printf(LABEL "unlimited; limits.pause would set one\n", "Pause budget");
    printf(LABEL "%s\n", "Longest trial",
           UNITS_TEXT(UNITS_TIME, min_u64(search_longest_ns(testbed), runner->budget_ns)));
    printf(LABEL "%s from the first trial on; --budget sets it\n", "Longest total time",
           UNITS_TEXT(UNITS_TIME, runner->budget_ns));
}

int search_plan_print(const struct search_runner *runner, const char *command,
                      const struct diagnosis *diagnosis)
{
    const struct testbed *testbed = &runner->config->testbed;

    printf("Dry run of %s on the testbed %s. Nothing was sent.\n\n", command, testbed->name);
    for (size_t i = 0; i < testbed->host_count; i++)
        print_host(testbed, &testbed->hosts[i]);
    print_tests(runner, diagnosis, false);
    print_tests(runner, diagnosis, true);
    print_bounds(runner);
    return EXIT_CLEAN;
}
