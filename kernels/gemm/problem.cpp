#include "gemm/problem.h"

#include <cmath>
#include <cstdlib>

#include "core/strided.h"
#include "core/text.h"
#include "core/types.h"

namespace kernelry::gemm {

void Problem::scale(double product, double addend) {
  alpha = product;
  beta = addend;
  has_c = has_c && beta != 0;
  const auto whole = [](double factor) { return std::trunc(factor) == factor && std::fabs(factor) < 0x1p63; };
  if (!is_float(dtype) && (!whole(alpha) || (has_c && !whole(beta))))
    refuse("alpha is {} and beta is {}, but for {} they must be whole numbers", alpha, beta, name_of(dtype));
}

Problem Problem::transposed() const {
  Problem other = *this;
  std::swap(other.m, other.n);
  std::swap(other.a, other.b);
  for (Strides* strides : {&other.a, &other.b, &other.c, &other.r, &other.y}) std::swap((*strides)[kM], (*strides)[kN]);
  return other;
}

Shape Problem::space() const { return joined({m, n, k}, batch); }

int64_t Problem::start_of(const Strides& strides, int64_t matrix) const {
  return matrix == 0 ? 0 : offset_at(batch, axes_of(strides, kBatch, strides.rank()), matrix);
}

void Problem::add_batch(const Shape& sizes, std::span<const Strides, 5> strides) {
  const std::array operands{&a, &b, &c, &r, &y};
  for (size_t axis = 0; axis < sizes.rank(); ++axis) {
    if (sizes[axis] == 1) continue;
    if (kBatch + batch.rank() == kMaxRank) refuse("at most {} axes of a batch may broadcast in turns", batch.rank());
    batch.push_back(sizes[axis]);
    for (size_t i = 0; i < operands.size(); ++i) operands.at(i)->push_back(strides[i][axis]);
  }
}

Value Problem::to_value() const {
  // The axis along which b's neighbours lie closest in memory. An axis of size 1 has no neighbours.
  const bool along_k = n == 1 || (k > 1 && b[kK] != 0 && (b[kN] == 0 || std::abs(b[kK]) < std::abs(b[kN])));
  return Dict{{"dtype", name_of(dtype)},
              {"integer", !is_float(dtype)},
              {"m", m},
              {"n", n},
              {"k", k},
              {"batch", batch},
              {"strides", List{a, b, c, r, y}},
              {"hasC", has_c},
              {"hasR", has_r},
              {"alpha", alpha},
              {"beta", beta},
              {"patches", patches ? Value(List{patches->geometry.to_value(), patches->image_step, patches->channels,
                                               patches->channel_step, patches->channels_inner})
                                  : Value(nullptr)},
              {"activation", activation ? activation->to_value() : Value()},
              {"bAlong", along_k ? "k" : "n"},
              {"bContiguous", b[along_k ? kK : kN] == 1}};
}

Problem Problem::from_value(const Value& value) {
  const auto strides = [&](size_t index) { return value["strides"].as_list().at(index).as_shape(); };
  std::optional<Patches> patches;
  if (value["patches"].truthy()) {
    const List& parts = value["patches"].as_list();
    patches = {window::Geometry(parts.at(0)), parts.at(1).as_int(), parts.at(2).as_int(), parts.at(3).as_int(),
               parts.at(4).truthy()};
  }
  return {dtype_named(value["dtype"].as_string()),
          value["m"].as_int(),
          value["n"].as_int(),
          value["k"].as_int(),
          value["batch"].as_shape(),
          strides(0),
          strides(1),
          strides(2),
          strides(3),
          strides(4),
          value["hasC"].truthy(),
          value["hasR"].truthy(),
          value["alpha"].as_real(),
          value["beta"].as_real(),
          patches,
          map::Formula::optional_from(value["activation"])};
}

std::optional<map::Formula> activation_from(const Value& given) {
  return given.is(Value::Kind::string) ? map::compile_activation(given.as_string())
                                       : map::Formula::optional_from(given);
}

}  // namespace kernelry::gemm
