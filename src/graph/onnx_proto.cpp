// The tags are those of onnx.proto.
#include "graph/onnx_proto.h"

#include "core/copy.h"
#include "formats/proto.h"

namespace kernelry::graph {
namespace {

using formats::Message;

// The last field with that tag, which is the one that counts.
std::optional<Message> field_of(std::string_view message, uint64_t tag) {
  std::optional<Message> found;
  for (Message field(message); field.next();) {
    if (field.tag() == tag) found = field;
  }
  return found;
}

std::string text_of(std::string_view message, uint64_t tag) {
  const std::optional<Message> field = field_of(message, tag);
  return field ? field->text() : "";
}

std::string with_domain(const std::string& domain, const std::string& name) {
  return (domain.empty() ? "ai.onnx" : domain) + "." + name;
}

void note_opset(std::string_view message, int64_t& opset) {
  const std::optional<Message> version = field_of(message, 2);
  if (version && with_domain(text_of(message, 1), "") == "ai.onnx.") opset = version->integer();
}

FunctionProto function_of(std::string_view message) {
  FunctionProto function;
  for (Message field(message); field.next();) {
    if (field.tag() == 4) function.inputs.push_back(field.text());
    if (field.tag() == 5) function.outputs.push_back(field.text());
    if (field.tag() == 7) function.nodes.emplace_back(field.bytes());
    if (field.tag() == 9) note_opset(field.bytes(), function.opset);
    if (field.tag() == 11) function.defaults.emplace_back(field.bytes());
  }
  return function;
}

Value dimension_of(std::string_view message) {
  // Some exporters write -1 for a size that they do not know.
  if (const std::optional<Message> size = field_of(message, 1); size && size->integer() >= 0) return size->integer();
  const std::string symbol = text_of(message, 2);
  return symbol.empty() ? Value(nullptr) : Value(symbol);
}

}  // namespace

AttributeProto::AttributeProto(std::string_view message) {
  enum Type : uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8 };
  int64_t type = 0;
  std::string floats;
  std::vector<int64_t> integers;
  List strings;
  for (Message field(message); field.next();) {
    const uint64_t tag = field.tag();
    if (tag == 1) name = field.text();
    if (tag == 2 || tag == 7) floats += field.fixed();
    if (tag == 3 || tag == 8) field.add_integers(integers);
    if (tag == 4 || tag == 9) strings.emplace_back(field.text());
    if (tag == 5) tensor = field.bytes();
    if (tag == 20) type = field.integer();
    if (tag == 21) reference = field.text();
    if (tag == 22) sparse_tensor = field.bytes();
  }
  const List reals = to_list(View(floats.data(), Layout(DType::float32, {std::ssize(floats) / 4})));
  // A writer may leave out a value of zero.
  if (type == kFloat) value = reals.empty() ? 0.0 : reals.back();
  if (type == kInt) value = integers.empty() ? 0 : integers.back();
  if (type == kString) value = strings.empty() ? "" : strings.back();
  if (type == kFloats) value = reals;
  if (type == kInts) value = List(integers.begin(), integers.end());
  if (type == kStrings) value = strings;
}

NodeProto::NodeProto(std::string_view message) {
  std::string domain;
  for (Message field(message); field.next();) {
    if (field.tag() == 1) inputs.push_back(field.text());
    if (field.tag() == 2) outputs.push_back(field.text());
    if (field.tag() == 3) name = field.text();
    if (field.tag() == 4) op = field.text();
    if (field.tag() == 5) attributes.emplace_back(field.bytes());
    if (field.tag() == 7) domain = field.text();
    if (field.tag() == 8) overload = field.text();
  }
  op = with_domain(domain, op);
  if (name.empty() && !outputs.empty()) name = outputs[0];
}

ModelProto::ModelProto(std::string_view message) {
  if (message.starts_with("version https://git-lfs")) fail("this is a Git LFS pointer, not the model itself");
  if (message.starts_with('<')) fail("this looks like an HTML page, not a model");
  for (Message field(message); field.next();) {
    if (field.tag() == 1) ir_version = field.integer();
    if (field.tag() == 8) note_opset(field.bytes(), opset);
    if (field.tag() != 25) continue;
    const std::string_view bytes = field.bytes();
    functions[{with_domain(text_of(bytes, 10), text_of(bytes, 1)), text_of(bytes, 13)}] = function_of(bytes);
  }
  const std::optional<Message> graph = field_of(message, 7);
  if (!graph) fail("this is not an ONNX model: it has no graph");
  for (Message field(graph->bytes()); field.next();) {
    if (field.tag() == 1) nodes.emplace_back(field.bytes());
    if (field.tag() == 5) initializers.push_back(field.bytes());
    if (field.tag() == 11) inputs.push_back(field.bytes());
    if (field.tag() == 12) outputs.push_back(field.bytes());
    if (field.tag() == 15) sparse_initializers.push_back(field.bytes());
  }
  if (outputs.empty()) fail("the model has no outputs");
}

const FunctionProto* ModelProto::function_for(const NodeProto& node) const {
  const auto found = functions.find({node.op, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

DeclaredTensor::DeclaredTensor(std::string_view message) {
  name = text_of(message, 1);
  const std::optional<Message> type = field_of(message, 2);
  if (!type || type->bytes().empty()) return;
  const std::optional<Message> tensor = field_of(type->bytes(), 1);
  if (!tensor) fail("'{}' is no tensor; sequences, maps and optionals are not supported", name);
  if (const std::optional<Message> code = field_of(tensor->bytes(), 1); code && code->integer() != 0) {
    dtype = naming([&] { return formatted("'{}'", name); }, [&] { return dtype_of_code(code->integer()); });
    untyped = false;
  }
  const std::optional<Message> dimensions = field_of(tensor->bytes(), 2);
  if (!dimensions) return;
  List& sizes = shape.emplace();
  for (Message field(dimensions->bytes()); field.next();) sizes.push_back(dimension_of(field.bytes()));
}

}  // namespace kernelry::graph
