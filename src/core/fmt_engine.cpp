// The one file with fmt's engine. This definition must come before any of its headers, so it is compiled apart.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

#include "core/text.h"

namespace kernelry {

std::string format_packed(fmt::string_view pattern, fmt::format_args args) { return fmt::vformat(pattern, args); }

}  // namespace kernelry
