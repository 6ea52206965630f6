// What the integer inputs of one call of a HeadsProblem say on the CPU: which keys a query sees, and where they lie.
#pragma once

#include <algorithm>
#include <vector>

#include "attention/heads.h"
#include "gemm/cpu_blocking.h"

namespace kernelry::attention {

// Of one batch entry.
struct Span {
  int64_t first = 0;  // its first row, where the entries' rows follow one another
  int64_t queries = 0;
  int64_t total = 0;  // the keys
  int64_t place = 0;  // of the first query among them
};

// Where a key lies: in a batch entry or a page, or nowhere.
struct Home {
  int64_t page = -1;
  int64_t row = 0;

  explicit operator bool() const { return page >= 0; }
};

class Indices {
  using Range = gemm::Range;

 public:
  // Throws the problem's fault for a number out of range, so before anything is written.
  Indices(const HeadsProblem& problem, std::span<const View> inputs);

  const Span& operator[](int64_t batch) const { return spans_[batch]; }

  // The run of keys that a query may see. Both ends rise with the query.
  Range seen_by(int64_t batch, int64_t query) const {
    const int64_t place = spans_[batch].place + query;
    const int64_t end = std::clamp<int64_t>(place + p_->right + 1, 0, std::min(spans_[batch].total, p_->visible));
    const int64_t first = std::clamp<int64_t>(place - p_->left, 0, end);
    return {first, end - first};
  }

  // The row of the rotary tables.
  int64_t angle_of(int64_t batch, int64_t row) const;
  Home home_of(int64_t batch, int64_t key) const;
  // Where a new row goes.
  Home slot_of(int64_t batch, int64_t row) const;

  // Makes -∞ of the scores of the keys that are in no page, or in no block of the head's layout.
  void hide(int64_t batch, int64_t head, int64_t query, Range keys, float* scores) const;
  // By the head's layout.
  bool sees_any(int64_t batch, int64_t head, Range queries, Range keys) const;
  // The first run of up to `most` of the keys, in whole blocks, that one of the queries sees. The keys start a block.
  Range next_seen(int64_t batch, int64_t head, Range queries, Range keys, int64_t most) const;

 private:
  template <class T = int32_t>
  int64_t number(const Rows& table, int64_t batch, int64_t index = 0) const {
    return static_cast<const T*>(inputs_[table.port].data)[batch * table.batch + index];
  }
  // It must be from `low` to `high`.
  int64_t checked(int64_t value, int64_t low, int64_t high) const;
  Span read_span(int64_t batch) const;
  void read_layouts(int64_t batch);
  // In seen_blocks_, of the first block of keys.
  int64_t row_of(int64_t batch, int64_t layout, int64_t query) const;

  const HeadsProblem* p_;
  std::span<const View> inputs_;
  std::vector<Span> spans_;
  std::vector<bool> seen_blocks_;  // (batch, layouts, query_blocks(), key_blocks())
};

// The RMS norm of one head, in place.
void normalize_head(float* row, const float* gains, int64_t width, double epsilon);

}  // namespace kernelry::attention
