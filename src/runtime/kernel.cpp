#include "kernelry/kernel.h"

#include "core/json.h"
#include "core/lru_cache.h"
#include "core/small_array.h"
#include "core/text.h"
#include "package/registry.h"
#include "plan/plan.h"
#include "runtime/arguments.h"

namespace kernelry {
namespace {

// All that a repeated call needs.
struct Prepared {
  std::vector<std::optional<size_t>> argument_of_input;
  std::vector<Layout> outputs;
  std::vector<bool> wanted;
  std::unique_ptr<Executable> executable;
};

// Runs `work`, and names the operator in whatever goes wrong.
template <class Work>
auto as_operator(const Package& package, const Work& work) {
  return naming([&] { return package.name; }, work);
}

}  // namespace

struct Kernel::State {
  State(std::shared_ptr<const Package> package, Device device)
      : package(std::move(package)), device(std::move(device)) {}

  std::shared_ptr<const Prepared> prepared_for(std::span<const Argument> arguments, const CallOptions& options) {
    thread_local std::string key;  // keeps its memory from call to call
    write_call_key(key, *package, arguments, options);
    {
      const std::scoped_lock lock(mutex);
      if (const auto* found = cache.find(key); found != nullptr && !(*found)->executable->outdated()) return *found;
      cache.erase(key);
    }
    const std::string own_key = key;  // a kernel's factory may itself call a kernel
    MatchedCall matched = match_arguments(*package, arguments, options, device.backend());
    const Request request = bind(*package, matched.call, device.info());
    const Choice choice = choose_variant(request, options.variant, options.tunables);
    auto prepared =
        std::make_shared<const Prepared>(Prepared{std::move(matched.argument_of_input), request.outputs, request.wanted,
                                                  device.backend().prepare(request, choice)});
    const std::scoped_lock lock(mutex);
    return cache.insert(own_key, std::move(prepared));
  }

  std::shared_ptr<const Package> package;
  Device device;
  Mutex mutex;
  LruCache<std::shared_ptr<const Prepared>> cache{1024};
};

Kernel::Kernel(std::shared_ptr<const Package> package, const Device& device)
    : state_(std::make_shared<State>(std::move(package), device)) {}

Results Kernel::operator()(std::span<const Argument> arguments, const CallOptions& options) const {
  return as_operator(package(), [&] {
    const Backend& backend = device().backend();
    check_tensors(arguments, backend);
    const std::shared_ptr<const Prepared> prepared = state_->prepared_for(arguments, options);
    const SmallArray<const Argument*, 8> inputs(prepared->argument_of_input.size());
    std::ranges::transform(prepared->argument_of_input, inputs.begin(),
                           [&](const auto& index) { return index ? &arguments[*index] : nullptr; });
    const SmallArray<const Destination*, 4> destinations(prepared->outputs.size());
    match_destinations(package(), prepared->outputs, options, backend, destinations);
    std::vector<Tensor> results = prepared->executable->run(inputs, destinations, nullptr);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!prepared->wanted[i]) results[i] = Tensor();
    }
    return Results(state_->package, std::move(results));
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
    const Request request = bind(package(), matched.call, device().info());
    const Choice choice = choose_variant(request, options.variant, options.tunables);
    Dict outputs;
    for (size_t i = 0; i < request.outputs.size(); ++i) {
      const Layout& output = request.outputs[i];
      if (!request.wanted[i]) continue;
      outputs.emplace_back(port_at(package().outputs, i, "outputs").key,
                           Dict{{"dtype", name_of(output.dtype)}, {"shape", output.shape}});
    }
    const std::vector<std::string> eligible = eligible_variants(request, options.tunables);
    const Value explanation = Dict{{"operator", name()},
                                   {"device", device().kind()},
                                   {"variant", choice.variant->id},
                                   {"passedOver", choice.passed_over},
                                   {"eligible", List(eligible.begin(), eligible.end())},
                                   {"outputs", outputs}};
    return merged(explanation, to_value(device().kind() == "webgpu" ? make_plan(request, choice) : Plan()));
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
const Package& Kernel::package() const { return *state_->package; }

const Tensor& Results::operator[](std::string_view key) const {
  const size_t index = as_operator(*package_, [&] { return output_index(*package_, key); });
  if (index >= tensors_.size() || !tensors_[index].storage())
    fail("{}: the call has no output {}", package_->name, key);
  return tensors_[index];
}

std::string Results::key(size_t index) const { return port_at(package_->outputs, index, "outputs").key; }

Kernel get_kernel(std::string_view name, const Device& device, int version) {
  std::shared_ptr<const Package> package = find_package(name);
  if (version != 0 && version != package->version) {
    fail("{}: there is no version {}, only version {}", package->name, version, package->version);
  }
  return {std::move(package), device};
}

Kernel get_kernel(std::string_view name, std::string_view device, int version) {
  return get_kernel(name, Device::shared(device), version);
}

}  // namespace kernelry
