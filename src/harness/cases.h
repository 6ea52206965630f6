// The cases of a package's test.json and bench.json, and their input tensors.
#pragma once

#include "kernelry/kernel.h"
#include "package/package.h"

namespace kernelry::harness {

struct Case {
  std::string name;  // with its type
  DType dtype = DType::float32;
  Value spec;  // with what the file gives to all its cases
};

// Each case of the file, once for each of its types.
std::vector<Case> load_cases(const Package& package, const std::string& file);

// Those that the kernel's device can run, and that have `filter` in their name.
std::vector<Case> cases_for(const Kernel& kernel, const std::string& file, std::string_view filter = {});

// Elements before and after each tensor, which nothing may use. Enough to keep a GPU binding aligned.
inline constexpr int64_t kGuard = 256;

// A tensor inside a longer one-dimensional one.
struct Guarded {
  Tensor whole;
  Tensor tensor;
};

// The guards, and the gaps of a strided layout, hold `filler`; for integers, one of their own.
Guarded guarded_tensor(const Layout& layout, double filler);

// What outputs hold before a call. Exact in every type, and unlike NaN never a result that a case expects.
inline constexpr double kPoison = -24576;

// For the whole of a poisoned output, on the host: which guard was written to, or nothing.
std::string damage_to_guards(const Tensor& whole);

// From {"shape", and "data" or a "range" of seeded numbers; perhaps "layout" and "dtype"}. Surrounded by NaN.
Guarded make_input(const Value& spec, DType dtype, std::string_view seed);

// JSON has no NaN or infinities, so data may hold "nan", "inf" and "-inf".
std::vector<double> numbers_of(const Value& data);

// A case's call. The arguments point into `spec`, which must outlive them, and into `inputs`.
struct CaseCall {
  CaseCall(const Case& one, const Package& package);

  std::vector<Guarded> inputs;
  std::vector<Argument> arguments;  // a view of each input, then the scalars
  CallOptions options;
};

}  // namespace kernelry::harness
