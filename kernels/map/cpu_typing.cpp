// A formula's integers have 64 bits. Here each step gets the narrowest type that gives the same result.
#include <limits>
#include <utility>

#include "core/types.h"
#include "map/cpu_loops.h"
#include "map/formula_steps.h"

namespace kernelry::map {
namespace {

template <class T>
std::shared_ptr<const void> repeated(T value) {
  auto copies = std::make_shared<std::array<T, kRepeated>>();
  copies->fill(value);
  return copies;
}

std::shared_ptr<const void> repeated(const Value& constant, DType type) {
  if (type == DType::float64) return repeated(constant.as_real());
  if (type == DType::float32) return repeated(static_cast<float>(constant.as_real()));
  return visit_bits(type, [&]<class T>(T) { return repeated(static_cast<T>(constant.as_int())); });
}

bool holds(DType type, int64_t number) {
  return visit_integer(type, [&]<class T>(T) { return std::in_range<T>(number); });
}

// Whether the low bits of its result follow from the low bits of that argument.
bool keeps_low_bits(std::string_view op, size_t argument) {
  if (op == "where_int") return argument > 0;
  if (op == "shift_left_int") return argument == 0;
  return op.starts_with("bit_") || op == "identity_int" || op == "add_int" || op == "sub_int" || op == "mul_int";
}

class Typer {
 public:
  Typer(const Formula& formula, std::span<const DType> inputs, DType output, DType real, int64_t isa)
      : formula_(&formula), inputs_(inputs.size()), output_(output), real_(real), isa_(isa) {
    for (size_t i = 0; i < formula.inputs; ++i) registers_.push_back({Term::From::input, i, inputs[i]});
    for (size_t i = 0; i < formula.constants.size(); ++i)
      registers_.push_back({Term::From::constant, i, formula.constants[i].is(Value::Kind::real) ? real : DType::int64});
  }

  Code code() && {
    const std::vector<bool> low = only_low_bits_matter();
    for (const Step& step : formula_->steps) registers_.push_back(add(step, low[registers_.size()]));
    const Typed result = registers_.back();
    const bool written = result.from == Term::From::step && result.index + 1 == code_.instructions.size();
    // A formula's last step has made a bool 0 or 1.
    if (!written || size_of(result.type) != size_of(output_))
      emit(conversion_loop(result.type, output_, isa_), {as(result.type, result)}, output_);
    const std::array<size_t, 3> first{0, inputs_, inputs_ + code_.constants.size()};
    for (size_t i = 0; i < arguments_.size(); ++i) {
      for (size_t j = 0; j < 3; ++j) {
        const Typed& argument = arguments_[i][std::min(j, arguments_[i].size() - 1)];
        code_.instructions[i].arguments.at(j) = first.at(static_cast<size_t>(argument.from)) + argument.index;
      }
    }
    return std::move(code_);
  }

 private:
  // In `registers_` a constant's index is the formula's. as() gives it a type, and a place among the code's.
  struct Typed {
    Term::From from;
    size_t index;
    DType type;
  };

  // For each register: whether no more of its bits reach the output than that has.
  std::vector<bool> only_low_bits_matter() const {
    std::vector<bool> low(registers_.size() + formula_->steps.size(), !is_float(output_));
    for (size_t i = formula_->steps.size(); i-- > 0;) {
      const Step& step = formula_->steps[i];
      for (size_t j = 0; j < step.arguments.size(); ++j) {
        if (!low[registers_.size() + i] || !keeps_low_bits(step.op, j)) low[step.arguments[j]] = false;
      }
    }
    return low;
  }

  Typed emit(Loop loop, std::vector<Typed> arguments, DType result) {
    code_.instructions.push_back({loop, {}});
    arguments_.push_back(std::move(arguments));
    return {Term::From::step, arguments_.size() - 1, result};
  }

  Typed as(DType type, const Typed& value) {
    if (value.from == Term::From::constant) {
      code_.constants.push_back(repeated(formula_->constants[value.index], type));
      return {value.from, code_.constants.size() - 1, type};
    }
    const bool same_bits = size_of(type) == size_of(value.type) && is_float(type) == is_float(value.type) &&
                           (value.type != DType::boolean || value.from == Term::From::step);
    if (type == value.type || same_bits) return {value.from, value.index, type};
    return emit(conversion_loop(value.type, type, isa_), {value}, type);
  }

  // A type that holds all these integers exactly, and else `wide`.
  DType common_type(std::span<const Typed> values, DType wide) const {
    std::optional<DType> type;
    for (const Typed& value : values) {
      if (value.from == Term::From::constant || value.type == DType::boolean) continue;
      if (size_of(value.type) == 8 || type.value_or(value.type) != value.type) return wide;
      type = value.type;
    }
    const auto fits = [&](const Typed& value) {
      return value.from != Term::From::constant ||
             holds(type.value_or(DType::uint8), formula_->constants[value.index].as_int());
    };
    return std::ranges::all_of(values, fits) ? type.value_or(DType::uint8) : wide;
  }

  // The type that a primitive on integers is computed in.
  DType type_for(const std::string& op, std::span<const Typed> values, bool low) const {
    const std::string_view stem = stem_of(op);
    const DType wide = op.ends_with("_uint") ? DType::uint64 : DType::int64;
    const DType common = common_type(values, wide);
    const DType output = output_ == DType::boolean ? DType::uint8 : output_;
    if (stem == "shift_left") return low && common_type(values.last(1), wide) == output ? output : wide;
    if (low && keeps_low_bits(op, 1)) return output;
    if (stem == "add" || stem == "sub" || stem == "mul" || stem == "pow") return wide;
    if (stem != "div" && stem != "mod" && stem != "fmod") return common;
    // Only the least int32 over -1 does not fit.
    const bool fits = common == DType::int32 && (stem != "div" || (low && size_of(output) <= 4));
    return fits || size_of(common) < 4 ? DType::int32 : wide;
  }

  Loop loop_for(std::string_view op, DType type) const {
    Loop loop = is_float(type) ? vector_loop(op, type, isa_) : nullptr;
    if (loop == nullptr) loop = integer_loop(op, type, isa_);
    if (loop == nullptr) loop = scalar_loop(op, type);
    if (loop == nullptr) fail("the CPU has no primitive '{}' for {}", op, name_of(type));
    return loop;
  }

  // The least number's magnitude fits the unsigned type.
  Typed magnitude(const Typed& value) {
    if (size_of(value.type) < 8 && (is_unsigned(value.type) || value.type == DType::boolean)) return value;
    const DType type = visit_bits(value.type, []<class T>(T) { return dtype_of<T>; });
    return emit(loop_for("abs", type), {as(type, value)}, type);
  }

  bool is_zero(const Typed& value) const {
    return value.from == Term::From::constant && formula_->constants[value.index] == 0;
  }

  Typed add(const Step& step, bool low) {
    std::vector<Typed> values;
    for (const size_t argument : step.arguments) values.push_back(registers_[argument]);
    const std::string_view stem = stem_of(step.op);
    if (step.op == "identity_int") return values[0];
    if (step.op == "abs_int") return magnitude(values[0]);
    // A bool need not be made 0 or 1 to tell whether it is 0.
    if (step.op == "equal_int" && values[0].type == DType::boolean && is_zero(values[1])) values[0].type = DType::uint8;
    if (step.op == "entropy_int") return {Term::From::input, formula_->inputs, DType::int64};
    if (step.op == "int_of_real") {
      const DType type = low && size_of(output_) <= 4 ? DType::uint32 : DType::uint64;
      return emit(conversion_loop(real_, type, isa_), {as(real_, values[0])}, type);
    }
    if (stem == "real_of") {
      const DType type = size_of(values[0].type) < 8 ? values[0].type
                         : step.op == "real_of_uint" ? DType::uint64
                                                     : DType::int64;
      return emit(conversion_loop(type, real_, isa_), {as(type, values[0])}, real_);
    }
    if (stem == "uniform")
      return emit(loop_for(stem, real_), {as(DType::int64, values[0]), as(DType::int64, values[1])}, real_);
    const bool logic = stem.starts_with("bit_") && values[0].type == DType::boolean && values[1].type == DType::boolean;
    const size_t conditions = stem == "where" ? 1 : 0;
    const DType type = logic             ? DType::boolean
                       : stem == step.op ? real_
                                         : type_for(step.op, std::span(values).subspan(conditions), low);
    for (size_t i = 0; i < values.size(); ++i) values[i] = as(i < conditions ? DType::boolean : type, values[i]);
    return emit(loop_for(stem, type), values, stem.starts_with("less") || stem == "equal" ? DType::boolean : type);
  }

  const Formula* formula_;
  size_t inputs_;
  DType output_;
  DType real_;
  int64_t isa_;
  std::vector<Typed> registers_;
  std::vector<std::vector<Typed>> arguments_;  // of each instruction; they are numbered when all constants are known
  Code code_;
};

}  // namespace

Code typed_code(const Formula& formula, std::span<const DType> inputs, DType output, DType real, int64_t isa) {
  return Typer(formula, inputs, output, real, isa).code();
}

}  // namespace kernelry::map
