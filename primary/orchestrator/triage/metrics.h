/* node_exporter's series, whether they come as text or from a server. */
#pragma once

#include "primary/orchestrator/counters/census.h"

/* Those that matter here. */
enum label {
    LABEL_INSTANCE,
    LABEL_HOSTNAME,
    LABEL_NODENAME,
    LABEL_NODE,
    LABEL_HOST,
    LABEL_DEVICE,
    LABEL_PORT,
    /* Each of the rest is a setting. */
    LABEL_FIRMWARE,
    LABEL_BOARD,
    LABEL_MODEL,
    LABEL_DRIVER,
    LABEL_VERSION,
    LABEL_BUS,
    LABEL_MAC,
    LABEL_STATE,
    LABELS,
};

extern const char *const label_names[LABELS];

struct metric_series {
    const char *metric;
    const char *labels[LABELS]; /* NULL where it has none */
};

/* NULL unless the metric is a counter that is known. */
const struct counter *metric_counter(const char *metric);

/* Whether it tells of a setting, by its value or its labels. */
bool metric_is_setting(const char *metric);

/* `host` serves if no label names one. NULL if it names no device. */
struct nic *series_nic(struct census *census, const struct metric_series *series, const char *host);

enum taken series_take(struct census *census, struct nic *nic, const struct metric_series *series,
                       const char *value, const struct sample_origin *origin);

/* Cuts up a line of the text format that has a "{". False if it is malformed. */
bool series_parse(char *line, struct metric_series *series, const char **value, double *time_s);

/* Before census_join(): "gpu017:9100" becomes "gpu017", unless only ports tell hosts apart. */
void metrics_name_hosts(struct census *census);
