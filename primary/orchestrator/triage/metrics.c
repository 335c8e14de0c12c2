#include "primary/orchestrator/triage/metrics.h"

#include "common/util/base.h"
#include "common/util/list.h"

#define LATEST_SECONDS 1e11 /* the text format counts ms, and OpenMetrics seconds */

const char *const label_names[LABELS] = {
    "instance", "hostname", "nodename",         "node",     "host",
    "device",   "port",     "firmware_version", "board_id", "hca_type",
    "driver",   "version",  "bus_info",         "address",  "operstate",
};

/* Text files and other exporters put the driver's own name after a prefix. */
const struct counter *metric_counter(const char *metric)
{
    static const char *const prefixes[] = { "node_ethtool_", "node_infiniband_", "node_rdma_",
                                            "rdma_" };
    const struct counter *counter = counter_named(metric);
    char name[96];

    for (size_t i = 0; !counter && i < ARRAY_SIZE(prefixes); i++) {
        if (!g_str_has_prefix(metric, prefixes[i]))
            continue;
        g_strlcpy(name, metric + strlen(prefixes[i]), sizeof(name));
        if (g_str_has_suffix(name, "_total"))
            name[strlen(name) - strlen("_total")] = '\0';
        counter = counter_named(name);
    }
    return counter;
}

static bool is_info(const char *metric)
{
    return text_is(metric, "node_infiniband_info") || text_is(metric, "node_ethtool_info") ||
           text_is(metric, "node_network_info");
}

bool metric_is_setting(const char *metric)
{
    return is_info(metric) || (g_str_has_prefix(metric, "node_") && setting_is_known(metric));
}

struct nic *series_nic(struct census *census, const struct metric_series *series, const char *host)
{
    const char *const *labels = series->labels;
    const struct counter *counter = metric_counter(series->metric);
    bool rdma = counter ? (counter->traits & COUNTER_OF_RDMA) != 0
                        : g_str_has_prefix(series->metric, "node_infiniband_");

    if (!labels[LABEL_DEVICE])
        return NULL;
    host = labels[LABEL_INSTANCE] ? labels[LABEL_INSTANCE] : host;
    for (enum label label = LABEL_HOST; label > LABEL_INSTANCE; label--)
        host = labels[label] ? labels[label] : host;

    g_autofree char *name =
        g_strjoin("/", labels[LABEL_DEVICE], rdma ? labels[LABEL_PORT] : NULL, NULL);
    struct nic *nic = census_get(census, host, name, rdma);

    nic->from_metrics = true;
    if (!nic->instance)
        nic->instance = g_intern_string(labels[LABEL_INSTANCE]);
    return nic;
}

enum taken series_take(struct census *census, struct nic *nic, const struct metric_series *series,
                       const char *value, const struct sample_origin *origin)
{
    const struct counter *counter = metric_counter(series->metric);

    if (!is_info(series->metric))
        return census_take(census, nic, counter ? counter->name : series->metric, value, origin);
    for (enum label label = LABEL_FIRMWARE; label < LABELS; label++)
        if (series->labels[label])
            census_take(census, nic, label_names[label], series->labels[label], origin);
    return TAKEN;
}

/* From after the opening quote, in place. Returns what follows the closing one, or NULL. */
static char *unquote(char *text)
{
    char *to = text;

    for (; *text != '"'; text++) {
        bool escaped = *text == '\\';

        text += escaped;
        if (!*text)
            return NULL;
        *to++ = (char)(escaped && *text == 'n' ? '\n' : *text);
    }
    *to = '\0';
    return text + 1;
}

bool series_parse(char *line, struct metric_series *series, const char **value, double *time_s)
{
    char *at = strchr(line, '{');

    *series = (struct metric_series){ .metric = line };
    for (*at++ = '\0'; *(at += strspn(at, ", ")) != '}';) {
        char *name = at, *equals = strchr(at, '=');

        if (!equals || equals[1] != '"' || !(at = unquote(equals + 2)))
            return false;
        *equals = '\0';
        for (enum label label = 0; label < LABELS && equals[2]; label++)
            if (*name == *label_names[label] && !strcmp(name, label_names[label]))
                series->labels[label] = equals + 2;
    }
    *value = at += 1 + strspn(at + 1, " \t");
    at += strcspn(at, " \t");
    double stamp = *at ? g_ascii_strtod(at, NULL) : 0;

    if (stamp > 0)
        *time_s = stamp < LATEST_SECONDS ? stamp : stamp / 1000;
    *at = '\0';
    return true;
}

static const char *without_port(const struct nic *nic)
{
    const char *colon = nic->host == nic->instance ? strrchr(nic->host, ':') : NULL;

    return colon && colon[1] && !colon[1 + strspn(colon + 1, G_CSET_DIGITS)]
               ? g_intern_string(textf("%.*s", (int)(colon - nic->host), nic->host))
               : nic->host;
}

void metrics_name_hosts(struct census *census)
{
    g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL);

    EACH_NIC (nic, census->list) {
        const char *name = without_port(nic), *owner = g_hash_table_lookup(owners, name);

        g_hash_table_insert(owners, (void *)name,
                            (void *)(!owner || owner == nic->host ? nic->host : ""));
    }
    EACH_NIC (nic, census->list) {
        const char *name = without_port(nic);

        if (name == nic->host || g_hash_table_lookup(owners, name) != nic->host)
            continue;
        g_hash_table_steal(census->by_name, nic);
        nic->host = name;
        g_hash_table_add(census->by_name, nic);
    }
}
