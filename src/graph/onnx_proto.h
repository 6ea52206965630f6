// The messages of an ONNX file, as far as running it needs them. They point into its bytes.
#pragma once

#include <map>

#include "kernelry/session.h"

namespace kernelry::graph {

struct AttributeProto {
  explicit AttributeProto(std::string_view message);

  std::string name;
  std::string reference;  // to an attribute of the function around it
  Value value;            // unless it is a tensor; undefined for graphs and types
  std::optional<std::string_view> tensor;
  std::optional<std::string_view> sparse_tensor;
};

struct NodeProto {
  explicit NodeProto(std::string_view message);

  std::string name;
  std::string op;  // with its domain
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;
};

struct FunctionProto {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  int64_t opset = 0;
};

struct ModelProto {
  explicit ModelProto(std::string_view message);

  // Null if the node calls none of the model's functions.
  const FunctionProto* function_for(const NodeProto& node) const;

  int64_t ir_version = 0;
  int64_t opset = 0;  // of ai.onnx
  std::vector<NodeProto> nodes;
  std::vector<std::string_view> initializers;
  std::vector<std::string_view> sparse_initializers;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::map<std::pair<std::string, std::string>, FunctionProto> functions;  // by operator and overload
};

// From a ValueInfoProto. Without a type it is `untyped`. Throws for what is no tensor.
struct DeclaredTensor : TensorInfo {
  explicit DeclaredTensor(std::string_view message);
  bool untyped = true;
};

}  // namespace kernelry::graph
