#include "core/copy.h"

#include <cstring>
#include <type_traits>

#include "core/strided.h"

namespace kernelry {
namespace {

template <class From, class To>
void copy_as(const View& source, int64_t first, int64_t count, void* destination) {
  const int64_t step = source.strides.back();
  for_each_run(source.shape, source.strides, first, count, [&](int64_t offset, int64_t done, int64_t length) {
    const From* from = static_cast<const From*>(source.data) + offset;
    To* to = static_cast<To*>(destination) + done;
    if constexpr (std::is_same_v<From, To>) {
      if (step == 1) return void(std::memcpy(to, from, static_cast<size_t>(length) * sizeof(To)));
      for (int64_t i = 0; i < length; ++i) to[i] = from[i * step];
    } else {
      for (int64_t i = 0; i < length; ++i) to[i] = static_cast<To>(static_cast<float>(from[i * step]));
    }
  });
}

}  // namespace

void copy_elements(const View& source, int64_t first, int64_t count, DType dtype, void* destination) {
  View merged = source;
  merge_axes(merged.shape, {&merged.strides, 1});
  if (source.dtype != dtype) {
    return visit_float(source.dtype, [&]<class From>(From) {
      visit_float(dtype, [&]<class To>(To) { copy_as<From, To>(merged, first, count, destination); });
    });
  }
  switch (size_of(dtype)) {
    case 1: return copy_as<uint8_t, uint8_t>(merged, first, count, destination);
    case 2: return copy_as<uint16_t, uint16_t>(merged, first, count, destination);
    case 4: return copy_as<uint32_t, uint32_t>(merged, first, count, destination);
    default: return copy_as<uint64_t, uint64_t>(merged, first, count, destination);
  }
}

void copy_elements(const View& source, DType dtype, void* destination) {
  copy_elements(source, 0, source.shape.count(), dtype, destination);
}

std::vector<double> to_doubles(const View& source) {
  std::vector<double> elements(static_cast<size_t>(source.shape.count()));
  copy_elements(source, DType::float64, elements.data());
  return elements;
}

}  // namespace kernelry
