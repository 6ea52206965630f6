// suppressionProblem(shapes, values, attrs), and suppressionSort(problem): the passes that sort each row by its scores.
#include "select/ai.onnx.NonMaxSuppression/problem.h"

#include <cmath>

#include "core/json.h"
#include "core/text.h"
#include "package/functions.h"
#include "sort/problem.h"

namespace kernelry::select {
namespace {

// Undefined if that input is absent or empty.
Value number_named(const Value& values, const char* name) {
  const List numbers = values[name].items();
  if (numbers.size() > 1) refuse("{} is {}, but must be one number", name, to_json(values[name]));
  return numbers.empty() ? Value() : numbers[0];
}

Value suppression_problem(const jinja::Arguments& a) {
  const Shape boxes = a[0]["boxes"].as_shape();
  const Shape scores = a[0]["scores"].as_shape();
  if (boxes != Shape{scores[0], scores[2], 4}) {
    refuse("boxes is {} and scores is {}, but they must be [images, boxes, 4] and [images, classes, boxes]",
           to_string(boxes), to_string(scores));
  }
  if (boxes[1] >= UINT32_MAX) refuse("there are {} boxes, which do not fit a count of 32 bits", boxes[1]);
  const double threshold = merged(0.0, number_named(a[1], "iou_threshold")).as_real();
  if (!(threshold >= 0 && threshold <= 1)) refuse("iou_threshold is {}, but must be from 0 to 1", threshold);
  const int64_t limit = merged(0, number_named(a[1], "max_output_boxes_per_class")).as_int();
  const Value bar = number_named(a[1], "score_threshold");
  const int64_t above = bar.is_defined() ? int64_t{key_of_score(static_cast<float>(bar.as_real()))} + 1 : 0;
  return Dict{{"rows", scores[0] * scores[1]},
              {"classes", scores[1]},
              {"boxes", boxes[1]},
              {"limit", std::clamp<int64_t>(limit, 0, boxes[1])},
              {"lowest", std::min<int64_t>(above, UINT32_MAX)},
              {"highest", int64_t{key_of_score(bar.is_defined() ? INFINITY : NAN)}},
              {"threshold", threshold},
              {"centred", int64_t{a[2]["center_point_box"].truthy()}}};
}

Value suppression_sort(const jinja::Arguments& a) {
  const Suppression p = Suppression::from_value(a[0]);
  return sort::sort_passes({p.rows, p.boxes, 1, p.boxes}, {"scores", DType::float32}, a.scope->find("device"));
}

const std::array kSuppressionFunctions{ManifestFunction("suppressionProblem", suppression_problem),
                                       ManifestFunction("suppressionSort", suppression_sort)};

}  // namespace

Suppression Suppression::from_value(const Value& value) {
  return {value["rows"].as_int(),
          value["classes"].as_int(),
          value["boxes"].as_int(),
          value["limit"].as_int(),
          static_cast<uint32_t>(value["lowest"].as_int()),
          static_cast<uint32_t>(value["highest"].as_int()),
          static_cast<float>(value["threshold"].as_real()),
          value["centred"].truthy()};
}

}  // namespace kernelry::select
