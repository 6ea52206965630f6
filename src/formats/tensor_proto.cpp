// ONNX's TensorProto, as its test data sets store tensors.
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "core/text.h"
#include "formats/tensor_files.h"

namespace kernelry::formats {
namespace {

using protozero::pbf_wire_type;

enum Field : uint8_t {
  kDims = 1,
  kType = 2,
  kFloats = 4,
  kInt32s = 5,
  kInt64s = 7,
  kName = 8,
  kRaw = 9,
  kDoubles = 10,
  kUint64s = 11,
  kExternal = 13
};

struct Fields {
  std::vector<int64_t> dims;
  std::vector<int64_t> type;
  std::vector<int64_t> integers;  // the elements, if they are stored one by one; for 16-bit floats their bits
  std::string name;
  std::string bytes;
};

// A repeated field may come packed or one value at a time.
void read_integers(protozero::pbf_reader& message, std::vector<int64_t>& values) {
  if (message.wire_type() == pbf_wire_type::varint) return values.push_back(message.get_int64());
  if (message.wire_type() != pbf_wire_type::length_delimited) fail("this is not an ONNX tensor");
  for (const int64_t value : message.get_packed_int64()) values.push_back(value);
}

void read_bytes(protozero::pbf_reader& message, std::string& bytes) {
  const auto append = [&](auto value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof(value)); };
  switch (message.wire_type()) {
    case pbf_wire_type::fixed32: return append(message.get_fixed32());
    case pbf_wire_type::fixed64: return append(message.get_fixed64());
    case pbf_wire_type::length_delimited: bytes += message.get_bytes(); return;
    default: fail("this is not an ONNX tensor");
  }
}

Fields read_fields(std::string_view bytes) {
  Fields fields;
  for (protozero::pbf_reader message(bytes.data(), bytes.size()); message.next();) {
    switch (message.tag()) {
      case kDims: read_integers(message, fields.dims); break;
      case kType: read_integers(message, fields.type); break;
      case kInt32s:
      case kInt64s:
      case kUint64s: read_integers(message, fields.integers); break;
      case kFloats:
      case kDoubles:
      case kRaw: read_bytes(message, fields.bytes); break;
      case kName: read_bytes(message, fields.name); break;
      case kExternal: fail("the tensor's data is in another file");
      default: message.skip();
    }
  }
  return fields;
}

}  // namespace

NamedTensor parse_tensor_proto(std::string_view bytes) {
  Fields fields;
  try {
    fields = read_fields(bytes);
  } catch (const protozero::exception& error) {
    fail("this is not an ONNX tensor, or it is cut short ({})", error.what());
  }
  if (fields.type.size() != 1 || fields.type[0] < 0 || fields.type[0] > UINT8_MAX) fail("this is not an ONNX tensor");
  const auto dtype = static_cast<DType>(fields.type[0]);
  for (const int64_t& value : fields.integers)
    fields.bytes.append(reinterpret_cast<const char*>(&value), size_of(dtype));
  return {fields.name, tensor_from_bytes(dtype, Shape(fields.dims), fields.bytes)};
}

std::string encode_tensor_proto(const NamedTensor& tensor) {
  const std::string_view data = bytes_in(tensor.tensor);
  if (data.size() >= INT32_MAX) fail("a .pb file holds less than 2 GiB");
  std::string bytes;
  protozero::pbf_writer message(bytes);
  for (const int64_t size : tensor.tensor.shape()) message.add_int64(kDims, size);
  message.add_int32(kType, static_cast<int32_t>(tensor.tensor.dtype()));
  message.add_string(kName, tensor.name);
  message.add_bytes(kRaw, data.data(), data.size());
  return bytes;
}

}  // namespace kernelry::formats
