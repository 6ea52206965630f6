// Trilu on the CPU, which needs no comparison for each element.
#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "core/copy_bytes.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"

namespace kernelry::map {
namespace {

class TriangleKernel final : public CpuKernel {
 public:
  explicit TriangleKernel(const CpuKernelInfo& info)
      : upper_(info.attrs["upper"].truthy()), diagonal_(info.derived["diagonal"].as_int()) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    constexpr int64_t kTaskBytes = 1 << 17;
    const Shape& shape = inputs[0].shape;
    const int64_t columns = shape.back();
    const int64_t height = shape[shape.rank() - 2];
    const int64_t rows = shape.count() / columns;
    const auto size = static_cast<int64_t>(size_of(inputs[0].dtype));
    const int64_t task_rows = ceil_div(kTaskBytes, columns * size);
    for_each_range(context, rows, task_rows, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        const char* from = static_cast<const char*>(inputs[0].data) + row * columns * size;
        char* to = static_cast<char*>(outputs[0].data) + row * columns * size;
        const int64_t left = std::clamp<int64_t>(row % height + diagonal_ + (upper_ ? 0 : 1), 0, columns) * size;
        const int64_t right = columns * size - left;
        copy_bytes(upper_ ? to + left : to, upper_ ? from + left : from, upper_ ? right : left);
        std::memset(upper_ ? to : to + left, 0, upper_ ? left : right);
      }
    });
  }

 private:
  bool upper_;
  int64_t diagonal_;
};

const cpu::BuiltinKernel kTriangle("triangle",
                                   [](const CpuKernelInfo& info) { return std::make_unique<TriangleKernel>(info); });

}  // namespace
}  // namespace kernelry::map
