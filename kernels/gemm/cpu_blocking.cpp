#include "gemm/cpu_blocking.h"

#include <unistd.h>

#include <limits>

#include "core/arithmetic.h"

namespace kernelry::gemm {
namespace {

int64_t l2_bytes() {
  int64_t bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
  bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
  return bytes > 0 ? std::clamp<int64_t>(bytes, 256 << 10, 2 << 20) : 512 << 10;
}

// For a task of that many columns, all of which a packed copy serves.
bool packs_a(const Problem& p, const TileShape& tile, int64_t columns) {
  if (p.patches || p.a[kK] != 1 || static_cast<int64_t>(size_of(p.dtype)) != tile.element_bytes) return true;
  // Rows that lie a multiple of a page apart compete for one set of the L1 cache, which holds eight or twelve.
  const bool crowded = p.a[kM] * tile.element_bytes % 4096 == 0 && std::min(p.m, tile.rows) > 6;
  return columns >= (crowded ? 256 : 2048);
}

// Roughly a task's cycles for each k.
double task_cost(int64_t rows, int64_t columns, const TileShape& tile, bool packs, bool b_is_packed) {
  const double multiply = static_cast<double>(rows * columns) / static_cast<double>(tile.columns);
  const double fetch_a = (packs ? 0.7 : 0.2) * static_cast<double>(rows);
  const double fetch_b = (b_is_packed ? 0.25 : 1.2) * static_cast<double>(columns);
  return multiply + fetch_a + fetch_b;
}

}  // namespace

Blocking choose_blocking(const Problem& problem, const TileShape& tile, int threads, bool b_is_packed) {
  const int64_t runs = std::max<int64_t>(ceil_div(problem.k, tile.max_depth), 1);
  const int64_t depth = std::max<int64_t>(round_up(ceil_div(problem.k, runs), 16), 16);
  // A quarter of the cache, because the next block is fetched meanwhile and A and the output pass through.
  const int64_t panels = std::min<int64_t>(l2_bytes() / 4, 256 << 10) / (depth * tile.columns * tile.element_bytes);
  Blocking best{depth, std::clamp<int64_t>(panels, 1, 32) * tile.columns, 1, 1, true};

  // These bound the scratch: the packed rows of A, and the sums that the output cannot hold meanwhile.
  const int64_t max_rows = b_is_packed ? 528 : 1056;
  const bool sums_in_scratch =
      (static_cast<int64_t>(size_of(problem.dtype)) != tile.element_bytes || problem.y[kN] != 1) && problem.k > depth;
  const int64_t least_row_tasks = ceil_div(problem.m, max_rows);
  const int64_t least_column_tasks = sums_in_scratch ? ceil_div(problem.n, 512) : 1;

  // Handing out a task costs about a third of a microsecond.
  const double hand_out = 1000.0 / static_cast<double>(std::max<int64_t>(problem.k, 1));
  const int64_t row_tiles = ceil_div(problem.m, tile.rows);
  const int64_t column_tiles = ceil_div(problem.n, tile.columns);
  // Cores that are shared, or of different kinds, do not finish together, so the end costs about one more task.
  const double straggler = 1.5 * (1 - 1.0 / threads) * (1 - 1.0 / threads);
  const int64_t most = int64_t{8} * threads - 8;
  const int64_t matrices = problem.batch.count();
  double least_cost = std::numeric_limits<double>::infinity();
  for (int64_t r = least_row_tasks; r <= std::min(row_tiles, least_row_tasks + most); ++r) {
    for (int64_t c = least_column_tasks; c <= std::min(column_tiles, least_column_tasks + most / r); ++c) {
      const int64_t columns = ceil_div(column_tiles, c) * tile.columns;
      const bool packs = packs_a(problem, tile, columns);
      const double one = task_cost(ceil_div(problem.m, r), columns, tile, packs, b_is_packed);
      const double rounds = static_cast<double>(ceil_div(matrices * r * c, threads));
      const double cost =
          matrices * r * c == 1 ? one * (1 + straggler) : (rounds + straggler) * one + (rounds + 2) * hand_out;
      if (cost >= least_cost) continue;
      least_cost = cost;
      best.row_tasks = r;
      best.column_tasks = c;
      best.packs_a = packs;
    }
  }
  return best;
}

Range part_of(int64_t size, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = ceil_div(size, unit);
  const auto start = [&](int64_t part) {
    return std::min((units / parts * part + std::min(part, units % parts)) * unit, size);
  };
  return {start(index), start(index + 1) - start(index)};
}

}  // namespace kernelry::gemm
