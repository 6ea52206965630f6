// The gather family on the CPU: one copy of bytes for each index.
#include "core/arithmetic.h"
#include "core/copy_bytes.h"
#include "core/fault.h"
#include "core/text.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "gather/problem.h"

namespace kernelry::gather {
namespace {

class GatherKernel final : public CpuKernel {
 public:
  explicit GatherKernel(const CpuKernelInfo& info)
      : p_(Problem::from_value(info.derived["problem"])),
        row_bytes_(p_.inner * static_cast<int64_t>(size_of(info.outputs[0].dtype))),
        // Some 64 KiB, counting a cache line for each index.
        task_rows_(ceil_div(1 << 16, row_bytes_ + 64)) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t rows = p_.outer * p_.count;
    for_each_range(context, rows, task_rows_, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        const int64_t source = row_of(inputs[1], row / p_.count, p_.batched ? row : row % p_.count);
        copy_bytes(static_cast<char*>(outputs[0].data) + row * row_bytes_,
                   static_cast<const char*>(inputs[0].data) + source * row_bytes_, row_bytes_);
      }
    });
  }

 private:
  int64_t row_of(const View& indices, int64_t outer, int64_t tuple) const {
    int64_t row = outer;
    int64_t place = tuple * std::ssize(p_.sizes);
    for (const int64_t size : p_.sizes) {
      const int64_t index = indices.dtype == DType::int64 ? static_cast<const int64_t*>(indices.data)[place]
                                                          : static_cast<const int32_t*>(indices.data)[place];
      if (index < -size || index >= size) fail("{}", fault_text(p_.fault, index));
      row = row * size + (index < 0 ? index + size : index);
      ++place;
    }
    return row;
  }

  Problem p_;
  int64_t row_bytes_;
  int64_t task_rows_;
};

const cpu::BuiltinKernel kGather("gather",
                                 [](const CpuKernelInfo& info) { return std::make_unique<GatherKernel>(info); });

}  // namespace
}  // namespace kernelry::gather
