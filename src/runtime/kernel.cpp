#include "kernelry/kernel.h"

#include "core/json.h"
#include "core/lru_cache.h"
#include "core/small_array.h"
#include "core/text.h"
#include "package/registry.h"
#include "plan/composition.h"
#include "plan/counted.h"
#include "plan/plan.h"
#include "plan/recipe.h"
#include "runtime/arguments.h"
#include "runtime/prepared_call.h"

namespace kernelry {

struct Kernel::State {
  State(std::shared_ptr<const Package> package, Device device)
      : package(std::move(package)), device(std::move(device)) {}

  std::shared_ptr<const PreparedCall> prepared_for(std::span<const Argument> arguments, const CallOptions& options) {
    thread_local std::string key;  // keeps its memory from call to call
    write_call_key(key, *package, arguments, options);
    append_bytes(key, device.backend().tuning().edition());
    {
      const std::scoped_lock lock(mutex);
      if (const auto* found = cache.find(key); found != nullptr && !(*found)->executable->outdated()) return *found;
      cache.erase(key);
    }
    const std::string own_key = key;  // a kernel's factory may itself call a kernel
    MatchedCall matched = match_arguments(*package, arguments, options, device.backend());
    const Request request = kernelry::bind(*package, matched.call, device.info());
    const Choice choice = choose_variant(request, options.variant, options.tunables, &device.backend().tuning());
    const bool takes_counts = matched.call.wanted.size() == request.outputs.size();
    auto prepared = std::make_shared<const PreparedCall>(
        PreparedCall{std::move(matched.argument_of_input), request.outputs, request.wanted,
                     takes_counts ? CountedAxes() : request.counted, prepare_call(device.backend(), request, choice)});
    const std::scoped_lock lock(mutex);
    return cache.insert(own_key, std::move(prepared));
  }

  // Only the counts are read back, and then the used parts if they are to be on the host.
  std::vector<Tensor> run_counted(const PreparedCall& prepared, std::span<const Argument* const> inputs,
                                  std::span<const Destination*> destinations) const {
    Backend& backend = device.backend();
    const auto there = [](const auto* one) { return one != nullptr && !tensor_of(*one).on_host(); };
    const bool stays = std::ranges::any_of(inputs, there) || std::ranges::any_of(destinations, there);
    const Destination counts{"", backend.allocate(prepared.outputs.back())};
    destinations.back() = &counts;
    std::vector<Tensor> results = prepared.executable->run(inputs, destinations, nullptr);
    destinations.back() = nullptr;
    Recycler memory;
    trim_counted(results, prepared.counted, backend.download({&results.back(), 1}, memory)[0]);
    if (stays) return results;
    std::ranges::move(backend.download({results.data(), results.size() - 1}, memory), results.begin());
    return results;
  }

  std::shared_ptr<const Package> package;
  Device device;
  Mutex mutex;
  LruCache<std::shared_ptr<const PreparedCall>> cache{1024};
};

Kernel::Kernel(std::shared_ptr<const Package> package, const Device& device)
    : state_(std::make_shared<State>(std::move(package), device)) {}

Results Kernel::operator()(std::span<const Argument> arguments, const CallOptions& options) const {
  return as_operator(package(), [&] {
    const Backend& backend = device().backend();
    check_tensors(arguments, backend);
    const auto prepared = state_->prepared_for(arguments, options);
    const SmallArray<const Argument*, 8> inputs(prepared->argument_of_input.size());
    std::ranges::transform(prepared->argument_of_input, inputs.begin(),
                           [&](const auto& index) { return index ? &arguments[*index] : nullptr; });
    const SmallArray<const Destination*, 4> destinations(prepared->outputs.size());
    match_destinations(package(), prepared->outputs, options, backend, destinations);
    // A front that cannot wait gets the counts, and trims when they have arrived.
    std::vector<Tensor> results = prepared->counted.empty() || !backend.can_wait()
                                      ? prepared->executable->run(inputs, destinations, nullptr)
                                      : state_->run_counted(*prepared, inputs, destinations);
    return prepared->results(state_->package, std::move(results));
  });
}

BoundCall Kernel::bind(std::span<const Argument> arguments, const CallOptions& options) const {
  return as_operator(package(), [&] {
    check_tensors(arguments, device().backend());
    return BoundCall(*this, state_->prepared_for(arguments, options), arguments, options);
  });
}

void Kernel::compile(std::span<const Argument> arguments, const CallOptions& options) const {
  as_operator(package(), [&] {
    check_tensors(arguments, device().backend());
    state_->prepared_for(arguments, options)->executable->wait_until_ready();
  });
}

Value Kernel::explain(std::span<const Argument> arguments, const CallOptions& options) const {
  return as_operator(package(), [&] {
    check_tensors(arguments, device().backend());
    const MatchedCall matched = match_arguments(package(), arguments, options, device().backend());
    const Request request = kernelry::bind(package(), matched.call, device().info());
    const Choice choice = choose_variant(request, options.variant, options.tunables, &device().backend().tuning());
    Dict outputs;
    for (size_t i = 0; i < request.outputs.size(); ++i) {
      const Layout& output = request.outputs[i];
      if (!request.wanted[i]) continue;
      Dict facts{{"dtype", name_of(output.dtype)}, {"shape", output.shape}};
      if (const auto axis = i < request.counted.size() ? request.counted[i] : std::nullopt)
        facts.emplace_back("counted", *axis);
      outputs.emplace_back(port_at(package().outputs, i, "outputs").key, facts);
    }
    const std::vector<std::string> eligible = eligible_variants(request, options.tunables);
    const Value explanation = Dict{{"operator", name()},
                                   {"device", device().kind()},
                                   {"variant", choice.variant->id},
                                   {"tuned", choice.tuned},
                                   {"passedOver", choice.passed_over},
                                   {"eligible", List(eligible.begin(), eligible.end())},
                                   {"outputs", outputs}};
    const Value plan = to_value(choice.variant->backend == "webgpu" ? make_plan(request, choice) : Plan());
    if (!choice.variant->composed()) return merged(explanation, plan);
    List steps;
    for (const Recipe::Step& step : make_recipe(device().backend(), request, choice).steps)
      steps.emplace_back(Dict{{"operator", step.op}, {"variant", step.variant}});
    return merged(merged(explanation, plan), Dict{{"steps", steps}});
  });
}

std::vector<std::string> Kernel::variants() const {
  std::vector<std::string> ids;
  for (const Variant& variant : package().variants) {
    if (unmet_requirement(variant, device().info()).empty()) ids.push_back(variant.id);
  }
  return ids;
}

const std::string& Kernel::name() const { return package().name; }
const Device& Kernel::device() const { return state_->device; }
const std::shared_ptr<const Package>& Kernel::shared_package() const { return state_->package; }

const Tensor& Results::operator[](std::string_view key) const {
  const size_t index = as_operator(*package_, [&] { return output_index(*package_, key); });
  if (index >= tensors_.size() || !tensors_[index].storage())
    fail("{}: the call has no output {}", package_->name, key);
  return tensors_[index];
}

std::string Results::key(size_t index) const { return port_at(package_->outputs, index, "outputs").key; }

Kernel get_kernel(std::string_view name, const Device& device, const LoadOptions& options) {
  return {find_package(name, options), device};
}

Kernel get_kernel(std::string_view name, const Device& device, int version) {
  return get_kernel(name, device, LoadOptions{version});
}

Kernel get_kernel(std::string_view name, std::string_view device, int version) {
  return get_kernel(name, Device::shared(device), version);
}

}  // namespace kernelry
