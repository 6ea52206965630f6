// integerProduct(tensors): the problem of a matrix product, with its "outputShape".
// integerOperands(problem), integerUniforms(problem, first, depth): those of the shaders, for that part of K.
#include "quantize/product.h"

#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::quantize {
namespace {

constexpr std::array<std::pair<const char*, Access Product::*>, 10> kAccesses{{
    {"a", &Product::a},
    {"b", &Product::b},
    {"y", &Product::y},
    {"a_zero", &Product::a_zero},
    {"b_zero", &Product::b_zero},
    {"a_scale", &Product::a_scale},
    {"b_scale", &Product::b_scale},
    {"y_scale", &Product::y_scale},
    {"y_zero", &Product::y_zero},
    {"bias", &Product::bias},
}};

Shape batch_of(const Shape& matrices) { return axes_of(matrices, 0, matrices.rank() - 2); }

Access dense_matrices(const Value& tensor, const Shape& shape, const Shape& batch) {
  return {tensor, broadcast_strides(batch_of(shape), batch_of(dense_strides(shape)), batch),
          shape[shape.rank() - 2] > 1 ? shape.back() : 0, shape.back() > 1 ? 1 : 0};
}

// Numbers as matrices that broadcast to `matrices` and have size 1 along K, which is `from_end` from the end.
Access per_line(const Value& tensor, const Shape& matrices, size_t from_end, const Shape& batch) {
  if (!tensor.is_defined()) return {};
  const Shape given = tensor["shape"].as_shape();
  Shape shape = given;
  if (given.rank() < 2) shape = from_end == 1 ? Shape{given.count(), 1} : Shape{1, given.count()};
  if (shape[shape.rank() - from_end] != 1 || broadcast_shapes(shape, matrices) != matrices) {
    refuse("{} is {}, but must be one number, or one for each {} of {}", tensor["key"].as_string(), to_string(given),
           from_end == 1 ? "row" : "column", to_string(matrices));
  }
  return shape.count() == 1 ? Access{tensor} : dense_matrices(tensor, shape, batch);
}

Value integer_product(const jinja::Arguments& arguments) {
  const Value& tensors = arguments[0];
  const Value left = merged(tensors["A"], tensors["a"]);
  const Value right = merged(tensors["B"], tensors["b"]);
  const Shape given_a = left["shape"].as_shape();
  const Shape given_b = right["shape"].as_shape();
  const auto refuse_shapes = [&](std::string_view why) {
    refuse("{} is {} and {} is {}, {}", left["key"].as_string(), to_string(given_a), right["key"].as_string(),
           to_string(given_b), why);
  };
  if (given_a.rank() == 0 || given_b.rank() == 0) refuse_shapes("but neither may be a scalar");
  const Shape a = given_a.rank() == 1 ? Shape{1, given_a[0]} : given_a;
  const Shape b = given_b.rank() == 1 ? Shape{given_b[0], 1} : given_b;
  if (a.back() != b[b.rank() - 2]) refuse_shapes("so their inner sizes differ");
  const std::optional<Shape> broadcast = broadcast_shapes(batch_of(a), batch_of(b));
  if (!broadcast) refuse_shapes("so their batches do not broadcast");

  Product p;
  p.m = a[a.rank() - 2];
  p.n = b.back();
  p.k = a.back();
  p.batch = broadcast.value_or(Shape());
  Shape output = p.batch;
  if (given_a.rank() > 1) output.push_back(p.m);
  if (given_b.rank() > 1) output.push_back(p.n);
  p.a = {left, dense_matrices(left, a, p.batch).batch, p.k, 1};
  p.b = {right, dense_matrices(right, b, p.batch).batch, p.n, 1};
  p.y = {arguments.scope->find("outputPorts").as_list()[0], batch_of(dense_strides(joined(p.batch, {p.m, p.n}))), p.n,
         1};
  p.a_zero = per_line(tensors["a_zero_point"], a, 1, p.batch);
  p.a_scale = per_line(tensors["a_scale"], a, 1, p.batch);
  p.b_zero = per_line(tensors["b_zero_point"], b, 2, p.batch);
  p.b_scale = per_line(tensors["b_scale"], b, 2, p.batch);
  p.bias = per_line(tensors["bias"], b, 2, p.batch);
  p.y_scale = single_number(tensors["y_scale"]);
  p.y_zero = single_number(tensors["y_zero_point"]);
  // With one b for the whole batch, a's matrices are one tall matrix.
  const auto constant = [](const Access& access) { return access.batch.rank() == 0 && access.row == 0; };
  if (batch_of(b).count() == 1 && constant(p.a_zero) && constant(p.a_scale)) {
    p.m *= p.batch.count();
    p.batch = {};
    for (const auto& [name, member] : kAccesses) (p.*member).batch = {};
  }
  p.simplify();
  return merged(p.to_value(), Dict{{"outputShape", output}});
}

// An earlier pass has made the "factors" of the scales, but for those of a's rows. So eight bindings suffice.
Value integer_operands(const jinja::Arguments& arguments) {
  const Value& p = arguments[0];
  List operands{Dict{{"name", "y"}, {"semantic", p["y"]["tensor"]["role"]}}};
  for (const char* name : {"a", "b", "a_zero", "b_zero", "y_zero", "bias", "a_scale"}) {
    if (!p[name].is_defined() || (name == std::string_view("a_scale") && !p["scalesRows"].truthy())) continue;
    operands.emplace_back(Dict{{"name", name}, {"semantic", p[name]["tensor"]["key"]}});
  }
  if (p["b_scale"].is_defined()) {
    operands.emplace_back(
        Dict{{"name", "factors"}, {"semantic", p["y_scale"].is_defined() ? "factors" : p["b_scale"]["tensor"]["key"]}});
  }
  return operands;
}

Value integer_uniforms(const jinja::Arguments& arguments) {
  const Product p = Product::from_value(arguments[0]);
  Dict uniforms{{"m", p.m},
                {"n", p.n},
                {"k", p.k},
                {"matrices", p.batch.count()},
                {"first_k", arguments[1]},
                {"end_k", std::min(arguments[1].as_int() + arguments[2].as_int(), p.k)}};
  for (const auto& [name, member] : kAccesses) {
    const Access& access = p.*member;
    if (!access.present() || std::string_view(name).starts_with("y_")) continue;
    add_walk(uniforms, name, p.batch, access.batch);
    uniforms.emplace_back(formatted("{}_row", name), access.row);
    uniforms.emplace_back(formatted("{}_column", name), access.column);
  }
  if (p.geometry) {
    p.geometry->add_uniforms(uniforms);
    uniforms.emplace_back("taps", p.geometry->each(&window::Axis::taps).count());
  }
  return uniforms;
}

const std::array kProductFunctions{ManifestFunction("integerProduct", integer_product),
                                   ManifestFunction("integerOperands", integer_operands),
                                   ManifestFunction("integerUniforms", integer_uniforms)};

}  // namespace

Access single_number(const Value& tensor) {
  if (tensor.is_defined() && tensor["shape"].as_shape().count() != 1)
    refuse("{} is {}, but must be one number", tensor["key"].as_string(), to_string(tensor["shape"].as_shape()));
  return {tensor};
}

void Product::simplify() {
  std::array<Strides, kAccesses.size()> strides;
  for (size_t i = 0; i < strides.size(); ++i) {
    const Strides& given = (this->*kAccesses.at(i).second).batch;
    strides.at(i) = given.rank() == 0 ? Strides::filled(batch.rank(), 0) : given;
  }
  if (!geometry) merge_axes(batch, strides);
  for (size_t i = 0; i < strides.size(); ++i) (this->*kAccesses.at(i).second).batch = strides.at(i);
}

Value Product::to_value() const {
  const bool scales_rows = a_scale.present() && a_scale.tensor["shape"].as_shape().count() != 1;
  Dict value{{"m", m}, {"n", n}, {"k", k}, {"batch", batch}, {"depthwise", depthwise}, {"scalesRows", scales_rows}};
  value.emplace_back("bytes", !is_float(a.dtype()) && !is_float(b.dtype()) && !is_tiny(y.dtype()));
  for (const auto& [name, member] : kAccesses) {
    const Access& access = this->*member;
    if (!access.present()) continue;
    value.emplace_back(
        name, Dict{{"tensor", access.tensor}, {"batch", access.batch}, {"row", access.row}, {"column", access.column}});
  }
  if (geometry) value.emplace_back("geometry", geometry->to_value());
  return value;
}

Product Product::from_value(const Value& value) {
  Product p;
  p.m = value["m"].as_int();
  p.n = value["n"].as_int();
  p.k = value["k"].as_int();
  p.batch = value["batch"].as_shape();
  p.depthwise = value["depthwise"].truthy();
  for (const auto& [name, member] : kAccesses) {
    const Value& access = value[name];
    if (access.is_defined())
      p.*member = {access["tensor"], access["batch"].as_shape(), access["row"].as_int(), access["column"].as_int()};
  }
  if (value["geometry"].is_defined()) p.geometry.emplace(value["geometry"]);
  return p;
}

}  // namespace kernelry::quantize
