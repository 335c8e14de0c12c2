/* A port that drops every frame and receives none, for measuring the tester itself. */
#include "primary/ports/port.h"

static int create(struct port *port, struct error *err)
{
    return port_create_virtual(port, "net_null", "no-rx=1", err);
}

const struct port_ops port_ops_null = { .create = create };
