/*
 * Print what the compiler's support routines, libm and crypt() compute
 *
 * test_guest_cc.py compares the output in a guest with that on the host, whose
 * libraries are other implementations.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <complex.h>
#include <crypt.h>
#include <fenv.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

typedef __int128 Int128;
typedef unsigned __int128 Uint128;

/* volatile, so that the compiler computes nothing ahead of time */
#define OPAQUE volatile
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static uint64_t random_word(void)
{
    static uint64_t state = 1;

    state = state * 6364136223846793005 + 1442695040888963407;
    return state ^ state >> 29;
}

/* A number of any length.  Half of them lie at or next to a rounding's tie. */
static Uint128 random_number(void)
{
    uint64_t kind = random_word();
    Uint128 x = random_word();

    x = x << 64 | random_word() | (Uint128)1 << 127;
    if (kind & 1) {
        int kept = kind & 2 ? 53 : 24;

        x = (x >> (127 - kept) | 1) << (127 - kept);
    }
    x >>= random_word() % 128;
    return x + (kind >> 2 & 1);
}

static void print128(Uint128 x)
{
    printf(" %016" PRIx64 "%016" PRIx64, (uint64_t)(x >> 64), (uint64_t)x);
}

static __attribute__((noinline)) void integers(Uint128 a, Uint128 b, int sign)
{
    Int128 x = (Int128)(a >> 1) * (sign & 1 ? -1 : 1);
    Int128 y = (Int128)(b >> 1 | 1) * (sign & 2 ? -1 : 1);
    Uint128 results[] = {
        a / b, b % a, x / y, x % y, a << b % 128, a >> b % 128, x >> b % 128,
        (Uint128)((double)(a >> 1) * 1.25), (Uint128)((float)(a >> 1) * 1.25f),
        (Int128)((double)x * 0.75), (Int128)((float)x * 0.75f),
    };

    printf("integers");
    for (size_t i = 0; i < COUNT(results); i++) {
        print128(results[i]);
    }
    printf(" %d %d %d %d %d %d\n", __builtin_popcountl(a),
           __builtin_popcount(a), __builtin_parityl(a), __builtin_parity(a),
           __builtin_clrsbl(x), __builtin_clrsb(x));
    printf("conversions %a %a %a %a\n", (double)a, (float)a, (double)x,
           (float)x);
}

/* C leaves open which infinity or NaN a result is, and the sign of a zero. */
static void print_complex(double complex z, int digits)
{
    if (isinf(creal(z)) || isinf(cimag(z))) {
        printf(" infinite");
    } else if (isnan(creal(z)) || isnan(cimag(z))) {
        printf(" undefined");
    } else {
        printf(" %.*g,%.*g", digits, creal(z) + 0.0, digits, cimag(z) + 0.0);
    }
}

static void complex_numbers(void)
{
    static OPAQUE double parts[] = { 0, 1.5, -7, INFINITY, NAN };
    static OPAQUE double sizes[] = { 1 / 1e300, 1 / 1e160, 1e160, 1e300 };
    const size_t n = COUNT(parts);

    for (size_t i = 0; i < n * n * n * n; i++) {
        double complex x = CMPLX(parts[i % n], parts[i / n % n]);
        double complex y = CMPLX(parts[i / n / n % n], parts[i / n / n / n]);

        printf("complex %zu", i);
        print_complex(x * y, 12);
        print_complex(x / y, 12);
        print_complex((float complex)x * (float complex)y, 4);
        print_complex((float complex)x / (float complex)y, 4);
        printf("\n");
    }
    for (size_t i = 0; i < COUNT(sizes); i++) {
        printf("scaled");
        print_complex(CMPLX(3 * sizes[i], sizes[i]) /
                      CMPLX(sizes[i], -2 * sizes[i]), 12);
        printf("\n");
    }
}

static void functions(void)
{
    static double (*const reals[])(double) = {
        acos, asin, atan, asinh, cbrt, ceil, cos, cosh, erf, exp, expm1, floor,
        lgamma, log, log1p, log2, rint, round, sin, sqrt, tan, tgamma, trunc,
    };
    static double complex (*const complexes[])(double complex) = {
        cacos, catan, cexp, clog, csin, csqrt, ctanh,
    };
    static OPAQUE double operands[] = { 0.03125, 0.3, 0.5, 0.96875 };

    for (size_t i = 0; i < COUNT(operands); i++) {
        double x = operands[i];

        printf("functions");
        for (size_t f = 0; f < COUNT(reals); f++) {
            printf(" %.11g", reals[f](x));
        }
        for (size_t f = 0; f < COUNT(complexes); f++) {
            print_complex(complexes[f](CMPLX(x, 1.25)), 10);
        }
        printf(" %.11g %.11g %.11Lg %.5g %a %ld %.11g %.5g\n", pow(x, 7.3),
               sin(x * 1e22), expl(x), sinf(x), fma(x, x, -0.09),
               lround(x * 99), __builtin_powi(x, 5 * (int)i - 7),
               __builtin_powif(x, i));
    }
}

static void roundings(void)
{
    static const int modes[] = {
        FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST,
    };
    static OPAQUE double x = -2.5, rounded, converted;
    static OPAQUE Int128 large = -((Int128)1 << 100) - 1;

    for (size_t i = 0; i < COUNT(modes); i++) {
        fesetround(modes[i]);
        rounded = nearbyint(x);
        converted = large;
        fesetround(FE_TONEAREST);
        printf("rounding %a %a\n", rounded, converted);
    }
}

int main(void)
{
    for (int i = 0; i < 400; i++) {
        Uint128 a = random_number();

        integers(a, random_number(), i);
    }
    complex_numbers();
    functions();
    roundings();
    printf("crypt %s\n", crypt("password", "$1$salt"));
    printf("crypt %s\n", crypt("password", "$6$rounds=1000$salt"));
    return 0;
}
