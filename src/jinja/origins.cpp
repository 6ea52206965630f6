#include "jinja/origins.h"

#include <algorithm>

#include "core/text.h"
#include "jinja/operators.h"

namespace kernelry::jinja {

std::string with_origins(std::string_view text, std::span<const Origin> origins) {
  std::string annotated;
  size_t current = 0;
  int lines_passed = 0;  // since the current origin's offset
  for (size_t start = 0; start < text.size(); ++lines_passed) {
    const std::string_view line = text.substr(start, text.find('\n', start) - start);
    annotated += line;
    if (const size_t indent = line.find_first_not_of(" \t"); indent != std::string_view::npos) {
      while (current + 1 < origins.size() && origins[current + 1].offset <= start + indent) {
        const size_t offset = std::min(origins[++current].offset, start);
        lines_passed = static_cast<int>(std::ranges::count(text.substr(offset, start - offset), '\n'));
      }
      const Origin& origin = origins[current];
      annotated += formatted("  // {}:{}", origin.file, origin.line + (origin.literal ? lines_passed : 0));
    }
    annotated += '\n';
    check_text_size(annotated.size());
    start += line.size() + 1;
  }
  return annotated;
}

}  // namespace kernelry::jinja
