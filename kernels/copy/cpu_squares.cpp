#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "copy/cpu_squares.cpp"
#include "copy/cpu_squares.h"

#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "cpu/isa.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR
// Each round interleaves the two halves of the vectors, which moves one bit from an element's line to its lane.
template <class T>
HWY_INLINE void transpose_square(const T* from, int64_t from_pitch, T* to, int64_t to_pitch) {
  const hn::Full128<T> d;
  constexpr int kSide = 16 / sizeof(T);
  hn::Vec<decltype(d)> lines[2][kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) lines[0][i] = hn::LoadU(d, from + i * from_pitch);
  int side = 0;
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2, side ^= 1) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      lines[side ^ 1][2 * i] = hn::InterleaveLower(d, lines[side][i], lines[side][i + kSide / 2]);
      lines[side ^ 1][2 * i + 1] = hn::InterleaveUpper(d, lines[side][i], lines[side][i + kSide / 2]);
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) hn::StoreU(lines[side][i], d, to + i * to_pitch);
}

template <class T>
HWY_INLINE void prefetch(const T* line, int64_t count) {
  for (int64_t i = 0; i < count; i += 64 / sizeof(T)) __builtin_prefetch(line + i);
}

// False if the shape does not suit. The last vector of a line overlaps the one before.
template <class T>
HWY_INLINE bool transpose_vectors(const copy::Transposition t) {
  const hn::Full128<T> d;
  constexpr int64_t kSide = 16 / sizeof(T);
  const T* from = static_cast<const T*>(t.from);
  T* to = static_cast<T*>(t.to);
  if (t.lines == 2 && t.to_pitch == 2 && t.length >= kSide) {
    for (int64_t next = 0; next < t.length; next += kSide) {
      const int64_t i = std::min(next, t.length - kSide);
      hn::StoreInterleaved2(hn::LoadU(d, from + i), hn::LoadU(d, from + t.from_pitch + i), d, to + 2 * i);
    }
    return true;
  }
  if (t.length == 2 && t.from_pitch == 2 && t.lines >= kSide) {
    for (int64_t next = 0; next < t.lines; next += kSide) {
      const int64_t i = std::min(next, t.lines - kSide);
      hn::Vec<decltype(d)> even;
      hn::Vec<decltype(d)> odd;
      hn::LoadInterleaved2(d, from + 2 * i, even, odd);
      hn::StoreU(even, d, to + i);
      hn::StoreU(odd, d, to + t.to_pitch + i);
    }
    return true;
  }
  if (t.lines < kSide || t.length < kSide) return false;
  // Lines that lie a power of two apart crowd one cache set, so each is visited only once, by way of the scratch.
  const bool direct = t.to_pitch == t.lines;
  T* turned = direct ? to : static_cast<T*>(t.scratch);
  for (int64_t next_line = 0; next_line < t.lines; next_line += kSide) {
    const int64_t line = std::min(next_line, t.lines - kSide);
    // No hardware foresees lines that lie pages apart.
    for (int64_t ahead = line + 2 * kSide; ahead < std::min(line + 3 * kSide, t.lines); ++ahead)
      prefetch(from + ahead * t.from_pitch, t.length);
    for (int64_t next = 0; next < t.length; next += kSide) {
      const int64_t i = std::min(next, t.length - kSide);
      transpose_square(from + line * t.from_pitch + i, t.from_pitch, turned + i * t.lines + line, t.lines);
    }
  }
  for (int64_t i = 0; i < t.length && !direct; ++i) {
    if (i + 8 < t.length) prefetch(to + (i + 8) * t.to_pitch, t.lines);
    std::memcpy(to + i * t.to_pitch, turned + i * t.lines, t.lines * sizeof(T));
  }
  return true;
}
#endif

template <class T>
void transpose(const copy::Transposition& t) {
#if HWY_TARGET != HWY_SCALAR
  if (transpose_vectors<T>(t)) return;
#endif
  // The inner loop is the longer one.
  const bool along = t.length > t.lines;
  const int64_t count = along ? t.length : t.lines;
  const int64_t from_step = (along ? 1 : t.from_pitch) * int64_t{sizeof(T)};
  const int64_t to_step = along ? t.to_pitch : 1;
  for (int64_t outer = 0; outer < (along ? t.lines : t.length); ++outer) {
    const char* from = static_cast<const char*>(t.from) + outer * (along ? t.from_pitch : 1) * int64_t{sizeof(T)};
    T* to = static_cast<T*>(t.to) + outer * (along ? 1 : t.to_pitch);
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, sizeof(T));
  }
}

copy::Transposer transposer_of(size_t bytes) {
  if (bytes <= 2) return bytes == 1 ? transpose<uint8_t> : transpose<uint16_t>;
  return bytes == 4 ? transpose<uint32_t> : transpose<uint64_t>;
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {

HWY_EXPORT(transposer_of);

}  // namespace

copy::Transposer copy::transposer_for(size_t element_bytes, int64_t isa) {
  return cpu::for_target(HWY_DISPATCH_TABLE(transposer_of), isa)(element_bytes);
}

}  // namespace kernelry
#endif
