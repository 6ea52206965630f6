#include "attention/problem.h"

#include "core/strided.h"
#include "core/text.h"
#include "gemm/matmul.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::attention {
namespace {

// A row of q is one run of k for the CPU's microkernel, and more keys would loop too long in a shader.
constexpr int64_t kMaxHeadSize = 256;
constexpr int64_t kMaxKeys = 1 << 18;

// The heads of one query side by side, which is how the next product wants them.
Strides queries_first(const Shape& shape) {
  Shape order;
  for (size_t axis = 0; axis < shape.rank(); ++axis) order.push_back(static_cast<int64_t>(axis));
  if (shape.rank() > 3) std::swap(order[shape.rank() - 3], order[shape.rank() - 2]);
  return strides_in_order(shape, order);
}

Value attention_problem(const jinja::Arguments& arguments) {
  const Value& tensors = arguments[0];
  const Layout q = layout_of(tensors["q"]);
  const Layout k = layout_of(tensors["kT"]);
  const Layout v = layout_of(tensors["v"]);
  const auto wrong = [&](std::string_view why) {
    refuse("q is {}, kT is {} and v is {}, but {}", to_string(q.shape), to_string(k.shape), to_string(v.shape), why);
  };
  if (std::min({q.shape.rank(), k.shape.rank(), v.shape.rank()}) < 2) wrong("each must have rank 2 or more");
  gemm::Product first{q, k};
  const Shape scores = first.shape().value_or(Shape());
  if (scores.rank() == 0) wrong("q and kT must multiply");
  const Shape output = gemm::Product{{q.dtype, scores}, v}.shape().value_or(Shape());
  const size_t last = scores.rank() - 1;
  if (output.rank() != scores.rank() || axes_of(output, 0, last) != axes_of(scores, 0, last))
    wrong("v must have a row for each key, and no larger batch");
  if (q.shape.back() < 1 || q.shape.back() > kMaxHeadSize || scores.back() < 1 || scores.back() > kMaxKeys) {
    wrong(formatted("a head's size must be 1 to {}, and the keys 1 to {}", kMaxHeadSize, kMaxKeys));
  }
  if (tensors["mask"].is_defined()) {
    first.c = layout_of(tensors["mask"]);
    if (broadcast_shapes(first.c->shape, scores) != scores) {
      refuse("mask is {}, which does not broadcast to the scores' shape {}", to_string(first.c->shape),
             to_string(scores));
    }
  }
  const Layout y(q.dtype, output,
                 arguments.scope->find("anyOrder").truthy() ? queries_first(output) : dense_strides(output));
  // Strides that no two axes merge along keep both batches whole, and so alike.
  Strides apart = scores;
  for (size_t axis = 0; axis <= last; ++axis) apart[axis] = 1;
  gemm::Problem product = first.lowered({q.dtype, scores, apart}, false);
  product.alpha = arguments[1]["scale"].as_real();
  return Dict{{"scores", product.to_value()},
              {"mix", gemm::Product{{q.dtype, scores, apart}, v}.lowered(y, false).to_value()},
              {"zeroUndefined", arguments[1]["zero_undefined"]},
              {"outputShape", output},
              {"outputStrides", y.strides}};
}

const ManifestFunction kAttentionProblem("attentionProblem", attention_problem);

}  // namespace

Problem Problem::from_value(const Value& value) {
  return {gemm::Problem::from_value(value["scores"]), gemm::Problem::from_value(value["mix"]),
          value["zeroUndefined"].truthy()};
}

}  // namespace kernelry::attention
