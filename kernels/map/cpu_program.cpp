#include "map/cpu_program.h"

#include "core/text.h"

namespace kernelry::map {
namespace {

template <class T>
std::shared_ptr<const void> repeated(T value) {
  auto copies = std::make_shared<std::array<T, kRepeated>>();
  copies->fill(value);
  return copies;
}

std::shared_ptr<const void> repeated(const Value& constant, DType real) {
  if (!constant.is(Value::Kind::real)) return repeated(constant.as_int());
  return real == DType::float64 ? repeated(constant.as_real()) : repeated(static_cast<float>(constant.as_real()));
}

}  // namespace

Program::Program(const Formula& formula, DType real, int64_t isa) : formula_(formula) {
  for (const Value& constant : formula.constants) constants_.push_back(repeated(constant, real));
  for (const Step& step : formula.steps) {
    const Loop loop = vector_loop(step.op, real, isa);
    loops_.push_back(loop != nullptr ? loop : scalar_loop(step.op, real));
    if (loops_.back() == nullptr) fail("the CPU has no primitive '{}'", step.op);
  }
}

void Program::run(std::span<const Register> inputs, void* out, int64_t count, void* scratch) const {
  const size_t first_step = inputs.size() + constants_.size();
  const auto block = [&](size_t step) { return static_cast<char*>(scratch) + step * kBlockBytes; };
  const auto find = [&](size_t index) -> Register {
    if (index < inputs.size()) return inputs[index];
    return index < first_step ? Register{constants_[index - inputs.size()].get(), 0}
                              : Register{block(index - first_step), -1};
  };
  for (size_t i = 0; i < loops_.size(); ++i) {
    const std::vector<size_t>& names = formula_.steps[i].arguments;
    const std::array arguments{find(names.front()), find(names[names.size() / 2]), find(names.back())};
    loops_[i](arguments.data(), i + 1 == loops_.size() ? out : block(i), count);
  }
}

}  // namespace kernelry::map
