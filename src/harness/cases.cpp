#include "harness/cases.h"

#include <cmath>
#include <random>

#include "core/copy.h"
#include "core/json.h"
#include "core/storage.h"
#include "core/strided.h"
#include "package/blame.h"
#include "plan/backend.h"

namespace kernelry::harness {
namespace {

Strides strides_for(const Shape& shape, const std::string& layout) {
  Strides strides = dense_strides(shape);
  const size_t rank = shape.rank();
  if (layout == "transposed") {
    for (size_t axis = 0; axis < rank; ++axis) strides[axis] = axis == 0 ? 1 : strides[axis - 1] * shape[axis - 1];
  } else if (layout == "channels last" || layout == "transposed matrices") {
    if (rank < 2) fail("the layout '{}' needs two axes", layout);
    // One axis moves to the end of the order.
    const size_t moved = layout == "channels last" ? 1 : rank - 2;
    Shape order;
    for (size_t axis = 0; axis < rank; ++axis)
      order.push_back(static_cast<int64_t>(axis + 1 == rank ? moved : axis + (axis >= moved ? 1 : 0)));
    strides = strides_in_order(shape, order);
  } else if (layout == "reversed" || layout == "sliced") {
    for (size_t axis = 0; axis < rank; ++axis) strides[axis] *= layout == "sliced" ? 3 : -1;
  } else if (layout == "padded") {
    Shape wider = shape;
    if (rank > 0) wider.back() += 4;
    strides = dense_strides(wider);
  } else if (layout == "broadcast") {
    if (rank > 0) strides[0] = 0;
  } else if (layout != "dense") {
    fail(
        "the layout is '{}', but must be dense, transposed, transposed matrices, channels last, reversed, sliced, "
        "padded or broadcast",
        layout);
  }
  return strides;
}

// Side by side. Integers are rounded down, and a bool is whether the number is positive.
void store(std::span<const double> numbers, DType dtype, void* destination) {
  const Shape shape{std::ssize(numbers)};
  if (is_float(dtype)) return copy_elements(View(numbers.data(), shape), dtype, destination);
  std::vector<int64_t> wholes(numbers.size());
  std::ranges::transform(numbers, wholes.begin(), [&](double value) {
    if (dtype == DType::uint64 && value >= 0x1p63 && value < 0x1p64) value -= 0x1p64;  // which has the same bits
    return dtype == DType::boolean ? int64_t{value > 0} : Value(std::floor(value)).as_int();
  });
  copy_elements(View(wholes.data(), shape), dtype, destination);
}

// As the elements from the `first` on, in row-major order.
void store(std::span<const double> numbers, const MutableView& view, int64_t first) {
  if (view.strides == dense_strides(view.shape))
    return store(numbers, view.dtype, advance(view.data, first, view.dtype));
  for (int64_t i = 0; i < std::ssize(numbers); ++i) {
    const int64_t offset = offset_at(view.shape, view.strides, first + i);
    store(numbers.subspan(i, 1), view.dtype, advance(view.data, offset, view.dtype));
  }
}

// The same on every platform, which the standard's distributions are not.
void store_seeded(const Value& range, std::string_view seed, const MutableView& view) {
  if (range.as_list().size() != 2) fail("a range is [low, high]");
  const double low = range.as_list()[0].as_real();
  const double high = range.as_list()[1].as_real();
  std::seed_seq sequence(seed.begin(), seed.end());
  std::mt19937_64 generator(sequence);
  constexpr int64_t kBatch = 2048;
  std::vector<double> numbers;
  for (int64_t first = 0, count = view.shape.count(); first < count; first += kBatch) {
    numbers.resize(std::min(kBatch, count - first));
    for (double& number : numbers) number = low + (high - low) * (static_cast<double>(generator() >> 11) * 0x1p-53);
    store(numbers, view, first);
  }
}

// The port whose types a case runs with, unless it says which.
const Port& typed_port(const Package& package) {
  const auto found = std::ranges::find(package.inputs, "T", &Port::dtype);
  return found != package.inputs.end() ? *found : package.outputs[0];
}

}  // namespace

std::vector<Case> load_cases(const Package& package, const std::string& file) {
  const Value document = package.files->read_json(file);
  return blaming(*package.files, file, Blame::file, [&] {
    check_fields(document, {"extends", "all", "cases"});
    std::vector<Case> cases;
    for (const auto& [name, own] : document["cases"].as_dict()) {
      if (own.is(Value::Kind::null)) continue;  // drops a case of the file that this one extends
      const Value spec = merged(document["all"], own);
      in_context(name, [&] {
        check_fields(spec, {"dtypes", "inputs", "args", "attrs", "tunables", "outputs", "reference", "tolerance",
                            "error", "flops", "opset", "device"});
      });
      std::vector<std::string> allowed = allowed_types(package, typed_port(package));
      // They hold too few numbers for a case that is not written for them.
      if (!spec["dtypes"].is_defined())
        std::erase_if(allowed, [](const std::string& type) { return is_tiny(dtype_named(type)); });
      const Value types = merged(List(allowed.begin(), allowed.end()), spec["dtypes"]);
      for (const Value& type : types.as_list()) {
        cases.push_back({formatted("{} ({})", name, type.as_string()), dtype_named(type.as_string()), spec});
      }
    }
    return cases;
  });
}

std::vector<Case> cases_for(const Kernel& kernel, const std::string& file, std::string_view filter) {
  const Device& device = kernel.device();
  std::vector<Case> cases = load_cases(kernel.package(), file);
  std::erase_if(cases, [&](const Case& one) {
    return !device.backend().has_type(one.dtype) || merged(device.kind(), one.spec["device"]) != device.kind() ||
           one.name.find(filter) == std::string::npos;
  });
  return cases;
}

Guarded guarded_tensor(const Layout& layout, double filler) {
  const Extent extent = extent_of(layout.shape, layout.strides);
  const Tensor whole = host_tensor(Layout(layout.dtype, {extent.size() + 2 * kGuard}));
  constexpr int8_t kIntegerFiller = 77;
  copy_elements(is_float(layout.dtype) ? View(&filler, whole.shape(), {0}) : View(&kIntegerFiller, whole.shape(), {0}),
                layout.dtype, writable(whole).data);
  return {whole, Tensor(whole.storage(), layout, kGuard - extent.first)};
}

std::string damage_to_guards(const Tensor& whole) {
  const Tensor intact = guarded_tensor(Layout(whole.dtype(), {0}), kPoison).whole;
  const auto guard_at = [](const Tensor& tensor, int64_t first) {
    return to_doubles(Tensor(tensor.storage(), Layout(tensor.dtype(), {kGuard}), tensor.offset() + first).view());
  };
  if (guard_at(whole, 0) != guard_at(intact, 0)) return "it wrote before the output";
  return guard_at(whole, whole.shape()[0] - kGuard) != guard_at(intact, 0) ? "it wrote past the output" : "";
}

std::vector<double> numbers_of(const Value& data) {
  std::vector<double> numbers;
  for (const Value& item : data.as_list()) {
    if (item.is(Value::Kind::list)) {
      std::ranges::copy(numbers_of(item), std::back_inserter(numbers));
    } else if (item == "nan" || item == "inf" || item == "-inf") {
      numbers.push_back(std::stod(item.as_string()));
    } else {
      numbers.push_back(item.as_real());
    }
  }
  return numbers;
}

Guarded make_input(const Value& spec, DType dtype, std::string_view seed) {
  check_fields(spec, {"shape", "data", "range", "layout", "dtype"});
  const Shape shape = spec["shape"].as_shape();
  const Layout layout(dtype_named(merged(name_of(dtype), spec["dtype"]).as_string()), shape,
                      strides_for(shape, merged("dense", spec["layout"]).as_string()));
  const Guarded input = guarded_tensor(layout, NAN);
  if (!spec["data"].is_defined()) {
    store_seeded(merged(List{-1, 1}, spec["range"]), seed, writable(input.tensor));
    return input;
  }
  const std::vector<double> numbers = numbers_of(spec["data"]);
  if (std::ssize(numbers) != shape.count())
    fail("the data has {} numbers, but the shape is {}", numbers.size(), to_string(shape));
  if (!numbers.empty()) store(numbers, writable(input.tensor), 0);
  return input;
}

CaseCall::CaseCall(const Case& one, const Package& package)
    : options{.attrs = one.spec["attrs"].members(), .tunables = one.spec["tunables"].members()} {
  options.opset = static_cast<int>(merged(0, one.spec["opset"]).as_int());
  for (const auto& [key, output] : one.spec["outputs"].members()) {
    options.wanted.push_back(key);
    if (package.launch) options.declared.emplace_back(key, without(output, {"data"}));
  }
  for (const auto& input : one.spec["inputs"].members()) {
    inputs.push_back(
        in_context(input.first, [&] { return make_input(input.second, one.dtype, one.name + input.first); }));
    arguments.push_back({input.first, inputs.back().tensor.view()});
  }
  for (const auto& [key, value] : one.spec["args"].members()) arguments.push_back({key, value});
}

}  // namespace kernelry::harness
