// Problems that are plain numbers. One lists its members in fields(), which names them for manifests and as uniforms.
#pragma once

#include "kernelry/value.h"

namespace kernelry {

template <class Problem>
Dict to_fields(Problem problem) {
  Dict members;
  problem.fields([&](const char* name, const Value& value) { assign(members, name, value); });
  return members;
}

template <class Problem>
Problem from_fields(const Value& value) {
  Problem problem;
  problem.fields([&]<class T>(const char* name, T& field) {
    if constexpr (std::is_floating_point_v<T>) {
      field = value[name].as_real();
    } else {
      field = static_cast<T>(value[name].as_int());
    }
  });
  return problem;
}

}  // namespace kernelry
