#include <atomic>
#include <cmath>
#include <thread>

#include "core/background.h"
#include "core/json.h"
#include "core/lru_cache.h"
#include "core/strided.h"
#include "support.h"

namespace kernelry {
namespace {

// Every value survives the round trip, and every midpoint between neighbours goes to the even one.
template <class Half>
void check_rounding(uint16_t infinity) {
  for (uint16_t bits = 0; bits < infinity; ++bits) {
    Half low{};
    Half high{};
    low.bits = bits;
    high.bits = bits + 1;
    ASSERT_EQ(Half(static_cast<float>(low)).bits, bits);
    ASSERT_EQ(Half(-static_cast<float>(low)).bits, bits | 0x8000);
    if (high.bits == infinity) break;
    const float middle = static_cast<float>(low) + (static_cast<float>(high) - static_cast<float>(low)) / 2;
    ASSERT_EQ(Half(middle).bits, bits + bits % 2);
    ASSERT_EQ(Half(std::nextafter(middle, 0.0F)).bits, bits);
    ASSERT_EQ(Half(std::nextafter(middle, INFINITY)).bits, bits + 1);
  }
  EXPECT_EQ(Half(INFINITY).bits, infinity);
  EXPECT_TRUE(std::isnan(static_cast<float>(Half(NAN))));
}

TEST(Float16, RoundsToNearestEven) {
  check_rounding<Float16>(0x7C00);
  EXPECT_EQ(Float16(1.0F).bits, 0x3C00);
  EXPECT_EQ(Float16(65519.0F).bits, 0x7BFF);
  EXPECT_EQ(Float16(65520.0F).bits, 0x7C00);
}

TEST(BFloat16, RoundsToNearestEven) { check_rounding<BFloat16>(0x7F80); }

TEST(Shape, RefusesWhatCannotBeAddressed) {
  EXPECT_TRUE(fails_with("too many elements", [] { Shape({1LL << 40, 1LL << 40}).count(); }));
  EXPECT_TRUE(fails_with("too many elements", [] { dense_strides({0, 1LL << 40, 1LL << 40}); }));
  EXPECT_TRUE(fails_with("negative", [] { Shape({2, -1}).count(); }));
  EXPECT_TRUE(fails_with("at most 8 axes", [] { Shape::filled(9, 1); }));
}

TEST(Strided, MergesOnlyAxesThatAllOperandsWalkAsOne) {
  Shape shape{2, 1, 3, 4};
  std::array<Strides, 2> strides{Strides{12, 7, 4, 1}, Strides{0, 0, 0, 1}};
  merge_axes(shape, strides);
  EXPECT_EQ(shape, Shape({6, 4}));
  EXPECT_EQ(strides[0], Strides({4, 1}));
  EXPECT_EQ(strides[1], Strides({0, 1}));
}

TEST(Strided, CompactsWithoutExpandingOrTransposing) {
  EXPECT_EQ(compact_layout(Layout(DType::float32, {5, 3, 4}, {0, -2, 100})).strides, Strides({0, 1, 3}));
}

TEST(LruCache, ForgetsTheLeastRecentlyUsed) {
  LruCache<int> cache(2);
  cache.insert("a", 1);
  cache.insert("b", 2);
  EXPECT_EQ(*cache.find("a"), 1);
  cache.insert("c", 3);
  EXPECT_EQ(cache.find("b"), nullptr);
  EXPECT_EQ(*cache.find("a"), 1);
  EXPECT_EQ(cache.size(), 2);
}

TEST(Json, KeepsOrderAndKinds) {
  const std::string text = R"({"b": [1, 1.0, "x\n", null, true], "a": {}})";
  EXPECT_EQ(to_json(parse_json(text)), text);
}

TEST(Json, RefusesDamage) {
  EXPECT_TRUE(fails_with("line 2", [] { parse_json("{\n,}"); }));
  EXPECT_TRUE(fails_with("given twice", [] { parse_json(R"({"a": 1, "a": 2})"); }));
  EXPECT_TRUE(fails_with("nests more than 64", [] { parse_json(std::string(100000, '[')); }));
}

TEST(Background, RunsEachJobOnceOnNoMoreThreadsThanAllowed) {
  std::atomic<int> running{0};
  std::atomic<int> started{0};
  std::vector<std::shared_future<int>> crowds;
  {
    Background background(2);
    for (int i = 0; i < 12; ++i) {
      crowds.push_back(background.start([&] {
        ++started;
        const int crowd = ++running;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
        --running;
        return crowd;
      }));
    }
  }
  EXPECT_EQ(started, 12);
  for (const auto& crowd : crowds) EXPECT_LE(crowd.get(), 2);
  EXPECT_THROW(Background(0).start([] { throw Error("late"); }).get(), Error);
}

}  // namespace
}  // namespace kernelry
