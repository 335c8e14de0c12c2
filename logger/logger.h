/* The stage that copies every record ring of a host to its stream. */
#pragma once

#include "common/shm/stage.h"

extern const struct stage_ops logger_stage;
