// Reads the fields of a protobuf message in place. Unlike protozero's reader it takes lengths past 4 GiB, and answers
// a field of the wrong wire type with an error.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kernelry::formats {

class Message {
 public:
  explicit Message(std::string_view bytes) : rest_(bytes) {}

  // Moves to the next field; false at the end.
  bool next();
  uint64_t tag() const { return tag_; }

  int64_t integer() const;
  std::string_view bytes() const;
  std::string text() const { return std::string(bytes()); }
  // Repeated fields, which may come packed or one value at a time: integers, and the bytes of floats or doubles.
  void add_integers(std::vector<int64_t>& values) const;
  std::string_view fixed() const;

 private:
  enum Wire : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

  std::string_view rest_;
  uint64_t tag_ = 0;
  uint64_t wire_ = 0;
  uint64_t number_ = 0;
  std::string_view data_;
};

}  // namespace kernelry::formats
