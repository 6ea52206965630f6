#include "formats/proto.h"

#include <array>
#include <protozero/varint.hpp>

#include "core/text.h"

namespace kernelry::formats {
namespace {

[[noreturn]] void damaged() { fail("this is not in ONNX's format, or it is damaged or cut short"); }

uint64_t take_varint(std::string_view& bytes) {
  const char* at = bytes.data();
  try {
    const uint64_t value = protozero::decode_varint(&at, at + bytes.size());
    bytes.remove_prefix(at - bytes.data());
    return value;
  } catch (const protozero::exception&) {
    damaged();
  }
}

}  // namespace

bool Message::next() {
  if (rest_.empty()) return false;
  const uint64_t key = take_varint(rest_);
  tag_ = key >> 3;
  wire_ = key & 7;
  if (tag_ == 0 || (wire_ > kBytes && wire_ != kFixed32)) damaged();
  if (wire_ == kVarint || wire_ == kBytes) number_ = take_varint(rest_);
  const std::array<uint64_t, 6> lengths{0, 8, number_, 0, 0, 4};
  if (lengths.at(wire_) > rest_.size()) damaged();
  data_ = rest_.substr(0, lengths.at(wire_));
  rest_.remove_prefix(data_.size());
  return true;
}

int64_t Message::integer() const {
  if (wire_ != kVarint) damaged();
  return static_cast<int64_t>(number_);
}

std::string_view Message::bytes() const {
  if (wire_ != kBytes) damaged();
  return data_;
}

void Message::add_integers(std::vector<int64_t>& values) const {
  if (wire_ == kVarint) return values.push_back(integer());
  for (std::string_view packed = bytes(); !packed.empty();) values.push_back(static_cast<int64_t>(take_varint(packed)));
}

std::string_view Message::fixed() const {
  if (wire_ == kVarint) damaged();
  return data_;
}

}  // namespace kernelry::formats
