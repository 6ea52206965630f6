#include "core/copy.h"

#include <cstring>
#include <type_traits>

#include "core/copy_bytes.h"
#include "core/strided.h"
#include "core/tiny.h"

namespace kernelry {
namespace {

// A constant may lie in a file at any address.
template <class T>
T element_at(const char* bytes, int64_t index) {
  T element;
  std::memcpy(&element, bytes + index * static_cast<int64_t>(sizeof(T)), sizeof(T));
  return element;
}

template <class To, class From>
To converted(From value) {
  if constexpr (std::is_class_v<From> || std::is_class_v<To>) {
    return static_cast<To>(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class From, class To>
void copy_run(const char* from, int64_t step, int64_t length, void* destination) {
  To* to = static_cast<To*>(destination);
  if constexpr (std::is_same_v<From, To>) {
    if (step == 1) return copy_bytes(to, from, static_cast<size_t>(length) * sizeof(To));
  }
  for (int64_t i = 0; i < length; ++i) to[i] = converted<To>(element_at<From>(from, i * step));
}

using CopyRun = void (*)(const char* from, int64_t step, int64_t length, void* destination);

CopyRun run_for(DType from, DType to) {
  if (from == to) return visit_bits(to, []<class T>(T) -> CopyRun { return copy_run<T, T>; });
  if (is_float(from)) {
    return visit_float(from, [&]<class From>(From) {
      return visit_float(to, []<class To>(To) -> CopyRun { return copy_run<From, To>; });
    });
  }
  return visit_integer(from, [&]<class From>(From) -> CopyRun {
    if (to == DType::float64) return copy_run<From, double>;
    if (to == DType::boolean) return copy_run<From, bool>;
    if (is_float(to)) fail("{} cannot be copied to {}", name_of(from), name_of(to));
    return visit_bits(to, []<class To>(To) -> CopyRun { return copy_run<From, To>; });
  });
}

// From or to a tiny type, through a wide one.
void copy_tiny(const View& source, int64_t first, int64_t count, DType dtype, void* destination) {
  const Shape shape{count};
  std::vector<double> reals(static_cast<size_t>(count));
  std::vector<int64_t> integers(reals.size());
  if (is_tiny(source.dtype)) {
    std::vector<uint8_t> codes(reals.size());
    copy_elements(source, first, count, source.dtype, codes.data());
    std::ranges::transform(codes, reals.begin(), [&](uint8_t code) { return tiny_values(source.dtype)[code]; });
    if (is_float(source.dtype)) return copy_elements(View(reals.data(), shape), dtype, destination);
    std::ranges::transform(reals, integers.begin(), [](double whole) { return static_cast<int64_t>(whole); });
    return copy_elements(View(integers.data(), shape), dtype, destination);
  }
  if (is_float(source.dtype) && !is_float(dtype))
    fail("{} cannot be copied to {}", name_of(source.dtype), name_of(dtype));
  if (is_float(dtype)) {
    copy_elements(source, first, count, DType::float64, reals.data());
  } else {
    copy_elements(source, first, count, DType::int64, integers.data());
    std::ranges::transform(integers, reals.begin(), [](int64_t whole) { return static_cast<uint8_t>(whole); });
  }
  std::ranges::transform(reals, static_cast<uint8_t*>(destination), [&](double x) { return tiny_code(dtype, x); });
}

}  // namespace

void copy_elements(const View& source, int64_t first, int64_t count, DType dtype, void* destination) {
  if (source.dtype != dtype && (is_tiny(source.dtype) || is_tiny(dtype)))
    return copy_tiny(source, first, count, dtype, destination);
  View merged = source;
  merge_axes(merged.shape, {&merged.strides, 1});
  const CopyRun copy = run_for(source.dtype, dtype);
  const auto from_size = static_cast<int64_t>(size_of(source.dtype));
  const auto to_size = static_cast<int64_t>(size_of(dtype));
  for_each_run(merged.shape, merged.strides, first, count, [&](int64_t offset, int64_t done, int64_t length) {
    copy(static_cast<const char*>(source.data) + offset * from_size, merged.strides.back(), length,
         static_cast<char*>(destination) + done * to_size);
  });
}

void copy_elements(const View& source, DType dtype, void* destination) {
  copy_elements(source, 0, source.shape.count(), dtype, destination);
}

std::vector<double> to_doubles(const View& source) {
  std::vector<double> elements(static_cast<size_t>(source.shape.count()));
  copy_elements(source, DType::float64, elements.data());
  return elements;
}

List to_list(const View& source) {
  if (is_float(source.dtype)) {
    const std::vector<double> reals = to_doubles(source);
    return {reals.begin(), reals.end()};
  }
  std::vector<int64_t> integers(static_cast<size_t>(source.shape.count()));
  copy_elements(source, DType::int64, integers.data());
  return {integers.begin(), integers.end()};
}

Tensor tensor_of_list(const Layout& dense, const List& numbers) {
  if (std::ssize(numbers) != dense.shape.count()) {
    fail("there are {} numbers, but the shape is {}", numbers.size(), to_string(dense.shape));
  }
  Tensor tensor = host_tensor(dense);
  std::vector<double> reals;
  std::vector<int64_t> integers;
  for (const Value& number : numbers) {
    is_float(dense.dtype) ? reals.push_back(number.as_real()) : integers.push_back(number.as_int());
  }
  copy_elements(is_float(dense.dtype) ? View(reals.data(), dense.shape) : View(integers.data(), dense.shape),
                dense.dtype, writable(tensor).data);
  return tensor;
}

Tensor dense_copy(const View& source) { return dense_copy(source, source.dtype); }

Tensor dense_copy(const View& source, DType dtype) {
  Tensor copy = host_tensor({dtype, source.shape});
  copy_elements(source, dtype, writable(copy).data);
  return copy;
}

}  // namespace kernelry
