#include <protozero/pbf_writer.hpp>
#include <thread>

#include "support.h"

namespace kernelry {
namespace {

using Floats = std::vector<float>;
using protozero::pbf_writer;

// Writes an ONNX file whose one input is "x" and whose one output is "y".
class Model {
 public:
  template <class T>
  Model& constant(const std::string& name, const Shape& shape, const std::vector<T>& values) {
    pbf_writer tensor(writer_, 5);
    for (const int64_t size : shape) tensor.add_int64(1, size);
    tensor.add_int32(2, static_cast<int32_t>(dtype_of<T>));
    tensor.add_string(8, name);
    tensor.add_bytes(9, reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
    return *this;
  }

  Model& node(const std::string& op, const std::vector<std::string>& inputs, const std::string& output) {
    pbf_writer node(writer_, 1);
    for (const std::string& input : inputs) node.add_string(1, input);
    node.add_string(2, output);
    node.add_string(4, op);
    return *this;
  }

  // `padding` moves the constants to another address.
  std::string bytes(size_t padding = 0) const {
    std::string graph = graph_;
    pbf_writer terminals(graph);
    {
      pbf_writer input(terminals, 11);
      input.add_string(1, "x");
      pbf_writer type(input, 2);
      pbf_writer(type, 1).add_int32(1, static_cast<int32_t>(DType::int64));
    }
    pbf_writer(terminals, 12).add_string(1, "y");
    std::string file;
    pbf_writer model(file);
    model.add_string(2, std::string(padding + 1, 'p'));
    pbf_writer(model, 8).add_int64(2, 18);
    model.add_message(7, graph);
    return file;
  }

 private:
  std::string graph_;
  pbf_writer writer_{graph_};
};

// Looks rows up, attends among them, and projects. Every row of the table is constant, so the result can be foreseen.
std::string attending_model(int64_t width, size_t padding = 0) {
  Floats table;
  for (int row = 0; row < 100; ++row) table.insert(table.end(), width, static_cast<float>(row));
  return Model()
      .constant("table", {100, width}, table)
      .constant("weights", {width, width}, Floats(width * width, 1.0F / static_cast<float>(width)))
      .constant("zero", {}, Floats{0})
      .node("Gather", {"table", "x"}, "rows")
      .node("Mul", {"rows", "zero"}, "queries")
      .node("Transpose", {"rows"}, "keys")
      .node("MatMul", {"queries", "keys"}, "scores")
      .node("Softmax", {"scores"}, "shares")
      .node("MatMul", {"shares", "rows"}, "means")
      .node("MatMul", {"means", "weights"}, "projected")
      .node("Add", {"projected", "rows"}, "sums")
      .node("Shape", {"sums"}, "shape")
      .node("Relu", {"sums"}, "positive")
      .node("Reshape", {"positive", "shape"}, "y")
      .bytes(padding);
}

Floats run(const InferenceSession& session, const std::vector<int64_t>& rows) {
  return session.run({}, {{"x", View(rows.data(), {std::ssize(rows)})}}).at(0).to_vector<float>();
}

class Sessions : public testing::TestWithParam<const char*> {
 protected:
  const Device device = Device::shared(GetParam());
};

TEST_P(Sessions, RunFusedFromConstantsAtAnyAddress) {
  for (size_t padding = 0; padding < 4; ++padding) {
    const InferenceSession session = InferenceSession::from_bytes(attending_model(128, padding), device);
    EXPECT_EQ(std::ranges::count(session.nodes(), "kernelry.Attention", [](const Value& node) { return node["op"]; }),
              1);
    EXPECT_EQ(run(session, {5}), Floats(128, 10));
    const Floats y = run(session, {1, 3, -1, 1});
    EXPECT_EQ(Floats({y.at(0), y.at(128), y.at(383), y.at(511)}), Floats({27, 29, 125, 27}));
  }
}

TEST_P(Sessions, GoOnAfterAFaultAndServeSeveralThreads) {
  const InferenceSession session = InferenceSession::from_bytes(attending_model(128), device);
  std::vector<std::jthread> threads;
  for (int64_t row = 0; row < 4; ++row) {
    threads.emplace_back([&, row] {
      EXPECT_TRUE(fails_with("'rows' (ai.onnx.Gather): indices holds 100", [&] { run(session, {100}); }));
      EXPECT_EQ(run(session, {row}), Floats(128, static_cast<float>(2 * row)));
    });
  }
}

TEST_P(Sessions, GiveSixteenThreadsTheBitsThatOneGets) {
  // Each length is planned while others run.
  const auto rows_for = [](int length) { return std::vector<int64_t>(length + 1, length); };
  const InferenceSession alone = InferenceSession::from_bytes(attending_model(64), device);
  std::vector<Floats> expected;
  for (int length = 0; length < 8; ++length) expected.push_back(run(alone, rows_for(length)));
  const InferenceSession shared = InferenceSession::from_bytes(attending_model(64), device);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 16; ++thread) {
    threads.emplace_back([&, thread] {
      for (int turn = thread; turn < thread + 8; ++turn) EXPECT_EQ(run(shared, rows_for(turn % 8)), expected[turn % 8]);
    });
  }
}

TEST_P(Sessions, AreCancelledFromAnotherThread) {
  const InferenceSession session = InferenceSession::from_bytes(attending_model(128), device);
  {
    const Cancellation limit;
    const std::jthread other([&] { limit.cancel(); });
    EXPECT_TRUE(fails_with("it was cancelled", [&] {
      while (true) run(session, {5});
    }));
  }
  EXPECT_EQ(run(session, {5}), Floats(128, 10));
}

TEST(Session, TakesAnyChangedByteAsAnErrorOrAnotherModel) {
  const std::string whole = attending_model(1);
  int errors = 0;
  for (size_t place = 0; place < whole.size(); ++place) {
    for (const int bits : {1, 4, 0x80}) {
      std::string changed = whole;
      changed[place] = static_cast<char>(changed[place] ^ bits);
      if (fails_with("", [&] { run(InferenceSession::from_bytes(changed, Device::shared("cpu")), {1, 2}); })) ++errors;
    }
  }
  EXPECT_GT(errors, 500);
  EXPECT_LT(errors, 3 * whole.size());
}

INSTANTIATE_TEST_SUITE_P(Cpu, Sessions, testing::Values("cpu"));
INSTANTIATE_TEST_SUITE_P(WebGpu, Sessions, testing::Values("webgpu"));

}  // namespace
}  // namespace kernelry
