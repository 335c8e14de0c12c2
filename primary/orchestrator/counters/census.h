/* The NICs that counters were read from, whatever the source. Texts are interned. */
#pragma once

#include "common/util/array.h"
#include "primary/orchestrator/counters/track.h"

#define DCQCN_SETTINGS 20

enum nic_setting {
    /* What tells where and what a NIC is: */
    SET_BOARD,
    SET_MODEL,
    SET_DRIVER,
    SET_MAC,
    SET_ADDRESS,
    SET_PCI,
    SET_NETDEV, /* of an RDMA device */
    SET_BOND,   /* of a member */
    SET_BOND_MODE,
    SET_BONDED_RDMA, /* the RDMA device of a member's bond */
    SET_MAX_LANES,
    SET_MAX_TRANSFERS,
    SET_FIRMWARE,
    /* What like NICs should share: */
    SET_STATE, /* "up" or "down" */
    SET_SPEED, /* in Gb/s */
    SET_MTU,
    SET_LANES,
    SET_TRANSFERS, /* in GT/s */
    SET_DRIVER_VERSION,
    SET_TRUST,
    SET_TRAFFIC_CLASS,
    SET_PFC, /* this and the next two: priorities as in "0,3", or "none" */
    SET_NP_PRIORITIES,
    SET_RP_PRIORITIES,
    SET_DCQCN,
    NIC_SETTINGS = SET_DCQCN + DCQCN_SETTINGS,
};

/* A network interface, an RDMA device's port, or both once they are known to be one. */
struct nic {
    const char *host, *name; /* "" where it is unknown */
    const char *rdma;        /* "mlx5_0", or "mlx5_0/2" for a later port; or NULL */
    const char *label;       /* what findings call it in any case; or NULL */
    const char *instance;    /* in Prometheus; or NULL */
    const char *subject;     /* in the doctor's report; or NULL */
    const char *settings[NIC_SETTINGS];
    GArray *tracks;
    uint16_t places[COUNTERS_MAX]; /* in `tracks`, from 1 */
    uint32_t first_reading, last_reading;
    bool from_metrics, joined;
    bool repeated, clashed; /* two files gave a counter for one reading; with different values */
    size_t index;           /* in `list` */
    unsigned judged, unsettled, suspected; /* a bit for each rule */
};

struct census {
    GPtrArray *list; /* after census_join(), those to judge, in the order of their names */
    GHashTable *by_name;
    size_t changes[CHANGES];
};

/* How often a counter was lower than at the reading before. */
static inline size_t census_falls(const struct census *census)
{
    return census->changes[CHANGE_SANK] + census->changes[CHANGE_RESET];
}

void census_open(struct census *census);
void census_close(struct census *census);

struct nic *census_find(const struct census *census, const char *host, const char *name);

/* Adds it if it is new. With `rdma`, the name is an RDMA device's, and may end in "/PORT". */
struct nic *census_get(struct census *census, const char *host, const char *name, bool rdma);

enum taken {
    TAKEN,
    TAKEN_UNKNOWN,
    TAKEN_NO_NUMBER,
    TAKEN_CLASH, /* another file gave another value for the same reading */
};

/* Takes a counter or a setting, by any of its names. */
enum taken census_take(struct census *census, struct nic *nic, const char *name, const char *value,
                       const struct sample_origin *origin);

/* Takes one of snapshot_lines(). Returns its NIC, or NULL if it is malformed. */
struct nic *census_take_line(struct census *census, const char *host, const char *line,
                             const struct sample_origin *origin);

/* Once all is read: makes one NIC of an interface and its RDMA device, and finds the bonds. */
void census_join(struct census *census);

/* Adds it if it is new, which may move the others. */
struct track *nic_track(struct nic *nic, const struct counter *counter);

#define EACH_TRACK(item, nic) EACH_OF (struct track, item, (nic)->tracks)

#define EACH_NIC(item, list) EACH_IN (struct nic, item, list)

/* Whether its counters began again from 0 between two readings. */
bool nic_was_reset(const struct nic *nic);

/* "gpu017 eth3". `by_rdma` prefers the RDMA device's name to the interface's. */
const char *nic_text(const struct nic *nic, bool by_rdma);

/* nic_settings.c */
bool setting_is_known(const char *name);
bool setting_take(struct nic *nic, const char *name, const char *value);
const char *setting_noun(enum nic_setting setting);

static inline bool name_is_known(const char *name)
{
    return counter_named(name) || setting_is_known(name);
}

/* 0 if it is unknown. */
double nic_number(const struct nic *nic, enum nic_setting setting);

/* A bit for each priority that the setting lists. */
unsigned nic_priorities(const struct nic *nic, enum nic_setting setting);
