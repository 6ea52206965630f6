// reducePasses(problem): the passes of reduce.wgsl.jinja, and the words of their "partials". Where the outputs alone
// would not fill a GPU, the terms are cut into parts, which a second pass merges.
#include "core/arithmetic.h"
#include "core/types.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"
#include "reduce/problem.h"

namespace kernelry::reduce {
namespace {

constexpr int64_t kThreads = 256;
// With four vectors in flight for each, so many invocations saturate the memory of a big GPU.
constexpr int64_t kBusyThreads = 1 << 17;
// The loads of one invocation: enough to hide its start, and few enough for float32.
constexpr int64_t kFewLoads = 16;
constexpr int64_t kMostLoads = 256;
constexpr int64_t kPartialWords = 4;

// How a pass deals its work to invocations. With vectors, the contiguous axis counts them and not elements.
struct Dealing {
  Dealing(const Problem& p, int64_t widest, bool may_cut) : kept(p.kept), summed(p.summed), across(p.across()) {
    for (int64_t wanted = widest; wanted >= 4 && width == 1; wanted /= 2) use_vectors(wanted);
    const int64_t units = kept.shape.count();
    const int64_t loads = summed.shape.count();
    const int64_t busy = kBusyThreads * (width == 1 ? 2 : 1);
    // Across the memory, 32 neighbours read side by side.
    const int64_t most = across ? kThreads / ceil_power(std::min<int64_t>(units, 32)) : kThreads;
    // A second pass is so short that it only waits for memory, and should do that once.
    const int64_t to_fill = std::min(ceil_div(busy, units), may_cut ? loads / 2 : loads);
    // Along it, a few do even for a short row.
    const int64_t least = across ? ceil_div(loads, 4 * kFewLoads)
                                 : std::max(ceil_div(loads, kFewLoads / 2), std::min<int64_t>(loads / 4, 8));
    slices = ceil_power(std::min(most, std::max(least, to_fill)));
    if (!may_cut || loads <= slices * 2 * kFewLoads) return;
    parts = std::min(ceil_div(busy, units * slices), loads / (slices * kFewLoads));
    parts = std::max(parts, ceil_div(loads, slices * kMostLoads));
  }

  void use_vectors(int64_t wanted) {
    Axes& inner = across ? kept : summed;
    const size_t last = inner.shape.rank() - 1;
    if (inner.strides[last] != 1 || inner.shape[last] % wanted != 0) return;
    for (const Axes* axes : {&kept, &summed}) {
      for (size_t axis = 0; axis < axes->shape.rank(); ++axis) {
        if (axes->shape[axis] > 1 && axes->strides[axis] % wanted != 0 && (axes != &inner || axis != last)) return;
      }
    }
    width = wanted;
    inner.shape[last] /= width;
    inner.strides[last] = width;
  }

  Axes kept;
  Axes summed;
  bool across;
  int64_t width = 1;
  int64_t slices = 1;  // the invocations that share an output
  int64_t parts = 1;
};

Value operand(const char* name, const Value& semantic, int64_t width, bool write) {
  return Dict{{"name", name}, {"semantic", semantic}, {"width", width}, {"write", write}};
}

// The first pass reads `x`, and the last one writes the outputs; `x` is undefined for the second.
Value pass_of(const Problem& whole, const Dealing& how, const Value& x, bool last, const List& outputs) {
  const int64_t loads = how.summed.shape.count();
  const int64_t groups = ceil_div(how.kept.shape.count(), kThreads / how.slices);
  const int64_t terms = whole.summed.shape.count();
  const bool halves = x.is_defined() && x["dtype"] == "float16";
  // The loads in flight. Those of float16 are shorter, and exponentials keep an invocation from asking for more.
  const bool narrow = halves && how.width < 8 && loads >= kFewLoads * how.slices * how.parts;
  const int64_t together = narrow ? (whole.fold == Fold::exponentials ? 16 : 8) : 4;
  Dict uniforms{{"units", how.kept.shape.count()},
                {"loads", loads},
                {"part_loads", round_up(ceil_div(loads, how.parts), how.slices)},
                {"slices", how.slices},
                {"groups", groups},
                {"parts", how.parts},
                {"terms", terms},
                {"scale", 1 / static_cast<double>(terms)},
                {"power", whole.power},
                {"epsilon", whole.epsilon}};
  add_walk(uniforms, "kept", how.kept.shape, how.kept.strides, how.width);
  add_walk(uniforms, "summed", how.summed.shape, how.summed.strides, how.width);
  List operands{
      x.is_defined() ? operand("x", x["role"], how.width, false) : operand("x", "partials", kPartialWords, false),
      last ? operand("y", outputs.at(0)["role"], 1, true) : operand("y", "partials", kPartialWords, true)};
  const bool centres = last && outputs.size() > 1 && outputs[1]["shape"].as_shape().count() > 0;
  if (centres) operands.push_back(operand("centres", outputs[1]["role"], 1, true));
  if (last) add_walk(uniforms, "place", whole.kept.shape, whole.places);
  return Dict{{"operands", operands},
              {"uniforms", uniforms},
              {"workgroups", groups * how.parts},
              {"form", Dict{{"threads", kThreads},
                            {"together", together},
                            {"width", how.width},
                            {"across", how.across},
                            {"first", x.is_defined()},
                            {"last", last},
                            {"centres", centres},
                            {"kept", how.kept.shape.rank()},
                            {"summed", how.summed.shape.rank()},
                            {"places", last ? whole.kept.shape.rank() : 0}}}};
}

Value reduce_passes(const jinja::Arguments& arguments) {
  constexpr int64_t kMaxTerms = int64_t{1} << 31;
  const Problem whole = Problem::from_value(arguments[0]);
  const int64_t terms = whole.summed.shape.count();
  if (terms > kMaxTerms) refuse("on WebGPU an output has at most {} terms, but these have {}", kMaxTerms, terms);
  const Value x = arguments.scope->find("inputs").as_list().at(0);
  const List outputs = arguments.scope->find("outputs").as_list();
  Problem p = whole;
  const int64_t spread = p.keep_short_runs();
  const DType stored = stored_dtype(dtype_named(x["dtype"].as_string()), arguments.scope->find("device"));
  // Across the memory, the sums of eight outputs cost more than the wider loads gain.
  const bool eights = stored == DType::float16 && !p.across();
  const Dealing first(p, eights ? 8 : (size_of(stored) < 8 ? 4 : 1), true);
  const int64_t parts = first.parts * spread;
  if (parts == 1) return Dict{{"passes", List{pass_of(whole, first, x, true, outputs)}}, {"partials", 0}};
  const int64_t count = whole.kept.shape.count();
  p.kept = {{count}, {parts}};
  p.summed = {{parts}, {1}};
  const Dealing second(p, 1, false);
  return Dict{{"passes", List{pass_of(whole, first, x, false, outputs), pass_of(whole, second, {}, true, outputs)}},
              {"partials", count * parts * kPartialWords}};
}

const ManifestFunction kReducePasses("reducePasses", reduce_passes);

}  // namespace
}  // namespace kernelry::reduce
