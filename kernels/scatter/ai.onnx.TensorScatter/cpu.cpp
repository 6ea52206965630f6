// TensorScatter on the CPU: one copy of bytes for each head's rows, or two where they wrap around.
#include "core/arithmetic.h"
#include "core/copy_bytes.h"
#include "core/fault.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "scatter/ai.onnx.TensorScatter/problem.h"

namespace kernelry::scatter {
namespace {

class ScatterKernel final : public CpuKernel {
 public:
  explicit ScatterKernel(const CpuKernelInfo& info)
      : p_(Problem::from_value(info.derived["problem"])),
        row_bytes_(p_.inner * static_cast<int64_t>(size_of(info.outputs[0].dtype))),
        task_heads_(ceil_div(1 << 16, p_.count * row_bytes_ + 64)) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    if (p_.count == 0) return;
    const auto* starts = static_cast<const int64_t*>(inputs[2].data);
    for (int64_t i = 0; starts != nullptr && i < p_.batch; ++i) {
      if (starts[i] < 0 || (!p_.circular && starts[i] > p_.capacity - p_.count))
        fail("{}", fault_text(p_.fault, starts[i]));
    }
    const int64_t heads = p_.batch * p_.outer;
    for_each_range(context, heads, task_heads_, [&](int64_t first, int64_t end) {
      for (int64_t head = first; head < end; ++head) {
        const int64_t start = starts != nullptr ? starts[head / p_.outer] % p_.capacity : 0;
        const int64_t fitting = std::min(p_.count, p_.capacity - start);
        const char* update = static_cast<const char*>(inputs[1].data) + head * p_.count * row_bytes_;
        char* cache = static_cast<char*>(outputs[0].data) + head * p_.capacity * row_bytes_;
        copy_bytes(cache + start * row_bytes_, update, fitting * row_bytes_);
        copy_bytes(cache, update + fitting * row_bytes_, (p_.count - fitting) * row_bytes_);
      }
    });
  }

 private:
  Problem p_;
  int64_t row_bytes_;
  int64_t task_heads_;
};

const cpu::BuiltinKernel kScatter("scatter",
                                  [](const CpuKernelInfo& info) { return std::make_unique<ScatterKernel>(info); });

}  // namespace
}  // namespace kernelry::scatter
