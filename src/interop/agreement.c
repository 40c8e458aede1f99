/* Finds ranks that disagree about a call, and those that wait for a rank that will never answer. */
#include "interop/agreement.h"

#include "base/binding.h"
#include "base/error.h"
#include "interop/mpi.h"

#include <stdio.h>
#include <string.h>

/* What a rank tells a peer. It is answered by exactly one note from that peer, which tracers may precede. */
typedef struct note {
  int rank;
  uint64_t tracer; /* Not 0 in a tracer: the number of the exchange that `rank` was in when it sent this off. */
  phrase sends;    /* Empty if nothing goes to that peer. */
  phrase receives; /* Likewise. */
  phrase doing;    /* Set instead by a rank that is waiting for all the others. */
} note;

/* Notes are tagged with the parity of how many agreements of all have ended. That tells a peer which is stuck before
 * the present agreement from one that is already past it. */
static int note_tag;

static bool has_note_from(int rank) {
  int found = 0;
  mpi.Iprobe(rank, note_tag, mpi.comm, &found, mpi.is.no_status);
  return found;
}

static void tell(int rank, const note *told) {
  mpi_handle request = 0;
  mpi.Isend(told, sizeof *told, mpi.is.byte, rank, note_tag, mpi.comm, &request);
  mpi_wait(&request, NULL, NULL);
}

/* This rank cannot go on until the sender joins it, nor the sender until it has an answer. */
static void turn_away(const void *doing) {
  if (!has_note_from(mpi.is.any_source)) return;
  note asked;
  mpi_handle request = 0;
  mpi.Irecv(&asked, sizeof asked, mpi.is.byte, mpi.is.any_source, note_tag, mpi.comm, &request);
  mpi_wait(&request, NULL, NULL);
  tell(asked.rank, &(note){.rank = mpi.rank, .doing = *(const phrase *)doing});
}

/* Every rank calls this. It names rank 0, and the first that differs from it. */
static peri_status explain(const phrase *doing) {
  phrase first = *doing;
  phrase other = *doing;
  mpi.Bcast(&first, sizeof first, mpi.is.byte, 0, mpi.comm);
  int32_t rank = strcmp(first.chars, doing->chars) == 0 ? mpi.size : mpi.rank;
  mpi.Allreduce(mpi.is.in_place, &rank, 1, mpi.is.types[TRANSFER_INT32], mpi.is.ops[TRANSFER_MIN], mpi.comm);
  mpi.Bcast(&other, sizeof other, mpi.is.byte, rank, mpi.comm);
  return FAIL(PERI_INVALID, "the ranks disagree: rank 0 %s, but rank %d %s", first.chars, rank, other.chars);
}

peri_status agree_with_all(const char *doing) {
  if (mpi.size == 1) return PERI_OK;
  phrase own = {0};
  snprintf(own.chars, sizeof own.chars, "%s", doing);
  /* The greatest of a word and the greatest of its complement are complements only if all ranks have that word. */
  enum { WORDS = sizeof own / sizeof(int64_t) };
  int64_t words[2][WORDS];
  memcpy(words[0], &own, sizeof own);
  for (int i = 0; i < WORDS; i++) words[1][i] = ~words[0][i];
  mpi_handle request = 0;
  mpi.Iallreduce(mpi.is.in_place, words, 2 * WORDS, mpi.is.types[TRANSFER_INT64], mpi.is.ops[TRANSFER_MAX], mpi.comm,
                 &request);
  mpi_wait(&request, turn_away, &own);
  note_tag = !note_tag;
  for (int i = 0; i < WORDS; i++)
    if (words[1][i] != ~words[0][i]) return explain(&own);
  return PERI_OK;
}

static const char *or_nothing(const phrase *array) { return *array->chars ? array->chars : "nothing"; }

static peri_status match(const note *sender, const note *receiver) {
  if (strcmp(sender->sends.chars, receiver->receives.chars) == 0) return PERI_OK;
  return FAIL(PERI_INVALID, "the ranks disagree: rank %d sends %s to rank %d, which expects %s", sender->rank,
              or_nothing(&sender->sends), receiver->rank, or_nothing(&receiver->receives));
}

static peri_status compare(const note *own, const note *other) {
  if (*other->doing.chars)
    return FAIL(PERI_INVALID, "the ranks disagree: rank %d waits for rank %d, which %s", own->rank, other->rank,
                other->doing.chars);
  TRY(match(own, other));
  return match(other, own);
}

/* The exchange that this rank is in. It is not on the stack, as a deadlock leaves MPI with its addresses. */
static struct {
  uint64_t number;
  double trace_at;
  struct contact {
    int peer;
    bool awaited;
    note own;
    note other;
    mpi_handle sending;
    mpi_handle receiving;
  } contacts[2];
} present;

/* Long enough that a healthy job seldom sends a tracer. */
static const double TRACE_SECONDS = 0.5;

/* A rank whose note lies unread here waits for this one. Hand a tracer on from each rank to those that wait for it, and
 * if it comes home during the same exchange, they wait in a circle. */
static void pass_on(const note *tracer) {
  for (int rank = 0; rank < mpi.size; rank++) {
    bool awaited = false; /* What lies here from such a rank is a tracer, or its answer. */
    for (int i = 0; i < 2; i++) awaited |= present.contacts[i].awaited && present.contacts[i].peer == rank;
    if (!awaited && has_note_from(rank)) tell(rank, tracer);
  }
}

static void trace(const void *unused) {
  (void)unused;
  if (perix_now() < present.trace_at) return;
  present.trace_at = perix_now() + TRACE_SECONDS;
  pass_on(&(note){.rank = mpi.rank, .tracer = present.number});
}

static void listen_to(struct contact *self) {
  mpi.Irecv(&self->other, sizeof(note), mpi.is.byte, self->peer, note_tag, mpi.comm, &self->receiving);
}

static peri_status await_answer(struct contact *self) {
  for (mpi_wait(&self->receiving, trace, NULL); self->other.tracer; mpi_wait(&self->receiving, trace, NULL)) {
    if (self->other.rank == mpi.rank && self->other.tracer == present.number)
      return FAIL(PERI_UNAVAILABLE,
                  "deadlock: rank %d waits for rank %d, which through others waits for it; exchange_ sends and "
                  "receives at once",
                  mpi.rank, self->peer);
    /* One rank of a circle is enough to find it: the highest. */
    if (self->other.rank > mpi.rank) pass_on(&self->other);
    listen_to(self);
  }
  self->awaited = false;
  mpi_wait(&self->sending, NULL, NULL);
  return PERI_OK;
}

static void approach(struct contact *self, int peer, const exchange_side *out, const exchange_side *in) {
  *self = (struct contact){.peer = peer, .awaited = peer != NO_RANK && peer != mpi.rank, .own = {.rank = mpi.rank}};
  if (peer == out->peer) self->own.sends = out->array;
  if (peer == in->peer) self->own.receives = in->array;
  self->other = self->own;
  if (!self->awaited) return;
  listen_to(self);
  mpi.Isend(&self->own, sizeof(note), mpi.is.byte, peer, note_tag, mpi.comm, &self->sending);
}

peri_status agree_with_peers(exchange_side *out, exchange_side *in) {
  present.number++;
  present.trace_at = perix_now() + TRACE_SECONDS;
  approach(&present.contacts[0], out->peer, out, in);
  approach(&present.contacts[1], in->peer == out->peer ? NO_RANK : in->peer, out, in);
  peri_status status = PERI_OK;
  for (struct contact *self = present.contacts; self < present.contacts + 2; self++) {
    if (self->awaited) TRY(await_answer(self));
    if (self->peer == NO_RANK || compare(&self->own, &self->other) == PERI_OK) continue;
    status = PERI_INVALID;
    if (self->peer == out->peer) out->peer = NO_RANK;
    if (self->peer == in->peer) in->peer = NO_RANK;
  }
  return status;
}
