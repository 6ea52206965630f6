// Determinants on the CPU, by elimination with partial pivoting. A panel of columns as wide as gemm's tile is
// eliminated by itself, and then the microkernel takes its product from all that is left.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "determinant/cpu.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "core/arithmetic.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "gemm/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

// A product that cannot overflow on its way.
struct Pivots {
  void multiply(double pivot) {
    const auto tame = [](double x) { return std::fabs(x) > 0x1p-400 && std::fabs(x) < 0x1p400; };
    const auto split = [&](double x) {
      int more = 0;
      if (!tame(x) && std::isfinite(x)) x = std::frexp(x, &more);
      exponent += more;
      return x;
    };
    fraction = split(fraction * split(pivot));
  }

  double value() const {
    return exponent == 0 ? fraction
                         : std::ldexp(fraction, static_cast<int>(std::clamp<int64_t>(exponent, -4000, 4000)));
  }

  double fraction = 1;
  int64_t exponent = 0;
};

// One matrix at a time, in scratch.
template <class T>
class Elimination {
  static constexpr int64_t kWidth = kTileColumns<T>;

 public:
  Elimination(int64_t size, CpuContext& context)
      : size_(size),
        padded_(round_up(size, kWidth)),
        pitch_(pitch_for<T>(padded_)),
        context_(&context),
        rows_(static_cast<T*>(context.scratch((size * (pitch_ + kWidth) + kWidth * padded_) * sizeof(T)))),
        multipliers_(rows_ + size * pitch_),
        packed_(multipliers_ + size * kWidth) {
    std::fill(rows_, packed_, T{0});
  }

  T* row(int64_t index) const { return rows_ + index * pitch_; }

  double determinant() const {
    Pivots pivots;
    for (int64_t first = 0; first < size_; first += kWidth) {
      for (int64_t column = first; column < std::min(first + kWidth, size_); ++column)
        pivots.multiply(eliminate(first, column));
      if (first + kWidth < size_) update_rest(first);
    }
    return pivots.value();
  }

 private:
  // For whole vectors.
  static HWY_INLINE void subtract(T* from, T factor, const T* other, int64_t count) {
    const hn::ScalableTag<T> d;
    for (int64_t j = 0; j < count; j += kLanes<T>)
      hn::Store(hn::NegMulAdd(hn::Set(d, factor), hn::Load(d, other + j), hn::Load(d, from + j)), d, from + j);
  }

  static HWY_INLINE void exchange(T* a, T* b, int64_t count) {
    const hn::ScalableTag<T> d;
    for (int64_t j = 0; j < count; j += kLanes<T>) {
      const auto kept = hn::Load(d, a + j);
      hn::Store(hn::Load(d, b + j), d, a + j);
      hn::Store(kept, d, b + j);
    }
  }

  // Within the panel that starts at `first`. Gives the pivot, negated if rows were swapped.
  T eliminate(int64_t first, int64_t column) const {
    int64_t chosen = column;
    T largest = std::fabs(row(column)[column]);
    for (int64_t i = column + 1; i < size_; ++i) {
      const T size = std::fabs(row(i)[column]);
      chosen = size > largest ? i : chosen;
      largest = std::max(largest, size);
    }
    const int64_t start = column - column % kLanes<T>;
    const bool last_panel = first + kWidth >= size_;
    exchange(row(column) + start, row(chosen) + start, size_ - start);
    if (!last_panel) exchange(multipliers_ + column * kWidth, multipliers_ + chosen * kWidth, kWidth);
    const T pivot = row(column)[column];
    // Under a pivot of 0 there are only zeros and NaN.
    const T divisor = pivot == 0 ? 1 : pivot;
    for (int64_t i = column + 1; i < size_; ++i) {
      const T multiplier = row(i)[column] / divisor;
      multipliers_[i * kWidth + column - first] = multiplier;
      subtract(row(i) + start, multiplier, row(column) + start, std::min(first + kWidth, size_) - start);
    }
    return chosen == column ? pivot : -pivot;
  }

  void update_rest(int64_t first) const {
    constexpr int64_t kTaskRows = 8 * kTileRows;
    const int64_t next = first + kWidth;
    for (int64_t i = first + 1; i < next; ++i) {
      for (int64_t j = first; j < i; ++j)
        subtract(row(i) + next, multipliers_[i * kWidth + j - first], row(j) + next, size_ - next);
    }
    pack_panels(Matrix<T>{row(first) + next, pitch_, 1}, kWidth, padded_ - next, packed_);
    for_each_range(*context_, size_ - next, kTaskRows, [&](int64_t start, int64_t end) {
      Tile<T> tile{};
      tile.a_pitch = tile.depth = kWidth;
      tile.b = packed_;
      tile.upcoming = reinterpret_cast<const char*>(packed_);
      tile.out_pitch = tile.c_pitch = pitch_;
      tile.alpha = -1;
      tile.beta = 1;
      for (int64_t i = next + start; i < next + end; i += kTileRows) {
        tile.a = multipliers_ + i * kWidth;
        tile.c = tile.out = row(i) + next;
        multiply_tile(tile, std::min<int64_t>(kTileRows, size_ - i), padded_ - next);
      }
    });
  }

  int64_t size_;
  int64_t padded_;
  int64_t pitch_;
  CpuContext* context_;
  T* rows_;
  T* multipliers_;  // of each row, for the panel's columns
  T* packed_;       // the panel's rows, to the right of it
};

template <class T>
class Determinant final : public CpuKernel {
 public:
  explicit Determinant(const CpuKernelInfo& info)
      : size_(info.derived["size"].as_int()),
        // Some 10 µs of work.
        task_matrices_(ceil_div(4096, size_ * size_ + 8)),
        converter_(info.outputs[0].dtype, dtype_of<T>, info.isa) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t count = outputs[0].shape.count();
    for_each_range(context, count, task_matrices_, [&](int64_t first, int64_t end) {
      const Elimination<T> elimination(size_, context);
      for (int64_t matrix = first; matrix < end; ++matrix) {
        for (int64_t i = 0; i < size_; ++i)
          converter_.widen(inputs[0].data, (matrix * size_ + i) * size_, 1, size_, elimination.row(i));
        const auto result = static_cast<T>(elimination.determinant());
        converter_.narrow(&result, 1, outputs[0].data, matrix);
      }
    });
  }

 private:
  int64_t size_;
  int64_t task_matrices_;
  cpu::Converter converter_;
};

std::unique_ptr<CpuKernel> make_determinant(const CpuKernelInfo& info) { return cpu::make_for_real<Determinant>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("determinant", make_determinant)
#endif
