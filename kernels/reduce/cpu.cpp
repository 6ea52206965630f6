// The reduce family on the CPU. Vectors fold blocks of terms, along or across the memory. Many terms are cut into
// parts, which any thread may take, and whose totals are merged in float64. Integers are folded in 64 bits, and wrap.
#include <cmath>
#include <limits>
#include <utility>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "reduce/cpu_loops.h"
#include "reduce/problem.h"

namespace kernelry::reduce {
namespace {

constexpr int64_t kRun = 1024;  // outputs at a time
constexpr int64_t kBlockElements = 8192;
constexpr int64_t kBlockRows = 16;  // across the memory, each of which is a stream for the prefetcher
// The terms of a part: few enough for float32, and for a centred fold's second sweep to find them in the cache.
constexpr int64_t kPartAlong = 1 << 14;
constexpr int64_t kPartAcross = 128;
constexpr int64_t kTaskElements = 1 << 15;
constexpr int64_t kSignBit = std::numeric_limits<int64_t>::min();

uint64_t whole_root(uint64_t square) {
  auto root = std::min<uint64_t>(static_cast<uint64_t>(std::sqrt(static_cast<double>(square))), 0xFFFFFFFF);
  while (root * root > square) --root;
  while (root < 0xFFFFFFFF && (root + 1) * (root + 1) <= square) ++root;
  return root;
}

// What the largest or the smallest of no integers is. A uint64 is compared with its highest bit flipped.
int64_t integer_bound(DType dtype, bool largest) {
  if (dtype == DType::boolean) return largest ? 0 : 1;
  const int64_t bits = 8 * static_cast<int64_t>(size_of(dtype));
  if (is_unsigned(dtype) && bits < 64) return largest ? 0 : (int64_t{1} << bits) - 1;
  return largest ? kSignBit >> (64 - bits) : ~(kSignBit >> (64 - bits));
}

template <class T>
class ReduceKernel final : public CpuKernel {
  static constexpr bool kReal = std::is_floating_point_v<T>;

  // For a run of outputs.
  struct Totals {
    T* totals;
    T* centres;

    T* smaller() const { return centres + kRun; }
    T* buffer() const { return centres + 2 * kRun; }
  };

 public:
  explicit ReduceKernel(const CpuKernelInfo& info)
      : whole_(Problem::from_value(info.derived["problem"])),
        p_(whole_),
        spread_(p_.keep_short_runs()),
        dtype_(info.inputs[0].value_or(Layout()).dtype),
        input_(dtype_, dtype_of<T>, info.isa),
        output_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        loops_(std::get<Loops<T>>(loops_for(info.isa))),
        flipped_(dtype_ == DType::uint64 && (p_.fold == Fold::max || p_.fold == Fold::min)),
        keeps_digits_(p_.fold == Fold::exponentials && std::ranges::count(p_.finish, Finish::log1p) > 0),
        along_(p_.summed.shape.back() >= 16 && !(p_.across() && p_.kept.shape.back() >= 16)),
        terms_(p_.summed.shape.count()),
        outputs_(p_.kept.shape.count()),
        part_terms_(std::clamp<int64_t>(terms_, 1, along_ ? kPartAlong : kPartAcross)),
        parts_(std::max<int64_t>(ceil_div(terms_, part_terms_), 1)),
        run_(along_ ? std::min(ceil_div(kPartAlong, part_terms_), kRun) : kRun) {}

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const bool merges = parts_ * spread_ > 1;
    const int64_t all = checked_multiply(parts_, outputs_);
    std::vector<T> totals(merges ? all : 0);
    std::vector<T> centres(p_.centred() ? totals.size() : 0);
    for_runs(context, all, p_.kept.shape.back(), run_, part_terms_, [&](int64_t first, int64_t count, Totals own) {
      fold(inputs[0].data, first, count, own);
      if (!merges) return finish(own, first, count, outputs);
      std::copy_n(own.totals, count, &totals[first]);
      if (p_.centred()) std::copy_n(own.centres, count, &centres[first]);
    });
    if (!merges) return;
    const Shape& kept = whole_.kept.shape;
    for_runs(context, kept.count(), kept.back(), 64, parts_ * spread_, [&](int64_t first, int64_t count, Totals own) {
      for (int64_t i = 0; i < count; ++i)
        merge({totals.data(), centres.data()}, first + i, own.totals[i], own.centres[i]);
      finish(own, first, count, outputs);
    });
  }

 private:
  // Visits `total` outputs, of `cost` elements each, in runs that stay within a row.
  template <class Visit>
  static void for_runs(CpuContext& context, int64_t total, int64_t row, int64_t run, int64_t cost, const Visit& visit) {
    const int64_t each = round_up(ceil_div(kTaskElements, cost), row < run ? row : run);
    for_each_range(context, total, each, [&](int64_t first, int64_t end) {
      // The totals, the centres, the sums of the smaller powers, and the buffer of a block.
      T* memory = static_cast<T*>(context.scratch((3 * kRun + kBlockElements + kLoopPadding) * sizeof(T)));
      while (first < end) {
        const int64_t count = std::min({run, end - first, row - first % row});
        visit(first, count, Totals{memory, memory + kRun});
        first += count;
      }
    });
  }

  int64_t terms_of(int64_t part) const { return std::min(part_terms_, terms_ - part * part_terms_); }

  T neutral_of(Fold fold) const {
    if (fold != Fold::max && fold != Fold::min) return fold == Fold::product ? 1 : 0;
    if constexpr (kReal) return (fold == Fold::max ? -1 : 1) * std::numeric_limits<T>::infinity();
    return static_cast<T>(integer_bound(dtype_, fold == Fold::max));
  }

  FoldLoops<T> loops_of(Fold fold) const {
    if (fold == Fold::max) return loops_.max;
    if (fold == Fold::min) return loops_.min;
    if (fold == Fold::product) return loops_.product;
    if (fold == Fold::moments || p_.power == 2) return loops_.squares;
    return p_.power == 1 && !is_unsigned(dtype_) ? loops_.magnitudes : loops_.sum;
  }

  // `first` counts the outputs of all parts.
  void fold(const void* x, int64_t first, int64_t count, Totals own) const {
    std::fill_n(own.centres, count, 0);
    if constexpr (kReal) {
      if (p_.centred()) {
        sweep(x, p_.fold == Fold::moments ? Fold::sum : Fold::max, first, count, own);
        if (p_.fold == Fold::moments) loops_.divide(own.totals, count, static_cast<T>(terms_of(first / outputs_)));
        std::copy_n(own.totals, count, own.centres);
      }
    }
    if (keeps_digits_) std::fill_n(own.smaller(), count, 0);
    sweep(x, p_.fold, first, count, own);
    if (p_.fold != Fold::exponentials) return;
    for (int64_t i = 0; i < count; ++i) {
      const bool one_peak = keeps_digits_ && own.totals[i] >= 1 && own.totals[i] < 2;
      own.totals[i] = one_peak ? own.smaller()[i] : own.totals[i] - 1;
    }
  }

  void sweep(const void* x, Fold fold, int64_t first, int64_t count, Totals own) const {
    std::fill_n(own.totals, count, neutral_of(fold));
    const auto loop = along_ ? loops_of(fold).rows : loops_of(fold).columns;
    const int64_t start = offset_at(p_.kept.shape, p_.kept.strides, first % outputs_);
    const int64_t part = first / outputs_;
    const int64_t pitch = (along_ ? p_.kept : p_.summed).strides.back();
    const int64_t step = (along_ ? p_.summed : p_.kept).strides.back();
    T* buffer = own.buffer();
    const auto visit = [&](int64_t offset, int64_t /*done*/, int64_t terms) {
      const auto [rows, columns] = along_ ? std::pair(count, terms) : std::pair(terms, count);
      for (int64_t column = 0; column < columns; column += kBlockElements) {
        const int64_t length = std::min(kBlockElements, columns - column);
        const int64_t height = std::min(kBlockElements / length, along_ ? rows : kBlockRows);
        for (int64_t row = 0; row < rows; row += height) {
          const int64_t output = along_ ? row : 0;
          Block<T> block = read(x, start + offset + row * pitch + column * step, step,
                                {nullptr, pitch, std::min(height, rows - row), length}, buffer);
          if (fold == Fold::exponentials) {
            loops_.exponentiate(block, own.centres + output, along_, buffer);
            block = {buffer, length, block.rows, length};
            const auto smaller = along_ ? loops_.all_but_ones.rows : loops_.all_but_ones.columns;
            if (keeps_digits_) smaller(block, own.centres + output, own.smaller() + output);
          }
          loop(block, own.centres + output, own.totals + output);
        }
      }
    };
    for_each_run(p_.summed.shape, p_.summed.strides, part * part_terms_, terms_of(part), visit);
  }

  // Gives the block its values, in place if nothing needs doing to them.
  Block<T> read(const void* x, int64_t offset, int64_t step, Block<T> block, T* buffer) const {
    if (input_.same && step == 1 && p_.power <= 2) {
      block.values = static_cast<const T*>(x) + offset;
      return block;
    }
    const int64_t count = block.rows * block.length;
    const int64_t length = block.pitch == step * block.length ? count : block.length;
    for (int64_t row = 0; row * length < count; ++row)
      input_.widen(x, offset + row * block.pitch, step, length, buffer + row * length);
    if (p_.power > 2) loops_.raise(buffer, count, p_.power);
    if constexpr (!kReal) {
      for (int64_t i = 0; flipped_ && i < count; ++i) buffer[i] ^= kSignBit;
    }
    return {buffer, block.length, block.rows, block.length};
  }

  void merge(Totals parts, int64_t output, T& total, T& centre) const {
    const auto each = [&](auto sum, const auto& add) {
      for (int64_t part = 0; part < parts_; ++part) {
        for (int64_t i = 0; i < spread_; ++i) sum = add(sum, part * outputs_ + output * spread_ + i, part);
      }
      return sum;
    };
    const auto extreme = [&](const T* values, Fold fold) {
      return each(neutral_of(fold), [&](T best, int64_t at, int64_t /*part*/) {
        return std::isnan(values[at]) || (fold == Fold::max ? values[at] > best : values[at] < best) ? values[at]
                                                                                                     : best;
      });
    };
    using Wide = std::conditional_t<kReal, double, uint64_t>;
    const auto sum = [&](const auto& term) {
      return each(Wide{0}, [&](Wide so_far, int64_t at, int64_t part) -> Wide { return so_far + term(at, part); });
    };
    if (p_.fold == Fold::max || p_.fold == Fold::min) {
      total = extreme(parts.totals, p_.fold);
    } else if (p_.fold == Fold::product) {
      total = each(Wide{1}, [&](Wide product, int64_t at, int64_t /*part*/) { return product * parts.totals[at]; });
    } else if (p_.fold == Fold::sum) {
      total = sum([&](int64_t at, int64_t /*part*/) { return parts.totals[at]; });
    } else if constexpr (kReal) {
      if (p_.fold == Fold::exponentials) {
        centre = extreme(parts.centres, Fold::max);
        bool found = false;  // the part whose 1 is left out
        total = sum([&](int64_t at, int64_t /*part*/) -> T {
          if (parts.centres[at] == centre && !std::exchange(found, true)) return parts.totals[at];
          const bool masked = std::isinf(parts.centres[at]) && parts.centres[at] < centre;
          return masked ? 0 : (parts.totals[at] + 1) * std::exp(parts.centres[at] - centre);
        });
        return;
      }
      const auto weight = [&](int64_t part) { return static_cast<double>(terms_of(part)); };
      const double mean = sum([&](int64_t at, int64_t part) { return parts.centres[at] * weight(part); }) /
                          static_cast<double>(terms_ * spread_);
      centre = static_cast<T>(mean);
      total = sum([&](int64_t at, int64_t part) {
        return parts.totals[at] + (parts.centres[at] - mean) * (parts.centres[at] - mean) * weight(part);
      });
    }
  }

  void finish(Totals own, int64_t first, int64_t count, std::span<const MutableView> outputs) const {
    for (const Finish step : p_.finish) apply(step, own, count);
    if constexpr (!kReal) {
      for (int64_t i = 0; flipped_ && i < count; ++i) own.totals[i] ^= kSignBit;
    }
    const int64_t place = offset_at(whole_.kept.shape, whole_.places, first);
    output_.narrow(own.totals, count, outputs[0].data, place, whole_.places.back());
    if (outputs.size() > 1 && outputs[1].shape.count() > 0)
      output_.narrow(own.centres, count, outputs[1].data, place, whole_.places.back());
  }

  void apply(Finish step, Totals own, int64_t count) const {
    const int64_t terms = terms_ * spread_;
    const auto each = [&](const auto& function) {
      for (int64_t i = 0; i < count; ++i) own.totals[i] = function(own.totals[i], own.centres[i]);
    };
    if constexpr (kReal) {
      switch (step) {
        case Finish::mean: return loops_.divide(own.totals, count, static_cast<T>(terms));
        case Finish::add_epsilon: return each([&](T total, T) { return total + static_cast<T>(p_.epsilon); });
        case Finish::root:
          if (p_.power > 2) return each([&](T total, T) { return std::pow(total, 1 / static_cast<double>(p_.power)); });
          return p_.power == 1 ? void() : loops_.square_root(own.totals, count);
        case Finish::log: return each([](T total, T) { return std::log(total); });
        case Finish::log1p: return each([](T total, T) { return std::log1p(total); });
        case Finish::add_one: return each([](T total, T) { return total + 1; });
        case Finish::add_centre:
          return each([](T total, T centre) { return std::isinf(centre) ? centre : total + centre; });
        case Finish::invert:
        case Finish::invert_nonzero: return loops_.invert(own.totals, count, step == Finish::invert_nonzero);
      }
    } else if (step == Finish::root) {
      each([](T total, T) { return whole_root(total); });
    } else if (terms > 0) {
      each([&](T total, T) {
        return is_unsigned(dtype_) ? static_cast<T>(static_cast<uint64_t>(total) / terms) : total / terms;
      });
    }
  }

  Problem whole_;
  Problem p_;       // with its short runs kept
  int64_t spread_;  // the outputs of p_ for each one of whole_
  DType dtype_;
  cpu::Converter input_;
  cpu::Converter output_;
  Loops<T> loops_;
  bool flipped_;
  bool keeps_digits_;  // whether the powers other than the centre's own are also summed apart
  bool along_;         // whether a block's rows are outputs, not terms
  int64_t terms_;
  int64_t outputs_;
  int64_t part_terms_;
  int64_t parts_;
  int64_t run_;
};

std::unique_ptr<CpuKernel> make_reduce(const CpuKernelInfo& info) {
  if (is_float(info.outputs[0].dtype)) return cpu::make_for_real<ReduceKernel>(info);
  const Problem p = Problem::from_value(info.derived["problem"]);
  const auto is_exact = [&](Finish step) { return step == Finish::mean || (step == Finish::root && p.power == 2); };
  if (p.centred() || p.power > 2 || !std::ranges::all_of(p.finish, is_exact)) fail("this reduction needs floats");
  return std::make_unique<ReduceKernel<int64_t>>(info);
}

const cpu::BuiltinKernel kReduce("reduce", make_reduce);

}  // namespace
}  // namespace kernelry::reduce
