// linearAttentionPlan(problem, present): the passes' operands, their common "uniforms", and the shape of the work in
// scan.wgsl.jinja, whose "pieces" are the tokens of each sequence that one dispatch takes.
#include "core/arithmetic.h"
#include "core/json.h"
#include "linear_attention/problem.h"
#include "package/functions.h"

namespace kernelry::linear_attention {
namespace {

// As in the shader.
constexpr int64_t kSlices = 16;
constexpr int64_t kColumns = 32;
constexpr int64_t kMaxKeySize = 512;     // the state must fit the registers
constexpr int64_t kStagedFloats = 3072;  // what 16 KiB leave beside the partial sums
constexpr int64_t kMaxStagedTokens = 8;
// Drivers cut off shaders that loop too long.
constexpr int64_t kPieceTokens = 2048;

Value linear_attention_plan(const jinja::Arguments& a) {
  const auto p = from_fields<Problem>(a[0]);
  if (p.key_size > kMaxKeySize) refuse("a key has {} elements, but WebGPU's have at most {}", p.key_size, kMaxKeySize);
  const int64_t rows = ceil_div(p.key_size, kSlices);
  const int64_t staged = (p.decay_width > 1 ? 3 : 2) * rows * kSlices + kColumns + 2;
  const int64_t longest = p.ragged ? p.tokens : p.tokens / p.batch;
  List pieces;
  for (int64_t first = 0; first == 0 || first < longest; first += kPieceTokens)
    pieces.emplace_back(Dict{{"first", first}, {"end", first + kPieceTokens}});

  // A token's factors are its queries, keys, decays and betas.
  const int64_t decays_at = (p.query_heads + p.key_heads) * p.key_size;
  const int64_t record = decays_at + p.decays() + p.heads;
  const Value uniforms = merged(to_fields(p), Dict{{"query_pitch", p.query_pitch()},
                                                   {"key_pitch", p.key_pitch()},
                                                   {"value_pitch", p.value_pitch()},
                                                   {"key_start", p.key_start()},
                                                   {"value_start", p.value_start()},
                                                   {"keys_at", p.query_heads * p.key_size},
                                                   {"decays_at", decays_at},
                                                   {"betas_at", record - p.heads},
                                                   {"record", record},
                                                   {"captured_size", p.captured_size()},
                                                   {"epsilon", double{kNormEpsilon}}});
  for (Value& piece : pieces) piece = merged(uniforms, piece);

  const auto add = [&](List& operands, const char* name, const char* semantic, bool wanted, bool write = false) {
    if (!wanted || a[1][semantic] == false) return;
    operands.emplace_back(Dict{{"name", name}, {"semantic", semantic}, {"write", write}});
  };
  List prepare;
  add(prepare, "query", "query", true);
  add(prepare, "key", p.packed ? "query" : "key", true);
  add(prepare, "decay", "decay", p.decay_width > 0);
  add(prepare, "beta", "beta", p.beta_heads > 0);
  add(prepare, "a_log", "a_log", p.gate != kPlainGate);
  add(prepare, "dt_bias", "dt_bias", p.gate != kPlainGate);
  add(prepare, "factors", "factors", true, true);
  const bool spanned = p.ragged || p.capacity > 0;
  const bool carried = pieces.size() > 1;
  List scan;
  if (spanned) scan.emplace_back(Dict{{"name", "spans"}, {"width", 4}});
  add(scan, "factors", "factors", true);
  add(scan, "value", p.packed ? "query" : "value", true);
  add(scan, "output", "output", true);
  const size_t first_state = scan.size();
  add(scan, "past", p.transposed ? "initial_state" : "past_state", true);
  add(scan, "latest", p.transposed ? "final_state" : "present_state", true);
  add(scan, "states", "states", p.keeps && !p.windowed);
  const bool vectors = !p.transposed && p.value_size % 4 == 0;
  for (size_t i = first_state; vectors && i < scan.size(); ++i) scan[i] = merged(scan[i], Dict{{"width", 4}});
  add(scan, "state_update", "state_update", p.capturable > 0);
  if (carried) scan.emplace_back(Dict{{"name", "carry"}, {"width", 4}, {"write", true}});
  const int64_t workgroups = p.batch * p.output_heads * ceil_div(p.value_size, kColumns);
  return Dict{{"uniforms", uniforms},
              {"pieces", pieces},
              {"prepare", prepare},
              {"scan", scan},
              {"workgroups", workgroups},
              {"carrySize", carried ? workgroups * rows * kSlices * kColumns : 0},
              {"form", Dict{{"rows", rows},
                            {"chunk", longest == 1 ? 1 : std::min(kStagedFloats / staged, kMaxStagedTokens)},
                            {"vectors", vectors},
                            {"spanned", spanned},
                            {"carried", carried},
                            {"decays", p.decay_width > 0},
                            {"wideDecay", p.decay_width > 1},
                            {"delta", p.beta_heads > 0},
                            {"captures", p.capturable > 0}}}};
}

const ManifestFunction kLinearAttentionPlan("linearAttentionPlan", linear_attention_plan);

}  // namespace
}  // namespace kernelry::linear_attention
