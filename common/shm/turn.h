/* Under anytest-solo, the primary's thread takes the stages' turns of virtual time itself. */
#pragma once

#include "common/shm/control.h"

/* To wake a thread costs far more than most turns do. Named cores are there to be used, though. */
static inline bool turns_are_taken_here(const struct control *control)
{
    return control->slots[1].pid == control->primary_pid && !control->core_count;
}

/* Runs the window granted to that slot. After false, the stage's own thread must be woken. */
bool turn_take_here(uint32_t index);
