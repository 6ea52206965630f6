#include "cpu/backend.h"

#include <fstream>

#include "core/copy.h"
#include "core/storage.h"
#include "core/strided.h"
#include "cpu/executor.h"
#include "cpu/isa.h"

namespace kernelry::cpu {
namespace {

constexpr int kMaxThreads = 1024;

int thread_count(int asked) {
  if (asked < 0 || asked > kMaxThreads)
    fail("threads is {}, but must be 1 to {}, or 0 for all CPUs", asked, kMaxThreads);
  return asked == 0 ? available_cpus() : asked;
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("model name") && line.find(": ") != std::string::npos) return line.substr(line.find(": ") + 2);
  }
  return "CPU";
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const DeviceOptions& options)
      : pool_(thread_count(options.threads)),
        isa_(target_named(options.isa)),
        info_(Dict{{"kind", "cpu"},
                   {"name", processor_name()},
                   {"threads", pool_.threads()},
                   {"isa", hwy::TargetName(isa_)}}) {}

  const Value& info() const override { return info_; }
  void synchronize() override {}
  bool reaches(const Tensor& tensor) const override { return tensor.on_host(); }
  Layout layout_for(const Layout& host) const override { return host; }

  Tensor upload(const View& host) override {
    const View ordered = in_compact_order(host);
    const auto storage = std::make_shared<HostStorage>(bytes_of(host.dtype, ordered.shape.count()), true);
    copy_elements(ordered, host.dtype, storage->data());
    return {storage, compact_layout(host)};
  }

  Tensor allocate(const Layout& dense) override { return host_tensor(dense); }

  std::vector<Tensor> download(std::span<const Tensor> tensors, Recycler& /*memory*/) override {
    std::vector<Tensor> dense;
    for (const Tensor& tensor : tensors)
      dense.push_back(tensor.layout().is_dense() ? tensor : dense_copy(tensor.view()));
    return dense;
  }

  void copy(const Tensor& from, const Tensor& to) override {
    from.read(writable(to));
    host_storage(to)->forget_packed();
  }

  std::unique_ptr<Executable> prepare(const Request& request, const Choice& choice) override {
    return make_executable(request, choice, pool_, isa_);
  }

 private:
  ThreadPool pool_;
  int64_t isa_;
  Value info_;
};

}  // namespace

std::shared_ptr<Backend> open_backend(const DeviceOptions& options) { return std::make_shared<CpuBackend>(options); }

}  // namespace kernelry::cpu
