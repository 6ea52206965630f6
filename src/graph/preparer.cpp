#include "graph/preparer.h"

#include "core/strided.h"
#include "core/text.h"
#include "graph/infer.h"
#include "package/registry.h"
#include "plan/composition.h"
#include "plan/counted.h"
#include "runtime/arguments.h"

namespace kernelry::graph {

Preparer::Preparer(Device device)
    : device_(std::move(device)), copier_{"dense copy", find_registered("ai.onnx.Identity"), {0}, {0}} {
  copier_.signature = copier_.name;
  copier_.place = device_.kind() == "cpu" ? Place::cpu : Place::webgpu;
}

std::shared_ptr<const Prepared> Preparer::prepare(const Node& node, std::vector<std::optional<Operand>> inputs,
                                                  Outputs outputs) {
  key_.assign(node.signature);
  key_.append({static_cast<char>(outputs), static_cast<char>(node.min_rank), static_cast<char>(node.max_rank),
               static_cast<char>(node.for_one_row)});
  append_bytes(key_, backend().tuning().edition());
  for (const std::optional<Operand>& input : inputs) {
    if (input) append_layout(key_, input->layout, input->constant ? 'c' : 'v');
    append_value(key_, input ? input->values : Value(nullptr));
  }
  if (const auto* found = cache_.find(key_)) {
    if (!(*found)->executable || !(*found)->executable->outdated()) return *found;
    cache_.erase(key_);
  }
  try {
    return cache_.insert(key_, std::make_shared<const Prepared>(make(node, std::move(inputs), outputs)));
  } catch (const Error& error) {
    // Not kept, since it may be for want of memory.
    auto refused = std::make_shared<Prepared>();
    refused->refusal = error.what();
    return refused;
  }
}

Prepared Preparer::make(const Node& node, std::vector<std::optional<Operand>> inputs, Outputs outputs) const {
  Prepared prepared;
  prepared.call = call_of(node, inputs, outputs == Outputs::anyhow);
  const Request request = kernelry::bind(*node.package, prepared.call, device_.info());
  check_rank(node, request.outputs);
  if (const Shape& shape = request.outputs[0].shape; node.for_one_row && shape.count() != shape.back())
    fail("it stands for one row only");
  prepared.outputs = request.outputs;
  prepared.counted = request.counted;
  if (outputs != Outputs::dense) prepared.aliases = aliases_of(request);
  const auto usable = [&](const Alias& alias) { return backend().takes_view(request.outputs[0].dtype, alias); };
  if (!std::ranges::all_of(prepared.aliases, usable)) prepared.aliases.clear();
  if (!prepared.aliases.empty()) return prepared;
  const Choice choice = choose_variant(request, "", {}, &backend().tuning());
  const bool all_dense = choice.variant->wants_dense();
  if (all_dense && !std::ranges::all_of(request.outputs, &Layout::is_dense))
    return make(node, std::move(inputs), Outputs::dense_or_views);
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const std::optional<Operand>& input = request.inputs[i];
    if (!input) continue;
    if (input->densify || (all_dense && use_of(*node.package, i) == Port::Use::data && !input->layout.is_dense()))
      prepared.dense_inputs.push_back(i);
  }
  prepared.variant = choice.variant->id;
  prepared.executable = prepare_call(backend(), request, choice);
  return prepared;
}

std::vector<Tensor> Preparer::evaluate(const Node& node, const std::vector<Tensor>& inputs, Outputs outputs,
                                       int64_t max_elements) {
  return naming(
      [&] { return node.label(); },
      [&] {
        std::vector<std::optional<Operand>> operands(inputs.size());
        std::vector<Argument> arguments(inputs.size());
        std::vector<const Argument*> used(std::max(inputs.size(), node.package->inputs.size()));
        int64_t growth = 0;
        for (size_t i = 0; i < inputs.size(); ++i) {
          if (node.inputs[i] == kAbsent) continue;
          const Port::Use use = use_of(*node.package, i);
          operands[i] = {inputs[i].layout(), false, use == Port::Use::values ? values_of(inputs[i]) : Value()};
          if (use != Port::Use::data) continue;
          arguments[i].value = inputs[i];
          used[i] = &arguments[i];
          growth -= extent_of(inputs[i].shape(), inputs[i].layout().strides).size();
        }
        const std::shared_ptr<const Prepared> prepared = prepare(node, std::move(operands), outputs);
        if (!prepared->refusal.empty()) fail("{}", prepared->refusal);
        std::vector<Tensor> views;
        for (const Alias& alias : prepared->aliases) {
          const Layout& output = prepared->outputs[views.size()];
          views.emplace_back(inputs[0].storage(), Layout(output.dtype, output.shape, alias.strides),
                             inputs[0].offset() + alias.offset);
        }
        if (!views.empty()) return views;
        for (const Layout& output : prepared->outputs) growth += output.shape.count();
        if (growth > max_elements) fail("it would make {} more elements than it reads", growth);
        std::vector<Tensor> results =
            prepared->executable->run(used, std::vector<const Destination*>(prepared->outputs.size()), nullptr);
        if (!prepared->counted.empty()) trim_counted(results, prepared->counted, results.back());
        return results;
      });
}

}  // namespace kernelry::graph
