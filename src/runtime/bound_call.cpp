#include "core/mutex.h"
#include "core/text.h"
#include "runtime/arguments.h"
#include "runtime/prepared_call.h"

namespace kernelry {

struct BoundCall::State {
  State(Kernel kernel, std::shared_ptr<const PreparedCall> prepared)
      : kernel(std::move(kernel)), prepared(std::move(prepared)) {}

  Backend& backend() const { return kernel.device().backend(); }

  void bind(std::span<const Argument> given, const CallOptions& options) {
    for (const Argument& argument : given) arguments.push_back({"", argument.value});
    for (const auto& index : prepared->argument_of_input) inputs.push_back(index ? &arguments[*index] : nullptr);
    outputs.resize(prepared->outputs.size());
    match_destinations(kernel.package(), prepared->outputs, options, backend(), outputs);
    destinations.resize(outputs.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != nullptr) keep_output(i, outputs[i]->memory);
    }
    if (!prepared->executable->fault().empty()) clear_fault();
  }

  void keep_output(size_t index, const decltype(Destination::memory)& memory) {
    destinations[index].memory = memory;
    outputs[index] = &destinations[index];
  }

  void clear_fault() {
    fault_words = backend().upload(View(kNoFault.data(), {kFaultWords}));
    repeat.reset();
    may_repeat = true;
  }

  void start() {
    if (repeat && repeat->run()) return;
    const Tensor* words = fault_words.storage() ? &fault_words : nullptr;
    results.clear();  // a run that fails leaves none
    results = prepared->executable->run(inputs, outputs, words);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == nullptr) keep_output(i, results[i]);
    }
    if (may_repeat) repeat = prepared->executable->repeat(inputs, outputs, words);
    may_repeat = repeat != nullptr;
  }

  void wait() {
    if (results.empty()) fail("the call has not been started, or its last start failed");
    if (!fault_words.storage()) return backend().synchronize();
    const std::string fault = fault_in(fault_words.to_vector<uint32_t>().data(), prepared->executable->fault());
    if (fault.empty()) return;
    clear_fault();
    fail("{}", fault);
  }

  Kernel kernel;
  std::shared_ptr<const PreparedCall> prepared;
  std::vector<Argument> arguments;
  std::vector<Destination> destinations;
  std::vector<const Argument*> inputs;      // by port, into `arguments`
  std::vector<const Destination*> outputs;  // by port, into `destinations`; null until the first run has made it
  std::vector<Tensor> results;
  Tensor fault_words;
  std::unique_ptr<Repeat> repeat;
  bool may_repeat = true;
  Mutex mutex;
};

BoundCall::BoundCall(const Kernel& kernel, std::shared_ptr<const PreparedCall> prepared,
                     std::span<const Argument> arguments, const CallOptions& options)
    : state_(std::make_shared<State>(kernel, std::move(prepared))) {
  if (!state_->prepared->counted.empty()) fail("the sizes of its outputs depend on the data, so it cannot be bound");
  state_->bind(arguments, options);
}

void BoundCall::start() const {
  const std::scoped_lock lock(state_->mutex);
  as_operator(state_->kernel.package(), [&] { state_->start(); });
}

Results BoundCall::wait() const {
  const std::scoped_lock lock(state_->mutex);
  as_operator(state_->kernel.package(), [&] { state_->wait(); });
  return state_->prepared->results(state_->kernel.shared_package(), state_->results);
}

}  // namespace kernelry
