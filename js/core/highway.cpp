// What Highway's headers need of its library when there is a single target.
#include <hwy/targets.h>

#include <cstdlib>

int64_t hwy::SupportedTargets() { return HWY_STATIC_TARGET; }

// NOLINTNEXTLINE(modernize-avoid-variadic-functions)
void hwy::Abort(const char* /*file*/, int /*line*/, const char* /*format*/, ...) { std::abort(); }
