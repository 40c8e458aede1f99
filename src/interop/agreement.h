/* Before any data moves, the ranks tell each other what they are about to do, in words that also serve the message. */
#ifndef PERI_INTEROP_AGREEMENT_H
#define PERI_INTEROP_AGREEMENT_H

#include "base/text.h"

enum { NO_RANK = -1 };

/* Waits for every rank, and fails on all of them unless all say the same. The words follow "rank 2 ". */
peri_status agree_with_all(const char *doing);

/* One direction of an exchange. */
typedef struct exchange_side {
  int peer;     /* Or NO_RANK. */
  phrase array; /* Its dtype and shape. */
} exchange_side;

/* Waits for the peers. If one is not doing the opposite, this fails, as it does on that peer, and sets the side's peer
 * to NO_RANK. A side that still has its peer must be carried out even so. PERI_UNAVAILABLE means a deadlock, after
 * which this rank must make no more calls. */
peri_status agree_with_peers(exchange_side *out, exchange_side *in);

#endif
