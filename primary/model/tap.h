/* `model.tap.`: writes what passes NICs' links to pcap files, over all trials of a pipeline. */
#pragma once

#include "common/config/model.h"
#include "common/config/testbed.h"
#include "common/util/error.h"
#include "primary/model/packet.h"

/* All zero is closed. */
struct model_taps {
    struct pcap_dumper *files[HOST_NICS_MAX];
    uint32_t snap_bytes;
};

/* Opens the files that `conf` names and that are not open yet. */
int model_taps_open(struct model_taps *taps, const struct tap_conf *conf,
                    const struct nic_conf *nics, struct error *err);

/* A fabric_tap, whose owner is the struct model_taps. */
void model_taps_write(void *owner, uint32_t nic, const struct packet *packet, bool sent,
                      uint64_t time_ps);

int model_taps_flush(struct model_taps *taps, struct error *err);
void model_taps_close(struct model_taps *taps);
