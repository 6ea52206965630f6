// NGramHashMapping: the manifest function ngramProblem(tensors, attrs, values), and the kernel for the CPU.
#include <algorithm>
#include <vector>

#include "core/arithmetic.h"
#include "core/fault.h"
#include "core/text.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "package/functions.h"

namespace kernelry::engram {
namespace {

Value ngram_problem(const jinja::Arguments& arguments) {
  constexpr int64_t kMostOrders = 1 << 10;
  constexpr int64_t kMostHeads = 1 << 20;
  const Value& tensors = arguments[0];
  const Value& attrs = arguments[1];
  const int64_t order = attrs["max_ngram_size"].as_int();
  const int64_t each = attrs["n_head_per_ngram"].as_int();
  if (order < 2 || order > kMostOrders) refuse("max_ngram_size is {}, but must be 2 to {}", order, kMostOrders);
  if (each < 1 || each > kMostHeads) refuse("n_head_per_ngram is {}, but must be 1 to {}", each, kMostHeads);
  const Shape ids = tensors["input_ids"]["shape"].as_shape();
  const int64_t heads = (order - 1) * each;
  const auto require = [&](std::string_view role, const Shape& wanted) {
    const Shape given = tensors[role].is_defined() ? tensors[role]["shape"].as_shape() : wanted;
    if (given != wanted) refuse("{} is {}, but must be {}", role, to_string(given), to_string(wanted));
  };
  require("multipliers", {std::max(order, tensors["multipliers"]["shape"].as_shape()[0])});
  require("vocab_sizes", {heads});
  require("head_offsets", {heads});
  require("past_ids", {ids[0], order - 1});
  require("segment_ids", ids);
  const Value& eos = arguments[2]["eos_token_id"];
  if (eos.is_defined() && eos.as_list().size() != 1) refuse("eos_token_id must be one number");
  const int64_t filler = (eos.is_defined() ? eos.as_list()[0] : attrs["pad_id"]).as_int();
  if (tensors["input_ids"]["dtype"] == "int32" && filler != static_cast<int32_t>(filler))
    refuse("pad_id is {}, which is no int32", filler);
  return Dict{{"heads", heads},
              {"filler", filler},
              {"fillerWords", Shape{filler & UINT32_MAX, (filler >> 32) & UINT32_MAX}},
              {"resets", eos.is_defined() && attrs["reset_on_eos"].truthy()},
              {"fault", "vocab_sizes holds {}, but must be positive"}};
}

// A positive divisor with its reciprocal, since a division takes many times as long as two products.
class Modulus {
 public:
  explicit Modulus(uint64_t divisor) : divisor_(divisor), reciprocal_(UINT64_MAX / divisor) {}

  // From 0 to below the divisor, whatever the sign of x.
  uint64_t of(int64_t x) const {
    const auto sign = static_cast<uint64_t>(x >> 63);
    const uint64_t size = static_cast<uint64_t>(x) ^ sign;
    // Below 2⁶³, the quotient is short by at most 1.
    const uint64_t rest = size - static_cast<uint64_t>(static_cast<__uint128_t>(size) * reciprocal_ >> 64) * divisor_;
    return (std::min(rest, rest - divisor_) ^ sign) + (divisor_ & sign);
  }

 private:
  uint64_t divisor_;
  uint64_t reciprocal_;
};

template <class T>
class HashKernel final : public CpuKernel {
  enum Input : uint8_t { kIds, kMultipliers, kSizes, kPast, kOffsets, kEos, kSegments };

 public:
  explicit HashKernel(const CpuKernelInfo& info)
      : history_(info.attrs["max_ngram_size"].as_int() - 1),
        each_(info.attrs["n_head_per_ngram"].as_int()),
        filler_(static_cast<T>(info.derived["problem"]["filler"].as_int())),
        resets_(info.derived["problem"]["resets"].truthy()),
        fault_(info.derived["problem"]["fault"].as_string()) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    constexpr int64_t kTaskHashes = 1 << 14;
    const int64_t tokens = inputs[kIds].shape.count();
    const int64_t length = inputs[kIds].shape[1];
    std::vector<Modulus> moduli;
    for (const T size : std::span(data(inputs, kSizes), tokens > 0 ? history_ * each_ : 0)) {
      if (size <= 0) fail("{}", fault_text(fault_, size));
      moduli.emplace_back(size);
    }
    const int64_t run = ceil_div(kTaskHashes, history_ * each_);
    for_each_range(context, tokens, run, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i)
        hash_token(inputs, moduli, i / length, i % length, static_cast<T*>(outputs[0].data) + i * history_ * each_);
    });
    for (int64_t i = 0; i < outputs[1].shape.count(); ++i)
      static_cast<T*>(outputs[1].data)[i] = id_at(inputs, i / history_, length - history_ + i % history_);
  }

 private:
  static const T* data(std::span<const View> inputs, Input port) { return static_cast<const T*>(inputs[port].data); }

  // A negative place is in the past.
  T id_at(std::span<const View> inputs, int64_t batch, int64_t place) const {
    if (place >= 0) return data(inputs, kIds)[batch * inputs[kIds].shape[1] + place];
    return data(inputs, kPast) != nullptr ? data(inputs, kPast)[(batch + 1) * history_ + place] : filler_;
  }

  void hash_token(std::span<const View> inputs, std::span<const Modulus> moduli, int64_t batch, int64_t place,
                  T* to) const {
    const auto* segments = static_cast<const int32_t*>(inputs[kSegments].data);
    const T* offsets = data(inputs, kOffsets);
    const int64_t own = batch * inputs[kIds].shape[1] + place;
    // Unsigned, so that it wraps.
    const auto product = [&](T id, int64_t back) {
      return static_cast<uint64_t>(id) * static_cast<uint64_t>(data(inputs, kMultipliers)[back]);
    };
    uint64_t mix = product(id_at(inputs, batch, place), 0);
    bool cut = false;
    for (int64_t back = 1; back <= history_; ++back) {
      const T id = id_at(inputs, batch, place - back);
      cut = cut || (resets_ && id == filler_) ||
            (segments != nullptr && back <= place && segments[own - back] != segments[own]);
      mix ^= product(cut ? filler_ : id, back);
      for (int64_t head = (back - 1) * each_; head < back * each_; ++head)
        to[head] = static_cast<T>(moduli[head].of(static_cast<T>(mix)) + (offsets != nullptr ? offsets[head] : 0));
    }
  }

  int64_t history_;  // the earlier ids in the longest n-gram
  int64_t each_;     // the heads of one order
  T filler_;         // stands for an id that is not seen
  bool resets_;      // whether none is seen before a filler
  std::string fault_;
};

std::unique_ptr<CpuKernel> make_hash(const CpuKernelInfo& info) {
  if (info.outputs[0].dtype == DType::int32) return std::make_unique<HashKernel<int32_t>>(info);
  return std::make_unique<HashKernel<int64_t>>(info);
}

const ManifestFunction kNgramProblem("ngramProblem", ngram_problem);
const cpu::BuiltinKernel kHashKernel("ngram_hash", make_hash);

}  // namespace
}  // namespace kernelry::engram
