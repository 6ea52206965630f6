// fourierPasses(problem, key): the passes of fft.wgsl.jinja, and the sizes of their buffers. Each pass is one stage of
// Stockham's FFT, whose radix is as large as workgroup memory allows.
#include "core/arithmetic.h"
#include "package/functions.h"
#include "signal/problem.h"

namespace kernelry::signal {
namespace {

constexpr int64_t kLeastCapacity = 1024;  // points of a workgroup, which holds them twice
constexpr int64_t kPointBytes = 16;
// Where a transform's points lie apart, a workgroup takes neighbouring transforms to fill whole sectors of memory.
constexpr int64_t kLeastNeighbours = 4;
// Up to this one, the shader has a butterfly for each radix.
constexpr int64_t kMaxSpelledRadix = 5;
// The shader multiplies its angles, which are integers, by 16.
constexpr int64_t kMaxLength = 1 << 26;

// As few factors of `points` as a greedy choice finds, none above `limit`, and of like sizes.
std::vector<int64_t> pass_radices(int64_t points, int64_t limit) {
  std::vector<int64_t> factors = radices_of(points);
  std::ranges::sort(factors, std::greater());
  for (size_t count = 1;; ++count) {
    std::vector<int64_t> radices(count, 1);
    for (const int64_t factor : factors) *std::ranges::min_element(radices) *= factor;
    if (std::ranges::max(radices) <= limit) return radices;
  }
}

class FourierPlanner {
 public:
  FourierPlanner(const Problem& p, std::string port, int64_t workgroup_bytes)
      : p_(p), port_(std::move(port)), points_(fft_length(p.length)) {
    if (p.length > kMaxLength)
      refuse("the transform has {} points, but WebGPU's have at most {}", p.length, kMaxLength);
    if (p.x_inner < p.x_step) side_by_side_ = p.inner;
    if (side_by_side_ == 1 && points_ > capacity_ && points_ <= 2 * capacity_ &&
        2 * capacity_ * kPointBytes <= workgroup_bytes)
      capacity_ *= 2;
    const bool whole = side_by_side_ == 1 && points_ <= capacity_;
    radices_ = pass_radices(points_, whole ? capacity_ : capacity_ / kLeastNeighbours);
  }

  Value plan() && {
    const int64_t count = p_.outer * p_.inner;
    if (points_ == p_.length) {
      add_transform("signal", "result", count, side_by_side_);
    } else {
      add_transform("chirp", "spectrum", 1, 1);
      add_transform("signal", "buffer", count, side_by_side_);
      add_transform("product", "result", count, side_by_side_);
    }
    return Dict{{"passes", passes_}, {"sizes", sizes_}};
  }

 private:
  void add_transform(std::string_view source, std::string_view sink, int64_t count, int64_t side_by_side) {
    int64_t done = 1;
    for (size_t i = 0; i < radices_.size(); done *= radices_[i++]) {
      const int64_t radix = radices_[i];
      const std::string_view from = i == 0 ? source : "buffer";
      const std::string_view to = i + 1 == radices_.size() ? sink : "buffer";
      const int64_t total = checked_multiply(count, points_ / radix);
      Dict uniforms = to_fields(p_);
      uniforms.insert(uniforms.end(),
                      {{"points", points_}, {"done", done}, {"side_by_side", side_by_side}, {"total", total}});
      const std::vector<int64_t> inner = radices_of(radix);
      List stages;
      for (int64_t small = 2; small <= kMaxSpelledRadix; ++small) {
        if (std::ranges::count(inner, small) > 0) stages.emplace_back(small);
      }
      const Dict form{{"source", from},
                      {"finishes", to == "result"},
                      {"chirped", points_ != p_.length && (from == "signal" || to == "result")},
                      {"capacity", capacity_},
                      {"radix", radix},
                      {"stages", stages},
                      {"rare", !inner.empty() && inner.back() > kMaxSpelledRadix},
                      {"whole", radix == points_},
                      {"alone", side_by_side == 1},
                      {"first", i == 0},
                      {"last", i + 1 == radices_.size()}};
      passes_.emplace_back(Dict{{"operands", operands_of(from, to, checked_multiply(count, points_))},
                                {"uniforms", uniforms},
                                {"workgroups", ceil_div(total, capacity_ / radix)},
                                {"form", form}});
    }
  }

  List operands_of(std::string_view from, std::string_view to, int64_t elements) {
    List operands;
    const auto add = [&](std::string_view name, std::string_view semantic, int64_t width, bool write) {
      operands.emplace_back(Dict{{"name", name}, {"semantic", semantic}, {"width", width}, {"write", write}});
    };
    if (from == "signal") add("x", port_, 1, false);
    if (from == "signal" && p_.windowed) add("weights", "window", 1, false);
    if (from == "buffer" || from == "product") add("earlier", filled_, 2, false);
    if (from == "product") add("spectrum", "spectrum", 2, false);
    if (to == "result") {
      add("y", "output", 1, true);
      return operands;
    }
    filled_ = to == "spectrum" ? "spectrum" : (filled_ == "ping" ? "pong" : "ping");
    add("later", filled_, 2, true);
    assign(sizes_, filled_, std::max(lookup(sizes_, filled_).as_int(), checked_multiply(elements, 2)));
    return operands;
  }

  Problem p_;
  std::string port_;  // of the signal
  int64_t points_;
  int64_t side_by_side_ = 1;  // transforms whose points alternate in memory
  int64_t capacity_ = kLeastCapacity;
  std::vector<int64_t> radices_;
  std::string_view filled_;  // the buffer that the last pass wrote
  List passes_;
  Dict sizes_{{"ping", 0}, {"pong", 0}, {"spectrum", 0}};
};

const ManifestFunction kFourierPasses("fourierPasses", [](const jinja::Arguments& a) {
  const Value& limit = a.scope->find("device")["limits"]["maxComputeWorkgroupStorageSize"];
  return FourierPlanner(from_fields<Problem>(a[0]), a[1].as_string(), limit.as_int()).plan();
});

}  // namespace
}  // namespace kernelry::signal
