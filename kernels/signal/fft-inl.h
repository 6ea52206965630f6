// Stockham's FFT on the CPU, of several signals at once. They lie side by side, as [points][width], so that vectors
// need no shuffles. The imaginary parts are a second such plane.
#if defined(KERNELRY_SIGNAL_FFT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_SIGNAL_FFT_INL_H
#undef KERNELRY_SIGNAL_FFT_INL_H
#else
#define KERNELRY_SIGNAL_FFT_INL_H
#endif

#include <cmath>
#include <numbers>

#include "cpu/convert-inl.h"
#include "signal/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

template <class T>
struct Phase {
  T re;
  T im;

  // exp(-2πi·k / n)
  static Phase root(int64_t k, int64_t n) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
    return {static_cast<T>(std::cos(angle)), static_cast<T>(std::sin(angle))};
  }
};

// A vector of complex numbers. Products are not fused, so that every instruction set gives the same bits.
template <class D>
struct Points {
  using T = hn::TFromD<D>;
  hn::Vec<D> re;
  hn::Vec<D> im;

  static HWY_INLINE Points load(const T* from, int64_t plane) {
    return {hn::LoadU(D(), from), hn::LoadU(D(), from + plane)};
  }
  HWY_INLINE void store(T* to, int64_t plane) const {
    hn::StoreU(re, D(), to);
    hn::StoreU(im, D(), to + plane);
  }
  HWY_INLINE Points operator+(const Points& b) const { return {hn::Add(re, b.re), hn::Add(im, b.im)}; }
  HWY_INLINE Points operator-(const Points& b) const { return {hn::Sub(re, b.re), hn::Sub(im, b.im)}; }
  HWY_INLINE Points operator*(T b) const { return {hn::Mul(re, hn::Set(D(), b)), hn::Mul(im, hn::Set(D(), b))}; }
  HWY_INLINE Points operator*(Phase<T> b) const { return (*this * b.re).plus_i(*this * b.im); }
  HWY_INLINE Points plus_i(const Points& b) const { return {hn::Sub(re, b.im), hn::Add(im, b.re)}; }
  HWY_INLINE Points minus_i(const Points& b) const { return {hn::Add(re, b.im), hn::Sub(im, b.re)}; }
};

// It splits transforms of radix · rest points into `radix` times as many of `rest` points.
template <class T>
struct FftStage {
  int64_t radix;
  int64_t rest;
  std::vector<Phase<T>> roots;     // of the radix
  std::vector<Phase<T>> twiddles;  // [rest][radix - 1]
};

// kRadix is 0 for any odd one. `width` is at least a vector's; the last vector may overlap the one before.
template <int kRadix, class D, class T>
HWY_NOINLINE void run_butterflies(const FftStage<T>& stage, const T* HWY_RESTRICT x, T* HWY_RESTRICT y, int64_t width,
                                  int64_t plane) {
  using P = Points<D>;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(D()));
  const int64_t radix = kRadix > 0 ? kRadix : stage.radix;
  const int64_t apart = stage.rest * width;
  const Phase<T>* roots = stage.roots.data();
  for (int64_t p = 0; p < stage.rest; ++p) {
    const Phase<T>* twiddles = stage.twiddles.data() + p * (radix - 1);
    for (int64_t next = 0; next < width; next += kStep) {
      const int64_t q = std::min(next, width - kStep);
      const auto in = [&](int64_t j) HWY_ATTR { return P::load(x + p * width + q + j * apart, plane); };
      const auto out = [&](int64_t k, const P& sum) HWY_ATTR {
        (k == 0 ? sum : sum * twiddles[k - 1]).store(y + (p * radix + k) * width + q, plane);
      };
      if constexpr (kRadix == 2) {
        out(0, in(0) + in(1));
        out(1, in(0) - in(1));
      } else if constexpr (kRadix == 4) {
        const P sums[] = {in(0) + in(2), in(1) + in(3)};
        const P differences[] = {in(0) - in(2), in(1) - in(3)};
        out(0, sums[0] + sums[1]);
        out(1, differences[0].minus_i(differences[1]));
        out(2, sums[0] - sums[1]);
        out(3, differences[0].plus_i(differences[1]));
      } else {
        // The points j and radix - j meet the same cosine, and opposite sines.
        P sums[(kRadix > 0 ? kRadix : signal::kMaxRadix) / 2 + 1];
        P differences[std::size(sums)];
        const P first = in(0);
        P total = first;
        int64_t j = 1;
        do {
          sums[j] = in(j) + in(radix - j);
          differences[j] = in(j) - in(radix - j);
          total = total + sums[j];
        } while (++j <= radix / 2);
        out(0, total);
        for (int64_t k = 1; k <= radix / 2; ++k) {
          P even = first + sums[1] * roots[k].re;
          P odd = differences[1] * roots[k].im;
          for (int64_t i = 2, turn = k; i <= radix / 2; ++i) {
            turn += turn + k < radix ? k : k - radix;
            even = even + sums[i] * roots[turn].re;
            odd = odd + differences[i] * roots[turn].im;
          }
          out(k, even.plus_i(odd));
          out(radix - k, even.minus_i(odd));
        }
      }
    }
  }
}

// A transform of any length.
template <class T>
class Fft {
 public:
  explicit Fft(int64_t length) : length_(length), points_(signal::fft_length(length)) {
    int64_t rest = points_;
    for (const int64_t radix : signal::radices_of(points_)) {
      rest /= radix;
      FftStage<T>& stage = stages_.emplace_back(FftStage<T>{radix, rest, {}, {}});
      for (int64_t k = 0; k < radix; ++k) stage.roots.push_back(Phase<T>::root(k, radix));
      stage.twiddles.resize(rest * (radix - 1));
      for (int64_t i = 0; i < std::ssize(stage.twiddles); ++i)
        stage.twiddles[i] = Phase<T>::root(i / (radix - 1) * (i % (radix - 1) + 1), rest * radix);
    }
    if (points_ != length_) prepare_chirp();
  }

  int64_t points() const { return points_; }

  // The extra cache line keeps the planes in different sets.
  int64_t plane(int64_t width) const { return (points_ * width / 16 + 2) * 16; }

  // `x` and `spare` are two planes each, and the result is one of them. All points() of x count.
  T* run(T* x, T* spare, int64_t width) const {
    if (chirp_.empty()) return run_stages(x, spare, width);
    const int64_t im = plane(width);
    turn(x, im, chirp_, width);
    T* spectrum = run_stages(x, spare, width);
    turn(spectrum, im, chirp_spectrum_, width);
    conjugate(spectrum + im, points_ * width);
    T* result = run_stages(spectrum, spectrum == x ? spare : x, width);
    conjugate(result + im, length_ * width);
    turn(result, im, chirp_, width);
    return result;
  }

 private:
  void prepare_chirp() {
    const int64_t im = plane(1);
    std::vector<T> memory(4 * im);
    for (int64_t n = 0, square = 0; n < length_; square = (square + 2 * n++ + 1) % (2 * length_)) {
      chirp_.push_back(Phase<T>::root(square, 2 * length_));
      for (const int64_t place : {n, (points_ - n) % points_}) {
        memory[place] = chirp_.back().re / static_cast<T>(points_);
        memory[place + im] = -chirp_.back().im / static_cast<T>(points_);
      }
    }
    const T* spectrum = run_stages(memory.data(), memory.data() + 2 * im, 1);
    for (int64_t k = 0; k < points_; ++k) chirp_spectrum_.push_back({spectrum[k], spectrum[k + im]});
  }

  static HWY_NOINLINE void conjugate(T* imaginary, int64_t count) { scale_by(imaginary, T{-1}, count); }

  static HWY_NOINLINE void turn(T* x, int64_t plane, const std::vector<Phase<T>>& phases, int64_t width) {
    for (const Phase<T> phase : phases) {
      for_vectors<T>(width, [&]<class D>(D /*d*/, int64_t i)
                                HWY_ATTR { (Points<D>::load(x + i, plane) * phase).store(x + i, plane); });
      x += width;
    }
  }

  template <class D>
  static auto butterflies_of(int64_t radix) {
    switch (radix) {
      case 2: return run_butterflies<2, D, T>;
      case 4: return run_butterflies<4, D, T>;
      case 5: return run_butterflies<5, D, T>;
      default: return run_butterflies<0, D, T>;
    }
  }

  // Each stage leaves more and shorter transforms side by side, so even one signal soon fills whole vectors.
  T* run_stages(T* x, T* spare, int64_t width) const {
    const int64_t im = plane(width);
    for (const FftStage<T>& stage : stages_) {
      const auto butterflies = width >= kLanes<T> ? butterflies_of<hn::ScalableTag<T>>(stage.radix)
                               : width >= 4       ? butterflies_of<hn::CappedTag<T, 16 / sizeof(T)>>(stage.radix)
                                                  : butterflies_of<hn::CappedTag<T, 1>>(stage.radix);
      butterflies(stage, x, spare, width, im);
      std::swap(x, spare);
      width *= stage.radix;
    }
    return x;
  }

  int64_t length_;
  int64_t points_;
  std::vector<FftStage<T>> stages_;
  std::vector<Phase<T>> chirp_;
  std::vector<Phase<T>> chirp_spectrum_;  // divided by points_
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
