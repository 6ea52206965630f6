// Builds the keys of caches: bytes that are equal exactly when what was appended is.
#pragma once

#include <string>
#include <string_view>

#include "kernelry/value.h"
#include "kernelry/view.h"

namespace kernelry {

// Of a plain value.
template <class T>
void append_bytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

inline void append_text(std::string& key, std::string_view text) {
  append_bytes(key, text.size());
  key += text;
}

// `tag` tells apart tensors that are treated differently.
inline void append_layout(std::string& key, const Layout& layout, char tag) {
  key.append({tag, static_cast<char>(layout.dtype), static_cast<char>(layout.shape.rank())});
  for (const Shape* numbers : {&layout.shape, &layout.strides}) {
    key.append(reinterpret_cast<const char*>(numbers->begin()), numbers->rank() * sizeof(int64_t));
  }
}

void append_value(std::string& key, const Value& value);
void append_dict(std::string& key, const Dict& dict);

}  // namespace kernelry
