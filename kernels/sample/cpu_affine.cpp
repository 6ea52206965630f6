// AffineGrid on the CPU. Along a row each component is a line, so a row is a ramp plus a repeated start.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"

namespace kernelry::sample {
namespace {

template <class T>
class AffineKernel final : public CpuKernel {
  // Whole pixels of 2 or 3 components, in whole vectors. The compiler makes vector code of a loop over them.
  static constexpr int64_t kPattern = 24;
  static constexpr int64_t kRun = 64 * kPattern;

 public:
  explicit AffineKernel(const CpuKernelInfo& info)
      : converter_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        shape_(info.outputs[0].shape),
        rank_(shape_.back()),
        rows_(axes_of(shape_, 0, rank_)),
        corners_(info.attrs["align_corners"].truthy()),
        ramp_(round_up(shape_[rank_] * rank_, kPattern)) {
    for (int64_t i = 0; i < std::ssize(ramp_); ++i) ramp_[i] = coordinate(i / rank_, shape_[rank_]);
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t count = rows_.count();
    const int64_t task_rows = ceil_div(1 << 16, std::ssize(ramp_));
    for_each_range(context, count, task_rows, [&](int64_t first, int64_t end) {
      Shape at = position_at(rows_, first);
      for (int64_t row = first; row < end; ++row, step_on(at, rows_))
        compute(inputs[0].data, at, outputs[0].data, row * shape_[rank_] * rank_);
    });
  }

 private:
  T coordinate(int64_t place, int64_t size) const {
    return size == 1 ? 0 : static_cast<T>(2 * place + 1 - size) / static_cast<T>(size - (corners_ ? 1 : 0));
  }

  void compute(const void* thetas, const Shape& at, void* y, int64_t offset) const {
    T theta[12];
    converter_.widen(thetas, at[0] * rank_ * (rank_ + 1), 1, rank_ * (rank_ + 1), theta);
    T slopes[kPattern];
    T starts[kPattern];
    for (int64_t j = 0; j < rank_; ++j) {
      const T* factors = theta + j * (rank_ + 1);
      T start = factors[rank_];
      for (int64_t i = 1; i < rank_; ++i) start += factors[i] * coordinate(at[rank_ - i], shape_[rank_ - i]);
      for (int64_t i = j; i < kPattern; i += rank_) {
        slopes[i] = factors[0];
        starts[i] = start;
      }
    }
    T values[kRun];
    for (int64_t first = 0, length = shape_[rank_] * rank_; first < length; first += kRun) {
      const int64_t count = std::min(kRun, length - first);
      for (int64_t done = 0; done < count; done += kPattern) {
        const T* ramp = &ramp_[first + done];
        for (int64_t i = 0; i < kPattern; ++i) values[done + i] = slopes[i] * ramp[i] + starts[i];
      }
      converter_.narrow(values, count, y, offset + first);
    }
  }

  cpu::Converter converter_;
  Shape shape_;
  int64_t rank_;  // of the space
  Shape rows_;
  bool corners_;
  std::vector<T> ramp_;  // the coordinate along the row, for each component
};

const cpu::BuiltinKernel kAffine("sample.affine", cpu::make_for_real<AffineKernel>);

}  // namespace
}  // namespace kernelry::sample
