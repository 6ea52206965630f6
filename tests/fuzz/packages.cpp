// A manifest from outside, called as the built-in operator of its name is tested; and a tuning table.
#include "core/json.h"
#include "package/registry.h"
#include "plan/plan.h"
#include "target.h"
#include "trying.h"

namespace kernelry::fuzz {
namespace {

harness::Case case_for(const Package& package) {
  if (const auto& cases = cases_of(package.name); !cases.empty()) return cases[0];
  Dict inputs;
  for (const Port& port : package.inputs) inputs.emplace_back(port.key, Dict{{"shape", List{2, 3}}});
  return {"", DType::float32, Dict{{"inputs", inputs}}};
}

void load_and_call(std::string_view manifest) {
  const auto package = read_package(std::make_shared<const PackageFiles>(
      PackageFiles::Origin::memory, "", PackageFiles::Texts{{"manifest.json", std::string(manifest)}}));
  const harness::Case one = case_for(*package);
  attempt([&] { run_on_cpu(package, one); });
  plan_for_gpu(*package, one);
}

// As they are written, and with their bases merged in.
Seeds manifest_seeds() {
  Seeds seeds = embedded_texts("/manifest.json");
  for (const std::string& name : list_kernels())
    seeds.push_back(to_json(without(find_registered(name)->manifest, {"extends"})));
  return seeds;
}

const Request& tuned_request() {
  static const Request kRequest = bind_for_gpu(*find_registered("ai.onnx.Relu"), cases_of("ai.onnx.Relu")[0]);
  return kRequest;
}

void load_and_follow(std::string_view table) {
  Tuning tuning;
  tuning.load(table);
  make_plan(tuned_request(), choose_variant(tuned_request(), "", {}, &tuning));
}

Seeds table_seeds() {
  Tuning tuning;
  tuning.add(merged(tuning_key(tuned_request()), parse_json(R"({"variant": "vec4", "tunables": {"threads": 64}})")));
  return {tuning.table()};
}

const Target kManifest("manifest", load_and_call, manifest_seeds);
const Target kTuning("tuning", load_and_follow, table_seeds);

}  // namespace
}  // namespace kernelry::fuzz
