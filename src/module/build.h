/* The builder that turns a user's source into a binary and a signature. */
#ifndef PERI_MODULE_BUILD_H
#define PERI_MODULE_BUILD_H

#include "jit/compile.h"

/* Each of the compile request's `names` is a perix_signature_kind as one character, followed by a C++ name. This
 * special one stands for every kernel that has a plain name. Unless only types are requested, the artifact also has
 * every variable that is not const. */
#define REQUEST_PLAIN_KERNELS "*"

extern const builder module_builder;

/* For a source with one kernel of this name, and no variables. The signature does not describe its parameters. */
#define TRANSLATED_KERNEL "lua_kernel"
extern const builder translated_builder;

#endif
