// NonZero on the CPU.
#include "copy/runs.h"
#include "core/strided.h"
#include "cpu/kernel_registry.h"
#include "select/marks.h"

namespace kernelry::select {
namespace {

// Those along one axis lie `pitch` after those along the one before.
void write_coordinates(const Shape& shape, std::span<const int64_t> places, int64_t* y, int64_t pitch) {
  const int64_t last = std::ssize(shape) - 1;
  const int64_t count = std::ssize(places);
  int64_t* columns = y + last * pitch;
  for (int64_t first = 0, end = 0; first < count; first = end) {
    const Shape position = position_at(shape, places[first]);
    const int64_t row = places[first] - position.back();
    for (const int64_t next = row + shape.back(); end < count && places[end] < next; ++end)
      columns[end] = places[end] - row;
    for (int64_t axis = 0; axis < last; ++axis) copy::fill_run(y + axis * pitch + first, end - first, position[axis]);
  }
}

class NonZeroKernel final : public CpuKernel {
 public:
  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const Shape& shape = inputs[0].shape;
    const Marks marks(inputs[0], shape.count(), context);
    write_count(outputs, marks.total());
    if (shape.rank() == 0) return;
    marks.for_each_batch(context, [&](int64_t rank, std::span<const int64_t> places) {
      write_coordinates(shape, places, static_cast<int64_t*>(outputs[0].data) + rank, marks.total());
    });
  }
};

const cpu::BuiltinKernel kNonZero("nonzero", [](const CpuKernelInfo&) { return std::make_unique<NonZeroKernel>(); });

}  // namespace
}  // namespace kernelry::select
