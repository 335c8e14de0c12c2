/*
 * A port's addresses on the fabric: the probe that they are free, and after it, on a port that the
 * kernel shares, a thread that answers for them and listens for a rival.
 */
#pragma once

#include "primary/ports/port.h"

/* Fails if the host itself has one of the addresses. A close is due even then. */
int neighbours_open(const struct port *port, struct neighbours **neighbours, struct error *err);

void neighbours_close(struct neighbours *neighbours);

/*
 * Sends at most one frame and reads what has come. True once it has listened long enough, and a PCI
 * port has then announced its addresses.
 */
bool neighbours_probe(struct neighbours *neighbours, uint64_t now_ns);

void neighbours_answer(struct neighbours *neighbours);

/* These two take NULL. Fails once an address is seen in use; none is answered for after that. */
int neighbours_check(const struct neighbours *neighbours, struct error *err);
uint64_t neighbours_answered(const struct neighbours *neighbours);
