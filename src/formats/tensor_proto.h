// ONNX's TensorProto, as it is stored.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "kernelry/tensor.h"

namespace kernelry::formats {

struct TensorProto {
  explicit TensorProto(std::string_view message);

  // The little-endian elements, unless they are external.
  std::string_view data() const { return listed.empty() ? raw : listed; }

  std::string name;
  Layout layout;                 // of the data: bytes, if the elements are packed
  std::optional<Layout> packed;  // of elements that share bytes
  std::string_view raw;          // in the message
  std::string listed;            // from the fields that hold them one by one
  bool external = false;
  std::map<std::string, std::string> reference;  // to another file: "location", "offset", "length"
};

// Gives a byte of its own to each element of a stream of bits, in which the first one is lowest.
Tensor unpacked(const Tensor& bytes, const Layout& elements);

}  // namespace kernelry::formats
