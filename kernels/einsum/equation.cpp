// einsumShape(inputs, equation): checks a call of Einsum, and gives the output's shape.
#include "einsum/equation.h"

#include "core/text.h"
#include "package/functions.h"

namespace kernelry::einsum {
namespace {

constexpr std::string_view kEllipsis = "...";
// An ellipsis takes the last few, so that shorter ones broadcast as in NumPy.
constexpr std::string_view kEllipsisLabels = "01234567";

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// The labels of a term whose ellipsis, if it has one, stands for that many axes.
std::string labels_of(std::string_view term, size_t hidden) {
  std::string labels(term);
  const size_t place = labels.find(kEllipsis);
  if (place != std::string::npos) labels.erase(place, kEllipsis.size());
  if (!std::ranges::all_of(labels, is_letter)) refuse("the term '{}' must be letters, with at most one ellipsis", term);
  if (place != std::string::npos) labels.insert(place, kEllipsisLabels.substr(kEllipsisLabels.size() - hidden));
  return labels;
}

std::vector<std::string_view> terms_of(std::string_view text) {
  std::vector<std::string_view> terms;
  for (size_t start = 0; start <= text.size(); start += terms.back().size() + 1)
    terms.push_back(text.substr(start, text.find(',', start) - start));
  return terms;
}

std::string implicit_output(std::string_view left) {
  std::string output(kEllipsis);
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (is_letter(letter) && std::ranges::count(left, letter) == 1) output += letter;
  }
  return output;
}

const ManifestFunction kEinsumShape("einsumShape", [](const jinja::Arguments& arguments) {
  const Equation equation(arguments[0].as_list(), arguments[1].as_string());
  return equation.shape(equation.output);
});

}  // namespace

Equation::Equation(const List& operands, const std::string& text) {
  std::string compact = text;
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string_view left = std::string_view(compact).substr(0, arrow);
  const std::vector<std::string_view> terms = terms_of(left);
  if (terms.size() != operands.size())
    refuse("the equation '{}' has {} term(s), but there are {} operand(s)", text, terms.size(), operands.size());

  sizes.fill(1);
  size_t most_hidden = 0;
  for (const std::string_view term : terms) {
    const Value& operand = operands[inputs.size()];
    const Shape given = operand["shape"].as_shape();
    const std::string seen = formatted("{} is {}", operand["key"].as_string(), to_string(given));
    const size_t hidden = given.rank() - std::min(labels_of(term, 0).size(), given.rank());
    const std::string labels = labels_of(term, hidden);
    if (labels.size() != given.rank()) refuse("{}, but its term is '{}'", seen, term);
    most_hidden = std::max(most_hidden, hidden);
    inputs.push_back(labels);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      int64_t& known = sizes.at(static_cast<size_t>(labels[axis]));
      if (given[axis] != given[labels.find(labels[axis])]) refuse("{}, so '{}' has no diagonal", seen, term);
      if (given[axis] == 1) {
        inputs.back()[axis] = kUnit;
      } else if (known == 1 || known == given[axis]) {
        known = given[axis];
      } else {
        refuse("{} as '{}', but an earlier operand gives its axis {} the size {}", seen, term, axis, known);
      }
    }
  }

  output = labels_of(arrow == std::string::npos ? implicit_output(left) : compact.substr(arrow + 2), most_hidden);
  for (const char label : output) {
    if (is_letter(label) && (left.find(label) == std::string::npos || std::ranges::count(output, label) > 1))
      refuse("in the equation '{}', the output's {} must come once there, and in an operand's term", text, label);
  }
}

Shape Equation::shape(std::string_view labels) const {
  if (labels.size() > kMaxRank)
    refuse("the equation needs a tensor of rank {}, but the most is {}", labels.size(), kMaxRank);
  Shape result;
  for (const char label : labels) result.push_back(size(label));
  return result;
}

}  // namespace kernelry::einsum
