// Constants, however a model stores them: raw, listed, sparse, or in another file.
#pragma once

#include <map>

#include <set>

#include "formats/tensor_files.h"
#include "formats/tensor_proto.h"
#include "graph/nibbles.h"

namespace kernelry::graph {

// A file that is neither mapped nor in memory, and whose parts are fetched when they are needed.
struct RemoteFile {
  uint64_t size = 0;
  std::function<void(uint64_t offset, size_t bytes, void* destination)> fetch;
};
using RemoteFiles = std::map<std::string, RemoteFile>;

class Initializers {
 public:
  // `path` is the model's, or empty if it has no file. External data is looked for among `remote` first.
  Initializers(std::shared_ptr<const Bytes> model, std::string path, RemoteFiles remote)
      : model_(std::move(model)), path_(std::move(path)), remote_(std::move(remote)) {}

  // From a TensorProto in the model. A large one stays where it lies, which may be any address.
  formats::NamedTensor dense(std::string_view message);
  formats::NamedTensor sparse(std::string_view message);
  // Nothing unless its type is int4 or uint4.
  std::optional<Nibbles> nibbles(std::string_view message);

  std::vector<std::weak_ptr<const Bytes>> files() const;

 private:
  const std::shared_ptr<const Bytes>& external(const std::string& location);
  Tensor tensor_of(formats::TensorProto& proto);

  std::shared_ptr<const Bytes> model_;
  std::string path_;
  RemoteFiles remote_;
  std::set<std::string> remote_checked_;
  std::map<std::string, std::shared_ptr<const Bytes>> external_;
};

// Whether the node needs that input at an address that suits its type.
inline bool needs_alignment(const Node& node, size_t port) {
  const Port& spec = input_port(*node.package, port);
  return spec.use == Port::Use::data && !spec.spec["anyAddress"].truthy();
}

// The same elements at an address that suits their type.
Tensor aligned(const Tensor& constant);

}  // namespace kernelry::graph
