#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "filter/rows.cpp"
#include "filter/rows.h"

#include <hwy/foreach_target.h>

#include <cmath>

#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/isa.h"
#include "cpu/transpose-inl.h"
#include "filter/row_filter-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using filter::Combine;
using filter::Term;

// Several vectors at once keep a long list of terms from waiting for each sum.
template <Combine kHow, int kVectors, class D, class T>
HWY_INLINE void combine_vectors(D d, std::span<const Term> terms, const T* from, const T* start, T* to) {
  constexpr size_t kN = hn::MaxLanes(D());
  hn::Vec<D> totals[kVectors];
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) {
    totals[i] = kHow != Combine::sum && !terms.empty() ? hn::Set(d, -std::numeric_limits<T>::infinity())
                : start != nullptr                     ? hn::LoadU(d, start + i * kN)
                                                       : hn::Zero(d);
  }
  for (const Term& term : terms) {
    const auto weight = hn::Set(d, static_cast<T>(term.weight));
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      auto value = hn::LoadU(d, from + term.offset + i * kN);
      if constexpr (kHow == Combine::scaled_max) value = term.weight == 0 ? hn::Zero(d) : hn::Mul(value, weight);
      totals[i] = kHow == Combine::sum ? hn::MulAdd(value, weight, totals[i]) : greater_or_nan(totals[i], value);
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kVectors; ++i) hn::StoreU(totals[i], d, to + i * kN);
}

template <Combine kHow, class T>
void combine_rows(const filter::Terms& all, const T* from, int64_t step, int64_t width, T* to, filter::Spacing spacing,
                  const T* start) {
  const hn::ScalableTag<T> d;
  const hn::CappedTag<T, 4> four;
  constexpr auto kFour = static_cast<int64_t>(hn::MaxLanes(four));
  const int64_t run = step == 1 && spacing.element == 1 ? width : 0;
  const auto start_at = [&](int64_t i) { return start != nullptr ? start + i : nullptr; };
  for (size_t row = 0; row < all.rows(); ++row, to += spacing.row) {
    const std::span<const Term> terms = all.of(row);
    int64_t i = 0;
    for (; i + 4 * kLanes<T> <= run; i += 4 * kLanes<T>)
      combine_vectors<kHow, 4>(d, terms, from + i, start_at(i), to + i);
    // A last vector overlaps the one before.
    for (; run >= kLanes<T> && i < run; i += kLanes<T>) {
      i = std::min(i, run - kLanes<T>);
      combine_vectors<kHow, 1>(d, terms, from + i, start_at(i), to + i);
    }
    for (; kFour < kLanes<T> && run >= kFour && i < run; i += kFour) {
      i = std::min(i, run - kFour);
      combine_vectors<kHow, 1>(four, terms, from + i, start_at(i), to + i);
    }
    for (; i < width; ++i)
      combine_vectors<kHow, 1>(hn::CappedTag<T, 1>(), terms, from + i * step, start_at(i), to + i * spacing.element);
  }
}

template <class S, class T>
void widen_integers(const void* data, int64_t step, int64_t count, void* to) {
  const auto* from = static_cast<const S*>(data);
  int64_t i = 0;
  if constexpr (sizeof(S) < 4) {
    const hn::ScalableTag<int32_t> di;
    const hn::RebindToFloat<decltype(di)> d;
    for (; step == 1 && i + kLanes<T> <= count; i += kLanes<T>) {
      const auto whole = hn::PromoteTo(di, hn::LoadU(hn::Rebind<S, decltype(di)>(), from + i));
      hn::StoreU(hn::ConvertTo(d, whole), d, static_cast<T*>(to) + i);
    }
  }
  for (; i < count; ++i) static_cast<T*>(to)[i] = static_cast<T>(from[i * step]);
}

template <class S, class T>
void narrow_integers(const void* wide, int64_t count, void* data, bool truncate) {
  using Limits = std::numeric_limits<S>;
  const auto* from = static_cast<const T*>(wide);
  auto* to = static_cast<S*>(data);
  int64_t i = 0;
  if constexpr (sizeof(S) < 4) {
    const hn::ScalableTag<T> d;
    const hn::RebindToSigned<decltype(d)> di;
    const hn::Rebind<S, decltype(d)> ds;
    for (; i + kLanes<T> <= count; i += kLanes<T>) {
      const auto x = hn::Clamp(hn::LoadU(d, from + i), hn::Set(d, Limits::min()), hn::Set(d, Limits::max()));
      hn::StoreU(hn::DemoteTo(ds, truncate ? hn::ConvertTo(di, x) : hn::NearestInt(x)), ds, to + i);
    }
  }
  for (; i < count; ++i) {
    const T x = truncate ? from[i] : std::nearbyint(from[i]);
    to[i] = x >= static_cast<T>(Limits::max())  ? Limits::max()
            : x > static_cast<T>(Limits::min()) ? static_cast<S>(x)
                                                : Limits::min();
  }
}

template <class T>
class RowsOf final : public filter::Rows {
 public:
  RowsOf(DType stored, bool truncate, int64_t isa)
      : converter_(is_float(stored) ? stored : dtype_of<T>, dtype_of<T>, isa),
        stored_bytes_(static_cast<int64_t>(size_of(stored))),
        truncate_(truncate) {
    wide = dtype_of<T>;
    bytes = sizeof(T);
    same = stored == wide;
    if (is_float(stored)) return;
    visit_integer(stored, [&]<class S>(S) {
      if constexpr ((sizeof(S) < 4) == std::is_same_v<T, float>) {
        widen_integers_ = &widen_integers<S, T>;
        narrow_integers_ = &narrow_integers<S, T>;
      }
    });
  }

  void combine(Combine how, const filter::Terms& terms, const void* from, int64_t from_step, int64_t width, void* to,
               filter::Spacing to_spacing, const void* start) const override {
    const auto loop = how == Combine::sum   ? &combine_rows<Combine::sum, T>
                      : how == Combine::max ? &combine_rows<Combine::max, T>
                                            : &combine_rows<Combine::scaled_max, T>;
    loop(terms, static_cast<const T*>(from), from_step, width, static_cast<T*>(to), to_spacing,
         static_cast<const T*>(start));
  }

  std::unique_ptr<filter::RowFilter> row_filter(Combine how, const filter::Taps& taps,
                                                const filter::Stretch& stretch) const override {
    return std::make_unique<LaneFilter<T>>(how, taps, stretch);
  }

  void transpose(const void* source, int64_t from_row, int64_t rows, int64_t columns, void* target,
                 int64_t to_row) const override {
    const auto* from = static_cast<const T*>(source);
    auto* to = static_cast<T*>(target);
#if HWY_TARGET != HWY_SCALAR
    if constexpr (std::is_same_v<T, float>) {
      if (rows >= 4 && columns >= 4) {
        // The rows that lie far apart are visited once, four at a time: more would crowd one cache set.
        const bool by_rows = from_row > to_row;
        const auto [outer, inner] = by_rows ? std::pair(rows, columns) : std::pair(columns, rows);
        for (int64_t i = 0; i < outer; i += 4) {
          for (int64_t j = 0; j < inner; j += 4) {
            const int64_t row = std::min(by_rows ? i : j, rows - 4);
            const int64_t column = std::min(by_rows ? j : i, columns - 4);
            transpose_four(from + row * from_row + column, from_row, to + column * to_row + row, to_row);
          }
        }
        return;
      }
    }
#endif
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = 0; row < rows; ++row)
        hwy::CopyBytes<sizeof(T)>(from + row * from_row + column, to + column * to_row + row);
    }
  }

  void keep_greater(const void* values, int64_t count, int64_t number, void* best, void* winners) const override {
    const auto keep = [&](auto d, int64_t i) HWY_ATTR {
      const auto value = hn::LoadU(d, static_cast<const T*>(values) + i);
      const auto old = hn::LoadU(d, static_cast<T*>(best) + i);
      const auto winner = hn::LoadU(d, static_cast<T*>(winners) + i);
      const auto beats = hn::Or(hn::Gt(value, old), hn::AndNot(hn::IsNaN(old), hn::IsNaN(value)));
      const auto wins = hn::Or(beats, hn::Eq(winner, hn::Zero(d)));
      hn::StoreU(hn::IfThenElse(wins, value, old), d, static_cast<T*>(best) + i);
      hn::StoreU(hn::IfThenElse(wins, hn::Set(d, static_cast<T>(number)), winner), d, static_cast<T*>(winners) + i);
    };
    if (count < kLanes<T>) return for_vectors<T>(count, keep);
    // Twice is as once, so the last vector may overlap.
    for (int64_t i = 0; i < count; i += kLanes<T>) keep(hn::ScalableTag<T>(), std::min(i, count - kLanes<T>));
  }

  void raise(void* row, int64_t count, int64_t power) const override {
    T* values = static_cast<T*>(row);
    for_vectors<T>(count, [&](auto d, int64_t i) HWY_ATTR {
      auto square = hn::Abs(hn::LoadU(d, values + i));
      auto result = power % 2 == 1 ? square : hn::Set(d, 1);
      for (int64_t left = power >> 1; left > 0; left >>= 1) {
        square = hn::Mul(square, square);
        if (left % 2 == 1) result = hn::Mul(result, square);
      }
      hn::StoreU(result, d, values + i);
    });
  }

  void root(void* row, int64_t count, int64_t power) const override {
    T* values = static_cast<T*>(row);
    for (; power % 2 == 0; power /= 2) {
      for_vectors<T>(
          count, [&](auto d, int64_t i) HWY_ATTR { hn::StoreU(hn::Sqrt(hn::LoadU(d, values + i)), d, values + i); });
    }
    for (int64_t i = 0; power > 1 && i < count; ++i) values[i] = std::pow(values[i], 1 / static_cast<T>(power));
  }

  void widen(const void* data, int64_t offset, int64_t step, int64_t count, void* to) const override {
    if (widen_integers_ == nullptr) return converter_.widen(data, offset, step, count, to);
    widen_integers_(static_cast<const char*>(data) + offset * stored_bytes_, step, count, to);
  }

  void narrow(const void* from, int64_t count, void* data, int64_t offset) const override {
    if (narrow_integers_ == nullptr) return converter_.narrow(from, count, data, offset);
    narrow_integers_(from, count, static_cast<char*>(data) + offset * stored_bytes_, truncate_);
  }

 private:
  cpu::Converter converter_;
  int64_t stored_bytes_;
  bool truncate_;
  cpu::Converter::Widen widen_integers_ = nullptr;
  void (*narrow_integers_)(const void*, int64_t, void*, bool) = nullptr;
};

std::unique_ptr<filter::Rows> rows_for(DType stored, bool truncate, int64_t isa) {
  if (stored == DType::float32 || size_of(stored) < 4) return std::make_unique<RowsOf<float>>(stored, truncate, isa);
  return std::make_unique<RowsOf<double>>(stored, truncate, isa);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {
HWY_EXPORT(rows_for);
}  // namespace

std::unique_ptr<filter::Rows> filter::make_rows(DType stored, Rounding rounding, int64_t isa) {
  if (rounding == Rounding::none) {
    const size_t size = size_of(stored);
    stored = size == 1 ? DType::uint8 : size == 2 ? DType::uint16 : size == 4 ? DType::float32 : DType::float64;
  }
  return cpu::for_target(HWY_DISPATCH_TABLE(rows_for), isa)(stored, rounding == Rounding::toward_zero, isa);
}

void filter::Terms::add_product(Term common, std::span<const std::span<const Term>> axes) {
  size_t total = 1;
  for (const std::span<const Term> axis : axes) total *= axis.size();
  Term* terms = add(total);
  if (total == 0) return;
  if (axes.size() == 2) {
    for (const Term& outer : axes[0]) {
      for (const Term& inner : axes[1])
        *terms++ = {common.offset + outer.offset + inner.offset, common.weight * outer.weight * inner.weight};
    }
    return;
  }
  terms[0] = common;
  size_t count = 1;
  for (const std::span<const Term> axis : axes) {
    // From the back, so that no term is overwritten before it is read.
    for (size_t i = count; i-- > 0;) {
      const Term outer = terms[i];
      Term* to = terms + i * axis.size();
      for (const Term& inner : axis) *to++ = {outer.offset + inner.offset, outer.weight * inner.weight};
    }
    count *= axis.size();
  }
}

}  // namespace kernelry
#endif
