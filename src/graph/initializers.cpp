#include "graph/initializers.h"

#include <charconv>
#include <filesystem>

#include "core/copy.h"
#include "core/files.h"
#include "core/strided.h"
#include "formats/proto.h"

namespace kernelry::graph {
namespace {

namespace fs = std::filesystem;

// Smaller constants are copied, which aligns them.
constexpr size_t kLeastInPlace = 32 << 10;
// A sparse one is stored dense, and a few bytes must not ask for all memory.
constexpr uint64_t kMaxSparseBytes = uint64_t{4} << 30;

bool lies_in(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

uint64_t number_in(const formats::TensorProto& proto, const std::string& key, uint64_t otherwise) {
  const auto found = proto.reference.find(key);
  if (found == proto.reference.end()) return otherwise;
  const std::string& text = found->second;
  uint64_t number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) fail("its {} is '{}'", key, text);
  return number;
}

// The offset and the length of external data, in a file of that size.
std::pair<uint64_t, uint64_t> range_of(formats::TensorProto& proto, uint64_t needed, uint64_t size) {
  const uint64_t offset = number_in(proto, "offset", 0);
  const uint64_t length = number_in(proto, "length", needed);
  if (offset > size || length > size - offset) {
    fail("it is {} bytes from {} of '{}', but that has only {}", length, offset, proto.reference["location"], size);
  }
  return {offset, length};
}

}  // namespace

const std::shared_ptr<const Bytes>& Initializers::external(const std::string& location) {
  if (const auto found = external_.find(location); found != external_.end()) return found->second;
  if (path_.empty())
    fail("its data is in the file '{}', so the model must be loaded from its path, or with that file", location);
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos || relative.has_root_path() ||
      *relative.begin() == "..") {
    fail("its data is at '{}', which is not inside the model's folder", location);
  }
  // In Hugging Face's cache the model and its data are both links into one folder of blobs.
  std::error_code error;
  const fs::path folder = fs::absolute(path_, error).parent_path();
  const fs::path file = fs::canonical(folder / relative, error);
  if (error) fail("cannot read {}: {}", (folder / relative).string(), error.message());
  if (!lies_in(file, fs::canonical(folder, error)) && !lies_in(file, fs::canonical(path_, error).parent_path())) {
    fail("its data is at '{}', a link that leaves the model's folder", location);
  }
  const auto bytes = std::make_shared<const Bytes>(file.string());
  in_context(location, [&] { refuse_stand_in(bytes->view(), "the model's data"); });
  return external_[location] = bytes;
}

Tensor Initializers::tensor_of(formats::TensorProto& proto) {
  const Layout& layout = proto.layout;
  const uint64_t needed = bytes_of(layout.dtype, layout.shape.count());
  if (const auto found = remote_.find(proto.reference["location"]); proto.external && found != remote_.end()) {
    if (remote_checked_.insert(found->first).second) {
      std::string start(std::min<uint64_t>(found->second.size, 256), ' ');
      found->second.fetch(0, start.size(), start.data());
      in_context(found->first, [&] { refuse_stand_in(start, "the model's data"); });
    }
    const auto range = range_of(proto, needed, found->second.size);
    if (range.second != needed) fail("it has {} bytes, but its type and shape need {}", range.second, needed);
    const auto fetch = [fetch = found->second.fetch, range](void* to) { fetch(range.first, range.second, to); };
    return {std::make_shared<HostStorage>(needed, fetch), layout};
  }
  const std::shared_ptr<const Bytes> source = proto.external ? external(proto.reference["location"]) : model_;
  std::string_view data = proto.data();
  if (proto.external) {
    const auto [offset, length] = range_of(proto, needed, source->view().size());
    data = source->view().substr(offset, length);
  }
  const bool in_source = proto.external || proto.listed.empty();
  if (!in_source || needed < kLeastInPlace || data.size() != needed) {
    return formats::tensor_from_bytes(layout.dtype, layout.shape, data);
  }
  return {std::make_shared<HostStorage>(source, data), layout};
}

formats::NamedTensor Initializers::dense(std::string_view message) {
  formats::TensorProto proto(message);
  return {proto.name,
          naming([&] { return formatted("the tensor '{}'", proto.name); },
                 [&] { return proto.packed ? formats::unpacked(tensor_of(proto), *proto.packed) : tensor_of(proto); })};
}

std::optional<Nibbles> Initializers::nibbles(std::string_view message) {
  formats::TensorProto proto(message);
  const Layout elements = proto.packed.value_or(Layout());
  if (elements.dtype != DType::int4 && elements.dtype != DType::uint4) return std::nullopt;
  return Nibbles{proto.name, elements.shape, elements.dtype == DType::int4,
                 naming([&] { return formatted("the tensor '{}'", proto.name); }, [&] { return tensor_of(proto); })};
}

formats::NamedTensor Initializers::sparse(std::string_view message) {
  std::array<std::string_view, 2> parts;
  std::vector<int64_t> dims;
  for (formats::Message field(message); field.next();) {
    if (field.tag() <= 2) parts.at(field.tag() - 1) = field.bytes();
    if (field.tag() == 3) field.add_integers(dims);
  }
  const formats::NamedTensor values = dense(parts[0]);
  const Layout layout(values.tensor.dtype(), Shape(dims));
  const auto wrong = [&](std::string_view why) { fail("the sparse tensor '{}' {}", values.name, why); };
  const uint64_t bytes = bytes_of(layout.dtype, layout.shape.count());
  if (bytes > kMaxSparseBytes) wrong("would take more than 4 GiB");
  const int64_t count = values.tensor.shape().count();
  const Tensor given = count > 0 ? dense(parts[1]).tensor : host_tensor({DType::int64, {0}});
  // Its indices are offsets, or else a position each.
  const Shape space = given.shape().rank() == 1 ? Shape{layout.shape.count()} : layout.shape;
  if (given.dtype() != DType::int64 || given.shape().count() != count * std::ssize(space))
    wrong("has indices that do not fit its values");
  const std::vector<int64_t> indices = given.to_vector<int64_t>();
  const Tensor tensor = host_tensor(layout);
  std::fill_n(static_cast<char*>(writable(tensor).data), bytes, 0);
  auto index = indices.begin();
  for (int64_t i = 0; i < count; ++i) {
    int64_t offset = 0;
    for (const int64_t size : space) {
      if (*index < 0 || *index >= size) wrong("has an index out of range");
      offset = offset * size + *index++;
    }
    copy_elements(values.tensor.view(), i, 1, layout.dtype, advance(writable(tensor).data, offset, layout.dtype));
  }
  return {values.name, tensor};
}

std::vector<std::weak_ptr<const Bytes>> Initializers::files() const {
  std::vector<std::weak_ptr<const Bytes>> all{model_};
  for (const auto& [location, bytes] : external_) all.push_back(bytes);
  return all;
}

Tensor aligned(const Tensor& constant) {
  const View view = constant.view();
  if (reinterpret_cast<uintptr_t>(view.data) % size_of(view.dtype) == 0) return constant;
  const Tensor copy = dense_copy(in_compact_order(view));
  host_storage(copy)->freeze();
  host_storage(constant)->rest();
  return {copy.storage(), compact_layout(view)};
}

}  // namespace kernelry::graph
