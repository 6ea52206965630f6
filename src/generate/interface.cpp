#include "generate/interface.h"

#include "core/text.h"
#include "graph/cache_in_place.h"
#include "graph/feeds.h"

namespace kernelry::generate {
namespace {

using graph::Graph;
using graph::Node;
using graph::ValueId;

// The node whose output `present` updates `past`, if nothing else reads that.
const Node* updater_of(const Graph& graph, ValueId past, ValueId present) {
  const Node* updater = nullptr;
  for (const Node& node : graph.nodes) {
    if (std::ranges::count(node.inputs, past) == 0) continue;
    const size_t output = std::ranges::find(node.outputs, present) - node.outputs.begin();
    if (output == node.outputs.size() || output >= node.package->outputs.size()) return nullptr;
    const std::optional<size_t> port = node.package->outputs[output].updates;
    if (!port || node.input(*port) != past) return nullptr;
    updater = &node;
  }
  return updater;
}

// ONNX Runtime's model builder leaves it open. A query that packs the keys and the values has their heads too.
int64_t head_size_at(const Graph& graph, const Node& attention) {
  const std::optional<Shape>& query = graph.values[attention.input(0)].sample;
  const Value& heads = lookup(attention.attrs, "num_heads");
  const Value& shared = lookup(attention.attrs, "kv_num_heads");
  if (!query || query->rank() == 0 || !heads.truthy() || !shared.truthy()) return 0;
  return query->back() / (heads.as_int() + (attention.input(1) == graph::kAbsent ? 2 * shared.as_int() : 0));
}

bool rewrites_all(const graph::Form& form, const std::vector<CachePart>& cache) {
  return std::ranges::all_of(cache, [&](const CachePart& part) {
    const auto feeds_it = [&](const auto& input) { return input.info.name == part.whole; };
    return std::ranges::any_of(form.graph.inputs, feeds_it);
  });
}

std::string present_for(const std::string& past) {
  constexpr std::string_view kLong = "past_key_values";
  return "present" + past.substr(past.starts_with(kLong) ? kLong.size() : std::string_view("past").size());
}

}  // namespace

Interface::Interface(const graph::Program& program) : form(&program.own_form()) {
  const Graph& graph = program.graph();
  bool in_place = true;
  int64_t known_size = 0;
  for (const auto& [info, value, loose] : graph.inputs) {
    if (info.name == "input_ids" || info.name == "attention_mask" || info.name == "position_ids") {
      integers.push_back(info);
      continue;
    }
    const List shape = info.shape.value_or(List());
    if (!info.name.starts_with("past") || shape.size() != 4 || !shape[1].is_number())
      fail("the input '{}' is none that text generation knows how to feed", info.name);
    const std::string present = present_for(info.name);
    const Node* updater = updater_of(graph, value, graph.outputs[graph::output_named(graph, present)].value);
    in_place = in_place && updater != nullptr;
    if (known_size == 0 && updater != nullptr) known_size = head_size_at(graph, *updater);
    cache.push_back({info.name, present, graph::cache_input_for(info.name), info.dtype, shape[1].as_int(),
                     shape[3].is_number() ? shape[3].as_int() : 0});
  }
  if (std::ranges::count(integers, "input_ids", &TensorInfo::name) == 0 || cache.empty())
    fail("text generation needs a model with the inputs input_ids and past_key_values");
  for (CachePart& part : cache) {
    if (part.head_size == 0) part.head_size = known_size;
    if (part.head_size == 0) fail("the model does not give the last size of '{}'; load it with optimize on", part.past);
  }
  // Only the mask can tell the operators how much of such a cache is in use.
  if (in_place && std::ranges::count(integers, "attention_mask", &TensorInfo::name) > 0) growth = Growth::by_operators;
  if (const graph::Form* other = program.cache_in_place(); other != nullptr && rewrites_all(*other, cache)) {
    growth = Growth::by_rewriting;
    form = other;
  }
  const bool named = std::ranges::any_of(graph.outputs, [](const auto& one) { return one.info.name == "logits"; });
  const TensorInfo& head = graph.outputs.at(named ? graph::output_named(graph, "logits") : 0).info;
  logits = head.name;
  pruned_head = head.shape && head.shape->size() == 3 && (*head.shape)[1] == 1;
}

}  // namespace kernelry::generate
