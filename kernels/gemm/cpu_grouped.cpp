// A grouped product on the CPU. The slots are sorted by group; each group's rows of A are gathered, go through the
// family's kernel for that many rows, and are scattered. A group that no token picks is never read.
#include <cstring>
#include <map>
#include <numeric>

#include "core/fault.h"
#include "core/host_buffer.h"
#include "core/json.h"
#include "core/mutex.h"
#include "core/strided.h"
#include "cpu/kernel_registry.h"
#include "gemm/cpu_blocking.h"
#include "gemm/grouped.h"
#include "gemm/nbits.h"

namespace kernelry::gemm {
namespace {

// Keeps the packed copies of the groups apart.
class GroupContext final : public CpuContext {
 public:
  GroupContext(CpuContext& outer, int64_t group) : outer_(&outer), group_(group) {}

  void* scratch(size_t bytes) override { return outer_->scratch(bytes); }

  const void* packed(size_t input, std::string_view key, size_t bytes,
                     const std::function<void(void*)>& fill) override {
    return outer_->packed(input, formatted("{} group {}", key, group_), bytes, fill);
  }

 private:
  void run_tasks(size_t count, void (*task)(const void*, size_t), const void* state) override {
    outer_->parallel_for(count, [&](size_t i) { task(state, i); });
  }

  CpuContext* outer_;
  int64_t group_;
};

class GroupedGemm final : public CpuKernel {
  static constexpr int64_t kMaxRows = 512;  // of one product
  static constexpr int64_t kFewRows = 8;    // which stream the weights

  // Slots of one group.
  struct Share {
    int64_t group;
    std::span<const int64_t> slots;
  };

 public:
  explicit GroupedGemm(const CpuKernelInfo& info)
      : info_(info),
        p_(Problem::from_value(info.derived["problem"])),
        g_(Groups::from_value(info.derived["problem"])),
        quantized_(info.derived["problem"]["bits"].is_defined()) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    std::vector<int64_t> order(g_.slots());
    const std::vector<Share> shares = sort_slots(inputs[g_.indices_port], order);
    // With enough of them each takes one thread, and no thread waits for another until the end.
    if (std::ssize(shares) >= int64_t{4} * info_.threads) {
      return context.parallel_for(shares.size(),
                                  [&](size_t i) { multiply(shares[i], 1, inputs, outputs[0], context); });
    }
    for (const Share& share : shares) multiply(share, info_.threads, inputs, outputs[0], context);
  }

 private:
  int64_t group_at(const View& indices, int64_t slot) const {
    const int64_t group = indices.dtype == DType::int64 ? static_cast<const int64_t*>(indices.data)[slot]
                                                        : static_cast<const int32_t*>(indices.data)[slot];
    if (group < 0 || group >= g_.groups) fail("{}", fault_text(g_.fault, group));
    return group;
  }

  std::vector<Share> sort_slots(const View& indices, std::vector<int64_t>& order) const {
    std::vector<int64_t> starts(g_.groups + 1);
    for (int64_t slot = 0; slot < g_.slots(); ++slot) ++starts[group_at(indices, slot)];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (int64_t slot = g_.slots(); slot-- > 0;) order[--starts[group_at(indices, slot)]] = slot;
    std::vector<Share> shares;
    for (int64_t group = 0; group < g_.groups; ++group) {
      const int64_t count = starts[group + 1] - starts[group];
      for (int64_t part = 0, parts = ceil_div(count, kMaxRows); part < parts; ++part) {
        const Range rows = part_of(count, 1, parts, part);
        shares.push_back({group, std::span(order).subspan(starts[group] + rows.first, rows.count)});
      }
    }
    return shares;
  }

  const CpuKernel& kernel_for(int64_t rows, int threads) const {
    const std::scoped_lock lock(mutex_);
    std::unique_ptr<CpuKernel>& kernel = kernels_[2 * rows + (threads > 1 ? 1 : 0)];
    if (kernel) return *kernel;
    const bool few = rows <= kFewRows || p_.k == 0;
    const bool bytes = p_.k > 0 && info_.derived["problem"]["accuracyLevel"] == 4;
    const char* streaming = quantized_ ? "gemm.nbits_stream" : "gemm.stream";
    CpuKernelInfo own = info_;
    own.derived = merged(info_.derived, Dict{{"problem", Dict{{"m", rows}}}, {"fewRows", few}});
    own.outputs = {Layout(p_.dtype, {rows, p_.n})};
    own.threads = threads;
    kernel = cpu::make_kernel(bytes ? "gemm.nbits_int8" : (few ? streaming : "gemm.packed"), own);
    return *kernel;
  }

  void multiply(const Share& share, int threads, std::span<const View> inputs, const MutableView& output,
                CpuContext& context) const {
    const int64_t rows = std::ssize(share.slots);
    const HostBuffer a(bytes_of(p_.dtype, rows * p_.k + 1));
    const HostBuffer y(bytes_of(p_.dtype, rows * p_.n));
    for (int64_t i = 0; i < rows && p_.k > 0; ++i) {
      std::memcpy(advance(a.data(), i * p_.k, p_.dtype),
                  advance(inputs[0].data, share.slots[i] / g_.picks * p_.k, p_.dtype), bytes_of(p_.dtype, p_.k));
    }

    std::array<View, NBitsProblem::kBias + 1> views{View(a.data(), Layout(p_.dtype, {rows, p_.k}))};
    for (size_t port = 1; port < inputs.size(); ++port) {
      const View& all = inputs[port];
      if (port == g_.indices_port || all.data == nullptr) continue;
      const Layout own(all.dtype, axes_of(all.shape, 1, all.shape.rank()));
      views.at(port == g_.bias_port && !quantized_ ? 2 : port) =
          View(advance(all.data, share.group * own.shape.count(), all.dtype), own);
    }
    const MutableView results(y.data(), Layout(p_.dtype, {rows, p_.n}));
    GroupContext own(context, share.group);
    kernel_for(rows, threads).execute(views, {&results, 1}, own);

    for (int64_t i = 0; i < rows; ++i) {
      std::memcpy(advance(output.data, share.slots[i] * p_.n, p_.dtype), advance(y.data(), i * p_.n, p_.dtype),
                  bytes_of(p_.dtype, p_.n));
    }
  }

  CpuKernelInfo info_;
  Problem p_;
  Groups g_;
  bool quantized_;
  mutable Mutex mutex_;
  mutable std::map<int64_t, std::unique_ptr<CpuKernel>> kernels_;  // by the rows, and whether threads share them
};

const cpu::BuiltinKernel kGroupedGemm("gemm.grouped",
                                      [](const CpuKernelInfo& info) { return std::make_unique<GroupedGemm>(info); });

}  // namespace
}  // namespace kernelry::gemm
