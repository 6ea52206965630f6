// What a model's nodes stand for: a package, one of its functions, or a body that ONNX's definition gives.
#pragma once

#include "graph/onnx_proto.h"

namespace kernelry::graph {

inline constexpr std::string_view kConstant = "ai.onnx.Constant";
// In an expansion, a node that stands for the subgraph in its only attribute. No file can name it, as it has no domain.
inline constexpr std::string_view kInlined = "inlined";
// Or a later one.
inline constexpr int64_t kOpsetOfExpansions = 9;

class Operators {
 public:
  // Throws with all the unsupported operators at once.
  Operators(const ModelProto& model, const SessionOptions& options);

  // Both are null if there is none.
  const FunctionProto* function_for(const NodeProto& node) const;
  std::shared_ptr<const Package> package_for(const NodeProto& node) const;
  // For an operator that is defined by others and has a subgraph, which no package can take.
  std::optional<GraphProto> expansion_of(const NodeProto& node, int64_t opset) const;

 private:
  void check_all() const;

  const ModelProto* model_;
  std::map<std::string, std::shared_ptr<const Package>> given_;
};

// Throws unless the operator of ai.onnx is known as that opset has it.
void check_opset(std::string_view op, int64_t opset);

}  // namespace kernelry::graph
