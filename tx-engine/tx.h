/* The sending stage of one lane. */
#pragma once

#include "common/shm/stage.h"

extern const struct stage_ops tx_stage;
