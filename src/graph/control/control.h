// The operators that a session carries out itself: those with subgraphs, and those of sequences and optionals.
#pragma once

#include "graph/workspace.h"

namespace kernelry::graph {

class Program;

struct ControlCall {
  const Node* node;
  Program* program;
  std::vector<Tensor> inputs;  // without storage where absent

  bool has(size_t port) const { return port < node->own_inputs() && inputs[port].storage(); }
  // Of an input on the host that must have one element.
  int64_t number(size_t port) const;
};

// A call under way. Like a run, it never waits.
class Activity {
 public:
  virtual ~Activity() = default;
  // The outputs; or nothing, if a download must arrive before it is called again. So too after a MustWait.
  virtual std::optional<std::vector<Tensor>> advance(const StepHook& hook) = 0;
};

struct Control {
  // Checks the inputs' types, and sets the outputs'.
  std::function<void(Graph&, Node&)> infer;
  std::function<std::unique_ptr<Activity>(ControlCall)> start;
};

// By the operators' names.
using Controls = std::map<std::string, Control, std::less<>>;
void add_sequence_controls(Controls& controls);
void add_subgraph_controls(Controls& controls);

// Null for a node that is left to its package. Its inputs' types must be known.
const Control* control_for(const Graph& graph, const Node& node);

// The only element of a tensor on the host.
int64_t only_number(const Tensor& tensor, std::string_view what);
Tensor scalar_tensor(DType dtype, int64_t number);

}  // namespace kernelry::graph
