/* Finds ranks that disagree about a call, and those that wait for a rank that will never answer. */
#include "interop/agreement.h"

#include "base/error.h"
#include "interop/mpi.h"

#include <stdio.h>
#include <string.h>

/* What a rank tells a peer. It is answered by exactly one note from that peer. */
typedef struct note {
  int rank;
  phrase sends;    /* Empty if nothing goes to that peer. */
  phrase receives; /* Likewise. */
  phrase doing;    /* Set instead by a rank that is waiting for all the others. */
} note;

/* Notes are tagged with the parity of how many agreements of all have ended. That tells a peer which is stuck before
 * the present agreement from one that is already past it. */
static int note_tag;

/* This rank cannot go on until the sender joins it, nor the sender until it has an answer. */
static void turn_away(const void *doing) {
  int found = 0;
  mpi.Iprobe(mpi.is.any_source, note_tag, mpi.comm, &found, mpi.is.no_status);
  if (!found) return;
  note asked;
  const note answer = {.rank = mpi.rank, .doing = *(const phrase *)doing};
  mpi_handle request = 0;
  mpi.Irecv(&asked, sizeof asked, mpi.is.byte, mpi.is.any_source, note_tag, mpi.comm, &request);
  mpi_wait(&request, NULL, NULL);
  mpi.Isend(&answer, sizeof answer, mpi.is.byte, asked.rank, note_tag, mpi.comm, &request);
  mpi_wait(&request, NULL, NULL);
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

peri_status agree_with_peers(exchange_side *out, exchange_side *in) {
  const int peers[2] = {out->peer, in->peer == out->peer ? NO_RANK : in->peer};
  note own[2] = {{.rank = mpi.rank}, {.rank = mpi.rank}};
  note other[2];
  mpi_handle requests[2][2] = {0};
  for (int i = 0; i < 2; i++) {
    if (peers[i] == NO_RANK) continue;
    if (peers[i] == out->peer) own[i].sends = out->array;
    if (peers[i] == in->peer) own[i].receives = in->array;
    other[i] = own[i];
    if (peers[i] == mpi.rank) continue;
    mpi.Irecv(&other[i], sizeof(note), mpi.is.byte, peers[i], note_tag, mpi.comm, &requests[i][0]);
    mpi.Isend(&own[i], sizeof(note), mpi.is.byte, peers[i], note_tag, mpi.comm, &requests[i][1]);
  }
  peri_status status = PERI_OK;
  for (int i = 0; i < 2; i++) {
    if (peers[i] == NO_RANK) continue;
    for (int r = 0; r < 2 && peers[i] != mpi.rank; r++) mpi_wait(&requests[i][r], NULL, NULL);
    if (compare(&own[i], &other[i]) == PERI_OK) continue;
    status = PERI_INVALID;
    if (peers[i] == out->peer) out->peer = NO_RANK;
    if (peers[i] == in->peer) in->peer = NO_RANK;
  }
  return status;
}
