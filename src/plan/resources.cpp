#include "plan/resources.h"

#include <bit>
#include <limits>

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "plan/gpu_storage.h"

namespace kernelry {
namespace {

List all_ports(const std::vector<Resource>& resources) {
  List operands;
  for (const Resource& resource : resources) {
    if (resource.source != Binding::Source::intermediate) operands.emplace_back(Dict{{"name", resource.name}});
  }
  return operands;
}

std::string element_type(const Resource& resource, const Value& operand) {
  const std::string scalar(wgsl_scalar(resource.stored));
  if (resource.source == Binding::Source::fault || operand["atomic"].truthy()) return formatted("atomic<{}>", scalar);
  const int64_t width = merged(1, operand["width"]).as_int();
  if (width == 8 && scalar == "f16") return "vec4u";
  if (width < 1 || width > 4) fail("the width of {} is {}, but must be 1 to 4, or 8 for f16", resource.name, width);
  return width == 1 ? scalar : formatted("vec{}<{}>", width, scalar);
}

}  // namespace

int64_t Resource::bytes(int64_t elements) const {
  return round_up(static_cast<int64_t>(bytes_of(stored, std::max<int64_t>(elements, 1))), kGpuPadding);
}

const Resource& find_resource(const std::vector<Resource>& resources, const std::string& semantic) {
  for (const auto name : {&Resource::name, &Resource::role}) {
    if (const auto found = std::ranges::find(resources, semantic, name); found != resources.end()) return *found;
  }
  fail("'{}' is neither a port that is present nor an intermediate", semantic);
}

Binding binding_of(const Value& operand, const Resource& resource, const Value& device) {
  const Shape window = merged(List{0, resource.count}, operand["window"]).as_shape();
  if (window.rank() != 2 || window[0] < 0 || window[1] < 0 || window[1] > resource.count - window[0] ||
      bytes_of(resource.stored, window[0]) % kGpuAlignment != 0) {
    fail("the window {} must lie in the {} elements of {} and start at a multiple of {} bytes", to_string(window),
         resource.count, resource.name, kGpuAlignment);
  }
  const int64_t bytes = resource.bytes(window[1]);
  const int64_t limit = device["limits"]["maxStorageBufferBindingSize"].as_int();
  if (bytes > limit) {
    refuse("{} needs a binding of {} bytes, but the device's maxStorageBufferBindingSize is {}", resource.name, bytes,
           limit);
  }
  const bool writable = resource.source == Binding::Source::output || resource.source == Binding::Source::fault ||
                        (resource.source == Binding::Source::intermediate && operand["write"].truthy());
  return {resource.source, resource.index, bytes_of(resource.stored, window[0]), static_cast<uint64_t>(bytes),
          writable};
}

std::string declare_buffer(std::string_view name, std::string_view element, const Binding& binding,
                           Dispatch& dispatch) {
  dispatch.bindings.push_back(binding);
  return formatted("@group(0) @binding({}) var<storage, {}> {}: array<{}>;\n", dispatch.bindings.size() - 1,
                   binding.writable ? "read_write" : "read", name, element);
}

std::string declare_uniform(std::string_view name, std::string_view type, std::string_view members,
                            const std::vector<uint32_t>& words, Dispatch& dispatch) {
  constexpr int64_t kWord = sizeof(uint32_t);
  const int64_t start = round_up(std::ssize(dispatch.uniforms), kGpuAlignment / kWord);
  const int64_t padded = round_up(std::max<int64_t>(std::ssize(words), 1), 4);
  dispatch.uniforms.resize(start + padded);
  std::ranges::copy(words, dispatch.uniforms.begin() + start);
  dispatch.bindings.push_back(
      {Binding::Source::uniforms, 0, static_cast<uint64_t>(start * kWord), static_cast<uint64_t>(padded * kWord)});
  return formatted("struct {0} {{\n{1}}}\n@group(0) @binding({2}) var<uniform> {3}: {0};\n", type, members,
                   dispatch.bindings.size() - 1, name);
}

std::string bind_operands(const Value& operands, const std::vector<Resource>& resources, const Value& device,
                          Dispatch& dispatch) {
  const List list = operands.is_defined() ? operands.as_list() : all_ports(resources);
  const int64_t limit = device["limits"]["maxStorageBuffersPerShaderStage"].as_int();
  if (std::ssize(list) > limit) {
    refuse("the pass binds {} buffers, but the device's maxStorageBuffersPerShaderStage is {}", list.size(), limit);
  }
  std::string declarations;
  for (const Value& operand : list) {
    check_fields(operand, {"name", "semantic", "window", "width", "write", "atomic"});
    const Resource& resource = find_resource(resources, merged(operand["name"], operand["semantic"]).as_string());
    declarations += declare_buffer(operand["name"].as_string(), element_type(resource, operand),
                                   binding_of(operand, resource, device), dispatch);
  }
  return declarations;
}

std::string bind_uniforms(const Dict& fields, Dispatch& dispatch) {
  if (fields.empty()) return "";
  std::string members;
  std::vector<uint32_t> words;
  for (const auto& [name, value] : fields) {
    const bool real = value.is(Value::Kind::real);
    if (!real && (value.as_int() < 0 || value.as_int() > std::numeric_limits<uint32_t>::max())) {
      refuse("{} is {}, which does not fit the 32 bits that WebGPU counts with", name, value.as_int());
    }
    words.push_back(real ? std::bit_cast<uint32_t>(static_cast<float>(value.as_real()))
                         : static_cast<uint32_t>(value.as_int()));
    members += formatted("  {}: {},\n", name, real ? "f32" : "u32");
  }
  return declare_uniform("params", "Params", members, words, dispatch);
}

}  // namespace kernelry
