#include "graph/control/turns.h"

#include "core/cancellation.h"
#include "core/clock.h"
#include "core/sequences.h"
#include "core/strided.h"
#include "core/text.h"
#include "graph/control/pieces.h"
#include "graph/infer.h"
#include "graph/optimize.h"

namespace kernelry::graph {
namespace {

// A larger tensor goes to a GPU once for all turns. A smaller one may be a shape, which the host needs.
constexpr int64_t kLargestShape = 64;

// Then the front gets its turn, as if for a download. In JavaScript nothing else could cancel the run.
constexpr double kSecondsAtOnce = 0.02;

}  // namespace

Turns::Turns(ControlCall call, size_t body) : call_(std::move(call)), body_(call_.node->bodies[body].program) {
  Backend& backend = body_->device().backend();
  const bool on_gpu = body_->device().kind() != "cpu";
  for (const size_t port : call_.node->bodies[body].captured) {
    const Tensor& tensor = call_.inputs[call_.node->own_inputs() + port];
    const bool moves = on_gpu && is_plain(tensor) && tensor.on_host() && tensor.shape().count() > kLargestShape &&
                       backend.has_type(tensor.dtype());
    captured_.push_back(moves ? backend.upload(tensor.view()) : tensor);
  }
}

std::optional<std::vector<Tensor>> Turns::advance(const StepHook& hook) {
  const double pause = now() + kSecondsAtOnce;
  for (const int64_t first = turn_;; ++turn_) {
    if (!run_) {
      breathe();
      if (turn_ > first && now() > pause) return std::nullopt;
      std::optional<std::vector<Tensor>> given = feeds(turn_);
      if (!given) return outputs();
      given->insert(given->end(), captured_.begin(), captured_.end());
      run_.emplace(body_, *given);
    }
    if (!finished_) {
      if (run_->advance(hook)) return std::nullopt;
      finished_ = true;
      downloads_ = run_->may_fault();
      take(run_->results());
      if (downloads_) return std::nullopt;
    }
    run_->end();  // NOLINT(bugprone-unchecked-optional-access)
    run_.reset();
    finished_ = false;
  }
}

Tensor Turns::to_host(const Tensor& tensor) {
  if (tensor.on_host()) return tensor;
  downloads_ = true;
  return body_->device().backend().download({&tensor, 1}, memory_)[0];
}

Tensor Turns::stacked(std::span<const Tensor> tensors, size_t index, int64_t axis) const {
  if (!tensors.empty()) return joined_tensors(*call_.program, tensors, axis, true);
  const Terminal& output = body().outputs[index];
  const ValueFacts& facts = body().values[output.value];
  Shape shape = facts.sample && facts.fixed ? *facts.sample : Shape();
  for (const Value& size : facts.fixed ? List() : output.info.shape.value_or(List()))
    shape.push_back(size.is_number() ? size.as_int() : 0);
  const size_t place = facts.fixed || output.info.shape ? normal_axis(axis, joined(shape, {0}), "the result") : 0;
  return host_tensor({facts.dtype, joined(joined(axes_of(shape, 0, place), {0}), axes_of(shape, place, shape.rank()))});
}

std::vector<ValueType> infer_body(const Graph& graph, Node& node, size_t body, const std::vector<ValueType>& inputs) {
  Subgraph& subgraph = node.bodies[body];
  Graph inner = *subgraph.graph;
  const size_t own = inner.inputs.size() - subgraph.captured.size();
  if (own != inputs.size()) fail("{} has {} inputs, but must have {}", subgraph.name, own, inputs.size());
  for (size_t i = 0; i < inner.inputs.size(); ++i) {
    const ValueId outer = i < own ? kAbsent : node.inputs[node.own_inputs() + subgraph.captured[i - own]];
    set_type(inner.inputs[i].info, i < own ? inputs[i] : graph.values[outer].type());
  }
  in_context(subgraph.name, [&] { check_graph(inner); });
  std::vector<ValueType> types;
  for (const Terminal& output : inner.outputs) types.push_back(type_of(output.info));
  subgraph.graph = std::make_shared<const Graph>(std::move(inner));
  return types;
}

}  // namespace kernelry::graph
