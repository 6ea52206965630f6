#include "cpu/executor.h"

#include "core/copy.h"
#include "core/memory_limit.h"
#include "core/small_array.h"
#include "core/storage.h"
#include "core/strided.h"
#include "cpu/kernel_registry.h"
#include "package/vouching.h"

namespace kernelry::cpu {
namespace {

class Context final : public CpuContext {
 public:
  Context(ThreadPool& pool, std::span<const Argument* const> inputs) : pool_(&pool), inputs_(inputs) {}

  void* scratch(size_t bytes) override {
    thread_local HostBuffer buffer;
    if (buffer.size() < bytes) buffer = HostBuffer(bytes);
    return buffer.data();
  }

  const void* packed(size_t input, std::string_view key, size_t bytes,
                     const std::function<void(void*)>& fill) override {
    const Tensor* tensor =
        input < inputs_.size() && inputs_[input] != nullptr ? std::get_if<Tensor>(&inputs_[input]->value) : nullptr;
    if (tensor == nullptr) return nullptr;
    return host_storage(*tensor)->packed(std::to_string(tensor->offset()).append(key), bytes, fill);
  }

 private:
  void run_tasks(size_t count, void (*task)(const void*, size_t), const void* state) override {
    pool_->run(count, task, state);
  }

  ThreadPool* pool_;
  std::span<const Argument* const> inputs_;
};

// Before a kernel makes tables of those sizes.
void check_sizes(const Request& request) {
  // A broadcast takes no memory, but a task that walks along it cannot be cancelled.
  constexpr int64_t kMaxElements = int64_t{1} << 36;
  for (const Layout& output : request.outputs) check_fits_memory(bytes_of(output.dtype, output.shape.count()));
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const std::optional<Operand>& input = request.inputs[i];
    if (input && use_of(*request.package, i) == Port::Use::data && input->layout.shape.count() > kMaxElements)
      fail("an input is {}, but may have at most {} elements", to_string(input->layout.shape), kMaxElements);
  }
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(const Request& request, const Choice& choice, ThreadPool& pool, int64_t isa)
      : pool_(&pool), outputs_(request.outputs) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (const auto input = updated_input(request, i)) updates_.emplace_back(*input, i);
    }
    CpuKernelInfo info{request.scope.find("attrs"), choice.derived, {}, outputs_, pool.threads(), isa};
    for (const auto& input : request.inputs) info.inputs.push_back(input ? std::optional(input->layout) : std::nullopt);
    if (request.is_idle()) return;
    const std::string& name = choice.variant->spec["kernel"].as_string();
    if (is_builtin_kernel(name) && !is_vouched_for(*request.package, *choice.variant)) {
      fail(
          "the built-in CPU kernel '{}' runs only under the contract that it was written for, unchanged; "
          "a variant with steps can call its operator",
          name);
    }
    check_sizes(request);
    kernel_ = make_kernel(name, info);
    for (size_t i = 0; i < info.inputs.size(); ++i) {
      const std::optional<Operand>& input = request.inputs[i];
      if (!input || use_of(*request.package, i) != Port::Use::data) continue;
      if (input->densify || (!input->layout.is_dense() && !kernel_->takes_strided(i))) densified_.push_back(i);
    }
  }

  std::vector<Tensor> run(std::span<const Argument* const> inputs, std::span<const Destination* const> destinations,
                          const Tensor* /*fault_words*/) const override {
    const SmallArray<View, 3> views(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != nullptr) views[i] = host_view(*inputs[i]);
    }
    std::vector<Tensor> copies;
    for (const size_t i : densified_) {
      copies.push_back(dense_copy(views[i]));
      views[i] = copies.back().view();
    }

    std::vector<Tensor> results;
    const SmallArray<MutableView, 1> targets(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      results.push_back(destinations[i] != nullptr ? tensor_of(*destinations[i]) : host_tensor(outputs_[i]));
      const auto clashes = [&](const View& input) {
        const bool in_place = input.data == results[i].view().data && input.is_dense() &&
                              std::ranges::count(updates_, std::pair<size_t, size_t>(&input - views.data(), i)) > 0;
        return !in_place && overlap(input, results[i].view());
      };
      const bool detour = destinations[i] != nullptr && std::ranges::any_of(views, clashes);
      if (detour) copies.push_back(host_tensor(outputs_[i]));
      targets[i] = writable(detour ? copies.back() : results[i]);
    }

    for (const auto& [input, output] : updates_) {
      const MutableView& target = targets[output];
      if (views[input].data != target.data) copy_elements(views[input], target.dtype, target.data);
      views[input] = View(target.data, target);
    }

    Context context(*pool_, inputs);
    if (kernel_) kernel_->execute(views, targets, context);

    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (destinations[i] == nullptr) continue;
      void* wanted = writable(results[i]).data;
      if (wanted != targets[i].data) copy_elements(View(targets[i].data, targets[i]), targets[i].dtype, wanted);
      host_storage(results[i])->forget_packed();
    }
    return results;
  }

 private:
  ThreadPool* pool_;
  std::vector<Layout> outputs_;
  std::unique_ptr<CpuKernel> kernel_;               // none when every output is empty
  std::vector<std::pair<size_t, size_t>> updates_;  // inputs, and the outputs that start with their elements
  std::vector<size_t> densified_;                   // the strided inputs that the kernel wants dense
};

}  // namespace

std::unique_ptr<Executable> make_executable(const Request& request, const Choice& choice, ThreadPool& pool,
                                            int64_t isa) {
  return std::make_unique<CpuExecutable>(request, choice, pool, isa);
}

}  // namespace kernelry::cpu
