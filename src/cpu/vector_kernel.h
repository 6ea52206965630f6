// Registers a kernel that is compiled once for each instruction set.
#pragma once

#include "cpu/isa.h"
#include "cpu/kernel_registry.h"

// `factory` is in each kernelry::HWY_NAMESPACE. Use it once in a file, under `#if HWY_ONCE`, outside any namespace.
#define KERNELRY_VECTOR_KERNEL(name, factory)                            \
  namespace kernelry {                                                   \
  namespace {                                                            \
  HWY_EXPORT(factory);                                                   \
  const cpu::BuiltinKernel kKernel(name, [](const CpuKernelInfo& info) { \
    return cpu::for_target(HWY_DISPATCH_TABLE(factory), info.isa)(info); \
  });                                                                    \
  }                                                                      \
  }
