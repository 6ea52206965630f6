#include "graph/lookup_tables.h"

#include <set>

#include "graph/editor.h"

namespace kernelry::graph {

std::vector<Tensor> lookup_tables(const Graph& graph) {
  std::vector<Tensor> tables;
  std::set<const Storage*> read_whole;
  for (const Node& node : graph.nodes) {
    if (node.place != Place::cpu) continue;
    const bool looks_up = is_op(node, "Gather") || is_op(node, "com.microsoft.GatherBlockQuantized");
    for (const ValueId input : node.inputs) {
      if (input == kAbsent || !graph.values[input].is_constant()) continue;
      const Tensor& constant = graph.values[input].constant;
      if (looks_up) tables.push_back(constant);
      if (!looks_up) read_whole.insert(constant.storage().get());
    }
  }
  std::erase_if(tables, [&](const Tensor& table) { return read_whole.contains(table.storage().get()); });
  return tables;
}

}  // namespace kernelry::graph
