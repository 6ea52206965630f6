// The requests for models.
#include "core/sequences.h"
#include "core/text.h"
#include "front.h"
#include "graph/model.h"
#include "graph/onnx_import.h"
#include "graph/report.h"
#include "tensors.h"
#include "thin_model.h"
#include "tuning.h"

namespace kernelry::js {
namespace {

// From the front's number for it and its size. The front keeps it while any of its tensors may be fetched.
graph::RemoteFile remote_file(const Value& name) {
  const auto release = [](const int32_t* number) {
    front_release_file(*number);
    delete number;
  };
  const std::shared_ptr<const int32_t> number(new int32_t(static_cast<int32_t>(name.as_list()[0].as_int())), release);
  return {static_cast<uint64_t>(name.as_list()[1].as_int()), [number](uint64_t offset, size_t bytes, void* to) {
            front_fetch_file(*number, static_cast<double>(offset), to, static_cast<double>(bytes));
          }};
}

List described(const std::vector<TensorInfo>& infos) {
  List list;
  for (const TensorInfo& info : infos) {
    list.emplace_back(Dict{{"name", info.name},
                           {"dtype", name_of(info.dtype)},
                           {"shape", info.shape ? *info.shape : Value()},
                           {"sequence", info.sequence ? true : Value()},
                           {"optional", info.optional ? true : Value()}});
  }
  return list;
}

// A sequence travels as {items}, and an optional without a value as {}.
std::vector<Argument> feeds_of(const Value& listed) {
  std::vector<Argument> feeds = arguments_of(listed);
  for (Argument& feed : feeds) {
    const Value* given = std::get_if<Value>(&feed.value);
    if (given == nullptr) continue;
    std::vector<Tensor> items;
    for (const Value& item : (*given)["items"].items()) items.push_back(tensor_named(item));
    const DType dtype = items.empty() ? DType::float32 : items[0].dtype();
    feed.value = naming([&] { return formatted("the input '{}'", feed.key); },
                        [&] { return (*given)["items"].is_defined() ? make_sequence(dtype, items) : make_nothing(); });
  }
  return feeds;
}

Value result_of(const Tensor& tensor) {
  if (is_nothing(tensor)) return Dict();
  if (!is_sequence(tensor)) return handed_over(tensor);
  List items;
  for (const Tensor& item : items_of(tensor)) items.push_back(handed_over(item));
  return Dict{{"items", items}};
}

// The model's file, its external files by location, whether to optimize and to fall back, and kernels for its nodes.
const Handler kLoad("load", [](std::span<const Value> arguments) {
  const std::string own = "the model";
  graph::RemoteFiles files;
  for (const auto& [location, name] : arguments[1].as_dict()) files[location] = remote_file(name);
  files[own] = remote_file(arguments[0]);
  SessionOptions options{arguments[2].truthy(), arguments[3].truthy()};
  for (const Value& number : arguments[4].as_list()) options.kernels.push_back(kept_as<Kernel>(number));
  return naming([&] { return own.c_str(); },
                [&]() -> Value {
                  const auto thin = std::make_shared<const std::string>(thin_model(files[own], own));
                  const auto model = std::make_shared<graph::Model>(
                      graph::import_onnx(std::make_shared<const Bytes>(*thin, thin), "", files, options), device(),
                      options);
                  const std::vector<std::string>& warnings = model->program().warnings();
                  return Dict{{"number", keep(model)},
                              {"inputs", described(model->inputs())},
                              {"outputs", described(model->outputs())},
                              {"nodes", graph::describe_nodes(model->program().graph())},
                              {"warnings", List(warnings.begin(), warnings.end())}};
                });
});

// The model, the feeds, the outputs' names, whether they must be on the device, and those that are bound.
const Handler kStart("start", [](std::span<const Value> arguments) -> Value {
  std::vector<std::string> names;
  for (const Value& name : arguments[2].as_list()) names.push_back(name.as_string());
  const graph::Destined destined = arguments[3].truthy() ? graph::Destined::device : graph::Destined::anywhere;
  std::vector<Destination> bound;
  for (const Argument& one : arguments_of(arguments[4])) bound.push_back({one.key, std::get<Tensor>(one.value)});
  return keep(std::make_shared<graph::Run>(
      kept_as<graph::Model>(arguments[0]).start(names, feeds_of(arguments[1]), destined, bound)));
});

// A run, and perhaps a collector of its steps. Gives the results, or nothing while downloads must arrive first.
const Handler kAdvance("advance", [](std::span<const Value> arguments) -> Value {
  auto& run = kept_as<graph::Run>(arguments[0]);
  if (run.advance(arguments[1].is_defined() ? kept_as<Collected>(arguments[1]).hook : nullptr)) return {};
  List results;
  for (const Tensor& tensor : run.results()) results.push_back(result_of(tensor));
  return results;
});

const Handler kEnd("end", [](std::span<const Value> arguments) -> Value {
  kept_as<graph::Run>(arguments[0]).end();
  return {};
});

}  // namespace
}  // namespace kernelry::js
