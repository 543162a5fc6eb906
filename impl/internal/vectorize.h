// Internal.
#pragma once

// Compiles a function's plain loops for wider vectors too. The loader picks what the CPU has.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define RANKCHECK_VECTORIZE __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define RANKCHECK_VECTORIZE
#endif
