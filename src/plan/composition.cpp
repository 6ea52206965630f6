#include "plan/composition.h"

#include <deque>

#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/strided.h"
#include "core/text.h"
#include "jinja/evaluate.h"
#include "plan/recipe.h"

namespace kernelry {
namespace {

// Host memory for the buffers between steps. A thread keeps it, since fresh pages can cost more than the work.
class Arena {
 public:
  explicit Arena(uint64_t bytes) {
    if (blocks().size() == depth()) blocks().emplace_back();
    HostBuffer& block = blocks()[depth()];
    if (block.size() < bytes) block = HostBuffer(bytes);
    storage_ = std::make_shared<HostStorage>(block.data());
    ++depth();
  }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() { --depth(); }

  Tensor at(int64_t start, const Layout& layout) const {
    return {storage_, layout, start / static_cast<int64_t>(size_of(layout.dtype))};
  }

 private:
  // One for each composition that runs inside another.
  static std::deque<HostBuffer>& blocks() {
    thread_local std::deque<HostBuffer> all;
    return all;
  }
  static size_t& depth() {
    thread_local size_t count = 0;
    return count;
  }

  std::shared_ptr<Storage> storage_;
};

bool shares_memory(const Tensor& a, const Tensor& b) {
  if (!a.storage() || a.on_host() != b.on_host()) return false;
  return a.on_host() ? overlap(a.view(), b.view()) : a.storage() == b.storage();
}

class Composition final : public Executable {
 public:
  Composition(Backend& backend, const Request& request, const Choice& choice)
      : backend_(&backend),
        on_host_(backend.info()["kind"] == "cpu"),
        recipe_(make_recipe(backend, request, choice)),
        outputs_(request.outputs) {
    std::vector<std::string> faults;
    for (const Recipe::Step& step : recipe_.steps) {
      const std::string fault(step.executable->fault());
      if (!fault.empty() && std::ranges::count(faults, fault) == 0) faults.push_back(fault);
    }
    const Value& own = request.package->manifest["fault"];
    if (!faults.empty())
      fault_ = own.is_defined() ? jinja::evaluate_json(own, choice.scope).as_string() : join(faults, ", or ");
    if (on_host_) place_in_arena();
  }

  std::vector<Tensor> run(std::span<const Argument* const> inputs, std::span<const Destination* const> destinations,
                          const Tensor* fault_words) const override {
    wait_until_ready();
    std::vector<Tensor> buffers(recipe_.buffers.size());
    bool stays = on_host_ || !backend_->can_wait();
    for (size_t i = 0; i < inputs.size() && !recipe_.steps.empty(); ++i) {
      if (inputs[i] != nullptr) buffers[i] = input_for(i, tensor_of(*inputs[i]));
    }
    for (const Argument* input : inputs) stays = stays || (input != nullptr && !tensor_of(*input).on_host());
    std::vector<Tensor> results(outputs_.size());
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (destinations[i] != nullptr) results[i] = tensor_of(*destinations[i]);
      stays = stays || (destinations[i] != nullptr && !results[i].on_host());
      const size_t buffer = recipe_.outputs[i];
      if (buffer == Slice::kNowhere) continue;
      const Layout& layout = recipe_.buffers[buffer].layout;
      const bool direct = destinations[i] != nullptr && can_write(results[i], buffer, buffers, inputs.size());
      buffers[buffer] = direct ? Tensor(results[i].storage(), layout, results[i].offset()) : backend_->allocate(layout);
    }
    for_each_step(buffers, [&](const Executable& step, const auto& given, const auto& wanted) {
      step.run(given, wanted, fault_words);
    });
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const size_t buffer = recipe_.outputs[i];
      const Tensor computed = buffer != Slice::kNowhere ? buffers[buffer] : Tensor();
      if (destinations[i] == nullptr && stays && computed.storage()) results[i] = {computed.storage(), outputs_[i]};
      if (!results[i].storage()) results[i] = stays ? backend_->allocate(outputs_[i]) : host_tensor(outputs_[i]);
      if (computed.storage() && computed.storage() != results[i].storage())
        backend_->copy(flat(computed), flat(results[i]));
    }
    return results;
  }

  std::unique_ptr<Repeat> repeat(std::span<const Argument* const> inputs,
                                 std::span<const Destination* const> destinations,
                                 const Tensor* fault_words) const override {
    if (on_host_ || temporary_bytes() > kMaxRepeatBytes) return nullptr;
    std::vector<Tensor> buffers(recipe_.buffers.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr) continue;
      buffers[i] = tensor_of(*inputs[i]);
      if (buffers[i].on_host() || (recipe_.buffers[i].densify && !buffers[i].layout().is_dense())) return nullptr;
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const size_t buffer = recipe_.outputs[i];
      if (buffer == Slice::kNowhere) continue;
      if (destinations[i] == nullptr) return nullptr;
      const Tensor there = tensor_of(*destinations[i]);
      if (!can_write(there, buffer, buffers, inputs.size())) return nullptr;
      buffers[buffer] = {there.storage(), recipe_.buffers[buffer].layout, there.offset()};
    }
    const std::shared_ptr<const std::vector<Tensor>> temporaries = repeats_temporaries();
    for (size_t i = 0; i < buffers.size(); ++i) {
      if (is_temporary(i)) buffers[i] = (*temporaries)[i];
    }
    std::vector<std::unique_ptr<Repeat>> steps;
    for_each_step(buffers, [&](const Executable& step, const auto& given, const auto& wanted) {
      steps.push_back(step.repeat(given, wanted, fault_words));
    });
    if (steps.empty() || std::ranges::any_of(steps, [](const auto& step) { return !step; })) return nullptr;
    for (size_t i = 1; i < steps.size(); ++i) steps[0]->append(*steps[i]);
    steps[0]->keep_alive(temporaries);
    return std::move(steps[0]);
  }

  std::string_view fault() const override { return fault_; }

  void wait_until_ready() const override {
    for (const Recipe::Step& step : recipe_.steps) step.executable->wait_until_ready();
  }

  bool outdated() const override {
    return std::ranges::any_of(recipe_.steps, [](const Recipe::Step& step) { return step.executable->outdated(); });
  }

 private:
  static Tensor flat(const Tensor& gapless) {
    return {gapless.storage(), {gapless.dtype(), {gapless.shape().count()}}, gapless.offset()};
  }

  bool is_temporary(size_t buffer) const {
    return recipe_.buffers[buffer].first_step != SIZE_MAX && std::ranges::count(recipe_.outputs, buffer) == 0;
  }

  uint64_t temporary_bytes() const {
    uint64_t bytes = 0;
    for (size_t i = 0; i < recipe_.buffers.size(); ++i) {
      const Layout& layout = recipe_.buffers[i].layout;
      if (is_temporary(i)) bytes += bytes_of(layout.dtype, layout.shape.count());
    }
    return bytes;
  }

  // By buffer. All repeats share them, since they run in turn.
  std::shared_ptr<const std::vector<Tensor>> repeats_temporaries() const {
    const std::scoped_lock lock(mutex_);
    if (auto kept = repeats_temporaries_.lock()) return kept;
    auto made = std::make_shared<std::vector<Tensor>>(recipe_.buffers.size());
    for (size_t i = 0; i < made->size(); ++i) {
      if (is_temporary(i)) (*made)[i] = backend_->allocate(recipe_.buffers[i].layout);
    }
    repeats_temporaries_ = made;
    return made;
  }

  // Each temporary takes the first gap between those that live when it is written.
  void place_in_arena() {
    struct Stretch {
      int64_t end;
      size_t last_step;
    };
    std::map<int64_t, Stretch> live;  // by start
    starts_.resize(recipe_.buffers.size());
    for (size_t i = 0; i < recipe_.buffers.size(); ++i) {
      const Recipe::Buffer& buffer = recipe_.buffers[i];
      if (!is_temporary(i)) continue;
      std::erase_if(live, [&](const auto& one) { return one.second.last_step < buffer.first_step; });
      const auto used = static_cast<int64_t>(bytes_of(buffer.layout.dtype, buffer.layout.shape.count()));
      const int64_t bytes = round_up(used + 1, 64);
      for (const auto& [start, stretch] : live) {
        if (start - starts_[i] >= bytes) break;
        starts_[i] = stretch.end;
      }
      if (bytes > INT64_MAX / 2 - starts_[i]) fail("its steps need too much memory");
      live[starts_[i]] = {starts_[i] + bytes, buffer.last_step};
      arena_bytes_ = std::max(arena_bytes_, starts_[i] + bytes);
    }
  }

  Tensor input_for(size_t port, Tensor given) const {
    if (recipe_.buffers[port].densify && !given.layout().is_dense()) {
      const Tensor dense = host_tensor({given.dtype(), given.shape()});
      given.read(writable(dense));
      given = dense;
    }
    return !on_host_ && given.on_host() ? backend_->upload(given.view()) : given;
  }

  // Whether a step can write the destination itself: no later one reads an input that lies there.
  bool can_write(const Tensor& destination, size_t buffer, const std::vector<Tensor>& buffers, size_t inputs) const {
    for (size_t i = 0; i < inputs; ++i) {
      if (recipe_.buffers[i].last_step > recipe_.buffers[buffer].first_step && shares_memory(buffers[i], destination))
        return false;
    }
    return destination.on_host() == on_host_;
  }

  // Calls visit(executable, inputs, outputs), and makes the temporaries that are missing.
  template <class Visit>
  void for_each_step(std::vector<Tensor>& buffers, const Visit& visit) const {
    const Arena arena(arena_bytes_);
    std::vector<Argument> arguments;
    std::vector<Destination> destinations;
    std::vector<const Argument*> inputs;
    std::vector<const Destination*> outputs;
    for (size_t index = 0; index < recipe_.steps.size(); ++index) {
      const Recipe::Step& step = recipe_.steps[index];
      arguments.assign(step.inputs.size(), {});
      destinations.assign(step.outputs.size(), {});
      inputs.assign(step.inputs.size(), nullptr);
      outputs.clear();
      for (size_t i = 0; i < step.inputs.size(); ++i) {
        const auto& [buffer, layout, offset] = step.inputs[i];
        if (buffer == Slice::kNowhere) continue;
        const Tensor& whole = buffers[buffer].storage() ? buffers[buffer] : recipe_.buffers[buffer].constant;
        arguments[i].value = Tensor(whole.storage(), layout, whole.offset() + offset);
        inputs[i] = &arguments[i];
      }
      for (const size_t buffer : step.outputs) {
        const Layout& layout = recipe_.buffers[buffer].layout;
        if (!buffers[buffer].storage())
          buffers[buffer] = on_host_ ? arena.at(starts_[buffer], layout) : backend_->allocate(layout);
        destinations[outputs.size()].memory = buffers[buffer];
        outputs.push_back(&destinations[outputs.size()]);
      }
      visit(*step.executable, inputs, outputs);
      // A GPU's pool then has it for the next step.
      for (const Slice& input : step.inputs) {
        const size_t buffer = input.buffer;
        if (buffer != Slice::kNowhere && recipe_.buffers[buffer].last_step == index && is_temporary(buffer))
          buffers[buffer] = {};
      }
    }
  }

  Backend* backend_;
  bool on_host_;
  Recipe recipe_;
  std::vector<Layout> outputs_;
  std::string fault_;
  std::vector<int64_t> starts_;  // of the temporaries in the arena, by buffer
  int64_t arena_bytes_ = 0;
  mutable Mutex mutex_;
  mutable std::weak_ptr<const std::vector<Tensor>> repeats_temporaries_;
};

}  // namespace

std::unique_ptr<Executable> prepare_call(Backend& backend, const Request& request, const Choice& choice) {
  if (!choice.variant->composed()) return backend.prepare(request, choice);
  return std::make_unique<Composition>(backend, request, choice);
}

}  // namespace kernelry
