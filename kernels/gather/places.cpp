#include "gather/places.h"

#include "core/fault.h"
#include "core/strided.h"
#include "core/text.h"
#include "plan/gpu_storage.h"

namespace kernelry::gather {
namespace {

template <class Index>
void find_places(const Places& p, const Index* indices, int64_t first, int64_t count, int64_t* places) {
  const int64_t depth = std::ssize(p.sizes);
  if (depth == 0) std::fill_n(places, count, 0);
  for (int64_t axis = 0; axis < depth; ++axis) {
    const int64_t size = p.sizes[axis];
    const int64_t wrap = p.from_back ? size : 0;
    const int64_t step = p.steps[axis];
    const auto term = [&, size, wrap, step](int64_t given) {
      const int64_t index = given < 0 ? given + wrap : given;
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size)) [[unlikely]]
        p.reject(given);
      return index * step;
    };
    const Index* given = indices + first * depth + axis;
    if (axis > 0) {
      for (int64_t i = 0; i < count; ++i) places[i] += term(given[i * depth]);
      continue;
    }
    const int64_t stride = p.strides.back();
    for_each_run(p.shape, p.strides, first, count, [=](int64_t offset, int64_t done, int64_t length) {
      for (int64_t i = done; i < done + length; ++i, offset += stride) places[i] = offset + term(given[i * depth]);
    });
  }
}

}  // namespace

Places Places::along_axis(const Layout& data, const Shape& indices, size_t axis) {
  bool fits = indices.rank() == data.shape.rank();
  for (size_t i = 0; fits && i < indices.rank(); ++i) fits = i == axis || indices[i] <= data.shape[i];
  if (!fits) {
    refuse("data is {} and indices is {}, which must have its rank and may be larger only along the axis {}",
           to_string(data.shape), to_string(indices), axis);
  }
  Places places{
      indices,
      data.strides,
      {data.shape[axis]},
      {data.strides[axis]},
      true,
      formatted("indices holds {{}}, which is out of range: the axis {} of data has size {}", axis, data.shape[axis])};
  places.strides[axis] = 0;
  merge_axes(places.shape, {&places.strides, 1});
  return places;
}

void Places::find(const View& indices, int64_t first, int64_t count, int64_t* places) const {
  if (indices.dtype == DType::int32)
    return find_places(*this, static_cast<const int32_t*>(indices.data), first, count, places);
  find_places(*this, static_cast<const int64_t*>(indices.data), first, count, places);
}

void Places::reject(int64_t index) const { fail("{}", fault_text(fault, index)); }

Value Places::to_value(DType indices) const {
  const size_t last = shape.rank() - 1;
  Dict uniforms{{"total", shape.count()}, {"columns", shape[last]}, {"column_stride", strides[last]}};
  add_walk(uniforms, "start", axes_of(shape, 0, last), strides);
  for (size_t axis = 0; axis < sizes.rank(); ++axis) {
    uniforms.emplace_back(formatted("size{}", axis), sizes[axis]);
    uniforms.emplace_back(formatted("step{}", axis), steps[axis]);
  }
  const Dict form{{"rank", last}, {"depth", sizes.rank()}, {"wide", indices == DType::int64}, {"fromBack", from_back}};
  return Dict{{"shape", shape}, {"strides", strides},   {"sizes", sizes}, {"steps", steps},
              {"fault", fault}, {"uniforms", uniforms}, {"form", form}};
}

Places Places::from_value(const Value& value) {
  return {value["shape"].as_shape(), value["strides"].as_shape(),        value["sizes"].as_shape(),
          value["steps"].as_shape(), value["form"]["fromBack"].truthy(), value["fault"].as_string()};
}

}  // namespace kernelry::gather
