#include "graph/nibbles.h"

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/storage.h"
#include "formats/tensor_proto.h"

namespace kernelry::graph {
namespace {

Layout rows_of_bytes(Shape nibbles) {
  nibbles.back() = ceil_div(nibbles.back(), 2);
  return {DType::uint8, nibbles};
}

// Flipping the top bit adds 8 to an int4. Data and zero points both get that, so their differences stay.
Tensor unsigned_rows(const Nibbles& given) {
  const Layout layout = rows_of_bytes(given.shape);
  const int64_t length = given.shape.back();
  if (!given.is_signed && length % 2 == 0) return {given.bytes.storage(), layout};
  const Tensor rows = host_tensor(layout);
  const auto* from = static_cast<const uint8_t*>(given.bytes.view().data);
  auto* to = static_cast<uint8_t*>(writable(rows).data);
  const auto nibble = [&](int64_t i) { return from[i / 2] >> (i % 2 * 4) & 0xF; };
  const int flip = given.is_signed ? 0x88 : 0;
  for (int64_t first = 0, count = given.shape.count(); first < count; first += length) {
    for (int64_t i = 0; i < length; i += 2)
      *to++ = static_cast<uint8_t>((nibble(first + i) | (i + 1 < length ? nibble(first + i + 1) << 4 : 0)) ^ flip);
  }
  host_storage(given.bytes)->rest();
  return rows;
}

}  // namespace

void restate_gather(Graph& graph, Node& node, const Nibbles& data, const Nibbles* zeros) {
  if (data.shape.rank() == 0 || data.shape.back() % 2 != 0)
    fail("data is {}, but with 4-bit elements its last size must be even", to_string(data.shape));
  if (node.attr("bits") != 4) fail("data has 4-bit elements, but bits is {}", to_json(node.attr("bits")));
  Shape blocks = data.shape;
  blocks.back() = ceil_div(blocks.back(), std::max<int64_t>(node.attr("block_size").as_int(), 1));
  const bool fitting =
      zeros != nullptr ? zeros->is_signed == data.is_signed && zeros->shape == blocks : node.input(3) == kAbsent;
  if (!fitting) fail("zero_points must be a constant of data's type, and {}", to_string(blocks));

  const auto set_input = [&](size_t port, const std::string& name, const Tensor& tensor) {
    node.inputs.resize(std::max(node.inputs.size(), port + 1), kAbsent);
    node.inputs[port] = graph.add_value(name);
    graph.set_constant(node.inputs[port], tensor);
  };
  set_input(0, data.name, unsigned_rows(data));
  if (zeros != nullptr) return set_input(3, zeros->name, unsigned_rows(*zeros));
  // Without zero points the 4-bit types have 0 and uint8 has 8, which is right for int4 only.
  if (data.is_signed) return;
  const Tensor none = host_tensor(rows_of_bytes(blocks));
  std::fill_n(static_cast<char*>(writable(none).data), none.shape().count(), 0);
  set_input(3, data.name + "/zero_points", none);
}

void unpack_if_read(Graph& graph, const std::map<ValueId, Nibbles>& constants) {
  const auto unpack = [&](ValueId value) {
    const auto found = constants.find(value);
    if (found == constants.end() || value == kAbsent || graph.values[value].is_constant()) return;
    const Nibbles& given = found->second;
    graph.set_constant(value,
                       formats::unpacked(given.bytes, {given.is_signed ? DType::int4 : DType::uint4, given.shape}));
  };
  for (const Node& node : graph.nodes) std::ranges::for_each(node.inputs, unpack);
  for (const Terminal& output : graph.outputs) unpack(output.value);
}

}  // namespace kernelry::graph
