/* From suspects to a diagnosis: a draft testbed of a few hosts, and the command that runs it. */
#pragma once

#include "common/config/testbed.h"
#include "common/util/error.h"

#define HANDOVER_FILE "suspects.cfg"
#define HANDOVER_NICS_MAX 8

/* Only `host` and `device` are needed. What is NULL or unset, the draft marks CHECK. */
struct handover_nic {
    const char *host, *device; /* any text; the draft makes names of them */
    uint32_t port;             /* 0 is 1 */
    struct roce_ip address;
    const char *pci;              /* "0000:3b:00.0" */
    const char *launcher, *login; /* NULL: ssh, to the host's name */
    const char *remark;           /* why it is there */
    bool suspect;                 /* or else a healthy peer */
};

struct fleet_conf;

struct handover {
    const char *command; /* "scan" or "triage" */
    /* The testbed that gives link, limits and launch, from the folder; NULL: they are guessed. */
    const char *base;
    const struct fleet_conf *simulated; /* the fleet that was scanned; NULL: a real one */
    uint64_t link_bps;                  /* 0: the base's, or a guess */
    const char *symptom;                /* for --symptom, or NULL */
    /*
     * The worst suspect first, and some healthy peers. The first peer becomes the tester, whose
     * host should hold no suspect. Suspects past HANDOVER_NICS_MAX are only named in a comment.
     */
    const struct handover_nic *nics;
    size_t nic_count;
};

/* Writes FOLDER/suspects.cfg, which loads as it is. Returns the command, in the arena, or NULL. */
const char *handover_write(const struct handover *handover, const char *folder, struct error *err);
