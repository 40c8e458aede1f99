/* Adds the operations that users define with gpu.elementwise to the table. */
#include "base/dtype.h"
#include "base/error.h"
#include "base/hashmap.h"
#include "base/runtime.h"
#include "ir/op_table.h"

#include <ctype.h>

/* Whether a name comes before a parenthesis. That may be a library function, which is costly and inexact. */
static bool has_call(const char *code) {
  bool after_name = false;
  for (; *code; code++) {
    if (*code == '(' && after_name) return true;
    if (!isspace((unsigned char)*code)) after_name = isalnum((unsigned char)*code) || *code == '_';
  }
  return false;
}

static peri_status define(const char *code, const char *parameters, int32_t arity, peri_dtype result, unsigned traits,
                          int32_t *out) {
  static hashmap known;
  static int32_t next = OP_FIRST_CUSTOM;
  if (arity < 1 || arity > MAX_OPERANDS)
    return FAIL(PERI_INVALID, "expected from 1 to %d operands, got %d", MAX_OPERANDS, arity);
  if (result != PERIX_PROMOTED && (dtype_check(result) || dtype_class(result) == PERIX_STRUCT))
    return FAIL(PERI_INVALID, "the result must have a built-in dtype");
  code = intern(code);
  parameters = intern(parameters);
  if (!code || !parameters) return PERI_OUT_OF_MEMORY;
  const intptr_t key[] = {(intptr_t)code, (intptr_t)parameters, result, traits};
  op_row *row = hashmap_get(&known, key, sizeof key);
  if (!row) {
    if (next == OP_LIMIT)
      return FAIL(PERI_INVALID, "more than %d different expressions; pass what varies as an operand",
                  OP_LIMIT - OP_FIRST_CUSTOM);
    TRY(hashmap_put(&known, key, sizeof key, &op_table[next]));
    row = &op_table[next++];
    *row = (op_row){{"elementwise", arity}, RULE_ANY, traits, code, parameters, result};
  }
  *out = (int32_t)(row - op_table);
  return PERI_OK;
}

peri_status perix_op_define(const char *code, const char *parameters, int32_t arity, peri_dtype result, int32_t *out) {
  return LOCKED(define(code, parameters, arity, result, has_call(code) ? TRAIT_LIBRARY : 0, out));
}

peri_status perix_op_define_translated(const char *body, const char *parameters, int32_t arity, peri_dtype result,
                                       bool is_costly, bool reports, int32_t *out) {
  const unsigned traits = TRAIT_TRANSLATED | (is_costly ? TRAIT_LIBRARY : 0) | (reports ? TRAIT_REPORTS : 0);
  return LOCKED(define(body, parameters, arity, result, traits, out));
}
