#include "plan/recipe.h"

#include "core/copy.h"
#include "core/json.h"
#include "core/strided.h"
#include "jinja/evaluate.h"
#include "package/blame.h"
#include "package/registry.h"
#include "plan/composition.h"

namespace kernelry {
namespace {

constexpr size_t kMaxSteps = 1 << 14;
constexpr int kMaxComposedDepth = 8;

// What a name stands for.
struct Named {
  Slice slice;
  bool constant = false;
  Value values = {};  // if they are known when the call is bound
};

class Cook {
 public:
  Cook(Backend& backend, const Request& request) : backend_(&backend), request_(&request) {
    const Package& package = *request.package;
    recipe_.buffers.resize(request.inputs.size());
    for (size_t i = 0; i < request.inputs.size(); ++i) {
      const std::optional<Operand>& input = request.inputs[i];
      std::optional<Named>& named = names_[port_at(package.inputs, i, "inputs").role];
      if (!input) continue;
      named = {{use_of(package, i) == Port::Use::data ? i : Slice::kNowhere, input->layout}, input->constant};
      named->values = input->values;
      recipe_.buffers[i].densify = input->densify;
    }
    any_order_ = !std::ranges::all_of(request.outputs, &Layout::is_dense);
  }

  Recipe cook(const List& steps) && {
    for (const Value& step : steps) naming([&] { return text_field(step, "op"); }, [&] { add(step); });
    for (size_t i = 0; i < request_->outputs.size(); ++i) {
      const bool empty = request_->outputs[i].shape.count() == 0;
      recipe_.outputs.push_back(empty ? Slice::kNowhere : buffer_of_output(i));
    }
    return std::move(recipe_);
  }

 private:
  size_t add_buffer(Recipe::Buffer buffer) {
    recipe_.buffers.push_back(std::move(buffer));
    return recipe_.buffers.size() - 1;
  }

  std::optional<Named> named_by(const Value& input) const {
    if (!input.is(Value::Kind::string)) {
      check_fields(input, {"value", "dtype", "shape"});
      const bool list = input["value"].is(Value::Kind::list);
      const List numbers = list ? input["value"].as_list() : List{input["value"]};
      const Shape shape = merged(list ? List{numbers.size()} : List(), input["shape"]).as_shape();
      if (shape.count() != std::ssize(numbers)) fail("a constant's values do not fill its shape {}", to_string(shape));
      return Named{{Slice::kNowhere, {dtype_named(text_field(input, "dtype")), shape}}, true, numbers};
    }
    if (input.as_string().empty()) return std::nullopt;
    const auto found = names_.find(input.as_string());
    if (found == names_.end()) fail("'{}' is neither an input nor the result of an earlier step", input.as_string());
    return found->second;
  }

  Slice data_of(const Named& named) {
    if (named.slice.buffer != Slice::kNowhere) return named.slice;
    if (!named.values.is_defined()) fail("it needs the elements of an input whose use is 'shape'");
    const Tensor host = tensor_of_list(named.slice.layout, named.values.as_list());
    return {add_buffer({{}, backend_->upload(host.view())}), named.slice.layout};
  }

  void add(const Value& step) {
    check_fields(step, {"op", "inputs", "outputs", "attrs", "args", "opset"});
    const std::shared_ptr<const Package> package = find_registered(step["op"].as_string());
    if (!package) fail("there is no such operator");
    Call call{{}, step["args"].members(), {}, merged(0, step["opset"]).as_int(), {}, any_order_};
    for (const auto& attribute : step["attrs"].members()) {
      if (attribute.second.is_defined() && attribute.second != Value(nullptr)) call.attrs.push_back(attribute);
    }
    List given = step["inputs"].items();
    while (!given.empty() && !named_by(given.back())) given.pop_back();
    if (!given.empty()) port_at(package->inputs, given.size() - 1, "inputs");
    std::vector<Slice> slices(std::max(given.size(), package->inputs.size()));
    for (size_t i = 0; i < given.size(); ++i) {
      const std::optional<Named> named = named_by(given[i]);
      std::optional<Operand>& operand = call.inputs.emplace_back();
      if (!named) continue;
      const Port::Use use = use_of(*package, i);
      if (use == Port::Use::values && !named->values.is_defined()) fail("its input {} must be known before a run", i);
      if (use == Port::Use::data) slices[i] = data_of(*named);
      operand = {named->slice.layout, named->constant, use == Port::Use::values ? named->values : Value()};
    }
    const List& outputs = step["outputs"].as_list();
    for (const Value& name : outputs) call.wanted.push_back(!name.as_string().empty());
    const std::vector<Named> results = add_call(*package, call, slices, true);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (call.wanted[i]) names_[outputs[i].as_string()] = results[i];
    }
  }

  std::vector<Named> add_call(const Package& package, Call call, std::vector<Slice> inputs, bool views) {
    const Request request = kernelry::bind(package, call, backend_->info());
    std::vector<Named> results;
    const std::vector<Alias> aliases = views ? aliases_of(request) : std::vector<Alias>();
    const auto usable = [&](const Alias& alias) { return backend_->takes_view(request.outputs[0].dtype, alias); };
    if (!aliases.empty() && std::ranges::all_of(aliases, usable)) {
      for (const Alias& alias : aliases) {
        const Layout& output = request.outputs[results.size()];
        const Slice slice{
            inputs[0].buffer, {output.dtype, output.shape, alias.strides}, inputs[0].offset + alias.offset};
        const auto& first = call.inputs[0];
        results.push_back({slice, first && first->constant});
      }
      return results;
    }
    const Choice choice = choose_variant(request, "", {}, &backend_->tuning());
    if (choice.variant->wants_dense() && !std::ranges::all_of(request.outputs, &Layout::is_dense)) {
      call.any_order = false;
      return add_call(package, std::move(call), std::move(inputs), false);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<Operand>& input = request.inputs[i];
      if (!input || inputs[i].buffer == Slice::kNowhere || inputs[i].layout.is_dense()) continue;
      if (input->densify || choice.variant->wants_dense()) inputs[i] = copied(inputs[i]);
    }
    const size_t index = recipe_.steps.size();
    if (index == kMaxSteps) fail("there are more than {} steps", kMaxSteps);
    Recipe::Step step{package.name, choice.variant->id, prepare_call(*backend_, request, choice), inputs, {}};
    for (const Slice& input : inputs) {
      if (input.buffer != Slice::kNowhere) recipe_.buffers[input.buffer].last_step = index;
    }
    for (const Layout& output : request.outputs) {
      step.outputs.push_back(add_buffer({output, {}, index, index}));
      results.push_back({{step.outputs.back(), output}});
    }
    recipe_.steps.push_back(std::move(step));
    return results;
  }

  Slice copied(const Slice& slice) {
    return add_call(*find_registered("ai.onnx.Identity"), {{Operand{slice.layout}}, {}, {}}, {slice}, false)[0].slice;
  }

  size_t buffer_of_output(size_t index) {
    const std::string role = port_at(request_->package->outputs, index, "outputs").role;
    const auto found = names_.find(role);
    const auto given = found == names_.end() ? std::nullopt : found->second;
    if (!given) fail("no step gives the output {}", role);
    Slice slice = data_of(*given);
    const Layout& wanted = request_->outputs[index];
    if (slice.layout.dtype != wanted.dtype || slice.layout.shape != wanted.shape) {
      fail("the steps give {} as {} {}, but it must be {} {}", role, name_of(slice.layout.dtype),
           to_string(slice.layout.shape), name_of(wanted.dtype), to_string(wanted.shape));
    }
    // With its axes in this order the output is dense.
    const Shape order = memory_order(wanted.strides);
    slice.layout = {wanted.dtype, permuted(wanted.shape, order), permuted(slice.layout.strides, order)};
    const Recipe::Buffer& buffer = recipe_.buffers[slice.buffer];
    const bool whole = buffer.first_step != SIZE_MAX && slice.offset == 0 && slice.layout.is_dense() &&
                       buffer.layout.shape.count() == wanted.shape.count() &&
                       std::ranges::count(recipe_.outputs, slice.buffer) == 0;
    return whole ? slice.buffer : copied(slice).buffer;
  }

  Backend* backend_;
  const Request* request_;
  bool any_order_ = false;
  std::map<std::string, std::optional<Named>> names_;  // an absent input has a name too
  Recipe recipe_;
};

}  // namespace

List steps_of(const Choice& choice) {
  const Value& written = choice.variant->spec["steps"];
  const auto evaluated = [&](const Value& code) { return jinja::evaluate_json(code, choice.scope); };
  if (written.is(Value::Kind::string)) return evaluated(written).as_list();
  List steps;
  for (const Value& step : written.as_list()) {
    if (step["when"].is_defined() && !evaluated(step["when"]).truthy()) continue;
    List inputs = step["inputs"].items();
    for (Value& input : inputs) input = input.is(Value::Kind::string) ? input : evaluated(input);
    Dict fields{{"op", step["op"]}, {"inputs", inputs}, {"outputs", step["outputs"]}};
    for (const char* name : {"attrs", "args", "opset"}) {
      if (step[name].is_defined()) fields.emplace_back(name, evaluated(step[name]));
    }
    steps.emplace_back(fields);
  }
  return steps;
}

Recipe make_recipe(Backend& backend, const Request& request, const Choice& choice) {
  thread_local int depth = 0;
  const struct Nesting {
    Nesting() { ++depth; }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --depth; }
  } nesting;
  if (depth > kMaxComposedDepth) fail("compositions nest more than {} deep", kMaxComposedDepth);
  const bool idle = request.is_idle();
  const List steps =
      idle ? List() : blaming_manifest(*request.package->files, Blame::expression, [&] { return steps_of(choice); });
  return Cook(backend, request).cook(steps);
}

}  // namespace kernelry
