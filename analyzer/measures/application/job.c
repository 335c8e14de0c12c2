#include "analyzer/measures/application/job.h"

#include "common/util/sort.h"

#define STATUS_FLUSHED 5
#define PAIRS_SHOWN 256U

void job_open(struct job *job)
{
    *job = (struct job){
        .nodes = g_ptr_array_new(),
        .ranks = g_array_new(false, true, sizeof(struct job_rank)),
        .pairs = g_ptr_array_new_with_free_func(g_free),
        .pair_index = g_hash_table_new(g_int64_hash, g_int64_equal),
    };
}

void job_close(struct job *job)
{
    g_clear_pointer(&job->nodes, g_ptr_array_unref);
    g_clear_pointer(&job->ranks, g_array_unref);
    g_clear_pointer(&job->pairs, g_ptr_array_unref);
    g_clear_pointer(&job->pair_index, g_hash_table_unref);
}

struct job_pair *job_pair(struct job *job, uint32_t rank, uint32_t from, uint32_t to)
{
    uint64_t key = ((uint64_t)rank * job->nodes->len + from) * job->nodes->len + to;
    struct job_pair *pair = g_hash_table_lookup(job->pair_index, &key);

    if (pair)
        return pair;
    pair = g_new(struct job_pair, 1);
    *pair = (struct job_pair){ .key = key, .rank = rank, .from = from, .to = to };
    g_ptr_array_add(job->pairs, pair);
    g_hash_table_insert(job->pair_index, &pair->key, pair);
    return pair;
}

uint64_t job_pair_complete(struct job_pair *pair, uint64_t posted_ns, uint64_t time_ns,
                           uint64_t requests, uint64_t bytes)
{
    uint64_t service_ns = time_ns - min_u64(time_ns, max_u64(posted_ns, pair->done_ns));

    running_add(&pair->service_ns, (double)service_ns);
    pair->longest_ns[1] = max_u64(pair->longest_ns[1], min_u64(pair->longest_ns[0], service_ns));
    pair->longest_ns[0] = max_u64(pair->longest_ns[0], service_ns);
    pair->took_ns += (double)excess_u64(time_ns, posted_ns);
    pair->done_requests += requests;
    pair->done_bytes += bytes;
    pair->done_ns = max_u64(pair->done_ns, time_ns);
    pair->last_ns = max_u64(pair->last_ns, time_ns);
    return service_ns;
}

void job_fail(struct job *job, const char *rank, uint32_t node, uint8_t status)
{
    if (status == STATUS_FLUSHED || job->failed++)
        return;
    job->first_failure.rank = rank;
    job->first_failure.node = node;
    job->first_failure.status = status;
}

static int busiest_first(const void *a, const void *b)
{
    const struct job_pair *x = *(struct job_pair *const *)a, *y = *(struct job_pair *const *)b;

    return COMPARE(y->bytes, x->bytes);
}

static json_t *report_pairs(const struct job *job, struct result *result)
{
    json_t *list = json_array();
    json_t *rows = result_table(result, "Rate by peer",
                                json_pack("[[ss][ss][ss][ss][ss][ss][ss]]", "from", "", "to", "",
                                          "requests", "", "data", "bytes", "rate", "bit/s",
                                          "while under way", "bit/s", "mean completion", "ns"));

    g_ptr_array_sort(job->pairs, busiest_first);
    for (guint i = 0; i < MIN(job->pairs->len, PAIRS_SHOWN); i++) {
        const struct job_pair *pair = job->pairs->pdata[i];
        const char *from = job->nodes->pdata[pair->from], *to = job->nodes->pdata[pair->to];
        double rate_bps =
            round((double)pair->bytes * 8e9 / (double)(pair->last_ns - pair->first_ns));
        double busy_bps = round((double)pair->done_bytes * 8e9 / job_pair_busy_ns(pair));
        double took_ns = round(pair->took_ns / (double)pair->service_ns.count);

        json_array_append_new(rows, json_pack("[ssIIooo]", from, to, (json_int_t)pair->requests,
                                              (json_int_t)pair->bytes, number_json(rate_bps),
                                              number_json(busy_bps), number_json(took_ns)));
        json_array_append_new(
            list, json_pack("{ss ss sI sI so* so* so*}", "from", from, "to", to, "requests",
                            (json_int_t)pair->requests, "bytes", (json_int_t)pair->bytes, "rate",
                            finite_json(rate_bps), "rate_under_way", finite_json(busy_bps),
                            "completion_ns", finite_json(took_ns)));
    }
    return list;
}

json_t *job_report(const struct job *job, struct result *result)
{
    const uint64_t counts[] = { job->by_verb[REQUEST_WRITE] + job->by_verb[REQUEST_WRITE_IMM],
                                job->by_verb[REQUEST_SEND], job->by_verb[REQUEST_READ],
                                job->by_verb[REQUEST_VERBS] };
    json_t *by_verb = json_object();
    json_t *application =
        json_pack("{sI sI sI so sI so}", "qps", (json_int_t)job->qps, "requests",
                  (json_int_t)job->requests, "bytes", (json_int_t)job->bytes, "by_verb", by_verb,
                  "failed", (json_int_t)job->failed, "peers", report_pairs(job, result));

    for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
        if (counts[i])
            member_set_count(by_verb, i <= REQUEST_READ ? request_verb_names[i] : "atomic",
                             counts[i]);
    result_section(result, "application", application);
    return application;
}
