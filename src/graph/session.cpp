#include "kernelry/session.h"

#include "core/text.h"
#include "graph/model.h"
#include "graph/onnx_import.h"
#include "graph/report.h"
#include "graph/session_model.h"
#include "kernelry/sequence.h"

namespace kernelry {

struct InferenceSession::State : graph::Model {
  using Model::Model;

  std::vector<Tensor> run(const std::vector<std::string>& names, const std::vector<Argument>& feeds,
                          const graph::StepHook& hook, const std::vector<Destination>& bound = {}) {
    const bool resident =
        bound.empty() && std::ranges::any_of(feeds, [](const Argument& feed) {
          const auto* tensor = std::get_if<Tensor>(&feed.value);
          if (tensor == nullptr || !tensor->storage() || is_nothing(*tensor)) return false;
          return is_sequence(*tensor) ? !std::ranges::all_of(items_of(*tensor), &Tensor::on_host) : !tensor->on_host();
        });
    try {
      graph::Run run = start(names, feeds, resident ? graph::Destined::device : graph::Destined::host, bound);
      while (run.advance(hook)) continue;  // native downloads have arrived when they return
      run.end();
      return run.results();
    } catch (const std::bad_alloc&) {
      fail("out of memory");
    }
  }
};

InferenceSession::InferenceSession(const std::string& path, const Device& device, const SessionOptions& options) {
  auto bytes = std::make_shared<const Bytes>(path);
  state_ =
      naming([&] { return path; },
             [&] { return std::make_shared<State>(graph::import_onnx(bytes, path, {}, options), device, options); });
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
                      graph::import_onnx(std::make_shared<const Bytes>(bytes, std::move(owner)), "", {}, options),
                      device, options));
                });
}

std::vector<Tensor> InferenceSession::run(const std::vector<std::string>& names,
                                          const std::vector<Argument>& feeds) const {
  return state_->run(names, feeds, nullptr);
}

std::vector<Tensor> InferenceSession::run(const std::vector<std::string>& names, const std::vector<Argument>& feeds,
                                          const std::vector<Destination>& bound) const {
  return state_->run(names, feeds, nullptr, bound);
}

std::shared_ptr<graph::Model> graph::model_of(const InferenceSession& session) { return session.state(); }

void graph::run_watched(const InferenceSession& session, const std::vector<Argument>& feeds, const StepHook& hook) {
  session.state()->run({}, feeds, hook);
}

List InferenceSession::profile(const std::vector<Argument>& feeds, double seconds) const {
  return graph::profile_steps(device(), seconds, [&](const graph::StepHook& hook) { state_->run({}, feeds, hook); });
}

const std::vector<TensorInfo>& InferenceSession::get_inputs() const { return state_->inputs(); }
const std::vector<TensorInfo>& InferenceSession::get_outputs() const { return state_->outputs(); }
const std::vector<TensorInfo>& InferenceSession::get_overridable_initializers() const { return state_->overridable(); }
List InferenceSession::nodes() const { return graph::describe_nodes(state_->program().graph()); }
const std::vector<std::string>& InferenceSession::warnings() const { return state_->program().warnings(); }
const Device& InferenceSession::device() const { return state_->program().device(); }

}  // namespace kernelry
