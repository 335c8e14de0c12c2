/* What names and addresses are called in a redacted export. One original has one alias. */
#pragma once

#include "common/config/testbed.h"
#include "common/util/list.h"

/* Starts zeroed. Its lists, and the texts that it returns, lie in the arena. */
struct aliases {
    struct name_alias *names;
    struct known_mac *macs;
    struct address_range *ranges;
    bool prefix_taken[256]; /* no alias may be an original */
};

/* Every testbed is learnt before any address is asked for. */
void aliases_learn(struct aliases *aliases, const struct testbed *testbed);

/* Gives a name an alias such as "host_2", unless it has one. */
void aliases_add(struct aliases *aliases, const char *kind, const char *name);

/* Replaces the address. One that no testbed has is cleared, and the result is false. */
bool aliases_ip(const struct aliases *aliases, struct roce_ip *ip);

/* Replaces the address, unless it is unset or one of IEEE's reserved group addresses. */
void aliases_mac(struct aliases *aliases, struct roce_mac *mac);

/* Free text with aliases for its names and addresses, and without paths. With NULL, as it is. */
const char *aliases_text(struct aliases *aliases, const char *text);
