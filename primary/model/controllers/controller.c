#include "primary/model/controllers/controller.h"

/* In the order of the setting that chooses one: model.congestion_control, false and then true. */
#define CONTROLLER_TABLE(X) X(none) X(dcqcn)

#define X(name) extern const struct controller_ops controller_##name;
CONTROLLER_TABLE(X)
#undef X

/* It always sends at line rate. */
const struct controller_ops controller_none = { .state_bytes = sizeof(struct controller) };

const struct controller_ops *controller_choose(const struct model_conf *conf)
{
#define X(name) &controller_##name,
    static const struct controller_ops *const controllers[] = { CONTROLLER_TABLE(X) };
#undef X

    return controllers[conf->congestion_control];
}
