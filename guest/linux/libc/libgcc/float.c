/*
 * Compiler support: conversions of 128-bit integers, powers, complex numbers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <complex.h>
#include <math.h>

#include "libgcc.h"

/*
 * Shift @x right until it has at most @bits bits, and return the power of two
 * that undoes the shift.  The lowest bit is set if any that was dropped was,
 * so that one rounding of the result gives what a rounding of @x would.
 */
static double shorten(Uint128 *x, int bits)
{
    int excess = bit_length(*x) - bits;

    if (excess <= 0) {
        return 1;
    }
    *x = *x >> excess | (*x << (128 - excess) != 0);
    return ldexp(1, excess);
}

/* The sign goes in before the rounding, whose direction may depend on it. */
static double to_double(Uint128 x, bool negative)
{
    double scale = shorten(&x, 63);

    return (double)(negative ? -(int64_t)x : (int64_t)x) * scale;
}

static float to_float(Uint128 x, bool negative)
{
    double scale = shorten(&x, 53);

    return to_double(x, negative) * scale;
}

ROUTINE double __floatuntidf(Uint128 x)
{
    return to_double(x, false);
}

ROUTINE double __floattidf(Int128 x)
{
    return to_double(magnitude(x), x < 0);
}

ROUTINE float __floatuntisf(Uint128 x)
{
    return to_float(x, false);
}

ROUTINE float __floattisf(Int128 x)
{
    return to_float(magnitude(x), x < 0);
}

ROUTINE Uint128 __fixunsdfti(double x)
{
    uint64_t high;

    if (x < 1) {
        return 0;
    }
    high = x / 0x1p64;
    return make128(high, x - high * 0x1p64);
}

ROUTINE Int128 __fixdfti(double x)
{
    return x < 0 ? -__fixunsdfti(-x) : __fixunsdfti(x);
}

ROUTINE Uint128 __fixunssfti(float x)
{
    return __fixunsdfti(x);
}

ROUTINE Int128 __fixsfti(float x)
{
    return __fixdfti(x);
}

ROUTINE double __powidf2(double base, int exponent)
{
    double power = 1;

    for (uint32_t bits = magnitude(exponent); bits; bits >>= 1) {
        if (bits & 1) {
            power *= base;
        }
        if (bits > 1) {
            base *= base;
        }
    }
    return exponent < 0 ? 1 / power : power;
}

ROUTINE float __powisf2(float base, int exponent)
{
    return __powidf2(base, exponent);
}

/*
 * By Annex G of C11, a number with one infinite part is infinite even if the
 * other is a NaN, and so is its product with anything but zero.  The plain
 * formulas give two NaNs there; the routines then work with directions.
 */
typedef struct Complex {
    double re, im;
} Complex;

static bool is_infinite(Complex z)
{
    return isinf(z.re) || isinf(z.im);
}

static bool is_finite(Complex z)
{
    return isfinite(z.re) && isfinite(z.im);
}

static bool is_undefined(Complex z)
{
    return isnan(z.re) && isnan(z.im);
}

/* A finite number that points the same way as @z; a NaN counts as 0. */
static Complex direction(Complex z)
{
    if (is_infinite(z)) {
        return (Complex) { copysign(!!isinf(z.re), z.re),
                           copysign(!!isinf(z.im), z.im) };
    }
    return (Complex) { isnan(z.re) ? 0 : z.re, isnan(z.im) ? 0 : z.im };
}

static Complex product(Complex x, Complex y)
{
    return (Complex) { x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re };
}

static Complex conjugate(Complex z)
{
    return (Complex) { z.re, -z.im };
}

static double complex times(Complex z, double factor)
{
    return CMPLX(z.re * factor, z.im * factor);
}

ROUTINE double complex __muldc3(double a, double b, double c, double d)
{
    Complex x = { a, b }, y = { c, d }, z = product(x, y);

    if (is_undefined(z)) {
        z = product(direction(x), direction(y));
        if (is_infinite(x) || is_infinite(y) || is_infinite(z)) {
            return times(z, INFINITY);
        }
        return CMPLX(NAN, NAN);
    }
    return CMPLX(z.re, z.im);
}

/* Scale @z to about 1, and return the exponent that was taken out of it. */
static int normalize(Complex *z)
{
    int exponent = 0;

    if (is_finite(*z)) {
        frexp(fmax(fabs(z->re), fabs(z->im)), &exponent);
        *z = (Complex) { ldexp(z->re, -exponent), ldexp(z->im, -exponent) };
    }
    return exponent;
}

ROUTINE double complex __divdc3(double a, double b, double c, double d)
{
    Complex x = { a, b }, y = { c, d }, z;
    int exponent = normalize(&x) - normalize(&y);
    double norm = y.re * y.re + y.im * y.im;

    if (norm == 0) {
        return times(x, copysign(INFINITY, c));
    }
    z = product(x, conjugate(y));
    z = (Complex) { ldexp(z.re / norm, exponent),
                    ldexp(z.im / norm, exponent) };
    if (is_undefined(z) && is_infinite(x) && is_finite(y)) {
        return times(product(direction(x), conjugate(y)), INFINITY);
    }
    if (is_undefined(z) && is_finite(x) && is_infinite(y)) {
        return times(product(x, conjugate(direction(y))), 0);
    }
    return CMPLX(z.re, z.im);
}

ROUTINE float complex __mulsc3(float a, float b, float c, float d)
{
    return __muldc3(a, b, c, d);
}

ROUTINE float complex __divsc3(float a, float b, float c, float d)
{
    return __divdc3(a, b, c, d);
}
