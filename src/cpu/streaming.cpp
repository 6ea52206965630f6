#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/streaming.cpp"
#include "cpu/streaming.h"

#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "cpu/isa.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

// Only whole lines are streamed: a part of one would cost the memory more than reading it.
void stream_bytes(void* to, const void* from, size_t bytes) {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr size_t kLine = 64;
  const hn::CappedTag<uint8_t, kLine> d;
  auto* target = static_cast<uint8_t*>(to);
  const auto* source = static_cast<const uint8_t*>(from);
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(to) % kLine, bytes);
  const size_t end = bytes - (bytes - head) % kLine;
  if (head > 0) std::memcpy(target, source, head);
  for (size_t i = head; i < end; i += hn::Lanes(d)) hn::Stream(hn::LoadU(d, source + i), d, target + i);
  if (end < bytes) std::memcpy(target + end, source + end, bytes - end);
}

cpu::Streamer own_streamer() { return HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3 ? stream_bytes : nullptr; }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {
HWY_EXPORT(own_streamer);
}  // namespace

cpu::Streamer cpu::streamer_for(uint64_t output_bytes, int64_t isa) {
  // A fixed size, since a virtual machine reports the cache of all its host's cores.
  constexpr uint64_t kLeastBytes = 32 << 20;
  return output_bytes >= kLeastBytes ? for_target(HWY_DISPATCH_TABLE(own_streamer), isa)() : nullptr;
}

void cpu::end_streaming() { hwy::FlushStream(); }

}  // namespace kernelry
#endif
