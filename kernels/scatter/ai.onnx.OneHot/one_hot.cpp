// oneHotProblem(tensors, depth, axis, fromBack), and OneHot on the CPU. The output is [outer, depth, inner].
#include <cmath>

#include "copy/runs.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::scatter {
namespace {

Value one_hot_problem(const jinja::Arguments& a) {
  const Layout indices = layout_of(a[0]["indices"]);
  if (a[0]["values"]["shape"].as_shape().count() != 2)
    refuse("values is {}, but must be two numbers", to_json(a[0]["values"]["shape"]));
  const double given = a[1].as_list().size() == 1 ? a[1].as_list()[0].as_real() : -1;
  if (!(given >= 0 && given < 0x1p53)) refuse("depth is {}, but must be one size", to_json(a[1]));
  const auto depth = static_cast<int64_t>(given);
  const int64_t rank = std::ssize(indices.shape);
  const int64_t axis = a[2].as_int() + (a[2].as_int() < 0 ? rank + 1 : 0);
  if (axis < 0 || axis > rank)
    refuse("indices is {}, so the output has no axis {}", to_string(indices.shape), a[2].as_int());
  const Shape inner = axes_of(indices.shape, axis, rank);
  const Shape output = joined(joined(axes_of(indices.shape, 0, axis), {depth}), inner);
  const bool last = inner.count() == 1;
  const Dict sizes{{"total", output.count()},
                   {"columns", last ? depth : inner.count()},
                   {"depth", depth},
                   {"inner", inner.count()},
                   {"wrap", a[3].truthy() && !is_unsigned(indices.dtype) ? depth : 0}};
  return Dict{{"sizes", sizes}, {"last", last}, {"outputShape", output}};
}

const ManifestFunction kOneHotProblem("oneHotProblem", one_hot_problem);

class OneHotKernel final : public CpuKernel {
 public:
  explicit OneHotKernel(const CpuKernelInfo& info)
      : depth_(info.derived["problem"]["sizes"]["depth"].as_int()),
        inner_(info.derived["problem"]["sizes"]["inner"].as_int()),
        wrap_(info.derived["problem"]["sizes"]["wrap"].as_int()),
        dtype_(info.inputs[0].value_or(Layout()).dtype),
        converter_(dtype_, is_float(dtype_) ? DType::float64 : DType::int64, info.isa) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    visit_bits(outputs[0].dtype, [&]<class T>(T) {
      const T* values = static_cast<const T*>(inputs[2].data);
      T* y = static_cast<T*>(outputs[0].data);
      // The marks of a short slice are set while it is still in the cache.
      const bool at_once = depth_ * inner_ <= copy::kTaskElements;
      const int64_t piece =
          at_once ? std::max<int64_t>(copy::kTaskElements / 4 / (depth_ * inner_), 1) * inner_ : 4 * kRun;
      for_each_piece(context, at_once ? 0 : outputs[0].shape.count(), copy::kTaskElements,
                     [&](int64_t first, int64_t count) { copy::fill_run(y + first, count, values[0]); });
      for_each_piece(context, inputs[0].shape.count(), piece, [&](int64_t first, int64_t count) {
        if (at_once) copy::fill_run(y + first * depth_, count * depth_, values[0]);
        std::array<int64_t, kRun> places;
        for (const int64_t end = first + count; first < end; first += kRun) {
          const int64_t marks = find_marks(inputs[0].data, first, std::min(kRun, end - first), places.data());
          for (int64_t i = 0; i < marks; ++i) y[places[i]] = values[1];
        }
      });
    });
  }

 private:
  static constexpr int64_t kRun = 256;

  // Gives the number of those that are in range.
  int64_t find_marks(const void* indices, int64_t first, int64_t count, int64_t* places) const {
    std::array<double, kRun> reals;
    converter_.widen(indices, first, 1, count, is_float(dtype_) ? static_cast<void*>(reals.data()) : places);
    for (int64_t i = 0; i < count && is_float(dtype_); ++i)
      places[i] = std::fabs(reals[i]) < 0x1p62 ? static_cast<int64_t>(reals[i]) : depth_;
    int64_t marks = 0;
    int64_t slice = first / inner_ * inner_ * depth_;
    for (int64_t i = 0, column = first % inner_; i < count; ++i) {
      const int64_t index = places[i] + (places[i] < 0 ? wrap_ : 0);
      if (index >= 0 && index < depth_) places[marks++] = slice + index * inner_ + column;
      if (++column < inner_) continue;
      column = 0;
      slice += inner_ * depth_;
    }
    return marks;
  }

  int64_t depth_;
  int64_t inner_;
  int64_t wrap_;  // what is added to a negative index
  DType dtype_;   // of the indices
  cpu::Converter converter_;
};

const cpu::BuiltinKernel kOneHot("one_hot",
                                 [](const CpuKernelInfo& info) { return std::make_unique<OneHotKernel>(info); });

}  // namespace
}  // namespace kernelry::scatter
