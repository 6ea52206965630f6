// Quantized weights times a few rows, in float32. Each task passes once over its panels, decoding them in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_nbits_stream.cpp"
#include <hwy/foreach_target.h>

#include "cpu/vector_kernel.h"
#include "gemm/nbits_panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

#define KERNELRY_UNROLLED _Pragma("GCC unroll 16")

// Rows that share the decoding. Two cost as much this way as one by one.
constexpr int kSharingRows = 4;

// Of whole steps.
using RowsOfA = std::array<const float*, kSharingRows>;

// sums is [kRows][kPanelColumns].
template <class Decode, int kRows>
void rows_times_panel(const NBitsProblem& p, RowsOfA a, Panel panel, float* HWY_RESTRICT sums) {
  constexpr int kNumbers = Decode::kNumbers;
  // A single row sums even and odd k apart, so that multiplications need not wait for each other.
  constexpr int kChains = kRows == 1 ? 2 : 1;
  const hn::ScalableTag<float> d;
  const uint32_t* words = panel.words;
  std::fill_n(sums, kRows * kPanelColumns, 0.0F);
  for (int64_t k = 0, block = 0; k < p.product.k; ++block) {
    Decode decode[kPanelVectors];
    Floats parts[kRows * kChains][kPanelVectors];
    KERNELRY_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
      decode[v].enter_block(p, panel, block, v);
      KERNELRY_UNROLLED for (int i = 0; i < kRows * kChains; ++i) parts[i][v] = hn::Zero(d);
    }
    fetch_ahead(panel.scales + block * kPanelColumns, kPanelColumns, kScalesAhead);
    for (const int64_t end = std::min(k + p.block_size, p.product.k); k < end; k += kNumbers, words += kPanelColumns) {
      fetch_ahead(words, kPanelColumns, kWordsAhead);
      KERNELRY_UNROLLED for (int j = 0; j < kNumbers; ++j) {
        KERNELRY_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
          const Floats weights = decode[v](hn::Load(hn::ScalableTag<uint32_t>(), words + v * kLanes<float>), j);
          KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
            Floats& part = parts[i * kChains + j % kChains][v];
            part = hn::MulAdd(weights, hn::Set(d, a[i][k + j]), part);
          }
        }
      }
    }
    KERNELRY_UNROLLED for (int v = 0; v < kPanelVectors; ++v) {
      KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
        const Floats part = kChains == 1 ? parts[i][v] : hn::Add(parts[0][v], parts[1][v]);
        float* sum = sums + i * kPanelColumns + v * kLanes<float>;
        hn::Store(hn::MulAdd(part, panel.scale(block, v), hn::Load(d, sum)), d, sum);
      }
    }
  }
}

template <class Decode>
struct RowsTimesPanel {
  // Up to kSharingRows of them, `pitch` apart.
  static void run(const NBitsProblem& p, const float* a, int64_t pitch, int64_t count, Panel panel, float* sums) {
    RowsOfA rows{};
    for (int64_t i = 0; i < kSharingRows; ++i) rows[i] = a + std::min(i, count - 1) * pitch;
    if (count == 1) return rows_times_panel<Decode, 1>(p, rows, panel, sums);
    rows_times_panel<Decode, kSharingRows>(p, rows, panel, sums);
  }
};

#undef KERNELRY_UNROLLED

class NBitsStream final : public CpuKernel {
 public:
  explicit NBitsStream(const CpuKernelInfo& info) : format_(info), tasks_(column_tasks_for(format_, 1, info.threads)) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const gemm::Problem& p = format_.problem.product;
    const Panels panels(format_, inputs, context);
    const int64_t pitch = round_up(p.k, kStep);
    const bool in_place = p.dtype == DType::float32 && pitch == p.k;
    const HostBuffer widened = in_place ? HostBuffer() : HostBuffer(p.m * pitch * sizeof(float));
    for (int64_t row = 0; row < p.m && !in_place; ++row)
      load_activations(p, inputs[0], row, kStep, static_cast<float*>(widened.data()) + row * pitch);
    const auto* a = static_cast<const float*>(in_place ? inputs[0].data : widened.data());

    const auto multiply = for_format<RowsTimesPanel>(format_.problem);
    context.parallel_for(tasks_, [&](size_t task) {
      const gemm::Range own = gemm::part_of(format_.panels, 1, tasks_, static_cast<int64_t>(task));
      for (int64_t index = own.first; index < own.first + own.count; ++index) {
        const Panel panel = panels.at(index);
        if (index == own.first) fetch_start(panel);
        for (int64_t row = 0; row < p.m; row += kSharingRows) {
          const int64_t count = std::min<int64_t>(kSharingRows, p.m - row);
          alignas(64) float sums[kSharingRows * kPanelColumns];
          multiply(format_.problem, a + row * pitch, pitch, count, panel, sums);
          store_sums(p, inputs, outputs[0], {row, count}, index, sums);
        }
      }
    });
  }

 private:
  PanelFormat format_;
  int64_t tasks_;
};

std::unique_ptr<CpuKernel> make_nbits_stream(const CpuKernelInfo& info) { return std::make_unique<NBitsStream>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("gemm.nbits_stream", make_nbits_stream)
#endif
