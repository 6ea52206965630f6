// The window family on the CPU, for images whose rows lie side by side. A box of one channel's pixels is copied with
// its padding, so that each tap is a fixed offset and the sums stay in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "window/cpu_planes.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/convert-inl.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "map/cpu_program.h"
#include "window/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

// The places that `outputs` neighbours read along an axis.
int64_t reach_of(const window::Axis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1;
}

template <class T>
class PlanesKernel final : public CpuKernel {
  static constexpr int64_t kBoxOutputs = 2048;
  static constexpr int64_t kTogether = 4;  // vectors, whose sums hide each other's latency

 public:
  explicit PlanesKernel(const CpuKernelInfo& info)
      : p_(window::Problem::from_value(info.derived["problem"]["window"])),
        converter_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        down_(p_.geometry.axes.size() == 2 ? p_.geometry.axes[0] : window::Axis{1, 0, 1, 1, 1, 1, 0}),
        across_(p_.geometry.axes.back()),
        width_(round_up(ceil_div(across_.outputs, ceil_div(across_.outputs, 512)), kLanes<T>)),
        height_(ceil_div(down_.outputs, ceil_div(down_.outputs, kBoxOutputs / width_))),
        phase_pitch_(ceil_div(reach_of(across_, width_), across_.stride)),
        pitch_(phase_pitch_ * across_.stride),
        boxes_{p_.shape[0], p_.shape[1], ceil_div(down_.outputs, height_), ceil_div(across_.outputs, width_)},
        task_boxes_(std::max(ceil_div(2 * kBoxOutputs, height_ * width_), boxes_.count() / (4 * info.threads))) {
    if (p_.activation) activation_.emplace(*p_.activation, dtype_of<T>, info.isa);
    for (int64_t i = 0; i < down_.taps; ++i) {
      for (int64_t shift = 0; shift < across_.taps * across_.dilation; shift += across_.dilation)
        taps_.push_back(i * down_.dilation * pitch_ + shift % across_.stride * phase_pitch_ + shift / across_.stride);
    }
    for (int64_t row = 0; row < height_; ++row) {
      for (int64_t column = 0; column < width_; column += kLanes<T>)
        starts_.push_back(row * down_.stride * pitch_ + column);
    }
    starts_.resize(round_up(std::ssize(starts_), kTogether));
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t count = boxes_.count();
    const int64_t sums_size = std::ssize(starts_) * kLanes<T>;
    const int64_t pixels_size = reach_of(down_, height_) * pitch_;
    const int64_t size = round_up(sums_size + pixels_size + width_ + std::ssize(taps_), 16);
    for_each_piece(context, count, task_boxes_, [&](int64_t first, int64_t left) {
      T* sums = static_cast<T*>(context.scratch(size * sizeof(T) + (activation_ ? activation_->scratch_bytes() : 0)));
      T* pixels = sums + sums_size;
      T* spare_row = pixels + pixels_size;
      T* weights = spare_row + width_;
      Shape at = position_at(boxes_, first);
      for (; left > 0; --left, step_on(at, boxes_)) {
        const Box box{at[0], at[1], at[2] * height_, at[3] * width_};
        load_weights(inputs[1].data, box, weights);
        load_pixels(inputs[0].data, box, pixels, pixels_size);
        multiply(pixels, weights, sums);
        store(inputs, outputs[0].data, box, sums, spare_row, sums + size);
      }
    });
  }

 private:
  // Its first output.
  struct Box {
    int64_t image;
    int64_t channel;
    int64_t row;
    int64_t column;
  };

  // With one spatial axis there is only the row 0.
  static int64_t offset_in(const Strides& strides, const Box& box, int64_t row) {
    return box.image * strides[0] + box.channel * strides[1] + (box.row + row) * strides[2] +
           box.column * strides.back();
  }

  void load_weights(const void* w, const Box& box, T* to) const {
    for (int64_t i = 0; i < down_.taps; ++i) {
      converter_.widen(w, box.channel * p_.weights[1] + i * p_.weights[2], p_.weights.back(), across_.taps,
                       to + i * across_.taps);
    }
  }

  // A row is split into the phases of its stride, so that neighbouring outputs read neighbours.
  void load_pixels(const void* x, const Box& box, T* to, int64_t size) const {
    std::fill_n(to, size, T{0});
    const int64_t plane = box.image * p_.x[0] + box.channel * p_.x[1];
    const int64_t top = box.row * down_.stride - down_.pad;
    const int64_t bottom = std::min(top + reach_of(down_, height_), down_.size);
    for (int64_t phase = 0; phase < across_.stride; ++phase) {
      const int64_t left = box.column * across_.stride + phase - across_.pad;
      const int64_t first = ceil_div(std::max<int64_t>(-left, 0), across_.stride);
      const int64_t end = std::min(phase_pitch_, ceil_div(std::max<int64_t>(across_.size - left, 0), across_.stride));
      for (int64_t row = std::max<int64_t>(top, 0); row < bottom && first < end; ++row) {
        converter_.widen(x, plane + row * down_.step + (left + first * across_.stride) * across_.step,
                         across_.stride * across_.step, end - first,
                         to + (row - top) * pitch_ + phase * phase_pitch_ + first);
      }
    }
  }

  void multiply(const T* pixels, const T* weights, T* sums) const {
    const hn::ScalableTag<T> d;
    const std::span<const int64_t> taps = taps_;
    for (size_t i = 0; i < starts_.size(); i += kTogether, sums += kTogether * kLanes<T>) {
      const T* from[kTogether] = {pixels + starts_[i], pixels + starts_[i + 1], pixels + starts_[i + 2],
                                  pixels + starts_[i + 3]};
      auto s0 = hn::Zero(d);
      auto s1 = s0;
      auto s2 = s0;
      auto s3 = s0;
      for (size_t tap = 0; tap < taps.size(); ++tap) {
        const auto weight = hn::Set(d, weights[tap]);
        s0 = hn::MulAdd(hn::LoadU(d, from[0] + taps[tap]), weight, s0);
        s1 = hn::MulAdd(hn::LoadU(d, from[1] + taps[tap]), weight, s1);
        s2 = hn::MulAdd(hn::LoadU(d, from[2] + taps[tap]), weight, s2);
        s3 = hn::MulAdd(hn::LoadU(d, from[3] + taps[tap]), weight, s3);
      }
      hn::StoreU(s0, d, sums);
      hn::StoreU(s1, d, sums + kLanes<T>);
      hn::StoreU(s2, d, sums + 2 * kLanes<T>);
      hn::StoreU(s3, d, sums + 3 * kLanes<T>);
    }
  }

  void store(std::span<const View> inputs, void* y, const Box& box, T* sums, T* spare_row, void* scratch) const {
    const int64_t rows = std::min(height_, down_.outputs - box.row);
    const int64_t columns = std::min(width_, across_.outputs - box.column);
    if (p_.bias) converter_.widen(inputs[2].data, offset_in(*p_.bias, box, 0), 0, width_, spare_row);
    for (int64_t row = 0; p_.bias && row < rows; ++row) add_to(sums + row * width_, spare_row, width_);
    for (int64_t row = 0; p_.residual && row < rows; ++row) {
      const int64_t offset = offset_in(*p_.residual, box, row);
      add_to(sums + row * width_, converter_.read(inputs[3].data, offset, p_.residual->back(), columns, spare_row),
             columns);
    }
    if (activation_) activation_->apply(sums, rows * width_, scratch);
    for (int64_t row = 0; row < rows; ++row)
      converter_.narrow(sums + row * width_, columns, y, offset_in(p_.y, box, row), p_.y.back());
  }

  window::Problem p_;
  cpu::Converter converter_;
  std::optional<map::Program> activation_;
  window::Axis down_;
  window::Axis across_;
  int64_t width_;  // of a box's outputs, as is the height
  int64_t height_;
  int64_t phase_pitch_;  // in its pixels, as is the pitch of their rows
  int64_t pitch_;
  Shape boxes_;
  int64_t task_boxes_;
  std::vector<int64_t> taps_;    // each one's offset in the pixels
  std::vector<int64_t> starts_;  // and that of each vector of outputs
};

std::unique_ptr<CpuKernel> make_planes(const CpuKernelInfo& info) { return cpu::make_for_real<PlanesKernel>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("window.planes", make_planes)
#endif
