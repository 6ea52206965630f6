// The tags are those of onnx.proto.
#include "graph/onnx_proto.h"

#include "core/copy.h"
#include "core/files.h"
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

Value dimension_of(std::string_view message) {
  // Some exporters write -1 for a size that they do not know.
  if (const std::optional<Message> size = field_of(message, 1); size && size->integer() >= 0) return size->integer();
  const std::string symbol = text_of(message, 2);
  return symbol.empty() ? Value(nullptr) : Value(symbol);
}

// From a TypeProto.
void read_type(std::string_view type, DeclaredTensor& declared) {
  for (const auto& [tag, flag] : {std::pair(9, &declared.optional), std::pair(4, &declared.sequence)}) {
    const std::optional<Message> holder = field_of(type, tag);
    const std::optional<Message> held = holder ? field_of(holder->bytes(), 1) : std::nullopt;
    *flag = holder.has_value();
    if (holder) type = held ? held->bytes() : "";
  }
  if (type.empty()) return;
  const std::optional<Message> tensor = field_of(type, 1);
  if (!tensor) fail("maps, sparse tensors and sequences of sequences are not supported");
  if (const std::optional<Message> code = field_of(tensor->bytes(), 1); code && code->integer() != 0) {
    declared.dtype = dtype_of_code(code->integer());
    declared.untyped = false;
  }
  const std::optional<Message> dimensions = field_of(tensor->bytes(), 2);
  if (!dimensions) return;
  List& sizes = declared.shape.emplace();
  for (Message field(dimensions->bytes()); field.next();) sizes.push_back(dimension_of(field.bytes()));
}

// A refusal waits, since the operators that are missing tell more.
DeclaredTensor declared_of(std::string_view message) {
  DeclaredTensor declared;
  declared.name = text_of(message, 1);
  try {
    if (const std::optional<Message> type = field_of(message, 2)) read_type(type->bytes(), declared);
  } catch (const Error& error) {
    declared.refusal = formatted("'{}': {}", declared.name, error.what());
  }
  return declared;
}

GraphProto graph_of(std::string_view message, int depth);

AttributeProto attribute_of(std::string_view message, int depth) {
  enum Type : uint8_t { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kInts = 7, kStrings = 8 };
  AttributeProto attribute;
  int64_t type = 0;
  std::string floats;
  std::vector<int64_t> integers;
  List strings;
  Value& value = attribute.value;
  for (Message field(message); field.next();) {
    const uint64_t tag = field.tag();
    if (tag == 1) attribute.name = field.text();
    if (tag == 2 || tag == 7) floats += field.fixed();
    if (tag == 3 || tag == 8) field.add_integers(integers);
    if (tag == 4 || tag == 9) strings.emplace_back(field.text());
    if (tag == 5) attribute.tensor = field.bytes();
    if (tag == 6) attribute.graph = std::make_shared<const GraphProto>(graph_of(field.bytes(), depth + 1));
    if (tag == 20) type = field.integer();
    if (tag == 21) attribute.reference = field.text();
    if (tag == 22) attribute.sparse_tensor = field.bytes();
    if (tag != 14) continue;
    DeclaredTensor declared;
    read_type(field.bytes(), declared);
    value = Dict{{"dtype", name_of(declared.dtype)}, {"sequence", declared.sequence}};
  }
  const List reals = to_list(View(floats.data(), Layout(DType::float32, {std::ssize(floats) / 4})));
  // A writer may leave out a value of zero.
  if (type == kFloat) value = reals.empty() ? 0.0 : reals.back();
  if (type == kInt) value = integers.empty() ? 0 : integers.back();
  if (type == kString) value = strings.empty() ? "" : strings.back();
  if (type == kFloats) value = reals;
  if (type == kInts) value = List(integers.begin(), integers.end());
  if (type == kStrings) value = strings;
  return attribute;
}

NodeProto node_in(std::string_view message, int depth) {
  NodeProto node;
  std::string domain;
  for (Message field(message); field.next();) {
    if (field.tag() == 1) node.inputs.push_back(field.text());
    if (field.tag() == 2) node.outputs.push_back(field.text());
    if (field.tag() == 3) node.name = field.text();
    if (field.tag() == 4) node.op = field.text();
    if (field.tag() == 5) node.attributes.push_back(attribute_of(field.bytes(), depth));
    if (field.tag() == 7) domain = field.text();
    if (field.tag() == 8) node.overload = field.text();
  }
  node.op = with_domain(domain, node.op);
  if (node.name.empty() && !node.outputs.empty()) node.name = node.outputs[0];
  return node;
}

GraphProto graph_of(std::string_view message, int depth) {
  if (depth > kMaxSubgraphDepth) fail("subgraphs nest more than {} deep", kMaxSubgraphDepth);
  GraphProto graph;
  for (Message field(message); field.next();) {
    if (field.tag() == 1) graph.nodes.push_back(node_in(field.bytes(), depth));
    if (field.tag() == 5) graph.initializers.push_back(field.bytes());
    if (field.tag() == 11) graph.inputs.push_back(declared_of(field.bytes()));
    if (field.tag() == 12) graph.outputs.push_back(declared_of(field.bytes()));
    if (field.tag() == 15) graph.sparse_initializers.push_back(field.bytes());
  }
  return graph;
}

FunctionProto function_of(std::string_view message) {
  FunctionProto function;
  for (Message field(message); field.next();) {
    if (field.tag() == 4) function.inputs.push_back(field.text());
    if (field.tag() == 5) function.outputs.push_back(field.text());
    if (field.tag() == 7) function.nodes.push_back(node_in(field.bytes(), 0));
    if (field.tag() == 9) note_opset(field.bytes(), function.opset);
    if (field.tag() == 11) function.defaults.push_back(attribute_of(field.bytes(), 0));
  }
  return function;
}

}  // namespace

ModelProto::ModelProto(std::string_view message) {
  refuse_stand_in(message, "a model");
  for (Message field(message); field.next();) {
    if (field.tag() == 1) ir_version = field.integer();
    if (field.tag() == 8) note_opset(field.bytes(), opset);
    if (field.tag() != 25) continue;
    const std::string_view bytes = field.bytes();
    functions[{with_domain(text_of(bytes, 10), text_of(bytes, 1)), text_of(bytes, 13)}] = function_of(bytes);
  }
  const std::optional<Message> found = field_of(message, 7);
  if (!found) fail("this is not an ONNX model: it has no graph");
  graph = graph_of(found->bytes(), 0);
  if (graph.outputs.empty()) fail("the model has no outputs");
}

const FunctionProto* ModelProto::function_for(const NodeProto& node) const {
  const auto found = functions.find({node.op, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

}  // namespace kernelry::graph
