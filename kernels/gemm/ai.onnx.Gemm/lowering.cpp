// gemmProblem(tensors, attrs, args, [activation]): checks a call of Gemm and lowers it to the family's problem.
#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "gemm/matmul.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

// A' or B', the matrix as it is multiplied.
struct Factor {
  Shape given;  // as the caller sees it
  Shape shape;
  Strides strides;
  bool packed = false;  // given flat
  bool transposed = false;
};

void transpose(Factor& factor) {
  std::swap(factor.shape[0], factor.shape[1]);
  std::swap(factor.strides[0], factor.strides[1]);
}

// A flat operand holds `rows` rows of inFeatures. The sizes fix its layout, so transA and transB do not apply.
Factor factor_of(const Value& tensor, const Value& transposed, const Value& args, const std::string& rows) {
  const Layout layout = layout_of(tensor);
  const std::string& key = tensor["key"].as_string();
  const std::string shape = to_string(layout.shape);
  if (layout.shape.rank() == 2) {
    Factor factor{layout.shape, layout.shape, layout.strides, false, transposed.truthy()};
    if (factor.transposed) transpose(factor);
    return factor;
  }
  if (layout.shape.rank() != 1) refuse("{} is {}, but must have rank 2", key, shape);
  if (!args[rows].is_defined() || !args["inFeatures"].is_defined()) {
    refuse("{} is {}, but must have rank 2, or come with the scalars {} and inFeatures", key, shape, rows);
  }
  const Shape sizes{args[rows].as_int(), args["inFeatures"].as_int()};
  if (static_cast<uint64_t>(sizes[0]) * static_cast<uint64_t>(sizes[1]) != static_cast<uint64_t>(layout.shape[0])) {
    refuse("{} is {}, but {} = {} and inFeatures = {} do not multiply to that", key, shape, rows, sizes[0], sizes[1]);
  }
  Factor factor{layout.shape, sizes, {sizes[1] * layout.strides[0], layout.strides[0]}, true};
  if (rows == "outFeatures") transpose(factor);
  return factor;
}

// What is wrong with these operands; empty if nothing is.
std::string fault_of(const Factor& a, const Factor& b, const Value& c, const Value& args) {
  const std::string both = formatted("a is {}{} and b is {}{}", to_string(a.given), a.transposed ? " with transA" : "",
                                     to_string(b.given), b.transposed ? " with transB" : "");
  if (a.shape[1] != b.shape[0])
    return formatted("{}, so their inner sizes {} and {} differ", both, a.shape[1], b.shape[0]);
  for (const auto& [name, size] : Dict{{"M", a.shape[0]}, {"inFeatures", a.shape[1]}, {"outFeatures", b.shape[1]}}) {
    if (args[name].is_defined() && args[name] != size) {
      return formatted("{} is {}, but {}, which makes it {}", name, args[name].as_int(), both, size.as_int());
    }
  }
  const Shape output{a.shape[0], b.shape[1]};
  if (c.is_defined() && broadcast_shapes(c["shape"].as_shape(), output) != output) {
    return formatted("bias is {}, which does not broadcast to the output's shape {}", to_json(c["shape"]),
                     to_string(output));
  }
  return "";
}

// A transpose that would make the whole call right.
std::string hint_for(const Factor& a, const Factor& b, const Value& c, const Value& args) {
  const auto flipped = [](Factor factor) {
    transpose(factor);
    return factor;
  };
  if (a.shape[1] == b.shape[0]) return "";
  if (!b.packed && fault_of(a, flipped(b), c, args).empty())
    return formatted("; did you mean transB={:d}?", !b.transposed);
  if (!a.packed && fault_of(flipped(a), b, c, args).empty())
    return formatted("; did you mean transA={:d}?", !a.transposed);
  return "";
}

Value gemm_problem(const jinja::Arguments& arguments) {
  const Value& tensors = arguments[0];
  const Value& attrs = arguments[1];
  const Value& args = arguments[2];
  const Factor a = factor_of(tensors["A"], attrs["transA"], args, "M");
  const Factor b = factor_of(tensors["B"], attrs["transB"], args, "outFeatures");
  const Value& c = tensors["C"];
  if (const std::string fault = fault_of(a, b, c, args); !fault.empty()) refuse("{}{}", fault, hint_for(a, b, c, args));

  const DType dtype = dtype_named(tensors["A"]["dtype"].as_string());
  const Product product{{dtype, a.shape, a.strides},
                        {dtype, b.shape, b.strides},
                        c.is_defined() ? std::optional(layout_of(c)) : std::nullopt};
  Problem problem = product.lowered({dtype, {a.shape[0], b.shape[1]}}, false);
  problem.scale(attrs["alpha"].as_real(), attrs["beta"].as_real());
  problem.activation = activation_from(arguments.get(3, "activation"));
  if (problem.activation && !is_float(dtype)) refuse("a is {}, but an activation needs reals", name_of(dtype));
  return merged(problem.to_value(), Dict{{"outputShape", Shape{problem.m, problem.n}}});
}

const ManifestFunction kGemmProblem("gemmProblem", gemm_problem);

}  // namespace
}  // namespace kernelry::gemm
