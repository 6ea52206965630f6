// multiHeadProblem, decoderMaskedProblem and projectedProblem, each of (tensors, attrs): the lowerings of the operators
// that have as many heads of keys as of queries, and masks of padding.
#include "attention/lowering.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::attention {
namespace {

void set_beams(Lowering& call) {
  HeadsProblem& p = call.p;
  const Shape shape = call.shape("cache_indirection");
  call.require(shape[1] > 0 && shape[0] * shape[1] == p.batch, "cache_indirection",
               formatted("have a row for each of the {} batch entries", p.batch));
  call.cover("cache_indirection", shape[2]);
  p.pages = call.table("cache_indirection", shape);
  p.pages.batch = shape[2];
  p.beams = shape[1];
}

// The past, which may be a buffer that the present `shares`, and the biases.
void set_earlier(Lowering& call, bool shares) {
  HeadsProblem& p = call.p;
  call.set_past();
  call.set_capacity(shares ? p.past : p.capacity);
  p.cached = p.cached || call.wants("present_key") || call.wants("present_value");
  call.set_biases(call.has("key") && call.shape("key").rank() == 4);
  if (call.wants("qk")) p.shown = Shown::masked;
  if (!shares) return;
  if (!call.has("past_key")) refuse("past_sequence_length needs past_key and past_value");
  if (p.fresh != p.queries) refuse("there are {} queries, but {} new keys for the cache", p.queries, p.fresh);
  if (call.wants("qk"))
    refuse("the output qk is not supported with past_sequence_length, which would decide its shape");
  call.set_past_length();
  if (call.has("cache_indirection")) set_beams(call);
}

Value finish_masked(Lowering& call) {
  HeadsProblem& p = call.p;
  if (call.has("attention_bias")) call.cover("attention_bias", call.set_mask("attention_bias"));
  if (call.attrs["unidirectional"].truthy() && p.queries > 1) p.right = 0;
  if (p.lengths)
    p.fault = formatted("{{}} is out of range: past_sequence_length must be 0 to {}", p.longest - p.uncounted);
  if (p.beams > 0) p.fault += formatted(", and cache_indirection 0 to {}", p.beams - 1);
  return call.finish();
}

void set_separate_heads(Lowering& call) {
  const int64_t heads = call.whole("num_heads");
  call.has_both("key", "value");
  call.require(call.shape("value").rank() == call.shape("key").rank(), "value", "have the rank of key");
  call.set_heads(call.heads_of("query", heads), call.heads_of("key", heads), call.heads_of("value", heads));
}

Value multi_head_problem(const jinja::Arguments& arguments) {
  Lowering call(arguments);
  if (!call.has("key") && !call.has("value")) {
    call.set_heads(call.packed("query", 0, 3), call.packed("query", 1, 3), call.packed("query", 2, 3));
  } else {
    call.require(call.shape("query").rank() == 3, "query", "have rank 3 unless it is packed");
    if (call.has("value")) {
      set_separate_heads(call);
    } else {
      call.set_heads(call.heads_of("query", call.whole("num_heads")), call.packed("key", 0, 2),
                     call.packed("key", 1, 2));
    }
  }
  if (call.has("cache_indirection") && !call.has("past_sequence_length"))
    refuse("cache_indirection needs past_sequence_length");
  set_earlier(call, call.has("past_sequence_length"));
  if (call.has("key_padding_mask")) call.set_padding("key_padding_mask");
  return finish_masked(call);
}

Value decoder_masked_problem(const jinja::Arguments& arguments) {
  Lowering call(arguments);
  call.require(call.shape("query")[1] == 1, "query", "have one token");
  if (call.has("key") || call.has("value")) {
    set_separate_heads(call);
  } else {
    const int64_t values =
        call.has("past_value") ? call.shape("past_value")[1] * call.shape("past_value")[3] : int64_t{-1};
    const auto [q, k, v] = call.split("query", values);
    call.set_heads(q, k, v);
  }
  if (call.wants("qk") && call.whole("output_qk") == 0) refuse("the output qk needs output_qk=1");
  // Cross attention has no past, and its keys are the same for all beams.
  const bool shares = call.has("past_key") && call.whole("past_present_share_buffer") != 0;
  if (call.has("past_key") && !shares && (call.has("past_sequence_length") || call.has("cache_indirection")))
    refuse("past_sequence_length and cache_indirection need past_present_share_buffer=1");
  set_earlier(call, shares);
  if (shares && call.has("beam_width")) {
    const int64_t beams = std::max<int64_t>(call.p.beams, 1);
    if (arguments.scope->find("values")["beam_width"] != Value(List{beams}))
      refuse("beam_width must be {}, as cache_indirection has that many beams", beams);
  }
  if (call.has("mask_index")) call.set_padding("mask_index");
  return finish_masked(call);
}

// Besides the forms of MultiHeadAttention, one number for all keys, and a corner of (batch, 1, most, most).
void set_mask_index(Lowering& call) {
  HeadsProblem& p = call.p;
  const Shape shape = call.shape("mask_index");
  // The same addend for all keys changes no softmax.
  if (shape == Shape{p.batch, 1} || shape == Shape{1, 1}) return;
  if (shape.rank() != 4) return call.set_padding("mask_index");
  if (p.lengths) refuse("a mask_index of rank 4 is not supported with past_present_share_buffer");
  const int64_t most = std::max(shape[3], p.capacity);
  p.padding = call.table("mask_index", {p.batch, 1, most, most});
  p.padding = {p.padding.port, p.past * most, most * most, 0, most};
  p.filter = call.attrs["mask_filter_value"].as_real();
}

Value projected_problem(const jinja::Arguments& arguments) {
  Lowering call(arguments);
  HeadsProblem& p = call.p;
  const auto [q, k, v] = call.split("qkv", call.whole("v_hidden_size"));
  call.set_heads(q, k, v);
  if (call.has("cache")) {
    p.fresh = p.capacity = call.shape("cache")[3];
    call.require(p.capacity >= p.queries && p.depth == p.columns, "cache", "hold the new keys and values");
    p.k = p.v = p.cache(p.depth);
    p.k.port = p.v.port = call.table("cache", {2, p.batch, p.heads, p.capacity, p.depth}).port;
    p.v.offset = p.batch * p.k.batch;
    p.past = p.capacity - p.queries;
  }
  if (call.has("past_sequence_length")) call.set_past_length();
  if (call.has("mask_index")) set_mask_index(call);
  return finish_masked(call);
}

const ManifestFunction kMultiHeadProblem("multiHeadProblem", multi_head_problem);
const ManifestFunction kDecoderMaskedProblem("decoderMaskedProblem", decoder_masked_problem);
const ManifestFunction kProjectedProblem("projectedProblem", projected_problem);

}  // namespace
}  // namespace kernelry::attention
