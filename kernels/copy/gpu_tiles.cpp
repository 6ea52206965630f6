// copyTiles(moves): the dispatch of tiles.wgsl.jinja, or none unless there is one move, which transposes matrices whose
// tensors each fit a binding.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/types.h"
#include "map/problem.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::copy {
namespace {

Value copy_tiles(const jinja::Arguments& a) {
  if (a[0].as_list().size() != 1) return nullptr;
  const map::Problem p = map::Problem::from_value(a[0].as_list()[0]);
  const map::Walk& from = p.inputs[0];
  const size_t last = p.shape.rank() - 1;
  const size_t row = std::ranges::find(from.strides, 1) - from.strides.begin();
  if (row >= last || std::ranges::min(from.strides) < 0 || from.offset != 0 || is_tiny(from.dtype)) return nullptr;
  const int64_t room = binding_elements(from.dtype, INT32_MAX, a.scope->find("device"));
  if (std::max(p.shape.count(), extent_of(p.shape, from.strides).end) > room) return nullptr;

  // 8 KiB of workgroup memory.
  const int64_t height = size_of(from.dtype) == 8 ? 32 : 64;
  Shape batch;
  Strides from_strides;
  Strides to_strides;
  for (size_t axis = 0; axis < last; ++axis) {
    if (axis == row) continue;
    batch.push_back(p.shape[axis]);
    from_strides.push_back(from.strides[axis]);
    to_strides.push_back(p.output.strides[axis]);
  }
  const int64_t tiles = batch.count() * ceil_div(p.shape[row], height) * ceil_div(p.shape[last], 32);
  Dict uniforms{{"tiles", tiles},
                {"rows", p.shape[row]},
                {"columns", p.shape[last]},
                {"x_pitch", from.strides[last]},
                {"y_pitch", p.output.strides[row]}};
  add_walk(uniforms, "x", batch, from_strides);
  add_walk(uniforms, "y", batch, to_strides);
  return Dict{{"uniforms", uniforms},
              {"rank", batch.rank()},
              {"height", height},
              {"thin", std::min(p.shape[row], p.shape[last]) < 16}};
}

const ManifestFunction kCopyTiles("copyTiles", copy_tiles);

}  // namespace
}  // namespace kernelry::copy
