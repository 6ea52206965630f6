#include "select/marks.h"

#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "copy/runs.h"
#include "core/strided.h"
#include "core/types.h"

namespace kernelry::select {
namespace {

constexpr int64_t kWordBits = 64;
constexpr int64_t kTaskWords = copy::kTaskElements / kWordBits;
constexpr int64_t kBatch = 1024;

// Compilers make vectors of the first loop. The product gathers the low bits of eight bytes in its top one.
template <class T>
uint64_t marks_of_word(const T* x, T magnitude) {
  std::array<uint8_t, kWordBits> flags;
  for (int64_t i = 0; i < kWordBits; ++i) flags[i] = (x[i] & magnitude) != 0;
  uint64_t word = 0;
  for (const uint64_t eight : std::bit_cast<std::array<uint64_t, 8>>(flags))
    word = word >> 8 | ((eight * 0x0102040810204080) & 0xFF00000000000000);
  return word;
}

}  // namespace

Marks::Marks(const View& tensor, int64_t count, CpuContext& context)
    : bits_(ceil_div(count, kWordBits)), ranks_(ceil_div(std::ssize(bits_), kTaskWords) + 1) {
  for_each_piece(context, std::ssize(bits_), kTaskWords, [&](int64_t first, int64_t words) {
    visit_bits(tensor.dtype, [&]<class T>(T) {
      const T magnitude = std::numeric_limits<T>::max() >> (is_float(tensor.dtype) ? 1 : 0);
      std::array<T, kWordBits> last{};
      for (int64_t word = first; word < first + words; ++word) {
        const T* x = static_cast<const T*>(tensor.data) + word * kWordBits;
        const int64_t left = count - word * kWordBits;
        if (left < kWordBits) std::copy_n(x, left, last.data());
        bits_[word] = marks_of_word(left < kWordBits ? last.data() : x, magnitude);
      }
    });
    int64_t marked = 0;
    for (int64_t word = first; word < first + words; ++word) marked += std::popcount(bits_[word]);
    ranks_[first / kTaskWords + 1] = marked;
  });
  std::partial_sum(ranks_.begin(), ranks_.end(), ranks_.begin());
}

void Marks::for_each_batch(CpuContext& context,
                           const std::function<void(int64_t, std::span<const int64_t>)>& visit) const {
  for_each_piece(context, std::ssize(bits_), kTaskWords, [&](int64_t first, int64_t words) {
    std::array<int64_t, kBatch + kWordBits> places;
    int64_t rank = ranks_[first / kTaskWords];
    int64_t count = 0;
    for (int64_t word = first; word < first + words; ++word) {
      for (uint64_t bits = bits_[word]; bits != 0; bits &= bits - 1)
        places[count++] = word * kWordBits + std::countr_zero(bits);
      if (count < (word + 1 < first + words ? kBatch : 1)) continue;
      visit(rank, std::span(places).first(count));
      rank += std::exchange(count, 0);
    }
  });
}

void take_rows(DType dtype, const void* x, std::span<const int64_t> places, int64_t inner, void* y) {
  visit_bits(dtype, [=]<class T>(T) {
    const T* from = static_cast<const T*>(x);
    T* to = static_cast<T*>(y);
    if (inner == 1) {
      for (const int64_t place : places) *to++ = from[place];
      return;
    }
    for (const int64_t place : places) to = std::copy_n(from + place * inner, inner, to);
  });
}

void Slices::take(const View& x, std::span<const int64_t> places, void* y, CpuContext& context) const {
  if (inner == 0) return;
  const int64_t kept = std::ssize(places);
  for_each_piece(context, outer * kept, ceil_div(copy::kTaskElements, inner), [&](int64_t row, int64_t count) {
    for (const int64_t end = row + count; row < end; row += count) {
      count = std::min(end - row, kept - row % kept);
      take_rows(x.dtype, advance(x.data, row / kept * length * inner, x.dtype), places.subspan(row % kept, count),
                inner, advance(y, row * inner, x.dtype));
    }
  });
}

void write_count(std::span<const MutableView> outputs, int64_t count) {
  if (count > UINT32_MAX) fail("there would be {} results, which do not fit a count of 32 bits", count);
  std::fill_n(static_cast<uint32_t*>(outputs.back().data), outputs.size() - 1, static_cast<uint32_t>(count));
}

}  // namespace kernelry::select
