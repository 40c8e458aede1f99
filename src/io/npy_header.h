/* The header of NumPy's .npy format, which .npz members have too. */
#ifndef PERI_IO_NPY_HEADER_H
#define PERI_IO_NPY_HEADER_H

#include "io/chunked_copy.h"

/* Reads the header from the start of `total` bytes, and checks that exactly the elements follow. A valid header of an
 * array that Perigee cannot hold sets the entry's refusal, and the call still succeeds. So does one of more than
 * `max_header_bytes` bytes, which is not read. */
peri_status npy_header_read(file_entry *entry, byte_source *source, void *context, int64_t total,
                            int64_t max_header_bytes);
/* Writes a header into an empty buffer, in the lowest version that can hold it. */
peri_status npy_header_write(strbuf *out, const perix_save_item *item);

#endif
