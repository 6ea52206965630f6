// Quantized weights times activations that are rounded to 8 bits, for accuracy_level 4. A group of k, which is a block
// or a part of one, is summed in integers and then scaled. Rows are rounded first, then tasks take rectangles.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_nbits_int8.cpp"
#include <hwy/foreach_target.h>

#include <bit>
#include <cstring>
#include <limits>

#include "cpu/vector_kernel.h"
#include "gemm/byte_dot-inl.h"
#include "gemm/nbits_panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

#if HWY_TARGET != HWY_SCALAR

using gemm::Range;

// Rows are cut into tiles of the first of these heights that fits.
constexpr std::array<int, 3> kHeights = kTileRows == 12 ? std::array{12, 4, 1} : std::array{4, 2, 1};
constexpr int64_t kTaskRows = 48;

size_t height_index(int64_t rows) { return rows >= kHeights[0] ? 0 : rows >= kHeights[1] ? 1 : 2; }

// Of one row's group.
struct GroupTerms {
  float scale;
  float sum;  // of the rounded numbers, which the zero point multiplies
};

// The rounded rows of a tile.
struct Activations {
  int8_t* numbers;    // [step][row][kStep], each step in the order in which a word's numbers are taken
  GroupTerms* terms;  // [group][row]
};

// A shift and a mask take from a word one number of each byte. This gives each byte of a step its k.
std::array<uint8_t, kStep> order_of_step(int64_t bits) {
  const int64_t planes = 8 / bits;
  std::array<uint8_t, kStep> order{};
  for (int64_t i = 0; i < kStep; ++i)
    order.at(i) = static_cast<uint8_t>(i / (4 * planes) * 4 * planes + i % 4 * planes + i / 4 % planes);
  return order;
}

// Rounds `count` floats, whole steps, to where the steps lie `pitch` apart.
HWY_INLINE GroupTerms round_group(const float* from, int64_t count, const uint8_t* order, int8_t* to, int64_t pitch) {
  const hn::ScalableTag<float> d;
  const hn::ScalableTag<int32_t> di;
  const hn::Rebind<int8_t, decltype(di)> narrow_bytes;
  const hn::FixedTag<int8_t, kStep> step_bytes;
  // Compared as integers, so that a NaN wins and spoils the scale.
  Ints largest = hn::Zero(di);
  for (int64_t i = 0; i < count; i += kLanes<float>)
    largest = hn::Max(largest, hn::BitCast(di, hn::Abs(hn::LoadU(d, from + i))));
  const auto magnitude = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(di, largest)));
  const float scale = std::max(magnitude / 127, std::numeric_limits<float>::min());
  const Floats factor = hn::Set(d, 1 / scale);
  const auto places = hn::LoadU(step_bytes, reinterpret_cast<const int8_t*>(order));
  Ints sum = hn::Zero(di);
  for (int64_t k = 0; k < count; k += kStep, to += pitch) {
    for (int64_t i = 0; i < kStep; i += kLanes<float>) {
      const Ints rounded = hn::NearestInt(hn::Mul(hn::LoadU(d, from + k + i), factor));
      sum = hn::Add(sum, rounded);
      hn::StoreU(hn::DemoteTo(narrow_bytes, rounded), narrow_bytes, to + i);
    }
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(step_bytes, to), places), step_bytes, to);
  }
  return {scale, static_cast<float>(hn::GetLane(hn::SumOfLanes(di, sum)))};
}

#define KERNELRY_UNROLLED _Pragma("GCC unroll 12")

template <class Dot, int kBits, int kRows>
HWY_INLINE void add_step(const uint32_t* words, const int8_t* numbers, Floats (&dots)[kRows][kPanelVectors]) {
  constexpr int kPlanes = 8 / kBits;
  const hn::ScalableTag<int32_t> di;
  const hn::ScalableTag<uint32_t> du;
  const Words mask = hn::Set(du, 0x01010101U * ((1U << kBits) - 1));
  KERNELRY_UNROLLED for (int quad = 0; quad < kStep / 4; ++quad) {
    Ints weights[kPanelVectors];
    KERNELRY_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
      const Words word = hn::Load(du, words + quad / kPlanes * kPanelColumns + v * kLanes<float>);
      const Words shifted = quad % kPlanes == 0 ? word : hn::ShiftRightSame(word, quad % kPlanes * kBits);
      weights[v] = hn::BitCast(di, kBits == 8 ? word : hn::And(shifted, mask));
    }
    KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
      int32_t four = 0;
      std::memcpy(&four, numbers + i * kStep + quad * 4, 4);
      const Ints activations = hn::Set(di, four);
      KERNELRY_UNROLLED for (int v = 0; v < kPanelVectors; ++v) dots[i][v] =
          Dot::add(dots[i][v], weights[v], activations);
    }
  }
}

// sums is [kRows][kPanelColumns]. A tall tile leaves no registers for it.
template <class Dot, int kBits, int kRows>
void multiply(const NBitsProblem& p, int64_t group_size, Activations a, Panel panel, float* HWY_RESTRICT sums) {
  constexpr int64_t kStepWords = kStep * kBits / 32 * kPanelColumns;
  const hn::ScalableTag<float> d;
  const int64_t depth = round_up(p.product.k, kStep);
  const int block_shift = std::countr_zero(static_cast<uint64_t>(p.block_size));
  const ZeroPoints zero_points = p.zero_points;
  KERNELRY_UNROLLED for (int i = 0; i < kRows * kPanelVectors; ++i) hn::Store(hn::Zero(d), d, sums + i * kLanes<float>);
  for (int64_t k = 0; k < depth; k += group_size, a.terms += kRows) {
    const int64_t block = k >> block_shift;
    const uint32_t* end = panel.words + std::min(group_size, depth - k) / kStep * kStepWords;
    Floats dots[kRows][kPanelVectors];
    KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
      KERNELRY_UNROLLED for (int v = 0; v < kPanelVectors; ++v) dots[i][v] = hn::Zero(d);
    }
    fetch_ahead(panel.scales + block * kPanelColumns, kPanelColumns, kScalesAhead);
    while (panel.words != end) {
      fetch_ahead(panel.words, kStepWords, kWordsAhead);
      add_step<Dot, kBits, kRows>(panel.words, a.numbers, dots);
      panel.words += kStepWords;
      a.numbers += kRows * kStep;
    }
    KERNELRY_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
      const Floats zero_point = panel.zero_point<kBits>(zero_points, block, v);
      const Floats scale = panel.scale(block, v);
      KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
        const Floats dot = Dot::total(dots[i][v]);
        const Floats centred = hn::NegMulAdd(zero_point, hn::Set(d, a.terms[i].sum), dot);
        float* sum = sums + i * kPanelColumns + v * kLanes<float>;
        hn::Store(hn::MulAdd(hn::Mul(centred, hn::Set(d, a.terms[i].scale)), scale, hn::Load(d, sum)), d, sum);
      }
    }
  }
}

#undef KERNELRY_UNROLLED

// For each height.
struct Microkernels {
  std::array<void (*)(const NBitsProblem&, int64_t, Activations, Panel, float*), kHeights.size()> functions;
  int64_t max_depth;
};

template <class Dot, int kBits>
constexpr Microkernels kMicrokernels{
    {multiply<Dot, kBits, kHeights[0]>, multiply<Dot, kBits, kHeights[1]>, multiply<Dot, kBits, kHeights[2]>},
    Dot::kMaxDepth};

// Null where integers would be no faster than floats.
const Microkernels* microkernels_for(int64_t bits) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if (VnniDot::is_supported())
    return bits == 2 ? &kMicrokernels<VnniDot, 2> : bits == 4 ? &kMicrokernels<VnniDot, 4> : &kMicrokernels<VnniDot, 8>;
#endif
  return bits == 2 ? &kMicrokernels<HalfLaneDot, 2> : bits == 4 ? &kMicrokernels<HalfLaneDot, 4> : nullptr;
}

class NBitsInt8 final : public CpuKernel {
 public:
  NBitsInt8(const CpuKernelInfo& info, const Microkernels& microkernels)
      : format_(info),
        microkernels_(microkernels),
        order_(order_of_step(format_.problem.bits)),
        group_size_(std::min(format_.problem.block_size, microkernels.max_depth)),
        depth_(round_up(format_.problem.product.k, kStep)),
        groups_(ceil_div(depth_, group_size_)),
        row_tasks_(ceil_div(format_.problem.product.m, kTaskRows)),
        column_tasks_(column_tasks_for(format_, row_tasks_, info.threads)) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const gemm::Problem& p = format_.problem.product;
    const Panels panels(format_, inputs, context);
    const int64_t bytes = p.m * (depth_ + groups_ * int64_t{sizeof(GroupTerms)});
    alignas(64) int8_t few[4096];  // which spare a small call an allocation
    const HostBuffer many = bytes > std::ssize(few) ? HostBuffer(bytes) : HostBuffer();
    int8_t* rounded = many.size() > 0 ? static_cast<int8_t*>(many.data()) : few;

    const int64_t parts = ceil_div(p.m, kHeights[0]);
    context.parallel_for(parts, [&](size_t part) {
      round_rows(inputs[0], gemm::part_of(p.m, kHeights[0], parts, static_cast<int64_t>(part)), rounded, context);
    });
    context.parallel_for(row_tasks_ * column_tasks_, [&](size_t task) {
      const Range rows = gemm::part_of(p.m, kHeights[0], row_tasks_, static_cast<int64_t>(task) % row_tasks_);
      const Range own = gemm::part_of(format_.panels, 1, column_tasks_, static_cast<int64_t>(task) / row_tasks_);
      for (int64_t index = own.first; index < own.first + own.count; ++index) {
        const Panel panel = panels.at(index);
        if (index == own.first) fetch_start(panel);
        each_tile(rows, rounded, [&](Range tile, Activations a) {
          alignas(64) float sums[kHeights[0] * kPanelColumns];
          microkernels_.functions.at(height_index(tile.count))(format_.problem, group_size_, a, panel, sums);
          store_sums(p, inputs, outputs[0], tile, index, sums);
        });
      }
    });
  }

 private:
  template <class Visit>
  void each_tile(Range rows, int8_t* rounded, const Visit& visit) const {
    auto* terms = reinterpret_cast<GroupTerms*>(rounded + format_.problem.product.m * depth_);
    for (int64_t row = rows.first, end = row + rows.count, height = 0; row < end; row += height) {
      height = kHeights.at(height_index(end - row));
      visit(Range{row, height}, Activations{rounded + row * depth_, terms + row * groups_});
    }
  }

  void round_rows(const View& a, Range rows, int8_t* rounded, CpuContext& context) const {
    auto* row = static_cast<float*>(context.scratch(depth_ * sizeof(float)));
    each_tile(rows, rounded, [&](Range tile, Activations to) HWY_ATTR {
      for (int64_t i = 0; i < tile.count; ++i) {
        load_activations(format_.problem.product, a, tile.first + i, kStep, row);
        for (int64_t group = 0, k = 0; group < groups_; ++group, k += group_size_) {
          to.terms[group * tile.count + i] = round_group(row + k, std::min(group_size_, depth_ - k), order_.data(),
                                                         to.numbers + k * tile.count + i * kStep, tile.count * kStep);
        }
      }
    });
  }

  PanelFormat format_;
  Microkernels microkernels_;
  std::array<uint8_t, kStep> order_;
  int64_t group_size_;
  int64_t depth_;  // k, in whole steps
  int64_t groups_;
  int64_t row_tasks_;
  int64_t column_tasks_;
};

#endif

std::unique_ptr<CpuKernel> make_nbits_int8(const CpuKernelInfo& info) {
#if HWY_TARGET != HWY_SCALAR
  if (const Microkernels* microkernels = microkernels_for(info.derived["problem"]["bits"].as_int()))
    return std::make_unique<NBitsInt8>(info, *microkernels);
#endif
  return cpu::make_kernel(info.derived["fewRows"].truthy() ? "gemm.nbits_stream" : "gemm.packed", info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("gemm.nbits_int8", make_nbits_int8)
#endif
