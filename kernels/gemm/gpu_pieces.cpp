// gemmPieces(problem, tile, maxBytes): the dispatches of a product, each with tensors that fit a binding.
//
// The output is cut into blocks, nearly always one. Where k is split, into `tile.parts` to keep the GPU busy or into
// slabs to fit a binding, a block's "products" write float32 partial sums and its "sums" pass adds them in order.
// The problem may also be an NBitsProblem. With a `rounded` tile, a block's "roundings" pass first turns its rows of A
// into "groups" of bytes.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "gemm/gpu_nbits.h"
#include "map/gpu_formula.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

class Cutter {
 public:
  Cutter(const jinja::Arguments& arguments)
      : p_(Problem::from_value(arguments[0])), tile_(arguments[1]), scope_(arguments.scope) {
    const Value& device = arguments.scope->find("device");
    const int64_t room = binding_elements(p_.dtype, arguments[2].as_int(), device);
    if (arguments[0]["bits"].is_defined()) {
      quantized_ = NBitsProblem::from_value(arguments[0]);
      block_ = fitting_quantized_block(*quantized_, arguments[2].as_int(), device);
    } else {
      block_ = p_.space();
      block_[kK] = std::clamp<int64_t>(p_.k, 1, kMaxSlab);
      block_ = fitting_block(block_, std::array{p_.a, p_.b, p_.c, p_.r, p_.y}, room);
    }
    slabs_ = std::max<int64_t>(ceil_div(p_.k, block_[kK]), 1);
    parts_ = positive("parts");
    const int64_t float_room = binding_elements(DType::float32, arguments[2].as_int(), device);
    while (split() && partials_of(block_) > float_room) {
      size_t axis = block_[kM] * 4 >= block_[kN] && block_[kM] > 1 ? kM : kN;
      for (size_t outer = kBatch; outer < block_.rank(); ++outer) axis = block_[outer] > 1 ? outer : axis;
      if (axis == kN && block_[kN] <= 4) refuse("k is split into {} parts, whose sums fit no binding", slabs_ * parts_);
      block_[axis] = axis != kN ? ceil_div(block_[axis], 2) : round_up(ceil_div(block_[kN], 2), 4);
    }
  }

  Value pieces() const {
    List blocks;
    for (const Block& block : blocks_of(joined({p_.m, p_.n, 1}, p_.batch), block_)) {
      List products;
      for (int64_t slab = 0; slab < slabs_; ++slab) products.push_back(product(block, slab));
      // The blocks of a row follow one another.
      const bool rounds = rounded() && block.origin[kN] == 0;
      blocks.emplace_back(Dict{{"roundings", rounds ? List{rounding_pass(p_, block, *scope_)} : List()},
                               {"products", products},
                               {"sums", split() ? List{sum(block)} : List()}});
    }
    return Dict{{"blocks", blocks},
                {"partials", split() ? partials_of(block_) : 0},
                {"groups", rounded() ? rounded_groups(p_, block_) : 0}};
  }

 private:
  int64_t positive(std::string_view name) const {
    const int64_t value = tile_[name].as_int();
    if (value < 1 || value > 65536) fail("the tile's {} is {}, but must be 1 to 65536", name, value);
    return value;
  }

  bool rounded() const { return quantized_ && tile_["rounded"].truthy(); }
  bool split() const { return slabs_ * parts_ > 1; }
  static int64_t matrices(const Shape& block) { return axes_of(block, kBatch, block.rank()).count(); }
  // Rows of partial sums are padded to whole vectors.
  static int64_t part_size(const Shape& block) { return matrices(block) * block[kM] * round_up(block[kN], 4); }
  int64_t partials_of(const Shape& block) const { return checked_multiply(part_size(block), slabs_ * parts_); }

  void add_factors(Pass& pass, const Block& block) const {
    const Value& a = input_at(*scope_, 0);
    const Value& b = input_at(*scope_, 1);
    const bool fragments = tile_["fragment"].is_defined();
    if (rounded()) {
      add_rounded_factor(pass, p_, block);
    } else if (fragments) {
      pass.add_packed_factor("a", a, p_.a, block, kM, "m");
    } else {
      p_.patches ? pass.add_patches(a, p_, block)
                 : pass.add_factor("a", a, p_.a, block, kM, "m", widest_load(tile_["widthA"], p_.dtype, *scope_));
    }
    if (quantized_) return add_quantized_factor(pass, *quantized_, block, tile_, *scope_);
    if (fragments) return pass.add_packed_factor("b", b, p_.b, block, kN, "n");
    pass.add_factor("b", b, p_.b, block, kN, "n", widest_load(tile_["widthB"], p_.dtype, *scope_));
  }

  void add_epilogue(Pass& pass, const Block& block) const {
    if (p_.has_c) pass.add_rows("c", input_at(*scope_, quantized_ ? NBitsProblem::kBias : 2), p_.c, block, "n");
    if (p_.has_r) pass.add_rows("r", input_at(*scope_, 3), p_.r, block, "n");
    pass.add_rows("y", scope_->find("outputs").as_list().at(0), p_.y, block, "n");
    if (p_.activation) {
      map::add_constants(pass.uniforms, *p_.activation);
      pass.facts.emplace_back("activation", p_.activation->to_value()["code"]);
    }
    pass.uniforms.insert(pass.uniforms.end(), {{"alpha", p_.alpha}, {"beta", p_.beta}});
  }

  void add_partials(Pass& pass, const Block& block, bool write) const {
    const Value operand = operand_value("partials", "partials", {0, partials_of(block.shape), 0}, 4);
    Dict members = operand.as_dict();
    members.emplace_back("write", write);
    pass.operands.emplace_back(members);
    pass.uniforms.insert(pass.uniforms.end(),
                         {{"row_quads", ceil_div(block.shape[kN], 4)}, {"part_quads", part_size(block.shape) / 4}});
  }

  Value product(const Block& output, int64_t slab) const {
    Block block = output;
    block.origin[kK] = slab * block_[kK];
    block.shape[kK] = std::min(block_[kK], p_.k - block.origin[kK]);
    const int64_t tiles_n = ceil_div(block.shape[kN], positive("n"));
    const int64_t tiles = ceil_div(block.shape[kM], positive("m")) * tiles_n;
    Pass pass;
    pass.uniforms = {{"m", block.shape[kM]},
                     {"n", block.shape[kN]},
                     {"k", block.shape[kK]},
                     {"tiles_n", tiles_n},
                     {"tiles", tiles},
                     {"parts", parts_},
                     {"matrices", matrices(block.shape)},
                     {"part_k", round_up(ceil_div(block.shape[kK], parts_), positive("k"))}};
    add_factors(pass, block);
    if (split()) {
      add_partials(pass, output, true);
      pass.uniforms.emplace_back("first_part", slab * parts_);
    } else {
      add_epilogue(pass, output);
    }
    return std::move(pass).to_value(tiles * parts_ * matrices(block.shape));
  }

  Value sum(const Block& block) const {
    Pass pass;
    pass.uniforms = {{"m", block.shape[kM]}, {"n", block.shape[kN]}, {"parts", slabs_ * parts_}};
    add_partials(pass, block, false);
    add_epilogue(pass, block);
    return std::move(pass).to_value(0);
  }

  Problem p_;
  std::optional<NBitsProblem> quantized_;
  Value tile_;
  const jinja::Scope* scope_;
  Shape block_;
  int64_t slabs_;
  int64_t parts_;
};

const ManifestFunction kGemmPieces("gemmPieces",
                                   [](const jinja::Arguments& arguments) { return Cutter(arguments).pieces(); });

}  // namespace
}  // namespace kernelry::gemm
