// The recurrent family on the CPU. Units go in blocks of one Batch, and a block's gates lie together in the packed R,
// so that its sums are used up while they are in the L1 cache.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "recurrent/cpu.cpp"
#include <hwy/foreach_target.h>

#include "common/wide_tensors.h"
#include "core/fault.h"
#include "cpu/vector_kernel.h"
#include "gemm/tile-inl.h"
#include "recurrent/activation-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

// Threads meet after each step only if each gets this many multiplications.
constexpr int64_t kLeastSharedWork = 1 << 16;
// Rows that pass over a block of R while it is in the L2 cache.
constexpr int64_t kMostRows = 8 * kTileRows;

// The same bits as multiply_tile gives, but with enough sums under way for one row to keep the CPU busy.
template <class T>
HWY_NOINLINE void multiply_row(const T* a, const T* panels, int64_t depth, T* out) {
  constexpr int64_t kColumns = kTileColumns<T>;
  static_assert(Batch<T>::kSize == 2 * kColumns);
  const hn::ScalableTag<T> d;
  Batch<T> sums(0);
  for (int64_t k = 0; k < depth; ++k, panels += kColumns) {
    const auto factor = hn::Set(d, a[k]);
    _Pragma("GCC unroll 4") for (int i = 0; i < kBatchVectors; ++i) {
      sums.v[i] = hn::MulAdd(factor, hn::Load(d, panels + i / 2 * depth * kColumns + i % 2 * kLanes<T>), sums.v[i]);
    }
  }
  sums.store(out);
}

struct Range {
  int64_t first;
  int64_t end;

  // One of that many nearly equal parts.
  Range part(int64_t index, int64_t parts) const { return {end * index / parts, end * (index + 1) / parts}; }
};

// One call's tensors, and what a step does with them.
template <class T>
class Layer {
  using B = Batch<T>;
  static constexpr int64_t kUnits = B::kSize;
  // Of the state, each [directions][batch][padded units]. The first two are the hidden state before even and odd steps.
  static constexpr int64_t kCellPlane = 2;  // or a GRU's update gate
  static constexpr int64_t kResetPlane = 3;
  static constexpr int64_t kExtras = 7;  // of a direction, each [padded units]: four biases and three peepholes

 public:
  Layer(const recurrent::Problem& p, const recurrent::Activations& activations, std::span<const View> inputs,
        std::span<const MutableView> outputs, WideTensors<T>& wide)
      : p_(p),
        activations_(&activations),
        padded_(round_up(p.hidden, kUnits)),
        x_(wide.read(inputs[recurrent::kProjected])),
        lengths_(static_cast<const int32_t*>(inputs[recurrent::kLengths].data)),
        y_(wide.write(outputs[0])),
        finals_{wide.write(outputs[1]), wide.write(outputs[2])} {
    const int64_t states = 4 * p.directions * p.batch * padded_;
    state_ = wide.allocate(states + p.directions * kExtras * padded_);
    extras_ = state_ + states;
    std::fill_n(state_, states + p.directions * kExtras * padded_, T{0});
    start(wide.read(inputs[recurrent::kInitialHidden]), 0);
    start(wide.read(inputs[recurrent::kInitialCell]), kCellPlane);
    gather_extras(wide.read(inputs[recurrent::kBias]), wide.read(inputs[recurrent::kPeepholes]));
    for (T* last : finals_) std::fill_n(last, last != nullptr ? p.directions * p.batch * p.hidden : 0, T{0});
  }

  // `weights` is [directions][blocks][gates][two panels].
  void take_turn(const T* weights, int64_t turn, int64_t direction, Range rows, Range blocks) const {
    const int64_t step = turn / p_.phases;
    const bool second = turn % p_.phases == 1;
    const Range gates = p_.phases == 1 ? Range{0, p_.gates} : (second ? Range{2, 3} : Range{0, 2});
    HWY_ALIGN T sums[kTileRows * 4 * kUnits];
    Tile<T> tile{};
    tile.a_pitch = padded_;
    tile.depth = p_.hidden;
    tile.out = sums + gates.first * kUnits;
    tile.out_pitch = 4 * kUnits;
    tile.alpha = 1;
    for (int64_t i = blocks.first; i < blocks.end; ++i) {
      // Back and forth, so that what the last step left in the cache comes first.
      const int64_t unit = (step % 2 == 0 ? i : blocks.first + blocks.end - 1 - i) * kUnits;
      tile.b = weights + ((direction * padded_ + unit) * p_.gates + gates.first * kUnits) * p_.hidden;
      tile.upcoming = reinterpret_cast<const char*>(tile.b);
      for (int64_t row = rows.first, count = 0; row < rows.end; row += count) {
        count = ceil_div(rows.end - row, ceil_div(rows.end - row, kTileRows));
        tile.a = state_at(second ? kResetPlane : step % 2, direction, row);
        for (int64_t r = 0; r < count; ++r) prefetch(step, direction, row + r, unit);
        if (count > 1) multiply_tile(tile, count, (gates.end - gates.first) * kUnits);
        for (int64_t g = 0; count == 1 && g < gates.end - gates.first; ++g)
          multiply_row(tile.a, tile.b + g * kUnits * p_.hidden, p_.hidden, tile.out + g * kUnits);
        for (int64_t r = 0; r < count; ++r) finish(step, second, direction, row + r, unit, sums + r * 4 * kUnits);
      }
    }
  }

 private:
  T* state_at(int64_t plane, int64_t direction, int64_t row) const {
    return state_ + ((plane * p_.directions + direction) * p_.batch + row) * padded_;
  }

  void start(const T* initial, int64_t plane) {
    for (int64_t i = 0; initial != nullptr && i < p_.directions * p_.batch; ++i) {
      std::copy_n(initial + i / p_.batch * p_.state_direction + i % p_.batch * p_.state_row, p_.hidden,
                  state_at(plane, i / p_.batch, i % p_.batch));
    }
  }

  // A GRU's fourth bias is the one that its reset gate scales.
  void gather_extras(const T* bias, const T* peepholes) {
    for (int64_t direction = 0; direction < p_.directions; ++direction) {
      T* own = extras_ + direction * kExtras * padded_;
      for (int64_t i = 0; bias != nullptr && i < 2 * p_.gates; ++i, bias += p_.hidden)
        add_to(own + (p_.gates == recurrent::kGru && i == 5 ? 3 : i % p_.gates) * padded_, bias, p_.hidden);
      for (int64_t i = 0; peepholes != nullptr && i < 3; ++i, peepholes += p_.hidden)
        std::copy_n(peepholes, p_.hidden, own + (4 + i) * padded_);
      peeps_ = peepholes != nullptr;
    }
  }

  int64_t steps_of(int64_t row) const { return lengths_ != nullptr ? lengths_[row] : p_.steps; }

  int64_t time_of(int64_t step, int64_t direction, int64_t row) const {
    return direction == p_.backward && step < steps_of(row) ? steps_of(row) - 1 - step : step;
  }

  const T* projected(int64_t time, int64_t direction, int64_t row) const {
    return x_ + time * p_.x_step + row * p_.x_row + direction * p_.gates * p_.hidden;
  }

  // A block's pieces of X and Y are too short and far apart for the CPU to foresee. They arrive during the product.
  HWY_INLINE void prefetch(int64_t step, int64_t direction, int64_t row, int64_t unit) const {
    const int64_t time = time_of(step, direction, row);
    for (int64_t i = unit; i < std::min(unit + kUnits, p_.hidden); i += 64 / sizeof(T)) {
      for (int64_t g = 0; g < p_.gates; ++g)
        __builtin_prefetch(projected(time, direction, row) + g * p_.hidden + i, 0, 2);
      if (y_ != nullptr)
        __builtin_prefetch(y_ + time * p_.y_step + direction * p_.y_direction + row * p_.y_row + i, 1, 2);
    }
  }

  // Takes one block of one row through a turn, given its products with R.
  HWY_NOINLINE void finish(int64_t step, bool second, int64_t direction, int64_t row, int64_t unit,
                           const T* products) const {
    const int64_t count = std::min(kUnits, p_.hidden - unit);
    const int64_t steps = steps_of(row);
    const int64_t time = time_of(step, direction, row);
    const int64_t place = time * p_.y_step + direction * p_.y_direction + row * p_.y_row + unit;
    if (step >= steps) {
      if (y_ != nullptr) std::fill_n(y_ + place, count, T{0});
      return;
    }
    const T* x = projected(time, direction, row) + unit;
    int64_t pitch = p_.hidden;
    T whole[4 * kUnits];
    if (count < kUnits) {
      std::ranges::fill(whole, T{0});
      for (int64_t g = 0; g < p_.gates; ++g) std::copy_n(x + g * pitch, count, whole + g * kUnits);
      x = whole;
      pitch = kUnits;
    }
    const auto state = [&](int64_t plane) { return state_at(plane, direction, row) + unit; };
    const auto extra = [&](int64_t i)
                           HWY_ATTR { return B::load(extras_ + (direction * kExtras + i) * padded_ + unit); };
    const auto input = [&](int64_t gate) HWY_ATTR { return B::load(x + gate * pitch) + extra(gate); };
    const auto sum = [&](int64_t gate) HWY_ATTR { return input(gate) + B::load(products + gate * kUnits); };
    const auto& [f, g, h] = (*activations_)[direction];

    B result;
    if (p_.gates == recurrent::kRnn) {
      result = activate(f, p_.clip, sum(0));
    } else if (p_.gates == recurrent::kGru) {
      const B before = B::load(state(step % 2));
      const B update = second ? B::load(state(kCellPlane)) : activate(f, p_.clip, sum(0));
      const B reset = second ? B(1) : activate(f, p_.clip, sum(1));
      if (p_.phases == 2 && !second) {
        update.store(state(kCellPlane));
        (reset * before).store(state(kResetPlane));
        return;
      }
      const B proposed = activate(g, p_.clip, mul_add(reset, B::load(products + 2 * kUnits) + extra(3), input(2)));
      result = mul_add(B(1) - update, proposed, update * before);
    } else {
      B cell = B::load(state(kCellPlane));
      const auto opened = [&](int64_t gate) HWY_ATTR {
        return activate(f, p_.clip, peeps_ ? mul_add(extra(4 + gate), cell, sum(gate)) : sum(gate));
      };
      const B taken = opened(0);
      cell = mul_add(p_.coupled ? B(1) - taken : opened(2), cell, taken * activate(g, p_.clip, sum(3)));
      cell.store(state(kCellPlane));
      result = opened(1) * activate(h, 0, cell);
    }
    T* hidden = state(1 - step % 2);
    result.store(hidden);
    if (y_ != nullptr) std::copy_n(hidden, count, y_ + place);
    for (int i = 0; step + 1 == steps && i < (p_.gates == recurrent::kLstm ? 2 : 1); ++i) {
      if (finals_[i] == nullptr) continue;
      std::copy_n(i == 0 ? hidden : state(kCellPlane), count,
                  finals_[i] + direction * p_.state_direction + row * p_.state_row + unit);
    }
  }

  recurrent::Problem p_;
  const recurrent::Activations* activations_;
  int64_t padded_;
  const T* x_;
  const int32_t* lengths_;
  T* y_;
  std::array<T*, 2> finals_;
  T* state_ = nullptr;
  T* extras_ = nullptr;
  bool peeps_ = false;
};

template <class T>
class RecurrenceKernel final : public CpuKernel {
 public:
  explicit RecurrenceKernel(const CpuKernelInfo& info)
      : p_(from_fields<recurrent::Problem>(info.derived["problem"])),
        activations_(recurrent::activations_of(info.derived["problem"])),
        fault_(info.derived["problem"]["fault"].as_string()),
        blocks_(ceil_div(p_.hidden, Batch<T>::kSize)),
        pack_once_(info.derived["packOnce"].truthy()),
        isa_(info.isa) {
    // Threads that have rows of their own never meet, but each reads all of R.
    const int64_t wanted = ceil_div(info.threads, p_.directions);
    const int64_t work = p_.batch * p_.gates * p_.hidden * p_.hidden;
    if (p_.batch < wanted * kTileRows)
      parts_ = std::clamp<int64_t>(work / kLeastSharedWork, 1, std::min(wanted, blocks_));
    groups_ = std::max(std::min(wanted, p_.batch), ceil_div(p_.batch, kMostRows));
    if (parts_ < groups_) parts_ = 1;
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const auto* lengths = static_cast<const int32_t*>(inputs[recurrent::kLengths].data);
    for (int64_t i = 0; lengths != nullptr && i < p_.batch; ++i) {
      if (lengths[i] < 0 || lengths[i] > p_.steps) fail("{}", fault_text(fault_, lengths[i]));
    }
    WideTensors<T> wide(context, isa_);
    const T* weights = packed_weights(inputs[recurrent::kWeights], wide, context);
    const Layer<T> layer(p_, activations_, inputs, outputs, wide);
    const Range rows{0, p_.batch};
    const Range blocks{0, blocks_};
    const int64_t turns = p_.steps * p_.phases;
    if (parts_ == 1) {
      context.parallel_for(p_.directions * groups_, [&](size_t task) {
        for (int64_t turn = 0; turn < turns; ++turn)
          layer.take_turn(weights, turn, task / groups_, rows.part(task % groups_, groups_), blocks);
      });
    }
    for (int64_t turn = 0; parts_ > 1 && turn < turns; ++turn) {
      context.parallel_for(p_.directions * parts_, [&](size_t task) {
        layer.take_turn(weights, turn, task / parts_, rows, blocks.part(task % parts_, parts_));
      });
    }
    wide.finish();
  }

 private:
  const T* packed_weights(const View& given, WideTensors<T>& wide, CpuContext& context) const {
    constexpr int64_t kUnits = Batch<T>::kSize;
    constexpr int64_t kColumns = kTileColumns<T>;
    const int64_t hidden = p_.hidden;
    const auto fill = [&](void* memory) {
      const T* r = wide.read(given);
      const auto pack_block = [&](int64_t block) {
        T* to = static_cast<T*>(memory) + block * p_.gates * kUnits * hidden;
        for (int64_t column = 0; column < p_.gates * kUnits; column += kColumns) {
          const int64_t unit = block % blocks_ * kUnits + column % kUnits;
          const int64_t first = (block / blocks_ * p_.gates + column / kUnits) * hidden + unit;
          for (int64_t k = 0; k < hidden; ++k) {
            for (int64_t i = 0; i < kColumns; ++i) *to++ = unit + i < hidden ? r[(first + i) * hidden + k] : 0;
          }
        }
      };
      context.parallel_for(p_.directions * blocks_, pack_block);
    };
    const int64_t count = p_.directions * blocks_ * kUnits * p_.gates * hidden;
    const std::string key = formatted("recurrence {} {} {} {}", kUnits, p_.directions, p_.gates, hidden);
    const void* kept = pack_once_ ? context.packed(recurrent::kWeights, key, count * sizeof(T), fill) : nullptr;
    if (kept != nullptr) return static_cast<const T*>(kept);
    T* own = wide.allocate(count);
    fill(own);
    return own;
  }

  recurrent::Problem p_;
  recurrent::Activations activations_;
  std::string fault_;
  int64_t blocks_;
  bool pack_once_;
  int64_t isa_;
  int64_t groups_ = 1;  // of rows, in each direction
  int64_t parts_ = 1;   // of the blocks; if there are several, threads share each step
};

std::unique_ptr<CpuKernel> make_recurrence(const CpuKernelInfo& info) {
  return cpu::make_for_real<RecurrenceKernel>(info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("recurrence", make_recurrence)
#endif
