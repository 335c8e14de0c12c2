/* The run's metadata as it grows, and its copy in trace.h5. Nothing of `model.` may enter. */
#pragma once

#include "common/config/config.h"
#include "common/trace/meta.h"
#include "common/util/clock_offset.h"
#include "primary/orchestrator/run/fleet.h"

struct journal {
    struct trace_meta meta;
    char *path;
    uint64_t next_write_ns; /* see journal_checkpoint() */
    json_t *tags; /* borrowed: what a search says of the trials that are added meanwhile */
};

void journal_open(struct journal *journal, const char *folder, const char *command,
                  const char *title, const struct testbed *testbed);
void journal_close(struct journal *journal);

/* The functions below change the metadata in memory; this one replaces the file. */
int journal_write(const struct journal *journal, struct error *err);

/* Notes that the hosts are about to be started. Returns how often they were before. */
unsigned journal_count_start(struct journal *journal);

/*
 * At a trial's start and end. Rewriting the file costs ever more as trials add up, so a long run
 * does it only between trials, and seldom enough to spend a fiftieth of its time on it. A crash
 * then loses the last few trials, which --resume runs again.
 */
int journal_checkpoint(struct journal *journal, bool trial_ended, struct error *err);

/* Writes a trace at `path`, beside trace.h5, of only the trials from `first` to before `end`. */
int journal_write_excerpt(const struct journal *journal, size_t first, size_t end, const char *path,
                          struct error *err);

/* From the hosts' answers to `start`. They replace those of an earlier start. */
void journal_add_hosts(struct journal *journal, const struct fleet *fleet);

/* `ends` is what the hosts answered to `load`. */
void journal_add_trial(struct journal *journal, const struct config *config, const char *label,
                       const struct plan *plan, const GArray *ends);

/* These concern the latest trial. `drift` is that of the host's clock, or NULL. */
void journal_set_start(struct journal *journal, size_t host, uint64_t start_ns,
                       uint64_t clock_error_ns, const struct clock_offset_range *drift);

void journal_drop_trial(struct journal *journal);

/* Marks it as cut short by the user, so that resuming runs it again. */
void journal_set_stopped(struct journal *journal);

/* Takes the hosts' answers to `drain`. Returns the stages that made it void, or NULL. */
const char *journal_complete_trial(struct journal *journal, const struct fleet *fleet);

/* Whether that host's logger could use no io_uring in it. */
bool journal_used_pwrite(const struct journal *journal, size_t host);

/* Adds text, once, to one of the run object's lists, such as "roles" or "skipped". */
void journal_list(struct journal *journal, const char *list, const char *text);
void journal_clear_list(struct journal *journal, const char *list);

/* Why the run ended early; NULL if the user stopped it. */
void journal_set_failure(struct journal *journal, const struct error *failure);
