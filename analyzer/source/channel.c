#include "analyzer/source/channel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/config/nics.h"
#include "common/plan/plan.h"

int channel_table_fit(struct channel_table *table, const struct source_trial *trial,
                      size_t row_bytes)
{
    size_t count = max_u64(trial->flow_count * 2, table->count * 2);
    char *rows;

    if (trial->flow_count * 2 <= table->count)
        return 0;
    rows = reallocarray(table->rows, count, row_bytes);
    if (!rows)
        return -ENOMEM;
    memset(rows + table->count * row_bytes, 0, (count - table->count) * row_bytes);
    *table = (struct channel_table){ rows, count };
    return 0;
}

void channel_table_clear(struct channel_table *table)
{
    free(table->rows);
    *table = (struct channel_table){ 0 };
}

const char *channel_name(const struct source_trial *trial, size_t channel)
{
    const struct trace_flow *flow = &trial->flows[channel / 2];
    enum side side = channel % 2 ? SIDE_REQUESTER : SIDE_RESPONDER;
    const struct plan_end *end = trial->plan ? &trial->plan->flows[channel / 2].end[side] : NULL;
    const struct roce_ip *ip = side == SIDE_REQUESTER ? &flow->requester_ip : &flow->responder_ip;
    char address[ROCE_IP_TEXT_MAX];

    if (!end || end->emulated)
        return textf("%s", roce_ip_format(ip, address));

    const struct host_conf *host = &trial->testbed->hosts[end->host];

    return textf("%s", nics_name(trial->testbed, host, &host->nics[end->device]).text);
}

struct phrase channel_device(const struct source_trial *trial, size_t channel)
{
    struct phrase name;

    snprintf(name.text, sizeof(name.text), "%s", channel_name(trial, channel));
    return name;
}
