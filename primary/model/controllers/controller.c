#include "primary/model/controllers/controller.h"

extern const struct controller_ops controller_connectx, controller_sigcomm15, controller_ns3,
    controller_rtt, controller_window;

/* It always sends at line rate. */
static const struct controller_ops controller_none = { .state_bytes = sizeof(struct controller) };

const struct controller_ops *controller_choose(const struct model_conf *conf,
                                               const struct rp_params *params)
{
    static const struct controller_ops *const variants[] = {
        [DCQCN_CONNECTX] = &controller_connectx,
        [DCQCN_SIGCOMM15] = &controller_sigcomm15,
        [DCQCN_NS3] = &controller_ns3,
    };
    const struct controller_ops *const controllers[] = {
        [CONTROLLER_DCQCN] = variants[conf->dcqcn],
        [CONTROLLER_RTT] = &controller_rtt,
        [CONTROLLER_WINDOW] = &controller_window,
        [CONTROLLER_NONE] = &controller_none,
    };

    return controllers[conf->congestion_control ? params->controller : CONTROLLER_NONE];
}
