// Where a Gather takes only the first or the last row of a result, the nodes before it that work row by row get only
// that row. A language model that wants the last token's logits is then spared most of its last layer.
#include <set>

#include "core/copy.h"
#include "graph/infer.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

bool is_any_of(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::any_of(ops, [&](std::string_view op) { return is_op(node, op); });
}

bool is_product(const Node& node) { return is_any_of(node, {"MatMul", "com.microsoft.MatMulNBits"}); }

// How many of its first inputs have rows, if it works row by row, else 0. The others must be weights.
size_t inputs_with_rows(const Editor& editor, const Node& node) {
  const auto has_weights = [&](size_t first, size_t max_rank) {
    return std::all_of(
        node.inputs.begin() + std::min(first, node.inputs.size()), node.inputs.end(), [&](ValueId input) {
          return input == kAbsent || (editor.is_constant(input) && editor[input].constant.shape().rank() <= max_rank);
        });
  };
  if (is_any_of(node, {"Add", "Sub", "Mul", "Div", "Pow", "Cast", "Erf", "Gelu", "Relu", "Sigmoid", "Tanh",
                       "com.microsoft.Gelu", "com.microsoft.FastGelu", "com.microsoft.QuickGelu"}))
    return node.inputs.size();
  if (is_op(node, "com.microsoft.MatMulNBits")) return has_weights(1, kMaxRank) ? 1 : 0;
  if (is_op(node, "MatMul")) return has_weights(1, 2) && editor[node.input(1)].constant.shape().rank() == 2 ? 1 : 0;
  if (is_any_of(node, {"com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"}))
    return has_weights(2, 1) ? 2 : 0;
  const bool norm = is_any_of(node, {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"});
  return norm && node.attr("axis") == -1 && has_weights(1, 1) ? 1 : 0;
}

// By value; -1 where it is not known.
using Ranks = std::vector<int64_t>;

// Samples end at an attention whose cache is sized by data, so this goes on from there.
Ranks ranks_in(const Editor& editor) {
  const Graph& graph = editor.graph();
  Ranks ranks;
  for (const ValueFacts& facts : graph.values) ranks.push_back(facts.sample ? std::ssize(*facts.sample) : -1);
  for (const Node& node : graph.nodes) {
    if (node.removed) continue;
    if (is_op(node, "com.microsoft.GroupQueryAttention") && node.outputs[0] != kAbsent) ranks[node.outputs[0]] = 3;
    Ranks given;
    for (size_t port = 0, count = inputs_with_rows(editor, node); port < count; ++port)
      given.push_back(ranks[node.input(port)]);
    if (given.empty() || std::ranges::min(given) < 0) continue;
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) ranks[output] = std::ranges::max(given);
    }
  }
  return ranks;
}

// The nodes whose results serve only `gather`, each before those that it reads.
std::vector<const Node*> nodes_before(const Editor& editor, const Node& gather, const Ranks& ranks) {
  std::vector<const Node*> found;
  std::set<const Node*> members{&gather};
  const auto stays_inside = [&](ValueId value) {
    const auto is_member = [&](const Node* user) { return members.contains(user); };
    return value == kAbsent || (!editor.is_output(value) && std::ranges::all_of(editor.users(value), is_member));
  };
  const auto has_rank = [&](ValueId value) { return value < std::ssize(ranks) && ranks[value] >= 0; };
  for (std::vector<ValueId> open{gather.input(0)}; !open.empty();) {
    const Node* node = editor.producer(open.back());
    open.pop_back();
    if (node == nullptr || members.contains(node)) continue;
    const std::span rows(node->inputs.data(), inputs_with_rows(editor, *node));
    if (rows.empty() || !std::ranges::all_of(rows, has_rank) || !std::ranges::all_of(node->outputs, stays_inside))
      continue;
    members.insert(node);
    found.push_back(node);
    open.insert(open.end(), rows.begin(), rows.end());
  }
  return found;
}

// The first and the last are the rows that a tensor still has where it is broadcast along them.
void narrow_before(Editor& editor, const Node& gather, const Ranks& ranks) {
  const std::optional<double> index = editor.scalar(gather.input(1));
  const int64_t rank = ranks[gather.input(0)];
  if ((index != 0.0 && index != -1.0) || rank < 2) return;
  if (const int64_t axis = gather.attr("axis").as_int(); axis != -2 && axis != rank - 2) return;
  const std::vector<const Node*> nodes = nodes_before(editor, gather, ranks);
  if (std::ranges::none_of(nodes, [](const Node* node) { return is_product(*node); })) return;

  const auto constant = [&](int64_t number) {
    return editor.add_constant(gather.name + "/bound", dense_copy(View(&number, {1})));
  };
  const ValueId start = constant(index == 0.0 ? 0 : -1);
  const ValueId end = constant(index == 0.0 ? 1 : INT64_MAX);
  const ValueId axis = constant(-2);
  std::map<ValueId, ValueId> narrowed;
  for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
    const Node& node = **each;
    for (size_t port = 0, count = inputs_with_rows(editor, node); port < count; ++port) {
      const ValueId input = node.input(port);
      if (ranks[input] < 2) continue;
      if (!narrowed.contains(input))
        narrowed[input] = editor.add(editor[input].name + "/row", node_of("Slice", {input, start, end, axis}));
      editor.set_input(node, port, narrowed[input]);
    }
    infer_shapes(editor.graph(), node);
    for (const ValueId output : node.outputs) narrowed[output] = output;
  }
}

// Whether each sample has the rank that its value will have.
bool ranks_are_certain(const Graph& graph) {
  const auto follows_sizes = [&](const Node& node) {
    if (is_op(node, "Squeeze")) return node.input(1) == kAbsent && !lookup(node.attrs, "axes").is_defined();
    if (is_op(node, "GatherND")) return !graph.values[node.input(1)].fixed;
    return !node.package->files->embedded();
  };
  return std::ranges::none_of(graph.inputs, &Terminal::loose) && std::ranges::none_of(graph.nodes, follows_sizes);
}

}  // namespace

void narrow_to_one_row(Editor& editor) {
  const Graph& graph = editor.graph();
  if (!ranks_are_certain(graph)) return;
  const Ranks ranks = ranks_in(editor);
  for (size_t i = 0, count = graph.nodes.size(); i < count; ++i) {
    if (!graph.nodes[i].removed && is_op(graph.nodes[i], "Gather")) narrow_before(editor, graph.nodes[i], ranks);
  }
}

}  // namespace kernelry::graph
