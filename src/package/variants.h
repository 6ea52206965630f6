// Reads and checks a manifest's variants.
#pragma once

#include "package/package.h"

namespace kernelry {

// By falling priority, ties in file order.
std::vector<Variant> read_variants(const Value& manifest);

// A predicate or an id may stand alone where a list of them is expected.
inline List listed(const Value& value) {
  return value.is(Value::Kind::list) || !value.is_defined() ? value.items() : List{value};
}

}  // namespace kernelry
