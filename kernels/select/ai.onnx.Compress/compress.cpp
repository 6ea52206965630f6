// Compress on the CPU.
#include "core/strided.h"
#include "cpu/kernel_registry.h"
#include "select/marks.h"

namespace kernelry::select {
namespace {

class CompressKernel final : public CpuKernel {
 public:
  explicit CompressKernel(const CpuKernelInfo& info)
      : slices_(Slices::from_value(info.derived["slices"])), most_(info.derived["most"].as_int()) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const View& x = inputs[0];
    const Marks marks(inputs[1], most_, context);
    write_count(outputs, marks.total());
    if (slices_.outer == 1 && slices_.inner == 1) {
      return marks.for_each_batch(context, [&](int64_t rank, std::span<const int64_t> places) {
        take_rows(x.dtype, x.data, places, 1, advance(outputs[0].data, rank, x.dtype));
      });
    }
    std::vector<int64_t> all(marks.total());
    marks.for_each_batch(
        context, [&](int64_t rank, std::span<const int64_t> places) { std::ranges::copy(places, all.data() + rank); });
    slices_.take(x, all, outputs[0].data, context);
  }

 private:
  Slices slices_;
  int64_t most_;
};

const cpu::BuiltinKernel kCompress("compress",
                                   [](const CpuKernelInfo& info) { return std::make_unique<CompressKernel>(info); });

}  // namespace
}  // namespace kernelry::select
