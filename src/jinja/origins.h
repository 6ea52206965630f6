// Where in the templates each line of a rendered text comes from.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kernelry::jinja {

// Holds from `offset` in the text up to the next.
struct Origin {
  size_t offset = 0;
  std::string_view file;
  int line = 0;
  bool literal = false;  // the template's own text, whose lines count on; else all of it is one tag's
};

// Ends each line with `// file:line`. A shader's compiler then shows that when it quotes a faulty line.
std::string with_origins(std::string_view text, std::span<const Origin> origins);

}  // namespace kernelry::jinja
