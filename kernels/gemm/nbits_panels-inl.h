// Quantized weights as the CPU reads them: in panels as wide as a tile, where each lane of a vector holds a 32-bit
// word of its own column. So a block's scales are a vector too, and no sum crosses lanes.
#if defined(KERNELRY_GEMM_NBITS_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_GEMM_NBITS_PANELS_INL_H
#undef KERNELRY_GEMM_NBITS_PANELS_INL_H
#else
#define KERNELRY_GEMM_NBITS_PANELS_INL_H
#endif

#include <array>

#include "core/host_buffer.h"
#include "gemm/cpu_blocking.h"
#include "gemm/epilogue-inl.h"
#include "gemm/nbits.h"
#include "gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

using gemm::NBitsProblem;
using gemm::ZeroPoints;
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;

inline constexpr int64_t kPanelColumns = kTileColumns<float>;
inline constexpr int kPanelVectors = 2;
// Of k. Blocks are whole steps, and steps are whole words.
inline constexpr int64_t kStep = 16;

// Each is rows of kPanelColumns, with zeros in the columns past n. All are null if k is 0.
struct Panel {
  const uint32_t* words;
  const float* scales;
  const void* zero_points;  // bytes as they were packed, or floats

  // For one vector of columns.
  HWY_INLINE Floats scale(int64_t block, int vector) const {
    return hn::Load(hn::ScalableTag<float>(), scales + block * kPanelColumns + vector * kLanes<float>);
  }

  template <int kBits>
  HWY_INLINE Floats zero_point(ZeroPoints kind, int64_t block, int vector) const {
    const hn::ScalableTag<float> d;
    const hn::ScalableTag<int32_t> di;
    if (kind == ZeroPoints::none) return hn::Set(d, 1 << (kBits - 1));
    const int64_t column = vector * kLanes<float>;
    if (kind == ZeroPoints::typed)
      return hn::Load(d, static_cast<const float*>(zero_points) + block * kPanelColumns + column);
    const uint8_t* bytes = static_cast<const uint8_t*>(zero_points) + (block * kBits >> 3) * kPanelColumns + column;
    const auto wide = hn::PromoteTo(di, hn::LoadU(hn::Rebind<uint8_t, decltype(di)>(), bytes));
    const auto shifted = hn::ShiftRightSame(wide, static_cast<int>(block * kBits & 7));
    return hn::ConvertTo(d, hn::And(shifted, hn::Set(di, (1 << kBits) - 1)));
  }
};

// Asks for the `count` elements that lie some way past `data`. The hardware alone would stop at the end of each page.
template <class T>
HWY_INLINE void fetch_ahead(const T* data, int64_t count, int64_t distance) {
  constexpr int64_t kLine = 64 / sizeof(T);
  _Pragma("GCC unroll 8") for (int64_t i = 0; i < count; i += kLine) __builtin_prefetch(data + distance + i, 0, 2);
}
inline constexpr int64_t kWordsAhead = 1024;
inline constexpr int64_t kScalesAhead = 256;

// Asks for what lies before the first thing that a pass from this panel on fetches ahead.
HWY_INLINE void fetch_start(Panel panel) {
  if (panel.words == nullptr) return;
  fetch_ahead(panel.scales, kScalesAhead, 0);
  fetch_ahead(panel.words, kWordsAhead, 0);
}

// Turns a word's numbers into floats, less their zero point. A number is not moved: it stays in the mantissa of a float
// whose exponent makes it count in units, and the leading 1 is subtracted together with the zero point. That is exact,
// unless the zero point is typed and so may have a fraction.
template <int kBits, bool kTyped>
struct Decoder {
  static constexpr int kNumbers = 32 / kBits;
  static constexpr int kPlaces = 16 / kBits;

  static constexpr float leading_one(int place) { return static_cast<float>(1 << (23 - place * kBits)); }

  // For one vector of a panel's columns.
  HWY_INLINE void enter_block(const NBitsProblem& p, const Panel& panel, int64_t block, int vector) {
    const hn::ScalableTag<float> d;
    const Floats zero_point = panel.zero_point<kBits>(p.zero_points, block, vector);
    fraction = zero_point;
    _Pragma("GCC unroll 8") for (int place = 0; place < kPlaces; ++place) {
      const Floats one = hn::Set(d, leading_one(place));
      offsets[place] = kTyped ? one : hn::Add(one, zero_point);
    }
  }

  HWY_INLINE Floats operator()(Words word, int index) const {
    const hn::ScalableTag<float> d;
    const hn::ScalableTag<uint32_t> du;
    const int place = index % kPlaces;
    const Words half = index < kPlaces ? word : hn::ShiftRight<16>(word);
    const Words mask = hn::Set(du, ((1U << kBits) - 1) << (place * kBits));
    const Words bits = hn::OrAnd(hn::BitCast(du, hn::Set(d, leading_one(place))), half, mask);
    const Floats number = hn::Sub(hn::BitCast(d, bits), offsets[place]);
    return kTyped ? hn::Sub(number, fraction) : number;
  }

  Floats offsets[kPlaces];
  Floats fraction;
};

// The same for numbers that pick from a codebook, which lies in one or two registers if it can.
struct CodeDecoder {
  static constexpr int kNumbers = 8;

  HWY_INLINE void enter_block(const NBitsProblem& p, const Panel& /*panel*/, int64_t /*block*/, int /*vector*/) {
    codebook = p.codebook.data();
    low = hn::LoadU(hn::ScalableTag<float>(), codebook);
    high = hn::LoadU(hn::ScalableTag<float>(), codebook + 16 - kLanes<float>);
  }

  HWY_INLINE Floats operator()(Words word, int index) const {
    const hn::ScalableTag<float> d;
    const hn::ScalableTag<int32_t> di;
    const auto shifted = hn::BitCast(di, hn::ShiftRightSame(word, 4 * (index ^ 1)));
    if constexpr (kLanes<float> < 8) return hn::GatherIndex(d, codebook, hn::And(shifted, hn::Set(di, 15)));
    const auto lanes = hn::IndicesFromVec(d, hn::And(shifted, hn::Set(di, kLanes<float> - 1)));
    if constexpr (kLanes<float> == 16) return hn::TableLookupLanes(low, lanes);
    return hn::IfThenElse(hn::RebindMask(d, hn::TestBit(shifted, hn::Set(di, 8))), hn::TableLookupLanes(high, lanes),
                          hn::TableLookupLanes(low, lanes));
  }

  Floats low;
  Floats high;
  const float* codebook;
};

// Function<the problem's decoder>::run.
template <template <class> class Function>
auto for_format(const NBitsProblem& p) {
  constexpr std::array kFunctions{Function<Decoder<2, false>>::run, Function<Decoder<2, true>>::run,
                                  Function<Decoder<4, false>>::run, Function<Decoder<4, true>>::run,
                                  Function<Decoder<8, false>>::run, Function<Decoder<8, true>>::run};
  if (!p.codebook.empty()) return &Function<CodeDecoder>::run;
  return kFunctions.at(p.bits / 4 * 2 + (p.zero_points == ZeroPoints::typed ? 1 : 0));
}

// How a kernel's B, scales and zero points become panels.
struct PanelFormat {
  // An input with a row for each column of the product.
  struct Table {
    size_t input;
    DType dtype;    // words are moved as float32
    int64_t width;  // of a row, as far as it is read
    int64_t pitch;
    int64_t panel_bytes;
    std::string key;  // for the packed copy of a constant; else empty
    int64_t bits;     // of a row, if rows share bytes; else 0
  };

  explicit PanelFormat(const CpuKernelInfo& info);

  NBitsProblem problem;
  int64_t panels;
  std::vector<Table> tables;
};

// The panels of one call. Those of a constant are made once, and the others when they are asked for.
class Panels {
 public:
  Panels(const PanelFormat& format, std::span<const View> inputs, CpuContext& context);

  // It may lie in the thread's scratch.
  Panel at(int64_t index) const;

  // Makes all now, so that scratch is not needed.
  void make_all();

  // The GEMM's loader: writes panels of floats, for a run of whole steps that may end at k. It follows make_all().
  void dequantize(gemm::Range run, gemm::Range columns, float* to) const;

 private:
  void fill(size_t table, void* to) const;

  const PanelFormat* format_;
  std::span<const View> inputs_;
  CpuContext* context_;
  std::array<const void*, 3> whole_{};
  std::array<HostBuffer, 3> buffers_;
};

// A row of A as floats, with zeros up to a multiple of `unit`.
void load_activations(const gemm::Problem& p, const View& a, int64_t row, int64_t unit, float* to);

// Adds the bias to rows of one panel's sums, and stores them.
void store_sums(const gemm::Problem& p, std::span<const View> inputs, const MutableView& y, gemm::Range rows,
                int64_t panel, float* sums);

// Into how many tasks a pass over the panels is cut, for each of `row_tasks`.
int64_t column_tasks_for(const PanelFormat& format, int64_t row_tasks, int threads);

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
