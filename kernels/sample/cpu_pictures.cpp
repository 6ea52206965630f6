// Bilinear GridSample of float32 pictures, whose few channels fill no vector. Here the lanes are points instead.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sample/cpu_pictures.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "cpu/convert-inl.h"
#include "cpu/vector_kernel.h"
#include "sample/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

class PictureKernel final : public CpuKernel {
  static constexpr int64_t kRun = 4096;

 public:
  explicit PictureKernel(const CpuKernelInfo& info)
      : p_(sample::Problem::from_value(info.derived["problem"]["sample"])),
        strides_(p_.image_strides()),
        corners_(info.attrs["align_corners"].truthy()),
        zeros_(info.attrs["padding_mode"] == "zeros") {}

  bool takes_strided(size_t input) const override { return input == 0; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t runs = ceil_div(p_.points, kRun);
    context.parallel_for(p_.items * runs, [&](size_t task) {
      const int64_t item = static_cast<int64_t>(task) / runs;
      const int64_t first = static_cast<int64_t>(task) % runs * kRun;
      compute(static_cast<const float*>(inputs[0].data) + item * strides_[0],
              static_cast<const float*>(inputs[1].data) + (item * p_.points + first) * 2,
              std::min(kRun, p_.points - first),
              static_cast<float*>(outputs[0].data) + item * p_.channels * p_.points + first);
    });
  }

 private:
  // The two pixels around each lane's position along one axis.
  template <class D>
  struct Pair {
    hn::Vec<hn::RebindToSigned<D>> offsets[2];
    hn::Vec<D> weights[2];
    hn::Mask<D> counts[2];
  };

  template <class D>
  HWY_INLINE Pair<D> pair_at(D d, hn::Vec<D> given, size_t axis) const {
    const hn::RebindToSigned<D> di;
    const int64_t size = p_.image[axis];
    const auto half = hn::Set(d, static_cast<float>(size - (corners_ ? 1 : 0)) / 2);
    // Beyond 8 no tap is inside.
    const auto coordinate =
        hn::IfThenElse(hn::Gt(given, hn::Set(d, -8)), hn::Min(given, hn::Set(d, 8)), hn::Set(d, -8));
    // In two parts whose products are exact, so that the fraction keeps its precision far from the image's start.
    const auto high = hn::And(coordinate, hn::BitCast(d, hn::Set(di, -4096)));
    const auto coarse = hn::Mul(high, half);
    const auto whole = hn::Trunc(coarse);
    const auto rest = hn::MulAdd(hn::Sub(coordinate, high), half,
                                 hn::Add(hn::Sub(coarse, whole), hn::Set(d, size % 2 == 0 ? 0.5F : 0.0F)));
    const int64_t middle = (size - 1) / 2;
    auto place = hn::Add(hn::Add(whole, hn::Floor(rest)), hn::Set(d, static_cast<float>(middle)));
    Pair<D> pair;
    pair.weights[1] = hn::Sub(rest, hn::Floor(rest));
    pair.weights[0] = hn::Sub(hn::Set(d, 1), pair.weights[1]);
#pragma GCC unroll 2
    for (int t = 0; t < 2; ++t) {
      const auto clamped = hn::Clamp(place, hn::Zero(d), hn::Set(d, static_cast<float>(size - 1)));
      pair.offsets[t] = hn::Mul(hn::ConvertTo(di, clamped), hn::Set(di, static_cast<int32_t>(strides_[axis])));
      pair.counts[t] = hn::Eq(clamped, zeros_ ? place : clamped);
      place = hn::Add(place, hn::Set(d, 1));
    }
    return pair;
  }

  void compute(const float* x, const float* grid, int64_t count, float* y) const {
    for_vectors<float>(count, [&](auto d, int64_t i) HWY_ATTR {
      auto across = hn::Zero(d);
      auto down = hn::Zero(d);
      hn::LoadInterleaved2(d, grid + 2 * i, across, down);
      const auto rows = pair_at(d, down, 2);
      const auto columns = pair_at(d, across, 3);
      for (int64_t channel = 0; channel < p_.channels; ++channel) {
        auto total = hn::Zero(d);
#pragma GCC unroll 4
        for (int t = 0; t < 4; ++t) {
          const auto offsets = hn::Add(rows.offsets[t / 2], columns.offsets[t % 2]);
          const auto value = hn::IfThenElseZero(hn::And(rows.counts[t / 2], columns.counts[t % 2]),
                                                hn::GatherIndex(d, x + channel * strides_[1], offsets));
          total = hn::MulAdd(value, hn::Mul(rows.weights[t / 2], columns.weights[t % 2]), total);
        }
        hn::StoreU(total, d, y + channel * p_.points + i);
      }
    });
  }

  sample::Problem p_;
  Strides strides_;
  bool corners_;
  bool zeros_;
};

std::unique_ptr<CpuKernel> make_pictures(const CpuKernelInfo& info) { return std::make_unique<PictureKernel>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("sample.pictures", make_pictures)
#endif
