// poolProblem(kind, x, attrs, indexed): MaxPool, AveragePool and LpPool.
#include <cmath>

#include "core/json.h"
#include "core/strided.h"
#include "filter/problem.h"
#include "package/bind.h"
#include "package/functions.h"
#include "window/geometry.h"

namespace kernelry::filter {
namespace {

Value pool_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[1]);
  const Value& attrs = a[2];
  const window::Geometry geometry(x, attrs["kernel_shape"].as_shape(), attrs);
  Problem p{a[0].as_string(), {}, merged(1, attrs["p"]).as_int(), attrs["count_include_pad"].truthy()};
  if (p.power < 1 || p.power > kLongestAxis) refuse("p is {}, but must be 1 to {}", p.power, kLongestAxis);
  if (p.kind == "max") p.fill = -HUGE_VAL;

  Shape order;
  for (size_t i = 0; i < x.shape.rank(); ++i) order.push_back(static_cast<int64_t>(i));
  Shape index_order = order;
  if (attrs["storage_order"].truthy()) std::reverse(&index_order[2], &index_order.back() + 1);
  const Strides index = a[3].truthy() ? strides_in_order(x.shape, index_order) : Strides::filled(order.rank(), 0);
  for (size_t i = 0; i < x.shape.rank(); ++i) {
    Axis& axis = p.axes.emplace_back(Axis{x.shape[i], x.shape[i], x.strides[i], index[i]});
    if (i < 2) continue;
    const window::Axis& w = geometry.axes[i - 2];
    const bool padded = w.pad > 0 || w.pad_end > 0;
    if (w.taps == 1 && w.stride == 1 && !padded) continue;
    axis = {w.size, w.outputs, w.step, index[i], w.taps, w.stride, w.dilation, w.pad, w.pad_end};
    // Is what ceil_mode adds padding? PyTorch and the models from it say no. ONNX's tests say yes, but only with
    // dilations, which PyTorch lacks.
    if (w.dilation > 1) axis.pad_end += w.stride;
  }
  if (a.scope->find("anyOrder").truthy() && x.strides[1] == 1) std::rotate(&order[1], &order[2], &order.back() + 1);
  return lowered(p, order);
}

const ManifestFunction kPoolProblem("poolProblem", pool_problem);

}  // namespace
}  // namespace kernelry::filter
