/* One invariant's outcome in one trial, and the judges that live outside invariant.c. */
#pragma once

#include "analyzer/trust/tally.h"

struct judgement {
    bool held;
    json_t *detail;
};

#define HELD(...) ((struct judgement){ true, text_json(__VA_ARGS__) })
#define BROKEN(...) ((struct judgement){ false, text_json(__VA_ARGS__) })
#define NOT_JUDGED ((struct judgement){ true, NULL }) /* it gets no row */

/* machine.c */
struct judgement judge_no_stall(const struct tally *tally);
struct judgement judge_clocks_aligned(const struct tally *tally);
struct judgement judge_lease_held(const struct tally *tally);

/* restarts.c */
struct judgement judge_no_restart(const struct tally *tally);
struct judgement judge_void_trial(const struct source_trial *trial);

/* analyzer/trust/links.c */
struct judgement judge_links_held(const struct tally *tally);
struct judgement judge_link_fault(const struct source_trial *trial);

/* recording.c */
struct judgement judge_recording_harmless(const struct tally *tally);

/* workers.c */
struct judgement judge_timed_to_completion(const struct tally *tally);
