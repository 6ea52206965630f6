#include "core/cache_key.h"

namespace kernelry {

void append_value(std::string& key, const Value& value) {
  key += static_cast<char>(value.kind());
  switch (value.kind()) {
    case Value::Kind::boolean:
    case Value::Kind::integer: return append_bytes(key, value.as_int());
    case Value::Kind::real: return append_bytes(key, value.as_real());
    case Value::Kind::string: return append_text(key, value.as_string());
    case Value::Kind::dict: return append_dict(key, value.as_dict());
    case Value::Kind::list:
      append_bytes(key, value.as_list().size());
      for (const Value& item : value.as_list()) append_value(key, item);
      return;
    default: return;
  }
}

void append_dict(std::string& key, const Dict& dict) {
  append_bytes(key, dict.size());
  for (const auto& [name, value] : dict) {
    append_text(key, name);
    append_value(key, value);
  }
}

}  // namespace kernelry
