#include "map/cpu_program.h"

#include "map/cpu_loops.h"

namespace kernelry::map {

// A block serves again after its last reader, so that a long formula stays in the cache too.
Program::Program(const Formula& formula, std::span<const DType> inputs, DType output, DType real, int64_t isa)
    : code_(typed_code(formula, inputs, output, real, isa)) {
  const size_t first = inputs.size() + code_.constants.size();
  std::vector<size_t> last_reader(first + code_.instructions.size());
  for (size_t i = 0; i < code_.instructions.size(); ++i) {
    for (const size_t argument : code_.instructions[i].arguments) last_reader[argument] = i;
  }
  std::vector<size_t> busy_until;
  for (size_t i = 0; i + 1 < code_.instructions.size(); ++i) {
    const size_t block = std::ranges::find_if(busy_until, [&](size_t end) { return end < i; }) - busy_until.begin();
    busy_until.resize(std::max(busy_until.size(), block + 1));
    busy_until[block] = last_reader[first + i];
    block_of_.push_back(block);
  }
  blocks_ = busy_until.size();
}

void Program::run(std::span<const Register> inputs, void* out, int64_t count, void* scratch) const {
  const size_t first = inputs.size() + code_.constants.size();
  const auto block = [&](size_t result) { return static_cast<char*>(scratch) + block_of_[result] * kBlockBytes; };
  // What follows from repeated values alone is computed only once. A bit says so for each of the first blocks.
  uint64_t repeated = 0;
  const auto bit = [&](size_t result) { return block_of_[result] < 64 ? uint64_t{1} << block_of_[result] : 0; };
  const auto find = [&](size_t index) -> Register {
    if (index < inputs.size()) return inputs[index];
    if (index < first) return {code_.constants[index - inputs.size()].get(), 0};
    return {block(index - first), (repeated & bit(index - first)) != 0 ? 0 : -1};
  };
  for (size_t i = 0; i < code_.instructions.size(); ++i) {
    const auto& [loop, names] = code_.instructions[i];
    const std::array arguments{find(names[0]), find(names[1]), find(names[2])};
    if (i == block_of_.size()) return loop(arguments.data(), out, count);
    const bool once = (arguments[0].mask | arguments[1].mask | arguments[2].mask) == 0 && bit(i) != 0;
    repeated = once ? repeated | bit(i) : repeated & ~bit(i);
    loop(arguments.data(), block(i), once ? kRepeated : count);
  }
}

}  // namespace kernelry::map
