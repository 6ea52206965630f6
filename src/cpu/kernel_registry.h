// The CPU kernels that variants can name.
#pragma once

#include "kernelry/cpu_kernel.h"

namespace kernelry::cpu {

// A family defines one of these at namespace scope for each of its kernels.
struct BuiltinKernel {
  BuiltinKernel(std::string_view name, CpuKernelFactory factory) { register_cpu_kernel(name, std::move(factory)); }
};

std::unique_ptr<CpuKernel> make_kernel(const std::string& name, const CpuKernelInfo& info);

}  // namespace kernelry::cpu
