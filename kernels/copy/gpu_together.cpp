// copyTogether(moves): the dispatch of together.wgsl.jinja, or none unless there are a few moves of reals, in whole
// vectors, whose tensors each fit a binding.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/text.h"
#include "core/types.h"
#include "map/problem.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::copy {
namespace {

// With the tensor that they share, so many fit the eight buffers of every device.
constexpr size_t kMostMoves = 7;
// Every move is given this rank, so that one shader serves all sizes.
constexpr size_t kMoveRank = 3;

bool is_in_vectors(const map::Problem& p, const map::Walk& walk, int64_t room) {
  const auto whole = [](int64_t count) { return count >= 0 && count % 4 == 0; };
  return walk.strides.back() == 1 && whole(p.shape.back()) && whole(walk.offset) &&
         std::all_of(walk.strides.begin(), walk.strides.end() - 1, whole) &&
         walk.offset + extent_of(p.shape, walk.strides).end <= room;
}

Value copy_together(const jinja::Arguments& a) {
  const List& listed = a[0].as_list();
  if (listed.size() < 2 || listed.size() > kMostMoves) return nullptr;
  const Value& device = a.scope->find("device");
  List operands;
  List moves;
  Dict uniforms;
  int64_t workgroups = 0;
  const auto bound = [&](const map::Walk& walk, bool write) {
    const auto place =
        std::ranges::find(operands, Value(walk.role), [](const Value& each) { return each["semantic"]; });
    const std::string name = formatted("tensor{}", place - operands.begin());
    if (place == operands.end())
      operands.emplace_back(Dict{{"name", name}, {"semantic", walk.role}, {"width", 4}, {"write", write}});
    return name;
  };
  const DType dtype = map::Problem::from_value(listed[0]).output.dtype;
  if (!is_float(dtype) || is_tiny(dtype)) return nullptr;
  const int64_t room = binding_elements(dtype, INT32_MAX, device);
  const int64_t each = stored_dtype(dtype, device) == DType::float16 ? 4 : 1;
  for (const Value& move : listed) {
    const map::Problem p = map::Problem::from_value(move);
    if (p.shape.count() == 0 || p.shape.rank() > kMoveRank) return nullptr;
    const Shape missing = Shape::filled(kMoveRank - p.shape.rank(), 1);
    Shape quads = joined(missing, p.shape);
    quads.back() /= 4;
    for (const auto& [side, walk] : {std::pair("from", &p.inputs.at(0)), {"to", &p.output}}) {
      if (!is_in_vectors(p, *walk, room)) return nullptr;
      Strides strides = joined(missing, walk->strides);
      strides.back() = 4;
      add_walk(uniforms, formatted("{}{}", side, moves.size()), quads, strides, 4);
      uniforms.emplace_back(formatted("{}{}_offset", side, moves.size()), walk->offset / 4);
    }
    workgroups += ceil_div(quads.count(), 128 * each);
    uniforms.insert(uniforms.end(), {{formatted("quads{}", moves.size()), quads.count()},
                                     {formatted("end{}", moves.size()), workgroups}});
    moves.emplace_back(Dict{{"from", bound(p.inputs[0], false)}, {"to", bound(p.output, true)}});
  }
  return Dict{{"operands", operands}, {"uniforms", uniforms}, {"moves", moves},
              {"each", each},         {"rank", kMoveRank},    {"workgroups", workgroups}};
}

const ManifestFunction kCopyTogether("copyTogether", copy_together);

}  // namespace
}  // namespace kernelry::copy
