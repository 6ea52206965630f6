#include "filter/problem.h"

#include <cmath>

#include "core/arithmetic.h"
#include "core/strided.h"

namespace kernelry::filter {
namespace {

constexpr std::array kWholeMembers{&Axis::size,    &Axis::outputs,      &Axis::x,         &Axis::index,
                                   &Axis::taps,    &Axis::stride,       &Axis::dilation,  &Axis::pad,
                                   &Axis::pad_end, &Axis::first_inside, &Axis::end_inside};
constexpr std::array kRealMembers{&Axis::origin, &Axis::step, &Axis::squeeze};

void set_window(const Problem& p, const Axis& axis, int64_t o, Taps& taps) {
  const int64_t start = o * axis.stride - axis.pad;
  const auto taps_before = [&](int64_t place) {
    return std::min(axis.taps, ceil_div(std::max<int64_t>(place - start, 0), axis.dilation));
  };
  const int64_t count = taps_before(axis.size) - taps_before(0);
  if (count == 0) return;
  taps.first[o] = start + taps_before(0) * axis.dilation;
  taps.count[o] = count;
  const int64_t shares = p.count_outside ? taps_before(axis.size + axis.pad_end) : count;
  taps.weights[o] = p.kind == "mean" ? 1.0 / shares : 1;
}

void set_interpolation(const Problem& p, const Axis& axis, int64_t o, Taps& taps) {
  if (o < axis.first_inside || o >= axis.end_inside) return;
  const auto clamped = [&](int64_t place) { return std::clamp<int64_t>(place, 0, axis.size - 1); };
  double position = std::clamp<double>(axis.origin + o * axis.step, -2.0 * kLongestAxis, 2.0 * kLongestAxis);
  double* weights = &taps.weights[o * taps.width];
  if (p.kind == "nearest") {
    taps.first[o] = clamped(static_cast<int64_t>(std::floor(position)));
    taps.count[o] = 1;
    weights[0] = 1;
    return;
  }
  if (std::fabs(position - std::round(position)) < kTie) position = std::round(position);
  const int64_t start = static_cast<int64_t>(std::floor(position)) - axis.taps / 2 + 1;
  const bool cubic = p.kind == "cubic";
  double sum = 0;
  for (int64_t place = start; place < start + axis.taps; ++place) {
    const double distance = std::fabs(place - position) * axis.squeeze;
    const double weight = cubic ? cubic_weight(distance, p.cubic_a) : std::max(1 - distance, 0.0);
    if (weight == 0 || (!p.count_outside && place != clamped(place))) continue;
    if (taps.count[o] == 0) taps.first[o] = clamped(place);
    taps.count[o] = clamped(place) - taps.first[o] + 1;
    weights[taps.count[o] - 1] += weight;
    sum += weight;
  }
  for (int64_t t = 0; t < taps.count[o] && sum != 0; ++t) weights[t] /= sum;
}

}  // namespace

Shape Problem::each(int64_t Axis::* member) const {
  Shape members;
  for (const Axis& axis : axes) members.push_back(axis.*member);
  return members;
}

void Problem::merge() {
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    if (axis.taps == 0 && axis.size == 1) continue;
    Axis* outer = merged.empty() ? nullptr : &merged.back();
    if (outer != nullptr && outer->taps == 0 && axis.taps == 0 && outer->x == axis.x * axis.size &&
        outer->index == axis.index * axis.size) {
      const int64_t size = outer->size * axis.size;
      *outer = {size, size, axis.x, axis.index};
    } else {
      merged.push_back(axis);
    }
  }
  axes = merged.empty() ? std::vector{Axis()} : merged;
}

Taps Problem::taps_of(const Axis& axis) const {
  const int64_t width = pools() ? 1 : std::min(axis.taps, axis.size);
  Taps taps{std::vector<int32_t>(axis.outputs), std::vector<int32_t>(axis.outputs), axis.dilation, width,
            std::vector<double>(axis.outputs * width)};
  const auto set = pools() ? set_window : set_interpolation;
  for (int64_t o = 0; o < axis.outputs; ++o) set(*this, axis, o, taps);
  return taps;
}

Value Problem::to_value() const {
  List listed;
  for (const Axis& axis : axes) {
    List numbers;
    for (const auto member : kWholeMembers) numbers.emplace_back(axis.*member);
    for (const auto member : kRealMembers) numbers.emplace_back(axis.*member);
    listed.emplace_back(std::move(numbers));
  }
  return Dict{{"kind", kind},      {"axes", listed}, {"power", power}, {"countOutside", count_outside},
              {"cubicA", cubic_a}, {"fill", fill}};
}

Problem Problem::from_value(const Value& value) {
  Problem p{value["kind"].as_string(), {},
            value["power"].as_int(),   value["countOutside"].truthy(),
            value["cubicA"].as_real(), value["fill"].as_real()};
  for (const Value& numbers : value["axes"].as_list()) {
    Axis& axis = p.axes.emplace_back();
    auto next = numbers.as_list().begin();
    for (const auto member : kWholeMembers) axis.*member = next++->as_int();
    for (const auto member : kRealMembers) axis.*member = next++->as_real();
  }
  return p;
}

Value lowered(Problem problem, const Shape& order) {
  const Shape shape = problem.each(&Axis::outputs);
  const bool empty = shape.count() == 0;
  std::vector<Axis> ordered;
  for (const int64_t i : order) {
    const Axis& axis = ordered.emplace_back(problem.axes[i]);
    if (empty || axis.taps == 0 || (axis.size > 0 && std::max(axis.size, axis.outputs) <= kLongestAxis)) continue;
    refuse("x is {} and y would be {}, but an axis that changes must have 1 to {} elements",
           to_string(problem.each(&Axis::size)), to_string(shape), kLongestAxis);
  }
  problem.axes = std::move(ordered);
  problem.merge();
  return Dict{
      {"filter", problem.to_value()}, {"outputShape", shape}, {"outputStrides", strides_in_order(shape, order)}};
}

}  // namespace kernelry::filter
