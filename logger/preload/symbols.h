/* Finds the functions that this library stands in front of. */
#pragma once

#define EXPORTED __attribute__((visibility("default")))

/* In the first library after ours that has it, even one loaded with RTLD_LOCAL; or NULL. */
void *symbol_find(const char *name);

/* The same, and keeps that library loaded for good. */
void *symbol_hold(const char *name);

#define REAL(function)                                                                             \
    ({                                                                                             \
        static void *_Atomic known_;                                                               \
        void *address_ = known_;                                                                   \
                                                                                                   \
        if (!address_)                                                                             \
            known_ = address_ = symbol_hold(#function);                                            \
        (__typeof__(&(function)))address_;                                                         \
    })
