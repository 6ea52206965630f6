#include "core/warn.h"

#include <atomic>
#include <cstdio>

namespace kernelry {
namespace {

std::atomic<void (*)(const std::string&)> warning_handler =
    +[](const std::string& text) { std::fputs(("kernelry: warning: " + text + "\n").c_str(), stderr); };

}  // namespace

void warn(const std::string& text) { warning_handler.load()(text); }
void on_warning(void (*handler)(const std::string&)) { warning_handler = handler; }

}  // namespace kernelry
