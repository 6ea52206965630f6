// NumPy's format: a magic word, a version, a Python dict that describes the array, and the data.
#include <cstring>

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/storage.h"
#include "formats/tensor_files.h"
#include "jinja/evaluate.h"

namespace kernelry::formats {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

const Dict& npy_codes() {
  static const Dict kCodes{{"float32", "f4"}, {"float16", "f2"}, {"float64", "f8"}, {"bool", "b1"},
                           {"int8", "i1"},    {"int16", "i2"},   {"int32", "i4"},   {"int64", "i8"},
                           {"uint8", "u1"},   {"uint16", "u2"},  {"uint32", "u4"},  {"uint64", "u8"}};
  return kCodes;
}

DType dtype_of_descr(const Value& description) {
  for (const auto& [name, code] : npy_codes()) {
    if (description.is(Value::Kind::string) && description.as_string().size() == 3 &&
        code == description.as_string().substr(1)) {
      return dtype_named(name);
    }
  }
  fail("its elements are {}, which is no real number type of NumPy's own", to_json(description));
}

Shape reversed(const Shape& shape) {
  Shape result;
  for (size_t axis = shape.rank(); axis-- > 0;) result.push_back(shape[axis]);
  return result;
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  if (bytes.size() < 12 || !bytes.starts_with(kMagic)) fail("this is not a .npy file");
  if (bytes[6] < 1 || bytes[6] > 3) fail("version {} of the .npy format is unknown", static_cast<int>(bytes[6]));
  const size_t start = bytes[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, bytes.data() + 8, start - 8);
  if (length > bytes.size() - start) fail("the file ends inside its header");
  // Python's literals are expressions of our language too.
  const Value header = in_context("its header is damaged", [&] {
    const Value dict = jinja::evaluate(jinja::parse_expression(bytes.substr(start, length)), jinja::Scope());
    dict["shape"].as_shape();
    return dict;
  });
  const DType dtype = dtype_of_descr(header["descr"]);
  const Shape shape = header["shape"].as_shape();
  Tensor tensor = tensor_from_bytes(dtype, shape, bytes.substr(start + length));
  if (header["descr"].as_string()[0] == '>') {
    char* element = static_cast<char*>(writable(tensor).data);
    for (int64_t i = shape.count(); i > 0; --i, element += size_of(dtype))
      std::reverse(element, element + size_of(dtype));
  }
  if (!header["fortran_order"].truthy()) return tensor;
  return {tensor.storage(), Layout(dtype, shape, reversed(dense_strides(reversed(shape))))};
}

std::string encode_npy(const Tensor& tensor) {
  const Value& code = lookup(npy_codes(), name_of(tensor.dtype()));
  if (!code.is_defined()) {
    fail(".npy cannot hold {}; {}.pb can", name_of(tensor.dtype()),
         tensor.dtype() == DType::bfloat16 ? ".safetensors and " : "");
  }
  std::string sizes;
  for (const int64_t size : tensor.shape()) sizes += formatted("{}, ", size);
  std::string header =
      formatted("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code.as_string(), sizes);
  header.resize(round_up(std::ssize(header) + 11, 64) - 11, ' ');  // the data starts aligned
  header += '\n';
  const std::string prefix{1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return std::string(kMagic).append(prefix).append(header).append(bytes_in(tensor));
}

}  // namespace kernelry::formats
