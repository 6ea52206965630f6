// `run`, `explain` and `bench` for a model.
#include "model.h"

#include <filesystem>
#include <iostream>
#include <map>

#include "core/clock.h"
#include "core/copy.h"
#include "core/json.h"
#include "harness/cases.h"
#include "progress.h"
#include "results.h"

namespace kernelry::cli {
namespace {

InferenceSession load(const Options& options, const Device& device) {
  if (!options.attrs.empty() || !options.tunables.empty() || !options.variant.empty() || !options.filter.empty() ||
      !options.declared.empty()) {
    throw UsageError("--attr, --tunable, --variant, --declare and --case are for operators, not models");
  }
  InferenceSession session(options.op, device, {!options.no_optimize, !options.no_fallback, options.packages});
  for (const std::string& warning : session.warnings()) std::cerr << "kernelry: warning: " << warning << '\n';
  return session;
}

// Seeded reals, and for integers ones, which suit both token numbers and masks.
Tensor made_up(const TensorInfo& input, const Dict& dims) {
  if (!input.shape) fail("the model does not give the shape of '{}', so that input is needed", input.name);
  List shape;
  for (const Value& size : *input.shape) {
    shape.push_back(size.is(Value::Kind::string) ? merged(1, lookup(dims, size.as_string()))
                                                 : (size.is_number() ? size : 1));
  }
  const Dict spec{{"shape", shape}, {"range", is_float(input.dtype) ? List{-1, 1} : List{1, 1}}};
  return harness::make_input(spec, input.dtype, input.name).tensor;
}

void add_missing_inputs(const InferenceSession& session, const Options& options, std::vector<Argument>& feeds) {
  const Dict dims = assignments(options.dims);
  std::vector<std::string> symbols;
  for (const TensorInfo& input : session.get_inputs()) {
    for (const Value& size : input.shape.value_or(List())) {
      if (size.is(Value::Kind::string)) symbols.push_back(size.as_string());
    }
    if (std::ranges::count(feeds, input.name, &Argument::key) == 0) feeds.push_back({input.name, made_up(input, dims)});
  }
  for (const auto& [name, size] : dims) {
    if (std::ranges::count(symbols, name) == 0)
      fail("the model's inputs have no size '{}'{}", name, suggestion(name, symbols));
  }
}

std::string line_of(const Value& step) {
  return formatted("{:40} {:7} {:15} {} -> {}  {}\n", step["op"].as_string(), step["device"].as_string(),
                   step["variant"].as_string(), to_json(step["inputs"]), to_json(step["outputs"]),
                   step["name"].as_string());
}

void print_profile(const List& steps) {
  std::map<std::string, std::pair<double, int>> by_operator;
  double total = 0;
  for (const Value& step : steps) {
    const double seconds = step["seconds"].as_real();
    std::cout << formatted("{:10.1f} µs  {}", seconds * 1e6, line_of(step));
    by_operator[step["op"].as_string()].first += seconds;
    ++by_operator[step["op"].as_string()].second;
    total += seconds;
  }
  std::cout << '\n';
  for (const auto& [op, sum] : by_operator) {
    std::cout << formatted("{:10.1f} µs {:3.0f}% {:4} × {}\n", sum.first * 1e6, 100 * sum.first / total, sum.second,
                           op);
  }
}

Options with_model_first(Options options) {
  options.op = options.ops[0];
  options.inputs.assign(options.ops.begin() + 1, options.ops.end());
  return options;
}

}  // namespace

ModelCall::ModelCall(const Options& options, const Device& device)
    : call(with_model_first(options)), loading(now()), session(load(with_model_first(options), device)) {
  loading = now() - loading;
  add_missing_inputs(session, options, call.arguments);
}

void refuse_model_options(const Options& options) {
  if (options.no_optimize || options.no_fallback || !options.packages.empty() || !options.dims.empty())
    throw UsageError("--no-optimize, --no-fallback, --package and --dim are for models, not operators");
}

bool is_model(const std::string& name) {
  std::error_code ignored;
  return lower_case(name).ends_with(".onnx") || std::filesystem::is_regular_file(name, ignored);
}

int run_model(const Options& options) {
  const InferenceSession session = load(options, options.open_device());
  const CommandCall call(options);
  // Only what is asked for, unless a file takes all.
  std::vector<std::string> names;
  for (const std::string& output : options.outputs) names.push_back(split_assignment(output).first);
  if (names.empty() || std::ranges::count(names, "") > 0) {
    names.clear();
    for (const TensorInfo& output : session.get_outputs()) names.push_back(output.name);
  }
  std::vector<formats::NamedTensor> all;
  for (const Tensor& tensor : session.run(names, call.arguments)) all.push_back({names[all.size()], tensor});
  report_results(options, all, [&](const std::string& key) {
    const auto found = std::ranges::find(all, key, &formats::NamedTensor::name);
    if (found == all.end()) fail("the model has no output '{}' (it has {})", key, join(names));
    return *found;
  });
  return 0;
}

int explain_model(const Options& options) {
  const InferenceSession session = load(options, options.open_device());
  const CommandCall call(options);
  const List steps = call.arguments.empty() ? List() : session.profile(call.arguments);
  if (options.json) {
    std::cout << to_json(Dict{{"nodes", session.nodes()}, {"kernels", steps}}) << '\n';
    return 0;
  }
  for (const Value& step : steps) std::cout << line_of(step);
  for (const Value& node : call.arguments.empty() ? session.nodes() : List()) {
    std::vector<std::string> fused;
    for (const Value& op : node["fused"].as_list())
      fused.push_back(op.as_string().substr(op.as_string().rfind('.') + 1));
    std::cout << formatted("{:40} {:7} {}{}\n", node["op"].as_string(), node["device"].as_string(),
                           node["name"].as_string(), fused.empty() ? "" : "  = " + join(fused));
  }
  return 0;
}

int bench_model(const Options& options) {
  const Device device = options.open_device();
  show_progress("loading");
  const ModelCall model(options, device);
  const auto& [call, loading, session] = model;
  show_progress("running");
  std::vector<double> times;
  for (double end = 0; times.size() < 4 || now() < end;) {
    const double start = now();
    session.run({}, call.arguments);
    times.push_back(now() - start);
    if (times.size() == 1) end = now() + options.seconds;
  }
  const double first = times[0];
  std::sort(times.begin() + 1, times.end());
  const double median = times[(times.size() + 1) / 2];
  show_progress("profiling");
  const List steps = session.profile(call.arguments, options.seconds);
  show_progress("");
  if (options.json) {
    std::cout << to_json(Dict{{"device", device.info()},
                              {"loadSeconds", loading},
                              {"firstRunSeconds", first},
                              {"seconds", median},
                              {"kernels", steps}})
              << '\n';
    return 0;
  }
  print_profile(steps);
  std::cout << formatted("\n{}: {}\nload {:.1f} ms, first run {:.1f} ms, then {:.3f} ms a run\n", device.kind(),
                         device.info()["name"].as_string(), loading * 1e3, first * 1e3, median * 1e3);
  return 0;
}

}  // namespace kernelry::cli
