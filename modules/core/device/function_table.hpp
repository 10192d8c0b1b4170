// The scalar functions of elementwise work. Each row is expanded by the CPU backend, by the
// precompiled kernels and into the source of run-time kernels, so a new function is one row.
//
// A row is X(Name, expression). In the expression `x` and `y` are the operands, `a` and `b`
// the function's two attributes, all of type `T`, and <cmath>'s names are in scope unqualified.
#pragma once

// clang-format off

// One floating-point operand. These also run inside convolutions and products, and pass NaN on.
#define SAKER_ACTIVATIONS(X)                                                                      \
  X(Relu,        x < T(0) ? T(0) : x)                                                             \
  X(Clip,        x < a ? a : (x > b ? b : x))                                                     \
  X(LeakyRelu,   x < T(0) ? a * x : x)                                                            \
  X(Sigmoid,     T(1) / (T(1) + exp(-x)))                                                         \
  X(Silu,        x / (T(1) + exp(-x)))                                                            \
  X(Tanh,        tanh(x))                                                                         \
  X(HardSigmoid, a * x + b < T(0) ? T(0) : (a * x + b > T(1) ? T(1) : a * x + b))                 \
  X(HardSwish,   x * fmin(fmax(x / T(6) + T(0.5), T(0)), T(1)))                                   \
  X(Gelu,        T(0.5) * x * (T(1) + erf(x * T(0.7071067811865476))))                            \
  X(GeluTanh,    x / (T(1) + exp(T(-1.5957691216057308) * (x + T(0.044715) * x * x * x))))        \
  X(Elu,         x < T(0) ? a * expm1(x) : x)                                                     \
  X(Softplus,    x > T(30) ? x : log1p(exp(x)))                                                   \
  X(Mish,        x > T(20) ? x : x * (exp(x) * (exp(x) + T(2))) / (exp(x) * (exp(x) + T(2)) + T(2)))

// One floating-point operand. The last two go between a number and the bits of the nearest E4M3
// float, as a number from 0 to 255; what is beyond 448 saturates.
#define SAKER_FLOAT_UNARY(X)                                                                      \
  X(Exp, exp(x))       X(Log, log(x))       X(Sqrt, sqrt(x))     X(Reciprocal, T(1) / x)          \
  X(Erf, erf(x))       X(Floor, floor(x))   X(Ceil, ceil(x))     X(Round, nearbyint(x))           \
  X(Sin, sin(x))       X(Cos, cos(x))       X(Tan, tan(x))                                        \
  X(Asin, asin(x))     X(Acos, acos(x))     X(Atan, atan(x))                                      \
  X(Sinh, sinh(x))     X(Cosh, cosh(x))                                                           \
  X(Asinh, asinh(x))   X(Acosh, acosh(x))   X(Atanh, atanh(x))                                    \
  X(EncodeFloat8, x != x ? T(127) : [](T size, T sign) {                                          \
    const int exponent = ilogb(fmax(size, T(0x1p-6)));                                            \
    return nearbyint(ldexp(size, 3 - exponent)) + T(8 * (exponent + 6)) + sign;                   \
  }(fmin(fabs(x), T(448)), x < T(0) ? T(128) : T(0)))                                             \
  X(DecodeFloat8, [](int bits) {                                                                  \
    const int exponent = (bits & 127) < 8 ? 1 : (bits & 127) >> 3;                                \
    const T size = ldexp(T((bits & 127) - 8 * (exponent - 1)), exponent - 10);                    \
    return (bits & 127) == 127 ? T(nan("")) : bits > 127 ? -size : size;                          \
  }(int(fmin(fabs(x), T(255)))))

// Two floating-point operands.
#define SAKER_FLOAT_BINARY(X)                                                                     \
  X(Div, x / y)        X(Pow, pow(x, y))    X(Fmod, fmod(x, y))

// One operand, of any number type.
#define SAKER_NUMBER_UNARY(X)                                                                     \
  X(Neg,  T(0) - x)                                                                               \
  X(Abs,  x > T(0) ? x : T(0) - x)                                                                \
  X(Sign, x > T(0) ? T(1) : (x == T(0) || x != x ? x : T(-1)))

// Two operands of one number type. Min and Max pass NaN on.
#define SAKER_NUMBER_BINARY(X)                                                                    \
  X(Add, x + y)        X(Sub, x - y)        X(Mul, x * y)                                         \
  X(Min,   x < y || x != x ? x : y)                                                               \
  X(Max,   x > y || x != x ? x : y)                                                               \
  X(PRelu, x > T(0) ? x : x * y)

// Two operands of one integer type, or for the first three of bool. Dividing by 0 gives 0.
#define SAKER_INTEGER_BINARY(X)                                                                   \
  X(And, x & y)        X(Or, x | y)         X(Xor, x ^ y)                                         \
  X(Quotient,   y == T(0) ? T(0) : (y == T(-1) && y < T(1) ? T(0 - 1ULL * x) : x / y))            \
  X(Remainder,  y == T(0) || (y == T(-1) && y < T(1)) ? T(0) : x % y)                             \
  X(ShiftLeft,  1ULL * y >= 8 * sizeof(T) ? T(0) : T(1ULL * x << y))                              \
  X(ShiftRight, 1ULL * y >= 8 * sizeof(T) ? T(0) : T(x >> y))

// Two operands of one type; the result is bool.
#define SAKER_COMPARISONS(X)                                                                      \
  X(Equal, x == y)     X(Less, x < y)       X(LessOrEqual, x <= y)

// clang-format on

#define SAKER_SCALAR_FUNCTIONS(X) \
  SAKER_ACTIVATIONS(X)            \
  SAKER_FLOAT_UNARY(X)            \
  SAKER_FLOAT_BINARY(X)           \
  SAKER_NUMBER_UNARY(X)           \
  SAKER_NUMBER_BINARY(X)          \
  SAKER_INTEGER_BINARY(X)         \
  SAKER_COMPARISONS(X)
