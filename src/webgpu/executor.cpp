#include "webgpu/executor.h"

#include <numeric>
#include <set>

#include "core/entropy.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "plan/packed.h"
#include "webgpu/copying.h"
#include "webgpu/packing.h"
#include "webgpu/repeat.h"

namespace kernelry::webgpu {
namespace {

// The tensor in an argument or a destination, if it is on the GPU.
template <class Variant>
const Tensor* resident(const Variant& memory) {
  const auto* tensor = std::get_if<Tensor>(&memory);
  return tensor != nullptr && !tensor->on_host() ? tensor : nullptr;
}

// A call's tensors on the GPU, for each Binding::Source.
struct Tensors {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::vector<Tensor> intermediates;
  Tensor fault_words;

  ptrdiff_t uses_of(const Tensor& memory) const {
    return std::ranges::count(inputs, memory.storage(), &Tensor::storage) +
           std::ranges::count(outputs, memory.storage(), &Tensor::storage);
  }

  const Tensor& operator[](const Binding& binding) const {
    if (binding.source == Binding::Source::input) return inputs[binding.index];
    if (binding.source == Binding::Source::fault) return fault_words;
    return (binding.source == Binding::Source::output ? outputs : intermediates)[binding.index];
  }
};

bool lie_together(const Tensor& a, const Tensor& b) { return a.storage() == b.storage() && a.offset() == b.offset(); }

// WebGPU forbids a dispatch to read and write one buffer. The input that an output starts with is not bound.
bool writes_directly(const Tensor& output, const Tensor* start, const Tensors& tensors) {
  return is_padded(output) && tensors.uses_of(output) == (start != nullptr && lie_together(output, *start) ? 1 : 0);
}

// Each text is compiled once.
std::shared_ptr<const Object> pipeline_for(Gpu& gpu, const Dispatch& dispatch, const Plan& plan) {
  std::string key = dispatch.wgsl;
  append_bytes(key, plan.trusted);
  for (const Binding& binding : dispatch.bindings)
    key += binding.source == Binding::Source::uniforms ? 'u' : (binding.writable ? 'w' : 'r');
  if (const auto* found = gpu.pipelines.find(key)) return *found;
  ++gpu.shaders_compiled;
  return gpu.pipelines.insert(key, gpu.driver->compile(dispatch, plan));
}

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(const std::shared_ptr<Gpu>& gpu, Plan plan, const Request& request)
      : gpu_(gpu),
        plan_(std::move(plan)),
        outputs_(request.outputs),
        draws_(jinja::evaluate_json(request.package->manifest["random"], request.scope).truthy()) {
    const auto lock = gpu_->lock();
    for (const std::optional<Operand>& input : request.inputs) {
      packed_.push_back(input && is_packed(*request.package, packed_.size(), input->layout.dtype));
      if (packed_.back() && !plan_.dispatches.empty()) packing_ = &packing_pipeline(*gpu_);
    }
    for (Dispatch& dispatch : plan_.dispatches) {
      Step step{gpu_->steps_made++, pipeline_for(*gpu_, dispatch, plan_), Buffer()};
      dispatch.wgsl = std::string();  // the pipeline cache has the text
      if (const size_t bytes = dispatch.uniforms.size() * sizeof(uint32_t); bytes > 0) {
        step.uniforms = gpu_->driver->create_buffer(bytes, Driver::Usage::uniform);
        gpu_->driver->write({step.uniforms.handle.get(), 0, bytes}, dispatch.uniforms.data());
      }
      steps_.push_back(std::move(step));
    }
  }

  GpuExecutable(const GpuExecutable&) = delete;
  GpuExecutable& operator=(const GpuExecutable&) = delete;

  ~GpuExecutable() override {  // NOLINT(bugprone-exception-escape): lock() throws only when not alive
    if (!gpu_->alive()) return;
    const auto lock = gpu_->lock();
    for (const std::string& key : group_keys_) gpu_->bind_groups.erase(key);
  }

  std::vector<Tensor> run(std::span<const Argument* const> inputs, std::span<const Destination* const> destinations,
                          const Tensor* fault_words) const override {
    const auto lock = gpu_->lock();
    wait_until_ready();
    Tensors tensors;
    const bool works = !steps_.empty() || !plan_.updates.empty();
    bool stays = !gpu_->driver->can_wait();
    for (const Argument* input : inputs) {
      stays = stays || (input != nullptr && resident(input->value) != nullptr);
      tensors.inputs.push_back(input != nullptr && works ? input_for(tensors.inputs.size(), *input) : Tensor());
    }
    const bool checks_fault = !plan_.fault.empty() && fault_words == nullptr;
    if (checks_fault) tensors.fault_words = upload(gpu_, View(kNoFault.data(), {kFaultWords}), true);
    if (fault_words != nullptr) tensors.fault_words = *fault_words;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor* there = destinations[i] != nullptr ? resident(destinations[i]->memory) : nullptr;
      stays = stays || there != nullptr;
      tensors.outputs.push_back(output_for(i, there, destinations[i] != nullptr, tensors));
    }
    tensors.intermediates = allocate_intermediates();
    if (draws_) write_entropy();
    for (size_t i = 0; i < steps_.size(); ++i) {
      gpu_->driver->dispatch(*steps_[i].pipeline, *bind_group(i, tensors), plan_.dispatches[i].workgroups);
    }
    for (const Tensor& output : tensors.outputs) note_written(*gpu_, gpu_storage(output));
    if (checks_fault) check_fault(tensors.fault_words);
    for (size_t i = 0; i < outputs_.size(); ++i)
      tensors.outputs[i] = deliver(tensors.outputs[i], destinations[i], stays);
    return std::move(tensors.outputs);
  }

  std::unique_ptr<Repeat> repeat(std::span<const Argument* const> inputs,
                                 std::span<const Destination* const> destinations,
                                 const Tensor* fault_words) const override {
    const uint64_t kept = std::reduce(plan_.intermediate_bytes.begin(), plan_.intermediate_bytes.end());
    if (steps_.empty() || draws_ || kept > kMaxRepeatBytes) return nullptr;
    if (!plan_.fault.empty() && fault_words == nullptr) return nullptr;
    const auto lock = gpu_->lock();
    Tensors tensors;
    if (fault_words != nullptr) tensors.fault_words = *fault_words;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor* there = inputs[i] != nullptr ? resident(inputs[i]->value) : nullptr;
      if (inputs[i] != nullptr && (there == nullptr || !binds_as_it_is(i, *there))) return nullptr;
      tensors.inputs.push_back(there != nullptr ? *there : Tensor());
    }
    for (const Destination* destination : destinations) {
      const Tensor* there = destination != nullptr ? resident(destination->memory) : nullptr;
      if (there == nullptr) return nullptr;
      const Tensor* start = start_of(tensors.outputs.size(), tensors);
      if (!writes_directly(*there, start, tensors) || (start != nullptr && !lie_together(*there, *start)))
        return nullptr;
      tensors.outputs.push_back(*there);
    }
    auto intermediates = repeats_intermediates_.lock();
    if (!intermediates)
      repeats_intermediates_ = intermediates = std::make_shared<std::vector<Tensor>>(allocate_intermediates());
    tensors.intermediates = *intermediates;
    std::vector<BoundDispatch> dispatches;
    for (size_t i = 0; i < steps_.size(); ++i)
      dispatches.push_back({steps_[i].pipeline.get(), bind_group(i, tensors), plan_.dispatches[i].workgroups});
    return make_repeat(gpu_, std::move(dispatches), tensors.outputs, intermediates);
  }

  std::string_view fault() const override { return plan_.fault; }

  void wait_until_ready() const override {
    const auto lock = gpu_->lock();
    for (const Step& step : steps_) gpu_->driver->wait_for(*step.pipeline);
    if (packing_ != nullptr) gpu_->driver->wait_for(*packing_);
  }

  bool outdated() const override {
    const auto present = [&](const Value& feature) { return jinja::contains(gpu_->info()["features"], feature); };
    return !std::ranges::all_of(plan_.features, present);
  }

 private:
  static constexpr size_t kMaxGroupKeys = 256;

  struct Step {
    uint64_t id;
    std::shared_ptr<const Object> pipeline;
    Buffer uniforms;
  };

  // Into the first two uniforms of each dispatch.
  void write_entropy() const {
    const uint64_t bits = entropy();
    for (const Step& step : steps_) {
      if (step.uniforms.handle) gpu_->driver->write({step.uniforms.handle.get(), 0, sizeof(bits)}, &bits);
    }
  }

  void check_fault(const Tensor& words) const {
    const Tensor noted = host_tensor(words.layout());
    read_dense(*gpu_, {&words, 1}, {&noted, 1});
    gpu_->driver->after_reads([noted, message = plan_.fault] {
      const std::string fault = fault_in(static_cast<const uint32_t*>(noted.view().data), message);
      if (!fault.empty()) fail("{}", fault);
    });
  }

  Tensor input_for(size_t index, const Argument& input) const {
    const Tensor* there = resident(input.value);
    if (there == nullptr) return upload(gpu_, host_view(input), plan_.dense_inputs[index], packed_[index]);
    const Tensor tensor = bindable(*there, plan_.dense_inputs[index]);
    return packed_[index] ? packed_twin(gpu_, tensor) : tensor;
  }

  bool binds_as_it_is(size_t index, const Tensor& there) const {
    return is_padded(there) && (!plan_.dense_inputs[index] || there.layout().is_dense()) &&
           (!packed_[index] || gpu_storage(there).packed());
  }

  Tensor bindable(const Tensor& there, bool wants_dense) const {
    if (!is_padded(there)) {
      Tensor padded = allocate(gpu_, there.layout());
      copy_words(*gpu_, placement_of(there), placement_of(padded));
      return padded;
    }
    if (!wants_dense || there.layout().is_dense()) return there;
    // Slow, but rare: sessions make such inputs dense on the device, and results are dense.
    const Tensor dense = host_tensor({there.dtype(), there.shape()});
    there.read(writable(dense));
    return upload(gpu_, dense.view(), true);
  }

  std::vector<Tensor> allocate_intermediates() const {
    std::vector<Tensor> all;
    for (const uint64_t bytes : plan_.intermediate_bytes)
      all.push_back(allocate(gpu_, Layout(DType::float32, {static_cast<int64_t>(bytes / sizeof(float))})));
    return all;
  }

  // The input whose elements that output starts with, if any.
  const Tensor* start_of(size_t output, const Tensors& tensors) const {
    const auto update = std::ranges::find(plan_.updates, output, &Update::output);
    return update != plan_.updates.end() ? &tensors.inputs[update->input] : nullptr;
  }

  // The tensor that the shaders write: the destination, if it is `there` on the GPU and they can.
  Tensor output_for(size_t index, const Tensor* there, bool has_destination, const Tensors& tensors) const {
    const Tensor* start = start_of(index, tensors);
    if (start != nullptr && !has_destination && std::ranges::find(plan_.updates, index, &Update::output)->in_place)
      there = start;
    Tensor output =
        there != nullptr && writes_directly(*there, start, tensors) ? *there : allocate(gpu_, outputs_[index]);
    if (start != nullptr && !lie_together(output, *start))
      copy_words(*gpu_, placement_of(*start), placement_of(output));
    return output;
  }

  const std::shared_ptr<const Object>& bind_group(size_t index, const Tensors& tensors) const {
    const Step& step = steps_[index];
    std::string key;
    append_bytes(key, step.id);
    std::vector<Placement> entries;
    for (const Binding& binding : plan_.dispatches[index].bindings) {
      const Placement whole = binding.source == Binding::Source::uniforms ? Placement{step.uniforms.handle.get()}
                                                                          : placement_of(tensors[binding]);
      entries.push_back({whole.buffer, whole.offset + binding.offset, binding.bytes});
      append_bytes(key, std::array<uint64_t, 2>{reinterpret_cast<uintptr_t>(whole.buffer), whole.offset});
    }
    if (const auto* found = gpu_->bind_groups.find(key)) return *found;
    if (group_keys_.size() < kMaxGroupKeys) group_keys_.insert(key);
    return gpu_->bind_groups.insert(key, gpu_->driver->bind(*step.pipeline, entries));
  }

  // Brings a computed output to where the caller wants it.
  Tensor deliver(const Tensor& computed, const Destination* destination, bool stays) const {
    if (destination == nullptr && stays) return computed;
    Tensor wanted = destination != nullptr ? tensor_of(*destination) : host_tensor(computed.layout());
    copy_dense(*gpu_, computed, wanted);
    return wanted;
  }

  std::shared_ptr<Gpu> gpu_;
  Plan plan_;
  std::vector<Layout> outputs_;
  bool draws_;                                // the manifest's `random`
  std::vector<bool> packed_;                  // by input
  const Object* packing_ = nullptr;           // if any is
  std::vector<Step> steps_;                   // one for each dispatch
  mutable std::set<std::string> group_keys_;  // of the bind groups that end with it; any others age out of the cache
  mutable std::weak_ptr<std::vector<Tensor>> repeats_intermediates_;  // which they share, since they run in turn
};

}  // namespace

std::unique_ptr<Executable> make_executable(const std::shared_ptr<Gpu>& gpu, Plan plan, const Request& request) {
  return std::make_unique<GpuExecutable>(gpu, std::move(plan), request);
}

}  // namespace kernelry::webgpu
