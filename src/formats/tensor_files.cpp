#include "formats/tensor_files.h"

#include <bit>

#include "core/files.h"
#include "core/storage.h"
#include "core/strided.h"
#include "core/text.h"

namespace kernelry::formats {
namespace {

static_assert(std::endian::native == std::endian::little, "the formats' bytes are used as they are");

bool has_extension(const std::string& path, std::string_view extension) {
  return lower_case(path).ends_with(extension);
}

}  // namespace

void check_extension(const std::string& path) {
  if (has_extension(path, ".npy") || has_extension(path, ".safetensors") || has_extension(path, ".pb")) return;
  fail("{} must end in .npy, .safetensors or .pb", path);
}

std::vector<NamedTensor> read_tensors(const std::string& path, std::string_view name) {
  check_extension(path);
  const std::string bytes = read_file(path);
  return in_context(path, [&]() -> std::vector<NamedTensor> {
    refuse_stand_in(bytes, "a tensor's file");
    if (has_extension(path, ".npy")) return {{"", parse_npy(bytes)}};
    if (has_extension(path, ".pb")) return {parse_tensor_proto(bytes)};
    return parse_safetensors(bytes, name);
  });
}

void write_tensors(const std::string& path, const std::vector<NamedTensor>& tensors) {
  check_extension(path);
  const std::string bytes = in_context(path, [&] {
    if (has_extension(path, ".safetensors")) return encode_safetensors(tensors);
    if (tensors.size() != 1) fail("this format holds one tensor, but there are {}", tensors.size());
    return has_extension(path, ".npy") ? encode_npy(tensors[0].tensor) : encode_tensor_proto(tensors[0]);
  });
  write_file(path, bytes);
}

Tensor tensor_from_bytes(DType dtype, const Shape& shape, std::string_view bytes) {
  const uint64_t needed = bytes_of(dtype, shape.count());
  if (bytes.size() != needed) {
    fail("{} {} needs {} bytes of data, but there are {}", name_of(dtype), to_string(shape), needed, bytes.size());
  }
  Tensor tensor = host_tensor(Layout(dtype, shape));
  std::ranges::copy(bytes, static_cast<char*>(writable(tensor).data));
  return tensor;
}

std::string_view bytes_in(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.view().data),
          static_cast<size_t>(bytes_of(tensor.dtype(), tensor.shape().count()))};
}

}  // namespace kernelry::formats
