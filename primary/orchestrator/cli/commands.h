/* The commands of `anytest`. Each has its own file, with its help and its table of options. */
#pragma once

#include "common/config/command_line.h"
#include "common/config/config.h"
#include "common/util/list.h"

/* What the user gave. The strings are argv's; NULL: not given. */
struct options {
    const char *operands[OPERANDS_MAX];
    const char **all_operands; /* those two and the rest, then NULL */
    const char *workload;
    const char *scenario_text; /* stands for the scenario that the first operand names */
    const char *testbed, *folder, *name;
    struct option_list sets;
    bool dry_run, attach, resume, pcap, json;
    const char *role, *device, *symptom, *budget, *baseline, *hosts, *launcher, *probe;
    const char *prometheus, *since, *interval, *counters;
    struct option_list varies;
    bool check_recording, write_testbed, no_traffic, zero, markdown, build;
    const char **measures; /* for a command that `loads_scenarios`: the analyzer's, then NULL */
};

struct command {
    const char *name, *usage;
    const char *summary; /* NULL: internal */
    const char *help;
    const struct option_row *options;
    size_t operands_max;
    bool loads_scenarios; /* the user's own, which are checked more strictly than a search's */
    /* Returns an exit status. What it leaves in `err` is printed. */
    int (*run)(const struct options *options, struct error *err);
    const char *analyzer_flag; /* in place of `run`: anytest-analyze does it, with this or "" */
};

extern const struct command command_run, command_diagnose, command_fingerprint, command_suite,
    command_sweep, command_whatif, command_collect, command_stats, command_stage, command_doctor,
    command_triage, command_scan, command_trace, command_replay;

/* argv[0] is the command's name. */
int commands_dispatch(int argc, char **argv, struct error *err);

/* Goes after `struct config NAME`, which must then start as { 0 }. */
#define FREED_ON_RETURN __attribute__((cleanup(config_free)))

/* The rows that several commands have. */
#define OPTIONS(member) OPTION(struct options, member)
/* clang-format off */
#define ROW_TESTBED { "testbed", 0, "T", OPTIONS(testbed),                                         \
    "where to run: a shipped name or a file (default: model, a simulation)" }
#define ROW_SET { "set", 0, "KEY=VALUE", OPTIONS(sets),                                            \
    "change a scenario or testbed key (see `anytest help keys`); repeatable" }
#define ROW_VARY { "vary", 0, "KEY=VALUES", OPTIONS(varies),                                       \
    "A,B,C or FROM..TO[:STEP], for any key that --set takes; repeatable" }
#define ROW_ROLE { "role", 0, "ROLE", OPTIONS(role),                                               \
    "only the receiver NIC (np), the sender NIC (rp) or the switch (cp)" }
#define ROW_DEVICE { "device", 0, "NIC", OPTIONS(device),                                          \
    "of the NICs, test only this one: its name in the testbed, or HOST/NAME" }
#define ROW_BUDGET { "budget", 0, "TIME", OPTIONS(budget),                                         \
    "start no trial that would end after this time, as in 5min (--dry-run gives the default)" }
#define ROW_WORKLOAD { "workload", 0, "TRACE...", OPTIONS(workload),                               \
    "the end-to-end load: an application's trace, a capture, or a scenario with a workload" }
#define ROW_RESUME { "resume", 0, NULL, OPTIONS(resume),                                           \
    "go on with the interrupted run of this same command in the folder of -o" }
#define ROW_DRY_RUN { "dry-run", 0, NULL, OPTIONS(dry_run),                                        \
    "check the input and print what would be sent; send nothing" }
#define ROW_FOLDER { NULL, 'o', "DIR", OPTIONS(folder),                                            \
    "a new or empty folder for the results (default: one under runs/)" }
#define ROWS_OF_A_RUN ROW_SET, ROW_FOLDER,                                                         \
    { "name", 0, "NAME", OPTIONS(name),                                                            \
      "names the run's processes and hugepage files (default: a fresh name)" },                    \
    { "attach", 0, NULL, OPTIONS(attach),                                                          \
      "use the pipeline called --name, which was started by hand, and its testbed" },              \
    { "pcap", 0, NULL, OPTIONS(pcap),                                                              \
      "also write the frames sent and received to frames.pcapng, for Wireshark" },                 \
    ROW_DRY_RUN
/* clang-format on */
