#include "cpu/kernel_registry.h"

#include <map>
#include <set>

#include "core/mutex.h"
#include "core/text.h"

namespace kernelry {
namespace {

struct Registry {
  Mutex mutex;
  std::map<std::string, CpuKernelFactory> factories;
  std::set<std::string> builtin;  // written only while the library loads
};

Registry& registry() {
  static Registry instance;
  return instance;
}

CpuKernelFactory find_factory(const std::string& name) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().factories.find(name);
  if (found == registry().factories.end()) fail("no CPU kernel is registered as '{}'", name);
  return found->second;
}

}  // namespace

void register_cpu_kernel(std::string_view name, CpuKernelFactory factory) {
  if (!factory) fail("the factory for the CPU kernel '{}' is empty", name);
  const std::scoped_lock lock(registry().mutex);
  if (!registry().factories.emplace(name, std::move(factory)).second) {
    fail("a CPU kernel is registered as '{}' already", name);
  }
}

cpu::BuiltinKernel::BuiltinKernel(std::string_view name, CpuKernelFactory factory) {
  register_cpu_kernel(name, std::move(factory));
  registry().builtin.emplace(name);
}

bool cpu::is_builtin_kernel(const std::string& name) { return registry().builtin.contains(name); }

std::unique_ptr<CpuKernel> cpu::make_kernel(const std::string& name, const CpuKernelInfo& info) {
  std::unique_ptr<CpuKernel> kernel = find_factory(name)(info);
  if (!kernel) fail("the factory of the CPU kernel '{}' returned none", name);
  return kernel;
}

}  // namespace kernelry
