// The CPU kernels that variants can name.
#pragma once

#include "kernelry/cpu_kernel.h"

namespace kernelry::cpu {

// A family defines one of these at namespace scope for each of its kernels.
struct BuiltinKernel {
  BuiltinKernel(std::string_view name, CpuKernelFactory factory);
};

// A factory of Kernel<double> for a float64 output, and else of Kernel<float>.
template <template <class> class Kernel>
std::unique_ptr<CpuKernel> make_for_real(const CpuKernelInfo& info) {
  if (info.outputs[0].dtype == DType::float64) return std::make_unique<Kernel<double>>(info);
  return std::make_unique<Kernel<float>>(info);
}

bool is_builtin_kernel(const std::string& name);

std::unique_ptr<CpuKernel> make_kernel(const std::string& name, const CpuKernelInfo& info);

}  // namespace kernelry::cpu
