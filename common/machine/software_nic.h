#pragma once

#include <stdbool.h>
#include <string.h>

/* Soft-RoCE and Soft-iWARP, by their devices' usual names. They send within the post call. */
static inline bool nic_is_software(const char *device)
{
    return !strncmp(device, "rxe", 3) || !strncmp(device, "siw", 3);
}
