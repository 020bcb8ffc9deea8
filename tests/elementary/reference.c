// The functions in extended precision, which have 11 more bits than a double on x86-64.
#include <math.h>

#define ONE(name) void name##_exact(double x, double y, int scale, double *out) { split(name##l(x), scale, out); }
#define TWO(name) void name##_exact(double x, double y, int scale, double *out) { split(name##l(x, y), scale, out); }

// Times 2^scale, so that a subnormal result keeps its digits, as the sum of two doubles.
static void split(long double z, int scale, double *out) {
    z = ldexpl(z, scale);
    out[0] = z;
    out[1] = z - out[0];
}

ONE(exp) ONE(expm1) ONE(log) ONE(log1p) ONE(sqrt) ONE(cbrt) ONE(erf) ONE(erfc)
ONE(sin) ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh)
TWO(pow) TWO(atan2) TWO(hypot)
