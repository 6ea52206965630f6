// Tensors in files: NumPy's .npy, .safetensors, and ONNX's TensorProto (.pb).
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernelry/tensor.h"

namespace kernelry::formats {

struct NamedTensor {
  std::string name;  // empty if the format has none
  Tensor tensor;
};

// The extension chooses the format. Errors name the file. With a `name`, only that tensor of a .safetensors is read.
std::vector<NamedTensor> read_tensors(const std::string& path, std::string_view name = {});
// The tensors must be dense and on the host. Only .safetensors holds more than one.
void write_tensors(const std::string& path, const std::vector<NamedTensor>& tensors);
// Throws unless the extension is known.
void check_extension(const std::string& path);

// The formats themselves, from and to the bytes of a file.
Tensor parse_npy(std::string_view bytes);
std::string encode_npy(const Tensor& tensor);
std::vector<NamedTensor> parse_safetensors(std::string_view bytes, std::string_view name);
std::string encode_safetensors(const std::vector<NamedTensor>& tensors);
NamedTensor parse_tensor_proto(std::string_view bytes);
std::string encode_tensor_proto(const NamedTensor& tensor);

// A dense tensor with a copy of little-endian `bytes`, which must be exactly as many as it needs.
Tensor tensor_from_bytes(DType dtype, const Shape& shape, std::string_view bytes);
std::string_view bytes_in(const Tensor& tensor);

}  // namespace kernelry::formats
