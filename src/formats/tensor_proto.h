// ONNX's TensorProto, as it is stored.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "kernelry/view.h"

namespace kernelry::formats {

struct TensorProto {
  explicit TensorProto(std::string_view message);

  // The little-endian elements, unless they are external.
  std::string_view data() const { return listed.empty() ? raw : listed; }

  std::string name;
  Layout layout;
  std::string_view raw;  // in the message
  std::string listed;    // from the fields that hold them one by one
  bool external = false;
  std::map<std::string, std::string> reference;  // to another file: "location", "offset", "length"
};

}  // namespace kernelry::formats
