#include "core/entropy.h"

#ifdef __EMSCRIPTEN__
#include <wasi/api.h>
#else
#include <sys/random.h>
#include <unistd.h>
#endif

#include "core/text.h"

namespace kernelry {

// Nothing is kept between calls, so a forked process does not repeat its parent.
uint64_t entropy() {
  uint64_t bits = 0;
#ifdef __EMSCRIPTEN__
  const bool drawn = __wasi_random_get(reinterpret_cast<uint8_t*>(&bits), sizeof(bits)) == 0;
#else
  const bool drawn = getentropy(&bits, sizeof(bits)) == 0;
#endif
  if (!drawn) fail("the system gives no random bits, so a seed is needed");
  return bits;
}

}  // namespace kernelry
