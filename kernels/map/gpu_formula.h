// What formula.wgsl.jinja needs of a pass.
#pragma once

#include "core/text.h"
#include "map/formula.h"

namespace kernelry::map {

// An integer takes two words.
inline void add_constants(Dict& uniforms, const Formula& formula) {
  for (size_t i = 0; i < formula.constants.size(); ++i) {
    const Value& constant = formula.constants[i];
    const bool real = constant.is(Value::Kind::real);
    uniforms.emplace_back(formatted("constant{}", i),
                          real ? constant : Value(static_cast<uint32_t>(constant.as_int())));
    if (!real) uniforms.emplace_back(formatted("constant{}_high", i), static_cast<uint32_t>(constant.as_int() >> 32));
  }
}

}  // namespace kernelry::map
