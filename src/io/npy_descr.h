/* The `descr` of an .npy header, which is NumPy's description of a dtype. */
#ifndef PERI_IO_NPY_DESCR_H
#define PERI_IO_NPY_DESCR_H

#include "io/manifest.h"
#include "io/python_literal.h"

/* Sets the entry's dtype and byte order from a code such as <f4, or fails and says what the code stands for. The entry
 * must have its rank. For a single string of bytes it fails too, but sets `is_text` and `bytes`. */
peri_status npy_descr_read_code(file_entry *entry, text_span code);
/* Sets the entry's members from a list such as [('x', '<f4'), ('', '|V4'), ('v', '<f8', (3,))]. */
peri_status npy_descr_read_struct(file_entry *entry, literal_scanner text);

#endif
