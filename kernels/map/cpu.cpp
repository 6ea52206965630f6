// The map family on the CPU. The output is cut into blocks; what needs no conversion is read and written in place.
#include <cstring>
#include <numeric>

#include "core/arithmetic.h"
#include "core/copy_bytes.h"
#include "core/entropy.h"
#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "cpu/streaming.h"
#include "map/cpu_loops.h"
#include "map/formula_steps.h"
#include "map/problem.h"

namespace kernelry::map {
namespace {

// Shorter rows are gathered into whole blocks; longer ones are worth a block each, which needs no copy.
constexpr int64_t kLongRow = 256;
// Some 3 µs of work: less does not pay for another thread.
constexpr int64_t kMinTaskElements = 8192;

// In short turns the memory reads and writes at the same time.
constexpr int64_t kStreamedBytes = 2048;
constexpr uintptr_t kLine = 64;

DType real_type(const Problem& problem) {
  const bool doubles = std::ranges::count(problem.inputs, DType::float64, &Walk::dtype) > 0;
  return doubles || problem.output.dtype == DType::float64 ? DType::float64 : DType::float32;
}

// The type that the formula sees. Integers are taken as they are.
DType register_type(DType stored, DType real) {
  if (is_float(stored)) return real;
  return is_tiny(stored) ? DType::int64 : stored;
}

// Brings a tensor's elements to and from that type.
struct Access {
  Access(DType stored, DType real, int64_t isa)
      : type(register_type(stored, real)), size(static_cast<int64_t>(size_of(stored))) {
    if (type != stored) converter.emplace(stored, type, isa);
  }

  void read(const void* data, int64_t offset, int64_t step, int64_t count, void* to) const {
    if (converter) return converter->widen(data, offset, step, count, to);
    visit_bits(type, [&]<class T>(T) {
      const char* from = static_cast<const char*>(data) + offset * int64_t{sizeof(T)};
      if (step == 1) return copy_bytes(to, from, count * sizeof(T));
      if (step == 0) return repeat<T>(from, count, static_cast<char*>(to));
      for (int64_t i = 0; i < count; ++i)
        std::memcpy(static_cast<T*>(to) + i, from + i * step * int64_t{sizeof(T)}, sizeof(T));
    });
  }

  // Runs of a fixed length become vector stores.
  template <class T>
  static void repeat(const char* from, int64_t count, char* to) {
    std::array<T, 16> run;
    std::memcpy(run.data(), from, sizeof(T));
    run.fill(run[0]);
    for (; count >= std::ssize(run); count -= std::ssize(run), to += sizeof(run))
      std::memcpy(to, run.data(), sizeof(run));
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * sizeof(T), run.data(), sizeof(T));
  }

  DType type;
  int64_t size;  // of a stored element
  std::optional<cpu::Converter> converter;
};

Program program_of(const Problem& problem, DType real, int64_t isa) {
  std::vector<DType> inputs;
  for (const Walk& input : problem.inputs) inputs.push_back(register_type(input.dtype, real));
  if (uses(problem.formula, "entropy_int")) inputs.push_back(DType::int64);
  return {problem.formula, inputs, register_type(problem.output.dtype, real), real, isa};
}

// Computes one output.
class Mapping {
 public:
  Mapping(const Value& problem, const CpuKernelInfo& info)
      : p_(Problem::from_value(problem)),
        real_(real_type(p_)),
        program_(program_of(p_, real_, info.isa)),
        output_(p_.output.dtype, real_, info.isa),
        add_(integer_loop("add", DType::int64, info.isa)),
        fresh_(uses(p_.formula, "entropy_int")),
        narrows_only_(output_.converter && p_.formula.steps.size() == 1 && p_.formula.steps[0].op == "identity" &&
                      p_.formula.constants.empty() && p_.inputs.size() == 1),
        count_(p_.shape.count()),
        streamer_(cpu::streamer_for(bytes_of(p_.output.dtype, count_), info.isa)),
        // A few tasks for each thread even out the threads' speeds.
        task_elements_(info.threads == 1 ? count_
                                         : round_up(std::max(count_ / (info.threads * 4), kMinTaskElements), kBlock)) {
    const Layout& output = info.outputs.at(p_.output.port);
    if (output.dtype != p_.output.dtype || output.shape.count() != count_) {
      fail("a formula's output must have the shape problem.outputShape");
    }
    bool buffered = program_.scratch_bytes() > 0 || output_.converter || p_.shape.back() < kLongRow;
    for (const Walk& input : p_.inputs) {
      const Access& access = inputs_.emplace_back(input.dtype, real_, info.isa);
      const bool in_place = input.strides.back() == 1 && input.port != Walk::kCounter && !access.converter;
      buffered = buffered || !(in_place || input.strides.back() == 0);
    }
    block_ = buffered ? kBlock : count_;
    if (streamer_ != nullptr) block_ = std::min(kBlock, kStreamedBytes / output_.size);
  }

  bool fresh() const { return fresh_; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, Register key,
               CpuContext& context) const {
    for_each_range(context, count_, task_elements_, [&](int64_t first, int64_t end) {
      run(inputs, key, outputs[p_.output.port].data, first, end, context);
    });
  }

 private:
  void run(std::span<const View> inputs, Register key, void* output, int64_t first, int64_t end,
           CpuContext& context) const {
    // The results, the inputs, and the output on its way to the streamer.
    const size_t blocks = (inputs_.size() + 2) * kBlockBytes;
    const size_t taken = inputs_.size() + (fresh_ ? 1 : 0);
    char* memory = static_cast<char*>(context.scratch(blocks + program_.scratch_bytes() + taken * sizeof(Register)));
    const std::span registers(reinterpret_cast<Register*>(memory + blocks + program_.scratch_bytes()), taken);
    if (fresh_) registers.back() = key;
    const int64_t row = p_.shape.back();
    while (first < end) {
      const int64_t left_in_row = row - first % row;
      char* place = static_cast<char*>(output) + first * output_.size;
      // Streamed blocks end with a cache line.
      const int64_t beyond =
          streamer_ != nullptr ? static_cast<int64_t>(reinterpret_cast<uintptr_t>(place) % kLine) / output_.size : 0;
      const int64_t count = std::min({block_ - beyond, end - first, row >= kLongRow ? left_in_row : kBlock});
      for (size_t i = 0; i < inputs_.size(); ++i) {
        char* buffer = memory + (i + 1) * kBlockBytes;
        const int64_t port = p_.inputs[i].port;
        const bool one_row = count <= left_in_row;
        registers[i] = port == Walk::kCounter ? number(i, first, count, one_row, reinterpret_cast<int64_t*>(buffer))
                                              : load(i, inputs[port].data, first, count, one_row, buffer);
      }
      void* stored = streamer_ != nullptr ? memory + blocks - kBlockBytes : place;
      const bool as_read = narrows_only_ && registers[0].mask != 0;
      if (!as_read) program_.run(registers, output_.converter ? memory : stored, count, memory + blocks);
      if (output_.converter) output_.converter->narrow(as_read ? registers[0].data : memory, count, stored, 0);
      if (streamer_ != nullptr) streamer_(place, stored, count * output_.size);
      first += count;
    }
    if (streamer_ != nullptr) cpu::end_streaming();
  }

  Register number(size_t input, int64_t first, int64_t count, bool one_row, int64_t* buffer) const {
    static constexpr auto kPlaces = [] {
      std::array<int64_t, kBlock> places{};
      std::iota(places.begin(), places.end(), 0);
      return places;
    }();
    const Strides& strides = p_.inputs[input].strides;
    if (one_row && strides.back() == 0) {
      std::fill_n(buffer, kRepeated, offset_at(p_.shape, strides, first));
      return {buffer, 0};
    }
    if (one_row && strides.back() == 1) {
      const int64_t offset = offset_at(p_.shape, strides, first);
      if (offset == 0) return {kPlaces.data(), -1};
      std::array<int64_t, kRepeated> start;
      start.fill(offset);
      add_(std::array{Register{kPlaces.data(), -1}, Register{start.data(), 0}}.data(), buffer, count);
      return {buffer, -1};
    }
    for_each_run(p_.shape, strides, first, count, [&](int64_t offset, int64_t done, int64_t length) {
      for (int64_t i = 0; i < length; ++i) buffer[done + i] = offset + i * strides.back();
    });
    return {buffer, -1};
  }

  Register load(size_t input, const void* data, int64_t first, int64_t count, bool one_row, char* buffer) const {
    const Walk& walk = p_.inputs[input];
    const Access& access = inputs_[input];
    data = advance(data, walk.offset, walk.dtype);
    const int64_t step = walk.strides.back();
    if (one_row) {
      const int64_t offset = offset_at(p_.shape, walk.strides, first);
      if (step == 1 && !access.converter) return {static_cast<const char*>(data) + offset * access.size, -1};
      access.read(data, offset, step, step == 0 ? kRepeated : count, buffer);
      return {buffer, step == 0 ? 0 : -1};
    }
    const auto size = static_cast<int64_t>(size_of(access.type));
    for_each_run(p_.shape, walk.strides, first, count, [&](int64_t offset, int64_t done, int64_t length) {
      access.read(data, offset, step, length, buffer + done * size);
    });
    return {buffer, -1};
  }

  Problem p_;
  DType real_;
  Program program_;
  std::vector<Access> inputs_;
  Access output_;
  Loop add_;
  bool fresh_;
  bool narrows_only_;  // a cast of reals, which needs no step
  int64_t count_;
  cpu::Streamer streamer_;
  int64_t task_elements_;
  int64_t block_;  // one loop that needs no buffer takes whole rows
};

class MapKernel final : public CpuKernel {
 public:
  explicit MapKernel(const CpuKernelInfo& info) {
    const Value problems = merged(List{info.derived["problem"]}, info.derived["eachOutput"]);
    for (const Value& problem : problems.as_list()) mappings_.emplace_back(problem, info);
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    std::array<uint64_t, kRepeated> key;
    if (std::ranges::any_of(mappings_, &Mapping::fresh)) key.fill(entropy());
    for (const Mapping& mapping : mappings_) mapping.execute(inputs, outputs, {key.data(), 0}, context);
  }

 private:
  std::vector<Mapping> mappings_;
};

const cpu::BuiltinKernel kMap("map", [](const CpuKernelInfo& info) { return std::make_unique<MapKernel>(info); });

}  // namespace
}  // namespace kernelry::map
