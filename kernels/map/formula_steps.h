// Builds a formula from typed operations, which it lowers to the few primitives that the back ends have.
#pragma once

#include "map/formula.h"

namespace kernelry::map {

// `natural` is uint64, the one integer type whose values do not fit an int64.
enum class Kind : uint8_t { integer, natural, real };

struct Term {
  enum class From : uint8_t { input, constant, step };
  From from;
  size_t index;
  Kind kind;
  bool truth = false;  // known to be 0 or 1
};

// A primitive's name without the "_int" or "_uint" of its forms for integers.
std::string_view stem_of(std::string_view op);

// The template with the primitive's WGSL; empty for those that every shader has.
std::string_view group_of(std::string_view op);

inline bool uses(const Formula& formula, std::string_view op) {
  return std::ranges::count(formula.steps, op, &Step::op) > 0;
}

class Steps {
 public:
  explicit Steps(size_t tensors) : tensors_(tensors) { formula_.inputs = tensors; }

  static Term tensor(size_t index, DType dtype);
  Term counter(std::optional<int64_t> axis);
  // Of a stream of random numbers. Without a seed it differs from run to run.
  Term key(const Value& seed, int64_t stream);
  Term constant(const Value& number);

  // + - * / == != < <= > >= and or
  Term binary(std::string_view op, Term a, Term b);
  Term negation(Term a) { return binary("==", a, constant(0)); }
  Term call(const std::string& function, const std::vector<Term>& arguments);

  Formula finish(Term result, DType output);

 private:
  Term step(const std::string& op, const std::vector<Term>& arguments, Kind kind, bool truth = false);
  Term as(Kind kind, Term a);
  Term truth(Term a) { return a.truth ? a : negation(negation(a)); }
  Term where(Term condition, Term yes, Term no);
  Term compare(std::string_view op, Term a, Term b);
  std::optional<Term> call_on_integers(const std::string& function, Term a, Term b);

  size_t tensors_;
  Formula formula_;
  std::vector<std::vector<Term>> arguments_;  // of each step; they are numbered when all registers are known
};

}  // namespace kernelry::map
