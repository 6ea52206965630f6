// On a GPU, the MatMulNBits nodes of one input become one, whose parts are views: a step of decoding is bound by its
// count of dispatches.
#include "core/arithmetic.h"
#include "core/storage.h"
#include "core/strided.h"
#include "graph/infer.h"
#include "graph/rewrites/rewrites.h"
#include "plan/gpu_storage.h"

namespace kernelry::graph {
namespace {

// A node and the columns that it gets of the joined product, of which the first are its own.
struct Share {
  const Node* node;
  int64_t own;
  int64_t padded;
};

int64_t columns_of(const Node& node) { return lookup(node.attrs, "N").as_int(); }

// Whether all but its first input are dense constants that suit the attributes. If they do not, a run will say so.
bool is_joinable(const Editor& editor, const Node& node) {
  if (!is_op(node, "com.microsoft.MatMulNBits")) return false;
  std::vector<std::optional<Operand>> operands(node.inputs.size());
  for (size_t port = 1; port < operands.size(); ++port) {
    const ValueId value = node.inputs[port];
    if (value == kAbsent) continue;
    if (!editor.is_constant(value) || !editor[value].constant.layout().is_dense()) return false;
    operands[port] = {editor[value].constant.layout()};
  }
  try {
    operands[0] = {Layout(editor[node.input(0)].dtype, {lookup(node.attrs, "K").as_int()})};
    kernelry::bind(*node.package, call_of(node, operands, false), Dict{{"kind", "cpu"}});
  } catch (const Error&) {
    return false;
  }
  return columns_of(node) > 0;
}

bool are_alike(const Editor& editor, const Node& a, const Node& b) {
  for (size_t port = 1; port < a.package->inputs.size(); ++port) {
    if ((a.input(port) == kAbsent) != (b.input(port) == kAbsent)) return false;
    if (a.input(port) != kAbsent && editor[a.input(port)].dtype != editor[b.input(port)].dtype) return false;
  }
  const auto same = [&](std::string_view name) { return a.attr(name) == b.attr(name); };
  return same("K") && same("bits") && same("block_size") && same("accuracy_level");
}

// The tables at that port, one after the other. It is made when it is uploaded, so the host never holds many.
Tensor joined_table(const Editor& editor, const std::vector<Share>& shares, size_t port, int64_t columns) {
  const Tensor& first = editor[shares[0].node->input(port)].constant;
  const int64_t per_column = first.shape().count() / shares[0].own;
  const size_t column_bytes = bytes_of(first.dtype(), per_column);
  std::vector<std::pair<Tensor, size_t>> parts;
  for (const Share& share : shares)
    parts.emplace_back(editor[share.node->input(port)].constant, share.padded * column_bytes);
  const auto fetch = [parts](void* memory) {
    auto* to = static_cast<char*>(memory);
    for (const auto& [table, room] : parts) {
      const size_t bytes = bytes_of(table.dtype(), table.shape().count());
      std::copy_n(static_cast<const char*>(table.view().data), bytes, to);
      std::fill_n(to + bytes, room - bytes, 0);
      host_storage(table)->rest();
      to += room;
    }
  };
  Shape shape = first.shape();
  shape[0] = shape.rank() > 1 ? columns : columns * per_column;
  return {std::make_shared<HostStorage>(columns * column_bytes, fetch), Layout(first.dtype(), shape)};
}

}  // namespace

void join_sibling_quantized_products(Editor& editor, const Node& node) {
  // Joined weights stay within a binding at WebGPU's default limits.
  constexpr int64_t kMaxBytes = 1 << 26;
  if (editor.target() != "webgpu" || !is_joinable(editor, node)) return;
  const ValueId x = node.input(0);
  // A view starts where a binding can.
  const int64_t alignment = kGpuAlignment / static_cast<int64_t>(size_of(editor[x].dtype));
  std::vector<Share> shares;
  int64_t bytes = 0;
  for (const Node* user : editor.users(x)) {
    if (user->input(0) != x || !is_joinable(editor, *user) || !are_alike(editor, node, *user)) continue;
    const int64_t own_bytes = editor[user->input(1)].constant.shape().count();
    if (bytes + own_bytes > kMaxBytes) continue;
    bytes += own_bytes;
    shares.push_back({user, columns_of(*user), round_up(columns_of(*user), alignment)});
  }
  if (shares.size() < 2) return;
  shares.back().padded = shares.back().own;

  int64_t columns = 0;
  for (const Share& share : shares) columns += share.padded;
  std::vector<ValueId> inputs = node.inputs;
  for (size_t port = 1; port < inputs.size(); ++port) {
    if (inputs[port] == kAbsent) continue;
    const std::string name = node.name + " " + node.package->inputs[port].role;
    inputs[port] = editor.add_constant(name, joined_table(editor, shares, port, columns));
  }
  Dict attrs = node.attrs;
  assign(attrs, "N", columns);
  const ValueId whole =
      editor.add(node.name + " and its siblings", node_of("com.microsoft.MatMulNBits", inputs, attrs));
  int64_t start = 0;
  for (const Share& share : shares) {
    Node part =
        node_of("Slice", {whole}, {{"starts", List{start}}, {"ends", List{start + share.own}}, {"axes", List{-1}}});
    part.outputs = share.node->outputs;
    const std::string name = share.node->name;
    editor.remove(*share.node);
    editor.add(name, part);
    start += share.padded;
  }
}

}  // namespace kernelry::graph
