// copyBlocks(tensor, attrs, toSpace): between the channels of a deep image and the square blocks of a wide one.
#include "copy/problem.h"
#include "core/arithmetic.h"
#include "core/strided.h"
#include "package/functions.h"

namespace kernelry::copy {
namespace {

Value copy_blocks(const jinja::Arguments& a) {
  const Shape x = a[0]["shape"].as_shape();
  const int64_t side = a[1]["blocksize"].as_int();
  const bool to_space = a[2].truthy();
  if (side < 1) refuse("blocksize is {}, but must be positive", side);
  const int64_t area = checked_multiply(side, side);
  if (to_space ? x[1] % area != 0 : x[2] % side != 0 || x[3] % side != 0) {
    refuse("input is {}, whose {} do not divide into blocks of {} by {}", to_string(x),
           to_space ? "channels" : "height and width", side, side);
  }
  const Shape y = to_space ? Shape{x[0], x[1] / area, checked_multiply(x[2], side), checked_multiply(x[3], side)}
                           : Shape{x[0], checked_multiply(x[1], area), x[2] / side, x[3] / side};
  Problem problem(*a.scope);
  problem.add_output(y);
  if (y.count() == 0) return problem.to_value();

  // The move's axes: the image, the wide one's channel, a block's row, the row in it, its column, the column in it.
  const Shape& deep = to_space ? x : y;
  const int64_t channels = deep[1] / area;
  const auto of_deep = [&](const Strides& s) {
    return a[1]["mode"] == "DCR" ? Strides{s[0], s[1], s[2], s[1] * channels * side, s[3], s[1] * channels}
                                 : Strides{s[0], s[1] * area, s[2], s[1] * side, s[3], s[1]};
  };
  const auto of_wide = [&](const Strides& s) { return Strides{s[0], s[1], s[2] * side, s[2], s[3] * side, s[3]}; };
  map::Walk from = map::walk_of(a[0]);
  from.strides = to_space ? of_deep(from.strides) : of_wide(from.strides);
  problem.add_move({x[0], channels, deep[2], side, deep[3], side}, from,
                   to_space ? of_wide(dense_strides(y)) : of_deep(dense_strides(y)), 0);
  return problem.to_value();
}

const ManifestFunction kCopyBlocks("copyBlocks", copy_blocks);

}  // namespace
}  // namespace kernelry::copy
