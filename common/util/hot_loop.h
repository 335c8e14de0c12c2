/* HOT_LOOP compiles a static function for each width of vectors; the loader chooses among them. */
#pragma once

#ifdef __x86_64__
#define HOT_LOOP __attribute__((target_clones("avx2", "default")))
#else
#define HOT_LOOP __attribute__((noinline))
#endif
