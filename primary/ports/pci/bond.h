/* The members under a port that is a RoCE bond. LACP stays with the kernel. */
#pragma once

#include "common/machine/device.h"
#include "common/util/error.h"

#define BOND_COUNTS 4

struct bond_member {
    struct sysfs_text interface, pci;
    uint32_t lanes; /* bits: those that are pinned to it */
    /* At the trial's load; -1 where unknown. */
    int64_t counts[BOND_COUNTS], link_changes;
};

struct bond {
    size_t count;           /* 0: the port is no bond */
    bool pinned;            /* each lane is known to send by one member */
    struct sysfs_text mode; /* how the NIC picks a member: "queue_affinity", "hash", or "" */
    bool mapped;            /* DPDK accepted each lane's member */
    struct bond_member members[BOND_MEMBERS_MAX]; /* in the order of the NIC's ports */
};

void bond_find(struct bond *bond, const struct device *kernel);

/* Between the TX queues' set-up and the start. It may well stay unpinned. */
int bond_pin(struct bond *bond, uint16_t port_id, uint32_t member, uint32_t lanes,
             struct error *err);

/* To follow "it is a bond". */
const char *bond_why_unpinned(const struct bond *bond);

/* That of the slowest member that is up: one flow uses one member. 0 if none says. */
uint64_t bond_member_speed_bps(const struct bond *bond);

/* Fails if a lane's member is down, since the NIC would then send by another. */
int bond_check(const struct bond *bond, struct error *err);

void bond_begin_trial(struct bond *bond);

/* A member that may have carried the trial and whose link changed during it, or NULL. */
const char *bond_changed_member(const struct bond *bond);

/* A row for each member, with its counts since the trial began if `counted`; NULL for no bond. */
json_t *bond_describe(const struct bond *bond, bool counted);
