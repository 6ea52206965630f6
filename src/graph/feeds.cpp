#include "graph/feeds.h"

#include <numeric>

#include "core/text.h"
#include "jinja/operators.h"
#include "kernelry/sequence.h"
#include "runtime/arguments.h"

namespace kernelry::graph {
namespace {

size_t index_of(const std::vector<Terminal>& terminals, std::string_view name, std::string_view what) {
  const auto found = std::ranges::find_if(terminals, [&](const Terminal& each) { return each.info.name == name; });
  if (found != terminals.end()) return found - terminals.begin();
  std::vector<std::string> names;
  for (const Terminal& terminal : terminals) names.push_back(terminal.info.name);
  fail("the model has no {} '{}' (it has {}){}", what, name, names.empty() ? "none" : join(names),
       suggestion(name, names));
}

void check_feed(const TensorInfo& info, const Layout& given) {
  if (given.dtype != info.dtype)
    fail("the input '{}' is {}, but must be {}", info.name, name_of(given.dtype), name_of(info.dtype));
  if (!info.shape) return;
  const auto fits = [](const Value& declared, int64_t size) { return !declared.is_number() || declared == size; };
  if (!std::ranges::equal(*info.shape, given.shape, fits)) {
    fail("the input '{}' is {}, but must be {}", info.name, to_string(given.shape), jinja::to_text(*info.shape));
  }
}

Tensor checked_feed(const TensorInfo& info, const Argument& feed, const Backend& backend) {
  Tensor given = tensor_of(feed);
  if (is_nothing(given) && info.optional) return given;
  if (is_nothing(given) || is_sequence(given) != info.sequence)
    fail("the input '{}' must be a {}", info.name, info.sequence ? "sequence" : "tensor");
  if (!info.sequence) {
    check_tensors({&feed, 1}, backend);
    check_feed(info, given.layout());
    return given;
  }
  const std::span<const Tensor> items = items_of(given);
  for (const Tensor& item : items) {
    const Argument argument{feed.key, item};
    check_tensors({&argument, 1}, backend);
    if (item.on_host()) check_memory(feed.key, item.view().data, item.layout());
    check_feed(info, item.layout());
  }
  // A list of the run's own, which it may append to.
  return make_sequence(info.dtype, {items.begin(), items.end()});
}

}  // namespace

std::vector<Tensor> match_feeds(const Graph& graph, const std::vector<Argument>& feeds, const Backend& backend) {
  std::vector<Tensor> tensors(graph.inputs.size());
  for (const Argument& feed : feeds) {
    const size_t index = index_of(graph.inputs, feed.key, "input");
    if (tensors[index].storage()) fail("the input '{}' is given twice", feed.key);
    if (std::holds_alternative<Value>(feed.value)) fail("the input '{}' must be a tensor", feed.key);
    tensors[index] = checked_feed(graph.inputs[index].info, feed, backend);
  }
  std::vector<std::string> missing;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].storage() && graph.inputs[i].info.optional) tensors[i] = make_nothing();
    if (!tensors[i].storage()) missing.push_back(formatted("'{}'", graph.inputs[i].info.name));
  }
  if (missing.size() == 1) fail("the input {} is missing", missing[0]);
  if (!missing.empty()) fail("the inputs {} are missing", join(missing));
  return tensors;
}

size_t output_named(const Graph& graph, std::string_view name) { return index_of(graph.outputs, name, "output"); }

std::vector<size_t> match_outputs(const Graph& graph, const std::vector<std::string>& names) {
  std::vector<size_t> indices(names.empty() ? graph.outputs.size() : 0);
  std::iota(indices.begin(), indices.end(), 0);
  for (const std::string& name : names) indices.push_back(output_named(graph, name));
  return indices;
}

}  // namespace kernelry::graph
