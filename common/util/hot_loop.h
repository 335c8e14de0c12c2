/* HOT_LOOP compiles a static function for each width of vectors; the loader chooses among them. */
#pragma once

#ifdef __x86_64__
#define HOT_LOOP __attribute__((target_clones("avx2", "default")))
#else
#define HOT_LOOP __attribute__((noinline))
#endif

/* Moved as one register where the function is compiled for AVX2. */
typedef unsigned char bytes32 __attribute__((vector_size(32), aligned(1), may_alias));
