// The requests for text generation.
#include "generate/decoder.h"
#include "generate/sampler.h"
#include "requests.h"

namespace kernelry::js {
namespace {

struct Generation {
  generate::Sampler sampler;
  generate::Decoder decoder;
};

// The model, the capacity, the temperature, top-k, top-p and the seed.
const Handler kGeneration("generation", [](std::span<const Value> arguments) -> Value {
  return keep(std::make_shared<Generation>(
      Generation{{arguments[2].as_real(), arguments[3].as_int(), arguments[4].as_real(),
                  static_cast<uint64_t>(arguments[5].as_int())},
                 {std::static_pointer_cast<graph::Model>(kept(arguments[0])), arguments[1].as_int()}}));
});

const Handler kPushTokens("pushTokens", [](std::span<const Value> arguments) -> Value {
  std::vector<int64_t> tokens;
  for (const Value& token : arguments[1].as_list()) tokens.push_back(token.as_int());
  kept_as<Generation>(arguments[0]).decoder.push(std::move(tokens));
  return {};
});

// Gives the next token, or nothing while downloads must arrive first.
const Handler kNextToken("nextToken", [](std::span<const Value> arguments) -> Value {
  auto& [sampler, decoder] = kept_as<Generation>(arguments[0]);
  return decoder.advance() ? Value() : sampler.pick(decoder.logits().view());
});

}  // namespace
}  // namespace kernelry::js
