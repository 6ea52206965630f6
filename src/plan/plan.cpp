#include "plan/plan.h"

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "jinja/evaluate.h"
#include "package/blame.h"
#include "plan/gpu_storage.h"
#include "plan/resources.h"

namespace kernelry {
namespace {

using jinja::evaluate_json;
using jinja::Scope;

// Spills into y past the limit of one axis, so a few workgroups may have nothing to do.
std::array<uint32_t, 3> workgroup_grid(const Value& dispatch, const Value& device) {
  const Value& threads = dispatch["threads"];
  const int64_t size = threads.is_defined() ? dispatch["workgroupSize"].as_int() : 1;
  const int64_t count = (threads.is_defined() ? threads : dispatch["workgroups"]).as_int();
  if (size <= 0 || count < 0) fail("cannot dispatch {}", to_json(dispatch));
  const int64_t total = ceil_div(count, size);
  const int64_t limit = device["limits"]["maxComputeWorkgroupsPerDimension"].as_int();
  const int64_t rows = std::max<int64_t>(ceil_div(total, limit), 1);
  if (rows > limit) refuse("{} workgroups exceed the square of maxComputeWorkgroupsPerDimension, {}", total, limit);
  return {static_cast<uint32_t>(ceil_div(total, rows)), static_cast<uint32_t>(rows), 1};
}

class Planner {
 public:
  Planner(const Request& request, const Choice& choice)
      : package_(request.package), device_(request.scope.find("device")), scope_(&choice.scope) {
    const bool strided = choice.variant->spec["strided"].truthy();
    plan_.dense_inputs.resize(request.inputs.size());
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      const std::optional<Operand>& input = request.inputs[i];
      if (!input || use_of(*package_, i) != Port::Use::data) continue;
      const Layout& layout = input->layout;
      plan_.dense_inputs[i] = input->densify || !strided;
      add_port(port_at(package_->inputs, i, "inputs"), Binding::Source::input, i,
               strided ? layout : Layout(layout.dtype, layout.shape));
    }
    for (size_t i = 0; i < request.outputs.size(); ++i) {
      if (!request.wanted[i]) continue;
      add_port(port_at(package_->outputs, i, "outputs"), Binding::Source::output, i, request.outputs[i]);
    }
    Dict scalars;
    for (const auto& [variable, type] : scope_.find("logicalDtypes").members()) {
      // A type that only the host sees need not be one of WebGPU's.
      if (const DType dtype = dtype_named(type.as_string()); dtype != DType::float64) {
        scalars.emplace_back(variable, wgsl_scalar(stored_dtype(dtype, device_)));
      }
    }
    scope_.set("dtypes", scalars);
    const DType result = request.outputs[0].dtype;
    scope_.set("result", Dict{{"dtype", name_of(result)}, {"scalar", wgsl_scalar(stored_dtype(result, device_))}});
  }

  Plan plan(const Variant& variant) {
    derive_into(scope_, package_->manifest["constants"]);
    derive_into(scope_, variant.spec["constants"]);
    if (const Value& fault = package_->manifest["fault"]; fault.is_defined()) {
      plan_.fault = evaluate_json(fault, scope_).as_string();
      add_resource({"fault", "fault", Binding::Source::fault, 0, DType::uint32, 3});
    }
    for (const Value& intermediate : variant.spec["intermediates"].items()) add_intermediate(intermediate);
    for (const Value& pass : variant.spec["passes"].items()) add_pass(pass, scope_);
    plan_.features = variant.spec["requires"]["features"].items();
    plan_.trusted = package_->files->embedded();
    return std::move(plan_);
  }

 private:
  void add_resource(const Resource& resource) {
    const int64_t bytes = resource.bytes(resource.count);
    const int64_t limit = device_["limits"]["maxBufferSize"].as_int();
    if (bytes > limit) refuse("{} needs {} bytes, but the device's maxBufferSize is {}", resource.name, bytes, limit);
    resources_.push_back(resource);
  }

  void add_port(const Port& port, Binding::Source source, size_t index, const Layout& layout) {
    add_resource({port.key, port.role, source, index, stored_dtype(layout.dtype, device_),
                  extent_of(layout.shape, layout.strides).end});
  }

  void add_intermediate(const Value& spec) {
    check_fields(spec, {"id", "dtype", "shape"});
    const std::string& id = spec["id"].as_string();
    add_resource({id, id, Binding::Source::intermediate, plan_.intermediate_bytes.size(),
                  stored_dtype(dtype_named(spec["dtype"].as_string()), device_),
                  evaluate_json(spec["shape"], scope_).as_shape().count()});
    const Resource& added = resources_.back();
    plan_.intermediate_bytes.push_back(added.count == 0 ? 0 : added.bytes(added.count));
  }

  void add_pass(const Value& pass, const Scope& outer) {
    const Dict& loop = pass["forEach"].members();
    if (loop.empty()) return add_turn(pass, Scope(&outer));
    if (loop.size() > 1) fail("forEach takes one name");
    const Value items = evaluate_json(loop[0].second, outer);
    for (const Value& item : items.as_list()) add_turn(pass, Scope(&outer, {{loop[0].first, item}}));
  }

  void add_turn(const Value& pass, Scope scope) {
    if (pass["when"].is_defined() && !evaluate_json(pass["when"], scope).truthy()) return;
    derive_into(scope, pass["constants"]);
    for (const Value& inner : pass["passes"].items()) add_pass(inner, scope);
    if (pass["passes"].is_defined()) return;

    Dispatch dispatch;
    const std::string& shader = pass["shader"].as_string();
    dispatch.id = merged(shader, pass["id"]).as_string();
    dispatch.workgroups = workgroup_grid(evaluate_json(pass["dispatch"], scope), device_);
    std::string declarations = bind_operands(evaluate_json(pass["operands"], scope), resources_, device_, dispatch);
    declarations += bind_uniforms(evaluate_json(pass["uniforms"], scope).members(), dispatch);
    scope.set("env", Dict{{"device", device_}, {"wgsl", Dict{{"resourceDeclarations", declarations}}}});
    dispatch.wgsl = package_->files->render(shader, scope);
    plan_.dispatches.push_back(std::move(dispatch));
  }

  const Package* package_;
  Value device_;
  Scope scope_;
  std::vector<Resource> resources_;
  Plan plan_;
};

}  // namespace

Plan make_plan(const Request& request, const Choice& choice) {
  Planner planner(request, choice);
  if (std::ranges::all_of(request.outputs, [](const Layout& output) { return output.shape.count() == 0; })) return {};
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
