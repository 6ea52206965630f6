// einsumSteps(inputs, equation): Einsum as a composition. Each operand is first summed over the labels that only it
// has. Then two at a time are multiplied, by MatMul if they are matrices and else elementwise. Axes keep the order in
// which they lie in memory for as long as they can, so that reshaping them into matrices seldom needs a copy.
#include "core/strided.h"
#include "core/types.h"
#include "einsum/equation.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::einsum {
namespace {

// Of gemm's problem.
constexpr size_t kMaxBatchAxes = kMaxRank - 3;
// The operands among which the next pair is looked for.
constexpr size_t kMaxCandidates = 16;

bool has_label(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

// Those of `labels` that are among `others`, or with `among` false that are not; each once.
std::string picked(std::string_view labels, std::string_view others, bool among = true) {
  std::string result;
  for (const char label : labels) {
    if (has_label(others, label) == among && !has_label(result, label)) result += label;
  }
  return result;
}

// An operand, or a result on the way.
struct Term {
  std::string name;
  std::string axes;    // a label for each
  std::string labels;  // those that count, from the outermost in memory
  bool constant = false;
};

class Contraction {
 public:
  // Operands are cast to `wide` first, if it is not their type.
  Contraction(const List& operands, const Equation& equation, DType wide) : equation_(&equation) {
    const DType dtype = layout_of(operands[0]).dtype;
    for (const Value& operand : operands) {
      const std::string& axes = equation.inputs[terms_.size()];
      std::string order;
      for (const int64_t axis : memory_order(layout_of(operand).strides)) order += axes[axis];
      Term term{operand["role"].as_string(), axes, picked(order, {&Equation::kUnit, 1}, false),
                operand["constant"].truthy()};
      terms_.push_back(wide == dtype ? term : cast(term, wide));
    }
    for (size_t i = 0; i < terms_.size(); ++i) terms_[i] = summed(terms_[i], needed_beside(i, i));
    while (terms_.size() > 1) multiply_a_pair();
    const Term result = wide == dtype ? terms_[0] : cast(terms_[0], dtype);
    add("ai.onnx.Identity", {arranged(result, equation.output)}, {}, "Output");
  }

  List steps;
  int roundings = 0;  // the steps that compute

 private:
  std::string add(const char* op, const List& inputs, const Dict& attrs, std::string output = "") {
    if (output.empty()) output = formatted("step{}", steps.size());
    steps.emplace_back(Dict{{"op", op}, {"inputs", inputs}, {"outputs", List{output}}, {"attrs", attrs}});
    return output;
  }

  std::string arranged(const Term& term, const std::string& axes) {
    return term.axes == axes ? term.name : add("kernelry.Arrange", {term.name}, {{"from", term.axes}, {"to", axes}});
  }

  std::string reshaped(const std::string& name, const Shape& shape) {
    return add("ai.onnx.Reshape", {name}, {{"shape", shape}, {"allowzero", 1}});
  }

  Term cast(const Term& term, DType dtype) {
    return {add("ai.onnx.Cast", {arranged(term, term.labels)}, {{"to", static_cast<int>(dtype)}}), term.labels,
            term.labels};
  }

  double elements(std::string_view labels) const {
    double count = 1;
    for (const char label : labels) count *= static_cast<double>(equation_->size(label));
    return count;
  }

  // The labels of the output, and of all terms but these two.
  std::string needed_beside(size_t first, size_t second) const {
    std::string labels = equation_->output;
    for (size_t i = 0; i < terms_.size(); ++i) {
      if (i != first && i != second) labels += picked(terms_[i].labels, labels, false);
    }
    return labels;
  }

  Term summed(const Term& term, const std::string& needed) {
    const std::string kept = picked(term.labels, needed);
    if (kept == term.labels) return term;
    List axes;
    for (const char label : picked(term.labels, needed, false)) axes.emplace_back(term.labels.find(label));
    ++roundings;
    return {add("ai.onnx.ReduceSum", {arranged(term, term.labels)}, {{"axes", axes}, {"keepdims", 0}}), kept, kept};
  }

  // The one that frees the most memory, and among equals the one with the least work.
  std::pair<size_t, size_t> best_pair() const {
    std::pair<size_t, size_t> best{0, 1};
    std::optional<std::tuple<bool, double, double>> least;
    for (size_t j = 1; j < std::min(terms_.size(), kMaxCandidates); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const std::string& a = terms_[i].labels;
        const std::string& b = terms_[j].labels;
        const std::string all = a + picked(b, a, false);
        const std::string kept = picked(all, needed_beside(i, j));
        const std::tuple cost(kept.size() > kMaxRank, elements(kept) - elements(a) - elements(b), elements(all));
        if (least && *least <= cost) continue;
        least = cost;
        best = {i, j};
      }
    }
    return best;
  }

  void multiply_a_pair() {
    const auto [first, second] = best_pair();
    const std::string needed = needed_beside(first, second);
    const Term& a = terms_[first];
    const Term& b = terms_[second];
    const bool sums = !picked(picked(a.labels, b.labels), needed, false).empty();
    const bool dots = picked(a.labels, b.labels) == a.labels && a.labels.size() == b.labels.size();
    // A constant is packed once if it is the second factor. Else that is the one with the output's last axis.
    const bool swaps =
        a.constant != b.constant
            ? a.constant
            : !equation_->output.empty() && has_label(picked(a.labels, b.labels, false), equation_->output.back());
    ++roundings;
    terms_[first] =
        !sums || dots ? summed(elementwise(a, b, sums), needed) : product(swaps ? b : a, swaps ? a : b, needed);
    terms_.erase(terms_.begin() + static_cast<int64_t>(second));
  }

  Term elementwise(const Term& a, const Term& b, bool sums) {
    const std::string all = a.labels + picked(b.labels, a.labels, false);
    const std::string axes = sums ? all : picked(equation_->output + all, all);
    equation_->shape(axes);
    return {add("ai.onnx.Mul", {arranged(a, axes), arranged(b, axes)}, {}), axes, axes};
  }

  Term product(const Term& a, const Term& b, const std::string& needed) {
    const std::string shared =
        elements(a.labels) >= elements(b.labels) ? picked(a.labels, b.labels) : picked(b.labels, a.labels);
    const std::string batch = picked(needed, shared);
    const std::string inner = picked(shared, needed, false);
    const std::string rows = picked(a.labels, shared, false);
    const std::string columns = picked(b.labels, shared, false);
    const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
      Shape shape = equation_->shape(batch);
      if (shape.rank() > kMaxBatchAxes) shape = {shape.count()};
      return reshaped(arranged(term, batch + down + across),
                      joined(shape, {equation_->shape(down).count(), equation_->shape(across).count()}));
    };
    const std::string axes = batch + rows + columns;
    const std::string result = add("ai.onnx.MatMul", {matrices(a, rows, inner), matrices(b, inner, columns)}, {});
    return {reshaped(result, equation_->shape(axes)), axes, axes};
  }

  const Equation* equation_;
  std::vector<Term> terms_;
};

Value einsum_steps(const jinja::Arguments& arguments) {
  const List& operands = arguments[0].as_list();
  const Equation equation(operands, arguments[1].as_string());
  const DType dtype = layout_of(operands[0]).dtype;
  const Contraction plain(operands, equation, dtype);
  // 16-bit reals are rounded only once, and MatMul and ReduceSum take no narrow integers.
  if (size_of(dtype) >= 4 || plain.roundings <= (is_float(dtype) ? 1 : 0)) return plain.steps;
  return Contraction(operands, equation, is_float(dtype) ? DType::float32 : DType::int32).steps;
}

const ManifestFunction kEinsumSteps("einsumSteps", einsum_steps);

}  // namespace
}  // namespace kernelry::einsum
