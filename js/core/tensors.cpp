#include "tensors.h"

#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/strided.h"
#include "driver.h"
#include "plan/gpu_storage.h"
#include "webgpu/backend.h"
#include "webgpu/storage.h"

namespace kernelry::js {
namespace {

Layout layout_of(const Value& dtype, const Value& shape) { return {dtype_named(dtype.as_string()), shape.as_shape()}; }

// The type, the shape, and "host", "device", or "constant" for the host's memory that only calls will change.
const Handler kAllocate("allocate", [](std::span<const Value> arguments) {
  const Layout layout = layout_of(arguments[0], arguments[1]);
  const Tensor tensor = arguments[2] == "device" ? device().backend().allocate(layout) : host_tensor(layout);
  if (arguments[2] == "constant") host_storage(tensor)->freeze();
  return handed_over(tensor);
});

// The front's number for a buffer, and its size.
const Handler kAdopt("adopt", [](std::span<const Value> arguments) {
  webgpu::Buffer buffer{object_of(static_cast<int32_t>(arguments[0].as_int())),
                        static_cast<uint64_t>(arguments[1].as_int())};
  return handed_over(webgpu::adopt(device().backend(), std::move(buffer), {DType::float32, {0}}));
});

// Its buffer has been shown to the caller, who may write to it at any time.
const Handler kExpose("expose", [](std::span<const Value> arguments) -> Value {
  webgpu::gpu_storage(tensor_named(arguments[0])).twins() = {{}, true};
  return {};
});

// The type that elements of this one have in the device's memory.
const Handler kStored("stored", [](std::span<const Value> arguments) -> Value {
  const DType dtype = dtype_named(arguments[0].as_string());
  return name_of(device().kind() == "cpu" ? dtype : stored_dtype(dtype, device().info()));
});

const Handler kUpload("upload", [](std::span<const Value> arguments) {
  return handed_over(device().tensor(tensor_named(arguments[0]).view()));
});

const Handler kDownload("download", [](std::span<const Value> arguments) {
  const Tensor tensor = tensor_named(arguments[0]);
  Recycler memory;
  return handed_over(device().backend().download({&tensor, 1}, memory)[0]);
});

}  // namespace

Value handed_over(const Tensor& tensor) {
  if (tensor.offset() != 0 || !tensor.layout().is_dense()) return handed_over(dense_copy(tensor.view()));
  const bool on_host = tensor.on_host();
  const int64_t place = on_host ? static_cast<int64_t>(reinterpret_cast<uintptr_t>(tensor.view().data))
                                : number_of(*webgpu::placement_of(tensor).buffer);
  return List{keep(tensor.storage()), name_of(tensor.dtype()), tensor.shape(), on_host, place};
}

Tensor tensor_named(const Value& name) {
  const List& parts = name.as_list();
  return {std::static_pointer_cast<Storage>(kept(parts[0])), layout_of(parts[1], parts[2])};
}

std::vector<Argument> arguments_of(const Value& listed) {
  alignas(8) static constexpr char kNothing = 0;
  std::vector<Argument> arguments;
  for (const Value& item : listed.as_list()) {
    const List& parts = item.as_list();
    Argument& argument = arguments.emplace_back(Argument{parts[0].as_string(), parts[2]});
    if (!parts[1].is_defined()) continue;
    const List& name = parts[1].as_list();
    if (name[0] == 0) argument.value = View(static_cast<const void*>(&kNothing), layout_of(name[1], name[2]));
    if (name[0] != 0) argument.value = tensor_named(parts[1]);
  }
  return arguments;
}

}  // namespace kernelry::js
