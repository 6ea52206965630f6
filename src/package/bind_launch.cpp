#include "package/bind_launch.h"

#include "core/json.h"
#include "core/types.h"
#include "jinja/evaluate.h"
#include "package/contract.h"
#include "package/functions.h"
#include "package/stored_types.h"

namespace kernelry {
namespace {

class LaunchBinder {
 public:
  LaunchBinder(const Package& package, const Call& call, Value device)
      : package_(&package),
        call_(&call),
        device_(std::move(device)),
        request_{&package, call.inputs, {}, jinja::Scope(&function_scope()), {}, {}},
        settled_(package.outputs.size()) {
    request_.inputs.resize(std::max(call.inputs.size(), package.inputs.size()));
    request_.outputs.resize(package.outputs.size());
    request_.scope.use_one_kind_of_number();
  }

  Request bind() && {
    add_contract();
    // An output's shape may need what is derived, and the other way round, so each comes as soon as it can.
    for (const auto& [name, code] : package_->manifest["derive"].members()) {
      settle_outputs(false);
      request_.derived.push_back(derive_into(request_.scope, Dict{{name, code}})[0]);
    }
    settle_outputs(false);
    settle_outputs(true);
    for (size_t i = 0; i < package_->inputs.size(); ++i) {
      if (const auto& input = request_.inputs[i]) check_shape(package_->inputs[i], input->layout.shape);
    }
    for (size_t i = 0; i < package_->outputs.size(); ++i) {
      if (request_.wanted[i]) check_shape(package_->outputs[i], request_.outputs[i].shape);
    }
    return std::move(request_);
  }

 private:
  void add_contract() {
    const Dict attrs = bind_attributes(*package_, call_->attrs);
    std::vector<std::optional<DType>> given;
    for (const auto& input : request_.inputs) given.push_back(input ? input->layout.dtype : std::optional<DType>());
    types_ = bind_types(*package_, given, attrs, call_->opset, call_->declared);
    jinja::Scope& scope = request_.scope;
    scope.set("logicalDtypes", types_);
    scope.set("attrs", attrs);
    scope.set("args", bind_scalars(*package_, call_->scalars));
    scope.set("device", device_);
    scope.set("tunables", package_->manifest["tunables"].members());
    for (const char* table : {"shapes", "ranks", "tensorDtypes", "present", "dtypes"}) scope.set(table, Dict());
    for (size_t i = 0; i < package_->inputs.size(); ++i) {
      const std::optional<Operand>& input = request_.inputs[i];
      add_port(package_->inputs[i], input.has_value());
      if (input) add_shape(package_->inputs[i], input->layout.shape);
    }
    if (call_->wanted.size() > package_->outputs.size())
      port_at(package_->outputs, call_->wanted.size() - 1, "outputs");
    for (size_t i = 0; i < package_->outputs.size(); ++i) {
      const Port& port = package_->outputs[i];
      const bool asked = !port.optional || (i < call_->wanted.size() && call_->wanted[i]);
      request_.wanted.push_back(port.updates ? request_.inputs[*port.updates].has_value() : asked);
      add_port(port, request_.wanted[i]);
    }
  }

  void enter(std::string_view table, const Dict& entries) {
    request_.scope.set(table, merged(request_.scope.find(table), entries));
  }

  void add_port(const Port& port, bool present) {
    enter("present", {{port.key, present}, {port.role, present}});
    if (!present) return;
    const DType dtype = dtype_of_port(port, types_);
    const DType stored = port_storage(port, dtype, device_);
    // Shaders wrap the narrow integers themselves, so they must know them.
    const std::string_view seen = name_of(is_float(dtype) || size_of(dtype) == 8 ? stored : dtype);
    enter("tensorDtypes", {{port.key, seen}, {port.role, seen}});
    enter("dtypes", {{port.dtype, wgsl_scalar(stored)}});
  }

  void add_shape(const Port& port, const Shape& shape) {
    in_context(port.key, [&] { return shape.count(); });
    enter("shapes", {{port.key, shape}, {port.role, shape}});
    enter("ranks", {{port.key, shape.rank()}, {port.role, shape.rank()}});
  }

  Shape shape_of_output(size_t index) const {
    const Port& port = package_->outputs[index];
    if (!request_.wanted[index]) return {0};
    if (port.updates) return request_.inputs[*port.updates].value_or(Operand()).layout.shape;
    if (index < call_->declared.size() && call_->declared[index]["shape"].is_defined())
      return call_->declared[index]["shape"].as_shape();
    if (port.spec["shape"].is_defined()) return jinja::evaluate_json(port.spec["shape"], request_.scope).as_shape();
    refuse("the package does not derive the shape of {}, so the call's `outputs` must give it", port.key);
  }

  void settle_outputs(bool finally) {
    for (size_t i = 0; i < settled_.size(); ++i) {
      if (settled_[i]) continue;
      const Port& port = package_->outputs[i];
      try {
        request_.outputs[i] = Layout(dtype_of_port(port, types_), shape_of_output(i));
        if (request_.wanted[i]) add_shape(port, request_.outputs[i].shape);
        settled_[i] = true;
      } catch (const Refusal&) {
        throw;
      } catch (const Error&) {
        if (finally) throw;
      }
    }
  }

  void check_shape(const Port& port, const Shape& shape) const {
    const Value rank = jinja::evaluate_json(port.spec["rank"], request_.scope);
    if (rank.is_defined() && rank != shape.rank())
      refuse("{} is {}, but must have rank {}", port.key, to_string(shape), to_json(rank));
    const Value wanted = jinja::evaluate_json(port.spec["shape"], request_.scope);
    if (wanted.is_defined() && wanted.as_shape() != shape)
      refuse("{} is {}, but must be {}", port.key, to_string(shape), to_json(wanted));
  }

  const Package* package_;
  const Call* call_;
  Value device_;
  Request request_;
  Dict types_;
  std::vector<bool> settled_;
};

}  // namespace

DType port_storage(const Port& port, DType dtype, const Value& device) {
  const DType usual = stored_dtype(dtype, device);
  if (!port.storage) return usual;
  const DType asked = stored_dtype(*port.storage, device);
  if (is_float(asked) != is_float(usual) || (is_float(asked) && asked != usual) || size_of(asked) > size_of(usual))
    refuse("{} is {}, which cannot be stored as {}", port.key, name_of(dtype), name_of(*port.storage));
  return asked;
}

Request bind_launch(const Package& package, const Call& call, const Value& device) {
  if (device["kind"] != "webgpu") refuse("the package has no variant for the CPU; use the device \"webgpu\"");
  return LaunchBinder(package, call, device).bind();
}

}  // namespace kernelry
