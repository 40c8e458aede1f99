/* Keeps each thread's last error message. */
#include "base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A message that fits here needs no allocation, so running out of memory can be reported. */
enum { INLINE_MESSAGE_BYTES = 512 };

static _Thread_local char inline_message[INLINE_MESSAGE_BYTES];
static pthread_key_t long_message;
static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static bool have_key;

static void make_key(void) { have_key = pthread_key_create(&long_message, free) == 0; }

static char *get_long_message(void) {
  pthread_once(&key_once, make_key);
  return have_key ? pthread_getspecific(long_message) : NULL;
}

void error_set(const char *format, ...) {
  char *previous = get_long_message();
  char head[INLINE_MESSAGE_BYTES] = "";
  char *whole = NULL;
  va_list args;
  va_start(args, format);
  const int length = vsnprintf(head, sizeof head, format, args);
  va_end(args);
  if (length >= INLINE_MESSAGE_BYTES && have_key) {
    va_start(args, format);
    if (vasprintf(&whole, format, args) < 0) whole = NULL;
    va_end(args);
  }
  memcpy(inline_message, head, sizeof head);
  if (have_key && pthread_setspecific(long_message, whole) != 0) free(whole);
  free(previous);
}

const char *peri_last_error(void) {
  const char *whole = get_long_message();
  return whole ? whole : inline_message;
}
