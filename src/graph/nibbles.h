// Constants of the types int4 and uint4, which stay packed for GatherBlockQuantized. It is restated over uint8.
#pragma once

#include <map>

#include "graph/graph.h"

namespace kernelry::graph {

inline constexpr std::string_view kQuantizedGather = "com.microsoft.GatherBlockQuantized";

struct Nibbles {
  std::string name;
  Shape shape;
  bool is_signed = false;
  Tensor bytes;  // two elements each, the first one lowest, with no gap between rows
};

// Gives the node its data and zero points in the form for uint8: unsigned, and each row in whole bytes.
// `zeros` is null if it has none.
void restate_gather(Graph& graph, Node& node, const Nibbles& data, const Nibbles* zeros);

// Makes plain constants of those that other nodes read, or that are outputs.
void unpack_if_read(Graph& graph, const std::map<ValueId, Nibbles>& constants);

}  // namespace kernelry::graph
