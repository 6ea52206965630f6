// 0.5 · x · (1 + erf(x / √2)) becomes com.microsoft.Gelu, which keeps how and by what x was scaled, and so every bit.
#include <numbers>

#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void fuse_gelu(Editor& editor, const Node& node) {
  std::optional<HalfGate> gate = match_half_gate(editor, node, "Erf");
  if (!gate) return;
  const auto scaling = gate->match.take_scaling(gate->argument);
  if (!scaling || scaling->first != gate->x ||
      !is_near(scaling->second, std::numbers::sqrt2 / 2, editor[gate->x].dtype))
    return;
  const Node* division = editor.producer(gate->argument, "Div");
  const Dict attrs = division != nullptr ? Dict{{"divisor", editor.scalar(division->input(1)).value_or(0)}}
                                         : Dict{{"factor", scaling->second}};
  gate->match.fuse(node_of("com.microsoft.Gelu", {gate->x}, attrs));
}

}  // namespace kernelry::graph
