#include "gemm/gpu_access.h"

#include "package/functions.h"

namespace kernelry::gemm {
namespace {

const ManifestFunction kGemmAligned("gemmAligned", [](const jinja::Arguments& arguments) {
  return is_aligned(Problem::from_value(arguments[0]));
});

}  // namespace

Access access_of(const Strides& strides, size_t outer, const Shape& shape, int64_t offset) {
  const size_t along = strides[outer] != 0 && (strides[kK] == 0 || strides[outer] < strides[kK]) ? outer : kK;
  const size_t across = along == kK ? outer : kK;
  const bool aligned = strides[along] == 1 && shape[along] % 4 == 0 && strides[across] % 4 == 0 && offset % 4 == 0;
  return {along, aligned ? 4 : 1};
}

bool is_aligned(const Problem& problem) {
  const Shape space{problem.m, problem.n, problem.k};
  return access_of(problem.a, kM, space, 0).width == 4 && access_of(problem.b, kN, space, 0).width == 4;
}

int64_t max_threads(const Value& device) {
  const Value& limits = device["limits"];
  return std::min(limits["maxComputeInvocationsPerWorkgroup"].as_int(), limits["maxComputeWorkgroupSizeX"].as_int());
}

int64_t compute_units(const Value& tunables, const Value& device) {
  if (tunables["computeUnits"].as_int() > 0) return tunables["computeUnits"].as_int();
  return device["adapterInfo"]["vendor"] == "nvidia" ? 132 : 32;  // an H100's, and a typical laptop's
}

}  // namespace kernelry::gemm
