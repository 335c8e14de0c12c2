/* What a NIC's DCQCN settings mean for the device parameters. Pure. */
#pragma once

#include <jansson.h>

/*
 * {key: {configured, unit, setting, slack}} for the parameters that these settings govern. `slack`
 * is the share by which a declared figure may differ and still be the same one, rounded.
 */
json_t *configured_parameters(const json_t *settings);
