#include "thin_model.h"

#include <protozero/pbf_writer.hpp>

#include "core/text.h"

namespace kernelry::js {
namespace {

// The fields on the way from a model to a weight's bytes: its graph, an initializer, the raw data.
constexpr std::array<uint64_t, 3> kPath{7, 5, 9};
constexpr uint32_t kExternalData = 13;
constexpr uint32_t kDataLocation = 14;
constexpr uint64_t kLeastLeftOut = 32 << 10;

class Thinner {
 public:
  Thinner(const graph::RemoteFile& file, const std::string& location) : file_(&file), location_(&location) {}

  // What it does not understand it copies, for the reader to judge.
  std::string message(uint64_t at, uint64_t end, size_t depth) const {
    std::string thin;
    std::string reference;  // it goes last, since the tensor may go on to say that its data is its own
    uint64_t copied = at;
    while (at < end) {
      const uint64_t start = at;
      const uint64_t key = varint(at, end);
      const uint64_t wire = key & 7;
      const uint64_t number = wire == 0 || wire == 2 ? varint(at, end) : 0;
      const uint64_t length = wire == 1 ? 8 : (wire == 5 ? 4 : (wire == 2 ? number : 0));
      if (length > end - at) break;
      at += length;
      if (key >> 3 != kPath.at(depth) || length < kLeastLeftOut) continue;
      copy(copied, start, thin);
      copied = at;
      protozero::pbf_writer writer(depth + 1 < kPath.size() ? thin : reference);
      if (depth + 1 < kPath.size()) {
        writer.add_message(static_cast<uint32_t>(key >> 3), message(at - length, at, depth + 1));
      } else {
        add_reference(writer, at - length, length);
      }
    }
    copy(copied, end, thin);
    return thin + reference;
  }

 private:
  uint64_t varint(uint64_t& at, uint64_t end) const {
    uint64_t value = 0;
    uint8_t byte = 0x80;
    for (int shift = 0; shift < 64 && at < end && (byte & 0x80) != 0; shift += 7) {
      file_->fetch(at++, 1, &byte);
      value |= uint64_t{byte & 0x7FU} << shift;
    }
    return value;
  }

  void copy(uint64_t from, uint64_t end, std::string& to) const {
    const size_t before = to.size();
    if (end - from > to.max_size() - before) throw std::bad_alloc();
    to.resize(before + static_cast<size_t>(end - from));
    file_->fetch(from, to.size() - before, to.data() + before);
  }

  void add_reference(protozero::pbf_writer& tensor, uint64_t offset, uint64_t length) const {
    for (const auto& [key, value] :
         {std::pair{"location", *location_}, {"offset", std::to_string(offset)}, {"length", std::to_string(length)}}) {
      protozero::pbf_writer entry(tensor, kExternalData);
      entry.add_string(1, key);
      entry.add_string(2, value);
    }
    tensor.add_enum(kDataLocation, 1);
  }

  const graph::RemoteFile* file_;
  const std::string* location_;
};

}  // namespace

std::string thin_model(const graph::RemoteFile& file, const std::string& location) {
  return Thinner(file, location).message(0, file.size, 0);
}

}  // namespace kernelry::js
