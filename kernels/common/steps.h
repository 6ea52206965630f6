// Writes the steps of a composition.
#pragma once

#include "kernelry/value.h"
#include "kernelry/view.h"

namespace kernelry {

struct Steps {
  void add(const char* op, const List& inputs, const List& outputs, const Dict& attrs) {
    list.emplace_back(Dict{{"op", op}, {"inputs", inputs}, {"outputs", outputs}, {"attrs", attrs}});
  }

  void reshape(const Value& from, const Value& to, const Value& shape) {
    add("ai.onnx.Reshape", {from}, {to}, {{"shape", shape}, {"allowzero", 1}});
  }

  // These two keep the name.
  void reshape(const Value& name, const Shape& shape) { reshape(name, name, shape); }
  void cast(const Value& name, DType dtype) { add("ai.onnx.Cast", {name}, {name}, {{"to", static_cast<int>(dtype)}}); }

  List list;
};

}  // namespace kernelry
