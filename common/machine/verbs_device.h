/* Opens an RDMA device by name. Inline, since the common library builds without rdma-core. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <infiniband/verbs.h>

#include "common/util/error.h"

static inline void verbs_device_report_missing(struct ibv_device **devices, const char *name,
                                               struct error *err)
{
    g_autoptr(GString) names = g_string_new(NULL);

    for (size_t i = 0; devices && devices[i]; i++)
        g_string_append_printf(names, "%s%s", i ? ", " : "", ibv_get_device_name(devices[i]));
    if (names->len)
        error_format(err,
                     "no RDMA device \"%s\"; libibverbs lists only %s. Check the name, and install "
                     "ibverbs-providers",
                     name, names->str);
    else
        error_format(err,
                     "no RDMA device \"%s\", nor any other; load the NIC's driver and "
                     "ib_uverbs, and install ibverbs-providers",
                     name);
}

/* NULL, with `err` set, if it cannot. The caller closes it with ibv_close_device(). */
static inline struct ibv_context *verbs_device_open(const char *name, struct error *err)
{
    struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;
    struct ibv_context *context = NULL;

    while (device && *device && strcmp(ibv_get_device_name(*device), name) != 0)
        device++;
    if (!device || !*device)
        verbs_device_report_missing(devices, name, err);
    else if (!(context = ibv_open_device(*device)))
        error_format(err, "cannot open %s: %s; %s", name, strerror(errno),
                     errno == ENOMEM ? "raise `ulimit -l`" : "check access to /dev/infiniband");
    if (devices)
        ibv_free_device_list(devices);
    return context;
}
