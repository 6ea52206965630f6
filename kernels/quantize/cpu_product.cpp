// Products and convolutions of bytes on the CPU. A task takes a block of a's rows through some of b's panels. The zero
// points are taken off at the end, with the sums of a's rows and of b's columns.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/cpu_product.cpp"
#include <hwy/foreach_target.h>

#include <cfloat>
#include <utility>

#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/vector_kernel.h"
#include "quantize/amx-inl.h"
#include "quantize/finish-inl.h"
#include "quantize/staging-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kMinTaskProducts = 1 << 20;

// An input with numbers for the rows or the columns.
class Numbers {
 public:
  Numbers(const quantize::Access& access, const Shape& batch, int64_t isa)
      : port_(access.present() ? access.tensor["port"].as_int() : -1),
        dtype_(access.present() ? access.dtype() : DType::float32),
        batch_(batch),
        batch_steps_(access.batch),
        step_(access.row + access.column),
        reals_(is_float(dtype_) ? dtype_ : DType::float32, DType::float32, isa) {}

  bool present() const { return port_ >= 0; }
  bool varies() const { return step_ != 0; }

  struct Part {
    std::span<const View> inputs;
    int64_t matrix;
    int64_t first;
    int64_t count;
  };

  void read(const Part& part, float absent, float* to) const {
    if (!present()) return void(std::fill_n(to, part.count, absent));
    reals_.widen(start(part), 0, step_, part.count, to);
  }

  // Each plus `shift`.
  void read(const Part& part, int32_t shift, int32_t* to) const {
    if (!present()) return void(std::fill_n(to, part.count, shift));
    if (dtype_ == DType::int32) return void(std::memcpy(to, start(part), part.count * sizeof(int32_t)));
    const auto* from = static_cast<const uint8_t*>(start(part));
    const int32_t sign = dtype_ == DType::int8 ? 0x80 : 0;
    if (step_ == 0) return void(std::fill_n(to, part.count, (*from ^ sign) - sign + shift));
    for_vectors<int32_t>(part.count, [=](auto d, int64_t i) HWY_ATTR {
      const auto wide = hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), from + i));
      hn::StoreU(hn::Add(hn::Xor(wide, hn::Set(d, sign)), hn::Set(d, shift - sign)), d, to + i);
    });
  }

 private:
  const void* start(const Part& part) const {
    return advance(part.inputs[port_].data, offset_at(batch_, batch_steps_, part.matrix) + part.first * step_, dtype_);
  }

  int64_t port_;
  DType dtype_;
  Shape batch_;
  Strides batch_steps_;
  int64_t step_;
  cpu::Converter reals_;
};

// Whether each byte plus `shift` is at most 128.
bool are_small(const uint8_t* bytes, int64_t count, uint8_t shift) {
  constexpr int64_t kPart = 4096;
  bool small = true;
  for (int64_t first = 0; small && first < count; first += kPart) {
    for_vectors<uint8_t>(std::min(kPart, count - first), [&](auto d, int64_t i) HWY_ATTR {
      const auto excess =
          hn::SaturatedSub(hn::Add(hn::LoadU(d, bytes + first + i), hn::Set(d, shift)), hn::Set(d, 128));
      small &= hn::AllTrue(d, hn::Eq(excess, hn::Zero(d)));
    });
  }
  return small;
}

// The patches of an image do not, where one of its lines ends.
bool lie_evenly(const uint8_t* const* rows) {
  for (int64_t i = 2; i < kAmxRows; ++i) {
    if (rows[i] - rows[i - 1] != rows[1] - rows[0]) return false;
  }
  return true;
}

class IntegerProductKernel final : public CpuKernel {
 public:
  IntegerProductKernel(const CpuKernelInfo& info, const TileSet& set)
      : p_(quantize::Product::from_value(info.derived["problem"])),
        set_(set),
        staging_(p_, p_.a.tensor["shape"].as_shape(), set_),
        a_zero_(p_.a_zero, p_.batch, info.isa),
        b_zero_(p_.b_zero, p_.batch, info.isa),
        a_scale_(p_.a_scale, p_.batch, info.isa),
        b_scale_(p_.b_scale, p_.batch, info.isa),
        y_scale_(p_.y_scale, p_.batch, info.isa),
        y_zero_(p_.y_zero, p_.batch, info.isa),
        bias_(p_.bias, p_.batch, info.isa),
        scales_rows_(info.derived["problem"]["scalesRows"].truthy()),
        a_shift_(p_.a.dtype() == DType::int8 ? 128 : 0),
        b_shift_(p_.b.dtype() == DType::int8 ? 0 : -128),
        y_type_(info.outputs[0].dtype),
        b_port_(p_.b.tensor["port"].as_int()),
        b_matrices_(p_.k == 0 ? 1 : p_.b.tensor["shape"].as_shape().count() / (p_.k * p_.n)),
        panels_(ceil_div(p_.n, kWidth)),
        panel_bytes_(kWidth * (std::ssize(staging_.order) + 4)),
        key_(formatted("integer panels {} {} {} {} {} {} {} {}", set_.group, kWidth, staging_.length, p_.n, p_.b.column,
                       b_shift_, to_json(p_.b.tensor["shape"]), to_json(p_.b.tensor["strides"]))),
        small_key_("range of " + key_),
        amx_(set_.group == 4 && p_.m >= kAmxRows && staging_.length > 0 && staging_.length % kAmxDepth == 0 &&
             has_amx()),
        block_rows_(round_up(ceil_div(p_.m, ceil_div(p_.m, kBlockRows)), amx_ ? kAmxRows : kTileRows)) {
    const int64_t row_tasks = p_.batch.count() * ceil_div(p_.m, block_rows_);
    const int64_t least = ceil_div(kMinTaskProducts, block_rows_ * panel_bytes_);
    task_panels_ = std::max(least, ceil_div(panels_, info.threads == 1 ? 1 : ceil_div(4 * info.threads, row_tasks)));
    tasks_ = {p_.batch.count(), ceil_div(p_.m, block_rows_), ceil_div(panels_, task_panels_)};
  }

  bool takes_strided(size_t input) const override { return p_.geometry && input == 0; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const auto fill = [&](void* memory) {
      context.parallel_for(b_matrices_ * panels_, [&](size_t task) {
        pack(static_cast<const uint8_t*>(inputs[b_port_].data), static_cast<int64_t>(task),
             static_cast<int8_t*>(memory), context);
      });
    };
    const int64_t bytes = checked_multiply(b_matrices_ * panels_, panel_bytes_);
    const void* packed = context.packed(b_port_, key_, bytes, std::cref(fill));
    HostBuffer own;
    if (packed == nullptr) {
      own = HostBuffer(bytes);
      fill(own.data());
      packed = own.data();
    }
    int32_t padding = 0;
    a_zero_.read({inputs, 0, 0, 1}, a_shift_, &padding);
    std::array<HostBuffer, 2> memory;
    const uint8_t* a = staging_.stage(inputs[0].data, static_cast<uint8_t>(padding), memory, context);
    context.parallel_for(tasks_.count(), [&](size_t task) {
      multiply_block(inputs, a, static_cast<const int8_t*>(packed), position_at(tasks_, static_cast<int64_t>(task)),
                     outputs[0].data, context);
    });
  }

  // Whether b, made signed, is within ±64.
  bool has_small_weights(std::span<const View> inputs, CpuContext& context) const {
    const auto look = [&](void* answer) {
      *static_cast<bool*>(answer) = are_small(static_cast<const uint8_t*>(inputs[b_port_].data),
                                              inputs[b_port_].shape.count(), static_cast<uint8_t>(64 + b_shift_));
    };
    bool small = false;
    if (const void* known = context.packed(b_port_, small_key_, sizeof(small), std::cref(look)))
      return *static_cast<const bool*>(known);
    look(&small);
    return small;
  }

 private:
  void pack(const uint8_t* b, int64_t panel, int8_t* packed, CpuContext& context) const {
    const int64_t left = panel % panels_ * kWidth;
    const int64_t width = std::min(kWidth, p_.n - left);
    const uint8_t* from = p_.k == 0 ? b : b + panel / panels_ * p_.k * p_.n + left * p_.b.column;
    int64_t step = p_.b.row;
    if (p_.geometry || width < kWidth) {
      auto* rows = static_cast<uint8_t*>(context.scratch(p_.k * kWidth + 1));
      if (width < kWidth) std::fill_n(rows, p_.k * kWidth, 0);
      if (p_.geometry) transpose_matrix(from, p_.b.column, width, p_.k, rows, kWidth);
      for (int64_t k = 0; !p_.geometry && k < p_.k; ++k) std::memcpy(rows + k * kWidth, from + k * step, width);
      from = rows;
      step = kWidth;
    }
    set_.pack(from, step, staging_.order, b_shift_ == 0, packed + panel * panel_bytes_);
  }

  // `scales` are those of a and y. Returns whether the sums of the rows are needed.
  bool read_columns(const Numbers::Part& part, const int8_t* panel, const std::array<float, 2>& scales,
                    Terms& terms) const {
    std::memcpy(terms.sums.data(), panel + panel_bytes_ - sizeof(terms.sums), sizeof(terms.sums));
    b_zero_.read(part, b_shift_, terms.zeros.data());
    b_scale_.read(part, 1.0F, terms.factors.data());
    terms.offsets = {};
    y_type_ == DType::float32 ? bias_.read(part, -0.0F, terms.addends.data())
                              : bias_.read(part, 0, terms.offsets.data());
    const hn::ScalableTag<int32_t> d;
    const hn::ScalableTag<float> reals;
    bool zeros = false;
    for (int64_t j = 0; j < part.count; j += kLanes<int32_t>)
      zeros = zeros || !hn::AllTrue(d, hn::Eq(hn::LoadU(d, &terms.zeros[j]), hn::Zero(d)));
    zeros = zeros && !p_.depthwise;
    terms.by_row = zeros || a_zero_.varies() || scales_rows_;
    for (int64_t j = 0; j < part.count; j += kLanes<int32_t>) {
      const auto sums = hn::Sub(hn::LoadU(d, &terms.sums[j]),
                                hn::Mul(hn::LoadU(d, &terms.zeros[j]), hn::Set(d, static_cast<int32_t>(p_.k))));
      hn::StoreU(sums, d, &terms.sums[j]);
      const auto excess = hn::Mul(sums, hn::Set(d, terms.by_row ? 0 : terms.a_zeros[0]));
      hn::StoreU(hn::Sub(hn::LoadU(d, &terms.offsets[j]), excess), d, &terms.offsets[j]);
      if (!y_scale_.present()) continue;
      // With finite factors no product is NaN.
      const auto factors =
          hn::Div(hn::Mul(hn::LoadU(reals, &terms.factors[j]), hn::Set(reals, scales[0])), hn::Set(reals, scales[1]));
      const auto numbers = hn::IfThenZeroElse(hn::IsNaN(factors), factors);
      hn::StoreU(hn::Min(hn::Max(numbers, hn::Set(reals, -FLT_MAX)), hn::Set(reals, FLT_MAX)), reals,
                 &terms.factors[j]);
    }
    return zeros;
  }

  void multiply_block(std::span<const View> inputs, const uint8_t* a, const int8_t* packed, const Shape& task,
                      void* output, CpuContext& context) const {
    const int64_t top = task[1] * block_rows_;
    const int64_t height = std::min(block_rows_, p_.m - top);
    std::array<const uint8_t*, kBlockRows + kTileRows> rows{};
    staging_.find_rows(a, offset_at(p_.batch, staging_.batch_steps, task[0]), top, height, rows.data(), context);
    std::fill(rows.begin() + height, rows.end(), rows[0]);
    std::optional<AmxTiles> registers;
    if (amx_) registers.emplace();

    Terms terms{};
    std::array<float, 2> scales{1, 1};
    a_zero_.read({inputs, task[0], top, height}, a_shift_, terms.a_zeros.data());
    terms.a_scales.fill(1);
    a_scale_.read({inputs, task[0], top, scales_rows_ ? height : 1}, 1.0F,
                  scales_rows_ ? terms.a_scales.data() : scales.data());
    y_scale_.read({inputs, 0, 0, 1}, 1.0F, &scales[1]);
    y_zero_.read({inputs, 0, 0, 1}, 0, &terms.y_zero);
    terms.y_lowest = y_type_ == DType::int8 ? -128 : 0;

    const int64_t matrix = p_.k == 0 ? 0 : offset_at(p_.batch, p_.b.batch, task[0]) / (p_.k * p_.n);
    const int64_t first_y = offset_at(p_.batch, p_.y.batch, task[0]) + top * p_.y.row;
    bool summed = false;
    for (int64_t panel = task[2] * task_panels_; panel < std::min((task[2] + 1) * task_panels_, panels_); ++panel) {
      const int64_t left = panel * kWidth;
      const int64_t width = std::min(kWidth, p_.n - left);
      const int8_t* b = packed + (matrix * panels_ + panel) * panel_bytes_;
      if (read_columns({inputs, task[0], left, width}, b, scales, terms) && !std::exchange(summed, true)) {
        for (int64_t i = 0; i < height; ++i) terms.row_sums[i] = staging_.sum_of_row(rows[i]);
      }
      const TileInput input{rows.data(), staging_.runs,      round_up(staging_.length, set_.group) * set_.a_bytes,
                            b,           terms.zeros.data(), left};
      void* y = advance(output, first_y + left * p_.y.column, y_type_);
      if (size_of(y_type_) == 1) {
        multiply_panel(input, terms, height, width, finish_tile<uint8_t>, static_cast<uint8_t*>(y));
      } else {
        multiply_panel(input, terms, height, width, y_type_ == DType::int32 ? finish_tile<int32_t> : finish_tile<float>,
                       static_cast<uint32_t*>(y));
      }
    }
  }

  // Results that cannot be stored as whole vectors pass through a block.
  template <class Bits>
  void multiply_panel(TileInput input, const Terms& terms, int64_t height, int64_t width,
                      decltype(&finish_tile<float>) finish, Bits* y) const {
    const bool direct = p_.y.column == 1 && width % kLanes<int32_t> == 0;
    alignas(64) std::array<Bits, kBlockRows * kWidth> block;
    Bits* to = direct ? y : block.data();
    const int64_t step = direct ? p_.y.row : kWidth;
    alignas(64) std::array<int32_t, kAmxRows * kWidth> tile;
    for (int64_t i = 0; i < height;) {
      int64_t count = height - i <= 2 ? 1 : std::min<int64_t>(kTileRows, height - i);
      if (amx_ && height - i >= kAmxRows && lie_evenly(input.rows)) {
        count = kAmxRows;
        multiply_with_amx(input, input.rows[1] - input.rows[0], width, tile.data());
      } else {
        set_.tiles[count > 1 ? 1 : 0][width > kWidth / 2 ? 1 : 0](input, tile.data());
      }
      finish(tile.data(), terms, i, count, width, to + i * step, step);
      i += count;
      input.rows += count;
    }
    if (direct) return;
    if (p_.y.column != 1) return transpose_matrix<Bits>(to, kWidth, height, width, y, p_.y.column);
    for (int64_t i = 0; i < height; ++i) std::memcpy(y + i * p_.y.row, to + i * kWidth, width * sizeof(Bits));
  }

  quantize::Product p_;
  TileSet set_;
  Staging staging_;
  Numbers a_zero_, b_zero_, a_scale_, b_scale_, y_scale_, y_zero_, bias_;
  bool scales_rows_;
  // What makes a unsigned and b signed.
  int32_t a_shift_;
  int32_t b_shift_;
  DType y_type_;
  size_t b_port_;
  int64_t b_matrices_;
  int64_t panels_;
  int64_t panel_bytes_;
  std::string key_;
  std::string small_key_;
  bool amx_;
  int64_t block_rows_;
  int64_t task_panels_;
  Shape tasks_;  // along the batch, the rows and the columns
};

// Takes the faster tiles whenever the weights allow it. The sums are the same.
class TwoRangeKernel final : public CpuKernel {
 public:
  TwoRangeKernel(const CpuKernelInfo& info, const TileSet& full, const TileSet& small)
      : full_(info, full), small_(info, small) {}

  bool takes_strided(size_t input) const override { return full_.takes_strided(input); }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    (small_.has_small_weights(inputs, context) ? small_ : full_).execute(inputs, outputs, context);
  }

 private:
  IntegerProductKernel full_;
  IntegerProductKernel small_;
};

std::unique_ptr<CpuKernel> make_integer_product(const CpuKernelInfo& info) {
  const bool depthwise = info.derived["problem"]["depthwise"].truthy();
  const std::optional<TileSet> small = TileSet::for_small_weights();
  if (small && !depthwise) return std::make_unique<TwoRangeKernel>(info, TileSet::best(false), *small);
  return std::make_unique<IntegerProductKernel>(info, TileSet::best(depthwise));
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("integer_product", make_integer_product)
#endif
