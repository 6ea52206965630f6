// ArgMax and ArgMin on the CPU. Vectors find each run's extreme, and only the run that wins is searched for its place.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/cpu_extreme.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert-inl.h"
#include "cpu/convert.h"
#include "cpu/extremes-inl.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "reduce/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kRun = 512;
constexpr int64_t kTaskElements = 1 << 15;

template <class T>
class ExtremeKernel final : public CpuKernel {
 public:
  ExtremeKernel(const CpuKernelInfo& info, DType stored)
      : p_(reduce::Problem::from_value(info.derived["problem"])),
        converter_(stored, dtype_of<T>, info.isa),
        largest_(info.derived["problem"]["largest"].truthy()),
        last_(info.derived["problem"]["last"].truthy()),
        terms_(p_.summed.shape.count()),
        step_(p_.summed.strides.back()),
        task_outputs_(round_up(ceil_div(kTaskElements, terms_), p_.across() ? kRun : 1)) {}

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t total = p_.kept.shape.count();
    for_each_piece(context, total, task_outputs_, [&](int64_t first, int64_t count) {
      const auto visit = [&](int64_t offset, int64_t done, int64_t length) {
        int64_t* y = static_cast<int64_t*>(outputs[0].data) + offset_at(p_.kept.shape, p_.places, first + done);
        const int64_t pitch = p_.places.back();
        for (int64_t i = 0; i < length; i += p_.across() ? kRun : 1) {
          if (p_.across()) {
            places_across(inputs[0].data, offset + i, std::min(kRun, length - i), y + i * pitch, pitch);
          } else {
            y[i * pitch] = place_along(inputs[0].data, offset + i * p_.kept.strides.back());
          }
        }
      };
      for_each_run(p_.kept.shape, p_.kept.strides, first, count, visit);
    });
  }

 private:
  bool beats(T a, T b) const { return std::isnan(a) ? !std::isnan(b) : (largest_ ? a > b : a < b); }
  bool replaces(T later, T earlier) const { return last_ ? !beats(earlier, later) : beats(later, earlier); }

  T extreme_of(const T* values, int64_t count) const {
    T best = values[0];
    int64_t i = 0;
    if constexpr (std::is_same_v<T, float>) {
      const hn::ScalableTag<float> d;
      auto high = hn::Set(d, best);
      auto low = high;
      auto nan = hn::IsNaN(high);
      for (; i + kLanes<float> <= count; i += kLanes<float>) {
        const auto next = hn::LoadU(d, values + i);
        high = hn::Max(high, next);
        low = hn::Min(low, next);
        nan = hn::Or(nan, hn::IsNaN(next));
      }
      if (!hn::AllFalse(d, nan)) return NAN;
      best = largest_ ? largest_lane(d, high) : smallest_lane(d, low);
    }
    for (; i < count; ++i) best = beats(values[i], best) ? values[i] : best;
    return best;
  }

  int64_t place_along(const void* x, int64_t start) const {
    std::array<T, kRun> buffer;
    const auto size_at = [&](int64_t at) { return std::min(kRun, terms_ - at); };
    const auto run_at = [&](int64_t at) {
      return converter_.read(x, start + at * step_, step_, size_at(at), buffer.data());
    };
    int64_t winner = 0;
    T best{};
    for (int64_t at = 0; at < terms_; at += kRun) {
      const T extreme = extreme_of(run_at(at), size_at(at));
      if (at > 0 && !replaces(extreme, best)) continue;
      best = extreme;
      winner = at;
    }
    const T* values = run_at(winner);
    int64_t place = last_ ? size_at(winner) - 1 : 0;
    for (int64_t left = size_at(winner) - 1; left > 0 && beats(best, values[place]); --left) place += last_ ? -1 : 1;
    return winner + place;
  }

  void places_across(const void* x, int64_t start, int64_t count, int64_t* places, int64_t pitch) const {
    std::array<T, kRun> buffer;
    std::array<T, kRun> best;
    converter_.widen(x, start, 1, count, best.data());
    for (int64_t i = 0; i < count; ++i) places[i * pitch] = 0;
    for (int64_t term = 1; term < terms_; ++term) {
      const T* values = converter_.read(x, start + term * step_, 1, count, buffer.data());
      for (int64_t i = 0; i < count; ++i) {
        if (!replaces(values[i], best[i])) continue;
        best[i] = values[i];
        places[i * pitch] = term;
      }
    }
  }

  reduce::Problem p_;
  cpu::Converter converter_;
  bool largest_;
  bool last_;
  int64_t terms_;
  int64_t step_;
  int64_t task_outputs_;
};

std::unique_ptr<CpuKernel> make_extreme(const CpuKernelInfo& info) {
  const DType stored = info.inputs[0].value_or(Layout()).dtype;
  if (stored == DType::uint64) return std::make_unique<ExtremeKernel<uint64_t>>(info, stored);
  if (!is_float(stored)) return std::make_unique<ExtremeKernel<int64_t>>(info, stored);
  if (stored == DType::float64) return std::make_unique<ExtremeKernel<double>>(info, stored);
  return std::make_unique<ExtremeKernel<float>>(info, stored);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("extreme", make_extreme)
#endif
