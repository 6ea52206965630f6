#include "kernelry/session.h"

#include "core/text.h"
#include "graph/feeds.h"
#include "graph/onnx_import.h"
#include "graph/program.h"
#include "graph/report.h"

namespace kernelry {
namespace {

std::vector<TensorInfo> infos_of(const std::vector<graph::Terminal>& terminals) {
  std::vector<TensorInfo> infos;
  for (const graph::Terminal& terminal : terminals) infos.push_back(terminal.info);
  return infos;
}

}  // namespace

struct InferenceSession::State {
  State(graph::Graph graph, Device on, const SessionOptions& options)
      : device(std::move(on)),
        options(options),
        overridable(infos_of(graph.overridable)),
        original(overridable.empty() ? graph::Graph() : graph),
        program(std::make_shared<graph::Program>(std::move(graph), device, options)),
        inputs(infos_of(program->graph().inputs)),
        outputs(infos_of(program->graph().outputs)) {}

  // Defaults are folded like any constant, so feeding one takes a program of its own.
  std::shared_ptr<graph::Program> program_for(const std::vector<Argument>& feeds) {
    std::string fed;
    for (const TensorInfo& info : overridable)
      fed += std::ranges::count(feeds, info.name, &Argument::key) > 0 ? '+' : '-';
    if (fed.find('+') == std::string::npos) return program;
    const std::scoped_lock lock(mutex);
    if (const auto* found = overridden.find(fed)) return *found;
    graph::Graph graph = original;
    for (size_t i = 0; i < fed.size(); ++i) {
      if (fed[i] == '+') graph.inputs.push_back(graph.overridable[i]);
    }
    return overridden.insert(fed, std::make_shared<graph::Program>(std::move(graph), device, options));
  }

  std::vector<Tensor> run(const std::vector<std::string>& names, const std::vector<Argument>& feeds,
                          const graph::StepHook& hook) {
    try {
      const std::shared_ptr<graph::Program> chosen = program_for(feeds);
      const std::vector<Tensor> tensors = graph::match_feeds(chosen->graph(), feeds, device.backend());
      const bool resident = !std::ranges::all_of(tensors, &Tensor::on_host);
      return chosen->run(tensors, graph::match_outputs(chosen->graph(), names), resident, hook);
    } catch (const std::bad_alloc&) {
      fail("out of memory");
    }
  }

  Device device;
  SessionOptions options;
  std::vector<TensorInfo> overridable;
  graph::Graph original;  // only if there are any
  std::shared_ptr<graph::Program> program;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  Mutex mutex;
  LruCache<std::shared_ptr<graph::Program>> overridden{4};
};

InferenceSession::InferenceSession(const std::string& path, const Device& device, const SessionOptions& options) {
  auto bytes = std::make_shared<const Bytes>(path);
  state_ = naming([&] { return path; },
                  [&] { return std::make_shared<State>(graph::import_onnx(bytes, path), device, options); });
}

InferenceSession InferenceSession::from_bytes(std::string_view bytes, const Device& device,
                                              const SessionOptions& options, std::shared_ptr<const void> owner) {
  return naming([] { return "the model"; },
                [&] {
                  if (!owner) {
                    const auto copy = std::make_shared<const std::string>(bytes);
                    bytes = *copy;
                    owner = copy;
                  }
                  return InferenceSession(std::make_shared<State>(
                      graph::import_onnx(std::make_shared<const Bytes>(bytes, std::move(owner)), ""), device, options));
                });
}

std::vector<Tensor> InferenceSession::run(const std::vector<std::string>& names,
                                          const std::vector<Argument>& feeds) const {
  return state_->run(names, feeds, nullptr);
}

List InferenceSession::profile(const std::vector<Argument>& feeds, double seconds) const {
  return graph::profile_steps(device(), seconds, [&](const graph::StepHook& hook) { state_->run({}, feeds, hook); });
}

const std::vector<TensorInfo>& InferenceSession::get_inputs() const { return state_->inputs; }
const std::vector<TensorInfo>& InferenceSession::get_outputs() const { return state_->outputs; }
const std::vector<TensorInfo>& InferenceSession::get_overridable_initializers() const { return state_->overridable; }
List InferenceSession::nodes() const { return graph::describe_nodes(state_->program->graph()); }
const std::vector<std::string>& InferenceSession::warnings() const { return state_->program->warnings(); }
const Device& InferenceSession::device() const { return state_->device; }

}  // namespace kernelry
