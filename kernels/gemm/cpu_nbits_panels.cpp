// Makes panels of quantized weights, and has what else the kernels that read them share.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_nbits_panels.cpp"
#include <hwy/foreach_target.h>

#include "gemm/nbits_panels-inl.h"
#include "gemm/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using gemm::Range;

template <class Visit>
HWY_INLINE void visit_stored(DType dtype, const Visit& visit) {
  if (dtype == DType::float32) return visit(float());
  if (dtype == DType::float16) return visit(Float16());
  visit(BFloat16());
}

void make_panel(const PanelFormat::Table& table, const void* from, Range columns, void* to) {
  const int64_t first = columns.first * table.pitch;
  if (table.dtype != DType::uint8) {
    return visit_stored(table.dtype, [&]<class S>(S) HWY_ATTR {
      const Matrix<S> source{static_cast<const S*>(from) + first, 1, table.pitch};
      pack_panels(source, table.width, columns.count, static_cast<float*>(to));
    });
  }
  auto* bytes = static_cast<uint8_t*>(to);
  std::fill_n(bytes, table.panel_bytes, 0);
  for (int64_t j = 0; j < columns.count && table.bits > 0; ++j) {
    const int64_t bit = (columns.first + j) * table.bits;
    bytes[j] = static_cast<const uint8_t*>(from)[bit / 8] >> (bit % 8);
  }
  for (int64_t j = 0; j < columns.count && table.bits == 0; ++j) {
    const uint8_t* row = static_cast<const uint8_t*>(from) + first + j * table.pitch;
    for (int64_t i = 0; i < table.width; ++i) bytes[i * kPanelColumns + j] = row[i];
  }
}

Range columns_of(const gemm::Problem& p, int64_t panel) {
  return {panel * kPanelColumns, std::min(kPanelColumns, p.n - panel * kPanelColumns)};
}

template <class Decode>
struct Dequantize {
  // The next panel's words lie `pitch` further on.
  static void run(const NBitsProblem& p, Panel panel, int64_t pitch, Range run, float* HWY_RESTRICT to) {
    constexpr int kNumbers = Decode::kNumbers;
    const hn::ScalableTag<float> d;
    const int64_t last = run.first + run.count;
    for (int64_t k = run.first, end = 0, block = k / p.block_size; k < last; k = end, ++block) {
      end = std::min((block + 1) * p.block_size, last);
      for (int v = 0; v < kPanelVectors; ++v) {
        Decode decode;
        decode.enter_block(p, panel, block, v);
        const Floats scale = panel.scale(block, v);
        const uint32_t* words = panel.words + k / kNumbers * kPanelColumns + v * kLanes<float>;
        float* out = to + (k - run.first) * kPanelColumns + v * kLanes<float>;
        for (int64_t left = end - k; left > 0; left -= kNumbers, words += kPanelColumns) {
          const Words word = hn::Load(hn::ScalableTag<uint32_t>(), words);
          fetch_ahead(words, 1, pitch);
          _Pragma("GCC unroll 16") for (int i = 0; i < kNumbers; ++i, out += kPanelColumns) {
            if (i >= left) break;
            hn::Store(hn::Mul(decode(word, i), scale), d, out);
          }
        }
      }
    }
  }
};

}  // namespace

PanelFormat::PanelFormat(const CpuKernelInfo& info)
    : problem(NBitsProblem::from_value(info.derived["problem"])), panels(ceil_div(problem.product.n, kPanelColumns)) {
  const gemm::Problem p = problem_of(info);
  const auto add = [&](size_t input, DType dtype, int64_t width, int64_t pitch, int64_t bits = 0) {
    const bool constant = info.derived["packOnce"].as_list().at(tables.size()).truthy();
    // The key has all that the packed layout depends on.
    tables.push_back(
        {input, dtype, width, pitch, round_up(width * kPanelColumns * (dtype == DType::uint8 ? 1 : 4), 64),
         constant ? formatted("q{} {} {} {} {} {}", name_of(dtype), p.n, width, pitch, bits, kPanelColumns) : "",
         bits});
  };
  const int64_t blocks = problem.blocks();
  const int64_t zero_bytes = problem.packed_zero_bytes();
  add(NBitsProblem::kB, DType::float32, round_up(p.k, kStep) * problem.bits / 32, problem.column_bytes() / 4);
  add(NBitsProblem::kScales, p.dtype, blocks, blocks);
  if (problem.zero_points == ZeroPoints::typed) add(NBitsProblem::kZeroPoints, p.dtype, blocks, blocks);
  if (problem.zero_points == ZeroPoints::packed) add(NBitsProblem::kZeroPoints, DType::uint8, zero_bytes, zero_bytes);
  if (problem.zero_points == ZeroPoints::shared) add(NBitsProblem::kZeroPoints, DType::uint8, 1, 0, problem.bits);
  if (p.k == 0) tables.clear();
}

Panels::Panels(const PanelFormat& format, std::span<const View> inputs, CpuContext& context)
    : format_(&format), inputs_(inputs), context_(&context) {
  for (size_t i = 0; i < format.tables.size(); ++i) {
    const PanelFormat::Table& table = format.tables[i];
    if (table.key.empty()) continue;
    whole_.at(i) =
        context.packed(table.input, table.key, format.panels * table.panel_bytes, [this, i](void* to) { fill(i, to); });
  }
}

void Panels::fill(size_t table, void* to) const {
  const PanelFormat::Table& own = format_->tables[table];
  context_->parallel_for(format_->panels, [&](size_t panel) {
    make_panel(own, inputs_[own.input].data, columns_of(format_->problem.product, static_cast<int64_t>(panel)),
               static_cast<char*>(to) + panel * own.panel_bytes);
  });
}

void Panels::make_all() {
  for (size_t i = 0; i < format_->tables.size(); ++i) {
    if (whole_.at(i) != nullptr) continue;
    buffers_.at(i) = HostBuffer(format_->panels * format_->tables[i].panel_bytes);
    fill(i, buffers_.at(i).data());
    whole_.at(i) = buffers_.at(i).data();
  }
}

Panel Panels::at(int64_t index) const {
  std::array<const void*, 3> parts{};
  char* scratch = nullptr;
  for (size_t i = 0; i < format_->tables.size(); ++i) {
    const PanelFormat::Table& table = format_->tables[i];
    if (whole_.at(i) != nullptr) {
      parts.at(i) = static_cast<const char*>(whole_.at(i)) + index * table.panel_bytes;
      continue;
    }
    if (scratch == nullptr) {
      int64_t bytes = 0;
      for (const PanelFormat::Table& one : format_->tables) bytes += one.panel_bytes;
      scratch = static_cast<char*>(context_->scratch(bytes));
    }
    make_panel(table, inputs_[table.input].data, columns_of(format_->problem.product, index), scratch);
    parts.at(i) = scratch;
    scratch += table.panel_bytes;
  }
  return {static_cast<const uint32_t*>(parts[0]), static_cast<const float*>(parts[1]), parts[2]};
}

void Panels::dequantize(Range run, Range columns, float* to) const {
  const auto function = for_format<Dequantize>(format_->problem);
  for (int64_t j = 0; j < columns.count; j += kPanelColumns) {
    function(format_->problem, at((columns.first + j) / kPanelColumns), format_->tables[0].panel_bytes / 4, run,
             to + j * run.count);
  }
}

void load_activations(const gemm::Problem& p, const View& a, int64_t row, int64_t unit, float* to) {
  visit_stored(p.dtype, [&]<class S>(S) HWY_ATTR { widen(static_cast<const S*>(a.data) + row * p.k, 1, p.k, to); });
  std::fill(to + p.k, to + round_up(p.k, unit), 0.0F);
}

void store_sums(const gemm::Problem& p, std::span<const View> inputs, const MutableView& y, Range rows, int64_t panel,
                float* sums) {
  const Range columns = columns_of(p, panel);
  visit_stored(p.dtype, [&]<class S>(S) HWY_ATTR {
    float bias[kPanelColumns];
    if (p.has_c) widen(static_cast<const S*>(inputs[NBitsProblem::kBias].data) + columns.first, 1, columns.count, bias);
    for (int64_t i = 0; i < rows.count; ++i) {
      float* row = sums + i * kPanelColumns;
      if (p.has_c) add_to(row, bias, columns.count);
      narrow(row, columns.count, static_cast<S*>(y.data) + (rows.first + i) * p.n + columns.first);
    }
  });
}

int64_t column_tasks_for(const PanelFormat& format, int64_t row_tasks, int threads) {
  // Several tasks for each thread even out their speeds. Fewer products than this, a microsecond's worth of weights
  // from memory, do not pay for one.
  constexpr double kLeastProducts = 16384;
  const gemm::Problem& p = format.problem.product;
  const double products = static_cast<double>(p.m) * static_cast<double>(p.n) * static_cast<double>(p.k);
  const auto tasks =
      static_cast<int64_t>(std::clamp(products / kLeastProducts, 1.0, threads == 1 ? 1.0 : 16.0 * threads));
  return std::min(ceil_div(tasks, row_tasks), format.panels);
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
