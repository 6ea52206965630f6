// groupQueryProblem and standardAttentionProblem, each of (tensors, attrs): the operators' lowerings.
#include "attention/lowering.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::attention {
namespace {

void set_positions(Lowering& call, bool first_prompt) {
  HeadsProblem& p = call.p;
  p.consecutive = first_prompt && call.shape("position_ids").count() > 0;
  p.positions = call.table("position_ids", p.consecutive ? call.shape("position_ids") : Shape{p.batch, p.queries});
  p.positions.batch = p.consecutive ? 0 : p.queries;
  p.positions.row = p.consecutive ? 0 : 1;
}

Value group_query_problem(const jinja::Arguments& arguments) {
  Lowering call(arguments);
  HeadsProblem& p = call.p;
  for (const char* role : {"k_scale", "v_scale", "query_seqlens"}) {
    if (call.has(role)) refuse("the input {} is not supported", role);
  }
  if (call.wants("output_qk")) refuse("the output output_qk is not supported");
  call.set_grouped_heads();
  call.set_past();

  const List& totals = arguments.scope->find("values")["total_sequence_length"].as_list();
  call.require(totals.size() == 1, "total_sequence_length", "be one number");
  const int64_t total = totals[0].as_int();
  if (total < p.queries) refuse("total_sequence_length is {}, but query alone has {} tokens", total, p.queries);
  call.set_capacity(std::max(p.past, total));
  p.cached = p.appends = true;
  p.lengths = call.lengths_of("seqlens_k");
  p.uncounted = 1;
  p.longest = std::min(p.capacity, p.past + p.fresh);
  if (call.has("attention_bias")) {
    call.require(call.set_mask("attention_bias") >= total, "attention_bias", formatted("cover {} keys", total));
    p.longest = std::min(p.longest, p.visible);
  }
  p.fault = formatted("{{}} is out of range: seqlens_k must be 0 to {}", p.longest - 1);
  call.set_norms();
  call.set_rotary();
  if (p.pairs > 0 && call.has("position_ids")) set_positions(call, total == p.queries);

  const int64_t window = call.whole("local_window_size");
  if (window != -1 && (window < 1 || call.whole("causal") == 0))
    refuse("local_window_size is {}, but must be -1, or positive with causal=1", window);
  if (window > 0) p.left = std::min(window - 1, kUnbounded);
  if (call.whole("causal") != 0) p.right = 0;
  p.sinks = call.table("head_sink", {p.heads});
  p.smooth = call.whole("smooth_softmax") == 1;
  return call.finish();
}

Value standard_problem(const jinja::Arguments& arguments) {
  Lowering call(arguments);
  HeadsProblem& p = call.p;
  if (call.wants("qk_matmul_output")) p.shown = static_cast<Shown>(call.whole("qk_matmul_output_mode"));
  const size_t rank = call.shape("Q").rank();
  for (const char* role : {"K", "V"}) call.require(call.shape(role).rank() == rank, role, "have the rank of Q");
  const int64_t kv_heads = call.whole("kv_num_heads");
  call.set_heads(call.heads_of("Q", call.whole("q_num_heads")), call.heads_of("K", kv_heads),
                 call.heads_of("V", kv_heads));
  call.set_past();
  p.cached = p.cached || call.wants("present_key") || call.wants("present_value");
  if (call.has("attn_mask"))
    call.require(call.set_mask("attn_mask") <= p.capacity, "attn_mask", formatted("have at most {} keys", p.capacity));
  if (call.has("nonpad_kv_seqlen")) {
    if (p.cached) refuse("nonpad_kv_seqlen cannot be used with past or present keys and values");
    p.lengths = call.lengths_of("nonpad_kv_seqlen");
    p.longest = p.capacity;
    p.fault = formatted("nonpad_kv_seqlen holds {{}}, but must be 0 to {}", p.longest);
  }
  const auto window = [&](std::string_view name) {
    if (call.whole(name) < -1) refuse("{} is {}, but must be -1 or more", name, call.whole(name));
    return call.whole(name) < 0 ? kUnbounded : std::min(call.whole(name), kUnbounded);
  };
  p.left = window("left_window_size");
  p.right = window("right_window_size");
  if (call.whole("is_causal") != 0) p.right = 0;
  return call.finish(rank == 4);
}

const ManifestFunction kGroupQueryProblem("groupQueryProblem", group_query_problem);
const ManifestFunction kStandardProblem("standardAttentionProblem", standard_problem);

}  // namespace
}  // namespace kernelry::attention
