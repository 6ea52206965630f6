#include "webgpu/executor.h"

#include "jinja/operators.h"
#include "webgpu/storage.h"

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

  const Tensor& operator[](const Binding& binding) const {
    if (binding.source == Binding::Source::input) return inputs[binding.index];
    if (binding.source == Binding::Source::fault) return fault_words;
    return (binding.source == Binding::Source::output ? outputs : intermediates)[binding.index];
  }
};

// Each text is compiled once.
std::shared_ptr<const Object> pipeline_for(Gpu& gpu, const Dispatch& dispatch, const Plan& plan) {
  std::string key = dispatch.wgsl;
  append_bytes(key, plan.trusted);
  append_bytes(key, dispatch.uniforms.empty());
  for (const Binding& binding : dispatch.bindings) append_bytes(key, binding.writable);
  if (const auto* found = gpu.pipelines.find(key)) return *found;
  ++gpu.shaders_compiled;
  return gpu.pipelines.insert(key, gpu.driver->compile(dispatch, plan));
}

class GpuExecutable final : public Executable {
 public:
  GpuExecutable(const std::shared_ptr<Gpu>& gpu, Plan plan, std::vector<Layout> outputs)
      : gpu_(gpu), plan_(std::move(plan)), outputs_(std::move(outputs)) {
    const auto lock = gpu_->lock();
    for (Dispatch& dispatch : plan_.dispatches) {
      Step step{gpu_->steps_made++, pipeline_for(*gpu_, dispatch, plan_), {}};
      dispatch.wgsl = std::string();  // the pipeline cache has the text
      if (const size_t bytes = dispatch.uniforms.size() * sizeof(uint32_t); bytes > 0) {
        step.uniforms = gpu_->driver->create_buffer(bytes, Driver::Usage::uniform);
        gpu_->driver->write({step.uniforms.handle.get(), 0, bytes}, dispatch.uniforms.data());
      }
      steps_.push_back(std::move(step));
    }
  }

  std::vector<Tensor> run(std::span<const Argument* const> inputs, std::span<const Destination* const> destinations,
                          const Tensor* fault_words) const override {
    const auto lock = gpu_->lock();
    wait_until_ready();
    Tensors tensors;
    bool stays = !gpu_->driver->can_wait();
    for (const Argument* input : inputs) {
      stays = stays || (input != nullptr && resident(input->value) != nullptr);
      tensors.inputs.push_back(
          input != nullptr && !steps_.empty() ? on_gpu(*input, plan_.dense_inputs[tensors.inputs.size()]) : Tensor());
    }
    const bool checks_fault = !plan_.fault.empty() && fault_words == nullptr;
    if (checks_fault) tensors.fault_words = upload(gpu_, View(kNoFault.data(), {kFaultWords}), true);
    if (fault_words != nullptr) tensors.fault_words = *fault_words;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Tensor* there = destinations[i] != nullptr ? resident(destinations[i]->memory) : nullptr;
      stays = stays || there != nullptr;
      // WebGPU forbids a dispatch to read and write one buffer.
      const bool direct = there != nullptr && is_padded(*there) &&
                          std::ranges::count(tensors.inputs, there->storage(), &Tensor::storage) +
                                  std::ranges::count(tensors.outputs, there->storage(), &Tensor::storage) ==
                              0;
      tensors.outputs.push_back(direct ? *there : allocate(gpu_, outputs_[i]));
    }
    for (const uint64_t bytes : plan_.intermediate_bytes) {
      const auto words = static_cast<int64_t>(bytes / sizeof(float));
      tensors.intermediates.push_back(allocate(gpu_, Layout(DType::float32, {words})));
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      gpu_->driver->dispatch(*steps_[i].pipeline, bind_group(i, tensors), plan_.dispatches[i].workgroups);
    }
    if (checks_fault) check_fault(tensors.fault_words);
    for (size_t i = 0; i < outputs_.size(); ++i)
      tensors.outputs[i] = deliver(tensors.outputs[i], destinations[i], stays);
    return std::move(tensors.outputs);
  }

  std::string_view fault() const override { return plan_.fault; }

  void wait_until_ready() const override {
    const auto lock = gpu_->lock();
    for (const Step& step : steps_) gpu_->driver->wait_for(*step.pipeline);
  }

  bool outdated() const override {
    const auto present = [&](const Value& feature) { return jinja::contains(gpu_->info()["features"], feature); };
    return !std::ranges::all_of(plan_.features, present);
  }

 private:
  static constexpr std::array<uint32_t, kFaultWords> kNoFault{};

  struct Step {
    uint64_t id;
    std::shared_ptr<const Object> pipeline;
    Buffer uniforms;
  };

  void check_fault(const Tensor& words) const {
    const Tensor noted = host_tensor(words.layout());
    read_dense(*gpu_, {&words, 1}, {&noted, 1});
    gpu_->driver->after_reads([noted, message = plan_.fault] {
      const std::string fault = fault_in(static_cast<const uint32_t*>(noted.view().data), message);
      if (!fault.empty()) fail("{}", fault);
    });
  }

  Tensor on_gpu(const Argument& input, bool wants_dense) const {
    const Tensor* there = resident(input.value);
    if (there == nullptr) return upload(gpu_, host_view(input), wants_dense);
    if (!is_padded(*there)) {
      Tensor padded = allocate(gpu_, there->layout());
      gpu_->driver->copy(placement_of(*there), placement_of(padded));
      return padded;
    }
    if (!wants_dense || there->layout().is_dense()) return *there;
    // Slow, but rare: sessions make such inputs dense on the device, and results are dense.
    const Tensor dense = host_tensor({there->dtype(), there->shape()});
    there->read(writable(dense));
    return upload(gpu_, dense.view(), true);
  }

  const Object& bind_group(size_t index, const Tensors& tensors) const {
    const Step& step = steps_[index];
    std::string key;
    append_bytes(key, step.id);
    std::vector<Placement> entries;
    for (const Binding& binding : plan_.dispatches[index].bindings) {
      const Placement whole = placement_of(tensors[binding]);
      entries.push_back({whole.buffer, whole.offset + binding.offset, binding.bytes});
      append_bytes(key, std::array<uint64_t, 2>{reinterpret_cast<uintptr_t>(whole.buffer), whole.offset});
    }
    if (const auto* found = gpu_->bind_groups.find(key)) return **found;
    if (step.uniforms.handle) entries.push_back({step.uniforms.handle.get(), 0, step.uniforms.bytes});
    return *gpu_->bind_groups.insert(key, gpu_->driver->bind(*step.pipeline, entries));
  }

  // Brings a computed output to where the caller wants it.
  Tensor deliver(const Tensor& computed, const Destination* destination, bool stays) const {
    if (destination == nullptr && stays) return computed;
    Tensor wanted = destination != nullptr ? tensor_of(*destination) : host_tensor(computed.layout());
    if (wanted.on_host()) {
      read_dense(*gpu_, {&computed, 1}, {&wanted, 1});
      host_storage(wanted)->forget_packed();
    } else if (wanted.storage() != computed.storage()) {
      gpu_->driver->copy(placement_of(computed), placement_of(wanted));
    }
    return wanted;
  }

  std::shared_ptr<Gpu> gpu_;
  Plan plan_;
  std::vector<Layout> outputs_;
  std::vector<Step> steps_;  // one for each dispatch
};

}  // namespace

std::unique_ptr<Executable> make_executable(const std::shared_ptr<Gpu>& gpu, Plan plan, std::vector<Layout> outputs) {
  return std::make_unique<GpuExecutable>(gpu, std::move(plan), std::move(outputs));
}

}  // namespace kernelry::webgpu
