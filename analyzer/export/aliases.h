/* What names and addresses are called in a redacted export. One original has one alias. */
#pragma once

#include <jansson.h>

#include "common/config/testbed.h"

struct aliases;

/* NULL: no memory. */
struct aliases *aliases_open(void);
void aliases_close(struct aliases *aliases);

/* Every testbed is learnt before any address is asked for. Returns 0 or -ENOMEM. */
int aliases_learn(struct aliases *aliases, const struct testbed *testbed);

/* Gives a name an alias such as "host_2", unless it has one. */
void aliases_add(struct aliases *aliases, const char *kind, const char *name);

/* An address of no testbed becomes none, and the result false. */
bool aliases_ip(const struct aliases *aliases, struct roce_ip *ip);

/* None, and IEEE's reserved group addresses, stay. */
void aliases_mac(struct aliases *aliases, struct roce_mac *mac);

/* Free text with aliases for the names and addresses in it, and without paths. NULL: no memory. */
json_t *aliases_text(struct aliases *aliases, const char *text);
