// EyeLike on the CPU, which needs no comparison for each element.
#include <cstring>

#include "copy/runs.h"
#include "core/arithmetic.h"
#include "core/copy.h"
#include "cpu/kernel_registry.h"

namespace kernelry::map {
namespace {

class EyeKernel final : public CpuKernel {
 public:
  explicit EyeKernel(const CpuKernelInfo& info) : diagonal_(info.derived["diagonal"].as_int()) {
    const DType dtype = info.outputs[0].dtype;
    copy_elements(tensor_of_list({dtype, {1}}, List{1}).view(), dtype, &one_);
  }

  void execute(std::span<const View> /*inputs*/, std::span<const MutableView> outputs,
               CpuContext& context) const override {
    constexpr int64_t kTaskBytes = 1 << 17;
    const int64_t rows = outputs[0].shape[0];
    const int64_t columns = outputs[0].shape[1];
    const auto size = static_cast<int64_t>(size_of(outputs[0].dtype));
    for_each_piece(context, rows, ceil_div(kTaskBytes, columns * size), [&](int64_t first, int64_t count) {
      const int64_t end = first + count;
      char* y = static_cast<char*>(outputs[0].data);
      std::memset(y + first * columns * size, 0, count * columns * size);
      for (int64_t row = std::max(first, -diagonal_); row < std::min(end, columns - diagonal_); ++row)
        std::memcpy(y + (row * columns + row + diagonal_) * size, &one_, size);
    });
  }

 private:
  int64_t diagonal_;
  uint64_t one_ = 0;  // in its first bytes
};

const cpu::BuiltinKernel kEye("eye", [](const CpuKernelInfo& info) { return std::make_unique<EyeKernel>(info); });

}  // namespace
}  // namespace kernelry::map
