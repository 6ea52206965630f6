#include "package/functions.h"

#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/tiny.h"
#include "core/types.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "package/stored_types.h"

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

Value ceil_quotient(Args a) {
  if (!(a[1].as_real() > 0)) fail("expected a positive number, but got {}", to_json(a[1]));
  if (a[0].is(Value::Kind::integer) && a[1].is(Value::Kind::integer)) return ceil_div(a[0].as_int(), a[1].as_int());
  return Value(std::ceil(a[0].as_real() / a[1].as_real())).as_int();
}

uint64_t power_above(Args a) {
  return std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(Value(std::ceil(a[0].as_real())).as_int(), 1)));
}

// The pairs come as one list, or as arguments, with or without their brackets. What is left over is the fallback.
Value pick(Args a) {
  const auto is_list = [](const Value& value) { return value.is(Value::Kind::list); };
  List flat;
  size_t taken = 0;
  if (is_list(a[0]) && std::ranges::all_of(a[0].as_list(), is_list)) {
    for (const Value& pair : a[taken++].as_list()) std::ranges::copy(pair.as_list(), std::back_inserter(flat));
  } else {
    for (; taken < a.positional.size() && is_list(a[taken]); ++taken)
      std::ranges::copy(a[taken].as_list(), std::back_inserter(flat));
  }
  flat.insert(flat.end(), a.positional.begin() + taken, a.positional.end());
  for (size_t i = 0; i + 1 < flat.size(); i += 2) {
    if (flat[i].truthy()) return flat[i + 1];
  }
  if (flat.size() % 2 == 0) fail("no condition holds, and there is no fallback");
  return flat.back();
}

Value has(Args a) {
  return jinja::contains(a[0], a[1]) && !(a[0].is(Value::Kind::dict) && a[0][a[1].as_string()].is(Value::Kind::null));
}

DType dtype_in(Args a) { return dtype_or_scalar_named(a[0].as_string()); }

const ManifestFunction kF16Ok("f16Ok", [](Args a) {
  return (a[0] != "f16" && a[0] != "float16") || jinja::contains(a.scope->find("device")["features"], "shader-f16");
});

}  // namespace

const jinja::Scope& format_scope() {
  using jinja::callable;
  static const jinja::Scope kScope(
      &jinja::builtin_scope(),
      merged(shape_functions(),
             Dict{{"ceil", callable([](Args a) { return Value(std::ceil(a[0].as_real())).as_int(); })},
                  {"floor", callable([](Args a) { return Value(std::floor(a[0].as_real())).as_int(); })},
                  {"min", callable([](Args a) { return extreme("min", a); })},
                  {"max", callable([](Args a) { return extreme("max", a); })},
                  {"pow", callable([](Args a) { return jinja::apply_operator("**", a[0], a[1]); })},
                  {"ceilDiv", callable(ceil_quotient)},
                  {"pow2ceil", callable(power_above)},
                  {"log2ceil", callable([](Args a) { return std::countr_zero(power_above(a)); })},
                  {"pick", callable(pick)},
                  {"has", callable(has)},
                  {"dtypeBytes", callable([](Args a) { return size_of(dtype_in(a)); })},
                  {"dtypeBits", callable([](Args a) { return bits_of(dtype_in(a)); })},
                  {"onnxDtypeCode", callable([](Args a) { return static_cast<int>(dtype_in(a)); })},
                  {"dtypeOfCode", callable([](Args a) { return name_of(dtype_of_code(a[0].as_int())); })}})
          .as_dict());
  return kScope;
}

ManifestFunction::ManifestFunction(std::string_view name, jinja::Function function) {
  mutable_scope().set(name, jinja::callable(std::move(function)));
}

const jinja::Scope& function_scope() { return mutable_scope(); }

}  // namespace kernelry
