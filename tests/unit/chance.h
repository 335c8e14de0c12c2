/* Random draws for made-up inputs. */
#pragma once

#include <math.h>
#include <stdlib.h>

#include "common/util/random.h"

static unsigned pick_seed;

static inline unsigned pick(unsigned choices)
{
    return (unsigned)rand_r(&pick_seed) % choices;
}

static inline double normal(struct random *random)
{
    return sqrt(-2 * log(1 - random_unit(random))) * cos(2 * M_PI * random_unit(random));
}
