// gemmPieces(problem, tile, maxBytes): the dispatches of a product, each with tensors that fit a binding.
//
// The output is cut into blocks, nearly always one. Where k is split, into `tile.parts` to keep the GPU busy or into
// slabs to fit a binding, a block's "products" write float32 partial sums and its "sums" pass adds them in order.
#include "core/arithmetic.h"
#include "gemm/gpu_access.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::gemm {
namespace {

// The longest k of one dispatch. Drivers cut off shaders that loop for too long, lavapipe without a word.
constexpr int64_t kMaxSlab = int64_t{1} << 17;

// What a pass binds and what its template needs to know.
struct Pass {
  List operands;
  Dict uniforms;
  Dict facts;

  Value to_value(int64_t workgroups) && {
    facts.insert(facts.end(), {{"operands", operands}, {"uniforms", uniforms}, {"workgroups", workgroups}});
    return std::move(facts);
  }
};

class Cutter {
 public:
  Cutter(const jinja::Arguments& arguments)
      : p_(Problem::from_value(arguments[0])),
        tile_(arguments[1]),
        inputs_(arguments.scope->find("inputs").as_list()),
        output_(arguments.scope->find("outputs").as_list().at(0)),
        y_{p_.n, 1, 0} {
    const Value& device = arguments.scope->find("device");
    const int64_t room = binding_elements(p_.dtype, arguments[2].as_int(), device);
    block_ =
        fitting_block({p_.m, p_.n, std::clamp<int64_t>(p_.k, 1, kMaxSlab)}, std::array{p_.a, p_.b, p_.c, y_}, room);
    slabs_ = std::max<int64_t>(ceil_div(p_.k, block_[kK]), 1);
    parts_ = positive("parts");
    const int64_t float_room = binding_elements(DType::float32, arguments[2].as_int(), device);
    while (split() && partials_of(block_) > float_room) {
      const size_t axis = block_[kM] * 4 >= block_[kN] && block_[kM] > 1 ? kM : kN;
      if (axis == kN && block_[kN] <= 4) refuse("k is split into {} parts, whose sums fit no binding", slabs_ * parts_);
      block_[axis] = axis == kM ? ceil_div(block_[kM], 2) : round_up(ceil_div(block_[kN], 2), 4);
    }
  }

  Value pieces() const {
    List blocks;
    for (const Block& block : blocks_of({p_.m, p_.n, 1}, block_)) {
      List products;
      for (int64_t slab = 0; slab < slabs_; ++slab) products.push_back(product(block, slab));
      blocks.emplace_back(Dict{{"products", products}, {"sums", split() ? List{sum(block)} : List()}});
    }
    return Dict{{"blocks", blocks}, {"partials", split() ? partials_of(block_) : 0}};
  }

 private:
  int64_t positive(std::string_view name) const {
    const int64_t value = tile_[name].as_int();
    if (value < 1 || value > 65536) fail("the tile's {} is {}, but must be 1 to 65536", name, value);
    return value;
  }

  bool split() const { return slabs_ * parts_ > 1; }
  // Rows of partial sums are padded to whole vectors.
  static int64_t part_size(const Shape& block) { return block[kM] * round_up(block[kN], 4); }
  int64_t partials_of(const Shape& block) const { return checked_multiply(part_size(block), slabs_ * parts_); }

  void add_factor(Pass& pass, const std::string& name, size_t outer, const Block& block) const {
    const Strides& strides = outer == kM ? p_.a : p_.b;
    const Window window = window_of(block.origin, block.shape, strides);
    const auto [along, width] = access_of(strides, outer, block.shape, window.offset);
    pass.operands.push_back(operand_value(name, inputs_.at(outer)["role"].as_string(), window, width));
    pass.uniforms.insert(pass.uniforms.end(), {{name + "_offset", window.offset / width},
                                               {name + "_outer", strides[outer] / width},
                                               {name + "_k", strides[kK] / width}});
    pass.facts.emplace_back(
        name, Dict{{"name", name}, {"size", outer == kM ? "m" : "n"}, {"alongK", along == kK}, {"width", width}});
  }

  // The output or the bias, whose rows are read or written four columns at a time.
  static void add_rows(Pass& pass, const std::string& name, const Value& port, const Strides& strides,
                       const Block& block) {
    const Window window = window_of(block.origin, block.shape, strides);
    const bool aligned = strides[kN] == 1 && strides[kM] % 4 == 0 && window.offset % 4 == 0 && block.shape[kN] % 4 == 0;
    const int64_t width = aligned ? 4 : 1;
    pass.operands.push_back(operand_value(name, port["role"].as_string(), window, width));
    pass.uniforms.insert(pass.uniforms.end(), {{name + "_offset", window.offset / width},
                                               {name + "_row", strides[kM] / width},
                                               {name + "_column", strides[kN]}});
    pass.facts.emplace_back(name, Dict{{"width", width}});
  }

  void add_epilogue(Pass& pass, const Block& block) const {
    if (p_.has_c) add_rows(pass, "c", inputs_.at(2), p_.c, block);
    add_rows(pass, "y", output_, y_, block);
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
                     {"part_k", round_up(ceil_div(block.shape[kK], parts_), positive("k"))}};
    add_factor(pass, "a", kM, block);
    add_factor(pass, "b", kN, block);
    if (split()) {
      add_partials(pass, output, true);
      pass.uniforms.emplace_back("first_part", slab * parts_);
    } else {
      add_epilogue(pass, output);
    }
    return std::move(pass).to_value(tiles * parts_);
  }

  Value sum(const Block& block) const {
    Pass pass;
    pass.uniforms = {{"n", block.shape[kN]}, {"parts", slabs_ * parts_}};
    add_partials(pass, block, false);
    add_epilogue(pass, block);
    return std::move(pass).to_value(0);
  }

  Problem p_;
  Value tile_;
  List inputs_;
  Value output_;
  Strides y_;
  Shape block_;
  int64_t slabs_;
  int64_t parts_;
};

const ManifestFunction kGemmPieces("gemmPieces",
                                   [](const jinja::Arguments& arguments) { return Cutter(arguments).pieces(); });

}  // namespace
}  // namespace kernelry::gemm
