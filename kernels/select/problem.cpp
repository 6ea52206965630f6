// slicesOf(tensor, axis): with none for the axis, its elements. listingOf(count): the sizes for mark.wgsl.jinja and
// list.wgsl.jinja.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "package/functions.h"
#include "select/marks.h"

namespace kernelry::select {
namespace {

Value slices_of(const jinja::Arguments& a) {
  const Shape given = a[0]["shape"].as_shape();
  const bool flat = a[1].is(Value::Kind::null);
  const Shape x = flat ? Shape{given.count()} : given;
  const size_t axis = flat ? 0 : normal_axis(a[1].as_int(), x, a[0]["key"].as_string());
  return Dict{{"outer", axes_of(x, 0, axis).count()},
              {"length", x[axis]},
              {"inner", axes_of(x, axis + 1, x.rank()).count()},
              {"axis", axis},
              {"shape", x}};
}

Value listing_of(const jinja::Arguments& a) {
  constexpr int64_t kThreads = 256;
  constexpr int64_t kTile = 8 * kThreads;
  // Each workgroup adds up the tallies of all, so they must be few.
  constexpr int64_t kMostParts = 4 * kThreads;
  const int64_t tiles = std::max<int64_t>(ceil_div(a[0].as_int(), kTile), 1);
  const int64_t turns = ceil_div(tiles, kMostParts);
  const int64_t parts = ceil_div(tiles, turns);
  return Dict{{"length", a[0]}, {"turns", turns}, {"parts", parts}, {"words", parts * turns * kThreads}};
}

const std::array kFunctions{ManifestFunction("slicesOf", slices_of), ManifestFunction("listingOf", listing_of)};

}  // namespace

Slices Slices::from_value(const Value& value) {
  return {value["outer"].as_int(), value["length"].as_int(), value["inner"].as_int()};
}

}  // namespace kernelry::select
