// The references "group query", "standard attention" and "multi-head": the operators' definitions in float64.
// New rows are rounded to their type after their bias or rotation, as a cache holds them.
#include <cmath>

#include "harness/expectation.h"

namespace kernelry::attention {
namespace {

using harness::Doubles;
using harness::Expected;
using harness::ReferenceCall;
using Row = std::vector<double>;
using Sequence = std::vector<Row>;

// What one query head of one batch entry attends to.
struct Head {
  Sequence queries, keys, values;
  std::function<double(int64_t query, int64_t key)> addend;  // -∞ hides the key
  double sink = -std::numeric_limits<double>::infinity();
};

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// From (batch, heads, rows, width), (batch, rows, heads · width), or the `slot` of (batch, rows, heads, slots, width).
Sequence sequence_of(const Doubles& x, int64_t batch, int64_t head, int64_t heads, int64_t slot = 0) {
  const bool apart = x.shape.rank() == 4;
  const int64_t rows = x.shape[apart ? 2 : 1];
  const int64_t width = x.shape.rank() == 3 ? x.shape[2] / heads : x.shape.back();
  const int64_t slots = x.shape.rank() == 5 ? x.shape[3] : 1;
  Sequence all;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t index = apart ? (batch * heads + head) * rows + row : (batch * rows + row) * heads + head;
    const auto first = x.values.begin() + (index * slots + slot) * width;
    all.emplace_back(first, first + width);
  }
  return all;
}

double as_stored(const ReferenceCall& call, double x) {
  const auto single = static_cast<float>(x);
  if (call.dtype == DType::float32) return single;
  return call.dtype == DType::float16 ? static_cast<float>(Float16(single)) : static_cast<float>(BFloat16(single));
}

// At one of the steps that qk_matmul_output_mode counts: scaled, capped, masked, and their softmax.
Row scores_of(const ReferenceCall& call, const Head& head, int64_t query, int64_t step) {
  const Row& q = head.queries[query];
  const Value& scale = call.attrs["scale"];
  const double cap = step > 0 && call.attrs["softcap"].truthy() ? call.attrs["softcap"].as_real() : 0;
  Row scores;
  for (const Row& key : head.keys) {
    double score = 0;
    for (size_t i = 0; i < q.size(); ++i) score += q[i] * key[i];
    score *= scale.truthy() ? scale.as_real() : 1 / std::sqrt(q.size());
    if (cap > 0) score = cap * std::tanh(score / cap);
    scores.push_back(score + (step > 1 ? head.addend(query, std::ssize(scores)) : 0));
  }
  if (step < 3) return scores;
  const double largest = std::ranges::max(scores);
  if (largest == kHidden) return Row(scores.size());
  double total = std::exp(head.sink - largest);
  for (double& score : scores) total += score = std::exp(score - largest);
  for (double& score : scores) score /= total;
  return scores;
}

// A row of the output that the case asks for: y, the keys, the values or the scores.
Row output_row(const ReferenceCall& call, const Head& head, int64_t row) {
  const int64_t output = call.spec["output"].as_int();
  if (output == 3) return scores_of(call, head, row, call.attrs["qk_matmul_output_mode"].as_int());
  if (output > 0) return (output == 1 ? head.keys : head.values)[row];
  const Row weights = scores_of(call, head, row, 3);
  Row y(head.values[0].size());
  for (size_t key = 0; key < weights.size(); ++key) {
    for (size_t i = 0; i < y.size(); ++i) y[i] += weights[key] * head.values[key][i];
  }
  return y;
}

Expected output_of(const ReferenceCall& call, int64_t heads, int64_t kv_heads,
                   const std::function<Head(int64_t batch, int64_t head)>& head_at) {
  const int64_t batches = call.input(0).shape[0];
  const int64_t output = call.spec["output"].as_int();
  const bool of_cache = output == 1 || output == 2;
  const Head first = head_at(0, 0);
  const int64_t rows = std::ssize(of_cache ? first.keys : first.queries);
  const int64_t width = std::ssize(output_row(call, first, 0));
  const bool apart = output > 0 || call.input(0).shape.rank() == 4;
  const int64_t count = of_cache ? kv_heads : heads;
  Expected expected{apart ? Shape{batches, count, rows, width} : Shape{batches, rows, count * width}, {}, {}};
  expected.values.resize(expected.shape.count());
  for (int64_t i = 0; i < batches * count; ++i) {
    const Head head = head_at(i / count, i % count * (heads / count));
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t index = apart ? i * rows + row : (i / count * rows + row) * count + i % count;
      std::ranges::copy(output_row(call, head, row), expected.values.begin() + index * width);
    }
  }
  return expected;
}

// An element of a tensor that broadcasts to (batch, heads, queries) before its keys.
double mask_at(const Doubles& mask, const Shape& scores, int64_t batch, int64_t head, int64_t query, int64_t key) {
  const int64_t keys = mask.shape.back();
  if (key >= keys) return kHidden;
  return mask.broadcast_at({scores[0], scores[1], scores[2], keys},
                           ((batch * scores[1] + head) * scores[2] + query) * keys + key);
}

// Puts the past from that port and the next before the head's keys and values, and returns its length.
int64_t prepend_past(const ReferenceCall& call, size_t port, int64_t batch, int64_t kv_head, Head& head) {
  if (!call.has(port)) return 0;
  for (Sequence* rows : {&head.keys, &head.values}) {
    const Doubles& past = call.input(rows == &head.keys ? port : port + 1);
    const Sequence earlier = sequence_of(past, batch, kv_head, past.shape[1]);
    rows->insert(rows->begin(), earlier.begin(), earlier.end());
  }
  return call.input(port).shape[2];
}

void rotate_row(const ReferenceCall& call, Row& row, int64_t position) {
  const int64_t pairs = call.input(7).shape[1];
  const bool interleaved = call.attrs["rotary_interleaved"].truthy();
  for (int64_t i = 0; i < pairs; ++i) {
    const double cos = call.input(7).values[position * pairs + i];
    const double sin = call.input(8).values[position * pairs + i];
    double& a = row[interleaved ? 2 * i : i];
    double& b = row[interleaved ? 2 * i + 1 : pairs + i];
    std::tie(a, b) = std::pair(as_stored(call, a * cos - b * sin), as_stored(call, a * sin + b * cos));
  }
}

Expected group_query_reference(const ReferenceCall& call) {
  const int64_t heads = call.attrs["num_heads"].as_int();
  const int64_t kv_heads = call.attrs["kv_num_heads"].as_int();
  const int64_t window = call.attrs["local_window_size"].as_int();
  const Shape scores{call.input(0).shape[0], heads, call.input(0).shape[1]};
  const int64_t tokens = scores[2];
  const auto bound = static_cast<int64_t>(call.input(6).values[0]);
  return output_of(call, heads, kv_heads, [&](int64_t b, int64_t h) {
    const int64_t kv = h / (heads / kv_heads);
    const auto fresh = [&](size_t port, int64_t head, int64_t count, int64_t before) {
      return call.has(1) ? sequence_of(call.input(port), b, head, count)
                         : sequence_of(call.input(0), b, before + head, heads + 2 * kv_heads);
    };
    Head head{fresh(0, h, heads, 0), {}, {}, {}};
    Sequence keys = fresh(1, kv, kv_heads, heads);
    const Sequence values = fresh(2, kv, kv_heads, heads + kv_heads);
    const int64_t total = static_cast<int64_t>(call.input(5).values[b]) + 1;
    const int64_t past = std::max<int64_t>(total - tokens, 0);
    const int64_t capacity = std::max(prepend_past(call, 3, b, kv, head), bound);
    head.keys.resize(capacity, Row(keys[0].size()));
    head.values.resize(capacity, Row(values[0].size()));
    for (int64_t i = 0; i < tokens; ++i) {
      int64_t position = past + i;
      if (call.has(9)) {
        const Row& given = call.input(9).values;
        position = bound == tokens ? static_cast<int64_t>(given[0]) + i : static_cast<int64_t>(given[b * tokens + i]);
      }
      for (Row* row : {&head.queries[i], &keys[i]}) {
        if (call.attrs["do_rotary"].truthy()) rotate_row(call, *row, position);
      }
      head.keys[past + i] = keys[i];
      head.values[past + i] = values[i];
    }
    if (call.attrs["smooth_softmax"].truthy()) head.sink = 0;
    if (call.has(11)) head.sink = call.input(11).values[h];
    head.addend = [&, b, h, past, total](int64_t query, int64_t key) {
      const int64_t back = past + query - key;
      if (key >= total || (call.attrs["causal"].truthy() && back < 0) || (window > 0 && back >= window)) return kHidden;
      return call.has(10) ? mask_at(call.input(10), scores, b, h, query, key) : 0;
    };
    return head;
  });
}

// A case with a bool mask says so as "boolMask".
Expected standard_reference(const ReferenceCall& call) {
  const Shape& q = call.input(0).shape;
  const int64_t heads = q.rank() == 4 ? q[1] : call.attrs["q_num_heads"].as_int();
  const int64_t kv_heads = q.rank() == 4 ? call.input(1).shape[1] : call.attrs["kv_num_heads"].as_int();
  const Shape scores{q[0], heads, q[q.rank() - 2]};
  const int64_t left = call.attrs["left_window_size"].as_int();
  const int64_t right = call.attrs["is_causal"].truthy() ? 0 : call.attrs["right_window_size"].as_int();
  return output_of(call, heads, kv_heads, [&](int64_t b, int64_t h) {
    const int64_t kv = h / (heads / kv_heads);
    Head head{sequence_of(call.input(0), b, h, heads),
              sequence_of(call.input(1), b, kv, kv_heads),
              sequence_of(call.input(2), b, kv, kv_heads),
              {}};
    const int64_t past = prepend_past(call, 4, b, kv, head);
    const int64_t total = call.has(6) ? static_cast<int64_t>(call.input(6).values[b]) : std::ssize(head.keys);
    const int64_t offset = call.has(6) ? total - scores[2] : past;
    head.addend = [&, b, h, offset, total](int64_t query, int64_t key) {
      const int64_t ahead = key - offset - query;
      if (key >= total || (left >= 0 && -ahead > left) || (right >= 0 && ahead > right)) return kHidden;
      if (!call.has(3)) return 0.0;
      const double mask = mask_at(call.input(3), scores, b, h, query, key);
      if (!call.spec["boolMask"].truthy()) return mask;
      return mask > 0 ? 0 : kHidden;
    };
    return head;
  });
}

bool is_padding(const Doubles& mask, int64_t batch, int64_t query, int64_t key) {
  if (mask.shape.rank() == 1) return key >= static_cast<int64_t>(mask.values[batch]);
  const int64_t row = mask.shape.rank() == 2 ? batch : batch * mask.shape[1] + query;
  return mask.values[row * mask.shape.back() + key] <= 0;
}

Expected multi_head_reference(const ReferenceCall& call) {
  const int64_t heads = call.attrs["num_heads"].as_int();
  const Shape scores{call.input(0).shape[0], heads, call.input(0).shape[1]};
  return output_of(call, heads, heads, [&](int64_t b, int64_t h) {
    std::array<Sequence, 3> rows;
    int64_t first_bias = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      size_t port = i;
      while (!call.has(port)) --port;
      rows[i] = sequence_of(call.input(port), b, h, heads, static_cast<int64_t>(i - port));
      const int64_t width = std::ssize(rows[i][0]);
      for (Row& row : rows[i]) {
        for (int64_t j = 0; j < width && call.has(3) && call.input(port).shape.rank() != 4; ++j)
          row[j] = as_stored(call, row[j] + call.input(3).values[first_bias + h * width + j]);
      }
      first_bias += heads * width;
    }
    Head head{rows[0], rows[1], rows[2], {}};
    const int64_t past = prepend_past(call, 6, b, h, head);
    head.addend = [&, b, h, past](int64_t query, int64_t key) {
      if (call.attrs["unidirectional"].truthy() && scores[2] > 1 && key > past + query) return kHidden;
      const bool padded = call.has(4) && is_padding(call.input(4), b, query, key);
      return (padded ? call.attrs["mask_filter_value"].as_real() : 0) +
             (call.has(5) ? mask_at(call.input(5), scores, b, h, query, key) : 0);
    };
    return head;
  });
}

const harness::Reference kGroupQueryReference("group query", group_query_reference);
const harness::Reference kStandardReference("standard attention", standard_reference);
const harness::Reference kMultiHeadReference("multi-head", multi_head_reference);

}  // namespace
}  // namespace kernelry::attention
