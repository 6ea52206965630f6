#include "gemm/gpu_access.h"

#include "core/strided.h"
#include "core/text.h"
#include "jinja/operators.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

const ManifestFunction kGemmAligned("gemmAligned", [](const jinja::Arguments& arguments) {
  return is_aligned(Problem::from_value(arguments[0]));
});

const ManifestFunction kGemmContiguous("gemmContiguous", [](const jinja::Arguments& arguments) {
  return is_contiguous(Problem::from_value(arguments[0]));
});

// A factor is read `along` its k axis or its outer one, `width` elements at a time.
struct Access {
  size_t along;
  int64_t width;
};

bool batch_is_aligned(const Strides& strides, int64_t width = 4) {
  return std::all_of(strides.begin() + kBatch, strides.end(), [&](int64_t stride) { return stride % width == 0; });
}

Access access_of(const Strides& strides, size_t outer, const Shape& shape, int64_t offset, int64_t widest = 4) {
  const size_t along = strides[outer] != 0 && (strides[kK] == 0 || strides[outer] < strides[kK]) ? outer : kK;
  const size_t across = along == kK ? outer : kK;
  for (int64_t width = widest; width >= 4 && strides[along] == 1; width /= 2) {
    const bool aligned = shape[along] % width == 0 && strides[across] % width == 0 && offset % width == 0;
    if (aligned && batch_is_aligned(strides, width)) return {along, width};
  }
  return {along, 1};
}

// Whether four neighbours along k are four channels that lie side by side.
bool has_vectors(const Patches& patches, const Strides& a) {
  return patches.channels_inner && patches.channel_step == 1 && patches.channels % 4 == 0 &&
         patches.image_step % 4 == 0 && batch_is_aligned(a) &&
         std::ranges::all_of(patches.geometry.axes, [](const window::Axis& axis) { return axis.step % 4 == 0; });
}

}  // namespace

bool is_aligned(const Problem& p, int64_t width) {
  const bool a = p.patches ? has_vectors(*p.patches, p.a) : access_of(p.a, kM, p.space(), 0, width).width == width;
  return a && access_of(p.b, kN, p.space(), 0, width).width == width;
}

bool is_contiguous(const Problem& p) {
  const auto has_run = [&](const Strides& strides, size_t outer) {
    const size_t along = access_of(strides, outer, p.space(), 0).along;
    return strides[along] == 1 || p.space()[along] == 1;
  };
  return !p.patches && has_run(p.a, kM) && has_run(p.b, kN);
}

void Pass::bind(const std::string& name, const Value& tensor, const Window& window, int64_t width,
                const Strides& strides, const Block& block, int64_t unit) {
  if (unit == 0) unit = width;
  operands.push_back(operand_value(name, tensor["role"].as_string(), window, width));
  uniforms.emplace_back(name + "_offset", window.offset / unit);
  add_walk(uniforms, name, axes_of(block.shape, kBatch, strides.rank()), axes_of(strides, kBatch, strides.rank()),
           unit);
  batched_.emplace_back(List{name, strides.rank() - kBatch});
}

void Pass::add_factor(const std::string& name, const Value& tensor, const Strides& strides, const Block& block,
                      size_t outer, std::string_view size, int64_t widest) {
  const Window window = window_of(block.origin, block.shape, strides);
  auto [along, width] = access_of(strides, outer, block.shape, window.offset, widest);
  if (along == kM) width = std::min<int64_t>(width, 4);
  bind(name, tensor, window, width, strides, block);
  uniforms.insert(uniforms.end(), {{name + "_outer", strides[outer] / width}, {name + "_k", strides[kK] / width}});
  facts.emplace_back(name, Dict{{"name", name}, {"size", size}, {"alongK", along == kK}, {"width", width}});
}

void Pass::add_packed_factor(const std::string& name, const Value& tensor, const Strides& strides, const Block& block,
                             size_t outer, std::string_view size) {
  const Window window = window_of(block.origin, block.shape, strides);
  const auto [along, width] = access_of(strides, outer, block.shape, window.offset, 8);
  bind(name, tensor, window, 8, strides, block, 1);
  uniforms.insert(uniforms.end(), {{name + "_across", strides[along == kK ? outer : kK] / (width == 8 ? 8 : 1)},
                                   {name + "_last", std::max<int64_t>(window.count - 1, 0) / 8}});
  facts.emplace_back(name, Dict{{"name", name}, {"size", size}, {"alongK", along == kK}, {"aligned", width == 8}});
}

void Pass::add_patches(const Value& tensor, const Problem& problem, const Block& block) {
  if (!problem.patches) fail("the problem has no patches");
  const Patches& patches = *problem.patches;
  const Layout x = layout_of(tensor);
  const int64_t width =
      has_vectors(patches, problem.a) && block.origin[kK] % 4 == 0 && block.shape[kK] % 4 == 0 ? 4 : 1;
  bind("a", tensor, {0, extent_of(x.shape, x.strides).end, offset_of(block.origin, problem.a)}, width, problem.a,
       block);
  uniforms.insert(uniforms.end(), {{"first_m", block.origin[kM]},
                                   {"first_k", block.origin[kK]},
                                   {"image_step", patches.image_step},
                                   {"channels", patches.channels},
                                   {"channel_step", patches.channel_step}});
  patches.geometry.add_uniforms(uniforms);
  facts.emplace_back("a", Dict{{"name", "a"},
                               {"size", "m"},
                               {"alongK", patches.channels_inner},
                               {"width", width},
                               {"axes", patches.geometry.axes.size()},
                               {"channelsInner", patches.channels_inner}});
}

void Pass::add_rows(const std::string& name, const Value& tensor, const Strides& strides, const Block& block,
                    std::string_view size, bool vectors) {
  Block rows = block;
  rows.shape[kK] = 1;  // it has elements even when k has none
  const Window window = window_of(rows.origin, rows.shape, strides);
  const bool aligned = vectors && strides[kN] == 1 && strides[kM] % 4 == 0 && window.offset % 4 == 0 &&
                       rows.shape[kN] % 4 == 0 && batch_is_aligned(strides);
  const int64_t width = aligned ? 4 : 1;
  bind(name, tensor, window, width, strides, rows);
  uniforms.insert(uniforms.end(), {{name + "_row", strides[kM] / width}, {name + "_column", strides[kN]}});
  facts.emplace_back(name, Dict{{"name", name}, {"size", size}, {"width", width}, {"varies", strides[kM] != 0}});
}

Value Pass::to_value(int64_t workgroups) && {
  facts.insert(facts.end(),
               {{"batched", batched_}, {"operands", operands}, {"uniforms", uniforms}, {"workgroups", workgroups}});
  return std::move(facts);
}

int64_t widest_load(const Value& wanted, DType dtype, const jinja::Scope& scope) {
  return wanted == 8 && stored_dtype(dtype, scope.find("device")) == DType::float16 ? 8 : 4;
}

int64_t max_threads(const Value& device) {
  const Value& limits = device["limits"];
  return std::min(limits["maxComputeInvocationsPerWorkgroup"].as_int(), limits["maxComputeWorkgroupSizeX"].as_int());
}

int64_t shuffle_width(const Value& device) {
  if (!jinja::contains(device["features"], "subgroups") && !jinja::contains(device["features"], "wgpu-subgroups")) {
    return 1;
  }
  const Value& adapter = device["adapterInfo"];
  return adapter["vendor"] == "nvidia" ? 32 : (adapter["isFallbackAdapter"].truthy() ? 4 : 1);
}

int64_t compute_units(const Value& tunables, const Value& device) {
  if (tunables["computeUnits"].as_int() > 0) return tunables["computeUnits"].as_int();
  return device["adapterInfo"]["vendor"] == "nvidia" ? 132 : 32;  // an H100's, and a typical laptop's
}

}  // namespace kernelry::gemm
