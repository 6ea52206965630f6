// Constants, however a model stores them: raw, listed, sparse, or in another file.
#pragma once

#include <map>

#include "formats/tensor_files.h"
#include "graph/graph.h"

namespace kernelry::graph {

class Initializers {
 public:
  // `path` is the model's, or empty if it has no file.
  Initializers(std::shared_ptr<const Bytes> model, std::string path)
      : model_(std::move(model)), path_(std::move(path)) {}

  // From a TensorProto in the model. A large one stays where it lies, which may be any address.
  formats::NamedTensor dense(std::string_view message);
  formats::NamedTensor sparse(std::string_view message);

  std::vector<std::weak_ptr<const Bytes>> files() const;

 private:
  const std::shared_ptr<const Bytes>& external(const std::string& location);

  std::shared_ptr<const Bytes> model_;
  std::string path_;
  std::map<std::string, std::shared_ptr<const Bytes>> external_;
};

// Whether the node needs that input at an address that suits its type.
inline bool needs_alignment(const Node& node, size_t port) {
  const Port& spec = node.package->inputs[std::min(port, node.package->inputs.size() - 1)];
  return spec.use == Port::Use::data && !spec.spec["anyAddress"].truthy();
}

// The same elements at an address that suits their type.
Tensor aligned(const Tensor& constant);

}  // namespace kernelry::graph
