#include "attention/indices.h"

#include <array>
#include <cmath>

#include "core/arithmetic.h"
#include "core/fault.h"

namespace kernelry::attention {

Indices::Indices(const HeadsProblem& problem, std::span<const View> inputs) : p_(&problem), inputs_(inputs) {
  const HeadsProblem& p = problem;
  if (p.block > 0) seen_blocks_.resize(Shape{p.batch, p.layouts, p.query_blocks(), p.key_blocks()}.count());
  spans_.reserve(p.batch);
  for (int64_t batch = 0; batch < p.batch; ++batch) {
    const Span& span = spans_.emplace_back(read_span(batch));
    for (int64_t row = 0; p.pairs > 0 && row < span.queries; ++row) angle_of(batch, row);
    for (int64_t key = 0; p.beams > 0 && key < span.place; ++key) checked(number(p.pages, batch, key), 0, p.beams - 1);
    if (p.block > 0 && p.queries > 0) read_layouts(batch);
  }
  for (int64_t i = 0; p.slots && i < p.tokens; ++i) checked(number(p.slots, 0, i), -1, p.page_count * p.page_rows - 1);
}

int64_t Indices::checked(int64_t value, int64_t low, int64_t high) const {
  if (value < low || value > high) fail("{}", fault_text(p_->fault, value));
  return value;
}

Span Indices::read_span(int64_t batch) const {
  const HeadsProblem& p = *p_;
  if (p.starts) {
    const int64_t first = checked(number(p.starts, batch), 0, batch == 0 ? 0 : p.tokens);
    const int64_t least = batch + 1 == p.batch ? p.tokens : first;
    const int64_t queries = checked(number(p.starts, batch + 1), least, std::min(p.tokens, first + p.queries)) - first;
    const int64_t past = p.lengths ? checked(number(p.lengths, batch), 0, p.longest - queries) : 0;
    return {first, queries, past + queries, past};
  }
  if (!p.lengths) return {0, p.queries, p.capacity, p.past};
  const int64_t length = p.appends ? number(p.lengths, batch) : number<int64_t>(p.lengths, batch);
  const int64_t total = checked(length, 0, p.longest - p.uncounted) + p.uncounted;
  return {0, p.queries, total, p.appends ? std::max<int64_t>(total - p.queries, 0) : total - p.queries};
}

void Indices::read_layouts(int64_t batch) {
  const HeadsProblem& p = *p_;
  const int64_t place = spans_[batch].place;
  for (int64_t layout = 0; layout < p.layouts; ++layout) {
    for (int64_t row = place / p.block; row * p.block < place + p.queries; ++row) {
      const int64_t first = checked(number(p.block_rows, layout, row), 0, p.block_columns.batch);
      const int64_t end = checked(number(p.block_rows, layout, row + 1), first, p.block_columns.batch);
      const int64_t start = row_of(batch, layout, row * p.block - place);
      for (int64_t i = first; i < end; ++i) {
        const int64_t column = checked(number(p.block_columns, layout, i), 0, p.block_rows.batch - 2);
        if (column < p.key_blocks()) seen_blocks_[start + column] = true;
      }
    }
  }
}

int64_t Indices::row_of(int64_t batch, int64_t layout, int64_t query) const {
  const int64_t row = (spans_[batch].place % p_->block + query) / p_->block;
  return ((batch * p_->layouts + layout) * p_->query_blocks() + row) * p_->key_blocks();
}

int64_t Indices::angle_of(int64_t batch, int64_t row) const {
  const HeadsProblem& p = *p_;
  const int64_t given = p.positions ? number<int64_t>(p.positions, batch, row * p.positions.row) : spans_[batch].place;
  const int64_t more = p.positions && !p.consecutive ? 0 : row;
  return checked(checked(given, 0, p.angles - 1) + more, 0, p.angles - 1);
}

Home Indices::home_of(int64_t batch, int64_t key) const {
  const HeadsProblem& p = *p_;
  if (p.paged()) {
    const int64_t page = number(p.pages, batch, key / p.page_rows);
    return {page < p.page_count ? page : -1, key % p.page_rows};
  }
  if (p.beams > 0 && key < spans_[batch].place) return {batch - batch % p.beams + number(p.pages, batch, key), key};
  return {batch, spans_[batch].first + key};
}

Home Indices::slot_of(int64_t batch, int64_t row) const {
  if (!p_->slots) return home_of(batch, spans_[batch].place + row);
  const int64_t slot = number(p_->slots, 0, spans_[batch].first + row);
  return slot < 0 ? Home() : Home{slot / p_->page_rows, slot % p_->page_rows};
}

void Indices::hide(int64_t batch, int64_t head, int64_t query, Range keys, float* scores) const {
  const HeadsProblem& p = *p_;
  const int64_t size = p.block > 0 ? p.block : p.page_rows;
  const int64_t start = p.block > 0 ? row_of(batch, head % p.layouts, query) : 0;
  for (int64_t unit = keys.first / size; unit * size < keys.first + keys.count; ++unit) {
    if (p.block > 0 ? seen_blocks_[start + unit] : static_cast<bool>(home_of(batch, unit * size))) continue;
    const int64_t first = unit * size - keys.first;
    std::fill(scores + std::max<int64_t>(first, 0), scores + std::min(first + size, keys.count), -INFINITY);
  }
}

bool Indices::sees_any(int64_t batch, int64_t head, Range queries, Range keys) const {
  const HeadsProblem& p = *p_;
  const int64_t last = row_of(batch, head % p.layouts, queries.first + queries.count - 1);
  for (int64_t row = row_of(batch, head % p.layouts, queries.first); row <= last; row += p.key_blocks()) {
    for (int64_t column = keys.first / p.block; column * p.block < keys.first + keys.count; ++column) {
      if (seen_blocks_[row + column]) return true;
    }
  }
  return false;
}

gemm::Range Indices::next_seen(int64_t batch, int64_t head, Range queries, Range keys, int64_t most) const {
  const int64_t end = keys.first + keys.count;
  int64_t first = keys.first;
  while (first < end && !sees_any(batch, head, queries, {first, 1})) first += p_->block;
  int64_t stop = first;
  while (stop < std::min(end, first + most) && sees_any(batch, head, queries, {stop, 1})) stop += p_->block;
  return {first, std::min(stop, end) - first};
}

void normalize_head(float* row, const float* gains, int64_t width, double epsilon) {
  // Sums side by side, which the compiler keeps in vectors.
  constexpr int64_t kSums = 8;
  std::array<float, kSums> sums{};
  int64_t done = 0;
  for (; done + kSums <= width; done += kSums) {
    for (int64_t i = 0; i < kSums; ++i) sums[i] += row[done + i] * row[done + i];
  }
  double total = 0;
  for (const float sum : sums) total += sum;
  for (; done < width; ++done) total += row[done] * row[done];
  const auto factor = static_cast<float>(1 / std::sqrt(total / static_cast<double>(width) + epsilon));
  for (int64_t i = 0; i < width; ++i) row[i] *= factor * gains[i];
}

}  // namespace kernelry::attention
