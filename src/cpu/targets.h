// Which of Highway's targets are built. The build includes this first in every file of the library.
#pragma once

#include <hwy/detect_compiler_arch.h>

// Left out: those that add nothing for floating point, to keep the build quick, and those whose vectors have no
// fixed size, which cannot be held in the arrays of a register tile. Their CPUs run the next target.
#if HWY_ARCH_X86
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSSE3 | (HWY_SSSE3 << 1))
#else
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#endif
