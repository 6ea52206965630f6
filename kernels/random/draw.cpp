// DrawClasses on the CPU. Lanes are summed side by side, which takes vectors, and a draw walks only one of them.
#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "core/arithmetic.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"

namespace kernelry::draw {
namespace {

constexpr int64_t kLaneCount = 256;
constexpr int64_t kTaskWork = 1 << 15;

class DrawKernel final : public CpuKernel {
 public:
  explicit DrawKernel(const CpuKernelInfo& info)
      : rows_(info.outputs[0].shape[0]),
        draws_(info.outputs[0].shape[1]),
        classes_(info.inputs[0].value_or(Layout()).shape[1]),
        lanes_(std::min(classes_, kLaneCount)) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t task_rows = ceil_div(kTaskWork, classes_ + 16 * draws_);
    for_each_range(context, rows_, task_rows, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; ++row) {
        draw(static_cast<const float*>(inputs[0].data) + row * classes_,
             static_cast<const float*>(inputs[1].data) + row * draws_ * 2,
             static_cast<int32_t*>(outputs[0].data) + row * draws_);
      }
    });
  }

 private:
  using Sums = std::array<float, kLaneCount>;

  Sums totals_of(const float* weights) const {
    Sums totals{};
    int64_t done = 0;
    for (; done + kLaneCount <= classes_; done += kLaneCount) {
      for (size_t lane = 0; lane < totals.size(); ++lane) totals[lane] += weights[done + lane];
    }
    for (int64_t lane = 0; done + lane < classes_; ++lane) totals[lane] += weights[done + lane];
    return totals;
  }

  void draw(const float* weights, const float* chances, int32_t* drawn) const {
    const Sums totals = totals_of(weights);
    Sums ends;
    std::partial_sum(totals.begin(), totals.begin() + lanes_, ends.begin());
    const float whole = ends[lanes_ - 1];
    // The search then needs no branch, and ends at the last lane at most.
    std::fill(ends.begin() + lanes_ - 1, ends.end(), std::numeric_limits<float>::quiet_NaN());
    for (int64_t i = 0; i < draws_; ++i) {
      int64_t lane = 0;
      for (int64_t reach = kLaneCount / 2; reach > 0; reach /= 2)
        lane += reach * int64_t{ends[lane + reach - 1] <= chances[2 * i] * whole};
      const float mark = chances[2 * i + 1] * totals[lane];
      int64_t found = lane;
      float sum = 0;
      for (int64_t at = lane; at + kLaneCount < classes_; at += kLaneCount) {
        sum += weights[at];
        found += kLaneCount * int64_t{sum <= mark};
      }
      drawn[i] = static_cast<int32_t>(found);
    }
  }

  int64_t rows_;
  int64_t draws_;
  int64_t classes_;
  int64_t lanes_;
};

const cpu::BuiltinKernel kDraw("draw_classes",
                               [](const CpuKernelInfo& info) { return std::make_unique<DrawKernel>(info); });

}  // namespace
}  // namespace kernelry::draw
