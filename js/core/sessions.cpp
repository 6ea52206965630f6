// The requests for models.
#include "front.h"
#include "graph/model.h"
#include "graph/onnx_import.h"
#include "graph/report.h"
#include "tensors.h"
#include "thin_model.h"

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
    list.emplace_back(
        Dict{{"name", info.name}, {"dtype", name_of(info.dtype)}, {"shape", info.shape ? *info.shape : Value()}});
  }
  return list;
}

// The model's file, its external files by location, and whether to optimize and to fall back.
const Handler kLoad("load", [](std::span<const Value> arguments) {
  const std::string own = "the model";
  graph::RemoteFiles files;
  for (const auto& [location, name] : arguments[1].as_dict()) files[location] = remote_file(name);
  files[own] = remote_file(arguments[0]);
  return naming([&] { return own.c_str(); },
                [&]() -> Value {
                  const auto thin = std::make_shared<const std::string>(thin_model(files[own], own));
                  const auto model = std::make_shared<graph::Model>(
                      graph::import_onnx(std::make_shared<const Bytes>(*thin, thin), "", files), device(),
                      SessionOptions{arguments[2].truthy(), arguments[3].truthy()});
                  const std::vector<std::string>& warnings = model->program().warnings();
                  return Dict{{"number", keep(model)},
                              {"inputs", described(model->inputs())},
                              {"outputs", described(model->outputs())},
                              {"nodes", graph::describe_nodes(model->program().graph())},
                              {"warnings", List(warnings.begin(), warnings.end())}};
                });
});

// The model, the feeds, the outputs' names, and whether they must be on the device.
const Handler kStart("start", [](std::span<const Value> arguments) -> Value {
  std::vector<std::string> names;
  for (const Value& name : arguments[2].as_list()) names.push_back(name.as_string());
  const graph::Destined destined = arguments[3].truthy() ? graph::Destined::device : graph::Destined::anywhere;
  return keep(std::make_shared<graph::Run>(
      kept_as<graph::Model>(arguments[0]).start(names, arguments_of(arguments[1]), destined)));
});

// Gives the results, or nothing while downloads must arrive first.
const Handler kAdvance("advance", [](std::span<const Value> arguments) -> Value {
  auto& run = kept_as<graph::Run>(arguments[0]);
  if (run.advance(nullptr)) return {};
  List results;
  for (const Tensor& tensor : run.results()) results.push_back(handed_over(tensor));
  return results;
});

const Handler kEnd("end", [](std::span<const Value> arguments) -> Value {
  kept_as<graph::Run>(arguments[0]).end();
  return {};
});

}  // namespace
}  // namespace kernelry::js
