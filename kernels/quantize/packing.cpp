// Pack and Unpack: the manifest function packingProblem(x, attrs, count), and the CPU's kernel.
// Along an axis each group of codes is one number in their radix, and those numbers are a stream of bits.
#include <bit>
#include <cstring>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/text.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "package/functions.h"

namespace kernelry::quantize {
namespace {

struct Grouping {
  explicit Grouping(const Value& attrs) {
    const auto given = [&](const char* name) { return attrs[name].is_number(); };
    if (given("bits") == given("radix") || given("radix") != given("group_size"))
      refuse("give either bits, or both radix and group_size");
    const int64_t bits = given("bits") ? attrs["bits"].as_int() : 1;
    if (bits < 1 || bits > 8) refuse("bits is {}, but must be 1 to 8", bits);
    radix = given("bits") ? int64_t{1} << bits : attrs["radix"].as_int();
    size = given("bits") ? 1 : attrs["group_size"].as_int();
    if (radix < 2 || radix > 256) refuse("radix is {}, but must be 2 to 256", radix);
    bool fits = size > 0;
    for (int64_t i = 0; fits && i < size; ++i) fits = !__builtin_mul_overflow(limit, radix, &limit);
    if (!fits) refuse("group_size is {}, but must be positive, and {} to that power must fit in an int64", size, radix);
    width = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(limit - 1)));
  }

  int64_t words(int64_t codes, int64_t word_bytes) const {
    return ceil_div(checked_multiply(ceil_div(codes, size), width), 8 * word_bytes);
  }

  int64_t radix;
  int64_t size;
  int64_t limit = 1;  // of a group's number
  int64_t width;      // in bits
};

// `count` is none for Pack.
Value packing_problem(const jinja::Arguments& a) {
  const Shape x = a[0]["shape"].as_shape();
  const Grouping grouping(a[1]);
  const size_t axis = normal_axis(a[1]["axis"].as_int(), x, "X");
  Shape y = x;
  if (a[2].is_number()) {
    y[axis] = a[2].as_int();
    if (y[axis] < 0) refuse("count is {}, but must not be negative", y[axis]);
    const int64_t words = grouping.words(y[axis], a[0]["dtype"] == "uint8" ? 1 : 4);
    if (words != x[axis])
      refuse("X is {}, but {} codes take {} words along the axis {}", to_string(x), y[axis], words, axis);
  } else {
    y[axis] = grouping.words(x[axis], a[1]["output_type"] == static_cast<int>(DType::uint8) ? 1 : 4);
  }
  return Dict{{"outputShape", y}, {"axis", axis}};
}

// Both directions move eight bytes at a time, so a stream needs that many more behind it.
class BitStream {
 public:
  explicit BitStream(uint8_t* bytes) : bytes_(bytes) {}

  // At most 56 bits.
  void write(uint64_t number, int64_t bits) {
    waiting_ |= number << held_;
    std::memcpy(bytes_, &waiting_, sizeof(waiting_));
    waiting_ >>= (held_ + bits) & ~7;
    skip(bits);
  }

  uint64_t read(int64_t bits) {
    uint64_t word = 0;
    std::memcpy(&word, bytes_, sizeof(word));
    word = (word >> held_) & ((uint64_t{1} << bits) - 1);
    skip(bits);
    return word;
  }

 private:
  void skip(int64_t bits) {
    bytes_ += (held_ + bits) >> 3;
    held_ = (held_ + bits) & 7;
  }

  uint8_t* bytes_;
  uint64_t waiting_ = 0;
  int64_t held_ = 0;
};

class PackingKernel final : public CpuKernel {
 public:
  explicit PackingKernel(const CpuKernelInfo& info) : g_(info.attrs), packs_(info.inputs.size() == 1) {
    const Layout x = info.inputs[0].value_or(Layout());
    const Layout& codes = packs_ ? x : info.outputs[0];
    const auto axis = static_cast<size_t>(info.derived["problem"]["axis"].as_int());
    word_bytes_ = static_cast<int64_t>(size_of(packs_ ? info.outputs[0].dtype : x.dtype));
    length_ = codes.shape[axis];
    inner_ = axes_of(codes.shape, axis + 1, codes.shape.rank()).count();
    // Any 32 groups are whole words. Across a row's neighbours, pieces are short enough to share cache lines.
    piece_ = round_up(inner_ == 1 ? 4096 : 256, 32 * g_.size);
    pieces_ = {axes_of(codes.shape, 0, axis).count(), ceil_div(length_, piece_), inner_};
    if (std::has_single_bit(static_cast<uint64_t>(g_.radix))) bits_ = g_.width / g_.size;
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t task_pieces = ceil_div(1 << 16, std::min(piece_, length_));
    const int64_t row_words = g_.words(length_, word_bytes_);
    const int64_t piece_words = g_.words(piece_, word_bytes_);
    for_each_piece(context, pieces_.count(), task_pieces, [&](int64_t first, int64_t left) {
      auto* codes = static_cast<uint8_t*>(context.scratch(2 * (piece_ + kSlack)));
      uint8_t* stream = codes + piece_ + kSlack;
      Shape at = position_at(pieces_, first);
      for (; left > 0; --left, step_on(at, pieces_)) {
        const int64_t count = std::min(piece_, length_ - at[1] * piece_);
        const int64_t words = std::min(piece_words, row_words - at[1] * piece_words);
        const int64_t first_code = (at[0] * length_ + at[1] * piece_) * inner_ + at[2];
        const int64_t first_byte = ((at[0] * row_words + at[1] * piece_words) * inner_ + at[2]) * word_bytes_;
        const auto* x = static_cast<const uint8_t*>(inputs[0].data);
        auto* y = static_cast<uint8_t*>(outputs[0].data);
        if (packs_) {
          move_words(x + first_code, inner_, count, 1, codes, 1);
          std::fill_n(codes + count, kSlack, 0);
          std::fill_n(stream + (words - 1) * word_bytes_, word_bytes_, 0);
          pack(codes, count, stream);
          move_words(stream, 1, words, word_bytes_, y + first_byte, inner_);
        } else {
          move_words(x + first_byte, inner_, words, word_bytes_, stream, 1);
          std::fill_n(stream + words * word_bytes_, 16, 0);
          unpack(stream, count, codes);
          move_words(codes, 1, count, 1, y + first_code, inner_);
        }
      }
    });
  }

 private:
  static constexpr int64_t kSlack = 64;  // more than a group

  static void move_words(const uint8_t* from, int64_t from_step, int64_t count, int64_t bytes, uint8_t* to,
                         int64_t to_step) {
    if (from_step == to_step) return void(std::memcpy(to, from, count * bytes));
    for (int64_t i = 0; bytes == 1 && i < count; ++i) to[i * to_step] = from[i * from_step];
    for (int64_t i = 0; bytes == 4 && i < count; ++i) std::memcpy(to + 4 * i * to_step, from + 4 * i * from_step, 4);
  }

  // The low bits of each field of 8, 16 and 32 bits, for as many codes as it has bytes.
  std::array<uint64_t, 3> masks() const {
    const auto low = [&](int64_t codes) { return (uint64_t{1} << (codes * bits_)) - 1; };
    return {low(1) * 0x0001000100010001, low(2) * 0x0000000100000001, low(4)};
  }

  // With a radix that is a power of two, eight codes close up in one register, in three steps.
  void pack(const uint8_t* codes, int64_t count, uint8_t* bytes) const {
    const int64_t bits = bits_;
    const int64_t size = g_.size;
    const int64_t width = g_.width;
    const auto radix = static_cast<uint64_t>(g_.radix);
    uint8_t largest = 0;
    for (int64_t i = 0; i < count; i += kSlack) {
      for (int64_t j = 0; j < kSlack; ++j) largest = std::max(largest, codes[i + j]);
    }
    if (largest >= radix) fail("X holds {}, but its codes must be below {}", largest, radix);
    const auto [ones, twos, fours] = masks();
    for (int64_t i = 0; bits > 0 && i < round_up(count, size); i += 8, bytes += bits) {
      uint64_t word = 0;
      std::memcpy(&word, codes + i, sizeof(word));
      word = (word & ones) | (word >> 8 & ones) << bits;
      word = (word & twos) | (word >> 16 & twos) << (2 * bits);
      word = (word & fours) | (word >> 32) << (4 * bits);
      std::memcpy(bytes, &word, sizeof(word));
    }
    BitStream stream(bytes);
    for (int64_t i = 0; bits == 0 && i < count; i += size) {
      uint64_t number = 0;
      for (int64_t j = size - 1; j >= 0; --j) number = number * radix + codes[i + j];
      stream.write(number & 0xFFFFFFFF, std::min<int64_t>(width, 32));
      if (width > 32) stream.write(number >> 32, width - 32);
    }
  }

  void unpack(uint8_t* bytes, int64_t count, uint8_t* codes) const {
    const int64_t bits = bits_;
    const Grouping g = g_;
    const auto [ones, twos, fours] = masks();
    for (int64_t i = 0; bits > 0 && i < count; i += 8, bytes += bits) {
      uint64_t word = 0;
      std::memcpy(&word, bytes, sizeof(word));
      word = (word & fours) | (word >> (4 * bits) & fours) << 32;
      word = (word & twos) | (word >> (2 * bits) & twos) << 16;
      word = (word & ones) | (word >> bits & ones) << 8;
      std::memcpy(codes + i, &word, sizeof(word));
    }
    BitStream stream(bytes);
    // Below 2²⁴, a product with this is the quotient by the radix.
    const uint64_t inverse = (uint64_t{1} << 32) / g.radix + 1;
    for (int64_t i = 0; bits == 0 && i < count; i += g.size) {
      uint64_t number = stream.read(std::min<int64_t>(g.width, 32));
      if (g.width > 32) number |= stream.read(g.width - 32) << 32;
      if (number >= g.limit) fail("X holds a group with the number {}, but each must be below {}", number, g.limit);
      for (int64_t j = 0; j < g.size; ++j) {
        const uint64_t rest = number >> 24 == 0 ? number * inverse >> 32 : number / g.radix;
        codes[i + j] = static_cast<uint8_t>(number - rest * g.radix);
        number = rest;
      }
    }
  }

  Grouping g_;
  bool packs_;
  int64_t bits_ = 0;  // of a code, if that is a whole number
  int64_t word_bytes_;
  int64_t length_;  // of a row of codes
  int64_t inner_;
  int64_t piece_;
  Shape pieces_;  // before the axis, along it, and after it
};

const ManifestFunction kPackingProblem("packingProblem", packing_problem);
const cpu::BuiltinKernel kPacking("packing",
                                  [](const CpuKernelInfo& info) { return std::make_unique<PackingKernel>(info); });

}  // namespace
}  // namespace kernelry::quantize
