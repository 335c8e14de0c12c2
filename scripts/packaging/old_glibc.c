/*
 * Linked into the bundle alone. glibc 2.35 gave hypot() a new symbol version, and nothing else in a
 * bundle from Debian 12 needs more than 2.34, which is what RHEL 9 has.
 */
double old_hypot(double x, double y);
double wrapped_hypot(double x, double y) __asm__("__wrap_hypot");

__asm__(".symver old_hypot, hypot@GLIBC_2.2.5");

double wrapped_hypot(double x, double y)
{
    return old_hypot(x, y);
}
