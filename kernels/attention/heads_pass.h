// The operands, uniforms and facts of the dispatches of a HeadsProblem.
#pragma once

#include "attention/heads.h"
#include "core/arithmetic.h"
#include "gemm/gpu_access.h"
#include "package/bind.h"

namespace kernelry::attention {

// What a shader reads or writes: a port or an intermediate.
struct Buffer {
  Value semantic;
  Rows rows;
};

// One dispatch, with what heads.wgsl.jinja needs.
class HeadsPass {
 public:
  HeadsPass(const HeadsProblem& p, const jinja::Scope& scope) : p_(&p), scope_(&scope) {
    add({{"batches", p.entries()}, {"heads", p.heads}, {"group", p.group()}, {"queries", p.queries}, {"past", p.past}});
    add({{"capacity", p.capacity}, {"depth", p.depth}, {"columns", p.columns}, {"longest", p.longest}});
    add({{"left", p.left}, {"right", p.right}, {"visible", p.visible}});
  }

  void add(const Dict& uniforms) { pass.uniforms.insert(pass.uniforms.end(), uniforms.begin(), uniforms.end()); }

  void bind(const std::string& name, const Buffer& buffer, bool write = false, int64_t width = 1) {
    pass.operands.emplace_back(Dict{{"name", name}, {"semantic", buffer.semantic}, {"write", write}, {"width", width}});
    has_.emplace_back(name, true);
    const Rows& x = buffer.rows;
    add({{name + "_offset", x.offset}, {name + "_batch", x.batch}, {name + "_head", x.head}, {name + "_row", x.row}});
  }

  void bind_input(const std::string& name, const Rows& rows) {
    if (rows) bind(name, {input_at(*scope_, rows.port)["role"], rows});
  }

  // Only a pass that `checks` them notes their faults.
  void bind_lengths(bool checks = true) {
    bind_input("lengths", p_->lengths);
    bind_input("starts", p_->starts);
    if (checks && (p_->lengths || p_->starts)) {
      pass.operands.emplace_back(Dict{{"name", "fault"}});
      has_.emplace_back("fault", true);
    }
    if (p_->starts || p_->pages) add({{"sequences", p_->batch}});
    // One length for the whole batch is that of the past, and leaves out the queries.
    const bool shared = p_->lengths && p_->lengths.batch == 0;
    form.insert(form.end(),
                {{"appends", p_->appends}, {"sharesLength", shared}, {"addsOne", p_->uncounted > 0 && !shared}});
  }

  void bind_pages() {
    bind_input("pages", p_->pages);
    if (p_->pages) add({{"page_rows", p_->page_rows}, {"page_count", p_->page_count}, {"beams", p_->beams}});
    form.emplace_back("paged", p_->paged());
  }

  // The bits of the blocks that are seen, which blocks.wgsl.jinja writes.
  void bind_blocks(bool write = false) {
    if (p_->block == 0) return;
    const int64_t words = ceil_div(p_->key_blocks(), 32);
    const int64_t layout = p_->query_blocks() * words;
    bind("blocks", {"blocks", {0, 0, p_->layouts * layout, layout, words}}, write);
    add({{"block", p_->block}, {"layouts", p_->layouts}});
  }

  void bind_rotary() {
    bind_input("cosines", p_->cos);
    bind_input("sines", p_->sin);
    bind_input("positions", p_->positions);
    add({{"pairs", p_->pairs}, {"angles", p_->angles}});
    if (p_->first_turned > 0) add({{"first_turned", p_->first_turned}});
    form.emplace_back("turnsLater", p_->first_turned > 0);
    add({{"interleaved", p_->interleaved}, {"consecutive", p_->consecutive}});
  }

  void bind_masks() {
    bind_input("mask", p_->mask);
    bind_input("padding", p_->padding);
    add({{"scale", p_->scale}, {"softcap", p_->softcap}, {"mask_column", p_->mask.column}});
    add({{"padding_column", p_->padding.column}, {"padded_score", p_->filter}, {"counts", p_->counts}});
    if (p_->front > 0) add({{"padding_front", p_->front}});
    form.emplace_back("paddedFront", p_->front > 0);
    form.emplace_back("capped", p_->softcap > 0);
    form.emplace_back("boolMask", p_->mask && input_at(*scope_, p_->mask.port)["dtype"] == "bool");
  }

  void bind_sinks() {
    bind_input("sinks", p_->sinks);
    form.emplace_back("smooth", p_->smooth);
  }

  Value to_value(int64_t workgroups) && {
    pass.facts.insert(pass.facts.end(), {{"has", has_}, {"form", form}});
    return std::move(pass).to_value(workgroups);
  }

  gemm::Pass pass;
  Dict form;

 private:
  const HeadsProblem* p_;
  const jinja::Scope* scope_;
  Dict has_;
};

}  // namespace kernelry::attention
