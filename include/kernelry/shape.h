// Sizes or strides of up to eight axes, held inline.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace kernelry {

inline constexpr size_t kMaxRank = 8;

class Shape {
 public:
  Shape() = default;
  explicit Shape(std::span<const int64_t> sizes);
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  static Shape filled(size_t rank, int64_t size);

  size_t rank() const { return rank_; }
  size_t size() const { return rank_; }  // as a range
  int64_t operator[](size_t axis) const { return sizes_[axis]; }
  int64_t& operator[](size_t axis) { return sizes_[axis]; }
  int64_t back() const { return sizes_[rank_ - 1]; }
  int64_t& back() { return sizes_[rank_ - 1]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  void push_back(int64_t size);

  // The number of elements. Throws for a negative size, and for a product too large to address.
  int64_t count() const;

  bool operator==(const Shape& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  size_t rank_ = 0;
};

// Counted in elements. A stride may be zero (broadcast) or negative (reversed).
using Strides = Shape;

Strides dense_strides(const Shape& shape);

// "[2, 4]"
std::string to_string(const Shape& shape);

}  // namespace kernelry
