// The map family on the CPU. The output is cut into blocks; what needs no conversion is read and written in place.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "map/cpu_program.h"
#include "map/problem.h"

namespace kernelry::map {
namespace {

// Shorter rows are gathered into whole blocks; longer ones are worth a block each, which needs no copy.
constexpr int64_t kLongRow = 256;
// Some 3 µs of work: less does not pay for another thread.
constexpr int64_t kMinTaskElements = 8192;

DType real_type(const Problem& problem) {
  const bool doubles = std::ranges::count(problem.inputs, DType::float64, &Walk::dtype) > 0;
  return doubles || problem.output.dtype == DType::float64 ? DType::float64 : DType::float32;
}

class MapKernel final : public CpuKernel {
 public:
  explicit MapKernel(const CpuKernelInfo& info)
      : p_(Problem::from_value(info.derived["problem"])),
        real_(real_type(p_)),
        program_(p_.formula, real_, info.isa),
        output_(p_.output.dtype, wide(p_.output), info.isa),
        count_(p_.shape.count()),
        // A few tasks for each thread even out the threads' speeds.
        task_elements_(info.threads == 1 ? count_
                                         : round_up(std::max(count_ / (info.threads * 4), kMinTaskElements), kBlock)) {
    if (info.outputs[0].dtype != p_.output.dtype || info.outputs[0].shape.count() != count_) {
      fail("a formula's output must have the shape problem.outputShape");
    }
    for (const Walk& input : p_.inputs) inputs_.emplace_back(input.dtype, wide(input), info.isa);
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    context.parallel_for(ceil_div(count_, task_elements_), [&](size_t task) {
      const int64_t first = static_cast<int64_t>(task) * task_elements_;
      run(inputs, outputs[0].data, first, std::min(first + task_elements_, count_), context);
    });
  }

 private:
  DType wide(const Walk& walk) const { return is_float(walk.dtype) ? real_ : DType::int64; }

  void run(std::span<const View> inputs, void* output, int64_t first, int64_t end, CpuContext& context) const {
    const size_t blocks = (inputs_.size() + 1) * kBlockBytes;
    char* memory =
        static_cast<char*>(context.scratch(blocks + program_.scratch_bytes() + inputs_.size() * sizeof(Register)));
    const std::span registers(reinterpret_cast<Register*>(memory + blocks + program_.scratch_bytes()), inputs_.size());
    const int64_t row = p_.shape.back();
    while (first < end) {
      const int64_t left_in_row = row - first % row;
      const int64_t count = std::min({kBlock, end - first, row >= kLongRow ? left_in_row : kBlock});
      for (size_t i = 0; i < inputs_.size(); ++i) {
        char* buffer = memory + (i + 1) * kBlockBytes;
        const int64_t port = p_.inputs[i].port;
        registers[i] = port == Walk::kCounter ? number(i, first, count, reinterpret_cast<int64_t*>(buffer))
                                              : load(i, inputs[port].data, first, count, count <= left_in_row, buffer);
      }
      program_.run(registers, output_.same ? advance(output, first, p_.output.dtype) : memory, count, memory + blocks);
      if (!output_.same) output_.narrow(memory, count, output, first);
      first += count;
    }
  }

  Register number(size_t input, int64_t first, int64_t count, int64_t* buffer) const {
    const Strides& strides = p_.inputs[input].strides;
    for_each_run(p_.shape, strides, first, count, [&](int64_t offset, int64_t done, int64_t length) {
      for (int64_t i = 0; i < length; ++i) buffer[done + i] = offset + i * strides.back();
    });
    return {buffer, -1};
  }

  Register load(size_t input, const void* data, int64_t first, int64_t count, bool one_row, char* buffer) const {
    const Walk& walk = p_.inputs[input];
    const cpu::Converter& converter = inputs_[input];
    const int64_t step = walk.strides.back();
    if (one_row && step == 0) {
      converter.widen(data, offset_at(p_.shape, walk.strides, first), 0, kRepeated, buffer);
      return {buffer, 0};
    }
    if (one_row && step == 1 && converter.same)
      return {advance(data, offset_at(p_.shape, walk.strides, first), walk.dtype), -1};
    const auto size = static_cast<int64_t>(size_of(wide(walk)));
    for_each_run(p_.shape, walk.strides, first, count, [&](int64_t offset, int64_t done, int64_t length) {
      converter.widen(data, offset, step, length, buffer + done * size);
    });
    return {buffer, -1};
  }

  Problem p_;
  DType real_;
  Program program_;
  std::vector<cpu::Converter> inputs_;
  cpu::Converter output_;
  int64_t count_;
  int64_t task_elements_;
};

const cpu::BuiltinKernel kMap("map", [](const CpuKernelInfo& info) { return std::make_unique<MapKernel>(info); });

}  // namespace
}  // namespace kernelry::map
