/* Where a named pipeline keeps its files on a host, and how they are removed. Needs no DPDK. */
#pragma once

#include <limits.h>
#include <sys/un.h>

#include "common/util/base.h"
#include "common/util/error.h"

#define RUNTIME_NAME_MAX 40 /* with its NUL; it is part of a socket's path */
#define EXIT_NO_HUGEPAGES 4 /* of a primary: tells `anytest host` to try anytest-solo */

struct runtime {
    char name[RUNTIME_NAME_MAX];
    char prefix[RUNTIME_NAME_MAX + 8]; /* "anytest-NAME": DPDK's --file-prefix */
    char base[108];     /* only this user can write there: DPDK's RUNTIME_DIRECTORY */
    char dir[PATH_MAX]; /* DPDK's runtime folder for that prefix */
};

/* Checks the name (letters, digits, '.', '_', '-') and fills in the paths. Creates only `base`. */
int runtime_locate(const char *name, struct runtime *runtime, struct error *err);

/*
 * Creates the folder, private to the user, and locks it for a primary: -EBUSY if one lives there.
 * Removes what a dead one left. Returns the descriptor that holds the lock.
 */
int runtime_claim(const struct runtime *runtime, struct error *err);

/* Takes the lock that shows that a stage lives: a descriptor, or -EBUSY for a second copy. */
int runtime_lock(const struct runtime *runtime, const char *stage);

/* Whether that stage, or "primary", lives. */
bool runtime_is_locked(const struct runtime *runtime, const char *stage);

/* Fails unless that pipeline's primary lives, and then names those that do. */
int runtime_check_running(const struct runtime *runtime, struct error *err);

/* The running pipeline of that name or, for NULL, the only one. -ENOENT: there is none. */
int runtime_find_running(const char *name, struct runtime *runtime, struct error *err);

/* Of the primary's socket "control" or "monitor". */
struct sockaddr_un runtime_address(const struct runtime *runtime, const char *socket_name);

/* Returns a descriptor that listens there. `flags` are socket()'s. */
int runtime_listen(const struct runtime *runtime, const char *socket_name, int flags,
                   struct error *err);

/* Returns a descriptor that is connected to the control socket. */
int runtime_connect(const struct runtime *runtime, struct error *err);

/* Removes the folder and the hugepage files, unless a primary holds them. */
void runtime_remove(const struct runtime *runtime);

/* Does so for every pipeline of this user whose primary is dead. */
void runtime_sweep(void);
