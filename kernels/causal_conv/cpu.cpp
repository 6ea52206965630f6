// The causal convolution on the CPU. Vectors run along the positions where those are contiguous and many, and else
// across the channels.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "causal_conv/cpu.cpp"
#include <hwy/foreach_target.h>

#include <cstring>

#include "causal_conv/problem.h"
#include "common/spans.h"
#include "common/wide_tensors.h"
#include "cpu/vector_kernel.h"
#include "map/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kBatch = Floats::kSize;
constexpr int64_t kLeastAlong = 8;
// Of the contiguous axis in a task, and of all its outputs.
constexpr int64_t kRun = 1024;
constexpr int64_t kTaskOutputs = 1 << 15;

// Some positions and channels of one sequence.
struct Patch {
  int64_t sequence;
  Span span;
  int64_t position;
  int64_t positions;
  int64_t channel;
  int64_t channels;
};

// y = activation(bias + Σ weight(tap) · row(tap)), in whole batches.
template <class Weight, class Row>
HWY_INLINE void add_taps(const causal_conv::Problem& p, int64_t count, const Weight& weight, const Row& row, float* y) {
  const int64_t taps = p.taps;
  for (int64_t i = 0; i < count; i += kBatch) {
    Floats sum = weight(taps, i);  // the bias
    for (int64_t tap = 0; tap < taps; ++tap) sum = mul_add(weight(tap, i), Floats::load(row(tap) + i), sum);
    (p.activated ? Primitives<float>::swish(sum, 1) : sum).store(y + i);
  }
}

// Elements of either size, unconverted. A null `from` gives zeros.
template <class T>
void copy_samples(const char* from, int64_t from_step, int64_t count, char* to, int64_t to_step) {
  if (from != nullptr && from_step == 1 && to_step == 1) return void(std::memcpy(to, from, count * sizeof(T)));
  for (int64_t i = 0; i < count; ++i) {
    T sample = 0;
    if (from != nullptr) std::memcpy(&sample, from + i * from_step * sizeof(T), sizeof(T));
    std::memcpy(to + i * to_step * sizeof(T), &sample, sizeof(T));
  }
}

class CausalConvKernel final : public CpuKernel {
  struct Call {
    const char* x;
    const char* past;      // its last slot
    const float* weights;  // [channels][taps], or for vectors across channels [taps][padded channels]
    const float* bias;
    std::span<const MutableView> outputs;
  };

  // A position's samples for some channels.
  struct Samples {
    const char* data;
    int64_t step;
  };

 public:
  explicit CausalConvKernel(const CpuKernelInfo& info)
      : p_(from_fields<causal_conv::Problem>(info.derived["problem"])),
        fault_(info.derived["problem"]["fault"].as_string()),
        converter_(info.outputs[0].dtype, DType::float32, info.isa),
        size_(static_cast<int64_t>(size_of(info.outputs[0].dtype))),
        reach_((p_.taps - 1) * p_.dilation),
        padded_(round_up(p_.channels, kBatch)),
        along_(!p_.ragged && p_.x_step == 1 && p_.tokens / p_.batch >= kLeastAlong),
        pack_once_(info.derived["packOnce"].truthy()),
        isa_(info.isa) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const auto integers = [&](size_t port) {
      return p_.ragged ? static_cast<const int32_t*>(inputs[port].data) : nullptr;
    };
    const std::vector<Span> spans = spans_of(integers(2), integers(5), p_.batch, p_.tokens, p_.capacity, fault_);
    WideTensors<float> wide(context, isa_);
    const auto* past = static_cast<const char*>(inputs[p_.ragged ? 4 : 3].data);
    const Call call{static_cast<const char*>(inputs[0].data),
                    past != nullptr ? past + (p_.slots - 1) * p_.batch * p_.channels * p_.history * size_ : nullptr,
                    along_ ? wide.read(inputs[1]) : transposed_weights(inputs[1], wide, context),
                    wide.read(inputs[p_.ragged ? 3 : 2]), outputs};
    const std::vector<Patch> patches = patches_of(spans);
    const auto run = [&](size_t task) {
      const Patch& patch = patches[task];
      if (patch.positions > 0) along_ ? convolve_along(call, patch, context) : convolve_across(call, patch, context);
      if (patch.position + patch.positions == patch.span.length) remember(call, patch);
    };
    const bool small = (p_.tokens + p_.batch * p_.history) * p_.channels < kTaskOutputs;
    if (!small) context.parallel_for(patches.size(), run);
    for (size_t task = 0; small && task < patches.size(); ++task) run(task);
  }

 private:
  std::vector<Patch> patches_of(const std::vector<Span>& spans) const {
    const int64_t across = std::min(p_.channels, kRun);
    const int64_t positions = along_ ? std::min(p_.tokens / p_.batch, 4 * kRun) : kTaskOutputs / across;
    const int64_t channels = along_ ? kTaskOutputs / positions : across;
    std::vector<Patch> patches;
    for (int64_t sequence = 0; sequence < p_.batch; ++sequence) {
      Span span = spans[sequence];
      if (!p_.ragged) span.start = 0;
      for (int64_t channel = 0; channel < p_.channels; channel += channels) {
        for (int64_t first = 0; first == 0 || first < span.length; first += positions) {
          patches.push_back({sequence, span, first, std::min(positions, span.length - first), channel,
                             std::min(channels, p_.channels - channel)});
        }
      }
    }
    return patches;
  }

  const float* transposed_weights(const View& given, WideTensors<float>& wide, CpuContext& context) const {
    const auto fill = [&](void* memory) {
      for (int64_t tap = 0; tap < p_.taps; ++tap) {
        float* row = static_cast<float*>(memory) + tap * padded_;
        converter_.widen(given.data, tap, p_.taps, p_.channels, row);
        std::fill(row + p_.channels, row + padded_, 0.0F);
      }
    };
    const size_t bytes = p_.taps * padded_ * sizeof(float);
    const void* kept = pack_once_
                           ? context.packed(1, formatted("taps {} {} {}", p_.taps, p_.channels, padded_), bytes, fill)
                           : nullptr;
    if (kept != nullptr) return static_cast<const float*>(kept);
    float* own = wide.allocate(p_.taps * padded_);
    fill(own);
    return own;
  }

  // Positions below 0 are in the past state, whose data is null if it is absent.
  Samples samples_at(const Call& call, const Patch& patch, int64_t channel, int64_t position) const {
    if (position >= 0) {
      const int64_t start = p_.x_start + patch.sequence * p_.x_batch + (patch.span.start + position) * p_.x_step;
      return {call.x + (start + channel * p_.x_channel) * size_, p_.x_channel};
    }
    if (call.past == nullptr) return {nullptr, 0};
    return {call.past + state_place(patch.sequence, channel, p_.history + position), p_.state_channel};
  }

  // In bytes.
  int64_t state_place(int64_t state, int64_t channel, int64_t index) const {
    return (state * p_.channels * p_.history + channel * p_.state_channel + index * p_.state_step) * size_;
  }

  int64_t output_place(const Patch& patch, int64_t channel, int64_t position) const {
    return patch.sequence * p_.y_batch + (patch.span.start + position) * p_.y_step + channel * p_.y_channel;
  }

  void widen_or_clear(const char* from, int64_t step, int64_t count, float* to) const {
    from != nullptr ? converter_.widen(from, 0, step, count, to) : void(std::fill_n(to, count, 0.0F));
  }

  void convolve_along(const Call& call, const Patch& patch, CpuContext& context) const {
    const int64_t room = round_up(patch.positions, kBatch);
    auto* sums = static_cast<float*>(context.scratch((2 * room + reach_) * sizeof(float)));
    float* window = sums + room;
    const int64_t first = patch.position - reach_;
    const int64_t old = std::max<int64_t>(-first, 0);
    const int64_t dilation = p_.dilation;
    const bool direct = converter_.same && room == patch.positions;
    std::fill(window + reach_ + patch.positions, window + reach_ + room, 0.0F);
    for (int64_t channel = patch.channel; channel < patch.channel + patch.channels; ++channel) {
      if (old > 0) widen_or_clear(samples_at(call, patch, channel, first).data, p_.state_step, old, window);
      converter_.widen(samples_at(call, patch, channel, first + old).data, 0, 1, reach_ + patch.positions - old,
                       window + old);
      const float* weights = call.weights + channel * p_.taps;
      const float bias = call.bias != nullptr ? call.bias[channel] : 0;
      const int64_t place = output_place(patch, channel, patch.position);
      add_taps(
          p_, patch.positions,
          [=, taps = p_.taps](int64_t tap, int64_t /*i*/) HWY_ATTR { return Floats(tap < taps ? weights[tap] : bias); },
          [=](int64_t tap) { return window + tap * dilation; },
          direct ? static_cast<float*>(call.outputs[0].data) + place : sums);
      if (!direct) converter_.narrow(sums, patch.positions, call.outputs[0].data, place);
    }
  }

  // Positions that are `dilation` apart share all rows but one, so each is widened once.
  void convolve_across(const Call& call, const Patch& patch, CpuContext& context) const {
    const int64_t room = round_up(patch.channels, kBatch);
    const int64_t floats = (p_.taps + 2) * room;
    auto* sums = static_cast<float*>(context.scratch(floats * sizeof(float) + p_.taps * sizeof(float*)));
    float* bias = sums + room;
    auto* rows = reinterpret_cast<const float**>(sums + floats);
    for (int64_t row = 1; row < p_.taps + 2; ++row)
      std::fill(sums + row * room + patch.channels, sums + (row + 1) * room, 0.0F);
    call.bias != nullptr ? std::copy_n(call.bias + patch.channel, patch.channels, bias) : std::fill_n(bias, room, 0.0F);
    const bool in_place = converter_.same && room == patch.channels;
    const bool direct = in_place && p_.y_channel == 1;
    int64_t loaded = 0;
    const auto push_row = [&](int64_t position) {
      const auto [data, step] = samples_at(call, patch, patch.channel, position);
      float* slot = bias + (1 + loaded++ % p_.taps) * room;
      std::copy(rows + 1, rows + p_.taps, rows);
      rows[p_.taps - 1] = in_place && step == 1 ? reinterpret_cast<const float*>(data) : slot;
      if (!in_place || step != 1) widen_or_clear(data, step, patch.channels, slot);
    };
    const float* weights = call.weights + patch.channel;
    const int64_t end = patch.position + patch.positions;
    for (int64_t start = patch.position; start < std::min(end, patch.position + p_.dilation); ++start) {
      for (int64_t position = start - reach_; position < start; position += p_.dilation) push_row(position);
      for (int64_t position = start; position < end; position += p_.dilation) {
        push_row(position);
        const int64_t place = output_place(patch, patch.channel, position);
        add_taps(
            p_, patch.channels,
            [=, taps = p_.taps, pitch = padded_](int64_t tap, int64_t i)
                HWY_ATTR { return Floats::load((tap < taps ? weights + tap * pitch : bias) + i); },
            [=](int64_t tap) { return rows[tap]; }, direct ? static_cast<float*>(call.outputs[0].data) + place : sums);
        if (!direct) converter_.narrow(sums, patch.channels, call.outputs[0].data, place, p_.y_channel);
      }
    }
  }

  // Writes the patch's channels of the new states and of the captured tokens.
  void remember(const Call& call, const Patch& patch) const {
    const auto copy = [&](std::optional<int64_t> position, size_t output, int64_t place, int64_t step) {
      const Samples from = position ? samples_at(call, patch, patch.channel, *position) : Samples{nullptr, 0};
      (size_ == 4 ? copy_samples<uint32_t>
                  : copy_samples<uint16_t>)(from.data, from.step, patch.channels,
                                            static_cast<char*>(call.outputs[output].data) + place, step);
    };
    for (int64_t slot = 0; slot < p_.slots; ++slot) {
      const int64_t end = patch.span.length - (p_.slots - 1 - slot);
      const bool reached = end > 0 || slot + 1 == p_.slots;
      for (int64_t i = 0; i < p_.history; ++i) {
        copy(reached ? std::optional(end - p_.history + i) : std::nullopt, 1,
             state_place(slot * p_.batch + patch.sequence, patch.channel, i), p_.state_channel);
      }
    }
    for (int64_t i = 0; i < p_.capacity; ++i) {
      copy(i < patch.span.captured ? std::optional(i) : std::nullopt, 2,
           ((patch.sequence * p_.capacity + i) * p_.channels + patch.channel) * size_, 1);
    }
  }

  causal_conv::Problem p_;
  std::string fault_;
  cpu::Converter converter_;
  int64_t size_;  // of an element, in bytes
  int64_t reach_;
  int64_t padded_;
  bool along_;
  bool pack_once_;
  int64_t isa_;
};

std::unique_ptr<CpuKernel> make_causal_conv(const CpuKernelInfo& info) {
  return std::make_unique<CausalConvKernel>(info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("causal_conv", make_causal_conv)
#endif
