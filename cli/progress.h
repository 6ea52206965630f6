// A status line that replaces itself, shown only on a terminal.
#pragma once

#include <unistd.h>

#include <iostream>
#include <string_view>

namespace kernelry::cli {

// An empty text clears the line, as it must be before anything else is printed.
inline void show_progress(std::string_view text) {
  if (isatty(STDERR_FILENO) == 0) return;
  std::clog << "\r\033[K" << std::flush;  // past the PlainText of std::cerr
  std::cerr << text.substr(0, 78) << std::flush;
}

// The same with a bar, for a `share` from 0 to 1.
inline void show_progress(double share, std::string_view text) {
  constexpr int kWidth = 20;
  const auto filled = static_cast<size_t>(share * kWidth);
  show_progress("[" + std::string(filled, '#') + std::string(kWidth - filled, '.') + "] " + std::string(text));
}

}  // namespace kernelry::cli
