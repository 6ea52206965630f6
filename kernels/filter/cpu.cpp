// The filter family on the CPU, a stretch of a row at a time. First the input's rows under the outer axes' taps are
// combined into one, and then that is filtered along itself. A row's elements may be pixels of several channels.
#include <cstring>

#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/strided.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "cpu/streaming.h"
#include "filter/problem.h"

namespace kernelry::filter {
namespace {

class FilterKernel final : public CpuKernel {
  static constexpr int64_t kStretchElements = 4096;  // of a row: stay in the L1 cache
  static constexpr int64_t kMostChannels = 1024;     // more are a row by themselves
  static constexpr int64_t kFewChannels = 8;         // fewer do not fill vectors, so pixels share them
  static constexpr int64_t kWidened = 4;             // rows that are converted at a time

 public:
  explicit FilterKernel(const CpuKernelInfo& info)
      : p_(Problem::from_value(info.derived["problem"]["filter"])),
        how_(p_.kind == "max" || p_.kind == "nearest" ? Combine::max : Combine::sum),
        norm_(p_.kind == "norm"),
        rows_(
            make_rows(info.outputs[0].dtype, p_.kind == "nearest" ? Rounding::none : Rounding::nearest_even, info.isa)),
        stream_(cpu::streamer_for(bytes_of(info.outputs[0].dtype, info.outputs[0].shape.count()), info.isa)) {
    take_row();
    lines_ = p_.each(&Axis::outputs);
    int64_t terms = 1;
    for (const Axis& axis : p_.axes) {
      if (axis.taps > 0) filtered_.push_back(taps_.size());
      kept_strides_.push_back(axis.taps > 0 ? 0 : axis.x);
      taps_.push_back(axis.taps > 0 ? p_.taps_of(axis) : Taps());
      terms *= std::clamp<int64_t>(axis.taps, 1, axis.size);
    }
    if (row_.taps > 0) row_taps_ = p_.taps_of(row_);
    for (int64_t first = 0; first < row_.outputs; first = parts_.back().stretch.end) add_part(first);
    find_fill(info.outputs[0].dtype);
    choose_batch();
    task_lines_ = std::max(ceil_div(ceil_div(1 << 15, longest_), terms),
                           lines_.count() * std::ssize(parts_) / (8 * int64_t{info.threads}));
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t lines = lines_.count();
    const int64_t total = lines * std::ssize(parts_);
    for_each_range(context, total, task_lines_, [&](int64_t first, int64_t end) {
      Work work{inputs[0].data, outputs[0].data,
                context.scratch(((kWidened + 4) * buffer_size() + kStretchElements) * rows_->bytes)};
      for (int64_t i = first; i < end;) {
        const int64_t count = std::min(end - i, lines - i % lines);
        run_lines(work, parts_[i / lines], i % lines, count);
        i += count;
      }
    });
  }

 private:
  struct Part {
    Stretch stretch;
    bool gaps;                          // whether an output has no taps
    std::unique_ptr<RowFilter> filter;  // for few channels
  };

  struct Work {
    const void* x;
    void* y;
    void* scratch;
    Terms rows = {};
    Terms batch = {};
    Terms pixels = {};
    std::array<std::vector<Term>, kMaxRank> axes = {};
  };

  // Leaves the outer axes in the problem.
  void take_row() {
    row_ = p_.axes.back();
    p_.axes.pop_back();
    step_ = row_.x;
    if (row_.taps > 0 || row_.x != 1 || row_.size > kMostChannels || p_.axes.empty()) return;
    if (p_.axes.back().taps == 0 || p_.axes.back().x != row_.size) return;
    channels_ = row_.size;
    row_ = p_.axes.back();
    p_.axes.pop_back();
  }

  void add_part(int64_t first) {
    Part part{{first, first, row_.size, 0, channels_}, false, nullptr};
    Stretch& s = part.stretch;
    const int64_t most = kStretchElements / channels_;
    if (row_.taps == 0) s = {first, std::min(first + most, row_.size), first, std::min(first + most, row_.size), 1};
    for (; row_.taps > 0 && s.end < std::min(first + most, row_.outputs); ++s.end) {
      const int64_t count = row_taps_.count[s.end];
      part.gaps = part.gaps || count == 0;
      if (count == 0) continue;
      const int64_t reach = (count - 1) * row_taps_.dilation + 1;
      const int64_t low = std::min<int64_t>(s.first_read, row_taps_.first[s.end]);
      const int64_t high = std::max(s.end_read, row_taps_.first[s.end] + reach);
      if (high - low > 2 * std::max(most, reach)) break;
      s.first_read = low;
      s.end_read = high;
    }
    s.first_read = std::min(s.first_read, s.end_read);
    if (row_.taps > 0 && channels_ < kFewChannels) part.filter = rows_->row_filter(how_, row_taps_, s);
    longest_ = std::max({longest_, (s.end - s.first) * channels_, (s.end_read - s.first_read) * channels_});
    parts_.push_back(std::move(part));
  }

  // By way of the stored type, whose bits may be all that the loops see.
  void find_fill(DType dtype) {
    if (p_.kind != "nearest") return copy_elements(View(&p_.fill, {}), rows_->wide, &fill_);
    const int64_t whole = is_float(dtype) ? 0 : static_cast<int64_t>(p_.fill);
    alignas(8) std::array<char, 8> stored{};
    copy_elements(is_float(dtype) ? View(&p_.fill, {}) : View(&whole, {}), dtype, stored.data());
    rows_->widen(stored.data(), 0, 1, 1, &fill_);
  }

  int64_t buffer_size() const { return round_up(longest_, 16) + RowFilter::kSlack; }

  void fill(void* row, int64_t first, int64_t count) const {
    for (int64_t i = first; i < first + count; ++i) std::memcpy(rows_->at(row, i), &fill_, rows_->bytes);
  }

  void run_lines(Work& work, const Part& part, int64_t first, int64_t count) const {
    if (batch_ > 0) return run_batches(work, first, count);
    const Stretch& s = part.stretch;
    work.pixels.clear();
    for (int64_t o = s.first; o < s.end && row_.taps > 0 && !part.filter; ++o)
      list_taps(row_taps_, o, channels_, s.first_read, work.pixels.add(row_taps_.count[o]));
    const int64_t length = (s.end - s.first) * channels_;
    Shape at = position_at(lines_, first);
    for (int64_t line = first; line < first + count; ++line, step_on(at, lines_)) {
      const int64_t offset = (line * row_.outputs + s.first) * channels_;
      void* result = rows_->same ? rows_->at(work.y, offset) : work.scratch;
      work.rows.clear();
      list_rows(work, at, s.first_read * row_.x);
      if (work.rows.of(0).empty()) {
        fill(result, 0, length);
      } else if (row_.taps == 0) {
        combine_rows(work, length, result);
      } else {
        filter_row(work, part, result);
      }
      if (norm_) rows_->root(result, length, p_.power);
      if (!rows_->same) rows_->narrow(result, length, work.y, offset);
    }
  }

  static void list_taps(const Taps& taps, int64_t o, int64_t stride, int64_t origin, Term* terms) {
    for (int64_t t = 0; t < taps.count[o]; ++t)
      terms[t] = {(taps.first[o] + t * taps.dilation - origin) * stride, taps.weight(o, t)};
  }

  // Short rows go in batches. That shares the calls, and a row's stores are done before it is read across them.
  void run_batches(Work& work, int64_t first, int64_t count) const {
    const Part& part = parts_[0];
    const int64_t width = (part.stretch.end_read - part.stretch.first_read) * channels_;
    const void* from = work.x;
    for (int64_t line = first; line < first + count; line += batch_) {
      const int64_t lines = std::min(batch_, first + count - line);
      if (leap_ && line > first && lines == batch_) {
        from = rows_->at(from, *leap_);
      } else {
        from = work.x;
        work.rows.clear();
        Shape at = position_at(lines_, line);
        for (int64_t i = 0; i < lines; ++i, step_on(at, lines_)) list_rows(work, at, part.stretch.first_read * row_.x);
      }
      rows_->combine(how_, work.rows, from, 1, width, work.scratch, {width});
      void* to = rows_->at(work.y, line * row_.outputs * channels_);
      void* result = stream_ != nullptr ? rows_->at(work.scratch, round_up(batch_ * longest_, 16)) : to;
      part.filter->apply(work.scratch, result, lines);
      if (stream_ != nullptr) stream_(to, result, lines * row_.outputs * channels_ * rows_->bytes);
    }
    if (stream_ != nullptr) cpu::end_streaming();
  }

  void choose_batch() {
    const auto has_gaps = [](const Taps& taps) { return std::ranges::count(taps.count, 0) > 0; };
    if (!rows_->same || step_ != 1 || norm_ || parts_.size() > 1 || !parts_[0].filter) return;
    if (parts_[0].gaps || std::ranges::any_of(taps_, has_gaps)) return;
    batch_ = std::max<int64_t>(kStretchElements / 2 / longest_, 1);
    if (p_.axes.empty() || p_.axes[0].taps > 0 || lines_.count() == 0) return;
    const int64_t plane = lines_.count() / lines_[0];
    if (plane > batch_) return;
    leap_ = batch_ / plane * p_.axes[0].x;
    batch_ -= batch_ % plane;
  }

  // Adds a row to work.rows.
  void list_rows(Work& work, const Shape& at, int64_t offset) const {
    offset += offset_of(at, kept_strides_);
    if (filtered_.size() == 1) {
      const size_t i = filtered_[0];
      const std::span terms(work.rows.add(taps_[i].count[at[i]]), taps_[i].count[at[i]]);
      list_taps(taps_[i], at[i], p_.axes[i].x, 0, terms.data());
      for (Term& term : terms) term.offset += offset;
      return;
    }
    std::array<std::span<const Term>, kMaxRank> axes;
    size_t count = 0;
    for (const size_t i : filtered_) {
      work.axes[i].resize(taps_[i].count[at[i]]);
      list_taps(taps_[i], at[i], p_.axes[i].x, 0, work.axes[i].data());
      axes[count++] = work.axes[i];
    }
    work.rows.add_product({offset, 1}, {axes.data(), count});
  }

  void filter_row(Work& work, const Part& part, void* result) const {
    const Stretch& s = part.stretch;
    // The buffers after it are the memory that a RowFilter wants there.
    void* row = rows_->at(work.scratch, buffer_size());
    const std::span<const Term> rows = work.rows.of(0);
    const bool in_place = !part.filter && rows_->same && !norm_ && rows.size() == 1 && rows[0].weight == 1;
    if (!in_place) combine_rows(work, (s.end_read - s.first_read) * channels_, row);
    if (part.filter) {
      part.filter->apply(row, result, 1);
    } else {
      const void* from = in_place ? rows_->at(work.x, rows[0].offset) : row;
      rows_->combine(how_, work.pixels, from, 1, channels_, result, {channels_});
    }
    for (int64_t o = s.first; o < s.end && part.gaps; ++o) {
      if (row_taps_.count[o] == 0) fill(result, (o - s.first) * channels_, channels_);
    }
  }

  void combine_rows(Work& work, int64_t length, void* to) const {
    if (rows_->same && step_ == 1 && !norm_) return rows_->combine(how_, work.rows, work.x, 1, length, to, {0});
    // The buffers 2 and 3 take turns in holding the result so far, and those from 4 on hold converted rows.
    const std::span<const Term> rows = work.rows.of(0);
    const int64_t size = buffer_size();
    for (int64_t done = 0, turn = 0; done < std::ssize(rows); turn = 1 - turn) {
      const int64_t count = std::min(kWidened, std::ssize(rows) - done);
      work.batch.clear();
      Term* terms = work.batch.add(count + (done > 0 ? 1 : 0));
      if (done > 0) *terms++ = {(3 - turn) * size, 1};
      for (int64_t i = 0; i < count; ++i, ++done) {
        terms[i] = {(4 + i) * size, rows[done].weight};
        void* buffer = rows_->at(work.scratch, terms[i].offset);
        rows_->widen(work.x, rows[done].offset, step_, length, buffer);
        if (norm_) rows_->raise(buffer, length, p_.power);
      }
      void* total = done == std::ssize(rows) ? to : rows_->at(work.scratch, (2 + turn) * size);
      rows_->combine(how_, work.batch, work.scratch, 1, length, total, {0});
    }
  }

  Problem p_;
  Combine how_;
  bool norm_;
  std::unique_ptr<Rows> rows_;
  cpu::Streamer stream_;  // for batches
  std::vector<Taps> taps_;
  std::vector<size_t> filtered_;  // of the outer axes
  Strides kept_strides_;          // 0 along those
  Shape lines_;
  Axis row_;
  Taps row_taps_;
  int64_t channels_ = 1;
  int64_t step_ = 1;  // from one element of an input's row to the next
  std::vector<Part> parts_;
  int64_t longest_ = 1;
  int64_t task_lines_ = 1;
  int64_t batch_ = 0;            // lines; 0 if they go one by one
  std::optional<int64_t> leap_;  // batches of whole planes have the same terms, each this much further in x
  double fill_ = 0;              // room for a wide element
};

const cpu::BuiltinKernel kFilter("filter",
                                 [](const CpuKernelInfo& info) { return std::make_unique<FilterKernel>(info); });

}  // namespace
}  // namespace kernelry::filter
