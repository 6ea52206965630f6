// packedProblem, pagedProblem and sparseProblem, each of (tensors, attrs): the lowerings of the operators whose integer
// inputs say where the rows lie, or which are seen.
#include "attention/lowering.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::attention {
namespace {

// After this, inputs have no axis for the batch.
void set_starts(Lowering& call) {
  call.p.starts = call.table("cumulative_sequence_length", call.shape("cumulative_sequence_length"));
  call.p.starts.batch = 1;
}

// Cuts the one batch entry of set_heads() into sequences of up to `most` tokens.
void set_sequences(Lowering& call, int64_t batch, int64_t most) {
  HeadsProblem& p = call.p;
  call.require(p.fresh == p.queries, call.has("key") ? "key" : "query", "be as long as query");
  call.table("cumulative_sequence_length", {batch + 1});
  p.tokens = p.queries;
  p.batch = batch;
  p.queries = most;
  call.require(p.tokens <= batch * most, "query", formatted("fit {} sequences of {} tokens", batch, most));
  p.fault = formatted("{{}} is out of range: cumulative_sequence_length must rise from 0 to {} in steps of 0 to {}",
                      p.tokens, most);
}

Value packed_problem(const jinja::Arguments& arguments) {
  Lowering call(arguments);
  HeadsProblem& p = call.p;
  set_starts(call);
  const int64_t heads = call.whole("num_heads");
  if (call.has_both("key", "value")) {
    call.require(call.shape("query").rank() == 2, "query", "have rank 2 unless it is packed");
    call.set_heads(call.heads_of("query", heads), call.heads_of("key", heads), call.heads_of("value", heads));
  } else {
    call.set_heads(call.packed("query", 0, 3), call.packed("query", 1, 3), call.packed("query", 2, 3));
  }
  const Shape padded = call.shape("token_offset");
  set_sequences(call, padded[0], padded[1]);
  p.capacity = p.longest = p.queries;
  call.set_biases(false);
  if (call.has("attention_bias")) call.cover("attention_bias", call.set_mask("attention_bias"));
  return call.finish();
}

void set_latent_heads(Lowering& call) {
  if (!call.has("key") || call.has("value") || call.has("value_cache") || call.whole("kv_num_heads") != 1)
    refuse("a LATENT cache takes key, no value or value_cache, and kv_num_heads=1");
  const Heads k = call.heads_of("key", 1);
  Heads v = k;
  const int64_t size = call.whole("v_head_size");
  if (size < 0 || size > k.shape[3]) refuse("v_head_size is {}, but must be 0 to {}", size, k.shape[3]);
  if (size > 0) v.shape[3] = size;
  if (v.shape != k.shape && !call.attrs["scale"].truthy()) refuse("a v_head_size below the head size needs a scale");
  call.set_heads(call.heads_of("query", call.whole("num_heads")), k, v);
}

void set_pages(Lowering& call) {
  HeadsProblem& p = call.p;
  const Shape cache = call.shape("key_cache");
  call.require(cache[0] > 0 && cache[1] > 0, "key_cache", "have blocks and rows");
  p.page_count = cache[0];
  p.page_rows = cache[1];
  p.pages = call.matrix("block_table", p.batch);
  p.slots = call.table("slot_mapping", {p.tokens});
  call.table("key_cache", p.cache_shape(p.depth));
  call.table("value_cache", p.cache_shape(p.columns));
  p.cached = p.in_place = true;
  p.capacity = p.longest = std::min(std::min(p.pages.batch, kLongestSequence) * p.page_rows, kLongestSequence);
  p.lengths = call.lengths_of("past_seqlens");
  p.fault += formatted("; or past_seqlens must leave a sequence 0 to {} tokens", p.longest);
  if (p.slots) p.fault += formatted("; or slot_mapping must be -1 to {}", p.page_count * p.page_rows - 1);
}

Value paged_problem(const jinja::Arguments& arguments) {
  Lowering call(arguments);
  HeadsProblem& p = call.p;
  if (call.has("k_scale") || call.has("v_scale")) refuse("a quantized cache is not supported");
  set_starts(call);
  p.latent = call.attrs["kv_cache_layout"] == "LATENT";
  if (!p.latent && (!call.has("value_cache") || call.whole("v_head_size") != 0))
    refuse("a SEPARATE cache takes value_cache, and no v_head_size");
  p.latent ? set_latent_heads(call) : call.set_grouped_heads();
  set_sequences(call, call.shape("block_table")[0], std::min(p.queries, kLongestSequence));
  set_pages(call);
  call.set_norms();
  p.first_turned = call.whole("rotary_offset");
  if (p.first_turned < 0 || p.first_turned > p.depth || p.first_turned % 8 != 0)
    refuse("rotary_offset is {}, but must be a multiple of 8 from 0 to {}", p.first_turned, p.depth);
  call.set_rotary();
  const int64_t window = call.whole("local_window_size");
  if (window != -1 && window < 1) refuse("local_window_size is {}, but must be -1, or positive", window);
  if (window > 0) p.left = std::min(window - 1, kUnbounded);
  if (call.whole("is_causal") != 0) p.right = 0;
  p.sinks = call.table("head_sink", {p.heads});
  return call.finish();
}

Value sparse_problem(const jinja::Arguments& arguments) {
  Lowering call(arguments);
  HeadsProblem& p = call.p;
  call.set_grouped_heads();
  call.set_past();
  call.set_capacity(p.past);
  call.require(call.shape("total_sequence_length").count() == 1, "total_sequence_length", "be one number");
  p.block = call.whole("sparse_block_size");
  p.layouts = call.shape("block_row_indices")[0];
  call.require(p.layouts > 0 && p.heads % p.layouts == 0, "block_row_indices",
               formatted("have layouts that divide the {} heads", p.heads));
  p.block_rows = call.matrix("block_row_indices", p.layouts);
  p.block_columns = call.matrix("block_col_indices", p.layouts);
  const int64_t blocks = p.block_rows.batch - 1;
  p.longest = std::min(p.capacity, blocks * p.block);
  if (p.longest < std::max<int64_t>(p.queries, 1))
    refuse("there are {} tokens, but the cache holds {} and the layouts {}", p.queries, p.capacity, blocks * p.block);
  p.lengths = call.lengths_of("key_total_sequence_lengths");
  p.appends = true;
  p.right = 0;
  p.fault = formatted(
      "{{}} is out of range: key_total_sequence_lengths must be 0 to {}, block_row_indices must rise from 0 to at "
      "most {}, and block_col_indices must be 0 to {}",
      p.longest, p.block_columns.batch, blocks - 1);
  call.set_rotary();
  return call.finish();
}

const ManifestFunction kPackedProblem("packedProblem", packed_problem);
const ManifestFunction kPagedProblem("pagedProblem", paged_problem);
const ManifestFunction kSparseProblem("sparseProblem", sparse_problem);

}  // namespace
}  // namespace kernelry::attention
