#include "primary/orchestrator/search/search.h"

#include <errno.h>
#include <glib.h>

#include "common/config/nics.h"

#define BACK_OFFS_MAX 3
#define FULL_SENDERS 8U
#define STEP_PACKETS 500e3 /* on average, over all the steps that a search may take */

struct search *search_start(const struct testbed *testbed, size_t steps_max,
                            const struct search_ops *ops, void *context, struct error *err)
{
    struct search *search = ARENA_NEW(
        struct search, .testbed = *testbed, .link_bps = (double)testbed->link.rate_bps,
        .limit_bps = testbed->limits.rate_bps ? (double)testbed->limits.rate_bps : INFINITY,
        .shortest_ns = (double)testbed->tester.min_duration_ns,
        .longest_ns = (double)search_longest_ns(testbed),
        .steps = g_new(struct search_step, steps_max), .steps_max = steps_max, .ops = ops,
        .context = context, .err = err, .lane = { INFINITY, INFINITY },
        .port = { INFINITY, INFINITY },
        .path =
            ARENA_NEW(struct search_path, .role = ROLE_E2E, .mtu_bytes = testbed->link.mtu_bytes));

    search->top_bps = fmin(search->link_bps, search->limit_bps);
    search->testbed.declared = (struct declared){ 0 };
    return search;
}

int search_finish(struct search *search)
{
    g_free(search->steps);
    return search->rc;
}

struct scenario *search_open(struct search *search, const char *name, double duration_ns)
{
    search->scenario = (struct scenario){ 0 };
    search->keeps_mtu = search->keeps_rate = false;
    if (!search->rc)
        search->rc = search->ops->load(search->context, name, whole_ns(duration_ns),
                                       &search->scenario, search->err);
    return &search->scenario;
}

struct flow_conf *search_flow(struct search *search, const char *name)
{
    static struct flow_conf unused;
    int index = name ? scenario_find_group(&search->scenario, name) : 0;

    if (index < 0 && !search->rc)
        search->rc = error_set(search->err, -EINVAL,
                               "this command needs the flows \"%s\" of scenario %s; do not replace "
                               "or rename them with --set",
                               name, search->scenario.name);
    return search->rc ? &unused : &search->scenario.flows[index];
}

void search_limit_load(struct search *search, double share, unsigned groups)
{
    double allowed_bps = floor(search->limit_bps / groups);

    if (allowed_bps < share * search->link_bps)
        scenario_set_rate(&search->scenario, allowed_bps);
}

static const struct search_result *read_trials(struct search *search, size_t trials)
{
    const struct search_result *result = search_result_from_json(NULL);

    if (trials && !search->rc)
        search->rc = search->ops->read(search->context, trials, &result, search->err);
    return result;
}

/* Runs the step's scenario once, and returns whether the testbed could. */
static bool attempt(struct search *search, struct search_step *step, const char *purpose)
{
    struct trial_request *request =
        ARENA_NEW(struct trial_request, step->scenario, search->scale, search->tags, purpose);

    request->tags.capped = search_cap_packets(search, &request->scenario);

    int ran = search->ops->run(search->context, request, search->err);

    search->rc = MIN(ran, 0);
    if (ran > 0 || !step->request) {
        step->request = request;
        step->trials_before = search->trial_count;
    }
    search->trial_count += ran > 0;
    return ran > 0;
}

static void run_step(struct search *search, struct search_step *step, size_t since,
                     const char *purpose)
{
    for (int retries = 0;
         attempt(search, step, retries ? textf("%s, with less load", purpose) : purpose);
         retries++) {
        step->result =
            read_trials(search, search->trial_count - search->steps[since].trials_before);
        search->packets += step->result->last->packets;
        if (retries == BACK_OFFS_MAX || !search_back_off(search, step, retries > 0))
            return;
    }
}

/* NULL once the search has ended. */
static struct search_step *add_step(struct search *search, struct search_step step)
{
    if (!search->rc && (search->step_count == search->steps_max ||
                        search->packets > STEP_PACKETS * (double)search->steps_max)) {
        search->rc = -E2BIG;
        search->exhausted = true;
    }
    if (search->rc)
        return NULL;
    step.request = NULL;
    step.result = search_result_from_json(NULL);
    step.trials_before = search->trial_count;
    search->steps[search->step_count] = step;
    return &search->steps[search->step_count++];
}

static const struct search_result *take_step(struct search *search, struct search_step wanted,
                                             size_t since, const char *purpose)
{
    struct search_step *step = add_step(search, wanted);

    if (!step)
        return search_result_from_json(NULL);
    run_step(search, step, since, purpose);
    search->scenario = step->scenario;
    search->tags.smallest = search->tags.continues = search->tags.highest = false;
    return step->result;
}

const struct search_result *search_run_pooled(struct search *search, size_t since,
                                              const char *purpose)
{
    return take_step(search,
                     (struct search_step){ .scenario = search->scenario,
                                           .keeps_mtu = search->keeps_mtu,
                                           .keeps_rate = search->keeps_rate },
                     since, purpose);
}

const struct search_result *search_repeat(struct search *search, size_t step, const char *purpose)
{
    return take_step(search, search->steps[step], search->step_count, purpose);
}

void search_review(struct search *search, size_t since)
{
    struct search_step *step = add_step(search, (struct search_step){ 0 });

    if (!step)
        return;
    step->request = ARENA_NEW(struct trial_request, .scale = search->scale, .tags = search->tags,
                              .purpose = "review");
    step->result = read_trials(search, search->trial_count - search->steps[since].trials_before);
}

bool search_wants_any(const struct search *search, const enum parameter_id *ids)
{
    for (; *ids != PARAMETER_ROWS; ids++)
        if (search->only_keys
                ? FIND(key, search->only_keys, text_is(key->text, parameter_key(*ids))) != NULL
                : !search->symptom || parameter_causes(&parameters[*ids], search->symptom))
            return true;
    return false;
}

bool search_all_answered(const struct search *search)
{
    for (const struct search_step *s = search->steps; s < search->steps + search->step_count; s++)
        if (s->result->ran && !(s->result->held & INVARIANT_DEVICE_ANSWERED))
            return false;
    return true;
}

uint64_t search_longest_ns(const struct testbed *testbed)
{
    uint64_t limit_ns = testbed->limits.duration_ns;

    return limit_ns ? min_u64(limit_ns, SEARCH_DURATION_MAX_NS) : SEARCH_DURATION_MAX_NS;
}

uint32_t search_devices(const struct testbed *testbed, enum role role)
{
    return role == ROLE_CP ? 1 : nics_count(testbed, role);
}

bool search_same_nic(const struct testbed *testbed, uint32_t sender, uint32_t receiver)
{
    return text_is(nics_name_of(testbed, ROLE_RP, sender).text,
                   nics_name_of(testbed, ROLE_NP, receiver).text);
}

uint32_t search_addresses(const struct testbed *testbed, uint32_t port_role)
{
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count; h++)
        for (size_t p = 0; p < h->port_count; p++)
            if (h->ports[p].roles & port_role)
                return h->ports[p].addresses;
    return 0;
}

uint32_t search_senders(const struct testbed *testbed, enum role role)
{
    uint32_t ports = 0;

    if (role != ROLE_CP)
        return role == ROLE_NP ? search_addresses(testbed, PORT_NP) : nics_count(testbed, ROLE_RP);
    for (const struct host_conf *h = testbed->hosts; h < testbed->hosts + testbed->host_count; h++)
        for (size_t p = 0; p < h->port_count; p++)
            ports += (h->ports[p].roles & PORT_CP_SENDER) != 0;
    return ports;
}

uint32_t search_full_senders(const struct search *search, enum role role)
{
    return (uint32_t)min_u64(search_senders(&search->testbed, role), FULL_SENDERS);
}
