#include "kernelry/shape.h"

#include "core/text.h"

namespace kernelry {
namespace {

// Leaves room to count a tensor's bytes, and to round sizes up, in 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 56;

void check_rank(size_t rank) {
  if (rank > kMaxRank) fail("a tensor has at most {} axes, but this one has {}", kMaxRank, rank);
}

}  // namespace

Shape::Shape(std::span<const int64_t> sizes) : rank_(sizes.size()) {
  check_rank(rank_);
  std::ranges::copy(sizes, sizes_.begin());
}

Shape Shape::filled(size_t rank, int64_t size) {
  check_rank(rank);
  Shape shape;
  shape.rank_ = rank;
  shape.sizes_.fill(size);
  return shape;
}

void Shape::push_back(int64_t size) {
  check_rank(rank_ + 1);
  sizes_[rank_++] = size;
}

int64_t Shape::count() const {
  // Zeros are left out of the product, so that the strides of an empty tensor cannot overflow either.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : *this) {
    if (size < 0) fail("the shape {} has a negative size", to_string(*this));
    empty = empty || size == 0;
    if (__builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product) || product > kMaxElements) {
      fail("the shape {} has too many elements to address", to_string(*this));
    }
  }
  return empty ? 0 : product;
}

Strides dense_strides(const Shape& shape) {
  shape.count();
  Strides strides = shape;
  int64_t stride = 1;
  for (size_t axis = shape.rank(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return formatted("[{}]", join(sizes));
}

}  // namespace kernelry
