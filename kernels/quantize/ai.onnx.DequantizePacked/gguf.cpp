// DequantizePacked: the manifest function ggufShape(shape of x, attrs), and the CPU's kernel.
// Each format's block comes down to small integers, with a scale and an offset for every 16 of them.
// The loops have fixed lengths, so that compilers make vectors of them.
#include <bit>
#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "core/text.h"
#include "core/tiny.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "package/functions.h"

namespace kernelry::quantize {
namespace {

using Raw = const uint8_t* __restrict;

constexpr int kMostLevels = 256;
constexpr int kSpan = 16;

float half_at(Raw bytes) {
  return static_cast<float>(std::bit_cast<Float16>(static_cast<uint16_t>(bytes[0] | bytes[1] << 8)));
}

// Each run of kRun bytes holds planes of kRun fields: the lowest field of each byte, then the next one, and so on.
// Adds kCount fields, moved up by kShift, to `levels`.
template <int kCount, int kBits, int kRun, int kShift = 0>
void add_planes(Raw bytes, int8_t* __restrict levels) {
  for (int first = 0; first < kCount; bytes += kRun) {
#pragma GCC unroll 8
    for (int low = 0; low < 8; low += kBits, first += kRun) {
      for (int i = 0; i < kRun; ++i)
        levels[first + i] = static_cast<int8_t>(levels[first + i] + ((bytes[i] >> low & ((1 << kBits) - 1)) << kShift));
    }
  }
}

template <int kCount, int kBits, int kRun>
void set_planes(Raw bytes, int8_t* __restrict levels, int8_t least = 0) {
  std::memset(levels, least, kCount);
  add_planes<kCount, kBits, kRun>(bytes, levels);
}

// A number is level · scale + offset.
struct Decoded {
  void scale_all(int count, float scale, float offset = -0.0F) {
    std::fill_n(scales, count / kSpan, scale);
    std::fill_n(offsets, count / kSpan, offset);
  }

  // Each of the `parts` of 256 levels has its own multiple of `unit`.
  void scale_parts(float unit, const int8_t* multiples, int parts) {
    scale_all(kMostLevels, 0);
    for (int i = 0; i < kMostLevels / kSpan; ++i) {
      const int part = i * parts / kSpan;
      scales[i] = unit * static_cast<float>(multiples[part]);
    }
  }

  // Twelve bytes hold eight scales and eight minimums of 6 bits, after the units of both.
  void scale_eighths(Raw block) {
    Raw fields = block + 4;
    const float unit = half_at(block);
    const float offset_unit = half_at(block + 2);
    for (int i = 0; i < kMostLevels / kSpan; ++i) {
      const int part = i / 2 % 4;
      const auto field = [&](int kind) {
        const int early = fields[4 * kind + part];
        return static_cast<float>(i < 8 ? early & 63 : (fields[8 + part] >> (4 * kind) & 15) | (early >> 6) << 4);
      };
      scales[i] = unit * field(0);
      offsets[i] = -(offset_unit * field(1));
    }
  }

  void look_up(int count, const std::array<int8_t, 16>& table) {
    for (int i = 0; i < count; ++i) levels[i] = table[levels[i]];
  }

  int8_t levels[kMostLevels];
  float scales[kMostLevels / kSpan];
  float offsets[kMostLevels / kSpan];
};

constexpr std::array<int8_t, 16> kUnevenLevels{-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};
constexpr std::array<int8_t, 16> kDoubledFloat4{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

// 32 levels of 4 or 5 bits, around their middle or from an offset.
template <int kBits, bool kOffset>
void small_block(Raw block, Decoded& d) {
  Raw fields = block + (kOffset ? 4 : 2);
  set_planes<32, 4, 16>(fields + (kBits == 5 ? 4 : 0), d.levels, kOffset ? 0 : -(1 << (kBits - 1)));
  if (kBits == 5) add_planes<32, 1, 1, 4>(fields, d.levels);
  d.scale_all(32, half_at(block), kOffset ? half_at(block + 2) : -0.0F);
}

template <int kFirst>
void byte_block(Raw block, Decoded& d) {
  std::memcpy(d.levels, block + kFirst, 32);
  d.scale_all(32, half_at(block));
}

void q2_k(Raw block, Decoded& d) {
  set_planes<256, 2, 32>(block + 16, d.levels);
  const float unit = half_at(block + 80);
  const float offset_unit = half_at(block + 82);
  for (int i = 0; i < 16; ++i) {
    d.scales[i] = unit * static_cast<float>(block[i] & 15);
    d.offsets[i] = -(offset_unit * static_cast<float>(block[i] >> 4));
  }
}

void q3_k(Raw block, Decoded& d) {
  set_planes<256, 2, 32>(block + 32, d.levels, -4);
  add_planes<256, 1, 32, 2>(block, d.levels);
  int8_t multiples[16];
  set_planes<16, 4, 8>(block + 96, multiples, -32);
  add_planes<16, 2, 4, 4>(block + 104, multiples);
  d.scale_parts(half_at(block + 108), multiples, 16);
}

void q4_k(Raw block, Decoded& d) {
  set_planes<256, 4, 32>(block + 16, d.levels);
  d.scale_eighths(block);
}

void q5_k(Raw block, Decoded& d) {
  set_planes<256, 4, 32>(block + 48, d.levels);
  add_planes<256, 1, 32, 4>(block + 16, d.levels);
  d.scale_eighths(block);
}

void q6_k(Raw block, Decoded& d) {
  set_planes<256, 4, 64>(block, d.levels, -32);
  add_planes<256, 2, 32, 4>(block + 128, d.levels);
  d.scale_parts(half_at(block + 208), reinterpret_cast<const int8_t*>(block + 192), 16);
}

void q8_k(Raw block, Decoded& d) {
  float scale = 0;
  std::memcpy(&scale, block, sizeof(scale));
  std::memcpy(d.levels, block + 4, 256);
  d.scale_all(256, scale);
}

void iq4_nl(Raw block, Decoded& d) {
  set_planes<32, 4, 16>(block + 2, d.levels);
  d.look_up(32, kUnevenLevels);
  d.scale_all(32, half_at(block));
}

void iq4_xs(Raw block, Decoded& d) {
  set_planes<256, 4, 16>(block + 8, d.levels);
  d.look_up(256, kUnevenLevels);
  int8_t multiples[8];
  set_planes<8, 4, 1>(block + 4, multiples, -32);
  add_planes<8, 2, 1, 4>(block + 2, multiples);
  d.scale_parts(half_at(block), multiples, 8);
}

// A byte is a fraction, whose digits in radix 3 are the planes.
template <int kRun, int kPlanes>
void ternary_planes(Raw bytes, int8_t* __restrict levels) {
  for (int plane = 0, power = 1; plane < kPlanes; ++plane, power *= 3) {
    for (int i = 0; i < kRun; ++i)
      levels[plane * kRun + i] = static_cast<int8_t>(((bytes[i] * power & 0xFF) * 3 >> 8) - 1);
  }
}

void tq1_0(Raw block, Decoded& d) {
  ternary_planes<32, 5>(block, d.levels);
  ternary_planes<16, 5>(block + 32, d.levels + 160);
  ternary_planes<4, 4>(block + 48, d.levels + 240);
  d.scale_all(256, half_at(block + 52));
}

void tq2_0(Raw block, Decoded& d) {
  set_planes<256, 2, 32>(block, d.levels, -1);
  d.scale_all(256, half_at(block + 64));
}

void mxfp4(Raw block, Decoded& d) {
  set_planes<32, 4, 16>(block + 1, d.levels);
  d.look_up(32, kDoubledFloat4);
  d.scale_all(32, block[0] == 0xFF ? 0x1p127F : tiny_values(DType::float8e8m0)[block[0]] / 2);
}

// The scales are float8e4m3fn without a sign, whose NaN means zero.
void nvfp4(Raw block, Decoded& d) {
  set_planes<64, 4, 8>(block + 4, d.levels);
  d.look_up(64, kDoubledFloat4);
  d.scale_all(64, 0);
  for (int i = 0; i < 4; ++i) {
    if (block[i] != 0x7F) d.scales[i] = block[i] == 0xFF ? 240 : tiny_values(DType::float8e4m3fn)[block[i] & 0x7F] / 2;
  }
}

void q1_0(Raw block, Decoded& d) {
  std::memset(d.levels, -1, 128);
  add_planes<128, 1, 1, 1>(block + 2, d.levels);
  d.scale_all(128, half_at(block));
}

void q2_0(Raw block, Decoded& d) {
  set_planes<64, 2, 1>(block + 2, d.levels, -1);
  d.scale_all(64, half_at(block));
}

struct BlockFormat {
  std::string_view name;
  int64_t levels;
  int64_t bytes;
  void (*decode)(Raw, Decoded&);
};

constexpr std::array<BlockFormat, 20> kBlockFormats{{
    {"gguf:q4_0", 32, 18, small_block<4, false>},
    {"gguf:q4_1", 32, 20, small_block<4, true>},
    {"gguf:q5_0", 32, 22, small_block<5, false>},
    {"gguf:q5_1", 32, 24, small_block<5, true>},
    {"gguf:q8_0", 32, 34, byte_block<2>},
    {"gguf:q8_1", 32, 36, byte_block<4>},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, q4_k},
    {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, q8_k},
    {"gguf:iq4_nl", 32, 18, iq4_nl},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, tq2_0},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
    {"gguf:q1_0", 128, 18, q1_0},
    {"gguf:q2_0", 64, 18, q2_0},
}};

const BlockFormat& block_format(const Value& attrs) {
  std::vector<std::string> names;
  for (const BlockFormat& format : kBlockFormats) {
    if (format.name == attrs["format"].as_string()) return format;
    names.emplace_back(format.name);
  }
  refuse("the format '{}' is not supported, only {}", attrs["format"].as_string(), join(names));
}

Value gguf_shape(const jinja::Arguments& a) {
  const BlockFormat& format = block_format(a[1]);
  const Shape shape = a[1]["shape"].as_shape();
  const int64_t bytes = checked_multiply(shape.count() / format.levels, format.bytes);
  if (shape.rank() == 0 || shape.back() % format.levels != 0)
    refuse("shape is {}, but its last size must be a multiple of {}", to_string(shape), format.levels);
  if (const int64_t given = a[0].as_shape().count(); given != bytes)
    refuse("x has {} bytes, but {} in {} takes {}", given, to_string(shape), format.name, bytes);
  return shape;
}

class GgufKernel final : public CpuKernel {
 public:
  explicit GgufKernel(const CpuKernelInfo& info)
      : format_(block_format(info.attrs)),
        converter_(info.outputs[0].dtype, info.outputs[0].dtype == DType::float64 ? DType::float64 : DType::float32,
                   info.isa) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    constexpr int64_t kRun = 4 * kMostLevels;
    constexpr int64_t kTaskElements = 16 * kRun;
    const MutableView& y = outputs[0];
    const int64_t total = y.shape.count();
    for_each_range(context, total, kTaskElements, [&](int64_t start, int64_t end) {
      std::array<float, kRun> buffer;
      for (int64_t first = start; first < end; first += kRun) {
        const int64_t count = std::min(kRun, total - first);
        decode(static_cast<const uint8_t*>(inputs[0].data) + first / format_.levels * format_.bytes, count,
               y.dtype == DType::float32 ? static_cast<float*>(y.data) + first : buffer.data());
        if (y.dtype == DType::float64) std::copy_n(buffer.begin(), count, static_cast<double*>(y.data) + first);
        if (!converter_.same) converter_.narrow(buffer.data(), count, y.data, first);
      }
    });
  }

 private:
  void decode(const uint8_t* blocks, int64_t count, float* __restrict to) const {
    Decoded d;
    for (; count > 0; count -= format_.levels, blocks += format_.bytes) {
      format_.decode(blocks, d);
      for (int64_t span = 0; span < format_.levels / kSpan; ++span, to += kSpan) {
        for (int i = 0; i < kSpan; ++i)
          to[i] = static_cast<float>(d.levels[span * kSpan + i]) * d.scales[span] + d.offsets[span];
      }
    }
  }

  BlockFormat format_;
  cpu::Converter converter_;
};

const ManifestFunction kGgufShape("ggufShape", gguf_shape);
const cpu::BuiltinKernel kGguf("gguf_blocks",
                               [](const CpuKernelInfo& info) { return std::make_unique<GgufKernel>(info); });

}  // namespace
}  // namespace kernelry::quantize
