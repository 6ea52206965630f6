// filterPasses(problem): the dispatches of filter.wgsl.jinja, and the sizes of the intermediates "ping" and "pong".
// One pass filters all axes, unless they have many taps together. Then each has its own.
#include <bit>
#include <cmath>

#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "filter/problem.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::filter {
namespace {

constexpr int64_t kJointTaps = 32;
constexpr int64_t kUnrolledTaps = 4;
// From so many taps, a team of invocations shares an output.
constexpr int64_t kTeamTaps = 256;
constexpr int64_t kTeam = 32;
// More would be cut off by some drivers.
constexpr int64_t kMostTurns = 60000;

// As 32 bits of a whole number, which wraps around, and 32 of a fraction. Gives what is left, in units of the last bit.
double add_fixed_point(Dict& uniforms, const std::string& name, double number) {
  const double whole = std::floor(number);
  const double fraction = std::min((number - whole) * 0x1p32, std::nextafter(0x1p32, 0));
  uniforms.emplace_back(name + "_whole", static_cast<uint32_t>(static_cast<int64_t>(std::fmod(whole, 0x1p32))));
  uniforms.emplace_back(name + "_fraction", static_cast<uint32_t>(fraction));
  return fraction - std::floor(fraction);
}

// Adds the uniforms, and gives what the shader's text depends on.
Value add_axis(Dict& uniforms, const Problem& p, size_t i) {
  const Axis& a = p.axes[i];
  Dict own{{"outputs", a.outputs}, {"x", a.x}, {"index", a.index}};
  if (a.taps > 0) own.insert(own.end(), {{"size", a.size}, {"taps", a.taps}});
  if (a.taps > 0 && p.pools()) {
    own.insert(own.end(), {{"stride", a.stride}, {"dilation", a.dilation}, {"pad", a.pad}, {"pad_end", a.pad_end}});
  } else if (a.taps > 0) {
    add_fixed_point(own, "origin", a.origin + (p.kind == "nearest" ? 0 : kTie));
    const double rest = add_fixed_point(own, "step", a.step);
    own.insert(
        own.end(),
        {{"step_rest", rest}, {"squeeze", a.squeeze}, {"first_inside", a.first_inside}, {"end_inside", a.end_inside}});
  }
  for (const auto& [name, value] : own) uniforms.emplace_back(name + std::to_string(i), value);
  return Dict{{"taps", a.taps <= kUnrolledTaps ? a.taps : 0},
              {"crops", !p.pools() && a.taps > 0 && a.end_inside - a.first_inside < a.outputs}};
}

void add_fill(Dict& uniforms, double fill, bool as_integer) {
  const uint64_t bits = as_integer ? static_cast<uint64_t>(static_cast<int64_t>(fill))
                                   : std::bit_cast<uint32_t>(static_cast<float>(fill));
  uniforms.emplace_back("fill", static_cast<uint32_t>(bits));
  uniforms.emplace_back("fill_high", bits >> 32);
}

Value pass_of(Problem p, DType dtype, const std::string& from, const std::string& to, bool indexed) {
  p.merge();
  int64_t taps = 1;
  int64_t turns = 0;
  for (const Axis& axis : p.axes) {
    if (axis.taps == 0) continue;
    taps = std::min(taps * axis.taps, kLongestAxis);
    turns += taps;
  }
  const int64_t team = taps >= kTeamTaps && !indexed ? kTeam : 1;
  if (turns > kMostTurns * team)
    refuse("on WebGPU an output takes at most {} steps over its taps, but this takes {}", kMostTurns * team, turns);
  const Axis& last = p.axes.back();
  const bool fours = last.outputs % 4 == 0 && size_of(dtype) < 8 && !indexed;
  const auto aligned = [&](const Axis& axis) { return &axis == &last ? axis.x == 1 : axis.x % 4 == 0; };
  const bool vectors = fours && last.taps == 0 && std::ranges::all_of(p.axes, aligned);
  const int64_t width = vectors || (fours && taps <= kJointTaps) ? 4 : 1;
  Dict uniforms{{"total", p.each(&Axis::outputs).count() / width}, {"cubic_a", p.cubic_a}};
  add_fill(uniforms, p.fill, p.kind == "nearest" && !is_float(dtype));
  List axes;
  List filtered;
  for (size_t i = 0; i < p.axes.size(); ++i) {
    axes.push_back(add_axis(uniforms, p, i));
    if (p.axes[i].taps > 0) filtered.emplace_back(i);
  }
  List operands{Dict{{"name", "x"}, {"semantic", from}, {"width", vectors ? 4 : 1}},
                Dict{{"name", "y"}, {"semantic", to}, {"width", width}, {"write", true}}};
  if (indexed) operands.emplace_back(Dict{{"name", "indices"}});
  const bool weighs = std::ranges::any_of(p.axes, [](const Axis& axis) { return axis.squeeze < 1; });
  return Dict{{"operands", operands},
              {"uniforms", uniforms},
              {"form", Dict{{"kind", p.kind},
                            {"axes", axes},
                            {"filtered", filtered},
                            {"width", width},
                            {"vectors", vectors},
                            {"team", team},
                            {"indexed", indexed},
                            {"countOutside", p.count_outside},
                            {"divides", p.pools() ? p.kind == "mean" : weighs || !p.count_outside},
                            {"raise", p.kind == "norm" && from == "X" ? p.power : 0},
                            {"root", p.kind == "norm" && to == "Y" ? p.power : 1},
                            {"last", to == "Y"}}}};
}

Value filter_passes(const jinja::Arguments& arguments) {
  Problem p = Problem::from_value(arguments[0]);
  const Layout x = layout_of(input_at(*arguments.scope, 0));
  const bool indexed = arguments.scope->find("present")["Indices"].truthy();
  if (!is_float(x.dtype) && size_of(x.dtype) > 2 && p.kind != "nearest")
    refuse("x is {}, which WebGPU cannot interpolate exactly; use the mode nearest, or the CPU", name_of(x.dtype));
  if (indexed && x.shape.count() >> 32 != 0) refuse("x is {}, too large for Indices on WebGPU", to_string(x.shape));
  std::vector<size_t> filtered;
  double taps = 1;
  for (size_t i = 0; i < p.axes.size(); ++i) {
    if (p.axes[i].taps > 0) filtered.push_back(i);
    taps *= static_cast<double>(std::max<int64_t>(p.axes[i].taps, 1));
  }
  std::array<int64_t, 2> sizes{};
  List passes;
  if (taps <= kJointTaps || indexed) {
    passes.push_back(pass_of(p, x.dtype, "X", "Y", indexed));
  } else {
    const std::array<std::string, 2> names{"ping", "pong"};
    for (size_t turn = 0; turn < filtered.size(); ++turn) {
      Problem one = p;
      for (size_t i = 0; i < p.axes.size(); ++i) {
        if (i != filtered[turn]) one.axes[i] = {p.axes[i].size, p.axes[i].size, p.axes[i].x};
      }
      const bool last = turn + 1 == filtered.size();
      passes.push_back(
          pass_of(one, x.dtype, turn == 0 ? "X" : names[1 - turn % 2], last ? "Y" : names[turn % 2], false));
      const Shape shape = one.each(&Axis::outputs);
      if (!last) sizes[turn % 2] = std::max(sizes[turn % 2], shape.count());
      for (size_t i = 0; i < p.axes.size(); ++i) p.axes[i].x = dense_strides(shape)[i];
      p.axes[filtered[turn]].size = shape[filtered[turn]];
    }
  }
  return Dict{{"passes", passes}, {"ping", sizes[0]}, {"pong", sizes[1]}};
}

const ManifestFunction kFilterPasses("filterPasses", filter_passes);

}  // namespace
}  // namespace kernelry::filter
