/* The flow rules that bring a trial's frames, and no others, to its lanes' queues. */
#pragma once

#include "common/shm/control.h"

struct steering {
    uint32_t rule_count;
    bool by_qp;
    bool qp_refused; /* once, and so for good */
};

/* Replaces the port's rules with those of the plan in `control`. After a failure there are none. */
int steering_install(struct steering *steering, const struct control *control, uint32_t port,
                     struct error *err);

void steering_remove(struct steering *steering, uint16_t port_id);
