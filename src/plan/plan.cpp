#include "plan/plan.h"

#include "core/json.h"
#include "core/types.h"
#include "jinja/evaluate.h"
#include "package/blame.h"
#include "plan/bindings.h"
#include "plan/gpu_storage.h"
#include "plan/grid.h"
#include "plan/ports.h"

namespace kernelry {
namespace {

using jinja::evaluate_json;
using jinja::Scope;

// Of one plan.
constexpr int64_t kMaxTurns = 1 << 16;
constexpr size_t kMaxShaderBytes = size_t{1} << 30;

class Planner {
 public:
  Planner(const Request& request, const Choice& choice)
      : package_(request.package),
        device_(request.scope.find("device")),
        scope_(&choice.scope),
        tensors_(request, *choice.variant, plan_) {
    if (package_->launch) return;  // whose binder has named the types
    Dict scalars;
    for (const auto& [variable, type] : scope_.find("logicalDtypes").members()) {
      // A type that only the host sees need not be one of WebGPU's.
      if (const DType dtype = dtype_named(type.as_string()); dtype != DType::float64 && !is_tiny(dtype)) {
        scalars.emplace_back(variable, wgsl_scalar(stored_dtype(dtype, device_)));
      }
    }
    scope_.set("dtypes", scalars);
    const DType result = request.outputs[0].dtype;
    scope_.set("result", Dict{{"dtype", name_of(result)}, {"scalar", wgsl_scalar(stored_dtype(result, device_))}});
  }

  Plan plan(const Variant& variant) {
    add_constants(scope_, package_->manifest["constants"]);
    add_constants(scope_, variant.spec["constants"]);
    if (const Value& fault = package_->manifest["fault"]; fault.is_defined())
      tensors_.add_fault(evaluate_json(fault, scope_).as_string());
    for (const Value& intermediate : variant.spec["intermediates"].items()) add_intermediate(intermediate);
    for (const Value& pass : variant.spec["passes"].items()) add_pass(pass, scope_);
    tensors_.finish();
    // One without workgroups would do nothing but draw a warning from browsers.
    std::erase_if(plan_.dispatches, [](const Dispatch& one) { return std::ranges::min(one.workgroups) == 0; });
    plan_.features = variant.spec["requires"]["features"].items();
    plan_.trusted = package_->files->embedded();
    return std::move(plan_);
  }

 private:
  // Spec 1.0 also has them as the members of `constants`.
  void add_constants(Scope& scope, const Value& definitions) const {
    if (!package_->launch) return void(derive_into(scope, definitions));
    Dict all = scope.find("constants").members();
    scope.set("constants", all);
    for (const auto& definition : definitions.members()) {
      assign(all, definition.first, derive_into(scope, Dict{definition})[0].second);
      scope.set("constants", all);
    }
  }

  void add_intermediate(const Value& spec) {
    check_fields(spec, {"id", "dtype", "shape"});
    const std::string type = text_field(spec, "dtype");
    const std::string name =
        merged(type, scope_.find("dtypes")[type.substr(type.starts_with('$') ? 1 : 0)]).as_string();
    const Value shape = evaluate_json(spec["shape"], scope_);
    tensors_.add_intermediate(text_field(spec, "id"), dtype_or_scalar_named(name),
                              (shape.is_number() ? List{shape} : shape).as_shape().count());
  }

  void add_pass(const Value& pass, const Scope& outer) {
    if (pass["repeat"].is_defined()) return repeat(pass, outer);
    const Dict& loop = pass["forEach"].members();
    if (loop.empty()) return add_turn(pass, Scope(&outer));
    if (loop.size() > 1) fail("forEach takes one name");
    const Value items = evaluate_json(loop[0].second, outer);
    for (const Value& item : items.as_list()) add_turn(pass, Scope(&outer, {{loop[0].first, item}}));
  }

  void repeat(const Value& pass, const Scope& outer) {
    const int64_t count = in_context("count", [&] { return evaluate_json(pass["repeat"]["count"], outer).as_int(); });
    const std::string name = text_field(pass["repeat"], "index", "index");
    for (int64_t i = 0; i < count; ++i) {
      const Value own = merged(Dict{{"count", count}, {"index", i}}, Dict{{name, i}});
      add_turn(pass, Scope(&outer, {{name, i}, {"repeat", merged(outer.find("repeat"), own)}}));
    }
  }

  void add_turn(const Value& pass, Scope scope) {
    if (++turns_ > kMaxTurns) fail("the passes take more than {} turns", kMaxTurns);
    if (pass["when"].is_defined() && !evaluate_json(pass["when"], scope).truthy()) return;
    add_constants(scope, pass["constants"]);
    for (const Value& inner : pass["passes"].items()) add_pass(inner, scope);
    if (!pass["passes"].is_defined()) add_dispatch(pass, scope);
  }

  void add_dispatch(const Value& pass, Scope& scope) {
    if (package_->launch) scope.set("source", evaluate_json(pass["source"]["inputs"].members(), scope));
    Dispatch dispatch;
    const std::string& shader = pass["shader"].as_string();
    dispatch.id = merged(shader, pass["id"]).as_string();
    dispatch.workgroups = workgroup_grid(evaluate_json(pass["dispatch"], scope), device_, package_->launch);
    const std::vector<Resource>& resources = tensors_.resources();
    std::string declarations =
        pass["bindings"].is_defined()
            ? bind_listed(pass["bindings"].as_list(), resources, scope, dispatch)
            : bind_operands(evaluate_json(pass["operands"], scope), resources, device_, dispatch);
    declarations += bind_uniforms(evaluate_json(pass["uniforms"], scope).members(), dispatch);
    scope.set("env", Dict{{"device", device_}, {"wgsl", Dict{{"resourceDeclarations", declarations}}}});
    dispatch.wgsl = package_->files->render(shader, scope);
    shader_bytes_ += dispatch.wgsl.size();
    if (shader_bytes_ > kMaxShaderBytes) fail("the passes' shaders have more than {} bytes", kMaxShaderBytes);
    plan_.dispatches.push_back(std::move(dispatch));
  }

  const Package* package_;
  Value device_;
  Scope scope_;
  Plan plan_;
  PlanTensors tensors_;
  int64_t turns_ = 0;
  size_t shader_bytes_ = 0;
};

}  // namespace

Plan make_plan(const Request& request, const Choice& choice) {
  Planner planner(request, choice);
  if (request.is_idle()) return {};
  return blaming_manifest(*request.package->files, Blame::file, [&] {
    return in_context(choice.variant->id, [&] { return planner.plan(*choice.variant); });
  });
}

Value to_value(const Plan& plan) {
  constexpr std::array kSources{"input", "output", "intermediate", "fault"};
  List dispatches;
  for (const Dispatch& dispatch : plan.dispatches) {
    List bindings;
    for (const Binding& binding : dispatch.bindings) {
      if (binding.source == Binding::Source::uniforms) continue;
      bindings.emplace_back(Dict{{kSources.at(static_cast<size_t>(binding.source)), binding.index},
                                 {"offset", binding.offset},
                                 {"bytes", binding.bytes},
                                 {"writable", binding.writable}});
    }
    dispatches.emplace_back(Dict{{"id", dispatch.id},
                                 {"workgroups", List(dispatch.workgroups.begin(), dispatch.workgroups.end())},
                                 {"bindings", bindings},
                                 {"uniforms", List(dispatch.uniforms.begin(), dispatch.uniforms.end())},
                                 {"wgsl", dispatch.wgsl}});
  }
  return Dict{{"denseInputs", List(plan.dense_inputs.begin(), plan.dense_inputs.end())},
              {"fault", plan.fault},
              {"intermediateBytes", List(plan.intermediate_bytes.begin(), plan.intermediate_bytes.end())},
              {"dispatches", dispatches}};
}

}  // namespace kernelry
