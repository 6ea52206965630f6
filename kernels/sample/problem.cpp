// isChannelsLast(tensor), and the problems of GridSample, RoiAlign, MaxRoiPool and DeformConv's patches.
// Each has the "sample", the "outputShape" and the "outputStrides", and what only its own kernels read.
#include "sample/problem.h"

#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "package/bind.h"
#include "package/functions.h"
#include "window/geometry.h"

namespace kernelry::sample {
namespace {

bool is_channels_last(const Layout& x) {
  if (x.shape.rank() < 3) return false;
  const Strides wanted = window::channels_last(x.shape);
  for (size_t i = 0; i < x.shape.rank(); ++i) {
    if (x.shape[i] > 1 && x.strides[i] != wanted[i]) return false;
  }
  return true;
}

// `shape` is that of y.
Value sampled(const Layout& x, const Shape& shape, bool any_order, const Dict& own) {
  const bool last = is_channels_last(x);
  const Problem p{x.shape, last, shape[0], shape[1], axes_of(shape, 2, shape.rank()).count(), any_order && last};
  if (shape.count() > 0 && x.shape.count() == 0) refuse("x is {}, which has no pixel to sample", to_string(x.shape));
  return merged(Dict{{"sample", p.to_value()},
                     {"outputShape", shape},
                     {"outputStrides", p.channels_last ? window::channels_last(shape) : dense_strides(shape)}},
                own);
}

// gridProblem(tensors, attrs)
Value grid_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]["x"]);
  const Shape grid = layout_of(a[0]["grid"]).shape;
  const size_t rank = x.shape.rank();
  if (rank < 3 || grid.rank() != rank || grid[0] != x.shape[0] || grid.back() != static_cast<int64_t>(rank) - 2) {
    refuse("x is {} and grid is {}, but they must be (N, C, ...) and (N, ..., r), both with r spatial axes",
           to_string(x.shape), to_string(grid));
  }
  const std::string& mode = a[1]["mode"].as_string();
  const int taps = mode == "nearest" ? 1 : mode.ends_with("linear") ? 2 : 4;
  if (x.dtype == DType::boolean && taps > 1) refuse("x is bool, which needs the mode nearest");
  return sampled(x, joined({x.shape[0], x.shape[1]}, axes_of(grid, 1, rank - 1)), a.scope->find("anyOrder").truthy(),
                 {{"taps", taps}});
}

// regionProblem(tensors, bins, halfPixel): with batch_indices a region has 4 numbers, and else 5.
Value region_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]["x"]);
  const Shape rois = layout_of(a[0]["rois"]).shape;
  const Value& indices = a[0]["batch_indices"];
  const int64_t numbers = indices.is_defined() ? 4 : 5;
  if (rois[1] != numbers) refuse("rois is {}, but must have {} numbers for each region", to_string(rois), numbers);
  if (indices.is_defined() && indices["shape"].as_shape()[0] != rois[0])
    refuse("rois is {}, but batch_indices is {}", to_string(rois), to_json(indices["shape"]));
  if (!a[1].truthy()) refuse("the output's height and width are missing");
  const Shape bins = window::numbers_of(a[1], "the output's height and width", 2, 1);
  const std::string fault = formatted(
      "the region {{}} is not in one of the {} image(s), has a coordinate beyond {}, or has bins too large for WebGPU",
      x.shape[0], static_cast<int64_t>(kFarthest));
  return sampled(x, joined({rois[0], x.shape[1]}, bins), false,
                 {{"bins", bins}, {"halfPixel", a[2].truthy()}, {"fault", fault}});
}

// deformProblem(tensors, attrs, taps): y is (N, C, taps, ...), and an item is an offset group of an image.
Value deform_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]["x"]);
  const window::Geometry geometry(x, a[2].as_shape(), merged(a[1], Dict{{"auto_pad", "NOTSET"}}));
  const int64_t groups = a[1]["offset_group"].as_int();
  if (groups < 1 || groups > window::kLargest || x.shape[1] % groups != 0)
    refuse("x is {}, whose channels do not fit {} offset group(s)", to_string(x.shape), groups);
  const Shape pixels = geometry.each(&window::Axis::outputs);
  const int64_t taps = a[2].as_shape().count();
  for (const auto& [key, each] : {std::pair("offset", std::ssize(geometry.axes)), {"mask", 1}}) {
    const Shape wanted = joined({x.shape[0], Shape{groups, taps, each}.count()}, pixels);
    const Value& shape = a[0][key]["shape"];
    if (shape.is_defined() && shape.as_shape() != wanted)
      refuse("{} is {}, but must be {}", key, to_json(shape), to_string(wanted));
  }
  const Shape shape = joined({x.shape[0], x.shape[1], taps}, pixels);
  const Shape items{Shape{x.shape[0], groups}.count(), x.shape[1] / groups, joined({taps}, pixels).count()};
  return sampled(x, items, false,
                 {{"outputShape", shape}, {"outputStrides", dense_strides(shape)}, {"geometry", geometry.to_value()}});
}

const std::array kSampleFunctions{
    ManifestFunction("isChannelsLast",
                     [](const jinja::Arguments& a) -> Value { return is_channels_last(layout_of(a[0])); }),
    ManifestFunction("gridProblem", grid_problem), ManifestFunction("regionProblem", region_problem),
    ManifestFunction("deformProblem", deform_problem)};

}  // namespace

Strides Problem::image_strides() const {
  return image_channels_last ? window::channels_last(image) : dense_strides(image);
}

Value Problem::to_value() const {
  return Dict{{"image", image},   {"imageChannelsLast", image_channels_last},
              {"items", items},   {"channels", channels},
              {"points", points}, {"channelsLast", channels_last}};
}

Problem Problem::from_value(const Value& value) {
  return {value["image"].as_shape(), value["imageChannelsLast"].truthy(),
          value["items"].as_int(),   value["channels"].as_int(),
          value["points"].as_int(),  value["channelsLast"].truthy()};
}

}  // namespace kernelry::sample
