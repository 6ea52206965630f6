// The safetensors format: the length of a JSON header, that header, and the tensors' bytes.
#include <cstring>

#include "core/arithmetic.h"
#include "core/json.h"
#include "formats/tensor_files.h"

namespace kernelry::formats {
namespace {

const Dict& type_codes() {
  static const Dict kCodes{{"float32", "F32"},        {"float16", "F16"},
                           {"bfloat16", "BF16"},      {"float64", "F64"},
                           {"bool", "BOOL"},          {"int8", "I8"},
                           {"int16", "I16"},          {"int32", "I32"},
                           {"int64", "I64"},          {"uint8", "U8"},
                           {"uint16", "U16"},         {"uint32", "U32"},
                           {"uint64", "U64"},         {"float8e4m3fn", "F8_E4M3"},
                           {"float8e5m2", "F8_E5M2"}, {"float8e8m0", "F8_E8M0"}};
  return kCodes;
}

Tensor tensor_at(const Value& entry, std::string_view data) {
  const auto type = std::ranges::find(type_codes(), entry["dtype"], &Dict::value_type::second);
  if (type == type_codes().end()) fail("the type {} is not supported", to_json(entry["dtype"]));
  const Shape range = entry["data_offsets"].as_shape();
  if (range.rank() != 2 || range[0] < 0 || range[0] > range[1] || range[1] > std::ssize(data)) {
    fail("its bytes {} lie outside the file's {}", to_string(range), data.size());
  }
  return tensor_from_bytes(dtype_named(type->first), entry["shape"].as_shape(),
                           data.substr(range[0], range[1] - range[0]));
}

}  // namespace

std::vector<NamedTensor> parse_safetensors(std::string_view bytes, std::string_view name) {
  uint64_t length = 0;
  if (bytes.size() >= sizeof(length)) std::memcpy(&length, bytes.data(), sizeof(length));
  if (length == 0 || length > bytes.size() - sizeof(length)) fail("this is not a safetensors file, or it is cut short");
  const Value header = parse_json(bytes.substr(sizeof(length), length));
  std::vector<NamedTensor> tensors;
  for (const auto& entry : header.as_dict()) {
    if (entry.first == "__metadata__" || (!name.empty() && entry.first != name)) continue;
    tensors.push_back({entry.first, in_context(entry.first, [&] {
                         return tensor_at(entry.second, bytes.substr(sizeof(length) + length));
                       })});
  }
  if (!name.empty() && tensors.empty())
    fail("it has no tensor '{}'{}", name, suggestion(name, keys_of(header.as_dict())));
  return tensors;
}

std::string encode_safetensors(const std::vector<NamedTensor>& tensors) {
  Dict entries;
  size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const Value& code = lookup(type_codes(), name_of(tensor.dtype()));
    if (!code.is_defined()) fail("kernelry cannot write {} to .safetensors, only to .pb", name_of(tensor.dtype()));
    const size_t end = offset + bytes_in(tensor).size();
    entries.emplace_back(name, Dict{{"dtype", code}, {"shape", tensor.shape()}, {"data_offsets", List{offset, end}}});
    offset = end;
  }
  std::string header = to_json(entries);
  const uint64_t length = round_up(std::ssize(header), 8);
  header.resize(length, ' ');
  std::string bytes = std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + header;
  for (const NamedTensor& named : tensors) bytes += bytes_in(named.tensor);
  return bytes;
}

}  // namespace kernelry::formats
