// What the compositions need that project their input before they attend.
// hiddenSizes(input, weights, bias, attrs): the columns of q, k and v, once the shapes fit each other.
// presentShape(shapes, attrs, sizes): that of the keys and values, once the past fits.
// rotaryTable(name, first, rows, pairs): the cosines or sines, as `name` says, of GPT-NeoX's angles for some positions.
#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "package/functions.h"

namespace kernelry::attention {
namespace {

Value hidden_sizes(const jinja::Arguments& arguments) {
  const Shape input = arguments[0].as_shape();
  const Shape weights = arguments[1].as_shape();
  if (weights[0] != input.back())
    refuse("the input is {}, but the weights are {}", to_string(input), to_string(weights));
  if (arguments[2].is(Value::Kind::list) && arguments[2].as_shape() != Shape{weights[1]})
    refuse("bias is {}, but must be [{}]", to_string(arguments[2].as_shape()), weights[1]);
  const Value& given = arguments[3]["qkv_hidden_sizes"];
  const Shape sizes = given.truthy() ? given.as_shape() : Shape::filled(3, weights[1] / 3);
  const int64_t heads = arguments[3]["num_heads"].as_int();
  const auto fits = [&](int64_t size) { return heads > 0 && size > 0 && size <= weights[1] && size % heads == 0; };
  if (sizes.rank() != 3 || !std::ranges::all_of(sizes, fits) || sizes[0] != sizes[1] ||
      2 * sizes[0] + sizes[2] != weights[1]) {
    refuse("the hidden sizes are {}, but must be three multiples of {} heads, the first two alike, that add up to {}",
           to_string(sizes), heads, weights[1]);
  }
  return sizes;
}

Value present_shape(const jinja::Arguments& arguments) {
  const Shape input = arguments[0]["input"].as_shape();
  const Shape sizes = arguments[2].as_shape();
  const int64_t heads = arguments[1]["num_heads"].as_int();
  if (sizes[1] != sizes[2]) refuse("past and present need keys and values of one size, not {}", to_string(sizes));
  Shape present{2, input[0], heads, input[1], sizes[1] / heads};
  if (!arguments[0]["past"].is_defined()) return present;
  const Shape past = arguments[0]["past"].as_shape();
  present[3] = past[3];
  if (past != present) refuse("past is {}, but must be {}", to_string(past), to_string(present));
  if (!arguments[1]["past_present_share_buffer"].truthy()) present[3] += input[1];
  return present;
}

Value rotary_table(const jinja::Arguments& arguments) {
  constexpr double kBase = 10000;
  constexpr int64_t kMostAngles = 1 << 23;
  const bool sines = arguments[0] == "sin";
  const int64_t first = arguments[1].as_int();
  const int64_t rows = arguments[2].as_int();
  const int64_t pairs = arguments[3].as_int();
  if (rows < 0 || pairs < 1 || rows > kMostAngles / pairs)
    refuse("there is no rotary table of {} positions and {} pairs", rows, pairs);
  List table(rows * pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double frequency = std::pow(kBase, -static_cast<double>(pair) / static_cast<double>(pairs));
    for (int64_t row = 0; row < rows; ++row) {
      const double angle = (static_cast<double>(first) + static_cast<double>(row)) * frequency;
      table[row * pairs + pair] = sines ? std::sin(angle) : std::cos(angle);
    }
  }
  return table;
}

const ManifestFunction kHiddenSizes("hiddenSizes", hidden_sizes);
const ManifestFunction kPresentShape("presentShape", present_shape);
const ManifestFunction kRotaryTable("rotaryTable", rotary_table);

}  // namespace
}  // namespace kernelry::attention
