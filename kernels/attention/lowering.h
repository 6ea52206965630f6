// What the lowerings of operators to a HeadsProblem share. Inputs go by their roles.
#pragma once

#include <array>

#include "attention/heads.h"
#include "jinja/scope.h"

namespace kernelry::attention {

// An input, or a part of one, as (batch, heads, rows, width).
struct Heads {
  std::string role;
  Shape shape;
  Rows rows;

  // Of the same batch and rows.
  Heads part(int64_t first, int64_t heads) const;
};

class Lowering {
 public:
  // Of a manifest function that takes (tensors, attrs).
  explicit Lowering(const jinja::Arguments& arguments);

  bool has(std::string_view role) const { return tensors_[role].is_defined(); }
  bool wants(std::string_view output) const { return present_[output] != Value(false); }
  Shape shape(std::string_view role) const { return tensors_[role]["shape"].as_shape(); }
  int64_t whole(std::string_view attribute) const { return attrs[attribute].as_int(); }
  // Whether the call has both inputs. It must not have just one.
  bool has_both(std::string_view first, std::string_view second) const;
  // Refuses the input's shape unless `holds`.
  void require(bool holds, std::string_view role, std::string_view wanted) const;

  // Once the problem has `starts`, the inputs of these three have no axis for the batch.
  // From (batch, rows, heads · width) or (batch, heads, rows, width).
  Heads heads_of(std::string_view role, int64_t heads) const;
  // One of the tensors in (batch, rows, heads, count, width).
  Heads packed(std::string_view role, int64_t index, int64_t count) const;
  // From (batch, rows, q, k and v side by side), of whose columns v has so many, or if that is negative a third.
  std::array<Heads, 3> split(std::string_view role, int64_t value_columns) const;

  // A dense input that has the shape `wanted`, or none.
  Rows table(std::string_view role, const Shape& wanted) const;
  // A dense input of rank 2, whose rows are batch entries.
  Rows matrix(std::string_view role, int64_t rows) const;
  // One number for each batch entry. Exporters also give it more axes of size 1.
  Rows lengths_of(std::string_view role) const;

  // These set the problem's members, and come in this order.
  void set_heads(const Heads& q, const Heads& k, const Heads& v);
  // From query, key and value, or from query alone, with kv_num_heads.
  void set_grouped_heads();
  void set_past();
  // Of the cache, which grows in place if the past is as long.
  void set_capacity(int64_t capacity);
  // The input past_sequence_length tells how much of the cache is in use.
  void set_past_length();
  // Keys that are `projected` are from an earlier step, and have their bias.
  void set_biases(bool projected);
  void set_norms();
  void set_rotary();
  void set_padding(std::string_view role);
  // It broadcasts to (batch, heads, queries) before its last axis, whose size is returned.
  int64_t set_mask(std::string_view role);
  // An input with a number for so many keys must have one for each. Where only the data tells those, it bounds them.
  void cover(std::string_view role, int64_t keys);
  // The problem's value with an `outputShape`, which has an axis for the heads if they are `apart`.
  Value finish(bool apart = false);

  HeadsProblem p;
  Value attrs;

 private:
  Layout batched(std::string_view role) const;

  Value tensors_;
  Value present_;
};

}  // namespace kernelry::attention
