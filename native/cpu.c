/* Which path this processor, and its operating system, can run. */
#include "common.h"

#ifdef __x86_64__
#include <cpuid.h>

/* Older compilers' __builtin_cpu_supports does not know this one. */
static int has_vaes(void) {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (ecx & bit_VAES);
}

int hr_best_path(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("aes")) return HR_PORTABLE;
    if (!__builtin_cpu_supports("fma")) return HR_PORTABLE;
    if (!has_vaes()) return HR_AVX2;
    int has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                     __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512ifma") &&
                     __builtin_cpu_supports("avx512bw");
    return has_avx512 ? HR_AVX512 : HR_VAES;
}
#else
int hr_best_path(void) { return HR_PORTABLE; }
#endif
