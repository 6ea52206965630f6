#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reduce/cpu_loops.cpp"
#include "reduce/cpu_loops.h"

#include <hwy/foreach_target.h>

#include <limits>

#include "cpu/isa.h"
#include "map/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using reduce::Block;

// A fold has a neutral element, makes a term of each element and its centre, and combines two totals.
struct Sum {
  template <class T>
  static constexpr T kNeutral = 0;
  static HWY_INLINE auto term(auto x, auto /*centre*/) { return x; }
  static HWY_INLINE auto combine(auto a, auto b) { return hn::Add(a, b); }
};

struct Magnitudes : Sum {
  static HWY_INLINE auto term(auto x, auto /*centre*/) { return hn::Abs(x); }
};

struct Squares : Sum {
  static HWY_INLINE auto term(auto x, auto centre) { return hn::Mul(hn::Sub(x, centre), hn::Sub(x, centre)); }
};

struct AllButOnes : Sum {
  template <class V>
  static HWY_INLINE V term(V x, V /*centre*/) {
    return hn::IfThenZeroElse(hn::Eq(x, hn::Set(hn::DFromV<V>(), 1)), x);
  }
};

struct Product : Sum {
  template <class T>
  static constexpr T kNeutral = 1;
  static HWY_INLINE auto combine(auto a, auto b) { return hn::Mul(a, b); }
};

// NaN wins.
template <bool kLargest>
struct Extreme : Sum {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T kNeutral = Limits::has_infinity ? (kLargest ? -Limits::infinity() : Limits::infinity())
                                                     : (kLargest ? Limits::min() : Limits::max());
  template <class V>
  static HWY_INLINE V combine(V a, V b) {
    const auto wins = kLargest ? hn::Lt(a, b) : hn::Lt(b, a);
    if constexpr (std::is_integral_v<hn::TFromV<V>>) {
      return hn::IfThenElse(wins, b, a);
    } else {
      return hn::IfThenElse(hn::Or(wins, hn::IsNaN(b)), b, a);
    }
  }
};

template <class Op, class D>
HWY_INLINE hn::TFromD<D> fold_lanes([[maybe_unused]] D d, hn::Vec<D> totals) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    return fold_lanes<Op>(half, Op::combine(hn::LowerHalf(half, totals), hn::UpperHalf(half, totals)));
  }
#endif
  return hn::GetLane(totals);
}

// In both loops the last vector of a row overlaps the one before, and the lanes that it repeats are made neutral.
template <class Op, class T, class D = hn::ScalableTag<T>>
void fold_rows(const Block<T>& block, const T* centres, T* totals) {
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(D()));
  const int64_t length = block.length;
  if constexpr (kStep > 1) {
    if (length < kStep) return fold_rows<Op, T, hn::CappedTag<T, 1>>(block, centres, totals);
  }
  const D d;
  const hn::CappedTag<T, 1> one;
  const auto neutral = hn::Set(d, Op::template kNeutral<T>);
  const auto repeated = hn::FirstN(d, kStep - length % kStep);
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* values = block.values + row * block.pitch;
    const auto centre = hn::Set(d, centres[row]);
    const auto term = [&](int64_t i) HWY_ATTR { return Op::term(hn::LoadU(d, values + i), centre); };
    auto total = hn::IfThenElse(repeated, neutral, term(length - kStep));
    // Runs have totals of their own, or the roundings of many like terms would add up where vectors are narrow.
    for (int64_t i = 0; i + kStep <= length;) {
      const int64_t end = std::min(i + 128 * kStep, length);
      auto run = neutral;
      for (; kStep > 1 && i + 4 * kStep <= end; i += 4 * kStep) {
        const auto first = Op::combine(term(i), term(i + kStep));
        run = Op::combine(run, Op::combine(first, Op::combine(term(i + 2 * kStep), term(i + 3 * kStep))));
      }
      for (; i + kStep <= end; i += kStep) run = Op::combine(run, term(i));
      total = Op::combine(total, run);
    }
    totals[row] = hn::GetLane(Op::combine(hn::Set(one, totals[row]), hn::Set(one, fold_lanes<Op>(d, total))));
  }
}

template <class Op, class T, class D = hn::ScalableTag<T>>
void fold_columns(const Block<T>& block, const T* centres, T* totals) {
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(D()));
  if constexpr (kStep > 1) {
    if (block.length < kStep) return fold_columns<Op, T, hn::CappedTag<T, 1>>(block, centres, totals);
  }
  const D d;
  const auto [values, pitch, rows, length] = block;
  for (int64_t next = 0; next < length; next += kStep) {
    const int64_t i = std::min(next, length - kStep);
    const auto centre = hn::LoadU(d, centres + i);
    auto total = Op::term(hn::LoadU(d, values + i), centre);
    for (int64_t row = 1; row < rows; ++row)
      total = Op::combine(total, Op::term(hn::LoadU(d, values + row * pitch + i), centre));
    if (i < next) total = hn::IfThenElse(hn::FirstN(d, next - i), hn::Set(d, Op::template kNeutral<T>), total);
    hn::StoreU(Op::combine(hn::LoadU(d, totals + i), total), d, totals + i);
  }
}

template <class T>
void exponentiate_block(const Block<T>& block, const T* centres, bool of_rows, T* to) {
  static_assert(Batch<T>::kSize <= reduce::kLoopPadding);
  for (int64_t row = 0; row < block.rows; ++row) {
    const T* values = block.values + row * block.pitch;
    T* distances = to + row * block.length;
    for_vectors<T>(block.length, [=](auto d, int64_t i) HWY_ATTR {
      const auto centre = of_rows ? hn::Set(d, centres[row]) : hn::LoadU(d, centres + i);
      hn::StoreU(hn::Sub(hn::LoadU(d, values + i), centre), d, distances + i);
    });
  }
  const int64_t count = block.rows * block.length;
  std::fill_n(to + count, Batch<T>::kSize, 0);
  for (int64_t i = 0; i < count; i += Batch<T>::kSize) exp_of_negative(Batch<T>::load(to + i)).store(to + i);
}

template <class T>
void raise_run(T* values, int64_t count, int64_t power) {
  for_vectors<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    auto square = hn::Abs(hn::LoadU(d, values + i));
    auto product = hn::Set(d, 1);
    for (int64_t left = power; left > 0; left /= 2, square = hn::Mul(square, square)) {
      if (left % 2 == 1) product = hn::Mul(product, square);
    }
    hn::StoreU(product, d, values + i);
  });
}

template <class T>
void divide_run(T* values, int64_t count, T divisor) {
  for_vectors<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Div(hn::LoadU(d, values + i), hn::Set(d, divisor)), d, values + i);
  });
}

template <class T>
void root_run(T* values, int64_t count) {
  for_vectors<T>(count,
                 [=](auto d, int64_t i) HWY_ATTR { hn::StoreU(hn::Sqrt(hn::LoadU(d, values + i)), d, values + i); });
}

template <class T>
void invert_run(T* values, int64_t count, bool zero_stays) {
  for_vectors<T>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto x = hn::LoadU(d, values + i);
    const auto inverse = hn::Div(hn::Set(d, 1), x);
    hn::StoreU(zero_stays ? hn::IfThenZeroElse(hn::Eq(x, hn::Zero(d)), inverse) : inverse, d, values + i);
  });
}

template <class Op, class T>
constexpr reduce::FoldLoops<T> kFold{fold_rows<Op, T>, fold_columns<Op, T>};

template <class T>
reduce::Loops<T> loops_of() {
  reduce::Loops<T> loops{};
  loops.sum = kFold<Sum, T>;
  loops.magnitudes = kFold<Magnitudes, T>;
  loops.squares = kFold<Squares, T>;
  loops.product = kFold<Product, T>;
  loops.max = kFold<Extreme<true>, T>;
  loops.min = kFold<Extreme<false>, T>;
  if constexpr (std::is_floating_point_v<T>) {
    loops.all_but_ones = kFold<AllButOnes, T>;
    loops.exponentiate = exponentiate_block<T>;
    loops.raise = raise_run<T>;
    loops.divide = divide_run<T>;
    loops.square_root = root_run<T>;
    loops.invert = invert_run<T>;
  }
  return loops;
}

reduce::AllLoops reduce_loops() { return {loops_of<float>(), loops_of<double>(), loops_of<int64_t>()}; }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {

HWY_EXPORT(reduce_loops);

}  // namespace

reduce::AllLoops reduce::loops_for(int64_t isa) { return cpu::for_target(HWY_DISPATCH_TABLE(reduce_loops), isa)(); }

}  // namespace kernelry
#endif
