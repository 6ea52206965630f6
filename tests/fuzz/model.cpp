// Loads a model, and runs it on feeds of its declared shapes. model_seeds.py writes the seeds.
#include "core/copy.h"
#include "core/strided.h"
#include "target.h"

namespace kernelry::fuzz {
namespace {

Tensor feed_for(const TensorInfo& input) {
  constexpr int64_t kMaxElements = 1 << 16;
  Shape shape;
  for (const Value& size : input.shape.value_or(List{2})) shape.push_back(size.is_number() ? size.as_int() : 2);
  if (shape.count() > kMaxElements) throw Error("a feed is too large");
  List numbers;
  for (int64_t i = 0; i < shape.count(); ++i) numbers.emplace_back(i % 2);
  const Tensor tensor = tensor_of_list({input.dtype, shape}, numbers);
  return input.sequence ? make_sequence(input.dtype, {tensor, tensor}) : tensor;
}

void load_and_run(std::string_view bytes) {
  const InferenceSession session = InferenceSession::from_bytes(bytes, cpu_device());
  std::vector<Argument> feeds;
  for (const TensorInfo& input : session.get_inputs()) feeds.push_back({input.name, feed_for(input)});
  session.run({}, feeds);
}

const Target kModel("model", load_and_run, [] { return Seeds(); });

}  // namespace
}  // namespace kernelry::fuzz
