#include "arrays.h"

#include "core/storage.h"
#include "core/types.h"

namespace kernelry::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct TypeCode {
  DType dtype;
  Code code;
  std::string_view formats;  // of the buffer protocol
};

constexpr std::array<TypeCode, 13> kCodes{{
    {DType::float32, Code::Float, "f"},
    {DType::float16, Code::Float, "e"},
    {DType::float64, Code::Float, "d"},
    {DType::bfloat16, Code::Bfloat, ""},
    {DType::int64, Code::Int, "lq"},
    {DType::int32, Code::Int, "il"},
    {DType::int16, Code::Int, "h"},
    {DType::int8, Code::Int, "b"},
    {DType::uint64, Code::UInt, "LQ"},
    {DType::uint32, Code::UInt, "IL"},
    {DType::uint16, Code::UInt, "H"},
    {DType::uint8, Code::UInt, "B"},
    {DType::boolean, Code::Bool, "?"},
}};

nb::dlpack::dtype dlpack_type(DType dtype) {
  const auto code = static_cast<uint8_t>(std::ranges::find(kCodes, dtype, &TypeCode::dtype)->code);
  return {code, static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

nb::object helper(const char* name) { return nb::module_::import_("kernelry._arrays").attr(name); }

}  // namespace

BorrowedArray::BorrowedArray(nb::handle object, std::string_view what, bool writable) {
  try {
    if (try_buffer(object, writable) || try_dlpack(object, writable)) return;
    const auto adapted = nb::borrow<nb::tuple>(helper("adapt")(object, nb::str(what.data(), what.size()), writable));
    if (!try_buffer(adapted[0], writable)) fail("{} is an array that kernelry cannot read", what);
    view_.dtype = dtype_named(text_of(adapted[1], "the type"));
  } catch (const nb::python_error& error) {
    release();
    if (error.matches(PyExc_ValueError)) throw Error(nb::str(error.value()).c_str());
    throw;
  } catch (...) {
    release();
    throw;
  }
}

void BorrowedArray::release() {
  if (buffer_.obj != nullptr) PyBuffer_Release(&buffer_);
}

// The quickest way to NumPy's arrays.
bool BorrowedArray::try_buffer(nb::handle object, bool writable) {
  if (PyObject_GetBuffer(object.ptr(), &buffer_, writable ? PyBUF_RECORDS : PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return false;
  }
  const std::string_view format = buffer_.format != nullptr ? buffer_.format : "B";
  const int64_t size = buffer_.itemsize;
  const auto* type = std::ranges::find_if(kCodes, [&](const TypeCode& code) {
    return format.size() == 1 && code.formats.find(format[0]) != std::string_view::npos && size_of(code.dtype) == size;
  });
  bool usable = type != kCodes.end() && reinterpret_cast<uintptr_t>(buffer_.buf) % size == 0;
  view_ = View();
  for (int axis = 0; usable && axis < buffer_.ndim; ++axis) {
    usable = buffer_.strides != nullptr && buffer_.strides[axis] % size == 0;
    view_.shape.push_back(buffer_.shape[axis]);
    view_.strides.push_back(usable ? buffer_.strides[axis] / size : 0);
  }
  if (!usable) {
    release();
    return false;
  }
  view_.dtype = type->dtype;
  view_.data = buffer_.buf;
  return true;
}

bool BorrowedArray::try_dlpack(nb::handle object, bool writable) {
  // What has NumPy's interface and no usable buffer needs adapting.
  if (nb::hasattr(object, "__array_interface__") || !nb::hasattr(object, "__dlpack__")) return false;
  nb::ndarray<> mutable_probe;
  if (!nb::try_cast(object, capsule_, false) || capsule_.device_type() != nb::device::cpu::value) return false;
  if (writable && !nb::try_cast(object, mutable_probe, false)) return false;
  const auto* type =
      std::ranges::find(kCodes, capsule_.dtype(), [](const TypeCode& code) { return dlpack_type(code.dtype); });
  if (type == kCodes.end()) return false;
  view_ = View(capsule_.data(), Layout(type->dtype, Shape({capsule_.shape_ptr(), capsule_.ndim()}),
                                       Strides({capsule_.stride_ptr(), capsule_.ndim()})));
  return true;
}

nb::object as_numpy(const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  std::array<size_t, kMaxRank> sizes{};
  std::ranges::copy(shape, sizes.begin());
  // NumPy has none of these of its own.
  const bool foreign = tensor.dtype() == DType::bfloat16 || is_tiny(tensor.dtype());
  const DType bits = is_tiny(tensor.dtype()) ? DType::uint8 : DType::uint16;
  using Owner = std::shared_ptr<Storage>;
  const nb::capsule owner(new Owner(tensor.storage()), [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
  nb::object array = nb::ndarray<nb::numpy>(writable(tensor).data, shape.rank(), sizes.data(), owner, nullptr,
                                            dlpack_type(foreign ? bits : tensor.dtype()))
                         .cast();
  return foreign ? array.attr("view")(helper("numpy_type")(name_of(tensor.dtype()).data())) : array;
}

}  // namespace kernelry::python
