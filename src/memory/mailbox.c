/* Queues, for one Lua state, the keys of the anchors that C no longer needs. */
#include "base/error.h"
#include "base/heap.h"
#include "base/runtime.h"
#include "memory/loan.h"

/* Made with the owner, so that releasing it cannot fail. */
typedef struct letter {
  perix_mailbox *mailbox;
  struct letter *next;
  int32_t key;
} letter;

struct perix_mailbox {
  letter *posted;
  int64_t letters; /* Posted or not. */
  bool closed;
};

static int32_t take(perix_mailbox *self) {
  letter *first = self->posted;
  if (!first) return 0;
  const int32_t key = first->key;
  self->posted = first->next;
  self->letters--;
  heap_free(first);
  return key;
}

static void dispose_if_closed(perix_mailbox *self) {
  if (!self->closed) return;
  while (take(self)) continue;
  if (self->letters == 0) heap_free(self);
}

static void post(void *context) {
  letter *self = context;
  self->next = self->mailbox->posted;
  self->mailbox->posted = self;
  dispose_if_closed(self->mailbox);
}

peri_status perix_mailbox_open(perix_mailbox **out) {
  *out = heap_alloc(sizeof **out);
  return *out ? PERI_OK : PERI_OUT_OF_MEMORY;
}

static peri_status write_letter(perix_mailbox *mailbox, int32_t key, peri_owner *out) {
  letter *self = heap_alloc(sizeof *self);
  if (!self) return PERI_OUT_OF_MEMORY;
  *self = (letter){.mailbox = mailbox, .key = key};
  mailbox->letters++;
  *out = (peri_owner){post, self};
  return PERI_OK;
}

peri_status perix_mailbox_owner(perix_mailbox *mailbox, int32_t key, peri_owner *out) {
  return LOCKED(write_letter(mailbox, key, out));
}

void perix_mailbox_cancel(const peri_owner *owner) {
  if (!runtime_enter()) return;
  post(owner->context);
  runtime_unlock();
}

int32_t perix_mailbox_take(perix_mailbox *mailbox) {
  if (!runtime_enter()) return 0;
  const int32_t key = take(mailbox);
  runtime_unlock();
  return key;
}

static bool posts_to(peri_owner owner, const void *mailbox) {
  return owner.release == post && ((const letter *)owner.context)->mailbox == mailbox;
}

void perix_mailbox_close(perix_mailbox *mailbox) {
  if (!mailbox || !runtime_enter()) return;
  loans_revoke(posts_to, mailbox);
  mailbox->closed = true;
  dispose_if_closed(mailbox);
  runtime_unlock();
}
