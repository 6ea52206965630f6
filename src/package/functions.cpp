#include "package/functions.h"

#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"

namespace kernelry {
namespace {

using Args = const jinja::Arguments&;

// Written only while the library loads, so it needs no lock.
jinja::Scope& mutable_scope() {
  static jinja::Scope scope(&jinja::builtin_scope());
  return scope;
}

Value extreme(std::string_view filter, Args a) {
  return jinja::apply_filter(filter, {{a.positional.size() == 1 ? a[0] : Value(a.positional)}, {}, a.scope});
}

int64_t positive(const Value& value) {
  if (value.as_int() <= 0) fail("expected a positive number, but got {}", value.as_int());
  return value.as_int();
}

Value dim(Args a) {
  Value size = jinja::element(a[0].as_shape(), a[1].as_int());
  if (!size.is_defined()) fail("the shape {} has no axis {}", to_json(a[0]), a[1].as_int());
  return size;
}

Value broadcast_shape(Args a) {
  const auto shape = broadcast_shapes(a[0].as_shape(), a[1].as_shape());
  if (!shape) refuse("the shapes {} and {} do not broadcast", to_json(a[0]), to_json(a[1]));
  return *shape;
}

Value pow2ceil(Args a) { return std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(a[0].as_int(), 1))); }

const std::array kFunctions{
    ManifestFunction("ceil", [](Args a) { return Value(std::ceil(a[0].as_real())).as_int(); }),
    ManifestFunction("floor", [](Args a) { return Value(std::floor(a[0].as_real())).as_int(); }),
    ManifestFunction("min", [](Args a) { return extreme("min", a); }),
    ManifestFunction("max", [](Args a) { return extreme("max", a); }),
    ManifestFunction("pow", [](Args a) { return jinja::apply_operator("**", a[0], a[1]); }),
    ManifestFunction("ceilDiv", [](Args a) { return ceil_div(a[0].as_int(), positive(a[1])); }),
    ManifestFunction("pow2ceil", pow2ceil),
    ManifestFunction("numel", [](Args a) { return a[0].as_shape().count(); }),
    ManifestFunction("dim", dim),
    ManifestFunction("broadcastShape", broadcast_shape),
    ManifestFunction("dtypeBytes", [](Args a) { return size_of(dtype_named(a[0].as_string())); }),
};

}  // namespace

ManifestFunction::ManifestFunction(std::string_view name, jinja::Function function) {
  mutable_scope().set(name, jinja::callable(std::move(function)));
}

const jinja::Scope& function_scope() { return mutable_scope(); }

}  // namespace kernelry
