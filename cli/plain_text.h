// Names come from other people's files, and a terminal would obey the control characters in them.
#pragma once

#include <ostream>

#include "core/text.h"

namespace kernelry::cli {

// While it lives, the stream spells those out.
class PlainText final : public std::streambuf {
 public:
  explicit PlainText(std::ostream& stream) : stream_(&stream), real_(stream.rdbuf(this)) {}
  PlainText(const PlainText&) = delete;
  PlainText& operator=(const PlainText&) = delete;
  ~PlainText() override { stream_->rdbuf(real_); }

 protected:
  int_type overflow(int_type letter) override {
    if (letter == traits_type::eof()) return 0;
    if (letter >= ' ' || letter == '\n' || letter == '\t') return real_->sputc(static_cast<char>(letter));
    const std::string spelled = formatted("\\x{:02x}", letter);
    return real_->sputn(spelled.data(), std::ssize(spelled)) > 0 ? letter : traits_type::eof();
  }

  int sync() override { return real_->pubsync(); }

 private:
  std::ostream* stream_;
  std::streambuf* real_;
};

}  // namespace kernelry::cli
