// The requests for tuning.
#include "tuning.h"

#include "tune/tuner.h"

namespace kernelry::js {
namespace {

const Handler kCollector("collector",
                         [](std::span<const Value>) -> Value { return keep(std::make_shared<Collected>()); });

// A collector, a kernel, and the names of its cases.
const Handler kCollectCases("collectCases", [](std::span<const Value> arguments) -> Value {
  for (tune::Workload& workload : tune::workloads_of(kept_as<Kernel>(arguments[1]), "")) {
    if (std::ranges::count(arguments[2].as_list(), Value(workload.name)) > 0)
      kept_as<Collected>(arguments[0]).workloads.push_back(std::move(workload));
  }
  return {};
});

// A collector, and the seconds.
const Handler kTuner("tuner", [](std::span<const Value> arguments) -> Value {
  return keep(
      std::make_shared<tune::Tuner>(device(), kept_as<Collected>(arguments[0]).workloads, arguments[1].as_real()));
});

// A tuner, and the seconds of its last step. Gives the progress, the activity, and perhaps a result; nothing at the
// end.
const Handler kTune("tune", [](std::span<const Value> arguments) -> Value {
  auto& tuner = kept_as<tune::Tuner>(arguments[0]);
  if (tuner.done()) return {};
  const Value result = tuner.step(arguments[1].as_real());
  return List{tuner.progress(), tuner.activity(), result};
});

// The device's own, merged into the table that may be given. Nothing if that cannot be read.
const Handler kTable("tuningTable", [](std::span<const Value> arguments) -> Value {
  Tuning all;
  try {
    if (arguments[0].is_defined()) all.load(arguments[0].as_string());
  } catch (const Error&) {
    return {};
  }
  all.load(device().backend().tuning().table());
  return all.table();
});

// A place, its table, and whether that should have something for this device.
const Handler kLoadTuning("loadTuning", [](std::span<const Value> arguments) -> Value {
  return device().backend().tuning().take(
      arguments[0].as_string(), [&] { return arguments[1].as_string(); },
      arguments[2].truthy() ? device().info() : Value());
});

}  // namespace
}  // namespace kernelry::js
