// The pad family on the CPU. All rows are made of the same few stretches, each of which is one copy or one fill.
#include <cstring>

#include "copy/runs.h"
#include "core/copy.h"
#include "core/copy_bytes.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/kernel_registry.h"
#include "pad/problem.h"

namespace kernelry::pad {
namespace {

// Shorter periods are copied from the output, in ever longer stretches.
constexpr int64_t kShortPeriod = 256;

// Neighbours along an axis of the output that come from evenly spaced places.
struct Stretch {
  enum class Source : uint8_t { input, constant, output };
  Source source;
  int64_t first;  // along the source's axis
  int64_t direction;
  int64_t count;
};

// Zero where the borders do not repeat the input in turns.
int64_t period_of(const Axis& axis, Mode mode) {
  if (axis.size < 2) return 0;
  return mode == Mode::wrap ? axis.size : (mode == Mode::reflect ? 2 * axis.size - 2 : 0);
}

inline Stretch stretch_from(int64_t place, const Axis& axis, Mode mode) {
  using enum Stretch::Source;
  const int64_t index = place - axis.before;
  if (index >= 0 && index < axis.size) return {input, index, 1, axis.size - index};
  const int64_t border = index < 0 ? -index : axis.padded - place;
  if (mode == Mode::constant) return {constant, 0, 0, border};
  const int64_t period = period_of(axis, mode);
  if (period == 0) return {input, index < 0 ? 0 : axis.size - 1, 0, border};
  const int64_t phase = index % period + (index % period < 0 ? period : 0);
  return phase < axis.size ? Stretch{input, phase, 1, axis.size - phase}
                           : Stretch{input, period - phase, -1, period - phase};
}

class PadKernel final : public CpuKernel {
 public:
  explicit PadKernel(const CpuKernelInfo& info) : p_(Problem::from_value(info.derived["problem"])) {
    // The channels of a pixel move together.
    if (const Axis& last = p_.axes.back(); p_.axes.size() > 1 && last.plain() && last.stride == 1) {
      unit_ = last.size;
      p_.axes.pop_back();
    }
    along_ = p_.axes.back();
    p_.axes.pop_back();
    for (const Axis& axis : p_.axes) rows_.push_back(axis.padded);
    task_columns_ = std::min(along_.padded, ceil_div(copy::kTaskElements, unit_));
    task_rows_ = ceil_div(copy::kTaskElements, task_columns_ * unit_);
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const DType dtype = outputs[0].dtype;
    const int64_t pieces = ceil_div(along_.padded, task_columns_);
    visit_bits(dtype, [&]<class T>(T constant) {
      if (p_.constant != 0) copy_elements(View(&p_.constant, {}), dtype, &constant);
      if (p_.constant_port) std::memcpy(&constant, inputs[*p_.constant_port].data, sizeof(T));
      context.parallel_for(ceil_div(rows_.count(), task_rows_) * pieces, [&](size_t task) {
        write_rows(static_cast<const T*>(inputs[0].data), static_cast<T*>(outputs[0].data), constant,
                   static_cast<int64_t>(task) / pieces * task_rows_,
                   static_cast<int64_t>(task) % pieces * task_columns_);
      });
    });
  }

 private:
  std::vector<Stretch> stretches_of(int64_t first, int64_t count) const {
    const int64_t period = period_of(along_, p_.mode);
    std::vector<Stretch> stretches;
    for (int64_t done = 0; done < count; done += stretches.back().count) {
      const bool echoes = period > 0 && period * unit_ < kShortPeriod && done >= period;
      stretches.push_back(echoes ? Stretch{Stretch::Source::output, done % period, 1, done - done % period}
                                 : stretch_from(first + done, along_, p_.mode));
      stretches.back().count = std::min(stretches.back().count, count - done);
    }
    return stretches;
  }

  template <class T>
  void write_rows(const T* x, T* y, T constant, int64_t first_row, int64_t first_column) const {
    const int64_t columns = std::min(task_columns_, along_.padded - first_column);
    const std::vector<Stretch> stretches = stretches_of(first_column, columns);
    Shape position = position_at(rows_, first_row);
    for (int64_t row = first_row, end = std::min(first_row + task_rows_, rows_.count()); row < end; ++row) {
      int64_t offset = p_.offset;
      bool inside = true;
      for (size_t axis = 0; axis < rows_.rank(); ++axis) {
        const Stretch from = stretch_from(position[axis], p_.axes[axis], p_.mode);
        inside = inside && from.source == Stretch::Source::input;
        offset += from.first * p_.axes[axis].stride;
      }
      T* to = y + (row * along_.padded + first_column) * unit_;
      inside ? write_row(x + offset, to, constant, stretches) : copy::fill_run(to, columns * unit_, constant);
      step_on(position, rows_);
    }
  }

  template <class T>
  void write_row(const T* x, T* row, T constant, const std::vector<Stretch>& stretches) const {
    const int64_t unit = unit_;
    T* to = row;
    for (const auto [source, first, direction, count] : stretches) {
      const bool echoes = source == Stretch::Source::output;
      const T* from = echoes ? row + first * unit : x + first * along_.stride;
      const int64_t step = echoes ? unit : direction * along_.stride;
      if (source == Stretch::Source::constant) {
        copy::fill_run(to, count * unit, constant);
      } else if (step == 0 && unit == 1) {
        copy::fill_run(to, count, *from);
      } else if (step == unit) {
        copy_bytes(to, from, count * unit * sizeof(T));
      } else if (unit == 1) {
        for (int64_t i = 0; i < count; ++i) to[i] = from[i * step];
      } else {
        for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * unit, from + i * step, unit * sizeof(T));
      }
      to += count * unit;
    }
  }

  Problem p_;  // with the axes of the rows only
  Shape rows_;
  Axis along_;
  int64_t unit_ = 1;  // the elements of a column
  int64_t task_columns_;
  int64_t task_rows_;
};

const cpu::BuiltinKernel kPad("pad", [](const CpuKernelInfo& info) { return std::make_unique<PadKernel>(info); });

}  // namespace
}  // namespace kernelry::pad
