// matmulProblem(tensors, attrs): MatMul, and with more inputs and attributes its fused forms, with the "outputShape".
#include "gemm/matmul.h"

#include <utility>

#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

Shape batch_of(const Shape& shape) { return axes_of(shape, 0, shape.rank() - 2); }

// A vector is a matrix of one row, or with `column` of one column. With `batch_inside` the rows' axis is the first.
Layout matrix_of(const Value& tensor, bool column, bool transposed, bool batch_inside) {
  Layout layout = layout_of(tensor);
  const size_t rank = layout.shape.rank();
  if (rank == 0) refuse("{} is a scalar, but must have an axis", tensor["key"].as_string());
  if (batch_inside) {
    if (rank < 3)
      refuse("{} is {}, which has no batch to transpose", tensor["key"].as_string(), to_string(layout.shape));
    for (Shape* numbers : {&layout.shape, &layout.strides})
      *numbers = joined(axes_of(*numbers, 1, rank - 1), {(*numbers)[0], numbers->back()});
  }
  if (rank == 1) layout = {layout.dtype, {1, layout.shape[0]}, {0, layout.strides[0]}};
  if (rank == 1 ? column : transposed) {
    for (Shape* numbers : {&layout.shape, &layout.strides}) std::swap((*numbers)[numbers->rank() - 2], numbers->back());
  }
  return layout;
}

Value matmul_problem(const jinja::Arguments& arguments) {
  const Value& a = arguments[0]["A"];
  const Value& b = arguments[0]["B"];
  const Value& attrs = arguments[1];
  Product product{matrix_of(a, false, attrs["transA"].truthy(), attrs["transBatchA"].truthy()),
                  matrix_of(b, true, attrs["transB"].truthy(), attrs["transBatchB"].truthy())};
  const std::optional<Shape> shape = product.shape();
  if (!shape) {
    const int64_t inner = product.b.shape[product.b.shape.rank() - 2];
    refuse("{} is {} and {} is {}, so their {}", a["key"].as_string(), to_json(a["shape"]), b["key"].as_string(),
           to_json(b["shape"]),
           inner == product.a.shape.back() ? "batches do not broadcast"
                                           : formatted("inner sizes {} and {} differ", product.a.shape.back(), inner));
  }
  // The axes that vectors were given are not in the result.
  const bool has_rows = a["shape"].as_list().size() > 1;
  const bool has_columns = b["shape"].as_list().size() > 1;
  Shape output = batch_of(*shape);
  if (has_rows) output.push_back((*shape)[shape->rank() - 2]);
  if (has_columns) output.push_back(shape->back());
  for (const auto& [key, addend] : {std::pair("bias", &product.c), {"residual", &product.r}}) {
    if (!arguments[0][key].is_defined()) continue;
    const Layout own = layout_of(arguments[0][key]);
    if (broadcast_shapes(own.shape, output) != output) {
      refuse("{} is {}, which does not broadcast to the output's shape {}", key, to_string(own.shape),
             to_string(output));
    }
    const Strides strides = broadcast_strides(own.shape, own.strides, output);
    const size_t batch = shape->rank() - 2;
    *addend = {own.dtype, *shape,
               joined(axes_of(strides, 0, batch), {has_rows ? strides[batch] : 0, has_columns ? strides.back() : 0})};
  }
  Problem problem = product.lowered({product.a.dtype, *shape}, true);
  problem.scale(merged(1.0, attrs["alpha"]).as_real(), merged(1.0, attrs["beta"]).as_real());
  problem.activation = activation_from(attrs["activation"]);
  return merged(problem.to_value(), Dict{{"outputShape", output}});
}

const ManifestFunction kMatmulProblem("matmulProblem", matmul_problem);

}  // namespace

std::optional<Shape> Product::shape() const {
  const std::optional<Shape> batch = broadcast_shapes(batch_of(a.shape), batch_of(b.shape));
  if (!batch || a.shape.back() != b.shape[b.shape.rank() - 2]) return std::nullopt;
  return joined(*batch, {a.shape[a.shape.rank() - 2], b.shape.back()});
}

Problem Product::lowered(const Layout& y, bool fold) const {
  const size_t last = y.shape.rank() - 1;
  const auto spread = [&](const std::optional<Layout>& layout) {
    return layout ? broadcast_strides(layout->shape, layout->strides, y.shape) : Strides::filled(last + 1, 0);
  };
  // Of a, b, c, r and y along their last two axes, and then along the batch and the rows.
  const std::array<Strides, 5> whole{spread(a), spread(b), spread(c), spread(r), y.strides};
  std::array<Strides, 5> outer;
  for (size_t i = 0; i < outer.size(); ++i) outer.at(i) = axes_of(whole.at(i), 0, last);
  outer[1].back() = 0;
  Shape sizes = axes_of(y.shape, 0, last);

  Problem p;
  std::array<int64_t, 5> rows{};
  const auto take_rows = [&] {
    p.m = std::exchange(sizes.back(), 1);
    for (size_t i = 0; i < outer.size(); ++i) rows.at(i) = p.m > 1 ? outer.at(i).back() : 0;
  };
  p.m = 1;
  if (!fold) take_rows();
  merge_axes(sizes, outer);
  if (fold && outer[1].back() == 0) take_rows();
  p.dtype = y.dtype;
  p.n = y.shape.back();
  p.k = a.shape.back();
  p.a = {rows[0], 0, a.strides.back()};
  p.b = {0, whole[1][last], b.strides[b.shape.rank() - 2]};
  p.c = {rows[2], whole[2][last], 0};
  p.r = {rows[3], whole[3][last], 0};
  p.y = {rows[4], p.n > 1 ? whole[4][last] : 1, 0};
  p.has_c = c.has_value();
  p.has_r = r.has_value();
  p.add_batch(sizes, outer);
  return p;
}

}  // namespace kernelry::gemm
