// memcpy for runs that may be long.
#pragma once

#include <cstdint>
#include <cstring>

namespace kernelry {

// Beyond 2 KiB glibc may use `rep movsb`, which on Zen 3 is eight times slower if the destination lies just after the
// source within a page. NumPy's large arrays, at 16 bytes into a page, lie so after ours.
inline void copy_bytes(void* to, const void* from, size_t count) {
  constexpr size_t kPiece = 2048;
  auto* target = static_cast<char*>(to);
  const auto* source = static_cast<const char*>(from);
  const uintptr_t ahead = (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) % 4096;
  for (; count > kPiece && ahead > 0 && ahead < 32; count -= kPiece, target += kPiece, source += kPiece)
    std::memmove(target, source, kPiece);  // which, unlike memcpy of a fixed size, compilers leave to the library
  std::memcpy(target, source, count);
}

}  // namespace kernelry
