#include "graph/model.h"

#include "graph/feeds.h"

namespace kernelry::graph {
namespace {

std::vector<TensorInfo> infos_of(const std::vector<Terminal>& terminals) {
  std::vector<TensorInfo> infos;
  for (const Terminal& terminal : terminals) infos.push_back(terminal.info);
  return infos;
}

Run checked_run(const std::shared_ptr<Program>& program, const Form& form, const std::vector<std::string>& names,
                const std::vector<Argument>& feeds, Destined destined, const std::vector<Destination>& bound) {
  const Backend& backend = program->device().backend();
  const std::vector<Tensor> tensors = match_feeds(form.graph, feeds, backend);
  return {program, form, tensors, match_outputs(form.graph, names), destined, match_bound(form.graph, bound, backend)};
}

}  // namespace

Model::Model(Graph graph, Device device, const SessionOptions& options)
    : device_(std::move(device)),
      options_(options),
      overridable_(infos_of(graph.overridable)),
      original_(overridable_.empty() ? Graph() : graph),
      program_(std::make_shared<Program>(std::move(graph), device_, options)),
      inputs_(infos_of(program_->graph().inputs)),
      outputs_(infos_of(program_->graph().outputs)) {}

// Defaults are folded like any constant, so feeding one takes a program of its own.
std::shared_ptr<Program> Model::program_for(const std::vector<Argument>& feeds) {
  std::string fed;
  for (const TensorInfo& info : overridable_)
    fed += std::ranges::count(feeds, info.name, &Argument::key) > 0 ? '+' : '-';
  if (fed.find('+') == std::string::npos) return program_;
  const std::scoped_lock lock(mutex_);
  if (const auto* found = overridden_.find(fed)) return *found;
  Graph graph = original_;
  for (size_t i = 0; i < fed.size(); ++i) {
    if (fed[i] == '+') graph.inputs.push_back(graph.overridable[i]);
  }
  return overridden_.insert(fed, std::make_shared<Program>(std::move(graph), device_, options_));
}

Run Model::start(const std::vector<std::string>& names, const std::vector<Argument>& feeds, Destined destined,
                 const std::vector<Destination>& bound) {
  const std::shared_ptr<Program> chosen = program_for(feeds);
  return checked_run(chosen, chosen->own_form(), names, feeds, destined, bound);
}

Run Model::start(const Form& form, const std::vector<std::string>& names, const std::vector<Argument>& feeds,
                 const std::vector<Destination>& bound) {
  return checked_run(program_, form, names, feeds, Destined::host, bound);
}

}  // namespace kernelry::graph
