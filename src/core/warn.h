// Tells the user of something that is wrong but stops nothing.
#pragma once

#include <string>

namespace kernelry {

void warn(const std::string& text);

// For a front with its own way to warn. Without one, warnings go to stderr.
void on_warning(void (*handler)(const std::string& text));

}  // namespace kernelry
