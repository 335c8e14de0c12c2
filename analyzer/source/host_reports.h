/*
 * What the hosts reported of a trial, from the trial object of docs/reference/trace-format.md. It
 * lies in the arena. All zero is a trial of which nothing was reported, such as a capture.
 */
#pragma once

#include "common/config/scenario.h"
#include "common/config/testbed.h"
#include "common/util/base.h"
#include "common/util/list.h"

/* A counter, a setting or a version. */
struct fact {
    struct fact *next;
    const char *name;
    const char *text; /* NULL if it is a number */
    int64_t number;
};

static inline struct fact *fact_find(struct fact *facts, const char *name)
{
    return FIND(fact, facts, text_is(fact->name, name));
}

static inline json_t *fact_json(const struct fact *fact)
{
    return fact->text ? json_string(fact->text) : json_integer(fact->number);
}

/* One stream's part of a trial. */
struct stream_part {
    struct stream_part *next;
    const char *host, *name;
    uint64_t first_row, end_row;
    uint64_t start_ns; /* the trial's start on that host's clock */
    bool ended;        /* the trace gives `end_row`, so that no row is another trial's */
    bool has_checksum;
    uint32_t checksum;
};

struct stage_report {
    struct stage_report *next;
    const char *host, *name;
    struct fact *counters;
    bool handles_traffic;
    double cpu_ns, wall_ns;
    double longest_stall_ns, peak_rss_bytes; /* NAN if the trace does not tell */
};

/* The PCI port with the largest count of some kind. The names are NULL if every count is 0. */
struct worst_port {
    const char *host, *port;
    uint64_t count;
};

struct link_report {
    struct link_report *next;
    uint64_t time_ns;
    json_t *row; /* for result.json */
};

/* A device's network interface, or each member of its bond. */
struct interface_state {
    struct interface_state *next;
    const char *name;
    struct fact *settings, *pause_counters;
    const char *settings_from, *settings_unread; /* where they were read, or why not; or NULL */
};

struct device_state {
    struct fact *versions, *hw_counters, *port_counters;
    struct interface_state *interfaces;
};

/* How long one priority of an interface was paused, in one direction. */
struct pause_time {
    struct pause_time *next;
    const char *interface;
    bool received; /* the switch paused it; otherwise it paused the switch */
    int priority;  /* -1 for the whole link */
    uint64_t frames, ns;
    bool at_most; /* `ns` is a bound */
};

/* The state of a real port or NIC before and after the trial. */
struct snapshot {
    struct snapshot *next;
    const char *host, *name;
    struct device_state before, after;
    struct pause_time *paused;
    bool stale; /* the kernel's cache of the counters may predate the trial's end */
    /* From the trial's testbed and plan, and valid as long as they are: */
    const char *device;
    const struct nic_conf *nic; /* NULL for a port */
    size_t channel;             /* one that ends at the device; SIZE_MAX if it took no part */
};

/* What stock perftest was told for one group of flows, and what it reported. */
struct perftest_report {
    struct perftest_report *next;
    const char *flows, *role, *version, *command_line;
    const char *departures; /* from the scenario; "" if there are none */
    bool finished;
    double messages, payload_bps; /* NAN if it did not tell */
    json_t *row;                  /* for result.json */
};

struct host_reports {
    uint64_t start_ns[TESTBED_HOSTS_MAX], clock_error_ns[TESTBED_HOSTS_MAX];
    struct stream_part *streams;
    struct stage_report *stages;
    bool lists_rules; /* some stage said which rules were reached */
    bool rule_reached[SCENARIO_RULES_MAX];
    bool stopped; /* by the user */
    /* Either of these two makes the trial void. They are NULL otherwise. */
    const char *ended_stages;         /* "model-tx0, model-rx0" */
    const char *link_fault;           /* "on host a, ..." */
    struct text_list *void_attempts;  /* the ended stages of each earlier attempt */
    struct link_report *link_changes; /* in order of time */
    struct fact *changes_left_out;    /* by host */
    struct worst_port schedule_errors, port_clock_error_ns, port_resolution_ns, unseen_wait_ns;
    json_t *port_counters, *bond_members; /* arrays of rows for result.json, or NULL */
    struct snapshot *snapshots;
    struct perftest_report *perftests;
};
