#include "graph/planner.h"

#include <unordered_map>

#include "core/copy.h"
#include "plan/packed.h"
#include "runtime/arguments.h"

namespace kernelry::graph {
namespace {

// A value while its stage is planned: on the host, in a buffer, or both.
struct Known {
  Slice slice;
  Tensor host = {};
  bool constant = false;  // of the graph, or a view of one
};

class Planner {
 public:
  Planner(const Stage& stage, const PlanningTools& tools)
      : stage_(&stage), tools_(tools), backend_(&tools.device->backend()) {}

  Segment plan(const std::vector<Tensor>& inputs) && {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [value, on_host] = stage_->inputs[i];
      known_[value] = on_host ? on_the_host(dense_copy(inputs[i].view()))
                              : Known{{add_buffer({Buffer::Source::input, i}), inputs[i].layout()}};
    }
    for (const Node* node : stage_->nodes) node->place == Place::host ? evaluate(*node) : add_node(*node);
    for (const ValueId output : stage_->outputs) segment_.outputs.push_back(as_result(find(output)));
    segment_.values = stage_->outputs;
    if (segment_.counting) segment_.outputs.push_back(as_result({segment_.counting->outputs.back()}));
    for (const Step& step : segment_.steps) step.prepared->executable->wait_until_ready();
    plan_memory(segment_, *backend_);
    return std::move(segment_);
  }

 private:
  static Known on_the_host(const Tensor& tensor) { return {{Slice::kNowhere, tensor.layout()}, tensor}; }

  size_t add_buffer(Buffer buffer) {
    segment_.buffers.push_back(std::move(buffer));
    return segment_.buffers.size() - 1;
  }

  Known& find(ValueId value) {
    const auto [entry, fresh] = known_.try_emplace(value);
    if (fresh) {
      entry->second = on_the_host(tools_.graph->values[value].constant);
      entry->second.constant = true;
    }
    return entry->second;
  }

  void evaluate(const Node& node) {
    std::vector<Tensor> inputs;
    for (const ValueId input : node.inputs) {
      const Known& known = input != kAbsent ? find(input) : Known();
      inputs.push_back(known.host.storage() ? known.host : Tensor(nullptr, known.slice.layout));
    }
    try {
      const std::vector<Tensor> outputs = tools_.host->evaluate(node, inputs, Outputs::dense_or_views);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kAbsent) known_[node.outputs[i]] = on_the_host(outputs[i]);
      }
    } catch (const Error&) {
      if (node.unfused.empty()) throw;
      for (const Node& part : node.unfused) evaluate(part);
    }
  }

  // Brings a value from the host into a buffer.
  const Known& on_device(ValueId value) {
    Known& known = find(value);
    if (known.slice.buffer != Slice::kNowhere) return known;
    Tensor tensor = known.host;
    if (stage_->place == Place::webgpu) {
      tensor = known.constant ? tools_.weights->on_gpu(value, tools_.device->device(), false)
                              : backend_->upload(tensor.view());
      // Holding a weight until the end would hold them all.
      if (known.constant) known.host = tools_.graph->values[value].constant;
    }
    known.slice = {add_buffer({Buffer::Source::constant, 0, {}, tensor}), tensor.layout()};
    return known;
  }

  // A weight for a packed port has a buffer of its own, which no other port could read.
  const Known& on_device(const Node& node, size_t port) {
    const ValueId value = node.inputs[port];
    const ValueFacts& facts = tools_.graph->values[value];
    if (stage_->place != Place::webgpu || !facts.is_constant() ||
        !is_packed(*node.package, port, facts.constant.dtype()))
      return on_device(value);
    if (const auto found = packed_.find(value); found != packed_.end()) return found->second;
    const Tensor& tensor = tools_.weights->on_gpu(value, tools_.device->device(), true);
    return packed_[value] = {{add_buffer({Buffer::Source::constant, 0, {}, tensor}), tensor.layout()}, {}, true};
  }

  void add_node(const Node& node) {
    std::vector<std::optional<Operand>> operands(node.inputs.size());
    Step step{&node, nullptr, std::vector<Slice>(std::max(node.inputs.size(), node.package->inputs.size())), {}};
    naming([&] { return node.label(); },
           [&] {
             for (size_t i = 0; i < node.inputs.size(); ++i) {
               if (node.inputs[i] == kAbsent) continue;
               const Port::Use use = use_of(*node.package, i);
               const Known& known = use == Port::Use::data ? on_device(node, i) : find(node.inputs[i]);
               operands[i] = {known.slice.layout, known.constant,
                              use == Port::Use::values ? values_of(known.host) : Value()};
               if (use == Port::Use::data) step.inputs[i] = known.slice;
             }
           });
    const bool leaves = std::ranges::find_first_of(node.outputs, stage_->outputs) != node.outputs.end();
    step.prepared =
        tools_.device->prepare(node, std::move(operands), leaves ? Outputs::dense_or_views : Outputs::anyhow);
    const Prepared& prepared = *step.prepared;
    if (!prepared.refusal.empty()) {
      if (node.unfused.empty()) fail("{}: {}", node.label(), prepared.refusal);
      for (const Node& part : node.unfused) add_node(part);
    } else if (prepared.aliases.empty()) {
      const std::vector<Slice> outputs = add_step(std::move(step));
      for (size_t i = 0; i < node.outputs.size(); ++i) known_[node.outputs[i]] = {outputs[i]};
      if (node.package->counts) segment_.counting = segment_.steps.back();
    } else {
      const Known base = find(node.inputs[0]);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const Layout layout(prepared.outputs[i].dtype, prepared.outputs[i].shape, prepared.aliases[i].strides);
        known_[node.outputs[i]] = {
            {base.slice.buffer, layout, base.slice.offset + prepared.aliases[i].offset}, {}, base.constant};
      }
    }
  }

  std::vector<Slice> add_step(Step step) {
    for (const size_t port : step.prepared->dense_inputs) step.inputs[port] = dense_copy_of(step.inputs[port]);
    for (const Layout& layout : step.prepared->outputs)
      step.outputs.push_back({add_buffer({Buffer::Source::scratch, 0, layout}), layout});
    return segment_.steps.emplace_back(std::move(step)).outputs;
  }

  Slice dense_copy_of(const Slice& slice) {
    const Node& copier = tools_.device->copier();
    const std::shared_ptr<const Prepared> prepared =
        tools_.device->prepare(copier, {Operand{slice.layout}}, Outputs::dense);
    if (!prepared->refusal.empty())
      fail("cannot copy a tensor {}: {}", to_string(slice.layout.shape), prepared->refusal);
    return add_step({&copier, prepared, {slice}, {}})[0];
  }

  // A result outlives the run, so it has memory of its own.
  Slice as_result(const Known& known) {
    if (known.host.storage()) return {add_buffer({Buffer::Source::constant, 0, {}, known.host}), known.host.layout()};
    Slice slice = known.slice;
    const Buffer& buffer = segment_.buffers[slice.buffer];
    const bool whole = buffer.source == Buffer::Source::scratch && slice.offset == 0 && slice.layout.is_dense() &&
                       slice.layout.shape.count() == buffer.layout.shape.count();
    if (!whole) slice = dense_copy_of(slice);
    segment_.buffers[slice.buffer].source = Buffer::Source::result;
    return {slice.buffer, {slice.layout.dtype, slice.layout.shape}};
  }

  const Stage* stage_;
  PlanningTools tools_;
  Backend* backend_;
  std::unordered_map<ValueId, Known> known_;
  std::unordered_map<ValueId, Known> packed_;
  Segment segment_;
};

}  // namespace

Segment plan_stage(const Stage& stage, const std::vector<Tensor>& inputs, const PlanningTools& tools) {
  return Planner(stage, tools).plan(inputs);
}

}  // namespace kernelry::graph
