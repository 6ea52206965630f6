// normalizeProblem(kind, x, axes, view=, epsilon=, activation=, skip=, bias=, scale=, shift=, gate=, mean=, inverse=,
// sum=) normalizes a list of axes, or all from one on, of x in the shape `view`. That may split axes, and join those of
// a dense x. skip to gate are keys of inputs, which may be absent, or a key and the shape to take it in. The last three
// are numbers of outputs, or false. The result also has the "statisticsShape", and whether the
// kernels that take a row at a time are the best way, as "inRows"; a GPU may then take them "inFours" or "inParts".
#include "normalize/problem.h"

#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::normalize {
namespace {

// In the order of their enum.
constexpr std::array kKinds{"softmax", "log_softmax", "hardmax", "layer", "deviation", "rms", "l1", "l2"};

Layout viewed(const Value& tensor, const Value& view) {
  const Layout own = layout_of(tensor);
  if (!view.is_defined()) return own;
  Layout layout(own.dtype, view.as_shape());
  if (layout.shape.count() != own.shape.count())
    refuse("{} is {}, but must have {} elements", tensor["key"].as_string(), to_string(own.shape),
           layout.shape.count());
  if (own.is_dense()) return layout;
  size_t source = own.shape.rank();
  int64_t left = 1;  // of the source's size
  for (size_t axis = layout.shape.rank(); axis-- > 0;) {
    if (layout.shape[axis] == 1) continue;
    while (left == 1) left = own.shape[--source];
    if (left % layout.shape[axis] != 0) fail("only a dense tensor's axes can be joined");
    layout.strides[axis] = own.strides[source] * (own.shape[source] / left);
    left /= layout.shape[axis];
  }
  return layout;
}

// For a result that lies as x does, which has no gaps.
Strides strides_like(const Layout& x) { return x.is_dense() ? dense_strides(x.shape) : x.strides; }

// The axes of x that are longer than 1, as they lie.
struct Order {
  Order(const Layout& x, const Shape& axes) : shape(x.shape) {
    for (const int64_t axis : memory_order(x.is_dense() ? Strides::filled(shape.rank(), 1) : x.strides)) {
      if (shape[axis] == 1) continue;
      const bool normalized = std::ranges::count(axes, axis) > 0;
      (normalized ? columns : rows).push_back(axis);
      together = together && !(normalized && step != 1);
      if (!normalized && columns.rank() > 0) step *= shape[axis];
    }
  }

  Shape shape;
  Shape rows;
  Shape columns;
  int64_t step = 1;
  bool together = true;  // whether no other axis lies between the normalized ones
};

Value broadcast_value(const Value& given, const jinja::Scope& scope, const Value& x, const Order& order) {
  const bool reshaped = given.is(Value::Kind::list);
  const Value tensor = scope.find("tensors")[(reshaped ? given.as_list().at(0) : given).as_string()];
  if (!tensor.is_defined()) return {};
  const Layout own = viewed(tensor, reshaped ? given.as_list().at(1) : Value());
  if (broadcast_shapes(own.shape, order.shape) != order.shape) {
    refuse("{} is {}, which does not broadcast to the shape {} of {}", tensor["key"].as_string(), to_string(own.shape),
           to_string(order.shape), x["key"].as_string());
  }
  const Strides strides = broadcast_strides(own.shape, own.strides, order.shape);
  List walks;
  for (const Shape& axes : {order.rows, order.columns}) {
    Shape sizes = permuted(order.shape, axes);
    Strides steps = permuted(strides, axes);
    merge_axes(sizes, {&steps, 1});
    walks.insert(walks.end(), {sizes, steps});
  }
  return Dict{{"port", tensor["port"]}, {"role", tensor["role"]}, {"shape", own.shape}, {"walks", walks}};
}

// A GPU's invocations can then keep four neighbouring rows in their registers as vectors.
bool suits_fours(const Order& order, int64_t tensors, const Value& device) {
  constexpr int64_t kLarge = 1 << 20;
  constexpr int64_t kMostColumns = 512;
  return device["kind"] == "webgpu" && tensors == 2 && order.together && order.step % 4 == 0 &&
         order.shape.count() >= kLarge && permuted(order.shape, order.columns).count() <= kMostColumns;
}

// For dense rows that a workgroup cannot take whole. Each part reads the statistics of all, which bounds their number.
bool suits_parts(const Value& kind, const Order& order, int64_t tensors, const Value& device) {
  if (device["kind"] != "webgpu" || kind == "log_softmax" || kind == "hardmax") return false;
  return order.together && order.step == 1 && permuted(order.shape, order.columns).count() <= 1 << 22 &&
         tensors < device["limits"]["maxStorageBuffersPerShaderStage"].as_int();
}

// Otherwise a reduction and a formula serve, which read x twice but can share out a row, and go across the memory.
bool suits_rows(const Order& order, int64_t tensors, const Value& device) {
  constexpr int64_t kSmall = 4096;
  const bool on_cpu = device["kind"] != "webgpu";
  const int64_t columns = permuted(order.shape, order.columns).count();
  if (order.shape.count() == 0) return true;
  if (!order.together || (!on_cpu && tensors > device["limits"]["maxStorageBuffersPerShaderStage"].as_int()))
    return false;
  if (order.step == 1) return columns <= (on_cpu ? 1 << 18 : 1 << 14);
  return order.shape.count() <= kSmall || (!on_cpu && columns <= 256);
}

Value normalize_problem(const jinja::Arguments& a) {
  const std::string& key = a[1]["key"].as_string();
  const Layout x = viewed(a[1], lookup(a.named, "view"));
  if (!has_no_gaps(x)) fail("{} must have no gaps", key);
  Shape axes;
  if (a[2].is_number()) {
    for (size_t axis = normal_axis(a[2].as_int(), x.shape, key); axis < x.shape.rank(); ++axis) axes.push_back(axis);
  } else {
    axes = distinct_axes(a[2].as_shape(), x.shape, key);
  }
  Shape statistics = x.shape;
  for (const int64_t axis : axes) statistics[axis] = 1;
  const Order order(x, axes);
  int64_t tensors = std::ssize(a.scope->find("inputs").as_list()) + 1;
  for (const char* output : {"mean", "inverse", "sum"}) tensors += lookup(a.named, output).truthy() ? 1 : 0;
  const Value& device = a.scope->find("device");
  const bool fours = suits_fours(order, tensors, device);
  const bool whole = fours || suits_rows(order, tensors, device);
  const bool parts = !whole && suits_parts(a[0], order, tensors, device);
  Dict problem{{"kind", a[0]},
               {"rows", statistics.count()},
               {"columns", permuted(x.shape, axes).count()},
               {"step", std::max<int64_t>(order.step, 1)},
               {"shape", x.shape},
               {"axes", axes},
               {"innermost", order.step == 1 && order.columns.rank() > 0 ? Value(order.columns.back()) : Value()},
               {"inRows", whole || parts},
               {"inFours", fours},
               {"inParts", parts},
               {"statisticsShape", statistics}};
  for (const auto& [name, value] : a.named) {
    const bool input = name == "skip" || name == "bias" || name == "scale" || name == "shift" || name == "gate";
    problem.emplace_back(name, input ? broadcast_value(value, *a.scope, a[1], order) : value);
  }
  return problem;
}

const ManifestFunction kNormalizeProblem("normalizeProblem", normalize_problem);
const ManifestFunction kHasNoGaps("hasNoGaps", [](const jinja::Arguments& a) { return has_no_gaps(layout_of(a[0])); });
const ManifestFunction kStridesLike("stridesLike",
                                    [](const jinja::Arguments& a) { return strides_like(layout_of(a[0])); });

Broadcast broadcast_of(const Value& value) {
  if (!value.is_defined()) return {};
  const List& walks = value["walks"].as_list();
  return {value["port"].as_int(), walks.at(0).as_shape(), walks.at(1).as_shape(), walks.at(2).as_shape(),
          walks.at(3).as_shape()};
}

}  // namespace

Problem Problem::from_value(const Value& value) {
  const auto port = [&](std::string_view name) { return value[name].truthy() ? value[name].as_int() : -1; };
  const auto kind = std::ranges::find(kKinds, value["kind"].as_string());
  if (kind == kKinds.end()) fail("there is no normalization '{}'", value["kind"].as_string());
  return {static_cast<Kind>(kind - kKinds.begin()),
          value["rows"].as_int(),
          value["columns"].as_int(),
          value["step"].as_int(),
          merged(0.0, value["epsilon"]).as_real(),
          broadcast_of(value["skip"]),
          broadcast_of(value["bias"]),
          broadcast_of(value["scale"]),
          broadcast_of(value["shift"]),
          broadcast_of(value["gate"]),
          merged("", value["activation"]).as_string(),
          port("mean"),
          port("inverse"),
          port("sum")};
}

}  // namespace kernelry::normalize
