// Boehm's functions that take a format. They are in C because stable Rust cannot define a variadic function.
#include <stdarg.h>
#include <stdio.h>

enum { LOG = -1, OUTPUT = 1, ERRORS = 2 };

void hunkgc_libgc_write(int descriptor, const char *text, size_t length);

// As in Boehm, no stream is used, and a text is cut off after 1,023 bytes.
#define PRINTER(name, descriptor)                                                                           \
  void name(const char *format, ...) {                                                                      \
    char text[1024];                                                                                        \
    va_list arguments;                                                                                      \
    va_start(arguments, format);                                                                            \
    int length = vsnprintf(text, sizeof text, format, arguments);                                           \
    va_end(arguments);                                                                                      \
    if (length > 0) hunkgc_libgc_write(descriptor, text, length < 1024 ? (size_t)length : sizeof text - 1); \
  }

PRINTER(GC_printf, OUTPUT)
PRINTER(GC_err_printf, ERRORS)
PRINTER(GC_log_printf, LOG)
