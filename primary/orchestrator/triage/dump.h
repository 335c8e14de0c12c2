/* One file of saved counters, as it is being read. */
#pragma once

#include "primary/orchestrator/counters/census.h"
#include "primary/orchestrator/triage/path_names.h"

enum dump_format {
    FORMAT_ROWS, /* NAME: VALUE */
    FORMAT_SYSFS,
    FORMAT_RDMA,
    FORMAT_JSON,
    FORMAT_METRICS,
    FORMAT_LSPCI,
    FORMAT_SETTINGS, /* under ethtool's "Settings for eth3:" */
};

/* What is known of one host's lines so far. pdsh mixes the lines of many hosts. */
struct host_context {
    const char *host;   /* or Slurm's list of hosts; NULL: the path's */
    unsigned command;   /* the number of the one that the next six members belong to */
    const char *device; /* what its rows are of; NULL: the path's */
    const char *link;   /* the RDMA port of the last `rdma statistic` line; "": rows to ignore */
    const char *bond;   /* inside /proc/net/bonding */
    const char *shown;  /* inside ethtool's "Settings for" that interface */
    const char *file;   /* of sysfs, whose value comes next */
    GString *json;      /* while its brackets are open */
    int depth;
    const char *pcie, *pcie_device; /* lspci's last LnkSta, and whose it was taken for */
    bool several_cards;             /* lspci gave unlike ones for one device */
    /* The devices that it gave counters of: interfaces first, and then RDMA devices. */
    struct {
        const char *first;
        bool any, several;
    } devices[2];
};

/* It waits for the end of the file, which tells whose it is. */
struct row {
    struct host_context *context;
    const char *device; /* NULL: the path's */
    const char *name, *value;
    bool rdma;
    enum dump_format format;
    double time_s;
    size_t line;
    struct nic *nic; /* of a dated sample of a metric; otherwise NULL */
    bool stamped;    /* the time is that sample's own */
};

struct dump {
    struct census *census;
    const char *path;
    struct path_names names;
    struct sample_origin origin;
    bool pairs_up; /* it is the later of two files, either of which may leave names out */
    /* The outcome: */
    size_t taken;
    const char *problem; /* the first thing that could not be read, as a clause; or NULL */
    bool clashed;        /* see TAKEN_CLASH */
    bool ambiguous;      /* and that leaves the rest in doubt too */
    /* The reader's own: */
    size_t line;
    const char *rest;             /* of the text, after this line */
    const char *uname, *nodename; /* where the next node_uname_info is, and what it says */
    GHashTable *contexts;
    struct host_context *context; /* of lines with no prefix */
    unsigned command;
    const char *device; /* that the last command named */
    bool after_rule;    /* the last line was dashes */
    GArray *rows;
    GStringChunk *texts;
};

/* Reads the text into `census`, and cuts it up in place. The first five members must be set. */
void dump_read(struct dump *dump, char *text);

/* dump_lines.c: each returns whether the line was of its format. It may then have cut it up. */
bool line_is_row(struct dump *dump, struct host_context *context, char *line);
bool line_is_sysfs(struct dump *dump, struct host_context *context, char *line);
bool line_is_rdma(struct dump *dump, struct host_context *context, char *line);
bool line_is_json(struct dump *dump, struct host_context *context, char *line);
bool line_is_metric(struct dump *dump, struct host_context *context, char *line);
bool line_is_of_tool(struct dump *dump, struct host_context *context, char *line);

/* Such as LnkSta, which is not a host's prefix. */
bool name_is_of_lspci(const char *name);

/* The device in a path of sysfs, or NULL. */
const char *sysfs_device(struct dump *dump, const char *path, bool *rdma);

/* Whether the path ends in a counter or a setting. */
bool sysfs_is_known(const char *path);

/* dump_rows.c. The texts must last as long as the dump. A name that is unknown is passed over. */
void dump_add(struct dump *dump, struct row row);
void dump_commit(struct dump *dump);
void dump_note(struct dump *dump, enum taken taken, const char *name, const char *value,
               size_t line);
void dump_problem(struct dump *dump, size_t line, const char *clause);
