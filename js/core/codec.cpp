#include "codec.h"

#include <cstring>

#include "core/cache_key.h"

namespace kernelry::js {
namespace {

// A `whole` number travels as a double, a `big` one as an int64.
enum class Tag : uint8_t { undefined, null, no, yes, whole, real, string, list, dict, big };

constexpr int64_t kLargestWhole = (int64_t{1} << 53) - 1;

void begin(Tag tag, size_t count, std::string& bytes) {
  append_bytes(bytes, tag);
  append_bytes(bytes, static_cast<uint32_t>(count));
}

void encode_text(const std::string& text, std::string& bytes) {
  begin(Tag::string, text.size(), bytes);
  bytes += text;
}

template <class T>
T take(const char*& bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  bytes += sizeof(T);
  return value;
}

}  // namespace

void encode(const Value& value, std::string& bytes) {
  switch (value.kind()) {
    case Value::Kind::null: return append_bytes(bytes, Tag::null);
    case Value::Kind::boolean: return append_bytes(bytes, value.truthy() ? Tag::yes : Tag::no);
    case Value::Kind::integer:
      if (value.as_int() > kLargestWhole || value.as_int() < -kLargestWhole) {
        append_bytes(bytes, Tag::big);
        return append_bytes(bytes, value.as_int());
      }
      [[fallthrough]];
    case Value::Kind::real: append_bytes(bytes, Tag::real); return append_bytes(bytes, value.as_real());
    case Value::Kind::string: return encode_text(value.as_string(), bytes);
    case Value::Kind::list:
      begin(Tag::list, value.as_list().size(), bytes);
      for (const Value& item : value.as_list()) encode(item, bytes);
      return;
    case Value::Kind::dict:
      begin(Tag::dict, value.as_dict().size(), bytes);
      for (const auto& [key, member] : value.as_dict()) {
        encode_text(key, bytes);
        encode(member, bytes);
      }
      return;
    default: return append_bytes(bytes, Tag::undefined);
  }
}

Value decode(const char*& bytes) {
  switch (take<Tag>(bytes)) {
    case Tag::null: return nullptr;
    case Tag::no: return false;
    case Tag::yes: return true;
    case Tag::whole: return static_cast<int64_t>(take<double>(bytes));
    case Tag::real: return take<double>(bytes);
    case Tag::big: return take<int64_t>(bytes);
    case Tag::string: {
      const auto length = take<uint32_t>(bytes);
      bytes += length;
      return std::string_view(bytes - length, length);
    }
    case Tag::list: {
      List items(take<uint32_t>(bytes));
      for (Value& item : items) item = decode(bytes);
      return items;
    }
    case Tag::dict: {
      Dict members(take<uint32_t>(bytes));
      for (auto& [key, member] : members) {
        key = decode(bytes).as_string();
        member = decode(bytes);
      }
      return members;
    }
    default: return {};
  }
}

}  // namespace kernelry::js
