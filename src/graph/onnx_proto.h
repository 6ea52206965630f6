// The messages of an ONNX file, as far as running it needs them. They point into its bytes.
#pragma once

#include <map>

#include "kernelry/session.h"

namespace kernelry::graph {

inline constexpr int kMaxSubgraphDepth = 16;

struct GraphProto;

struct AttributeProto {
  std::string name = {};
  std::string reference = {};  // to an attribute of the function around it
  Value value = {};            // unless it is a tensor or a graph; a type is {dtype, sequence}
  std::optional<std::string_view> tensor = {};
  std::optional<std::string_view> sparse_tensor = {};
  std::shared_ptr<const GraphProto> graph = {};
};

struct NodeProto {
  std::string name;
  std::string op;  // with its domain
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<AttributeProto> attributes;
};

// From a ValueInfoProto.
struct DeclaredTensor : TensorInfo {
  bool untyped = true;
  std::string refusal;  // why its type is not supported
};

struct GraphProto {
  std::vector<NodeProto> nodes = {};
  std::vector<std::string_view> initializers = {};
  std::vector<std::string_view> sparse_initializers = {};
  std::vector<DeclaredTensor> inputs = {};
  std::vector<DeclaredTensor> outputs = {};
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
  GraphProto graph;
  std::map<std::pair<std::string, std::string>, FunctionProto> functions;  // by operator and overload
};

}  // namespace kernelry::graph
