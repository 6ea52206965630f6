#include "attention/heads.h"

#include <type_traits>

namespace kernelry::attention {
namespace {

template <class P, class Visit>
void each_field(P& p, const Visit& visit) {
  const auto each = [&](auto&... fields) { (visit(fields), ...); };
  each(p.batch, p.heads, p.kv_heads, p.queries, p.fresh, p.past, p.capacity, p.depth, p.columns);
  each(p.q, p.k, p.v, p.y, p.past_k, p.past_v, p.q_bias, p.k_bias, p.v_bias, p.cached, p.in_place);
  each(p.lengths, p.longest, p.appends, p.cos, p.sin, p.positions, p.pairs, p.angles, p.interleaved, p.consecutive);
  each(p.left, p.right, p.visible, p.scale, p.softcap, p.mask, p.padding, p.counts, p.filter, p.sinks, p.smooth);
  each(p.shown, p.q_norm, p.k_norm, p.q_epsilon, p.k_epsilon, p.latent, p.uncounted, p.starts, p.tokens, p.front);
  each(p.pages, p.slots, p.page_rows, p.page_count, p.beams, p.block_rows, p.block_columns, p.block, p.layouts);
  each(p.first_turned);
}

// Whether a GPU takes each query by itself, as suits tokens that are being decoded.
bool goes_by_token(const HeadsProblem& p) {
  constexpr int64_t kWidestToken = 512;  // that fits the memory of a workgroup
  constexpr int64_t kFewTokens = 4;
  if (p.latent || std::max(p.depth, p.columns) > kWidestToken) return false;
  return p.starts ? p.paged() && p.tokens <= kFewTokens * p.batch : p.queries == 1;
}

}  // namespace

Shape HeadsProblem::cache_shape(int64_t width) const {
  if (paged()) return {page_count, page_rows, kv_heads, width};
  return starts ? Shape{1, kv_heads, tokens, width} : Shape{batch, kv_heads, capacity, width};
}

Rows HeadsProblem::cache(int64_t width) const {
  if (paged()) return {0, 0, page_rows * kv_heads * width, width, kv_heads * width};
  if (starts) return {0, 0, 0, tokens * width, width};
  return {0, 0, kv_heads * capacity * width, capacity * width, width};
}

Value HeadsProblem::to_value() const {
  List fields;
  each_field(*this, [&]<class T>(const T& x) {
    if constexpr (std::is_same_v<T, Rows>) {
      fields.emplace_back(x ? Shape{x.port, x.offset, x.batch, x.head, x.row, x.column} : Shape());
    } else if constexpr (std::is_enum_v<T>) {
      fields.emplace_back(static_cast<int64_t>(x));
    } else {
      fields.emplace_back(x);
    }
  });
  return Dict{{"fields", fields},
              {"fault", fault},
              {"byToken", goes_by_token(*this)},
              {"scoresShape", Shape{batch, heads, queries, capacity}},
              {"keysShape", cache_shape(depth)},
              {"valuesShape", cache_shape(columns)}};
}

HeadsProblem HeadsProblem::from_value(const Value& value) {
  HeadsProblem p;
  size_t next = 0;
  each_field(p, [&]<class T>(T& x) {
    const Value& field = value["fields"].as_list().at(next++);
    if constexpr (std::is_same_v<T, Rows>) {
      if (const Shape s = field.as_shape(); s.rank() > 0) x = {s[0], s[1], s[2], s[3], s[4], s[5]};
    } else if constexpr (std::is_same_v<T, double>) {
      x = field.as_real();
    } else {
      x = static_cast<T>(field.as_int());
    }
  });
  p.fault = value["fault"].as_string();
  return p;
}

}  // namespace kernelry::attention
