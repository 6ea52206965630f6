// Linear attention on the CPU. A task has some columns of one head's state. It prepares the factors of a run of tokens,
// and then takes each block of columns through the whole run.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linear_attention/cpu.cpp"
#include <hwy/foreach_target.h>

#include "common/spans.h"
#include "common/wide_tensors.h"
#include "cpu/vector_kernel.h"
#include "linear_attention/problem.h"
#include "linear_attention/state-inl.h"
#include "map/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

namespace la = linear_attention;

constexpr int64_t kBlockWidth = Floats::kSize;
constexpr int64_t kRunTokens = 32;
constexpr int64_t kLeastParallelWork = 1 << 15;

struct Tensors {
  const float* query;
  const float* key;
  const float* value;
  const float* decay;
  const float* beta;
  const float* past;
  const float* rate;
  const float* gate_bias;
  float* output;
  float* state;  // the final one, which is also where a run leaves it
  float* kept;
  float* captured;
};

// Rows of a state, from a block's first column on.
template <class T>
struct Block {
  T* data;
  int64_t pitch;
};

class HeadScan {
 public:
  static int64_t scratch_floats(const la::Problem& p) {
    const int64_t pitch = round_up(p.key_size, kBlockWidth);
    return pitch * (1 + kBlockWidth + kRunTokens * (3 + p.output_heads / p.heads));
  }

  HeadScan(const la::Problem& p, const Tensors& tensors, const Span& span, int64_t sequence, int64_t head,
           float* memory)
      : p_(&p),
        t_(&tensors),
        span_(span),
        sequence_(sequence),
        head_(head),
        queries_(p.output_heads / p.heads),
        pitch_(round_up(p.key_size, kBlockWidth)),
        zeros_(memory),
        block_(memory + pitch_),
        factors_(block_ + kBlockWidth * pitch_) {
    std::fill_n(memory, pitch_, 0.0F);
  }

  void run(int64_t first_column, int64_t end_column) {
    const la::Problem& p = *p_;
    const int64_t size = p.key_size * p.value_size;
    const int64_t own = (sequence_ * p.heads + head_) * size;
    const float* from = t_->past != nullptr ? t_->past + p.past_start + own : nullptr;
    float* state = t_->state + p.final_start + own;
    if (span_.length == 0) copy_columns(from, state, first_column, end_column);
    for (int64_t first = 0, count = 0; first < span_.length; first += count, from = state) {
      // A run ends wherever the state is kept.
      count = std::min(kRunTokens, span_.length - first);
      if (p.keeps) count = std::clamp<int64_t>(p.kept_from + 1 - first, 1, count);
      for (int64_t i = 0; i < count; ++i) prepare(first + i, i, first_column == 0);
      for (int64_t column = first_column; column < end_column; column += kBlockWidth)
        run_block(from, state, first, count, column);
      if (const int64_t slot = first + count - 1 - p.kept_from; p.keeps && slot >= 0) {
        float* kept = t_->kept + p.kept_start + slot * p.kept_step + sequence_ * p.kept_batch + head_ * size;
        if (kept != state) copy_columns(state, kept, first_column, end_column);
      }
    }
  }

 private:
  enum Factor : uint8_t { kDecays, kKeys, kDecayedKeys, kQueries };

  float* factor(int64_t slot, int64_t which) const { return factors_ + (slot * (3 + queries_) + which) * pitch_; }

  template <class T>
  Block<T> block_of(T* state, int64_t column) const {
    if (state == nullptr) return {zeros_, 0};
    return p_->transposed ? Block<T>{state + column * p_->key_size, p_->key_size}
                          : Block<T>{state + column, p_->value_size};
  }

  void copy_columns(const float* from, float* to, int64_t first, int64_t end) const {
    const int64_t rows = p_->transposed ? 1 : p_->key_size;
    const int64_t each = p_->transposed ? p_->key_size : 1;
    const int64_t count = (end - first) * each;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t start = row * p_->value_size + first * each;
      from != nullptr ? std::copy_n(from + start, count, to + start) : std::fill_n(to + start, count, 0.0F);
    }
  }

  void scale_vector(const float* from, float scale, float* to) const {
    const int64_t size = p_->key_size;
    if (p_->normalized) {
      float squares = 0;
      pass_over<false>({size, 1, from, 0, from, &squares}, true);
      scale /= std::sqrt(squares + la::kNormEpsilon);
    }
    for_vectors<float>(size, [&](auto d, int64_t i) HWY_ATTR {
      hn::StoreU(hn::Mul(hn::LoadU(d, from + i), hn::Set(d, scale)), d, to + i);
    });
  }

  void prepare_decays(int64_t token, float* decays) const {
    const la::Problem& p = *p_;
    const int64_t width = p.decay_width;
    const int64_t padded = round_up(std::max<int64_t>(width, 1), kBlockWidth);
    std::fill_n(decays, padded, 0.0F);
    if (width > 0) std::copy_n(t_->decay + (token * p.heads + head_) * width, width, decays);
    const bool gated = width > 0 && p.gate != la::kPlainGate;
    const float rate = gated ? std::exp(t_->rate[head_]) : 0;
    if (gated && p.bias_width > 1) add_to(decays, t_->gate_bias + head_ * width, width);
    for (int64_t i = 0; i < padded; i += kBlockWidth) {
      Floats gate = Floats::load(decays + i);
      if (gated) {
        gate = gate + (p.bias_width == 1 ? t_->gate_bias[head_] : 0);
        gate = p.gate == la::kSoftplusGate ? Exponentials::softplus(gate) * -rate
                                           : Primitives<float>::sigmoid(gate * rate, gate) * p.gate_bound;
      }
      Exponentials::exp(gate).store(decays + i);
    }
    for (int64_t i = 0; width <= 1 && i < pitch_; i += kBlockWidth) Floats(decays[0]).store(decays + i);
  }

  // `leads` is true for one of the tasks that share a head.
  HWY_NOINLINE void prepare(int64_t local, int64_t slot, bool leads) {
    const la::Problem& p = *p_;
    const int64_t token = span_.start + local;
    const int64_t key_head = head_ / (p.heads / p.key_heads);
    float* decays = factor(slot, kDecays);
    float* keys = factor(slot, kKeys);
    float* decayed = factor(slot, kDecayedKeys);
    prepare_decays(token, decays);
    scale_vector(t_->key + token * p.key_pitch() + p.key_start() + key_head * p.key_size, 1, keys);
    for_vectors<float>(p.key_size, [&](auto d, int64_t i) HWY_ATTR {
      hn::StoreU(hn::Mul(hn::LoadU(d, keys + i), hn::LoadU(d, decays + i)), d, decayed + i);
    });
    for (int64_t i = 0; i < queries_; ++i) {
      const int64_t query_head = (head_ * queries_ + i) / (p.output_heads / p.query_heads);
      scale_vector(t_->query + token * p.query_pitch() + query_head * p.key_size, static_cast<float>(p.scale),
                   factor(slot, kQueries + i));
    }
    if (p.beta_heads > 0) {
      const float beta = t_->beta[token * p.beta_heads + head_ % p.beta_heads];
      betas_[slot] = p.sigmoid_beta ? 1 / (1 + std::exp(-beta)) : beta;
    }
    if (local >= span_.captured || !leads) return;
    float* captured = t_->captured + sequence_ * p.captured_size();
    const int64_t width = p.decays() / p.heads;
    std::copy_n(decays, width, captured + (local * p.heads + head_) * width);
    if (head_ % (p.heads / p.key_heads) == 0)
      std::copy_n(keys, p.key_size, captured + p.capacity * p.decays() + (local * p.key_heads + key_head) * p.key_size);
  }

  // Between the run's tokens the block lies without gaps, since a pitch of a power of two would crowd the cache's sets.
  void run_block(const float* before, float* after, int64_t first, int64_t count, int64_t column) const {
    const la::Problem& p = *p_;
    const int64_t width = std::min(kBlockWidth, p.value_size - column);
    Block<const float> from = block_of(before, column);
    float corrected[kBlockWidth];
    for (int64_t slot = 0; slot < count; ++slot) {
      const int64_t token = span_.start + first + slot;
      const Block<float> to =
          slot + 1 == count ? block_of(after, column) : Block<float>{block_, p.transposed ? pitch_ : kBlockWidth};
      const float* delta = t_->value + token * p.value_pitch() + p.value_start() + head_ * p.value_size + column;
      if (p.beta_heads > 0) {
        pass_over<false>({p.key_size, width, from.data, from.pitch, factor(slot, kDecayedKeys), corrected},
                         p.transposed);
        for_vectors<float>(width, [&](auto d, int64_t i) HWY_ATTR {
          const auto error = hn::Sub(hn::LoadU(d, delta + i), hn::LoadU(d, corrected + i));
          hn::StoreU(hn::Mul(error, hn::Set(d, betas_[slot])), d, corrected + i);
        });
        delta = corrected;
      }
      float* out = t_->output + (token * p.output_heads + head_ * queries_) * p.value_size + column;
      pass_over<true>({p.key_size, width, from.data, from.pitch, factor(slot, kQueries), out, to.data, to.pitch,
                       factor(slot, kDecays), factor(slot, kKeys), delta},
                      p.transposed);
      from = {to.data, to.pitch};
      for (int64_t i = 1; i < queries_; ++i) {
        pass_over<false>({p.key_size, width, from.data, from.pitch, factor(slot, kQueries + i), out + i * p.value_size},
                         p.transposed);
      }
      if (first + slot >= span_.captured) continue;
      const int64_t back = ((p.capacity - first - slot) * p.heads - head_) * p.value_size - column;
      std::copy_n(delta, width, t_->captured + (sequence_ + 1) * p.captured_size() - back);
    }
  }

  const la::Problem* p_;
  const Tensors* t_;
  Span span_;
  int64_t sequence_;
  int64_t head_;
  int64_t queries_;  // that share the state
  int64_t pitch_;    // of the factors
  float* zeros_;     // one row, which stands for an absent state
  float* block_;
  float* factors_;
  float betas_[kRunTokens] = {};
};

class LinearAttentionKernel final : public CpuKernel {
 public:
  explicit LinearAttentionKernel(const CpuKernelInfo& info)
      : p_(from_fields<la::Problem>(info.derived["problem"])),
        fault_(info.derived["problem"]["fault"].as_string()),
        blocks_(ceil_div(p_.value_size, kBlockWidth)),
        parts_(std::min(ceil_div(info.threads, p_.batch * p_.heads), blocks_)),
        isa_(info.isa) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const auto integers = [&](la::Input port, bool has) {
      return has ? static_cast<const int32_t*>(inputs[port].data) : nullptr;
    };
    const std::vector<Span> spans = spans_of(integers(la::kOffsets, p_.ragged), integers(la::kCounts, p_.capacity > 0),
                                             p_.batch, p_.tokens, p_.capturable, fault_);
    WideTensors<float> wide(context, isa_);
    const Tensors tensors = tensors_of(inputs, outputs, wide);
    const auto run_task = [&](size_t task) {
      const auto index = static_cast<int64_t>(task);
      const int64_t sequence = index / parts_ / p_.heads;
      auto* memory = static_cast<float*>(context.scratch(HeadScan::scratch_floats(p_) * sizeof(float)));
      const auto column = [&](int64_t part) { return std::min(blocks_ * part / parts_ * kBlockWidth, p_.value_size); };
      HeadScan(p_, tensors, spans[sequence], sequence, index / parts_ % p_.heads, memory)
          .run(column(index % parts_), column(index % parts_ + 1));
    };
    const size_t tasks = p_.batch * p_.heads * parts_;
    const bool small = p_.tokens * p_.heads * p_.value_size < kLeastParallelWork / p_.key_size;
    if (!small) context.parallel_for(tasks, run_task);
    for (size_t task = 0; small && task < tasks; ++task) run_task(task);
    wide.finish();
  }

 private:
  Tensors tensors_of(std::span<const View> inputs, std::span<const MutableView> outputs,
                     WideTensors<float>& wide) const {
    const auto read = [&](la::Input port) { return port < inputs.size() ? wide.read(inputs[port]) : nullptr; };
    const float* query = read(la::kQuery);
    float* state = wide.write(outputs[1]);
    if (state == nullptr) state = wide.allocate(Shape{p_.batch, p_.heads, p_.key_size, p_.value_size}.count());
    float* third = outputs.size() > 2 ? wide.write(outputs[2]) : nullptr;
    std::fill_n(state, p_.kept_start, 0.0F);
    if (third != nullptr) std::fill_n(third, p_.batch * p_.captured_size(), 0.0F);
    return {.query = query,
            .key = p_.packed ? query : read(la::kKey),
            .value = p_.packed ? query : read(la::kValue),
            .decay = read(la::kDecay),
            .beta = read(la::kBeta),
            .past = read(p_.transposed ? la::kInitialState : la::kOffsets),
            .rate = read(la::kRate),
            .gate_bias = read(la::kGateBias),
            .output = wide.write(outputs[0]),
            .state = state,
            .kept = p_.windowed ? state : third,
            .captured = third};
  }

  la::Problem p_;
  std::string fault_;
  int64_t blocks_;
  int64_t parts_;  // tasks for each head
  int64_t isa_;
};

std::unique_ptr<CpuKernel> make_linear_attention(const CpuKernelInfo& info) {
  return std::make_unique<LinearAttentionKernel>(info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("linear_attention", make_linear_attention)
#endif
