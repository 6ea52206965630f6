// The digest that a published package gives for each of its files.
#pragma once

#include <string>
#include <string_view>

namespace kernelry {

// SHA-256, in base64.
std::string digest_of(std::string_view bytes);

}  // namespace kernelry
