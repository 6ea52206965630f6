// Checks a call against the manifest and derives the outputs, once for both back ends and all languages.
#pragma once

#include "jinja/scope.h"
#include "kernelry/view.h"
#include "package/package.h"

namespace kernelry {

// All that binding and planning know of an input.
struct Operand {
  Layout layout;
  bool constant = false;
  Value values = {};     // its numbers, flat, for a port that needs them on the host
  bool densify = false;  // in a request: the port wants it dense, as `layout` says, but the caller's is not
};

// For a port that needs its values on the host, from a number or a list of them.
Operand operand_of_value(const Package& package, const Port& port, const Value& value);

// The newest opset of ai.onnx whose operators are known.
inline constexpr int64_t kNewestOpset = 29;

struct Call {
  std::vector<std::optional<Operand>> inputs;  // one for each port
  Dict scalars;
  Dict attrs;
  int64_t opset = 0;              // 0 is the newest
  std::vector<bool> wanted = {};  // for the outputs; optional ones are left out unless they are here
  bool any_order = false;         // whether outputs may lie in memory with their axes in another order
  List declared = {};             // for the first outputs, the "shape" and the "dtype" that the caller may have given
};

// For each output but the last, the axis whose size depends on the data. Empty unless the package counts.
using CountedAxes = std::vector<std::optional<size_t>>;

struct Request {
  const Package* package = nullptr;
  std::vector<std::optional<Operand>> inputs;
  std::vector<Layout> outputs;  // without gaps; empty for those that are not wanted
  jinja::Scope scope;           // what the manifest's expressions see, with what it derives
  Dict derived;
  std::vector<bool> wanted;
  CountedAxes counted = {};

  // Whether no output has an element.
  bool is_idle() const {
    return std::ranges::all_of(outputs, [](const Layout& output) { return output.shape.count() == 0; });
  }
};

// `device` is the device's info().
Request bind(const Package& package, const Call& call, const Value& device);

// The input whose elements that output starts with: the one that its port `updates`, if the two have one shape.
std::optional<size_t> updated_input(const Request& request, size_t output);

// Where an output lies in the memory of the first input.
struct Alias {
  Strides strides;
  int64_t offset = 0;  // from the input's first element
};

// One for each output if they all are views, so that nothing needs to run; else none.
std::vector<Alias> aliases_of(const Request& request);

// Evaluates named expressions in order, so that each can use those before it, and adds them to the scope.
Dict derive_into(jinja::Scope& scope, const Value& definitions);

// The element of the expression name `inputs` for that port, which must be present.
const Value& input_at(const jinja::Scope& scope, int64_t port);

// The layout in an element of the expression name `inputs`, or in a member of `tensors`.
Layout layout_of(const Value& tensor);

}  // namespace kernelry
