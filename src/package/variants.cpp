#include "package/variants.h"

#include "core/json.h"
#include "core/text.h"

namespace kernelry {
namespace {

void check_binding(const Value& binding) {
  check_fields(binding.as_dict(), {"name", "arg", "semantic", "buffer", "elementType", "length", "struct"});
  text_field(binding, "name");
  check_fields(binding["buffer"], {"type", "readOnlyWhen"});
  check_fields(binding["struct"], {"name", "fields"});
  for (const Value& field : binding["struct"]["fields"].items()) check_fields(field, {"name", "type", "value"});
  const Value type = merged(binding["struct"].is_defined() ? "uniform" : "storage", binding["buffer"]["type"]);
  if (type != "read-only-storage" && type != "storage" && type != "uniform")
    fail("the buffer's type is '{}', but must be read-only-storage, storage or uniform", type.as_string());
  if ((type == "uniform") != binding["struct"].is_defined()) fail("a uniform has a struct, and nothing else has");
}

void check_passes(const Value& passes) {
  for (const Value& pass : passes.as_list()) {
    check_fields(pass, {"id", "forEach", "repeat", "when", "passes", "shader", "source", "constants", "operands",
                        "uniforms", "bindings", "dispatch"});
    if (pass["passes"].is_defined()) {
      check_passes(pass["passes"]);
      continue;
    }
    text_field(pass, "shader");
    in_context("dispatch", [&] {
      check_fields(pass["dispatch"].as_dict(), {"workgroups", "threads", "gridStride", "workgroupSize", "x", "y", "z"});
    });
    in_context("bindings", [&] { std::ranges::for_each(pass["bindings"].items(), check_binding); });
  }
}

void check_steps(const Value& steps) {
  for (const Value& step : steps.as_list()) {
    check_fields(step, {"op", "inputs", "outputs", "attrs", "args", "opset", "when"});
    in_context(text_field(step, "op"), [&] { step["outputs"].as_list(); });
  }
}

Variant read_variant(const Value& own, const Value& manifest) {
  const Value& base = own["extends"].is_defined() ? manifest["variantBases"][text_field(own, "extends")] : own;
  if (!base.is_defined()) fail("variantBases has no '{}'", own["extends"].as_string());
  const Value spec = merged(base, own);
  check_fields(spec, {"id", "extends", "description", "backend", "priority", "requires", "when", "demoteWhen",
                      "supersededBy", "tunables", "tunableValues", "derive", "constants", "kernel", "strided",
                      "intermediates", "passes", "steps"});
  check_fields(spec["requires"],
               {"device", "features", "limits", "subgroupMinSize", "subgroupSize", "subgroupMatrixConfigs"});
  const Variant variant{text_field(spec, "id"), text_field(spec, "backend", "webgpu"), spec};
  if (variant.backend == "cpu") {
    text_field(spec, "kernel");
  } else if (variant.backend == "webgpu") {
    in_context("passes", [&] { check_passes(spec["passes"]); });
  } else if (variant.composed()) {
    if (!spec["steps"].is(Value::Kind::string)) in_context("steps", [&] { check_steps(spec["steps"]); });
  } else {
    fail("the backend is '{}', but must be 'cpu', 'webgpu' or 'any'", variant.backend);
  }
  if (spec["steps"].is_defined() && !variant.composed()) fail("only a variant whose backend is 'any' has steps");
  return variant;
}

}  // namespace

std::vector<Variant> read_variants(const Value& manifest) {
  std::vector<Variant> variants;
  for (const Value& spec : manifest["variants"].as_list()) {
    const std::string id = text_field(spec, "id");
    if (std::ranges::count(variants, id, &Variant::id) > 0) fail("two have the id '{}'", id);
    variants.push_back(in_context(id, [&] { return read_variant(spec, manifest); }));
  }
  if (variants.empty()) fail("there are none");
  for (const Variant& variant : variants) {
    for (const Value& other : listed(variant.spec["supersededBy"])) {
      if (std::ranges::count(variants, other.as_string(), &Variant::id) == 0)
        fail("{}: supersededBy: there is no variant '{}'", variant.id, other.as_string());
    }
  }
  std::ranges::stable_sort(variants, std::greater(),
                           [](const Variant& v) { return merged(0, v.spec["priority"]).as_real(); });
  return variants;
}

}  // namespace kernelry
