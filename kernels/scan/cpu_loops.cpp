#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scan/cpu_loops.cpp"
#include "scan/cpu_loops.h"

#include <hwy/foreach_target.h>

#include <array>
#include <cmath>

#include "core/types.h"
#include "cpu/isa.h"
#include "map/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using scan::Tile;

struct Adding {
  static constexpr int kNeutral = 0;
  static HWY_INLINE auto of_numbers(auto a, auto b) { return a + b; }
  static HWY_INLINE auto of_vectors(auto a, auto b) { return hn::Add(a, b); }
};

struct Multiplying {
  static constexpr int kNeutral = 1;
  static HWY_INLINE auto of_numbers(auto a, auto b) { return a * b; }
  static HWY_INLINE auto of_vectors(auto a, auto b) { return hn::Mul(a, b); }
};

template <class T>
using State = std::conditional_t<std::is_same_v<T, float>, double, T>;

template <class D, class T>
HWY_INLINE hn::Vec<D> load_state(D d, const T* from) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), from));
  } else {
    return hn::LoadU(d, from);
  }
}

template <class D, class T>
HWY_INLINE void store_state(hn::Vec<D> value, D /*d*/, T* to) {
  const hn::Rebind<T, D> stored;
  if constexpr (std::is_same_v<T, float>) {
    hn::StoreU(hn::DemoteTo(stored, value), stored, to);
  } else {
    hn::StoreU(value, stored, to);
  }
}

// A vector of results is the one before it, combined with a window of as many elements as it has lanes. That takes no
// shuffle, and a window of four floats cannot overflow a double. Gives the steps that it has taken.
template <class Op, int64_t kPitch>
int64_t scan_windows(const float* x, float* y, int64_t steps, double& state) {
  const hn::CappedTag<double, 4> d;
  constexpr auto kWindow = static_cast<int64_t>(hn::MaxLanes(d));
  constexpr int64_t kLowest = kPitch > 0 ? 0 : 1 - kWindow;
  std::array<double, kWindow> lanes;
  int64_t done = 0;
  for (; done < kWindow; ++done) {
    state = Op::of_numbers(state, x[done * kPitch]);
    lanes[done * kPitch - kLowest] = state;
  }
  auto results = hn::LoadU(d, lanes.data());
  store_state(results, d, y + kLowest);
  for (; done + kWindow <= steps; done += kWindow) {
    const float* from = x + done * kPitch + kLowest;
    auto window = load_state(d, from);
#pragma GCC unroll 4
    for (int64_t i = 1; i < kWindow; ++i) window = Op::of_vectors(window, load_state(d, from - i * kPitch));
    results = Op::of_vectors(results, window);
    store_state(results, d, y + done * kPitch + kLowest);
  }
  hn::StoreU(results, d, lanes.data());
  state = kPitch > 0 ? lanes.back() : lanes.front();
  return done;
}

template <class Op, class T>
void scan_tile(const Tile& tile, void* memory) {
  const T* x = static_cast<const T*>(tile.x);
  T* y = static_cast<T*>(tile.y);
  auto* states = static_cast<State<T>*>(memory);
  const int64_t pitch = tile.pitch;
  const int64_t steps = tile.steps;
  if (tile.columns == 1) {
    State<T> state = tile.fresh ? Op::kNeutral : *states;
    int64_t step = 0;
    if constexpr (std::is_same_v<T, float>) {
      if (steps >= 16 && pitch == 1) step = scan_windows<Op, 1>(x, y, steps, state);
      if (steps >= 16 && pitch == -1) step = scan_windows<Op, -1>(x, y, steps, state);
    }
    for (; step < steps; ++step) {
      state = Op::of_numbers(state, x[step * pitch]);
      y[step * pitch] = static_cast<T>(state);
    }
    *states = state;
    return;
  }
  if (tile.fresh) std::fill_n(states, tile.columns, Op::kNeutral);
  // Several steps at once share the trip of the states, which would else fill the L1 cache.
  constexpr int64_t kSteps = 4;
  for (int64_t first = 0; first < steps; first += kSteps) {
    const int64_t end = std::min(first + kSteps, steps);
    for_vectors<State<T>>(tile.columns, [=](auto d, int64_t i) HWY_ATTR {
      auto state = hn::LoadU(d, states + i);
      for (int64_t step = first; step < end; ++step) {
        state = Op::of_vectors(state, load_state(d, x + step * pitch + i));
        store_state(state, d, y + step * pitch + i);
      }
      hn::StoreU(state, d, states + i);
    });
  }
}

template <class T>
double total_of(const void* data, int64_t count) {
  const T* x = static_cast<const T*>(data);
  const hn::ScalableTag<double> d;
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  int64_t i = 0;
  for (; i + 2 * kLanes<double> <= count; i += 2 * kLanes<double>) {
    even = hn::Add(even, load_state(d, x + i));
    odd = hn::Add(odd, load_state(d, x + i + kLanes<double>));
  }
  double total = hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  for (; i < count; ++i) total += x[i];
  return total;
}

// Each has room for a whole batch at its end.
template <bool kLog>
HWY_INLINE void exp_or_log(float* values, int64_t count) {
  std::fill_n(values + count, Floats::kSize, 1);
  for (int64_t i = 0; i < count; i += Floats::kSize) {
    const Floats x = Floats::load(values + i);
    (kLog ? Exponentials::log(x) : Exponentials::exp(x)).store(values + i);
  }
}

template <bool kLog>
HWY_INLINE void exp_or_log(double* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = kLog ? std::log(values[i]) : std::exp(values[i]);
}

// The sum of the exponentials is sum · exp(centre). The centre moves only when an element leaves it well behind, so
// that the errors of moving it do not pile up.
struct Exponents {
  double centre;
  double sum;
};

template <class T>
void log_sum_exp_tile(const Tile& tile, void* memory) {
  constexpr int64_t kRun = 256;
  static_assert(sizeof(Exponents) <= scan::kStateBytes);
  auto* states = static_cast<Exponents*>(memory);
  if (tile.fresh) std::fill_n(states, tile.columns, Exponents{-Exponentials::kInfinity, 0});
  std::array<T, kRun + Floats::kSize> terms;
  std::array<T, kRun> centres;
  // A run goes down a single column, and else across the columns of one step.
  const bool down = tile.columns == 1;
  const int64_t length = down ? tile.steps : tile.columns;
  const int64_t apart = down ? tile.pitch : 1;
  for (int64_t row = 0; row < (down ? 1 : tile.steps); ++row) {
    for (int64_t first = 0; first < length; first += kRun) {
      const int64_t count = std::min(kRun, length - first);
      const T* x = static_cast<const T*>(tile.x) + row * tile.pitch + first * apart;
      T* y = static_cast<T*>(tile.y) + row * tile.pitch + first * apart;
      Exponents* own = down ? states : states + first;
      auto centre = static_cast<T>(own->centre);
      for (int64_t i = 0; i < count; ++i) {
        const T value = x[i * apart];
        if (!down) centre = static_cast<T>(own[i].centre);
        if (value > centre + 2) centre = value;
        centres[i] = centre;
        terms[i] = value == centre ? 0 : value - centre;
      }
      exp_or_log<false>(terms.data(), count);
      Exponents state = *own;
      for (int64_t i = 0; i < count; ++i) {
        if (!down) state = own[i];
        if (centres[i] != state.centre) state = {centres[i], state.sum * std::exp(state.centre - centres[i])};
        state.sum += terms[i];
        terms[i] = static_cast<T>(state.sum);
        own[down ? 0 : i] = state;
      }
      exp_or_log<true>(terms.data(), count);
      for (int64_t i = 0; i < count; ++i) y[i * apart] = centres[i] + terms[i];
    }
  }
}

template <class T>
scan::Loops loops_of(scan::Op op) {
  if (op == scan::Op::product) return {scan_tile<Multiplying, T>};
  if constexpr (std::is_floating_point_v<T>) {
    return op == scan::Op::sum ? scan::Loops{scan_tile<Adding, T>, total_of<T>} : scan::Loops{log_sum_exp_tile<T>};
  } else {
    return {scan_tile<Adding, T>};
  }
}

scan::Loops scan_loops(scan::Op op, DType dtype) {
  if (is_float(dtype)) return dtype == DType::float64 ? loops_of<double>(op) : loops_of<float>(op);
  return size_of(dtype) == 8 ? loops_of<uint64_t>(op) : loops_of<uint32_t>(op);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {

HWY_EXPORT(scan_loops);

}  // namespace

scan::Loops scan::loops_for(Op op, DType dtype, int64_t isa) {
  return cpu::for_target(HWY_DISPATCH_TABLE(scan_loops), isa)(op, dtype);
}

}  // namespace kernelry
#endif
