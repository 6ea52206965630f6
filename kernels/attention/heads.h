// The problem that the attention operators of language models lower to: groups of query heads over shared keys and
// values, which a cache may hold. New keys and values join the cache first; then each query attends to a run of it.
#pragma once

#include "kernelry/value.h"
#include "kernelry/view.h"

namespace kernelry::attention {

// An input seen as (batch, head, row, column). Only a mask has a `column` step other than 1.
struct Rows {
  int64_t port = -1;  // negative if there is none
  int64_t offset = 0;
  int64_t batch = 0;
  int64_t head = 0;
  int64_t row = 0;
  int64_t column = 1;

  explicit operator bool() const { return port >= 0; }
  int64_t at(int64_t b, int64_t h, int64_t r) const { return offset + b * batch + h * head + r * row; }
};

// More than any distance between a query and a key, yet safe to add to one in 32 bits.
inline constexpr int64_t kUnbounded = 1 << 29;
inline constexpr int64_t kWidestHead = 1024;
// More would loop too long in a shader.
inline constexpr int64_t kLongestSequence = 1 << 18;

// How far the scores have come that the output 3 shows.
enum class Shown : int8_t { none = -1, scaled, capped, masked, softmax };

struct HeadsProblem {
  int64_t batch = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t queries = 0;
  int64_t fresh = 0;     // the rows of k and v
  int64_t past = 0;      // the rows of past_k and past_v
  int64_t capacity = 0;  // the rows of the cache, or of k and v without one
  int64_t depth = 0;     // of a query and a key
  int64_t columns = 0;   // of a value
  Rows q, k, v;
  Rows y;                       // the output 0
  Rows past_k, past_v;          // none if the outputs 1 and 2, which are the cache, start with their elements
  Rows q_bias, k_bias, v_bias;  // added to them
  Rows q_norm, k_norm;          // the gains of an RMS norm of each head, which comes before the rotation
  double q_epsilon = 0;
  double k_epsilon = 0;
  bool cached = false;  // whether the keys are read from a cache, be it an output or scratch
  bool in_place = false;
  bool latent = false;  // there is no v: a value is the start of its key

  // Each batch entry has as many keys as `lengths` says, from 0 to `longest`, and its queries are the last of them.
  // If it `appends`, the number is an int32 that leaves out `uncounted` keys, and the new ones go to their end.
  // Without lengths, the queries and the new keys follow the past.
  Rows lengths;
  int64_t longest = 0;
  bool appends = false;
  int64_t uncounted = 0;

  // With `starts`, the entries' rows of q, k, v and y follow one another, and are `tokens` in all. Each has up to
  // `queries` of them, and `lengths` counts its earlier keys only.
  Rows starts;
  int64_t tokens = 0;

  // With `pages`, each `page_rows` keys of an entry lie in the one of `page_count` pages that it names, or in none.
  // `slots` may say where the new ones go. With `beams`, it names for each earlier key the beam whose cache holds it.
  Rows pages, slots;
  int64_t page_rows = 0;
  int64_t page_count = 0;
  int64_t beams = 0;

  // Which squares of `block` queries and keys are seen: compressed rows for each of `layouts`, which the heads take
  // in turn. Their lists have room for `block_rows.batch` and `block_columns.batch` numbers.
  Rows block_rows, block_columns;
  int64_t block = 0;
  int64_t layouts = 0;

  // Rotary embedding of 2 · `pairs` columns of q and k from `first_turned` on, by tables of `angles` rows.
  Rows cos, sin, positions;
  int64_t first_turned = 0;
  int64_t pairs = 0;
  int64_t angles = 0;
  bool interleaved = false;
  bool consecutive = false;  // the first of the positions serves for all rows, which count on from it

  // A query sees the keys from `left` before its own place to `right` after it, of the first `visible`.
  int64_t left = kUnbounded;
  int64_t right = kUnbounded;
  int64_t visible = kUnbounded;

  double scale = 0;
  double softcap = 0;
  Rows mask;     // added to the scores, or if it is bool, whether a key is seen
  Rows padding;  // `filter` is added where it is not positive; if it `counts`, from that key on
  bool counts = false;
  int64_t front = 0;  // unless 0, how far after such a count is that of the padding before the first key
  double filter = 0;
  Rows sinks;           // for each head, a score that has no value
  bool smooth = false;  // the same with the score 0
  Shown shown = Shown::none;
  std::string fault;  // the message for a length or a position out of range

  int64_t group() const { return heads / kv_heads; }
  bool paged() const { return pages && beams == 0; }
  // The batch entries, or their tokens if those follow one another.
  int64_t entries() const { return starts ? tokens : batch; }
  // The most rows of a layout that one entry's queries lie in, and the blocks of keys in each.
  int64_t query_blocks() const { return (queries + block - 2) / block + 1; }
  int64_t key_blocks() const { return (longest + block - 1) / block; }
  // The dense cache of keys or values that are `width` wide. Its batch entries may be pages.
  Rows cache(int64_t width) const;
  Shape cache_shape(int64_t width) const;

  Value to_value() const;
  static HeadsProblem from_value(const Value& value);
};

}  // namespace kernelry::attention
