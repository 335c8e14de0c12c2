#include "analyzer/source/channel.h"

#include <glib.h>

#include "common/config/nics.h"

static GSList *trial_blocks;

void *trial_memory(size_t count, size_t row_bytes)
{
    trial_blocks = g_slist_prepend(trial_blocks, g_malloc0_n(max_u64(count, 1), row_bytes));
    return trial_blocks->data;
}

void trial_memory_release(void)
{
    g_clear_slist(&trial_blocks, g_free);
}

void channel_table_fit(struct channel_table *table, const struct source_trial *trial,
                       size_t row_bytes)
{
    size_t count = max_u64(trial->flow_count * 2, table->count * 2);
    char *rows;

    if (trial->flow_count * 2 <= table->count)
        return;
    rows = g_realloc_n(table->rows, count, row_bytes);
    memset(rows + table->count * row_bytes, 0, (count - table->count) * row_bytes);
    *table = (struct channel_table){ rows, count };
}

void channel_table_clear(struct channel_table *table)
{
    g_free(table->rows);
    *table = (struct channel_table){ 0 };
}

const char *channel_name(const struct source_trial *trial, size_t channel)
{
    const struct trace_flow *flow = &trial->flows[channel / 2];
    const struct plan_end *end = trial->plan ? channel_end(trial, channel) : NULL;
    const struct roce_ip *ip = channel % 2 ? &flow->requester_ip : &flow->responder_ip;
    char address[ROCE_IP_TEXT_MAX];

    if (!end || end->emulated || end->host == PLAN_NO_HOST)
        return textf("%s", roce_ip_format(ip, address));

    const struct host_conf *host = &trial->testbed->hosts[end->host];

    return textf("%s", nics_name(trial->testbed, host, &host->nics[end->device]).text);
}
