#pragma once

/*
 * Returns the pointer, and hides how it was computed. In a long loop body GCC would work out the
 * address of an array's row anew from its index at nearly every use.
 */
static inline void *opaque(void *pointer)
{
    __asm__("" : "+r"(pointer));
    return pointer;
}
