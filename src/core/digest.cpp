#include "core/digest.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace kernelry {
namespace {

using State = std::array<uint32_t, 8>;
constexpr size_t kBlockBytes = 64;

// FIPS 180-4's constants are the first 32 bits of the fractions of the first primes' roots.
template <size_t kCount>
std::array<uint32_t, kCount> fractions_of_roots(double (*root)(double)) {
  std::array<uint32_t, kCount> fractions{};
  for (size_t found = 0, number = 2; found < kCount; ++number) {
    size_t divisor = 2;
    while (number % divisor != 0) ++divisor;
    if (divisor < number) continue;
    fractions[found++] = static_cast<uint32_t>(std::ldexp(std::fmod(root(static_cast<double>(number)), 1.0), 32));
  }
  return fractions;
}

void absorb(State& state, std::string_view block) {
  static const auto kRounds = fractions_of_roots<64>(std::cbrt);
  std::array<uint32_t, 64> words{};
  for (size_t i = 0; i < kBlockBytes; ++i) words[i / 4] = words[i / 4] << 8 | static_cast<uint8_t>(block[i]);
  const auto spread = [](uint32_t x, int a, int b, int shift) {
    return std::rotr(x, a) ^ std::rotr(x, b) ^ x >> shift;
  };
  for (size_t i = 16; i < words.size(); ++i)
    words[i] = words[i - 16] + spread(words[i - 15], 7, 18, 3) + words[i - 7] + spread(words[i - 2], 17, 19, 10);

  const auto mixed = [](uint32_t x, int a, int b, int c) {
    return std::rotr(x, a) ^ std::rotr(x, b) ^ std::rotr(x, c);
  };
  State v = state;
  for (size_t i = 0; i < words.size(); ++i) {
    const uint32_t choice = (v[4] & v[5]) | (~v[4] & v[6]);
    const uint32_t majority = (v[0] & v[1]) | (v[2] & (v[0] | v[1]));
    const uint32_t sum = v[7] + mixed(v[4], 6, 11, 25) + choice + kRounds[i] + words[i];
    v = {sum + mixed(v[0], 2, 13, 22) + majority, v[0], v[1], v[2], v[3] + sum, v[4], v[5], v[6]};
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] += v[i];
}

std::string base64(const State& state) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < 256; first += 6) {
    size_t digit = 0;
    for (size_t bit = first; bit < first + 6; ++bit)
      digit = digit << 1 | (bit < 256 ? state[bit / 32] >> (31 - bit % 32) & 1 : 0);
    text += kDigits[digit];
  }
  return text + '=';
}

}  // namespace

std::string digest_of(std::string_view bytes) {
  std::string padded = std::string(bytes) + '\x80';
  while (padded.size() % kBlockBytes != kBlockBytes - 8) padded += '\0';
  for (int shift = 56; shift >= 0; shift -= 8) padded += static_cast<char>(uint64_t{bytes.size()} * 8 >> shift);
  State state = fractions_of_roots<8>(std::sqrt);
  for (size_t at = 0; at < padded.size(); at += kBlockBytes) absorb(state, std::string_view(padded).substr(at));
  return base64(state);
}

}  // namespace kernelry
