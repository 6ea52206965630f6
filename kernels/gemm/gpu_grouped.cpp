// groupedPieces(problem, tile, sorted, maxBytes): the "products" of a grouped problem, one for each range of groups
// whose weights fit a binding. A workgroup's matrix is one slot, or with `sorted` one of the "tiles" of slots that
// group_sort.wgsl.jinja lists in a "table" of that size.
#include "core/json.h"
#include "core/strided.h"
#include "gemm/gpu_nbits.h"
#include "gemm/grouped.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

class GroupCutter {
 public:
  explicit GroupCutter(const jinja::Arguments& arguments)
      : p_(Problem::from_value(arguments[0])),
        g_(Groups::from_value(arguments[0])),
        tile_(arguments[1]),
        sorted_(arguments[2].truthy()),
        scope_(arguments.scope),
        rows_(sorted_ ? tile_["m"].as_int() : 1),
        // Each group that is picked may end in a tile that is not full.
        matrices_(sorted_ ? std::min(g_.slots() / rows_ + g_.groups, g_.slots()) : g_.slots()) {
    if (p_.k > kMaxSlab) refuse("the inner size is {}, but on WebGPU it can be at most {}", p_.k, kMaxSlab);
    if (arguments[0]["bits"].is_defined()) quantized_ = NBitsProblem::from_value(arguments[0]);
    // If not even one group fits, binding it says which limit is in the way.
    const auto fitting = [&](DType dtype, int64_t column) {
      const int64_t room = binding_elements(dtype, arguments[3].as_int(), scope_->find("device")) - kGpuAlignment;
      return std::max<int64_t>(room / std::max<int64_t>(p_.n * column, 1), 1);
    };
    together_ = quantized_ ? std::min(fitting(DType::uint32, quantized_->column_bytes() / 4),
                                      fitting(p_.dtype, quantized_->blocks()))
                           : fitting(p_.dtype, p_.k);
  }

  Value pieces() const {
    List products;
    for (const Block& range : blocks_of({g_.groups}, {together_}))
      products.push_back(product(range.origin[0], range.shape[0]));
    return Dict{{"products", products}, {"tiles", matrices_}, {"table", sorted_ ? matrices_ * (2 + rows_) : 0}};
  }

 private:
  static void add_fact(Pass& pass, std::string_view operand, const char* fact) {
    assign(pass.facts, operand, merged(lookup(pass.facts, operand), Dict{{fact, true}}));
  }

  void add_weights(Pass& pass, int64_t first, int64_t count) const {
    const Block groups{{0, 0, 0, first}, {1, p_.n, p_.k, count}};
    if (quantized_) {
      add_quantized_factor(pass, *quantized_, {{0, first * p_.n, 0}, {1, count * p_.n, p_.k}}, tile_, *scope_);
      add_fact(pass, "b", "grouped");
    } else {
      pass.add_factor("b", input_at(*scope_, 1), joined(p_.b, {p_.n * p_.k}), groups, kN, "n",
                      widest_load(tile_["widthB"], p_.dtype, *scope_));
    }
    if (p_.has_c)
      pass.add_rows("c", input_at(*scope_, static_cast<int64_t>(g_.bias_port)), joined(p_.c, {p_.n}), groups, "n");
  }

  Value product(int64_t first, int64_t count) const {
    const int64_t tiles = ceil_div(p_.n, tile_["n"].as_int());
    Pass pass;
    pass.uniforms = {{"m", rows_},
                     {"n", p_.n},
                     {"k", p_.k},
                     {"tiles_n", tiles},
                     {"tiles", tiles},
                     {"parts", 1},
                     {"matrices", matrices_},
                     {"part_k", round_up(p_.k, tile_["k"].as_int())},
                     {"alpha", 1.0},
                     {"beta", 1.0},
                     {"picks", g_.picks},
                     {"all_groups", g_.groups},
                     {"first_group", first},
                     {"groups", count}};
    pass.add_factor("a", input_at(*scope_, 0), p_.a, {{0, 0, 0}, {g_.tokens, p_.n, p_.k}}, kM, "m",
                    widest_load(tile_["widthA"], p_.dtype, *scope_));
    add_weights(pass, first, count);
    pass.add_rows("y", scope_->find("outputs").as_list().at(0), p_.y, {{0, 0, 0}, {g_.slots(), p_.n, p_.k}}, "n");
    if (sorted_) {
      pass.operands.emplace_back(Dict{{"name", "table"}});
      for (const char* operand : {"a", "y"}) add_fact(pass, operand, "sorted");
    } else {
      pass.operands.insert(pass.operands.end(), {Dict{{"name", "group_indices"}}, Dict{{"name", "fault"}}});
    }
    pass.facts.emplace_back("groups", sorted_ ? "sorted" : "slots");
    return std::move(pass).to_value(checked_multiply(tiles, matrices_));
  }

  Problem p_;
  std::optional<NBitsProblem> quantized_;
  Groups g_;
  Value tile_;
  bool sorted_;
  const jinja::Scope* scope_;
  int64_t rows_;  // of a matrix
  int64_t matrices_;
  int64_t together_;  // the groups of one dispatch
};

const ManifestFunction kGroupedPieces("groupedPieces", [](const jinja::Arguments& arguments) {
  return GroupCutter(arguments).pieces();
});

}  // namespace
}  // namespace kernelry::gemm
