// The normalize family on the CPU. A row is read once, and its other passes find it in the cache.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "normalize/cpu.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "normalize/problem.h"
#include "normalize/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using normalize::Kind;

constexpr int64_t kMinTaskElements = 8192;

template <class T>
class NormalizeKernel final : public CpuKernel {
  using B = Batch<T>;

 public:
  explicit NormalizeKernel(const CpuKernelInfo& info)
      : p_(normalize::Problem::from_value(info.derived["problem"])),
        output_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        sum_(info.outputs[std::max<int64_t>(p_.sum, 0)].dtype, dtype_of<T>, info.isa),
        in_place_(output_.same && p_.step == 1),
        channels_(p_.scale.present() && p_.shift.present() && p_.scale.columns == p_.shift.columns &&
                  p_.scale.column_strides.back() == 0 && p_.shift.column_strides.back() == 0),
        halves_(info.outputs[0].dtype == DType::float16 && info.inputs[0].value_or(Layout()).dtype == DType::float16 &&
                p_.is_norm() && p_.step == 1 && p_.sum < 0 && !p_.skip.present() && !p_.bias.present() &&
                p_.activation.empty()),
        pitch_(round_up(p_.columns + 1, B::kSize)),
        task_rows_(std::max(ceil_div(kMinTaskElements, p_.columns + 1), p_.rows / (4 * info.threads))) {
    for (const auto& input : info.inputs)
      inputs_.emplace_back(input ? input->dtype : dtype_of<T>, dtype_of<T>, info.isa);
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    for_each_range(context, p_.rows, task_rows_, [&](int64_t first, int64_t end) {
      // The row, a buffer for others, the scale and the shift.
      T* memory = static_cast<T*>(context.scratch(4 * pitch_ * sizeof(T)));
      Weights weights;
      for (int64_t row = first; row < end; ++row) {
        const int64_t start = p_.step == 1 ? row * p_.columns : p_.start_of(row);
        if constexpr (kHardwareFloat16 && std::is_same_v<T, float>) {
          if (halves_) {
            norm(inputs, outputs, row, static_cast<const Float16*>(inputs[0].data) + start,
                 static_cast<Float16*>(outputs[0].data) + start, memory, weights);
            continue;
          }
        }
        const T* s = sum_row(inputs, row, start, memory);
        if (p_.sum >= 0) sum_.narrow(s, p_.columns, outputs[p_.sum].data, start, p_.step);
        T* y = in_place_ ? static_cast<T*>(outputs[0].data) + start : memory;
        p_.is_norm() ? norm(inputs, outputs, row, s, y, memory, weights) : softmax(s, y, memory);
        if (!p_.activation.empty()) activate(row_of(p_.gate, inputs, row, memory + pitch_), y);
        if (!in_place_) output_.narrow(y, p_.columns, outputs[0].data, start, p_.step);
      }
    });
  }

 private:
  // The last row's, which are converted once if all rows share them.
  struct Weights {
    const T* scale = nullptr;
    const T* shift = nullptr;
  };

  // Null if the input is absent.
  const T* row_of(const normalize::Broadcast& input, std::span<const View> inputs, int64_t row, T* buffer) const {
    if (!input.present()) return nullptr;
    const cpu::Converter& converter = inputs_[input.port];
    const void* data = inputs[input.port].data;
    const int64_t start = offset_at(input.rows, input.row_strides, row);
    const int64_t step = input.column_strides.back();
    if (input.columns.rank() == 1) return converter.read(data, start, step, p_.columns, buffer);
    for_each_run(input.columns, input.column_strides, 0, p_.columns, [&](int64_t offset, int64_t done, int64_t length) {
      converter.widen(data, start + offset, step, length, buffer + done);
    });
    return buffer;
  }

  // x + skip + bias, at the start of `memory` unless it is x itself.
  const T* sum_row(std::span<const View> inputs, int64_t row, int64_t start, T* memory) const {
    const T* x = inputs_[0].read(inputs[0].data, start, p_.step, p_.columns, memory);
    for (const normalize::Broadcast* input : {&p_.skip, &p_.bias}) {
      const T* more = row_of(*input, inputs, row, memory + pitch_);
      if (more == nullptr) continue;
      for_vectors<T>(p_.columns, [=](auto d, int64_t i) HWY_ATTR {
        hn::StoreU(hn::Add(hn::LoadU(d, x + i), hn::LoadU(d, more + i)), d, memory + i);
      });
      x = memory;
    }
    return x;
  }

  // y = (x - centre) · factor + shift
  template <class S>
  static void affine(const S* x, int64_t count, T centre, T factor, T shift, S* y) {
    for_vectors<T>(count, [=](auto d, int64_t i) HWY_ATTR {
      const auto distance = hn::Sub(load_wide(d, x + i), hn::Set(d, centre));
      store_narrow(hn::MulAdd(distance, hn::Set(d, factor), hn::Set(d, shift)), d, y + i);
    });
  }

  void softmax(const T* s, T* y, T* memory) const {
    // Whole batches are read where they lie, and the rest is padded.
    T* powers = memory + pitch_;
    const int64_t whole = p_.kind == Kind::hardmax ? 0 : p_.columns / B::kSize * B::kSize;
    std::copy(s + whole, s + p_.columns, powers + whole);
    const int64_t padded = pad_for_softmax(powers, p_.columns);
    T largest = whole > 0 ? largest_of(s, whole) : -std::numeric_limits<T>::infinity();
    if (padded > whole) largest = std::max(largest, largest_of(powers + whole, padded - whole));
    if (p_.kind == Kind::hardmax) {
      const int64_t place = place_of(largest, powers, padded);
      std::fill_n(y, p_.columns, 0);
      y[place] = 1;
      return;
    }
    constexpr int64_t kRun = 4096;
    double sum = padded > whole ? exponentiate(powers + whole, padded - whole, largest) : 0;
    for (int64_t i = 0; i < whole; i += kRun)
      sum += exponentiate_run(s + i, std::min(kRun, whole - i), largest, powers + i, y + i);
    if (p_.kind == Kind::log_softmax) return affine(s, p_.columns, largest, 1, -logarithm_of(sum, powers, padded), y);
    affine(powers, p_.columns, 0, static_cast<T>(1 / sum), 0, y);
  }

  // The memory has nothing to do meanwhile, so it fetches y and the next row.
  T exponentiate_run(const T* s, int64_t count, T largest, T* powers, const T* y) const {
    constexpr int64_t kLine = 64 / sizeof(T);
    const hn::ScalableTag<T> d;
    B sums = 0.0;
    for (int64_t i = 0; i < count; i += B::kSize) {
      for (int64_t line = 0; line < B::kSize; line += kLine) {
        __builtin_prefetch(s + p_.columns + i + line);
        __builtin_prefetch(y + i + line);
      }
      const B next = exp_of_negative(B::load(s + i) - largest);
      next.store(powers + i);
      sums = sums + next;
    }
    return hn::GetLane(hn::SumOfLanes(d, hn::Add(hn::Add(sums.v[0], sums.v[1]), hn::Add(sums.v[2], sums.v[3]))));
  }

  // Of the `sum` of the powers. Near 1 it has lost the smaller ones, so they are then summed apart.
  static T logarithm_of(double sum, const T* powers, int64_t padded) {
    if (!(sum < 1.25)) return std::log(static_cast<T>(sum));
    return std::log1p(static_cast<T>(sum_of<T>(padded, [&](auto d, int64_t i) HWY_ATTR {
      const auto power = hn::LoadU(d, powers + i);
      return hn::IfThenZeroElse(hn::Eq(power, hn::Set(d, 1)), power);
    })));
  }

  // That of the first NaN, or else of the first element that is `largest`.
  static int64_t place_of(T largest, const T* values, int64_t padded) {
    const hn::ScalableTag<T> d;
    int64_t place = -1;
    for (int64_t i = 0; i < padded; i += kLanes<T>) {
      const auto next = hn::LoadU(d, values + i);
      if (hn::AllTrue(d, hn::Lt(next, hn::Set(d, largest)))) continue;
      if (!hn::AllFalse(d, hn::IsNaN(next))) return i + hn::FindFirstTrue(d, hn::IsNaN(next));
      const auto equal = hn::Eq(next, hn::Set(d, largest));
      if (place < 0 && !hn::AllFalse(d, equal)) place = i + hn::FindFirstTrue(d, equal);
    }
    return place;
  }

  // The mean of a row, and what its distances from that are multiplied by.
  template <class S>
  std::pair<T, T> statistics(const S* x) const {
    const int64_t count = p_.columns;
    const auto inverse_norm = [](double norm) { return std::pair<T, T>(0, norm == 0 ? 0 : 1 / norm); };
    if (p_.kind == Kind::l1)
      return inverse_norm(sum_of<T>(count, [&](auto d, int64_t i) HWY_ATTR { return hn::Abs(load_wide(d, x + i)); }));
    const auto size = static_cast<double>(count);
    const auto mean = static_cast<T>(
        p_.centred() ? sum_of<T>(count, [&](auto d, int64_t i) HWY_ATTR { return load_wide(d, x + i); }) / size : 0);
    const double squares = sum_of<T>(count, [&](auto d, int64_t i) HWY_ATTR {
      const auto distance = hn::Sub(load_wide(d, x + i), hn::Set(d, mean));
      return hn::Mul(distance, distance);
    });
    if (p_.kind == Kind::l2) return inverse_norm(std::sqrt(squares));
    const double variance = squares / size;
    return {mean,
            1 / (p_.kind == Kind::deviation ? std::sqrt(variance) + p_.epsilon : std::sqrt(variance + p_.epsilon))};
  }

  template <class S>
  void norm(std::span<const View> inputs, std::span<const MutableView> outputs, int64_t row, const S* s, S* y,
            T* memory, Weights& weights) const {
    const std::pair<T, T> both = statistics(s);
    const T mean = both.first;
    const T inverse = both.second;
    if (p_.mean >= 0) static_cast<float*>(outputs[p_.mean].data)[row] = static_cast<float>(mean);
    if (p_.inverse_deviation >= 0)
      static_cast<float*>(outputs[p_.inverse_deviation].data)[row] = static_cast<float>(inverse);
    if (!p_.scale.present()) {
      affine(s, p_.columns, mean, inverse, 0, y);
    } else if (channels_) {
      const auto number = [&](const normalize::Broadcast& input, int64_t column) {
        const int64_t offset =
            offset_at(input.rows, input.row_strides, row) + offset_at(input.columns, input.column_strides, column);
        T buffer = 0;
        return *inputs_[input.port].read(inputs[input.port].data, offset, 1, 1, &buffer);
      };
      const int64_t run = p_.scale.columns.back();
      for (int64_t i = 0; i < p_.columns; i += run)
        affine(s + i, run, mean, inverse * number(p_.scale, i), number(p_.shift, i), y + i);
    } else {
      if (weights.scale == nullptr || p_.scale.varies() || p_.shift.varies())
        weights = {row_of(p_.scale, inputs, row, memory + 2 * pitch_),
                   row_of(p_.shift, inputs, row, memory + 3 * pitch_)};
      const T* scale = weights.scale;
      const T* shift = weights.shift;
      for_vectors<T>(p_.columns, [=](auto d, int64_t i) HWY_ATTR {
        const auto unit = hn::Mul(hn::Sub(load_wide(d, s + i), hn::Set(d, mean)), hn::Set(d, inverse));
        store_narrow(
            hn::MulAdd(unit, hn::LoadU(d, scale + i), shift != nullptr ? hn::LoadU(d, shift + i) : hn::Zero(d)), d,
            y + i);
      });
    }
  }

  void activate(const T* gate, T* y) const {
    const bool silu = p_.activation == "silu";
    std::array<T, 2 * B::kSize> last{};
    for (int64_t i = 0; i < p_.columns; i += B::kSize) {
      const T* from = (gate != nullptr ? gate : y) + i;
      T* to = y + i;
      const int64_t left = p_.columns - i;
      if (left < B::kSize) {
        std::copy_n(to, left, last.data());
        std::copy_n(from, left, last.data() + B::kSize);
        to = last.data();
        from = to + B::kSize;
      }
      const B activated = silu ? Primitives<T>::swish(B::load(from), 1) : Primitives<T>::sigmoid(B::load(from), 0);
      (gate != nullptr ? activated * B::load(to) : activated).store(to);
      if (left < B::kSize) std::copy_n(to, left, y + i);
    }
  }

  normalize::Problem p_;
  std::vector<cpu::Converter> inputs_;
  cpu::Converter output_;
  cpu::Converter sum_;
  bool in_place_;  // whether results go straight into y
  bool channels_;  // whether scale and shift stay the same for runs of a row
  bool halves_;    // whether a norm in float16 needs no buffer
  int64_t pitch_;
  int64_t task_rows_;
};

std::unique_ptr<CpuKernel> make_normalize(const CpuKernelInfo& info) {
  return cpu::make_for_real<NormalizeKernel>(info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("normalize", make_normalize)
#endif
