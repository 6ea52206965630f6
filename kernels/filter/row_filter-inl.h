// Taps within a row. Each vector of outputs picks its inputs out of a few neighbouring vectors, if they lie so close.
#if defined(KERNELRY_FILTER_ROW_FILTER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_FILTER_ROW_FILTER_INL_H
#undef KERNELRY_FILTER_ROW_FILTER_INL_H
#else
#define KERNELRY_FILTER_ROW_FILTER_INL_H
#endif

#include <cstring>
#include <limits>

#include "cpu/convert-inl.h"
#include "filter/rows.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// `old` unless the value is greater or NaN.
template <class V>
HWY_INLINE V greater_or_nan(V old, V value) {
  return hn::IfThenElse(hn::Or(hn::Gt(value, old), hn::IsNaN(value)), value, old);
}

template <class T>
class LaneFilter final : public filter::RowFilter {
  using Index = hwy::MakeSigned<T>;
  static constexpr int64_t kN = kLanes<T>;
  // Beyond that a gather is quicker.
  static constexpr int64_t kMostVectors = kN > 2 ? 4 : 1;

 public:
  LaneFilter(filter::Combine how, const filter::Taps& taps, const filter::Stretch& stretch)
      : sum_(how == filter::Combine::sum),
        inputs_((stretch.end_read - stretch.first_read) * stretch.inner),
        outputs_((stretch.end - stretch.first) * stretch.inner),
        dilation_(taps.dilation * stretch.inner),
        width_(sum_ ? taps.width : 0) {
    for (int64_t first = 0; first < outputs_; first += kN) add_vector(taps, stretch, first);
  }

  void apply(const void* from, void* to, int64_t rows) const override {
    const Loop loop = sum_ ? loop_of<true>() : loop_of<false>();
    for (int64_t i = 0; i < rows; ++i)
      (this->*loop)(static_cast<const T*>(from) + i * inputs_, static_cast<T*>(to) + i * outputs_,
                    (rows - i) * outputs_);
  }

 private:
  struct Vector {
    int64_t base;
    int64_t taps;
    bool straight;     // whether the lanes read neighbours, and each has all the taps
    Index places[kN];  // of each lane's first tap, from the base
    Index counts[kN];
  };

  void add_vector(const filter::Taps& taps, const filter::Stretch& stretch, int64_t first) {
    Vector vector{std::numeric_limits<int64_t>::max(), 0, true, {}, {}};
    weights_.resize(weights_.size() + width_ * kN);
    T* weights = weights_.data() + weights_.size() - width_ * kN;
    for (int64_t lane = 0; lane < std::min(kN, outputs_ - first); ++lane) {
      const int64_t o = stretch.first + (first + lane) / stretch.inner;
      if (taps.count[o] == 0) continue;
      vector.places[lane] = (taps.first[o] - stretch.first_read) * stretch.inner + (first + lane) % stretch.inner;
      vector.counts[lane] = taps.count[o];
      vector.base = std::min<int64_t>(vector.base, vector.places[lane]);
      vector.taps = std::max<int64_t>(vector.taps, taps.count[o]);
      for (int64_t t = 0; t < width_; ++t) weights[t * kN + lane] = static_cast<T>(taps.weight(o, t));
    }
    if (vector.taps == 0) vector.base = 0;
    for (int64_t lane = 0; lane < kN; ++lane) {
      if (vector.counts[lane] > 0) vector.places[lane] -= vector.base;
      vector.straight = vector.straight && vector.places[lane] == lane && vector.counts[lane] == vector.taps;
      vectors_ = std::max<int64_t>(vectors_, vector.places[lane] / kN + 1);
    }
    most_taps_ = std::max(most_taps_, vector.taps);
    table_.push_back(vector);
  }

  using Loop = void (LaneFilter::*)(const T*, T*, int64_t) const;

  template <bool kSum>
  Loop loop_of() const {
    if (vectors_ == 1) return !kSum && most_taps_ == 1 ? &LaneFilter::pick : &LaneFilter::run<kSum, 1>;
    if (vectors_ == 2) return &LaneFilter::run<kSum, 2>;
    return vectors_ <= kMostVectors ? &LaneFilter::run<kSum, 4> : &LaneFilter::run<kSum, 0>;
  }

  // Gathers if kVectors is 0. It may write `left` elements, since later rows overwrite the excess.
  template <bool kSum, int kVectors>
  void run(const T* from, T* to, int64_t left) const {
    const hn::ScalableTag<T> d;
    const hn::RebindToSigned<decltype(d)> di;
    const int64_t weight_step = width_ == 1 ? 0 : kN;
    const int64_t dilation = dilation_;
    const int64_t width = width_;
    const T* weights = weights_.data();
    for (const Vector& vector : table_) {
      const auto places = hn::LoadU(di, vector.places);
      const auto counts = hn::LoadU(di, vector.counts);
      const auto lanes = hn::IndicesFromVec(d, hn::And(places, hn::Set(di, kN - 1)));
      auto total = hn::Set(d, kSum ? 0 : -std::numeric_limits<T>::infinity());
      int64_t t = 0;
      for (; vector.straight && t < vector.taps; ++t) {
        const auto value = hn::LoadU(d, from + vector.base + t * dilation);
        total = kSum ? hn::MulAdd(value, hn::LoadU(d, weights + t * weight_step), total) : greater_or_nan(total, value);
      }
      for (; t < vector.taps; ++t) {
        const T* x = from + vector.base + t * dilation;
        auto value = kVectors == 0 ? hn::GatherIndex(d, x, places) : hn::TableLookupLanes(hn::LoadU(d, x), lanes);
        for (int i = 1; i < kVectors; ++i) {
          const auto further = hn::RebindMask(d, hn::Gt(places, hn::Set(di, i * kN - 1)));
          value = hn::IfThenElse(further, hn::TableLookupLanes(hn::LoadU(d, x + i * kN), lanes), value);
        }
        const auto used = hn::RebindMask(d, hn::Gt(counts, hn::Set(di, static_cast<Index>(t))));
        if constexpr (kSum) {
          total = hn::MulAdd(hn::IfThenElseZero(used, value), hn::LoadU(d, weights + t * weight_step), total);
        } else {
          total = greater_or_nan(total, hn::IfThenElse(used, value, total));
        }
      }
      if (left < kN) return store_first(total, left, to);
      hn::StoreU(total, d, to);
      to += kN;
      left -= kN;
      weights += width * kN;
    }
  }

  // The largest of one tap is that tap, as when Resize takes the nearest.
  void pick(const T* from, T* to, int64_t left) const {
    const hn::ScalableTag<T> d;
    for (const Vector& vector : table_) {
      const auto lanes = hn::IndicesFromVec(d, hn::LoadU(hn::RebindToSigned<decltype(d)>(), vector.places));
      const auto value = hn::TableLookupLanes(hn::LoadU(d, from + vector.base), lanes);
      if (left < kN) return store_first(value, left, to);
      hn::StoreU(value, d, to);
      to += kN;
      left -= kN;
    }
  }

  static HWY_INLINE void store_first(hn::Vec<hn::ScalableTag<T>> value, int64_t count, T* to) {
    T lanes[kN];
    hn::StoreU(value, hn::ScalableTag<T>(), lanes);
    std::memcpy(to, lanes, count * sizeof(T));
  }

  bool sum_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t dilation_;
  int64_t width_;
  int64_t vectors_ = 1;  // that the first taps of one vector of outputs lie in, at most
  int64_t most_taps_ = 0;
  std::vector<Vector> table_;
  std::vector<T> weights_;  // by vector, tap and lane
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
