#include "formats/tensor_proto.h"

#include <protozero/pbf_writer.hpp>

#include "core/arithmetic.h"
#include "core/storage.h"
#include "core/tiny.h"
#include "core/types.h"
#include "formats/proto.h"
#include "formats/tensor_files.h"

namespace kernelry::formats {
namespace {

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
  kReference = 13,
  kLocation = 14
};

int64_t stream_bytes(const Layout& elements) {
  return ceil_div(checked_multiply(elements.shape.count(), bits_of(elements.dtype)), 8);
}

std::string stream_of(const Tensor& tensor) {
  const int bits = bits_of(tensor.dtype());
  std::string stream;
  unsigned waiting = 0;
  int held = 0;
  for (const char code : bytes_in(tensor)) {
    waiting |= (static_cast<uint8_t>(code) & ((1U << bits) - 1)) << held;
    for (held += bits; held >= 8; held -= 8, waiting >>= 8) stream += static_cast<char>(waiting);
  }
  if (held > 0) stream += static_cast<char>(waiting);
  return stream;
}

std::pair<std::string, std::string> entry_of(std::string_view bytes) {
  std::pair<std::string, std::string> entry;
  for (Message field(bytes); field.next();) (field.tag() == 1 ? entry.first : entry.second) = field.text();
  return entry;
}

}  // namespace

TensorProto::TensorProto(std::string_view message) {
  std::vector<int64_t> dims;
  std::vector<int64_t> integers;  // for 16-bit floats their bits
  int64_t code = 0;
  for (Message field(message); field.next();) {
    switch (field.tag()) {
      case kDims: field.add_integers(dims); break;
      case kType: code = field.integer(); break;
      case kInt32s:
      case kInt64s:
      case kUint64s: field.add_integers(integers); break;
      case kFloats:
      case kDoubles: listed += field.fixed(); break;
      case kRaw: raw = field.bytes(); break;
      case kName: name = field.text(); break;
      case kReference: reference.insert(entry_of(field.bytes())); break;
      case kLocation: external = field.integer() == 1; break;
      default: break;
    }
  }
  if (code == 0) fail("this is not an ONNX tensor: it has no type");
  layout = naming([&] { return formatted("the tensor '{}'", name); },
                  [&] { return Layout(dtype_of_code(code), Shape(dims)); });
  // 6-bit elements that are listed have an entry each.
  if (const int bits = bits_of(layout.dtype); bits < 8 && (bits != 6 || integers.empty())) {
    packed = layout;
    layout = Layout(DType::uint8, {stream_bytes(layout)});
  }
  for (const int64_t& value : integers) listed.append(reinterpret_cast<const char*>(&value), size_of(layout.dtype));
}

Tensor unpacked(const Tensor& bytes, const Layout& elements) {
  const int bits = bits_of(elements.dtype);
  const Tensor tensor = host_tensor(elements);
  const auto* from = static_cast<const uint8_t*>(bytes.view().data);
  auto* to = static_cast<uint8_t*>(writable(tensor).data);
  unsigned waiting = 0;
  int held = 0;
  for (int64_t i = 0, count = elements.shape.count(); i < count; ++i, held -= bits, waiting >>= bits) {
    for (; held < bits; held += 8) waiting |= unsigned{*from++} << held;
    to[i] = static_cast<uint8_t>(waiting & ((1U << bits) - 1));
  }
  host_storage(bytes)->rest();
  return tensor;
}

NamedTensor parse_tensor_proto(std::string_view bytes) {
  const TensorProto proto(bytes);
  if (proto.external) fail("the tensor's data is in another file");
  const Tensor stored = tensor_from_bytes(proto.layout.dtype, proto.layout.shape, proto.data());
  return {proto.name, proto.packed ? unpacked(stored, *proto.packed) : stored};
}

std::string encode_tensor_proto(const NamedTensor& tensor) {
  const std::string stream = bits_of(tensor.tensor.dtype()) < 8 ? stream_of(tensor.tensor) : "";
  const std::string_view data = stream.empty() ? bytes_in(tensor.tensor) : stream;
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
