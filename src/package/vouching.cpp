#include "package/vouching.h"

#include "core/json.h"
#include "package/registry.h"

namespace kernelry {
namespace {

// Whatever the order of their members.
bool agree(const Value& a, const Value& b) {
  if (a.is(Value::Kind::list) && b.is(Value::Kind::list)) return std::ranges::equal(a.as_list(), b.as_list(), agree);
  if (!a.is(Value::Kind::dict) || !b.is(Value::Kind::dict)) return a.kind() == b.kind() && a == b;
  const Dict own = without(a, {"description"});
  return own.size() == without(b, {"description"}).size() &&
         std::ranges::all_of(own, [&](const auto& member) { return agree(member.second, b[member.first]); });
}

bool agree_in(const Value& a, const Value& b, std::initializer_list<std::string_view> fields) {
  return std::ranges::all_of(fields, [&](std::string_view field) { return agree(a[field], b[field]); });
}

// Each may use those before it, so their order counts.
bool derive_alike(const Value& a, const Value& b) { return to_json(a["derive"]) == to_json(b["derive"]); }

bool runs_its_formula(const Package& package, const Variant& variant) {
  const Dict& derive = package.manifest["derive"].members();
  const Value& output = package.outputs[0].spec;
  return variant.spec["kernel"] == "map" && !variant.spec["derive"].is_defined() && !derive.empty() &&
         derive[0].first == "problem" && derive[0].second == "mapProblem(inputs, formula)" &&
         package.manifest["outputStrides"] == "problem.outputStrides" && package.outputs.size() == 1 &&
         output["shape"] == "problem.outputShape" && !output["variadic"].is_defined() &&
         !output["count"].is_defined() && !output["updates"].is_defined();
}

bool is_copy_of(const Package& original, const Package& package, const Variant& variant) {
  const auto is_alike = [&](const Variant& other) {
    return agree_in(variant.spec, other.spec, {"kernel", "when", "tunables"}) && derive_alike(variant.spec, other.spec);
  };
  return original.files->embedded() && derive_alike(package.manifest, original.manifest) &&
         agree_in(package.manifest, original.manifest,
                  {"inputs", "outputs", "typeConstraints", "types", "outputStrides", "args", "attributes",
                   "attributeConstraints", "checks", "formula"}) &&
         std::ranges::any_of(original.variants, is_alike);
}

}  // namespace

bool is_vouched_for(const Package& package, const Variant& variant) {
  if (package.files->embedded()) return true;
  if (package.launch) return false;
  const auto is_original = [&](const std::string& name) {
    const auto original = find_registered(name);
    return original && is_copy_of(*original, package, variant);
  };
  return runs_its_formula(package, variant) || is_original(package.name) ||
         std::ranges::any_of(list_kernels(), is_original);
}

}  // namespace kernelry
