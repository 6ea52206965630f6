// headsPasses(problem, tunables, kernel): the dispatches of a HeadsProblem, as a list for each shader, and the sizes of
// their intermediates. The kernel is "token", "tiled" or "matrices", for which headsFitMatrices(problem) must hold.
#include "attention/heads_pass.h"
#include "attention/matrix_form.h"
#include "attention/tiling.h"
#include "attention/token_form.h"
#include "core/json.h"
#include "package/functions.h"

namespace kernelry::attention {
namespace {

class HeadsPlanner {
 public:
  explicit HeadsPlanner(const jinja::Arguments& arguments)
      : p_(HeadsProblem::from_value(arguments[0])),
        tunables_(arguments[1]),
        scope_(arguments.scope),
        device_(scope_->find("device")),
        q_(input(p_.q)),
        k_(input(p_.k)),
        keys_(p_.cached ? cache(1, "scratch_k", p_.depth) : k_),
        values_(p_.latent ? keys_ : (p_.cached ? cache(2, "scratch_v", p_.columns) : input(p_.v))) {}

  Value plan(const Value& kernel) && {
    const bool attends = p_.batch * p_.queries > 0;
    if (attends && is_scattered()) add_check();
    if (attends && p_.block > 0) add_blocks();
    if (attends && p_.q_norm) {
      q_ = normalized(q_, p_.q_norm, p_.q_epsilon, p_.heads, "normed_q");
      k_ = normalized(k_, p_.k_norm, p_.k_epsilon, p_.kv_heads, "normed_k");
    }
    if (kernel == "token" && attends) {
      add_token();
    } else {
      stage_query();
      stage_cache();
      if (attends) add_tiled(kernel == "matrices" ? matrix_form(p_, device_) : Dict());
    }
    if (p_.shown != Shown::none && attends) add_scores();
    assign(pieces_, "sizes", sizes_);
    return pieces_;
  }

 private:
  // Whether only the data tells where a row lies. A pass of its own then checks that, and the others save a binding.
  bool is_scattered() const { return p_.starts || p_.pages; }

  void add(std::string_view shader, HeadsPass one, int64_t workgroups) {
    List list = lookup(pieces_, shader).items();
    list.push_back(std::move(one).to_value(workgroups));
    assign(pieces_, shader, list);
  }

  Buffer input(const Rows& rows) const { return {input_at(*scope_, rows.port)["role"], rows}; }
  Buffer result() const { return {scope_->find("outputs").as_list().at(0)["role"], p_.y}; }

  Buffer cache(size_t output, const std::string& scratch, int64_t width) {
    const List& outputs = scope_->find("outputs").as_list();
    if (output < outputs.size() && outputs[output]["shape"].as_shape().rank() == 4)
      return {outputs[output]["role"], p_.cache(width)};
    sizes_.emplace_back(scratch, p_.cache_shape(width).count());
    return {scratch, p_.cache(width)};
  }

  // Dense, for that many heads of each query.
  Buffer scratch_rows(const std::string& name, int64_t heads) {
    const int64_t rows = p_.starts ? p_.tokens : p_.queries;
    sizes_.emplace_back(name, (p_.starts ? 1 : p_.batch) * heads * rows * p_.depth);
    return {name, {0, 0, p_.starts ? 0 : heads * rows * p_.depth, rows * p_.depth, p_.depth}};
  }

  void add_check() {
    HeadsPass one(p_, *scope_);
    one.bind_lengths();
    if (p_.beams > 0) one.bind_pages();
    const int64_t each = p_.beams > 0 ? p_.longest : 1;
    one.add({{"each", each}});
    add("check", std::move(one), ceil_div(p_.batch * each, 64));
  }

  void add_blocks() {
    const int64_t words = p_.batch * p_.layouts * p_.query_blocks() * ceil_div(p_.key_blocks(), 32);
    sizes_.emplace_back("blocks", words);
    HeadsPass one(p_, *scope_);
    one.bind_lengths();
    one.bind_input("row_starts", p_.block_rows);
    one.bind_input("listed", p_.block_columns);
    one.bind_blocks(true);
    add("blocks", std::move(one), ceil_div(words, 64));
  }

  Buffer normalized(const Buffer& x, const Rows& gains, double epsilon, int64_t heads, const std::string& name) {
    const Buffer to = scratch_rows(name, heads);
    const int64_t rows = p_.starts ? p_.tokens : p_.queries;
    const int64_t all = (p_.starts ? 1 : p_.batch) * heads * rows;
    HeadsPass one(p_, *scope_);
    one.bind("x", x);
    one.bind_input("gains", gains);
    one.bind("normed", to, true);
    one.add({{"epsilon", epsilon}, {"normed_heads", heads}, {"rows", rows}, {"all_rows", all}});
    add("norm", std::move(one), ceil_div(all, 8));
    return to;
  }

  struct Staging {
    Buffer x;
    Rows bias, past;
    bool turns;
    int64_t heads, width;
  };

  void stage_tokens(const Staging& from, const Buffer& to, bool into_cache) {
    const int64_t elements = p_.tokens * from.heads * from.width;
    if (elements == 0) return;
    HeadsPass one(p_, *scope_);
    one.bind("x", from.x);
    one.bind_input("bias", from.bias);
    one.bind("staged", to, true);
    one.bind_lengths();
    if (into_cache && !p_.slots) one.bind_pages();
    if (into_cache && p_.slots) {
      one.bind_input("slots", p_.slots);
      one.add({{"page_rows", p_.page_rows}, {"page_count", p_.page_count}});
    }
    if (from.turns) one.bind_rotary();
    one.add({{"elements", elements}, {"width", from.width}, {"staged_heads", from.heads}});
    add("stageTokens", std::move(one), ceil_div(elements, 256));
  }

  void stage(const Staging& from, const Buffer& to, bool into_cache) {
    if (p_.starts) return stage_tokens(from, to, into_cache);
    const bool only_new = !into_cache || p_.in_place;
    const int64_t fresh = into_cache ? p_.fresh : p_.queries;
    const int64_t written = only_new ? fresh : p_.capacity;
    const int64_t elements = p_.batch * from.heads * written * from.width;
    if (elements == 0) return;
    HeadsPass one(p_, *scope_);
    one.bind("x", from.x);
    one.bind_input("bias", from.bias);
    one.bind_input("earlier", from.past);
    one.bind("staged", to, true);
    one.bind_lengths();
    if (from.turns) one.bind_rotary();
    one.add({{"elements", elements}, {"width", from.width}, {"staged_heads", from.heads}, {"new_rows", fresh}});
    one.add({{"written_rows", written}, {"staged_rows", into_cache ? p_.capacity : fresh}});
    one.add({{"follows_past", into_cache}, {"only_new", only_new}});
    add("stage", std::move(one), ceil_div(elements, 256));
  }

  void stage_query() {
    if (p_.pairs == 0 && !p_.q_bias) return;
    const Buffer given = std::exchange(q_, scratch_rows("scratch_q", p_.heads));
    stage({given, p_.q_bias, {}, true, p_.heads, p_.depth}, q_, false);
  }

  void stage_cache() {
    if (!p_.cached) return;
    stage({k_, p_.k_bias, p_.past_k, true, p_.kv_heads, p_.depth}, keys_, true);
    if (!p_.latent) stage({input(p_.v), p_.v_bias, p_.past_v, false, p_.kv_heads, p_.columns}, values_, true);
  }

  void add_tiled(const Dict& on_matrices) {
    const bool may_split = !is_scattered() && p_.block == 0 && p_.columns > 0;
    const int64_t shared_keys = may_split ? std::min(p_.capacity, p_.left + p_.right + 1) : 0;
    Tiling tiling(p_.starts ? p_.heads : p_.batch * p_.heads, p_.starts ? p_.tokens : p_.queries, p_.columns,
                  shared_keys, tunables_, device_, lookup(on_matrices, "queries"));
    // Wherever an entry's rows end, it needs at most one more tile.
    if (p_.starts) tiling.rows = (p_.tokens / tiling.queries + p_.batch) * tiling.queries;
    HeadsPass one(p_, *scope_);
    tiling.add_uniforms(one.pass.uniforms);
    one.add({{"keys", p_.capacity}});
    one.form = on_matrices;
    assign(one.form, "queries", tiling.queries);
    const bool split = tiling.parts > 1;
    one.form.emplace_back("split", split);
    is_scattered() ? bind_scattered(one) : bind_matrices(one, !split, !on_matrices.empty());
    bind_attended(one);
    if (split) {
      one.bind("partial", {"partial", p_.y}, true);
      one.add({{"parts", tiling.parts}});
      add_merge(p_.batch * p_.heads * p_.queries, p_.y.head / p_.columns, tiling.parts);
    } else {
      one.bind_sinks();
    }
    add("tiled", std::move(one), tiling.workgroups());
  }

  // A slot is a row of the result, and those of one head lie `head_slots` from the next one's.
  void add_merge(int64_t slots, int64_t head_slots, int64_t parts) {
    sizes_.emplace_back("partial", slots * parts * (p_.columns + 2));
    HeadsPass one(p_, *scope_);
    one.bind("partial", {"partial", {}});
    one.bind("y", result(), true);
    one.bind_sinks();
    one.add({{"slots", slots}, {"head_slots", head_slots}});
    one.form.emplace_back("parts", parts);
    add("merge", std::move(one), ceil_div(slots * p_.columns, 64));
  }

  void bind_attended(HeadsPass& one) const {
    one.bind_lengths(!is_scattered());
    one.bind_masks();
    one.bind_pages();
    one.bind_blocks();
  }

  static bool has_vectors(const Rows& x, int64_t width) {
    return (x.offset | x.batch | x.head | x.row | width) % 4 == 0;
  }

  // For scattered.wgsl.jinja.
  void bind_scattered(HeadsPass& one) const {
    const auto factor = [&](const std::string& name, const Buffer& x, int64_t size) {
      const int64_t width = has_vectors(x.rows, size) ? 4 : 1;
      // A buffer that can be written must not be bound twice.
      const std::string buffer = name == "v" && p_.latent ? "kt" : name;
      if (buffer == name) one.bind(name, x, false, width);
      one.pass.facts.emplace_back(name,
                                  Dict{{"name", name}, {"buffer", buffer}, {"alongK", name != "v"}, {"width", width}});
    };
    factor("q", q_, p_.depth);
    factor("kt", keys_, p_.latent ? p_.depth | p_.columns : p_.depth);
    factor("v", values_, p_.latent ? p_.depth | p_.columns : p_.columns);
    one.bind("y", result(), true);
  }

  // For gemm's loaders, unless the factors are read `in_eights`.
  void bind_matrices(HeadsPass& one, bool with_result, bool in_eights) const {
    // The batch is (batch, key heads, group, 1). The block starts one step along its last axis, which is the offset.
    const auto block = [&](int64_t columns, int64_t depth) {
      return Block{{0, 0, 0, 0, 0, 0, 1}, {p_.queries, columns, depth, p_.batch, p_.kv_heads, p_.group(), 1}};
    };
    const auto strides = [&](const Rows& x, bool shared, int64_t m, int64_t n, int64_t k) {
      return Strides{m, n, k, x.batch, shared ? x.head : x.head * p_.group(), shared ? 0 : x.head, x.offset};
    };
    const auto tensor = [](const Buffer& buffer) { return Dict{{"role", buffer.semantic}}; };
    const Block scores = block(p_.capacity, p_.depth);
    const Block mix = block(p_.columns, p_.capacity);
    const Rows& k = keys_.rows;
    const Rows& v = values_.rows;
    if (in_eights) {
      one.bind("q", q_, false, 8);
      one.bind("kt", keys_, false, 8);
      one.bind("v", values_, false, 8);
    } else {
      one.pass.add_factor("q", tensor(q_), strides(q_.rows, false, q_.rows.row, 0, 1), scores, gemm::kM, "m");
      one.pass.add_factor("kt", tensor(keys_), strides(k, true, 0, k.row, 1), scores, gemm::kN, "keys");
      one.pass.add_factor("v", tensor(values_), strides(v, true, 0, 1, v.row), mix, gemm::kN, "columns");
    }
    if (with_result) one.pass.add_rows("y", tensor(result()), strides(p_.y, false, p_.y.row, 1, 0), mix, "columns");
  }

  // It takes on the query's rotation and the cache's update as far as the device has bindings for them.
  void add_token() {
    const TokenForm form(p_, tunables_, device_);
    HeadsPass one(p_, *scope_);
    bind_attended(one);
    if (form.parts == 1) one.bind_sinks();
    const Buffer partial{"partial", {}};
    one.bind(form.parts == 1 ? "y" : "partial", form.parts == 1 ? result() : partial, true);
    const bool vectors = has_vectors(keys_.rows, p_.depth) && has_vectors(values_.rows, p_.columns);
    one.bind("cached_k", keys_, false, vectors ? 4 : 1);
    one.bind("cached_v", values_, false, vectors ? 4 : 1);

    const int64_t spare = device_["limits"]["maxStorageBuffersPerShaderStage"].as_int() - std::ssize(one.pass.operands);
    const int64_t for_query = 1 + (p_.cos ? 2 : 0) + (p_.positions ? 1 : 0) + (p_.q_bias ? 1 : 0);
    if (for_query <= spare && !p_.starts && p_.shown == Shown::none) {
      one.bind_rotary();
      one.bind_input("bias", p_.q_bias);
    } else {
      stage_query();
    }
    one.bind("q", q_);
    if (p_.in_place && for_query + 2 <= spare && !p_.starts && p_.fresh == 1 && !p_.q_bias) {
      one.bind("k", k_);
      one.bind_input("v", p_.v);
    } else {
      stage_cache();
    }
    one.add({{"parts", form.parts}});
    one.form.insert(
        one.form.end(),
        {{"lanes", form.lanes}, {"sharing", form.sharing}, {"threads", form.threads}, {"vectors", vectors}});
    const int64_t heads = p_.entries() * p_.heads;
    add("token", std::move(one), heads / form.sharing * form.parts);
    if (form.parts > 1) add_merge(heads, 1, form.parts);
  }

  // The scores at an earlier step are those of a problem without the later ones.
  void add_scores() {
    constexpr int64_t kMinusInfinity = 0xFF800000;  // which WGSL has no constant for
    HeadsProblem p = p_;
    if (p.shown < Shown::capped) p.softcap = 0;
    if (p.shown < Shown::masked) {
      p.mask = p.lengths = {};
      p.left = p.right = p.visible = kUnbounded;
    }
    HeadsPass one(p, *scope_);
    one.bind("q", q_);
    one.bind("k", keys_);
    one.bind("all_scores", {scope_->find("outputs").as_list().at(3)["role"], {}});
    one.bind_lengths();
    one.bind_masks();
    one.add({{"hidden_bits", kMinusInfinity}});
    one.form.emplace_back("softmax", p.shown == Shown::softmax);
    add("scores", std::move(one), p.batch * p.heads * p.queries);
  }

  HeadsProblem p_;
  Value tunables_;
  const jinja::Scope* scope_;
  Value device_;
  Dict sizes_;
  Dict pieces_;
  // Where the attention finds them, once they are staged.
  Buffer q_, k_, keys_, values_;
};

const std::array kHeadsFunctions{
    ManifestFunction("headsPasses", [](const jinja::Arguments& a) { return HeadsPlanner(a).plan(a[2]); }),
    ManifestFunction("headsFitMatrices", [](const jinja::Arguments& a) {
      return !matrix_form(HeadsProblem::from_value(a[0]), a.scope->find("device")).empty();
    })};

}  // namespace
}  // namespace kernelry::attention
