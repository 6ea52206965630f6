// Vector loops between float32 and the codes of the tiny types.
#if defined(KERNELRY_QUANTIZE_TINY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_QUANTIZE_TINY_INL_H
#undef KERNELRY_QUANTIZE_TINY_INL_H
#else
#define KERNELRY_QUANTIZE_TINY_INL_H
#endif

#include <cmath>
#include <cstring>

#include "core/tiny.h"
#include "core/types.h"
#include "cpu/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

class TinyCodec {
 public:
  // `round_mode` is Cast's, for float8e8m0.
  explicit TinyCodec(DType dtype, bool saturates = true, std::string_view round_mode = "up")
      : f_(tiny_format(dtype)), saturates_(saturates) {
    if (round_mode == "down") rounding_ = {0, 0x7FFFFF};
    if (round_mode == "nearest") rounding_ = {0x400000, 0x5FFFFF};
    if (!is_float(dtype) && !is_unsigned(dtype)) lowest_ = -f_.sign();
  }

  // Of an integer type.
  float lowest() const { return static_cast<float>(lowest_); }
  float highest() const { return static_cast<float>(lowest_ + 2 * f_.sign() - 1); }

  HWY_NOINLINE void decode(const uint8_t* from, int64_t count, float* to) const {
    const TinyFormat f = f_;
    if (!is_float(f.dtype)) {
      return decode_with(from, count, to, [sign = -lowest_, mask = 2 * f.sign() - 1](Whole codes) HWY_ATTR {
        return hn::ConvertTo(Reals(), hn::Sub(hn::Xor(hn::And(codes, all(mask)), all(sign)), all(sign)));
      });
    }
    if (f.dtype == DType::float8e8m0) {
      return decode_with(from, count, to, [](Whole codes) HWY_ATTR {
        // The upper bit of the mantissa makes 2⁻¹²⁷ of the code 0, and NaN of 255.
        const auto ends = hn::Or(hn::Eq(codes, all(0)), hn::Eq(codes, all(0xFF)));
        return hn::BitCast(Reals(), hn::Or(hn::ShiftLeft<23>(codes), hn::IfThenElseZero(ends, all(0x400000))));
      });
    }
    decode_with(from, count, to, [f, unit = std::ldexp(1.0F, 1 - f.bias - f.mantissa_bits)](Whole codes) HWY_ATTR {
      const auto size = hn::And(codes, all(f.sign() - 1));
      const auto normal = hn::Add(hn::ShiftLeftSame(size, 23 - f.mantissa_bits), all((127 - f.bias) << 23));
      const auto subnormal = hn::BitCast(Wholes(), hn::Mul(hn::ConvertTo(Reals(), size), hn::Set(Reals(), unit)));
      auto bits = hn::IfThenElse(hn::Lt(size, all(1 << f.mantissa_bits)), subnormal, normal);
      bits = hn::IfThenElse(hn::Or(hn::Gt(size, all(f.largest)), hn::Eq(codes, all(f.nan))), all(kInfinity | 0x400000),
                            bits);
      bits = hn::IfThenElse(hn::Eq(size, all(f.infinity)), all(kInfinity), bits);
      return hn::BitCast(Reals(), hn::Or(bits, hn::ShiftLeftSame(hn::Xor(codes, size), 32 - f.bits)));
    });
  }

  // A real that an integer type cannot hold becomes 0, as in NumPy's ml_dtypes; ONNX leaves that open.
  HWY_NOINLINE void encode(const float* from, int64_t count, uint8_t* to) const {
    if (f_.dtype == DType::float8e8m0) return encode_powers(from, count, to);
    if (is_float(f_.dtype)) return encode_floats(from, count, to);
    encode_with(from, count, to, [low = lowest() - 1, high = highest() + 1, mask = 2 * f_.sign() - 1](Real x) HWY_ATTR {
      const auto fits = hn::And(hn::Gt(x, hn::Set(Reals(), low)), hn::Lt(x, hn::Set(Reals(), high)));
      return hn::And(hn::ConvertTo(Wholes(), hn::IfThenElseZero(fits, x)), all(mask));
    });
  }

 private:
  using Reals = hn::ScalableTag<float>;
  using Wholes = hn::ScalableTag<int32_t>;
  using Bytes = hn::Rebind<uint8_t, Wholes>;
  using Real = hn::Vec<Reals>;
  using Whole = hn::Vec<Wholes>;
  static constexpr int32_t kInfinity = 0x7F800000;

  static HWY_INLINE Whole all(int32_t number) { return hn::Set(Wholes(), number); }

  // Calls convert(from, to) for whole vectors. The last elements pass through buffers.
  template <class From, class To, class Convert>
  static HWY_INLINE void in_vectors(const From* from, int64_t count, To* to, const Convert& convert) {
    int64_t i = 0;
    for (; i + kLanes<float> <= count; i += kLanes<float>) convert(from + i, to + i);
    if (i >= count) return;
    From given[kLanes<float>] = {};
    To made[kLanes<float>];
    std::memcpy(given, from + i, (count - i) * sizeof(From));
    convert(given, made);
    std::memcpy(to + i, made, (count - i) * sizeof(To));
  }

  template <class Decode>
  static HWY_INLINE void decode_with(const uint8_t* from, int64_t count, float* to, Decode decode) {
    in_vectors(from, count, to, [&](const uint8_t* codes, float* numbers) HWY_ATTR {
      hn::StoreU(decode(hn::PromoteTo(Wholes(), hn::LoadU(Bytes(), codes))), Reals(), numbers);
    });
  }

  template <class Encode>
  static HWY_INLINE void encode_with(const float* from, int64_t count, uint8_t* to, Encode encode) {
    in_vectors(from, count, to, [&](const float* numbers, uint8_t* codes) HWY_ATTR {
      hn::StoreU(hn::DemoteTo(Bytes(), encode(hn::LoadU(Reals(), numbers))), Bytes(), codes);
    });
  }

  void encode_floats(const float* from, int64_t count, uint8_t* to) const {
    const TinyFormat f = f_;
    const bool has_nan = f.nan != TinyFormat::kNone;
    const int overflow = saturates_ || !has_nan ? f.largest : (f.infinity != TinyFormat::kNone ? f.infinity : f.nan);
    encode_with(from, count, to, [=](Real x) HWY_ATTR {
      const int dropped = 23 - f.mantissa_bits;
      const auto size = hn::Min(hn::BitCast(Wholes(), hn::Abs(x)), all(kInfinity));
      const auto odd = hn::And(hn::ShiftRightSame(size, dropped), all(1));
      const auto rebiased = hn::Add(size, all((1 << (dropped - 1)) - 1 - ((127 - f.bias) << 23)));
      const auto normal = hn::ShiftRightSame(hn::Add(rebiased, odd), dropped);
      // Floats near this number are as far apart as the subnormal numbers, so the sum does the rounding.
      const auto far = all((128 - f.bias + dropped) << 23);
      const auto subnormal = hn::Sub(hn::BitCast(Wholes(), hn::Add(hn::Abs(x), hn::BitCast(Reals(), far))), far);
      auto code = hn::IfThenElse(hn::Lt(size, all((128 - f.bias) << 23)), subnormal, normal);
      code = hn::IfThenElse(hn::Gt(code, all(f.largest)), all(overflow), code);
      const auto nan = hn::RebindMask(Wholes(), hn::IsNaN(x));
      code = hn::IfThenElse(nan, all(has_nan ? f.nan : f.largest), code);
      auto sign = hn::And(hn::BroadcastSignBit(hn::BitCast(Wholes(), x)), all(f.sign()));
      if (!has_nan) sign = hn::IfThenZeroElse(nan, sign);
      if (f.nan == f.sign()) sign = hn::IfThenZeroElse(hn::Eq(code, all(0)), sign);
      return hn::Or(code, sign);
    });
  }

  void encode_powers(const float* from, int64_t count, uint8_t* to) const {
    encode_with(from, count, to, [rounding = rounding_, saturates = saturates_](Real x) HWY_ATTR {
      const auto size = hn::BitCast(Wholes(), hn::Abs(x));
      const auto within = hn::Min(hn::Max(size, all(0x400000)), all(0x7F000000));
      const auto code = hn::IfThenElseZero(hn::Gt(within, all(rounding.most_of_zero)),
                                           hn::Max(hn::ShiftRight<23>(hn::Add(within, all(rounding.addend))), all(1)));
      return hn::IfThenElse(saturates ? hn::Gt(size, all(kInfinity)) : hn::Ne(size, within), all(0xFF), code);
    });
  }

  TinyFormat f_;
  bool saturates_;
  int lowest_ = 0;
  // In the bits of a float32, among whose subnormal numbers the code 0 lies.
  struct {
    int32_t addend;
    int32_t most_of_zero;
  } rounding_{0x7FFFFF, 0x400000};
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
