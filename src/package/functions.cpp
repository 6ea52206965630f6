#include "package/functions.h"

#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/types.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"

namespace kernelry {
namespace {

using Args = const jinja::Arguments&;

// Written only while the library loads, so it needs no lock.
jinja::Scope& mutable_scope() {
  static jinja::Scope scope(&format_scope());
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

}  // namespace

const jinja::Scope& format_scope() {
  using jinja::callable;
  static const jinja::Scope kScope(
      &jinja::builtin_scope(),
      {{"ceil", callable([](Args a) { return Value(std::ceil(a[0].as_real())).as_int(); })},
       {"floor", callable([](Args a) { return Value(std::floor(a[0].as_real())).as_int(); })},
       {"min", callable([](Args a) { return extreme("min", a); })},
       {"max", callable([](Args a) { return extreme("max", a); })},
       {"pow", callable([](Args a) { return jinja::apply_operator("**", a[0], a[1]); })},
       {"ceilDiv", callable([](Args a) { return ceil_div(a[0].as_int(), positive(a[1])); })},
       {"pow2ceil", callable(pow2ceil)},
       {"numel", callable([](Args a) { return a[0].as_shape().count(); })},
       {"dim", callable(dim)},
       {"broadcastShape", callable(broadcast_shape)},
       {"dtypeBytes", callable([](Args a) { return size_of(dtype_named(a[0].as_string())); })},
       {"dtypeOfCode", callable([](Args a) { return name_of(dtype_of_code(a[0].as_int())); })}});
  return kScope;
}

ManifestFunction::ManifestFunction(std::string_view name, jinja::Function function) {
  mutable_scope().set(name, jinja::callable(std::move(function)));
}

const jinja::Scope& function_scope() { return mutable_scope(); }

}  // namespace kernelry
