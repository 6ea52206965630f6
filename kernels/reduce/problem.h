// The reduce family's problem: each output folds the terms x[kept i, summed j] into a total, which is then finished.
#pragma once

#include <vector>

#include "kernelry/value.h"

namespace kernelry::reduce {

// Some axes of x, in the order in which they lie, and merged where they can be.
struct Axes {
  Shape shape;
  Strides strides;
};

// Two folds also find a centre c, which is the second output if there is one. That of `exponentials` is the largest
// term, and its total is Σ exp(x - c) - 1, so that a small logarithm keeps its digits. That of `moments` is the mean,
// and its total is Σ (x - c)².
enum class Fold : uint8_t { sum, product, max, min, exponentials, moments, search };

// What may be done to a total. `root` undoes the problem's power, or the moments' square.
enum class Finish : uint8_t { mean, add_epsilon, root, log, log1p, add_one, add_centre, invert, invert_nonzero };

struct Problem {
  Axes kept;
  Axes summed;
  Strides places;  // of the kept axes in the output
  Fold fold = Fold::sum;
  int64_t power = 0;  // if it is not 0, a sum's terms are |x| to this power
  std::vector<Finish> finish;
  double epsilon = 0;

  // Whether neighbouring outputs read neighbouring elements.
  bool across() const { return kept.strides.back() == 1 && kept.shape.back() > 1; }
  bool centred() const { return fold == Fold::exponentials || fold == Fold::moments; }

  // Terms that lie in many short runs, as those of a group of channels do in a channels-last image, are best folded
  // across the memory. This keeps the runs' axis if that is so, and returns how many neighbouring outputs each of the
  // former ones has become. `places` is not updated.
  int64_t keep_short_runs();

  // From the result of the manifest function reduceProblem().
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::reduce
