#include "graph/cache_in_place.h"

#include <map>
#include <utility>

#include "graph/editor.h"

namespace kernelry::graph {
namespace {

bool takes_padding(const Graph& graph) {
  const auto has_input = [&](std::string_view name) {
    return std::ranges::any_of(graph.inputs, [&](const Terminal& input) { return input.info.name == name; });
  };
  // Without the second, positions would follow from the padded length.
  return has_input("attention_mask") && has_input("position_ids");
}

// Whether any output depends on the elements of those values.
bool reaches_outputs(const Graph& graph, const std::vector<ValueId>& sources) {
  std::vector<bool> reached(graph.values.size());
  for (const ValueId value : sources) reached[value] = true;
  for (const Node& node : graph.nodes) {
    bool reads = false;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      reads = reads || (node.inputs[i] != kAbsent && reached[node.inputs[i]] && node.use(i) != Port::Use::shape);
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) reached[output] = reads;
    }
  }
  return std::ranges::any_of(graph.outputs, [&](const Terminal& output) { return reached[output.value]; });
}

class CacheRewriter {
 public:
  CacheRewriter(Graph& graph, Preparer& cpu)
      : graph_(&graph),
        first_(add_list(kFirstNewRow)),
        in_use_(add_list(kRowsInUse)),
        columns_(add_list(kMaskColumns)),
        editor_(graph, cpu, "") {}

  bool rewrite() {
    for (Terminal& output : graph_->outputs) write_rows(output);
    for (size_t i = 0, count = graph_->nodes.size(); i < count; ++i) read_cache(graph_->nodes[i]);
    graph_->tidy();
    return !pasts_.empty() && !reaches_outputs(*graph_, pasts_);
  }

 private:
  ValueId add_input(std::string name, DType dtype) {
    Terminal input;
    input.info.name = std::move(name);
    input.info.dtype = dtype;
    input.value = graph_->add_value(input.info.name);
    graph_->values[input.value].dtype = dtype;
    return graph_->inputs.emplace_back(std::move(input)).value;
  }

  ValueId add_list(std::string_view name) { return add_input(std::string(name), DType::int64); }

  void write_rows(Terminal& present) {
    const Node* concat = editor_.producer(present.value, "Concat");
    if (concat == nullptr || concat->inputs.size() != 2 || (concat->attr("axis") != 2 && concat->attr("axis") != -2))
      return;
    const auto past = std::ranges::find(graph_->inputs, concat->input(0), &Terminal::value);
    if (past == graph_->inputs.end() || past->info.shape.value_or(List()).size() != 4) return;
    pasts_.push_back(past->value);
    const ValueId cache = add_input(cache_input_for(past->info.name), past->info.dtype);
    const ValueId written = editor_.add(concat->name, node_of("TensorScatter", {cache, concat->input(1), first_}));
    written_[std::exchange(present.value, written)] = written;
  }

  // What stands for a concatenated cache, whose heads may have been repeated for a group of queries each.
  ValueId cache_behind(ValueId value) const {
    const Node* reshape = editor_.producer(value, "Reshape");
    const Node* expand = reshape != nullptr ? editor_.producer(reshape->input(0), "Expand") : nullptr;
    const Node* unsqueeze = expand != nullptr ? editor_.producer(expand->input(0), "Unsqueeze") : nullptr;
    if (unsqueeze != nullptr && (unsqueeze->attr("axes") == List{2} || editor_.scalar(unsqueeze->input(1)) == 2))
      value = unsqueeze->input(0);
    const auto found = written_.find(value);
    return found != written_.end() ? found->second : kAbsent;
  }

  ValueId keys_behind(ValueId transposed) const {
    const Node* node = editor_.producer(transposed);
    const bool swaps = node != nullptr && (is_op(*node, "kernelry.MatrixTranspose") ||
                                           (is_op(*node, "Transpose") && node->attr("perm") == List{0, 1, 3, 2}));
    return swaps ? cache_behind(node->input(0)) : kAbsent;
  }

  void read_cache(const Node& node) {
    if (!is_op(node, "kernelry.Attention") || node.input(3) == kAbsent || editor_.is_constant(node.input(3))) return;
    // PyTorch scales the keys by a root that it computes from the head's size. The queries can take that.
    const Node* scaling = editor_.producer(node.input(1), "Mul");
    if (scaling != nullptr && editor_.producer(scaling->input(1), "Sqrt") == nullptr) return;
    const ValueId keys = keys_behind(scaling != nullptr ? scaling->input(0) : node.input(1));
    const ValueId values = cache_behind(node.input(2));
    if (keys == kAbsent || values == kAbsent) return;
    ValueId queries = node.input(0);
    if (scaling != nullptr) {
      const ValueId factor = editor_.add(scaling->name, node_of("Reshape", {scaling->input(1)}, {{"shape", List{1}}}));
      queries = editor_.add(scaling->name, node_of("Mul", {queries, factor}));
    }
    const auto [mask, fresh] = masks_.try_emplace(node.input(3));
    if (fresh) mask->second = editor_.add(node.name, node_of("Gather", {node.input(3), columns_}, {{"axis", -1}}));
    Node attention = node_of("Attention", {queries, keys, values, mask->second, kAbsent, kAbsent, in_use_},
                             {{"scale", node.attr("scale")}});
    attention.outputs = node.outputs;
    editor_.remove(node);
    editor_.add(node.name, std::move(attention));
  }

  Graph* graph_;
  ValueId first_;
  ValueId in_use_;
  ValueId columns_;
  Editor editor_;
  std::vector<ValueId> pasts_;
  std::map<ValueId, ValueId> written_;  // by the concatenation that each stands for
  std::map<ValueId, ValueId> masks_;    // by the model's
};

}  // namespace

std::optional<Graph> with_cache_in_place(const Graph& graph, Preparer& cpu) {
  const auto attends = [](const Node& node) { return is_op(node, "kernelry.Attention"); };
  if (!takes_padding(graph) || std::ranges::none_of(graph.nodes, attends)) return std::nullopt;
  Graph form = graph;
  try {
    if (CacheRewriter(form, cpu).rewrite()) return form;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a type that Attention lacks, so the model runs as written
  }
  return std::nullopt;
}

}  // namespace kernelry::graph
