#include "graph/report.h"

#include "core/clock.h"
#include "graph/program.h"

namespace kernelry::graph {
namespace {

Dict identity_of(const Node& node) {
  constexpr std::array kPlaces{"host", "cpu", "webgpu"};
  return {{"name", node.name}, {"op", node.op()}, {"device", kPlaces.at(static_cast<size_t>(node.place))}};
}

List shapes_of(const std::vector<Slice>& slices) {
  List shapes;
  for (const Slice& slice : slices) {
    if (slice.buffer != Slice::kNowhere) shapes.emplace_back(slice.layout.shape);
  }
  return shapes;
}

// A wait for a GPU takes longer than most kernels, so there the time is the difference between two counts of runs.
double time_of(const Device& device, bool on_gpu, const std::function<void()>& run) {
  const auto timed = [&](int count) {
    const double start = now();
    for (int i = 0; i < count; ++i) run();
    if (on_gpu) device.synchronize();
    return now() - start;
  };
  if (!on_gpu) return timed(1);
  device.synchronize();
  const double once = timed(1);
  constexpr int kMore = 16;
  return once > 2e-3 ? once : std::max(timed(1 + kMore) - once, 0.0) / kMore;
}

}  // namespace

List describe_nodes(const Graph& graph) {
  const auto names_of = [&](const std::vector<ValueId>& values) {
    List names;
    for (const ValueId value : values) names.emplace_back(value != kAbsent ? graph.values[value].name : "");
    return names;
  };
  List nodes;
  for (const Node& node : graph.nodes) {
    List fused;
    for_each_form(node, [&](const Node& form) {
      if (&form != &node && form.unfused.empty()) fused.emplace_back(form.op());
    });
    Dict described = identity_of(node);
    described.insert(described.end(), {{"inputs", names_of(node.inputs)},
                                       {"outputs", names_of(node.outputs)},
                                       {"attrs", node.attrs},
                                       {"fused", fused}});
    Dict bodies;
    for (const Subgraph& body : node.bodies) bodies.emplace_back(body.name, describe_nodes(body.program->graph()));
    if (!bodies.empty()) described.emplace_back("subgraphs", bodies);
    nodes.emplace_back(described);
  }
  return nodes;
}

List profile_steps(const Device& device, double seconds, const std::function<void(const StepHook&)>& run) {
  constexpr std::string_view kUnsteady = "the model takes other steps from run to run, so it cannot be profiled";
  std::vector<Dict> steps;
  run([&](const Step& step, const std::function<void()>& once) {
    once();  // which packs weights
    Dict& described = steps.emplace_back(identity_of(*step.node));
    described.insert(described.end(), {{"variant", step.prepared->variant},
                                       {"inputs", shapes_of(step.inputs)},
                                       {"outputs", shapes_of(step.outputs)}});
  });
  std::vector<std::vector<double>> times(steps.size());
  const double end = now() + seconds;
  do {
    size_t next = 0;
    run([&](const Step& step, const std::function<void()>& once) {
      if (next == times.size()) fail("{}", kUnsteady);
      times[next++].push_back(time_of(device, step.node->place == Place::webgpu, once));
    });
    if (next != times.size()) fail("{}", kUnsteady);
  } while (now() < end);
  for (size_t i = 0; i < steps.size(); ++i) {
    std::ranges::sort(times[i]);
    steps[i].emplace_back("seconds", times[i][times[i].size() / 2]);
  }
  return {steps.begin(), steps.end()};
}

}  // namespace kernelry::graph
