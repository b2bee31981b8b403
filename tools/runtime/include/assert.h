#undef assert
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) ((condition) ? (void)0 : __assert_fail(#condition, __FILE__, __LINE__, __func__))
#endif
#if __STDC_VERSION__ < 202311L
#define static_assert _Static_assert
#endif
_Noreturn void __assert_fail(const char *condition, const char *file, int line, const char *function);
