#include "package/bind.h"

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "package/bind_launch.h"
#include "package/blame.h"
#include "package/contract.h"
#include "package/functions.h"

namespace kernelry {
namespace {

using jinja::evaluate_json;

constexpr int64_t kMaxOutputs = 1 << 16;

Value tensor_value(const Port& port, size_t index, const Operand& tensor) {
  return Dict{{"key", port.key},
              {"role", port.role},
              {"port", index},
              {"dtype", name_of(tensor.layout.dtype)},
              {"shape", tensor.layout.shape},
              {"strides", tensor.layout.strides},
              {"constant", tensor.constant}};
}

class Binder {
 public:
  Binder(const Package& package, const Call& call)
      : package_(&package), call_(&call), request_{&package, call.inputs, {}, jinja::Scope(&function_scope()), {}, {}} {
    request_.inputs.resize(std::max(call.inputs.size(), package.inputs.size()));
  }

  Request bind(const Value& device) && {
    const Value& manifest = package_->manifest;
    if (manifest["sessionOnly"].truthy()) fail("it runs only as a node of a model");
    const Dict attrs = bind_attributes(*package_, call_->attrs);
    take_values_from_attributes();
    std::vector<std::optional<DType>> given;
    for (const auto& input : request_.inputs) given.push_back(input ? input->layout.dtype : std::optional<DType>());
    const Dict types = bind_types(*package_, given, attrs, call_->opset, call_->declared);
    scope().set("logicalDtypes", types);
    scope().set("attrs", attrs);
    scope().set("args", bind_scalars(*package_, call_->scalars));
    scope().set("formula", manifest["formula"]);
    scope().set("isRandom", manifest["random"].truthy());
    scope().set("device", device);
    scope().set("opset", call_->opset > 0 ? call_->opset : kNewestOpset);
    scope().set("hasOpset", call_->opset > 0);
    scope().set("anyOrder", call_->any_order);
    scope().set("outputCount", call_->wanted.size());
    List ports;
    for (const Port& port : package_->outputs) {
      ports.emplace_back(Dict{{"role", port.role},
                              {"dtype", name_of(dtype_of_port(port, types))},
                              {"variadic", port.spec["variadic"].is_defined()}});
    }
    scope().set("outputPorts", ports);
    add_inputs();
    for (const Value& check : manifest["checks"].items()) {
      if (evaluate_json(check["that"], scope()).truthy()) continue;
      fail("{}", jinja::to_text(evaluate_json(check["message"], scope())));
    }
    request_.derived = derive_into(scope(), manifest["derive"]);
    add_outputs(types);
    return std::move(request_);
  }

 private:
  jinja::Scope& scope() { return request_.scope; }

  void take_values_from_attributes() {
    for (const auto& [name, value] : call_->attrs) {
      const std::optional<size_t> port = port_of_attribute(*package_, name);
      if (!port) continue;
      if (request_.inputs[*port]) fail("{} is given both as an attribute and as an input", name);
      request_.inputs[*port] = operand_of_value(*package_, package_->inputs[*port], value);
    }
  }

  bool must_be_dense(const Port& port, size_t index, const Operand& input) {
    const Value& rule = port.spec["dense"];
    if (!rule.is_defined() || input.layout.is_dense()) return false;
    return evaluate_json(rule, jinja::Scope(&scope(), {{"tensor", tensor_value(port, index, input)}})).truthy();
  }

  void add_inputs() {
    List inputs;
    Dict tensors;
    Dict shapes;
    Dict ranks;
    Dict dtypes;
    Dict values;
    Dict present;
    for (size_t i = 0; i < request_.inputs.size(); ++i) {
      const Port port = port_at(package_->inputs, i, "inputs");
      std::optional<Operand>& input = request_.inputs[i];
      // The many inputs of a variadic port are reached through `inputs`.
      const bool named = i < package_->inputs.size();
      if (named) present.insert(present.end(), {{port.key, input.has_value()}, {port.role, input.has_value()}});
      if (!input) continue;
      Layout& layout = input->layout;
      in_context(port.key, [&] { return layout.shape.count(); });
      if (const Value& rank = port.spec["rank"]; rank.is_defined() && rank != layout.shape.rank()) {
        fail("{} is {}, but must have rank {}", port.key, to_string(layout.shape), to_json(rank));
      }
      if (must_be_dense(port, i, *input)) *input = {Layout(layout.dtype, layout.shape), false, input->values, true};
      const Value tensor = tensor_value(port, i, *input);
      if (port.use == Port::Use::data) inputs.push_back(tensor);
      if (!named) continue;
      for (const std::string& name : {port.key, port.role}) {
        assign(tensors, name, tensor);
        assign(shapes, name, tensor["shape"]);
        assign(ranks, name, layout.shape.rank());
        assign(dtypes, name, tensor["dtype"]);
        if (port.use == Port::Use::values) assign(values, name, input->values);
      }
    }
    for (size_t i = 0; i < package_->outputs.size(); ++i) {
      const Port& port = package_->outputs[i];
      if (port.optional) present.insert(present.end(), {{port.key, wanted(port, i)}, {port.role, wanted(port, i)}});
    }
    scope().set("inputs", inputs);
    scope().set("tensors", tensors);
    scope().set("shapes", shapes);
    scope().set("ranks", ranks);
    scope().set("tensorDtypes", dtypes);
    scope().set("values", values);
    scope().set("present", present);
  }

  bool wanted(const Port& port, size_t index) const {
    if (package_->counts && index + 1 == package_->outputs.size()) return true;
    return !port.optional || (index < call_->wanted.size() && call_->wanted[index]);
  }

  void add_outputs(const Dict& types) {
    const std::vector<Port>& ports = package_->outputs;
    const int64_t count = evaluate_json(merged(1, ports.back().spec["count"]), scope()).as_int();
    if (count < 1 || count > kMaxOutputs) fail("there would be {} outputs, but must be 1 to {}", count, kMaxOutputs);
    const size_t total = ports.size() - 1 + count;
    const bool variadic = ports.back().spec["variadic"].is_defined() && !call_->wanted.empty();
    if (variadic ? call_->wanted.size() != total : call_->wanted.size() > total)
      fail("there are {} outputs, but {} are asked for", total, call_->wanted.size());
    const Value strides = evaluate_json(package_->manifest["outputStrides"], scope());
    List outputs;
    for (size_t i = 0; i < total; ++i) {
      const Port port = port_at(ports, i, "outputs");
      const DType dtype = dtype_of_port(port, types);
      request_.wanted.push_back(wanted(port, i));
      const jinja::Scope own(&scope(), {{"index", i}});
      const Value shape = wanted(port, i) ? evaluate_json(port.spec["shape"], own) : List{0};
      Layout layout = in_context(port.key, [&] { return Layout(dtype, shape.as_shape()); });
      if (call_->any_order && strides.is(Value::Kind::list) && !port.updates &&
          strides.as_list().size() == layout.shape.rank())
        layout = Layout(dtype, layout.shape, strides.as_shape());
      if (!layout.is_dense() && !has_no_gaps(layout))
        fail("outputStrides: {} are no order of the axes {}", to_string(layout.strides), to_string(layout.shape));
      request_.outputs.push_back(layout);
      if (package_->counts && i + 1 < total) request_.counted.emplace_back();
      if (wanted(port, i) && port.spec["counted"].is_defined())
        request_.counted[i] = normal_axis(evaluate_json(port.spec["counted"], own).as_int(), layout.shape, port.key);
      outputs.push_back(tensor_value(port, i, {layout}));
    }
    scope().set("outputs", outputs);
  }

  const Package* package_;
  const Call* call_;
  Request request_;
};

void check_declared(const Request& request, const List& declared) {
  for (size_t i = 0; i < std::min(declared.size(), request.outputs.size()); ++i) {
    const Layout& output = request.outputs[i];
    const Value actual = Dict{{"shape", output.shape}, {"dtype", name_of(output.dtype)}};
    for (const auto& [field, said] : declared[i].members()) {
      if (!said.is_defined() || said == actual[field]) continue;
      refuse("the output {} is {} {}, but outputs says {}", port_at(request.package->outputs, i, "outputs").key,
             name_of(output.dtype), to_string(output.shape), jinja::to_text(said));
    }
  }
}

void check_aliases(const Request& request, const std::vector<Alias>& aliases) {
  if (request.inputs.empty() || !request.inputs[0] || use_of(*request.package, 0) != Port::Use::data ||
      aliases.size() != request.outputs.size())
    fail("views: there must be a first input with data, and a view for each output");
  const Layout input = request.inputs[0].value_or(Operand()).layout;
  const Extent there = extent_of(input.shape, input.strides);
  for (size_t i = 0; i < aliases.size(); ++i) {
    const Layout view(request.outputs[i].dtype, request.outputs[i].shape, aliases[i].strides);
    const Extent seen = extent_of(view.shape, view.strides);
    const bool inside = checked_add(seen.first, aliases[i].offset) >= there.first &&
                        checked_add(seen.end, aliases[i].offset) <= there.end;
    if (view.dtype != input.dtype || (view.shape.count() > 0 && !inside))
      fail("views: the output {} is no part of the first input", i);
  }
}

}  // namespace

Operand operand_of_value(const Package& package, const Port& port, const Value& value) {
  const bool list = value.is(Value::Kind::list);
  const List numbers = list ? value.as_list() : List{value};
  for (const Value& number : numbers) in_context(port.key, [&] { return number.as_real(); });
  // Whole numbers serve as int64 and others as float32, unless the port has one type only.
  const bool whole = std::ranges::none_of(numbers, [](const Value& number) { return number.is(Value::Kind::real); });
  const std::vector<std::string> allowed = allowed_types(package, port);
  const DType dtype = dtype_named(allowed.size() == 1 ? allowed[0] : (whole ? "int64" : "float32"));
  return {Layout(dtype, list || port.spec["rank"] == 1 ? Shape{std::ssize(numbers)} : Shape()), true, numbers};
}

Dict derive_into(jinja::Scope& scope, const Value& definitions) {
  Dict derived;
  for (const auto& [name, code] : definitions.members()) {
    derived.emplace_back(name, jinja::evaluate_json(code, scope));
    scope.set(name, derived.back().second);
  }
  return derived;
}

Request bind(const Package& package, const Call& call, const Value& device) {
  Request request = blaming_manifest(*package.files, Blame::expression, [&] {
    return package.launch ? bind_launch(package, call, device) : Binder(package, call).bind(device);
  });
  check_declared(request, call.declared);
  return request;
}

std::optional<size_t> updated_input(const Request& request, size_t output) {
  const std::vector<Port>& ports = request.package->outputs;
  const std::optional<size_t> port = output < ports.size() ? ports[output].updates : std::nullopt;
  if (!port || !request.wanted[output]) return std::nullopt;
  const std::optional<Operand>& input = request.inputs[*port];
  const Layout& layout = request.outputs[output];
  const bool alike = input && input->layout.shape == layout.shape && input->layout.dtype == layout.dtype;
  return alike ? port : std::nullopt;
}

std::vector<Alias> aliases_of(const Request& request) {
  const Value views = evaluate_json(request.package->manifest["views"], request.scope);
  std::vector<Alias> aliases;
  for (const Value& view : views.items()) aliases.push_back({view["strides"].as_shape(), view["offset"].as_int()});
  if (!aliases.empty() && !request.package->files->embedded()) check_aliases(request, aliases);
  return aliases;
}

const Value& input_at(const jinja::Scope& scope, int64_t port) {
  for (const Value& tensor : scope.find("inputs").as_list()) {
    if (tensor["port"] == port) return tensor;
  }
  fail("the input {} is missing", port);
}

Layout layout_of(const Value& tensor) {
  return {dtype_named(tensor["dtype"].as_string()), tensor["shape"].as_shape(), tensor["strides"].as_shape()};
}

}  // namespace kernelry
