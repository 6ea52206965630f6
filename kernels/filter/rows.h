// The vector loops of operators whose outputs are weighted sums, or maxima, of rows of their input.
// They work on "wide" elements, float32 or float64, so that their callers need no templates.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernelry/dtype.h"

namespace kernelry::filter {

enum class Combine : uint8_t {
  sum,
  max,         // ignores the weights, and keeps the bits of a single term; NaN wins
  scaled_max,  // of the products
};

struct Term {
  int64_t offset;
  double weight;
};

// The terms of some rows of results.
class Terms {
 public:
  void clear() { ends_.clear(); }
  size_t rows() const { return ends_.size(); }
  std::span<const Term> of(size_t row) const {
    const size_t first = row == 0 ? 0 : ends_[row - 1];
    return {terms_.data() + first, ends_[row] - first};
  }

  // Adds a row, whose terms the caller then writes.
  Term* add(size_t count) {
    const size_t first = ends_.empty() ? 0 : ends_.back();
    if (first + count > terms_.size()) terms_.resize(2 * (first + count));
    ends_.push_back(first + count);
    return terms_.data() + first;
  }

  // Adds a row with a term for each way to pick one from every axis: offsets add up, and weights multiply.
  void add_product(Term common, std::span<const std::span<const Term>> axes);

 private:
  std::vector<Term> terms_;
  std::vector<size_t> ends_;
};

// Where rows lie, counted in elements.
struct Spacing {
  int64_t row;
  int64_t element = 1;
};

// The taps along one axis. Those of the output o are first[o] + t · dilation, for t below count[o].
struct Taps {
  double weight(int64_t o, int64_t t) const { return width == 1 ? weights[o] : weights[o * width + t]; }

  std::vector<int32_t> first;
  std::vector<int32_t> count;
  int64_t dilation = 1;
  int64_t width = 1;  // weights for each output; 1 if its taps all have the same
  std::vector<double> weights;
};

// Some outputs of an axis, and the positions that they read. Each stands for `inner` neighbouring elements.
struct Stretch {
  int64_t first;
  int64_t end;
  int64_t first_read;
  int64_t end_read;
  int64_t inner;
};

// Applies taps within a row.
class RowFilter {
 public:
  virtual ~RowFilter() = default;
  // `from` starts at the first position that is read. It must be followed by as much memory again, and kSlack elements.
  // An output without taps is left with any value.
  // Several rows follow each other without gaps, in both.
  virtual void apply(const void* from, void* to, int64_t rows) const = 0;

  static constexpr int64_t kSlack = 64;
};

class Rows {
 public:
  virtual ~Rows() = default;

  // Combines `width` elements from each term's offset on. Sums begin with the dense row `start`, or with zeros,
  // and that is also the result without terms. `to` overlaps nothing that is read.
  virtual void combine(Combine how, const Terms& terms, const void* from, int64_t from_step, int64_t width, void* to,
                       Spacing to_spacing, const void* start = nullptr) const = 0;
  // For sum and max.
  virtual std::unique_ptr<RowFilter> row_filter(Combine how, const Taps& taps, const Stretch& stretch) const = 0;
  virtual void transpose(const void* from, int64_t from_row, int64_t rows, int64_t columns, void* to,
                         int64_t to_row) const = 0;
  // Where a value beats the best, or the winner is still 0, it becomes the best and `number` the winner. NaN beats
  // numbers.
  virtual void keep_greater(const void* values, int64_t count, int64_t number, void* best, void* winners) const = 0;
  // |x| to the power, and its inverse, in place.
  virtual void raise(void* row, int64_t count, int64_t power) const = 0;
  virtual void root(void* row, int64_t count, int64_t power) const = 0;

  // From and to the stored type, with `offset` in its elements. Integers saturate.
  virtual void widen(const void* data, int64_t offset, int64_t step, int64_t count, void* to) const = 0;
  virtual void narrow(const void* from, int64_t count, void* data, int64_t offset) const = 0;

  // `elements` wide ones further on.
  void* at(void* row, int64_t elements) const { return static_cast<char*>(row) + elements * bytes; }
  const void* at(const void* row, int64_t elements) const { return static_cast<const char*>(row) + elements * bytes; }

  DType wide = DType::float32;
  int64_t bytes = 4;  // of a wide element
  bool same = true;   // whether stored elements are wide already
};

// What becomes of a result for an integer type.
enum class Rounding : uint8_t {
  nearest_even,
  toward_zero,
  none,  // elements of any type are only moved, by Combine::max of one term
};

std::unique_ptr<Rows> make_rows(DType stored, Rounding rounding, int64_t isa);

}  // namespace kernelry::filter
