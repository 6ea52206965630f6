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
};

struct Call {
  std::vector<std::optional<Operand>> inputs;  // one for each port
  Dict scalars;
  Dict attrs;
};

struct Request {
  const Package* package = nullptr;
  std::vector<std::optional<Operand>> inputs;
  std::vector<Layout> outputs;  // dense
  jinja::Scope scope;           // what the manifest's expressions see, with what it derives
  Dict derived;
};

// `device` is the device's info().
Request bind(const Package& package, const Call& call, const Value& device);

// Evaluates named expressions in order, so that each can use those before it, and adds them to the scope.
Dict derive_into(jinja::Scope& scope, const Value& definitions);

// The layout in an element of the expression name `inputs`, or in a member of `tensors`.
Layout layout_of(const Value& tensor);

}  // namespace kernelry
