#include "common/plan/collective.h"

#include <errno.h>

/* A message is a WRITE with immediate data, as NCCL's are. Each waits for the one before it. */
static void add_requests(const struct workload_conf *workload, struct request_conf request,
                         uint32_t source, uint32_t in_step, GArray *requests)
{
    uint32_t total = in_step * workload->steps;

    for (uint32_t sent = 0; sent < total; sent += request.count) {
        bool pauses = workload->compute_ns && sent % in_step == 0;

        request.count = !sent || pauses ? 1 : workload->compute_ns ? in_step - 1 : total - 1;
        request.reaction_ns = sent && pauses ? workload->compute_ns : 0;
        request.waits[WAIT_RECEIVED] = (struct request_wait){ source, sent };
        /* A ring's rank passes on what it has received; in the other, a step ends for both ways. */
        if (workload->collective == COLLECTIVE_ALL_TO_ALL)
            request.waits[WAIT_COMPLETED] = (struct request_wait){ request.qp, sent };
        g_array_append_val(requests, request);
    }
}

int collective_expand(const struct scenario *scenario, uint32_t ranks, GArray *qps,
                      GArray *requests, struct error *err)
{
    const struct workload_conf *workload = &scenario->workload;
    bool ring = workload->collective == COLLECTIVE_RING_ALLREDUCE;
    uint32_t channels = scenario->flows->qps, peers = ring ? 1 : ranks - 1;
    uint64_t count = (uint64_t)ranks * peers * channels;
    uint64_t bytes = (workload->size_bytes - 1) / ranks / channels + 1;

    if (bytes > WORKLOAD_BYTES_MAX)
        return error_set(err, -EINVAL, "its messages would exceed 1 GiB; lower workload.size");
    if (count * 2 * (workload->compute_ns ? workload->steps : 1) > WORKLOAD_REQUESTS_MAX)
        return error_set(err, -EINVAL,
                         "it has too many requests; lower workload.ranks, workload.steps or "
                         "flows.qps");
    /* QPs lie by rank, then by how far ahead the peer is, then by channel. */
    for (uint32_t qp = 0; qp < count; qp++) {
        uint32_t from = qp / channels / peers, ahead = qp / channels % peers + 1;
        uint32_t to = (from + ahead) % ranks;
        uint32_t source = ring ? (from + ranks - 1) % ranks : to * peers + ranks - ahead - 1;

        g_array_append_vals(qps, &(struct workload_qp_conf){ from, to, CONFIG_ANY }, 1);
        add_requests(
            workload,
            (struct request_conf){ .qp = qp, .bytes = (uint32_t)bytes, .verb = REQUEST_WRITE_IMM },
            source * channels + qp % channels,
            collective_step_requests(workload->collective, ranks), requests);
    }
    return 0;
}
